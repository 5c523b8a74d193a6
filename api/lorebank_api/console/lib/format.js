// Numbers, times and words as people read them.

const DAY = new Intl.DateTimeFormat("en-GB", { dateStyle: "medium", timeZone: "UTC" });
const RELATIVE = new Intl.RelativeTimeFormat("en", { numeric: "auto" });

/** @type {[Intl.RelativeTimeFormatUnit, number][]} */
const UNITS = [
  ["year", 31536e3],
  ["month", 2592e3],
  ["day", 86400],
  ["hour", 3600],
  ["minute", 60],
];

/** @param {number} value */
export const number = (value) => value.toLocaleString("en");

/** @param {number} value @param {string} noun */
export function count(value, noun) {
  const plural =
    noun.endsWith("y") && !/[aeo]y$/.test(noun) ? `${noun.slice(0, -1)}ies` : `${noun}s`;
  return `${number(value)} ${value === 1 ? noun : plural}`;
}

/** The day of an ISO time, in the zone that it is written in. @param {string} time */
export const day = (time) => DAY.format(new Date(`${time.slice(0, 10)}T00:00Z`));

/** @param {string} time */
export function moment(time) {
  return `${day(time)}, ${time.slice(11, 16)} UTC${time.match(/[+-]\d\d:\d\d$/)?.[0] ?? ""}`;
}

/** @param {string} time */
export function ago(time) {
  const seconds = (Date.parse(time) - Date.now()) / 1000;
  const unit = UNITS.find(([, size]) => Math.abs(seconds) >= size);
  if (!unit) return seconds > 2 ? "in a moment" : "just now";
  return RELATIVE.format(Math.round(seconds / unit[1]), unit[0]);
}

/** @param {string} text */
export const capital = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** @param {string} text @param {number} length In code points. */
export function shorten(text, length) {
  const points = [...text];
  return points.length > length ? `${points.slice(0, length - 1).join("")}…` : text;
}

/** The items of a list with commas. @param {string | undefined} text */
export const listOf = (text = "") =>
  text
    .split(",")
    .map((each) => each.trim())
    .filter(Boolean);

/** @param {string | undefined} text */
export const numberOf = (text) => (text ? Number(text) : undefined);

/** @param {string | undefined} date */
export const startOf = (date) => (date ? `${date}T00:00:00Z` : undefined);

/** @param {string | undefined} date */
export const endOf = (date) => (date ? `${date}T23:59:59.999999Z` : undefined);
