const UNITS = [["d", 86400], ["h", 3600], ["m", 60], ["s", 1]];

const formats = [];

export const number = (amount, digits = 0) =>
  (formats[digits] ??= new Intl.NumberFormat("en-US", { maximumFractionDigits: digits })).format(amount);

export const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

export const dollars = (amount) =>
  amount.toLocaleString("en-US", { style: "currency", currency: "USD" });

/** Its two largest units, such as `2h 5m`. */
export function span(seconds) {
  let rest = Math.max(0, Math.round(seconds));
  const amounts = UNITS.map(([unit, length]) => {
    const amount = Math.floor(rest / length);
    rest -= amount * length;
    return [amount, unit];
  });
  const first = amounts.findIndex(([amount]) => amount);
  const shown = first < 0 ? [] : amounts.slice(first, first + 2).filter(([amount]) => amount);
  return shown.map(([amount, unit]) => amount + unit).join(" ") || "0s";
}

export const secondsSince = (time) => (Date.now() - Date.parse(time)) / 1000;

export function ago(time) {
  const seconds = secondsSince(time);
  return seconds < 5 ? "just now" : `${span(seconds).split(" ")[0]} ago`;
}

export const moment = (time) =>
  new Date(time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(count, 1)) / 10));
  return `${number(count / 1024 ** power, 1)}${["B", "KB", "MB", "GB", "TB"][power]}`;
}

const hues = new Map();

/** The first eight to be named get a colour each, so that a small team shares none. */
export function hueOf(name) {
  if (!hues.has(name)) hues.set(name, `hue-${hues.size % 8}`);
  return hues.get(name);
}
