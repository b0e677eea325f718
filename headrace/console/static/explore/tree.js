// The namespace tree. Only the rows on screen exist in the document, so its size does not matter.

import { fill, h, icon } from "../lib/dom.js";
import { age, brief, count, number } from "../lib/format.js";
import { headline, lineage, readings, spelling } from "./catalog.js";

const ROW_HEIGHT = 28;
const SPARE_ROWS = 6;
const FIRST_ROWS = 60; // At first, levels are opened for as long as the tree stays within this many rows.

const narrow = matchMedia("(max-width: 800px)"); // There, choosing a level hides the tree.
const opened = new Map(); // By path. It outlives the page, so the tree is as it was left.

export class Tree {
  #catalog;
  #events;
  #rows = [];
  #drawn = new Map(); // Row elements by level.
  #found = null; // While searching: the levels to show.
  #openedInSearch = new Map();
  #openDepth = 0;
  #chosen = [];
  #cursor = null; // The path that the keyboard is on.
  #sheet = h("div.sheet", { role: "none" });
  #note = h("p.tree-note", { role: "status" });

  /** `events` has `choose(level)`, `compare(level)` and `moved()`, which is called when other rows come into view. */
  constructor(catalog, events, signal) {
    this.#catalog = catalog;
    this.#events = events;
    this.search = h("input", {
      type: "search",
      placeholder: "Search, or plant/+/temperature",
      "aria-label": "Search the namespace",
      oninput: () => {
        this.#openedInSearch.clear();
        this.list.scrollTop = 0;
        this.rebuild();
      },
      onkeydown: (event) => {
        if (!["ArrowDown", "Enter"].includes(event.key)) return;
        event.preventDefault();
        this.#moveTo(this.#rows.find((level) => level.tag) ?? this.#rows[0]);
        this.list.focus();
      },
    });
    const handlers = { onscroll: () => this.#paint(), onkeydown: (event) => this.#press(event) };
    this.list = h("div.tree", { role: "tree", tabindex: 0, "aria-label": "Namespace", ...handlers }, this.#sheet);
    const box = h("label.search", null, icon("search"), this.search, h("kbd", null, "/"));
    this.element = h("aside", null, box, this.list, this.#note);
    const observer = new ResizeObserver(() => this.#paint());
    observer.observe(this.list);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  get visible() {
    return [...this.#drawn.keys()];
  }

  /** Mark the charted levels, and bring the first into view if it is new. */
  setChosen(paths) {
    const level = paths[0] !== this.#chosen[0] && this.#catalog.levels.get(paths[0]);
    this.#chosen = paths;
    if (!level) return this.refresh();
    for (const above of lineage(level.parent)) opened.set(above.path, true);
    this.#flatten();
    this.#moveTo(level);
  }

  /** Call this when the catalog has changed. */
  rebuild() {
    const { root } = this.#catalog;
    if (!root) return;
    const hits = this.search.value.trim() ? this.#catalog.search(this.search.value) : null;
    this.#found = hits && new Set();
    for (let level of hits ?? []) {
      for (; level && !this.#found.has(level); level = level.parent) this.#found.add(level);
    }
    const total = count(root.leafCount, "topic");
    fill(this.#note, hits ? `${number(hits.filter((level) => level.tag).length)} of ${total}` : total);
    let [layer, size, depth] = [root.children, root.children.length, 0];
    while ((layer = layer.flatMap((level) => level.children)).length && (size += layer.length) <= FIRST_ROWS) depth++;
    this.#openDepth = Math.max(this.#openDepth, depth, 1);
    this.#flatten();
  }

  /** Bring the values, ages and marks of the rows on screen up to date. */
  refresh() {
    this.list.removeAttribute("aria-activedescendant");
    for (const [level, row] of this.#drawn) {
      row.ariaSelected = this.#chosen.includes(level.path);
      if (row.classList.toggle("cursor", level.path === this.#cursor)) {
        this.list.setAttribute("aria-activedescendant", row.id);
      }
      const latest = this.#catalog.latest.get(level.path);
      if (!latest) continue;
      const [value, [column, text]] = [row.querySelector(".value"), headline(latest)];
      if (value.textContent !== text) {
        if (value.textContent) value.animate({ color: ["var(--accent)", "var(--text)"] }, 1200);
        value.textContent = text;
      }
      value.title = readings(latest)
        .map(([name, reading]) => `${name}: ${brief(reading)}`)
        .join("\n");
      row.querySelector(".column").textContent = column;
      row.querySelector(".age").textContent = age(latest.timestamp);
    }
  }

  #isOpen(level) {
    if (this.#found) return this.#openedInSearch.get(level.path) ?? true;
    return opened.get(level.path) ?? level.depth < this.#openDepth;
  }

  #setOpen(level, open) {
    (this.#found ? this.#openedInSearch : opened).set(level.path, open);
    this.#flatten();
  }

  #flatten() {
    this.#rows = [];
    const visit = (level) => {
      if (this.#found && !this.#found.has(level)) return;
      this.#rows.push(level);
      if (this.#isOpen(level)) level.children.forEach(visit);
    };
    this.#catalog.root.children.forEach(visit);
    this.#sheet.style.height = `${this.#rows.length * ROW_HEIGHT}px`;
    this.#paint();
  }

  #paint() {
    const first = Math.max(0, Math.floor(this.list.scrollTop / ROW_HEIGHT) - SPARE_ROWS);
    const wanted = this.#rows.slice(first, first + Math.ceil(this.list.clientHeight / ROW_HEIGHT) + 2 * SPARE_ROWS);
    const before = this.#drawn;
    this.#drawn = new Map(wanted.map((level) => [level, before.get(level) ?? this.#row(level)]));
    before.forEach((row, level) => this.#drawn.has(level) || row.remove());
    let previous = null;
    [...this.#drawn].forEach(([level, row], index) => {
      row.id = `level-${first + index}`;
      row.style.top = `${(first + index) * ROW_HEIGHT}px`;
      row.ariaExpanded = level.children.length ? this.#isOpen(level) : null;
      if (!row.parentNode) this.#sheet.insertBefore(row, previous ? previous.nextSibling : this.#sheet.firstChild);
      previous = row;
    });
    this.refresh();
    if (wanted.some((level) => level.tag && !before.has(level))) this.#events.moved();
  }

  #row(level) {
    const onclick = (event) => {
      this.#cursor = level.path;
      const onlyOpens = event.target.closest(".twisty") || (narrow.matches && !level.tag);
      if (onlyOpens && level.children.length) this.#setOpen(level, !this.#isOpen(level));
      else this.#activate(level, event.ctrlKey || event.metaKey || event.target.closest(".add"));
    };
    const row = h(
      "div.level",
      { role: "treeitem", "aria-level": level.depth + 1, onclick },
      h("span.twisty", null, level.children.length > 0 && icon("chevron")),
      h("span.label", { title: spelling(level) }, level.label),
      level.tag ? [h("span.column"), h("span.value")] : h("span.total", null, number(level.leafCount)),
      level.tag && [h("span.age"), h("span.add", { title: "Add to the chart, or take off it" }, icon("plus"))],
    );
    row.style.setProperty("--depth", level.depth);
    return row;
  }

  #activate(level, adding) {
    if (adding && level.tag) return this.#events.compare(level);
    if (level.children.length) this.#setOpen(level, level.path !== this.#chosen[0] || !this.#isOpen(level));
    this.#events.choose(level);
  }

  #moveTo(level) {
    const top = this.#rows.indexOf(level) * ROW_HEIGHT;
    if (top < 0) return;
    this.#cursor = level.path;
    const lowest = top + ROW_HEIGHT - (this.list.clientHeight || innerHeight / 2);
    this.list.scrollTop = Math.min(top, Math.max(this.list.scrollTop, lowest));
    this.#paint();
  }

  #press(event) {
    const at = this.#rows.findIndex((level) => level.path === this.#cursor);
    const level = this.#rows[Math.max(0, at)];
    if (!level || event.altKey) return;
    const page = Math.floor(this.list.clientHeight / ROW_HEIGHT);
    const go = (index) => this.#moveTo(this.#rows[Math.max(0, Math.min(this.#rows.length - 1, index))]);
    const [branch, open] = [level.children.length > 0, this.#isOpen(level)];
    const action = {
      ArrowDown: () => go(at + 1),
      ArrowUp: () => go(at - 1),
      PageDown: () => go(at + page),
      PageUp: () => go(at - page),
      Home: () => go(0),
      End: () => go(Infinity),
      ArrowRight: () => branch && (open ? go(at + 1) : this.#setOpen(level, true)),
      ArrowLeft: () => (branch && open ? this.#setOpen(level, false) : this.#moveTo(level.parent)),
      Enter: () => this.#activate(level, false),
      " ": () => this.#activate(level, true),
    }[event.key];
    if (!action) return;
    event.preventDefault();
    action();
  }
}
