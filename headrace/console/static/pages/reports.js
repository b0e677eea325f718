// Reading the nodes' reports. Rates are worked out from how their counters move between polls.

import { linear } from "../chart/scales.js";
import { h, svg } from "../lib/dom.js";
import { number } from "../lib/format.js";

const KEPT = 30;
const FORGET_SECONDS = 60;
const [WIDTH, HEIGHT] = [72, 18];
const counters = new Map();
const UNUSED = { messages: 0, rows: 0, rejects: 0, notes: [] };

export const ingests = (node) => ["all", "operator"].includes(node.role);

/** Each source of a node, with the counters of its topic filters. */
export function sourcesOf({ rules, ingest, health }) {
  return [...new Set([...Object.keys(rules), ...Object.keys(ingest.filters)])].map((key) => {
    const counts = new Map(Object.entries(ingest.filters[key] ?? {}));
    const listed = rules[key] ?? (key === "put" ? [...counts.keys()].map((filter) => ({ filter, mapping: "none" })) : []);
    const overHttp = ["rest", "put"].includes(key);
    const state = health.sources[key] ?? { connected: overHttp, detail: overHttp ? "" : "It is not running." };
    return { key, ...state, filters: listed.map((rule) => ({ ...rule, ...(counts.get(rule.filter) ?? UNUSED) })) };
  }).filter((source) => source.filters.length);
}

/** The recent rate of the counter named by the list `key`, which was at `total` when its node's clock read `seconds`. */
export function rate(key, total, seconds) {
  const name = JSON.stringify(key);
  const before = counters.get(name);
  const elapsed = seconds - before?.seconds;
  if (!before || total < before.total || elapsed < 0 || elapsed > FORGET_SECONDS) {
    counters.set(name, { total, seconds, rates: [] });
  } else if (elapsed > 0) {
    counters.set(name, { total, seconds, rates: [...before.rates, (total - before.total) / elapsed].slice(-KEPT) });
  }
  const { rates } = counters.get(name);
  const x = linear(rates.length - KEPT, rates.length - 1, 0, WIDTH);
  const y = linear(0, Math.max(...rates, 1e-9), HEIGHT - 1, 1);
  const line = svg("polyline", { points: rates.map((value, index) => `${x(index)},${y(value)}`).join(" ") });
  const text = rates.length ? `${number(Math.round(rates.at(-1) * 10) / 10)}/s` : "…";
  return h("span.rate", null, svg("svg", { width: WIDTH, height: HEIGHT, "aria-hidden": true }, line), h("span", null, text));
}
