// Asks for a snapshot every second, and shows it, or why there is none.

import { el, render, setText } from "./dom.js";
import { duration } from "./format.js";
import { refreshLookup } from "./lookup.js";
import { name } from "./parts.js";
import * as sections from "./sections.js";
import { ask } from "./server.js";

const pollMs = 1000;
const stateNames = {
  loading: "Loading", ready: "Ready", warning: "Needs attention", impaired: "Limiting is impaired",
  unready: "Not ready", unreachable: "Unreachable", signedOut: "Signed out",
};
const alarming = ["impaired", "unready", "unreachable"];
const list = new Intl.ListFormat("en");

const byId = (id) => document.getElementById(id);
let answeredAt;

function showState(state, problems) {
  document.body.dataset.state = state;
  document.title = `${stateNames[state]} · rlserver ${location.host}`;
  const icon = alarming.includes(state) ? "assets/icon-alert.svg" : "assets/icon.svg";
  if (byId("icon").getAttribute("href") !== icon) byId("icon").setAttribute("href", icon);
  setText(byId("state"), stateNames[state]);
  byId("loading").hidden = state !== "loading";
  render(byId("problems"), problems.map(banner));
}

function banner({ impairs, title, advice, cause, nodes, action }) {
  return el("div", { class: impairs ? "banner bad" : "banner" },
    el("p", {}, el("b", {}, title), " ", advice),
    cause && el("p", { class: "cause" }, cause),
    nodes && el("p", { class: "where" }, "On ", name(list.format(nodes))),
    action,
  );
}

function show(snapshot) {
  answeredAt = new Date();
  const { state, problems = [], lacking, onlyKeysOf, cluster } = snapshot;
  showState(state, problems);
  const extent = cluster ? `all ${cluster.nodes.length} nodes` : `up ${duration(snapshot.uptimeSeconds)}`;
  const about = [location.host, snapshot.version, state !== "loading" && !lacking && extent];
  setText(byId("about"), about.filter(Boolean).join(" · "));
  render(byId("scope"),
    lacking && el("span", { class: "lacking" }, `These figures lack ${list.format(lacking)}, which did not answer.`),
    onlyKeysOf && el("span", {}, "Keys and rules are only those of the user ", name(onlyKeysOf), "."),
  );
  for (const [id, draw] of Object.entries(sections)) {
    byId(id).hidden = !snapshot[id];
    if (snapshot[id]) draw(byId(id), snapshot[id], snapshot);
  }
  refreshLookup();
}

const staleness = () => (answeredAt ? ` The figures below are from ${answeredAt.toLocaleTimeString()}.` : "");

function showUnreachable(error) {
  showState("unreachable", [{ impairs: true, title: "The server cannot be reached.", advice: `Still trying.${staleness()}`, cause: error.message }]);
}

function showSignedOut(error) {
  const action = el("button", {}, "Sign in again");
  action.addEventListener("click", () => location.reload());
  const title = "The password has changed, or what it allows.";
  showState("signedOut", [{ title, advice: `This page has stopped asking.${staleness()}`, cause: error.message, action }]);
}

function showFailure(error) {
  if (error.status === 401 || error.status === 403) {
    showSignedOut(error);
  } else {
    showUnreachable(error);
  }
}

// A page that is signed out stops, since each further try would be logged as a failed login.
function poll() {
  ask("status.json").then(show, showFailure).finally(() => {
    if (document.body.dataset.state !== "signedOut") setTimeout(poll, pollMs);
  });
}

poll();
