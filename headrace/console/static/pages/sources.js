// Where messages come from, on every node of the network.

import { json } from "../lib/api.js";
import { h, icon, redraw } from "../lib/dom.js";
import { duration, now, number } from "../lib/format.js";
import { grid } from "../lib/grid.js";
import { poll } from "../lib/poll.js";
import { href } from "../lib/route.js";
import { badge, card, empty, problem, toast } from "../lib/widgets.js";
import { connectForm } from "./connect.js";
import { ingests, rate, sourcesOf } from "./reports.js";

const TITLES = { rest: "HTTP POST", put: "HTTP PUT", local: "Built-in MQTT listener" };
const HEADINGS = ["Topic filter", "Rate#", "Messages#", "Rows#", "Rejects#", "Last message#", "Database", "Mapping"];

function sourceCard(node, source, nameNode) {
  const line = ({ filter, dbms, mapping, messages, rows, rejects, last_message }) => [
    h("code", null, filter),
    rate([node.address, source.key, filter], messages, node.report.clock),
    number(messages),
    number(rows),
    rejects ? h("a", { href: href("rejects", { node: node.address, topic: dbms && filter }) }, number(rejects)) : "0",
    last_message ? `${duration(now() - last_message / 1000)} ago` : "never",
    dbms,
    mapping,
  ];
  const notes = source.filters.flatMap(({ filter, notes, last_error }) => [
    ...notes.map((note) => `${filter}: ${note}`),
    last_error && `Last reject under ${filter}: ${last_error}`,
  ]);
  const [up, down] = source.key in TITLES ? ["Listening", "Not listening"] : ["Connected", "Disconnected"];
  const state = source.connected ? badge(source.detail ? "warn" : "good", up) : badge("bad", down);
  return card(
    TITLES[source.key] ?? source.key,
    [nameNode && h("span.hint", null, `on ${node.name}`), state],
    source.detail && problem({ message: source.detail }),
    grid("Topic filters", HEADINGS, source.filters.map(line)),
    notes.filter(Boolean).map((note) => h("p.hint", null, note)),
  );
}

export function sourcesPage(session, signal) {
  const [errors, list] = [h("div"), h("div.stack.figures")];

  async function load(running) {
    const nodes = (await json("console/nodes", { signal: running })).filter(ingests);
    const cards = nodes.flatMap((node) => {
      if (!node.report) return problem({ message: `${node.name}: ${node.error}` });
      return sourcesOf(node.report).map((source) => sourceCard(node, source, nodes.length > 1 || !node.local));
    });
    redraw(list, cards.length ? cards : empty("No sources", "Nothing is subscribed to yet."));
  }

  const reload = poll(load, 2, signal, errors);
  const form = connectForm(session, () => {
    adding.open = false;
    toast("Subscribed");
    reload();
  });
  const adding = h("details.card", null, h("summary", null, icon("plus"), "Connect an MQTT broker"), form);
  const hint = h("p.hint", null, "Counts start again when a node's ingest process does.");
  return { element: h("div.page.stack", null, h("h1", null, "Sources"), errors, list, adding, hint) };
}
