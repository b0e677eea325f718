// A level that holds data: its last value, chart, recent rows and columns. Further leaves join its chart.

import { download, json, query } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { age, brief, dateTime } from "../lib/format.js";
import { grid, rowGrid } from "../lib/grid.js";
import { poll } from "../lib/poll.js";
import { navigate } from "../lib/route.js";
import { badge, button, empty, figure, segments } from "../lib/widgets.js";
import { isReading, readings, rowsOf } from "./catalog.js";
import { heading, sqlLink } from "./heading.js";
import { historyCard } from "./history.js";
import { within } from "./series.js";

const RECENT_ROWS = 50;
const MOST_READINGS = 5;
const TABS = [
  ["rows", "Recent rows"],
  ["columns", "Columns"],
  ["changes", "Changes"],
];

const code = (text) => h("code", null, text);
const when = (iso) => (iso ? dateTime(Date.parse(iso)) : "");

function columnGrid({ columns }) {
  const several = new Set(columns.map((column) => column.table)).size > 1;
  const line = ({ table, name, type, kind, key, sibling_of, date }) => [
    code(several ? `${table}.${name}` : name),
    kind ? type : badge("plain", "only nulls so far"),
    key ? code(key) : h("span.null", null, "none"),
    sibling_of && ["Values that do not fit ", code(sibling_of)],
    when(date),
  ];
  return grid("Columns", ["Column", "Type", "Source key", "Note", "First seen"], columns.map(line));
}

function changeGrid({ changes }) {
  const words = { added: "New column", typed: "First value", sibling: "New type for a known key" };
  const line = ({ date, what, column, key, type }) => [when(date), words[what], code(column), key && code(key), type];
  return grid("Changes", ["When", "Change", "Column", "Source key", "Type"], changes.toReversed().map(line));
}

async function recentRows(leaf, range, signal) {
  const sql = `select * ${rowsOf(leaf, within(range))} order by timestamp desc limit ${RECENT_ROWS}`;
  const rows = await query(leaf.tag.dbms, sql, signal);
  if (!rows.length) return empty("No rows in this range", "Choose a longer one, or All.");
  return rowGrid("Recent rows", rows, ["timestamp", ...Object.keys(rows[0]).filter(isReading), "insert_timestamp"]);
}

export function leafView(leaves, catalog, signal) {
  const [leaf] = leaves;
  const { dbms, table } = leaf.tag;
  const history = historyCard(leaves, signal);
  const [errors, last, holders, tabs, panel] = [h("div"), h("div.readings"), h("span"), h("div"), h("div")];
  let params, range;

  async function load(running) {
    const describe = ({ tag }) => json(`console/columns?${new URLSearchParams(tag.place)}`, { signal: running });
    const tables = await Promise.all(leaves.map(describe));
    holders.textContent = tables[0].nodes.join(", ");
    const schema = new Map([
      ["columns", columnGrid],
      ["changes", changeGrid],
    ]).get(params.get("tab"));
    if (schema) redraw(panel, schema(tables[0]));
    range = await history.load(params, tables, running);
    if (!schema) redraw(panel, await recentRows(leaf, range, running));
  }

  function refresh() {
    const row = catalog.latest.get(leaf.path);
    const values =
      row &&
      readings(row)
        .slice(0, MOST_READINGS)
        .map(([name, value]) => figure(name, brief(value)));
    redraw(last, values, row && figure("updated", `${age(row.timestamp)} ago`));
  }

  function exporter(format, label) {
    const sql = () => `select * ${range ? rowsOf(leaf, within(range)) : rowsOf(leaf)} order by timestamp`;
    const title = `Every row of ${table} in the chart's range`;
    return button("download", label, () => download(dbms, sql(), format, table), { title });
  }

  const facts = [
    ["Table", code(`${dbms}.${table}`)],
    ["Held by", holders],
  ];
  if (!leaf.loose) facts.unshift(["Path", code(leaf.path)]);
  const actions = [
    sqlLink(dbms, `select *\n${rowsOf(leaf)}\norder by timestamp desc\nlimit 100`),
    exporter("csv", "CSV"),
    exporter("parquet", "Parquet"),
  ];
  const reload = poll(load, 3, signal, errors);
  refresh();
  return {
    element: [
      heading(leaf, facts, actions),
      last,
      errors,
      history.element,
      h("section.card", null, h("header", null, tabs), panel),
    ],
    levels: [leaf],
    refresh,
    show(wanted) {
      if (params === wanted) return;
      params = wanted;
      history.show(params);
      redraw(
        tabs,
        segments("Details", TABS, params.get("tab") ?? "rows", (tab) => navigate({ tab })),
      );
      reload();
    },
  };
}
