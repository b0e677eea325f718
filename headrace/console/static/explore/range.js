// The stretch of time on the chart. In the address it is `range=15m`, `range=all`, or `from` and `to`.

import { query } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { dateTime, now, parseTime } from "../lib/format.js";
import { navigate } from "../lib/route.js";
import { iconButton, segments, toast } from "../lib/widgets.js";
import { rowsOf } from "./catalog.js";

const MINUTE = 60_000;
const SPANS = new Map([
  ["5m", 5],
  ["15m", 15],
  ["1h", 60],
  ["6h", 360],
  ["24h", 1440],
  ["7d", 10_080],
  ["30d", 43_200],
]);
const AUTO_MINUTES = [1, 2, 5, 15, 30, 60];

export function zoomTo(from, to) {
  const start = Math.floor(from);
  const [first, last] = [start, Math.max(Math.ceil(to), start + 10)].map((at) => new Date(at).toISOString());
  navigate({ range: null, from: first, to: last });
}

function fixedRange(params) {
  const [from, to] = ["from", "to"].map((name) => Date.parse(params.get(name)));
  return from < to ? { from, to } : null;
}

async function edge(leaf, direction, signal) {
  const sql = `select timestamp ${rowsOf(leaf, "timestamp <= now()")} order by timestamp ${direction} limit 1`;
  return (await query(leaf.tag.dbms, sql, signal)).map((row) => Date.parse(row.timestamp));
}

/** `{from, to}`. With no range chosen, it fits the recent data, or the last day of data that has stopped. */
export async function resolveRange(params, leaves, signal) {
  const [name, fixed] = [params.get("range"), fixedRange(params)];
  const ending = (minutes) => ({ from: now() - minutes * MINUTE, to: now() });
  if (fixed || SPANS.has(name)) return fixed ?? ending(SPANS.get(name));
  const times = [];
  for (const leaf of leaves) times.push(...(await edge(leaf, "asc", signal)), ...(await edge(leaf, "desc", signal)));
  if (!times.length) return ending(AUTO_MINUTES.at(-1));
  const [oldest, newest] = [Math.min(...times), Math.max(...times)];
  if (name !== "all" && now() - newest < AUTO_MINUTES.at(-1) * MINUTE) {
    return ending(AUTO_MINUTES.find((minutes) => now() - oldest < minutes * MINUTE) ?? AUTO_MINUTES.at(-1));
  }
  const from = name === "all" ? oldest : Math.max(oldest, newest - SPANS.get("24h") * MINUTE);
  const margin = Math.max(1000, (newest - from) / 100);
  return { from: from - margin, to: newest + margin };
}

export function presets(params) {
  const choices = [["auto", "Auto"], ...[...SPANS.keys()].map((name) => [name, name]), ["all", "All"]];
  const chosen = fixedRange(params) ? null : (params.get("range") ?? "auto");
  return segments("Time range", choices, chosen, (range) => navigate({ range, from: null, to: null }));
}

/** The range as two fields that can be edited, and buttons that move it. Call `show(range)` to fill them. */
export function rangeEditor() {
  let range = null;
  const fields = ["From", "To"].map((label) => h("input", { "aria-label": label, title: "Edit, then press Enter" }));
  const move = (start, end) => () => {
    const span = range.to - range.from;
    zoomTo(range.from + start * span, range.to + end * span);
  };

  function onkeydown(event) {
    if (event.key !== "Enter") return;
    const [from, to] = fields.map((field) => parseTime(field.value));
    if (from < to) zoomTo(from, to);
    else toast("Give two times such as 2026-01-31 08:00, the earlier one first.", "bad");
  }

  const form = h("div.actions", { onkeydown }, fields[0], "to", fields[1]);
  const buttons = [
    iconButton("back", "Earlier", move(-0.5, -0.5)),
    iconButton("zoomOut", "Zoom out", move(-0.5, 0.5)),
    iconButton("chevron", "Later", move(0.5, 0.5)),
  ];
  const element = h("div.actions.range", { inert: true }, form, h("div.actions", null, buttons));

  function show(shown) {
    range = shown;
    element.inert = false;
    if (form.contains(document.activeElement)) return;
    [range.from, range.to].forEach((at, index) => (fields[index].value = dateTime(at)));
  }

  return { element, show };
}
