// The spans that usage is shown for, cut by the viewer's own clock and calendar.

const HOUR_MS = 3600_000;

const UNITS = {
  hour: {
    start: (now, offset) => new Date(new Date(now).setMinutes(0, 0, 0) + offset * HOUR_MS),
    short: { hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
    long: { weekday: "short", hour: "2-digit", minute: "2-digit", hourCycle: "h23" },
  },
  day: {
    start: (now, offset) => new Date(now.getFullYear(), now.getMonth(), now.getDate() + offset),
    short: { month: "short", day: "numeric" },
    long: { weekday: "short", month: "short", day: "numeric" },
  },
  month: {
    start: (now, offset) => new Date(now.getFullYear(), now.getMonth() + offset),
    short: { month: "short" },
    long: { month: "long", year: "numeric" },
  },
};
const SPANS = { "24h": [24, "hour"], "7d": [7, "day"], "30d": [30, "day"], "12m": [12, "month"] };

export const PERIODS = Object.fromEntries(
  Object.entries(SPANS).map(([period, [count, unit]]) => [period, `${count} ${unit}s`]),
);

/** The `times` between its `steps`, and their names. The last step is still under way. */
export function divide(period, now) {
  const [count, unit] = SPANS[period];
  const { start, short, long } = UNITS[unit];
  const times = Array.from({ length: count + 1 }, (_, index) => start(now, index + 1 - count));
  const named = (time) => ({
    short: time.toLocaleString(undefined, short),
    long: time.toLocaleString(undefined, long),
  });
  return { unit, times, steps: times.slice(0, -1).map(named) };
}
