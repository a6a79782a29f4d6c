// Numbers and times as the page writes them.

const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const rounded = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });

export const count = (n) => whole.format(n);
export const short = (n) => rounded.format(n);

// rate takes null or undefined for one that is not known.
export const rate = (n) => (typeof n === "number" ? count(n) : "–");

// date gives a time in the reader's zone, with its day unless that is today.
export function date(ms, nowMs) {
  const time = new Date(ms);
  if (Number.isNaN(time.getTime())) return "the far future";
  const isToday = time.toDateString() === new Date(nowMs).toDateString();
  return time.toLocaleString(undefined, isToday ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" });
}

export function bytes(n) {
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${Number((n / 1024 ** power).toPrecision(3))} ${units[power]}`;
}

// duration gives the two largest units, such as "3 h 20 min".
export function duration(seconds) {
  if (seconds < 1) return `${Math.floor(seconds * 1000)} ms`;
  const parts = [[seconds / 86400, "d"], [(seconds / 3600) % 24, "h"], [(seconds / 60) % 60, "min"], [seconds % 60, "s"]];
  const first = parts.findIndex(([n]) => n >= 1);
  return parts.slice(first, first + 2).filter(([n]) => n >= 1).map(([n, unit]) => `${Math.floor(n)} ${unit}`).join(" ");
}
