// Where the ticks of an axis go, and what they say.

import { fullTime, zoneOffset } from "../lib/format.js";

const [SECOND, MINUTE, HOUR, DAY] = [1000, 60_000, 3_600_000, 86_400_000];
const STEPS = [
  ...[1, 2, 5, 10, 20, 50, 100, 200, 500],
  ...[1, 2, 5, 10, 15, 30].map((n) => n * SECOND),
  ...[1, 2, 5, 10, 15, 30].map((n) => n * MINUTE),
  ...[1, 2, 3, 6, 12].map((n) => n * HOUR),
  ...[1, 2, 7, 14, 30, 90, 180].map((n) => n * DAY),
];

/** The shortest round length of time that is at least `millis`. */
export function roundStep(millis) {
  return STEPS.find((step) => step >= millis) ?? Math.ceil(millis / (365 * DAY)) * 365 * DAY;
}

function timeLabel(millis, step) {
  const [date, time] = fullTime(millis).split(" ");
  if (step >= DAY) return date;
  if (step >= MINUTE) return time.startsWith("00:00") ? date : time.slice(0, 5);
  return step >= SECOND ? time.slice(0, 8) : time;
}

export function timeTicks(from, to, most) {
  const step = roundStep((to - from) / most);
  const ticks = [];
  for (let local = Math.ceil((from + zoneOffset(from)) / step) * step; ; local += step) {
    const at = local - zoneOffset(local - zoneOffset(local));
    if (at > to) return ticks;
    if (at >= from) ticks.push({ at, label: timeLabel(at, step) });
  }
}

// Some devices send the largest double to mean "no reading", and sums with it overflow.
const finite = (value) => Math.max(-Number.MAX_VALUE, Math.min(Number.MAX_VALUE, value));

/** Round ticks from at or below `low` to at or above `high`. */
export function numberTicks(low, high, most) {
  if (high - low <= Math.abs(high) * 1e-12) {
    const margin = Math.max(Math.abs(high) / 20, Number.isInteger(high) ? 2 : 1e-300);
    [low, high] = [finite(low - margin), finite(high + margin)];
  }
  const rough = Math.max(high / most - low / most, 1e-300);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = finite(power * ([1, 2, 5].find((factor) => factor * power >= rough) ?? 10));
  const first = Math.floor(low / step);
  const digits = Math.max(0, -Math.floor(Math.log10(step)));
  const extreme = digits > 8 || Math.max(-low, high) >= 1e12;
  return Array.from({ length: Math.ceil(high / step) - first + 1 }, (_, index) => {
    const at = finite((first + index) * step);
    const label = extreme ? at.toPrecision(4) : at.toLocaleString("en", { minimumFractionDigits: digits });
    return { at, label };
  });
}

export function linear(low, high, start, end) {
  return (value) => start + ((value / 2 - low / 2) / (high / 2 - low / 2)) * (end - start); // Halves cannot overflow.
}
