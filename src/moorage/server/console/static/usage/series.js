// A series is one user's amounts of a measure, step by step.
import { dollars, hueOf } from "../lib/format.js";

const MOST_USERS_APART = 8;

export function hours(amount) {
  const digits = amount > 0 && amount < 0.1 ? 3 : 1;
  return amount.toLocaleString("en-US", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

export const sum = (amounts) => amounts.reduce((total, amount) => total + amount, 0);
export const sumAt = (series, step) => sum(series.map(({ amounts }) => amounts[step]));

export const MEASURES = {
  gpu_hours: { title: "GPU hours", format: hours, currency: "", none: "No job held a GPU in this period." },
  cost: { title: "Cost", format: dollars, currency: "$", none: "No cloud instance was paid for in this period." },
};

/** The largest first. Those of no one user are told apart by `look`, and not by a hue. */
export function seriesOf({ users, idle_cost: idle }, measure) {
  const ranked = users
    .map((each) => ({ name: each.user, look: hueOf(each.user), sign: each.user[0], amounts: each[measure] }))
    .filter(({ amounts }) => sum(amounts) > 0)
    .sort((one, other) => sum(other.amounts) - sum(one.amounts));
  const rest = ranked.length > MOST_USERS_APART ? ranked.splice(MOST_USERS_APART - 1) : [];
  if (rest.length) {
    const amounts = idle.map((_, step) => sumAt(rest, step));
    ranked.push({ name: `${rest.length} others`, look: "of-others", sign: "+", amounts });
  }
  if (measure === "cost" && sum(idle) > 0) ranked.push({ name: "idle time", look: "of-nobody", amounts: idle });
  return ranked;
}
