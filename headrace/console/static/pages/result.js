// A query's rows as a paged table or as a chart.

import { bars } from "../chart/bars.js";
import { Chart, swatch } from "../chart/chart.js";
import { h, redraw } from "../lib/dom.js";
import { exact, isNumber, isTime, number } from "../lib/format.js";
import { rowGrid } from "../lib/grid.js";
import { empty, iconButton } from "../lib/widgets.js";

const PAGE_ROWS = 100;
const MOST_SERIES = 16;
const MOST_BARS = 100;
const NOT_CHARTED = ["row_id", "tsd_id", "tsd_name", "insert_timestamp"];

export function resultTable(rows) {
  const element = h("div");

  function turnTo(first) {
    if (first < 0 || first >= rows.length) return;
    const page = rows.slice(first, first + PAGE_ROWS);
    const pager = h(
      "div.actions.pager",
      null,
      `${number(first + 1)} to ${number(first + page.length)} of ${number(rows.length)}`,
      iconButton("back", "Previous page", () => turnTo(first - PAGE_ROWS)),
      iconButton("chevron", "Next page", () => turnTo(first + PAGE_ROWS)),
    );
    redraw(element, rowGrid("Result", page), rows.length > PAGE_ROWS && pager);
  }

  turnTo(0);
  return element;
}

function lines(rows, across, numbers, label, signal) {
  const numeric = !rows.some((row) => isTime(row[across]));
  const place = (row) => (numeric ? Number(row[across]) : Date.parse(row[across]));
  const placed = rows.filter((row) => row[across] !== null).sort((a, b) => place(a) - place(b));
  const found = new Map();
  for (const row of placed) {
    for (const name of numbers.filter((name) => row[name] !== null)) {
      const title = [label(row), (numbers.length > 1 || !label(row)) && name].filter(Boolean).join(" · ");
      if (!found.has(title)) found.set(title, { label: title, colour: found.size, points: [] });
      const y = Number(row[name]);
      found.get(title).points.push({ x: place(row), y, low: y, high: y });
    }
  }
  const series = [...found.values()].slice(0, MOST_SERIES);
  const [from, to] = [place(placed[0]), place(placed.at(-1))];
  const margin = from === to ? (numeric ? 1 : 1000) : 0;
  const chart = new Chart(signal);
  chart.show({ lanes: [series], from: from - margin, to: to + margin, numeric });
  return [
    h("div.plot", null, chart.element),
    h(
      "p.keys",
      null,
      series.map((one) => h("span", null, swatch(one), one.label)),
    ),
    found.size > MOST_SERIES && h("p.hint", null, `Only the first ${MOST_SERIES} of ${found.size} series are drawn.`),
  ];
}

/** Times go across and text columns name the series. With no times, text gives bars, or the first number goes across. */
export function resultChart(rows, signal) {
  const all = Object.keys(rows[0]);
  const names = all.includes("timestamp") ? all.filter((name) => !NOT_CHARTED.includes(name)) : all;
  const holding = (test) => names.filter((name) => rows.some((row) => test(row[name])));
  const [times, numbers] = [holding(isTime), holding(isNumber)];
  const texts = holding((value) => typeof value === "string").filter((name) => !times.includes(name));
  if (!numbers.length) return empty("Nothing to chart", "A chart needs a column of numbers.");
  const label = (row) => texts.map((name) => exact(row[name])).join(" · ");
  const oneRowEach = texts.length > 0 && new Set(rows.map(label)).size === rows.length;
  if (times.length && !oneRowEach) {
    return lines(rows, times.includes("timestamp") ? "timestamp" : times[0], numbers, label, signal);
  }
  if (!texts.length && numbers.length > 1 && rows.length > 1) {
    return lines(rows, numbers[0], numbers.slice(1), label, signal);
  }
  const shown = rows.slice(0, MOST_BARS);
  const values = (name) => shown.map((row) => (row[name] === null ? null : Number(row[name])));
  return [
    bars(
      shown.map(label),
      numbers.map((name) => ({ label: name, values: values(name) })),
    ),
    rows.length > MOST_BARS && h("p.hint", null, `Only the first ${MOST_BARS} rows are drawn.`),
  ];
}
