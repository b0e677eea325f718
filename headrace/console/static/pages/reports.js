// Reading the nodes' reports. Rates are worked out from how their counters move between polls.

import { linear } from "../chart/scales.js";
import { h, svg } from "../lib/dom.js";
import { number } from "../lib/format.js";

const KEPT_SECONDS = 60;
const SMOOTHING = 3; // A rate is taken over this many polls, so that a device that sends once a second looks steady.
const [WIDTH, HEIGHT] = [72, 18];
const counters = new Map();
const UNMATCHED = "(no subscription)";
const UNUSED = { messages: 0, rows: 0, rejects: 0, notes: [] };

export const ingests = (node) => ["all", "operator"].includes(node.role);

/** Each source of a node, with the counters of its topic filters. */
export function sourcesOf({ rules, ingest, health }) {
  const source = (key) => {
    const counts = new Map(Object.entries(ingest.filters[key] ?? {}));
    // A PUT needs no subscription, and messages that match none are counted too.
    const ruleless = [...counts.keys()].filter((filter) => key === "put" || filter === UNMATCHED);
    const listed = [...(rules[key] ?? []), ...ruleless.map((filter) => ({ filter, mapping: "none" }))];
    const overHttp = ["rest", "put"].includes(key);
    const state = health.sources[key] ?? { connected: overHttp, detail: overHttp ? "" : "It is not running." };
    return { key, ...state, filters: listed.map((rule) => ({ ...rule, ...(counts.get(rule.filter) ?? UNUSED) })) };
  };
  return [...new Set([...Object.keys(rules), "put"])].map(source).filter(({ filters }) => filters.length);
}

/** The recent rate of the counter named by the list `key`, which was at `total` when its node's clock read `seconds`. */
export function rate(key, total, seconds) {
  const name = JSON.stringify(key);
  const before = counters.get(name) ?? [];
  const restarted = before.some((sample) => sample.total > total);
  const recent = before.filter(
    (sample) => !restarted && sample.seconds < seconds && seconds - sample.seconds < KEPT_SECONDS,
  );
  const samples = [...recent, { total, seconds }];
  counters.set(name, samples);
  const rates = samples.slice(1).map((sample, index) => {
    const earlier = samples[Math.max(0, index + 1 - SMOOTHING)];
    return (sample.total - earlier.total) / (sample.seconds - earlier.seconds);
  });
  const x = linear(0, Math.max(1, rates.length - 1), 0, WIDTH);
  const y = linear(0, Math.max(...rates, 1e-9), HEIGHT - 1, 1);
  const line = svg("polyline", { points: rates.map((value, index) => `${x(index)},${y(value)}`).join(" ") });
  const text = rates.length ? `${number(Math.round(rates.at(-1) * 10) / 10)}/s` : "…";
  return h(
    "span.rate",
    null,
    svg("svg", { width: WIDTH, height: HEIGHT, "aria-hidden": true }, line),
    h("span", null, text),
  );
}
