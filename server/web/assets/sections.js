// Each export draws the field of the snapshot that has its name, into the element
// that has that id. It is called with the element, the field and the whole snapshot.

import { Rates, drawChart } from "./chart.js";
import { el, render, setText } from "./dom.js";
import { bytes, count, duration, rate } from "./format.js";
import { linkTo } from "./lookup.js";
import { bar, facts, heading, name, pill, table } from "./parts.js";

const rates = new Rates();

export function decisions(row, { atMs, perSecond, hasShadow }) {
  rates.add(atMs, perSecond);
  for (const outcome of ["admitted", "refused", "wouldRefuse"]) {
    setText(row.querySelector(`p.${outcome} b`), rate(perSecond?.[outcome]));
  }
  row.querySelector("p.wouldRefuse").hidden = !hasShadow;
  const [admittedChart, refusedChart] = row.querySelectorAll(".chart");
  drawChart(admittedChart, rates, ["admitted"]);
  drawChart(refusedChart, rates, hasShadow ? ["wouldRefuse", "refused"] : ["refused"]);
}

export function refused(section, top) {
  topKeys(section, top, "Most refused keys", "Nothing has been refused.");
}

export function shadow(section, top) {
  topKeys(section, top, "Shadow limits would refuse", "Nothing would have been refused.");
}

function topKeys(section, { minutes, keys }, title, ifNone) {
  const item = (top) => el("li", {},
    el("a", { class: "name", href: linkTo(top.key) }, top.key),
    top.rule && el("span", { class: "rule" }, "rule ", name(top.rule)),
    el("span", { class: "count" }, count(top.count)),
    bar(top.count / keys[0].count),
  );
  render(section, heading(title, `last ${minutes} minutes`), keys ? el("ol", { class: "keys" }, keys.map(item)) : empty(ifNone));
}

export function rules(section, { minutes, count: inForce, ranked, unused, firstUnused }) {
  const figure = (n, tone) => el("span", { class: n > 0 ? tone : "none" }, count(n));
  const row = (rule) => [
    name(rule.pattern), el("span", { class: "limits" }, rule.limits.join("\n")),
    figure(rule.refused, "toned refused"), figure(rule.wouldRefuse, "toned wouldRefuse"), figure(rule.admitted),
  ];
  render(section,
    heading("Rules, by refusals", `last ${minutes} minutes · ${count(inForce)} in force`),
    ranked ? table(["Pattern", "Limits", "Refused", "Would refuse", "Admitted"], ranked.map(row)) : empty("No call has been decided by a rule."),
    firstUnused && el("p", { class: "unused" },
      "Never matched since the start: ",
      firstUnused.map((pattern) => [name(pattern), " "]),
      unused > firstUnused.length && `and ${count(unused - firstUnused.length)} more`,
    ),
  );
}

export function memory(section, { node, usedBytes, maxBytes, processBytes, full, keys, refusedCalls }) {
  const share = usedBytes / maxBytes;
  render(section,
    heading("Memory", node && `fullest node, ${node}`),
    headline(bytes(usedBytes), maxBytes ? `of ${bytes(maxBytes)} for keys` : "with no cap", full),
    maxBytes > 0 && bar(share, full ? "bad" : share >= 0.85 ? "warn" : "good"),
    facts([["Keys", count(keys)], ["Calls refused for memory", count(refusedCalls)]]),
    processBytes > maxBytes && note(`--maxmemory is ${bytes(processBytes)}; the process itself needs ${bytes(processBytes - maxBytes)} of that.`),
  );
}

export function clients(section, { connected, max, full, rejected }, { decisions: { perSecond }, cluster }) {
  render(section,
    heading("Clients", cluster && "on all nodes"),
    headline(count(connected), `of ${count(max)}`, full),
    bar(connected / max, full ? "bad" : "good"),
    facts([["Commands a second", rate(perSecond?.commands)], ["Error replies a second", rate(perSecond?.errors)], ["Turned away", count(rejected)]]),
  );
}

export function persistence(section, { mode, failing, lagSeconds, writtenBytes, backingUp, backupAgeSeconds }) {
  const how = { off: "without --dir", cluster: "in a cluster", always: "synced before each reply", interval: "synced in the background" };
  const promises = { off: "A restart forgets every count.", cluster: "Each change is on two disks before its reply." };
  const lastBackup = backupAgeSeconds === null ? "none since the start" : `${duration(backupAgeSeconds)} ago`;
  render(section,
    heading("Persistence"),
    headline(failing ? "Failing" : mode === "off" ? "Off" : "On", how[mode], failing),
    promises[mode]
      ? note(promises[mode])
      : facts([["Lag", duration(lagSeconds)], ["Written", bytes(writtenBytes)], ["Last backup", backingUp ? "under way" : lastBackup]]),
  );
}

export function cluster(section, { shards, nodes }) {
  render(section,
    heading("Cluster", `${shards} ${shards === 1 ? "shard" : "shards"}`),
    table(["Node", "State", "Leads", "Follows", "Decisions/s", "Memory", "Clients", "Up for"], nodes.map(nodeRow)),
  );
}

function nodeRow({ address, self, state, removed, leads, follows, lag, figures }) {
  const tone = { up: "good", down: "bad" }[state] ?? "warn";
  const who = [[name(address), self && aside("this node")], [pill(tone, state), removed && aside("removed")]];
  if (state === "down") return who;
  const node = [...who, shardList(leads), [shardList(follows), lag && aside(`lag ${count(lag)}`)]];
  if (!figures) return node;
  const { perSecond, usedBytes, clients, uptimeSeconds, version } = figures;
  const decided = perSecond && perSecond.admitted + perSecond.refused + perSecond.wouldRefuse;
  return [...node, rate(decided), bytes(usedBytes), count(clients), [duration(uptimeSeconds), aside(version)]];
}

// A bare 0 would read as a count.
const shardList = (numbers) => numbers?.map((n) => `#${n}`).join(" ") ?? "–";

const headline = (figure, words, isBad) => el("p", { class: "headline" }, el("b", { class: isBad && "toned bad" }, figure), " ", words);
const aside = (text) => [" ", el("small", {}, text)];
const note = (text) => el("p", { class: "note" }, text);
const empty = (text) => el("p", { class: "empty" }, text);
