// The SQL page. The query is in the address, so a link runs it again.

import { download, queryHead } from "../lib/api.js";
import { fill, h, icon, redraw } from "../lib/dom.js";
import { count, isTime, now, number, zoneOffset } from "../lib/format.js";
import { href, navigate } from "../lib/route.js";
import { button, card, copy, empty, problem, segments, select } from "../lib/widgets.js";
import { resultChart, resultTable } from "./result.js";

const MOST_ROWS = 10_000;
const VIEWS = [
  ["table", "Table"],
  ["chart", "Chart"],
];
const EXAMPLES = [
  [
    "Every topic, with its number of rows and its newest time",
    'select namespace, count(*) as readings, max(timestamp) as newest\nfrom "#"\ngroup by namespace\norder by namespace',
  ],
  [
    "Rows per minute over the last hour",
    'select increments(minute, 1, timestamp) as minute, count(*) as readings\nfrom "#"\nwhere timestamp > now() - 1 hour',
  ],
];

function examples(dbms) {
  const example = ([title, sql]) => h("a.example", { href: href("sql", { dbms, sql }) }, title, h("pre", null, sql));
  const hint = h(
    "p.hint",
    null,
    'Name a table, or quote a path with wildcards: "plant/+/temperature", "plant/line1/#".',
  );
  return card("Examples", null, hint, h("div.columns", null, EXAMPLES.map(example)));
}

/** Select the word at an error's position, which counts characters from 1. */
function pointAt(editor, position) {
  if (!position) return;
  const start = [...editor.value].slice(0, position - 1).join("").length;
  const [word] = editor.value.slice(start).match(/^("[^"]*"|[\p{L}\d_]+|\S?)/u);
  editor.focus();
  editor.setSelectionRange(start, start + word.length);
}

export function sqlPage(session, signal) {
  const editor = h("textarea", { rows: 6, spellcheck: "false", "aria-label": "SQL", placeholder: "select ..." });
  const dbms = select(
    "Database",
    session.databases.map((name) => [name, name]),
    session.default_dbms,
  );
  const [output, views, body] = [h("div"), h("div"), h("div")];
  let view, running;
  let asked = null; // The query that `output` is about.
  let rows = [];

  function drawRows() {
    redraw(
      views,
      segments("View", VIEWS, view, (chosen) => navigate({ view: chosen })),
    );
    if (!rows.length) fill(body, empty("No rows", "The query ran, and nothing matched."));
    else fill(body, view === "chart" ? resultChart(rows, signal) : resultTable(rows));
  }

  function drawResult(sql, database, { more, warning }, millis) {
    const save = (format, label) => button("download", label, () => download(database, sql, format, "query"));
    const size = more ? `The first ${count(rows.length, "row")} (a download has them all)` : count(rows.length, "row");
    const actions = [
      button("link", "Copy link", () => copy(location.href)),
      save("csv", "CSV"),
      save("parquet", "Parquet"),
    ];
    const shifted = zoneOffset(now()) !== 0 && Object.values(rows[0] ?? {}).some(isTime);
    const zone = shifted ? " · times are shown in local time, but SQL reads UTC" : "";
    const summary = h("span.hint.grow", { role: "status" }, `${size} · ${number(Math.round(millis))} ms${zone}`);
    const head = h("header", null, views, summary, h("div.actions", null, actions));
    fill(output, h("section.card", null, head, warning && problem({ message: warning }), body));
    drawRows();
  }

  async function run() {
    running?.abort();
    const mine = (running = new AbortController());
    const [sql, database, started] = [editor.value, dbms.value, performance.now()];
    if (!sql.trim()) return fill(output, examples(database));
    const stop = () => {
      mine.abort();
      fill(output, empty("Stopped"));
    };
    fill(output, empty("Running…", button(null, "Stop", stop)));
    try {
      const result = await queryHead(database, sql, MOST_ROWS, AbortSignal.any([signal, mine.signal]));
      rows = result.rows;
      drawResult(sql, database, result, performance.now() - started);
    } catch (error) {
      if (mine.signal.aborted) return;
      fill(output, problem(error));
      if (editor.value === sql) pointAt(editor, error.message.match(/\(at position (\d+)/)?.[1]);
    }
  }

  function onsubmit(event) {
    event.preventDefault();
    if (asked === JSON.stringify([editor.value, dbms.value])) run();
    else navigate({ dbms: dbms.value, sql: editor.value });
  }

  function show(params) {
    view = params.get("view") ?? "table";
    const [sql, database] = [params.get("sql") ?? "", params.get("dbms") ?? session.default_dbms];
    if (asked === JSON.stringify([sql, database])) return drawRows();
    asked = JSON.stringify([sql, database]);
    if (![...dbms.options].some((option) => option.value === database)) dbms.add(new Option(database, database));
    [editor.value, dbms.value] = [sql, database];
    if (!sql) editor.focus();
    run();
  }

  const onkeydown = (event) => event.key === "Enter" && (event.ctrlKey || event.metaKey) && onsubmit(event);
  const keys = h("span.hint.grow", null, h("kbd", null, "Ctrl"), " ", h("kbd", null, "Enter"));
  const bar = h(
    "div.actions",
    null,
    h("button.primary", null, icon("play"), "Run"),
    keys,
    h("label.check", null, "Database", dbms),
  );
  const form = h("form.card.editor", { onsubmit, onkeydown }, editor, bar);
  return { element: h("div.page.stack", null, h("h1", null, "SQL"), form, output), show };
}
