// The chart of one or more leaves, with its controls and legend.

import { Chart, swatch } from "../chart/chart.js";
import { fill, h, redraw } from "../lib/dom.js";
import { duration, number } from "../lib/format.js";
import { grid } from "../lib/grid.js";
import { navigate } from "../lib/route.js";
import { button, iconButton, segments } from "../lib/widgets.js";
import { lineage } from "./catalog.js";
import { presets, rangeEditor, resolveRange, zoomTo } from "./range.js";
import { drawable, loadPoints, ROW_COUNT } from "./series.js";

const FIRST_FIELDS = 3;

/** Each leaf's path, less the levels that they all start with. */
function shortNames(leaves) {
  const paths = leaves.map(lineage);
  const shared = paths[0].findIndex((level, at) => paths.some((path) => at === path.length - 1 || path[at] !== level));
  return paths.map((path) =>
    path
      .slice(shared)
      .map((level) => level.label)
      .join("/"),
  );
}

function chosenColumns(table, params, most) {
  const columns = [...drawable(table), { name: ROW_COUNT }];
  const named = columns.filter(({ name }) => params.getAll("field").includes(name));
  const value = columns.filter(({ name }) => name === "value");
  return [named, value, drawable(table).slice(0, most), columns].find((choice) => choice.length);
}

function statistics({ points }) {
  if (!points.length) return ["", "", "", ""];
  const total = (part) => points.reduce((sum, point) => sum + part(point), 0);
  const mean = total((point) => point.y * point.weight) / total((point) => point.weight);
  const [lows, highs] = [points.map((point) => point.low), points.map((point) => point.high)];
  return [Math.min(...lows), mean, Math.max(...highs), total((point) => point.rows)].map(number);
}

export function historyCard(leaves, signal) {
  const chart = new Chart(signal, zoomTo);
  const editor = rangeEditor();
  const [ranges, fields, legend] = [h("div"), h("div.actions.fields"), h("div.legend")];
  const [note, blank] = [h("p.hint"), h("p.blank", { hidden: true }, "No readings in this range")];
  const names = shortNames(leaves);
  const title = (name) => (name === ROW_COUNT ? "row count" : name);

  function drawFields(tables, series, separate) {
    const shown = new Set(series.map(({ column }) => column));
    const toggle = (name) => {
      const field = shown.has(name) ? [...shown].filter((other) => other !== name) : [...shown, name];
      navigate({ field });
    };
    const chip = (name) =>
      button(null, title(name), () => toggle(name), { class: "chip", "aria-pressed": shown.has(name) });
    const all = new Set([...tables.flatMap(drawable).map(({ name }) => name), ROW_COUNT]);
    const choices = [
      ["together", "One axis"],
      ["separate", "Stacked"],
    ];
    const layout = segments("Layout", choices, separate ? "separate" : "together", (layout) => navigate({ layout }));
    redraw(fields, h("div.actions.chips", null, [...all].map(chip)), series.length > 1 && layout);
  }

  function drawLegend(series) {
    const remove = ({ leaf, label }) => {
      const topic = leaves.filter((other) => other !== leaf).map((other) => other.path);
      return leaves.length > 1 && iconButton("close", `Take ${label} off the chart`, () => navigate({ topic }));
    };
    const line = (one) => [h("span.name", null, swatch(one), one.label, remove(one)), ...statistics(one)];
    redraw(legend, grid("Legend", ["Series", "Min#", "Mean#", "Max#", "Readings#"], series.map(line)));
  }

  /** Returns the range that is now drawn. */
  async function load(params, tables, running) {
    const range = await resolveRange(params, leaves, running);
    const series = [];
    let step = 0;
    for (const [index, leaf] of leaves.entries()) {
      const columns = chosenColumns(tables[index], params, leaves.length > 1 ? 1 : FIRST_FIELDS);
      const loaded = await loadPoints(leaf, columns, range, running);
      step = Math.max(step, loaded.step);
      columns.forEach(({ name, kind }, at) => {
        const label = name === "value" ? names[index] : (leaves.length > 1 ? `${names[index]} · ` : "") + title(name);
        const points = loaded.points[at];
        series.push({ leaf, label, points, column: name, colour: series.length, stepped: kind === "bool" });
      });
    }
    const alike = new Set(series.map(({ leaf, column }) => (column === "value" ? leaf.label : column))).size === 1;
    const separate = params.has("layout") ? params.get("layout") === "separate" : !alike;
    chart.show({ lanes: separate ? series.map((one) => [one]) : [series], ...range });
    blank.hidden = series.some(({ points }) => points.length);
    editor.show(range);
    drawFields(tables, series, separate);
    drawLegend(series);
    const detail = step ? `Line: mean of each ${duration(step)}. Band: minimum to maximum.` : "Every reading.";
    fill(note, `${detail} Drag to zoom. Add a topic with its + in the tree.`);
    return range;
  }

  const head = h("header", null, ranges, editor.element);
  return {
    element: h("section.card.history", null, head, fields, h("div.plot", null, chart.element, blank), legend, note),
    show: (params) => redraw(ranges, presets(params)),
    load,
  };
}
