// Numbers, times and names as people read them. A value that is not known is a dash, never a zero.

const UNKNOWN = "–";
const UNITS = [[86400, "d"], [3600, "h"], [60, "min"], [1, "s"]];
const SIZES = [[2 ** 20, "MiB"], [2 ** 10, "KiB"], [1, "B"]];

export const words = (name) => name.replaceAll("_", " ");

export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

export const number = (value) => value?.toLocaleString("en") ?? UNKNOWN;

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const duration = (seconds) => scaled(seconds, UNITS);

export const size = (bytes) => scaled(bytes, SIZES);

export function ago(seconds) {
  if (seconds == null) return UNKNOWN;
  return seconds < 1 ? "just now" : `${duration(seconds)} ago`;
}

export const took = (seconds) => (seconds == null ? UNKNOWN : `${number(Math.round(seconds * 1000))} ms`);

/** With the date, unless that is today. */
export function clock(time) {
  const date = new Date(time * 1000);
  const isToday = date.toDateString() === new Date().toDateString();
  return isToday ? date.toLocaleTimeString() : date.toLocaleString();
}

function scaled(value, units) {
  if (value == null) return UNKNOWN;
  const [factor, unit] = units.find(([factor]) => value >= factor) ?? units.at(-1);
  return `${Math.max(0, Math.round(value / factor))} ${unit}`;
}
