// Horizontal bars, for a result whose rows are categories.

import { h, svg } from "../lib/dom.js";
import { number } from "../lib/format.js";
import { colour } from "./marks.js";
import { linear } from "./scales.js";

/** One group of bars for each label. Each series is `{label, values}`, with a value or null for each label. */
export function bars(labels, series) {
  const group = ({ label, values }, index) => {
    const x = linear(Math.min(0, ...values), Math.max(0, ...values) || 1e-300, 0, 100);
    const bar = (value) => {
      const [start, end] = [x(0), x(value ?? 0)].sort((a, b) => a - b);
      const shape = svg("rect", { x: `${start}%`, width: `${end - start}%`, height: "100%", rx: 3 });
      return svg("svg", { class: colour(index), "aria-hidden": true }, shape);
    };
    const line = (value, row) => [
      h("span", { title: labels[row] }, labels[row]),
      bar(value),
      h("b", null, value === null ? "null" : number(value)),
    ];
    return h("div.bars", null, h("h3", null, label), values.map(line));
  };
  return series.map(group);
}
