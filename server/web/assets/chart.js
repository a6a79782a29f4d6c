// Charts of rates. The server keeps no history, so they start when the page opens.

import { el } from "./dom.js";
import { duration, short } from "./format.js";

const keptSeconds = 300;
// A longer wait between points is drawn as a gap: nobody saw what happened in it.
const longestStepSeconds = 5;

// Rates keeps the rates that the server has given.
export class Rates {
  // Each run is an unbroken list of points, {at, rates}.
  runs = [];
  // now is the time of the latest figures, in seconds.
  now = 0;
  #atMs;
  #broken = true;

  // add takes null for rates that the server does not know, and leaves a gap there.
  add(atMs, rates) {
    if (atMs === this.#atMs) return;
    const at = Date.now() / 1000; // the server's clock may be set back
    if (rates) {
      if (this.#broken || at - this.now > longestStepSeconds) this.runs.push([]);
      this.runs.at(-1).push({ at, rates });
    }
    [this.#atMs, this.now, this.#broken] = [atMs, at, !rates];
    this.runs = this.runs.map((run) => run.filter((point) => at - point.at <= keptSeconds)).filter((run) => run.length > 0);
  }
}

// drawChart draws the named rates, each in the colour of the class of its name.
export function drawChart(figure, { runs, now }, names) {
  const points = runs.flat();
  const span = Math.max(Math.ceil((now - (points[0]?.at ?? now)) / 60), 1) * 60;
  const top = roundUp(Math.max(2, ...points.flatMap((point) => names.map((name) => point.rates[name]))));
  const x = (point) => (100 - ((now - point.at) / span) * 100).toFixed(2);
  const y = (rate) => (100 - (rate / top) * 100).toFixed(2);

  const plot = svg("svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  plot.append(svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" }));
  for (const name of names) {
    for (const run of runs.filter((run) => run.length > 1)) {
      const line = `M${run.map((point) => `${x(point)} ${y(point.rates[name])}`).join("L")}`;
      plot.append(
        svg("path", { class: `area ${name}`, d: `${line}V100H${x(run[0])}Z` }),
        svg("path", { class: `line ${name}`, d: line }),
      );
    }
  }
  figure.replaceChildren(axis("y", [top, top / 2, 0].map(short)), plot, axis("x", [`${duration(span)} ago`, "now"]));
}

// roundUp returns a number, no less than n, whose half is round too.
function roundUp(n) {
  const magnitude = 10 ** Math.floor(Math.log10(n));
  return [1, 2, 3, 4, 5, 6, 8, 10].map((step) => step * magnitude).find((top) => top >= n);
}

function axis(name, labels) {
  return el("div", { class: name }, labels.map((label) => el("span", {}, label)));
}

function svg(tag, attributes) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}
