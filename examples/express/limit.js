// Rate limits for Express, decided by rlserver. The limits are in rules.toml.
import { randomUUID } from "node:crypto";
import Redis from "ioredis";
import ipaddr from "ipaddr.js";

// With no commandTimeout, every request would hang for as long as the server does.
const redis = new Redis(process.env.REDIS_URL, { commandTimeout: 1000, retryStrategy: () => 250 });
const report = (error) => console.error(`rlserver: ${error.message}`);
redis.on("error", report);

// limit returns middleware that charges all of a request's keys, or none.
// A later handler can give the charge back with res.locals.refund().
export const limit = (keysOf, planOf) => async (req, res, next) => {
  const keys = keysOf(req).flatMap((key) => ["AND", key]).slice(1);
  // ioredis resends a command whose reply was lost, and the ID makes that count once.
  // Never take the ID from the request: a caller who repeated it would pass for free.
  const id = ["ID", randomUUID()];
  res.locals.refund = () => redis.call("RL.FINISH", ...keys, ...id, "COST", 0).catch(report);
  // With no TTL, the server would remember each ID for as long as the monthly quota counts it.
  const decision = await redis.call("RL.CHECK", ...keys, ...(planOf ? ["PLAN", planOf(req)] : []), ...id, "TTL", "1m").catch(report);
  if (!decision) {
    res.locals.refund(); // a command that timed out may still reach the server
    return res.status(503).set("Retry-After", 1).json({ error: "Service Unavailable" });
  }
  const [allowed, max, remaining, retryAfterMs, resetAtMs] = decision;
  // -1 means no limit in max, and that no wait would help in retryAfterMs.
  if (max >= 0) res.set({ "X-RateLimit-Limit": max, "X-RateLimit-Remaining": remaining, "X-RateLimit-Reset": Math.ceil(resetAtMs / 1000) });
  if (allowed) return next();
  if (retryAfterMs >= 0) res.set("Retry-After", Math.ceil(retryAfterMs / 1000));
  res.status(429).json({ error: "Too Many Requests" });
};

// network returns a caller's IPv4 address, or its IPv6 /64, since one caller has all of that.
export function network(ip) {
  const address = ipaddr.process(ip);
  return address.kind() === "ipv4" ? `${address}` : `${new ipaddr.IPv6([...address.parts.slice(0, 4), 0, 0, 0, 0])}/64`;
}
