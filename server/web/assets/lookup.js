// The look-up of one key. The key is in the address, after the #, so that a look-up
// can be sent to a colleague, and Back closes it.

import { el, render } from "./dom.js";
import { count, date, duration } from "./format.js";
import { bar, facts, name, pill, table } from "./parts.js";
import { Refusal, ask } from "./server.js";

const never = -1;
const card = document.getElementById("lookup");
const form = document.getElementById("search");
const field = form.elements.key;

export const linkTo = (key) => `#${new URLSearchParams({ key })}`;
const chosenKey = () => new URLSearchParams(location.hash.slice(1)).get("key") ?? "";

// pending is the key whose answer is awaited. A shard with no leader takes seconds to fail.
let pending;

export async function refreshLookup() {
  const key = chosenKey();
  if (key === "" || key === pending) return;
  pending = key;
  const content = await ask(`key.json?${new URLSearchParams({ key })}`).then(describe, (error) => [
    title(key),
    el("p", { class: "toned bad" }, error instanceof Refusal ? error.message : "The server cannot be reached."),
  ]);
  if (key === pending) pending = undefined;
  if (key === chosenKey()) render(card, content);
}

function open() {
  const key = chosenKey();
  field.value = key;
  card.hidden = key === "";
  if (card.hidden) return;
  render(card, title(key), el("p", { class: "note" }, "Looking…"));
  card.scrollIntoView({ block: "center" });
  refreshLookup();
}

const title = (key) => el("h2", {}, name(key), el("a", { href: "#", class: "close" }, "Close"));

function describe({ key, nowMs, rule, ruleLimits, entries }) {
  const when = (ms) => `${date(ms, nowMs)}, in ${duration(Math.max(ms - nowMs, 0) / 1000)}`;
  const until = (ms) => (ms === never ? "with no end" : `until ${when(ms)}`);
  const setting = ({ text, untilMs, gone }) => el("div", {},
    name(text), " ", el("small", {}, until(untilMs), gone && "; the rules no longer have it, so the key's rule applies"));

  return [title(key), entries.map((entry) => el("div", { class: "entry" },
    el("p", { class: "verdict" }, verdict(entry), entry.database > 0 || entries.length > 1 ? el("small", {}, ` In database ${entry.database}.`) : null),
    !entry.otherType && facts([
      ["Rule", rule ? [name(rule), " ", el("small", {}, entry.plan && !entry.plan.gone ? "the plan applies instead" : ruleLimits.join(" · "))] : "none matches"],
      ["Plan", entry.plan ? setting(entry.plan) : "none assigned"],
      ["Overrides", entry.overrides?.map(setting) ?? "none"],
      ["Ban", entry.bannedUntilMs ? el("span", { class: "toned bad" }, until(entry.bannedUntilMs)) : "none"],
    ], "settings"),
    entry.counts && table(["Limit", "Used", "All free again"], entry.counts.map((row) => countRow(row, when))),
    entry.leases && table([`Leases, ${count(entry.leased)} in all`, "Cost", "Ends"],
      entry.leases.map((lease) => [name(lease.holder), count(lease.cost), when(lease.endsAtMs)])),
    entry.closed && table(["Closed windows", "Used", "Period"],
      entry.closed.map((total) => [name(total.limit), count(total.used), `${date(total.startMs, nowMs)} to ${date(total.endMs, nowMs)}`])),
  ))];
}

function verdict({ otherType, stored, bannedUntilMs, next }) {
  const unseen = stored ? "" : " Nothing is stored under this key.";
  if (otherType) return [pill("", "Not a limit"), " It holds a string or a collection, as limiter libraries for Redis write. Read it with redis-cli."];
  if (bannedUntilMs) return [pill("bad", "Banned"), " Every call is refused."];
  if (!next) return [pill("", "No rule"), stored ? " Its callers give their own limits." : unseen];
  if (next.wouldRefuse) return [pill("warn", "Admitted"), " The next call passes, but a shadow limit would refuse it."];
  if (next.allowed) return [pill("good", "Admitted"), ` The next call passes.${unseen}`];
  const wait = next.retryAfterMs === never ? "No wait would let a call through." : `The next call passes in ${duration(next.retryAfterMs / 1000)}.`;
  return [pill("bad", "Refused"), ` ${wait}`];
}

function countRow({ limit, used, max, shared, resetAtMs, lockedUntilMs }, when) {
  const origin = shared ? "shared by the rule's keys" : max === undefined && "a caller's own limit";
  return [
    [name(limit), origin && [" ", el("small", {}, origin)]],
    max === undefined ? count(used) : [`${count(used)} of ${count(max)}`, bar(max > 0 ? used / max : 1, used >= max ? "bad" : "good")],
    lockedUntilMs ? el("span", { class: "toned bad" }, `locked out until ${when(lockedUntilMs)}`) : resetAtMs ? when(resetAtMs) : "–",
  ];
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  const key = field.value.trim();
  location.hash = key && linkTo(key);
});
addEventListener("keydown", (event) => {
  if (event.key === "/" && event.target !== field) {
    event.preventDefault();
    field.select();
  } else if (event.key === "Escape" && !card.hidden) {
    location.hash = "";
  }
});
addEventListener("hashchange", open);
open();
