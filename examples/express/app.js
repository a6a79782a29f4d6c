import { scrypt, scryptSync, timingSafeEqual } from "node:crypto";
import { promisify } from "node:util";
import express from "express";
import { limit, network } from "./limit.js";

// These stand in for your database.
const users = [
  { name: "ada", plan: "free", apiKey: "ada-key", hash: scryptSync("ada-password", "ada", 32) },
  { name: "bob", plan: "pro", apiKey: "bob-key", hash: scryptSync("bob-password", "bob", 32) },
];

async function isPassword(name, password) {
  const hash = await promisify(scrypt)(password, name, 32);
  return users.some((user) => user.name === name && timingSafeEqual(user.hash, hash));
}

function authenticate(req, res, next) {
  req.user = users.find((user) => req.get("Authorization") === `Bearer ${user.apiKey}`);
  if (!req.user) return res.status(401).json({ error: "Unknown API key" });
  next();
}

// The limit and the look-up use one spelling of a name, so "Ada" gets no more guesses after "ada".
function readCredentials(req, res, next) {
  const { name, password } = req.body ?? {};
  if (typeof name !== "string" || name.length > 254 || typeof password !== "string") {
    return res.status(400).json({ error: "Send a name and a password" });
  }
  req.credentials = { name: name.trim().toLowerCase(), password };
  next();
}

const limitByPlan = limit((req) => [`api:${req.user.name}`], (req) => req.user.plan);
const limitLogins = limit((req) => [`login:user:${req.credentials.name}`, `login:ip:${network(req.ip)}`]);

const app = express();
app.set("trust proxy", Number(process.env.TRUSTED_PROXIES ?? 0));

app.get("/api/hello", authenticate, limitByPlan, (req, res) => {
  res.json({ hello: req.user.name });
});

// Every attempt is charged before its password is checked, so parallel guesses all count.
app.post("/login", express.json(), readCredentials, limitLogins, async (req, res) => {
  const { name, password } = req.credentials;
  if (!(await isPassword(name, password))) return res.status(401).json({ error: "Wrong name or password" });
  await res.locals.refund(); // only failures count
  res.json({ welcome: name });
});

app.listen(process.env.PORT ?? 3000, "127.0.0.1");
