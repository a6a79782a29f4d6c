// The pieces that cards are made of.

import { el } from "./dom.js";

export const heading = (title, note) => el("h2", {}, title, el("small", {}, note));

// name shows text that a user chose: a key, a pattern or an address.
export const name = (text) => el("span", { class: "name" }, text);

export const pill = (tone, text) => el("span", { class: `pill ${tone}` }, text);

// bar shows a share, from 0 to 1, of a figure that is written beside it.
export const bar = (share, tone) => el("progress", { value: Math.min(share, 1).toFixed(3), class: tone, "aria-hidden": "true" });

// facts takes pairs of a label and its value.
export function facts(pairs, layout = "facts") {
  return el("dl", { class: layout }, pairs.filter(Boolean).map(([label, value]) => el("div", {}, el("dt", {}, label), el("dd", {}, value))));
}

// table takes rows of cells, which may end early. Each cell has its column's label,
// for a phone, where rows are stacked.
export function table(labels, rows) {
  return el("table", {},
    el("thead", {}, el("tr", {}, labels.map((label) => el("th", {}, label)))),
    el("tbody", {}, rows.map((cells) => el("tr", {}, labels.map((label, i) => el("td", { "data-label": label }, cells[i]))))),
  );
}
