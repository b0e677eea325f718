import { h } from "./dom.js";
import { exact, isNumber } from "./format.js";

const LONGEST_CELL = 2000;

/** A table. A heading that ends in `#` is for numbers, which are set to the right. */
export function grid(label, headings, rows) {
  const align = headings.map((heading) => (heading.endsWith("#") ? "right" : null));
  const head = headings.map((text, at) => h("th", { scope: "col", class: align[at] }, text.replace(/#$/, "")));
  const line = (cells) =>
    h(
      "tr",
      null,
      cells.map((cell, at) => h("td", { class: align[at] }, cell)),
    );
  const table = h("table", null, h("thead", null, h("tr", null, head)), h("tbody", null, rows.map(line)));
  return h("div.grid", { tabindex: 0, role: "region", "aria-label": label }, table);
}

function cell(value) {
  if (value == null) return h("span.null", null, "null");
  const whole = exact(value);
  const text = whole.length > LONGEST_CELL ? `${whole.slice(0, LONGEST_CELL)}…` : whole;
  return h("span.cell", { title: text.length > 40 && text }, text);
}

/** A query's rows. */
export function rowGrid(label, rows, names = Object.keys(rows[0])) {
  const headings = names.map((name) => name + (rows.some((row) => isNumber(row[name])) ? "#" : " "));
  const element = grid(
    label,
    headings,
    rows.map((row) => names.map((name) => cell(row[name]))),
  );
  element.classList.add("data");
  return element;
}
