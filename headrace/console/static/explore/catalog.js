// The namespace as the page holds it: every level, with the newest row of those that have been on screen.

import { json } from "../lib/api.js";
import { brief, isNumber } from "../lib/format.js";
import { sqlName } from "../lib/quote.js";

const TABLES = "$tables"; // Tables that are in no topic hang under this root, as a broker's own topics do under $SYS.
const NOT_READINGS = new Set(["row_id", "insert_timestamp", "tsd_name", "tsd_id", "timestamp", "namespace"]);
const inOrder = new Intl.Collator("en", { numeric: true }).compare;

export const isReading = (column) => !NOT_READINGS.has(column);

/** `from ... where ...` for one level's rows. */
export function rowsOf({ tag }, condition) {
  return `from ${sqlName(tag.source)}${condition ? `\nwhere ${condition}` : ""}`;
}

/** A row's readings as `[column, value]`, with `value` first and then the other numbers. */
export function readings(row) {
  const rank = ([name, value]) => (name === "value" ? 0 : isNumber(value) ? 1 : 2);
  const present = Object.entries(row).filter(([name, value]) => isReading(name) && value !== null);
  return present.sort((a, b) => rank(a) - rank(b));
}

/** The reading that stands for a row, as `[column, text]`. A column called `value` needs no name. */
export function headline(row) {
  const [name, value] = readings(row)[0] ?? ["value", null];
  return [name === "value" ? "" : name, brief(value)];
}

export const lineage = (level) => (level.parent ? [...lineage(level.parent), level] : []);
export const leavesOf = (level) => [...(level.tag ? [level] : []), ...level.children.flatMap(leavesOf)];
export const spelling = (level) =>
  lineage(level)
    .map((one) => one.label)
    .join("/");

export class Catalog {
  root = null;
  levels = new Map(); // By path.
  latest = new Map(); // By path: a row, or null if there is none.
  #version = -1;

  /** Whether the namespace changed. */
  async refresh(signal) {
    const { version, tables } = await json(`console/tables?version=${this.#version}`, { signal });
    if (!tables) return false;
    const roots = await json("uns", { signal });
    this.#version = version;
    this.root = { path: "", label: "Namespace", children: [], depth: -1, parent: null };
    this.levels = new Map();
    for (const root of roots) this.#addTopic(this.root, root);
    for (const { dbms, table } of tables) {
      const folder = (parent, path, label) => this.levels.get(path) ?? this.#add(parent, { path, label, loose: true });
      const database = folder(folder(this.root, TABLES, "Other tables"), `${TABLES}/${dbms}`, dbms);
      const tag = { dbms, table, source: table, place: { dbms, table } };
      this.#add(database, { path: `${database.path}/${table}`, label: table, tag, loose: true });
    }
    this.#finish(this.root);
    return true;
  }

  async refreshLatest(levels, signal) {
    const wanted = [...new Set(levels)].filter((level) => level.tag);
    if (!wanted.length) return;
    const rows = await json("console/latest", { body: wanted.map((level) => level.tag.place), signal });
    wanted.forEach((level, index) => this.latest.set(level.path, rows[index]));
  }

  /** The levels that a search finds: by words in either spelling, or by a topic filter with + and #. */
  search(text) {
    const wanted = text.trim().toLowerCase();
    let test = (name) => wanted.split(/\s+/).every((word) => name.includes(word));
    if (/(^|\/)(\+\/|[+#]$)/.test(wanted)) {
      const wildcards = new Map([
        ["+", "[^/]*"],
        ["#", ".*"],
      ]);
      const levels = wanted.split("/").map((part) => wildcards.get(part) ?? part.replace(/\W/g, "\\$&"));
      const pattern = new RegExp(`^${levels.join("/")}$`);
      test = (name) => pattern.test(name);
    }
    return [...this.levels.values()].filter((level) => level.names.some(test));
  }

  #addTopic(parent, { namespace: path, original, dbms, table, where, metadata, children }) {
    // In SQL a path of one level could be taken for a table of that name.
    const source = path.includes("/") || where ? path : table;
    const tag = dbms && table ? { dbms, table, source, place: { path } } : null;
    const level = this.#add(parent, { path, label: String(original) || "(empty)", tag, metadata });
    for (const child of children) this.#addTopic(level, child);
  }

  #add(parent, fields) {
    const level = { ...fields, parent, children: [], depth: parent.depth + 1 };
    const spelled = (parent.names ? `${parent.names[0]}/` : "") + level.label.toLowerCase();
    level.names = [spelled, level.path.toLowerCase(), String(level.tag?.table ?? "")];
    parent.children.push(level);
    this.levels.set(level.path, level);
    return level;
  }

  #finish(level) {
    level.children.sort((a, b) => (a.path === TABLES) - (b.path === TABLES) || inOrder(a.label, b.label));
    level.leafCount = level.children.reduce((sum, child) => sum + this.#finish(child), level.tag ? 1 : 0);
    return level.leafCount;
  }
}
