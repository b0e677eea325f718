// Every node of the network: its state, backlog and databases.

import { json } from "../lib/api.js";
import { h, redraw } from "../lib/dom.js";
import { bytes, number } from "../lib/format.js";
import { grid } from "../lib/grid.js";
import { poll } from "../lib/poll.js";
import { href } from "../lib/route.js";
import { badge, card, figure, problem } from "../lib/widgets.js";
import { ingests, rate, sourcesOf } from "./reports.js";

const ROLES = { all: "master, operator and query" };
const TONES = { ok: "good", degraded: "warn", starting: "warn", down: "bad" };
const LOCAL_STORE = "_local";
const HEADINGS = ["Database", "Engine", "State", "Rate#", "Rows written#", "Batches waiting#", "Rejects#", "Parked#"];

function state({ report }) {
  if (!report) return badge("bad", "No answer");
  const { status } = report.health;
  return badge(TONES[status], status === "ok" ? "Healthy" : status[0].toUpperCase() + status.slice(1));
}

function ingestFigures({ address, report, tables }) {
  const { health, ingest, clock } = report;
  const sources = sourcesOf(report);
  const messages = sources.flatMap((source) => source.filters).reduce((sum, filter) => sum + filter.messages, 0);
  const store = ([name, { up, backlog_batches, parked }]) => {
    const { rows = 0, rejects = 0 } = ingest.stores[name] ?? {};
    return [
      name === LOCAL_STORE ? h("span.null", null, "no database") : h("code", null, name),
      report.engines[name],
      up ? badge("good", "Up") : badge("bad", "Down"),
      rate([address, name], rows, clock),
      number(rows),
      number(backlog_batches),
      rejects ? h("a", { href: href("rejects", { node: address }) }, number(rejects)) : "0",
      number(parked),
    ];
  };
  const matters = ([name, { up, parked }]) => name !== LOCAL_STORE || !up || parked || ingest.stores[name]?.rejects;
  const stores = Object.entries(health.databases).filter(matters);
  return [
    h(
      "div.readings",
      null,
      figure("messages", rate([address], messages, clock)),
      figure("backlog", `${bytes(health.backlog.bytes)} of ${bytes(report.journal_limit)}`),
      figure("sources connected", `${sources.filter((source) => source.connected).length} of ${sources.length}`),
      figure("tables", number(tables)),
    ),
    stores.length > 0 && grid("Databases", HEADINGS, stores.map(store)),
  ];
}

function nodeCard(node) {
  const about = [ROLES[node.role] ?? node.role, node.address, node.local && "this node"].filter(Boolean).join(" · ");
  return card(
    [node.name, h("small", null, about)],
    state(node),
    (node.report?.health.problems ?? [node.error]).map((message) => problem({ message })),
    node.report && ingests(node) && ingestFigures(node),
  );
}

export function nodesPage(_, signal) {
  const [errors, list] = [h("div"), h("div.stack.figures")];
  const load = async (running) => redraw(list, (await json("console/nodes", { signal: running })).map(nodeCard));
  poll(load, 2, signal, errors);
  return { element: h("div.page.stack", null, h("h1", null, "Nodes"), errors, list) };
}
