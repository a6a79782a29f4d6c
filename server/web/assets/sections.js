// Each export draws the field of the snapshot that has its name, into the element
// that has that id. It is called with the element, the field and the whole snapshot.

import { Rates, drawChart } from "./chart.js";
import { setChildren, setRows, setShare, setText } from "./dom.js";
import { bytes, count, duration } from "./format.js";

const rates = new Rates();

export function decisions(row, counts, { uptimeSeconds }) {
  rates.add(counts, uptimeSeconds);
  for (const name of Object.keys(counts)) {
    const rate = rates.latest(name);
    setText(row.querySelector(`p.${name} b`), rate === undefined ? "–" : count(rate));
  }
  const hasShadow = counts.wouldRefuse > 0;
  row.querySelector("p.wouldRefuse").hidden = !hasShadow;
  const [admittedChart, refusedChart] = row.querySelectorAll(".chart");
  drawChart(admittedChart, rates, ["admitted"]);
  drawChart(refusedChart, rates, hasShadow ? ["wouldRefuse", "refused"] : ["refused"]);
}

export function memory(section, { keys, usedBytes, maxBytes, refusedCalls }) {
  const share = maxBytes ? usedBytes / maxBytes : 0;
  setHeadline(section, bytes(usedBytes), maxBytes ? `of ${bytes(maxBytes)}` : "with no cap");
  section.classList.toggle("bad", share >= 0.85);
  const gauge = section.querySelector(".gauge");
  gauge.hidden = !maxBytes;
  setShare(gauge, share);
  setRows(section, [["Keys", count(keys)], ["Calls refused for memory", count(refusedCalls)]]);
}

export function persistence(section, { mode, failing, lagSeconds, writtenBytes, backingUp, backupAgeSeconds }) {
  section.classList.toggle("bad", failing);
  if (mode === "off") {
    setHeadline(section, "Off", "without --dir");
    setRows(section, [["A restart forgets every count."]]);
    return;
  }
  if (mode === "cluster") {
    setHeadline(section, "On", "in a cluster");
    setRows(section, [["Each change is on two disks before its reply."]]);
    return;
  }
  const lastBackup = backupAgeSeconds === null ? "none since the start" : `${duration(backupAgeSeconds)} ago`;
  setHeadline(section, failing ? "Failing" : "On", mode === "always" ? "synced before each reply" : "synced in the background");
  setRows(section, [
    ["Lag", duration(lagSeconds)],
    ["Written", bytes(writtenBytes)],
    ["Last backup", backingUp ? "under way" : lastBackup],
  ]);
}

export function clients(section, { connected, max, rejected, commands, errors }) {
  setHeadline(section, count(connected), `of ${count(max)}`);
  section.classList.toggle("bad", connected >= max);
  setRows(section, [["Commands", count(commands)], ["Error replies", count(errors)], ["Turned away", count(rejected)]]);
}

export { topKeys as refused, topKeys as shadow };

function topKeys(section, { minutes, keys = [] }) {
  setText(section.querySelector("small"), `last ${minutes} minutes`);
  setRows(section, keys.map((top) => [top.key, count(top.count)])).forEach((row, i) => {
    row.title = keys[i].key;
    setShare(row, keys[i].count / keys[0].count);
  });
}

export function rules(section, { count: inForce, busiest = [], unused, firstUnused = [] }) {
  setText(section.querySelector("small"), `${count(inForce)} in force`);
  setRows(section, busiest.map((rule) => [
    rule.pattern, rule.limits.join("\n"), count(rule.admitted), count(rule.refused), count(rule.wouldRefuse),
  ]));
  const never = section.querySelector(".unused");
  never.hidden = unused === 0;
  const shown = unused > firstUnused.length ? `the first ${firstUnused.length} of ${count(unused)}` : count(unused);
  setText(never.querySelector("small"), `${shown}, since this server started`);
  setChildren(never.querySelector("ul"), "li", firstUnused, setText);
}

export function cluster(section, { shards, nodes }) {
  setText(section.querySelector("small"), `${shards} ${shards === 1 ? "shard" : "shards"}; decisions are counted on their leaders`);
  setRows(section, nodes.map(({ address, state, leads = [], follows = [], lag }) => [
    address, state, shardList(leads), shardList(follows), count(lag),
  ]));
}

// A bare 0 would read as a count.
function shardList(numbers) {
  return numbers.map((n) => `#${n}`).join(", ") || "–";
}

function setHeadline(section, figure, words) {
  setText(section.querySelector(".headline b"), figure);
  setText(section.querySelector(".headline span"), words);
}
