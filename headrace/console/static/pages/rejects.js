// Messages that did not become rows: why, their bytes, and a button that runs them through today's mapping.

import { command, json } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { bytes, count, dateTime } from "../lib/format.js";
import { commandOptions } from "../lib/quote.js";
import { navigate } from "../lib/route.js";
import { button, empty, problem, select, snippet, toast } from "../lib/widgets.js";
import { ingests } from "./reports.js";

const PAGE_REJECTS = 50;
const SHOWN_BYTES = 2048;

function hexDump(data) {
  const lines = [];
  for (let at = 0; at < data.length; at += 16) {
    const row = [...data.subarray(at, at + 16)];
    const hex = row.map((byte) => byte.toString(16).padStart(2, "0")).join(" ");
    const text = row.map((byte) => (byte >= 32 && byte < 127 ? String.fromCharCode(byte) : ".")).join("");
    lines.push(`${at.toString(16).padStart(4, "0")}  ${hex.padEnd(47)}  ${text}`);
  }
  return lines.join("\n");
}

function rejectItem({ topic, reason, time, payload, payload_base64 }) {
  const decoded = () => Uint8Array.from(atob(payload_base64), (char) => char.charCodeAt(0));
  const data = payload == null ? decoded() : new TextEncoder().encode(payload);
  const readable = payload != null && !/[\0-\x08\x0e-\x1f]/.test(payload);
  const size = bytes(data.length) + (data.length > SHOWN_BYTES ? `, of which the first ${bytes(SHOWN_BYTES)}` : "");
  const start = data.subarray(0, SHOWN_BYTES);
  return h(
    "article.reject",
    null,
    h("div.actions", null, h("code.grow", null, topic), h("small", null, `${dateTime(Date.parse(time))} · ${size}`)),
    h("p.reason", null, reason),
    snippet(readable ? new TextDecoder().decode(start) : hexDump(start)),
  );
}

export function rejectsPage(_, signal) {
  const topic = h("input", {
    type: "search",
    placeholder: "Topic filter, such as plant/#",
    "aria-label": "Topic filter",
  });
  const [picker, list] = [h("span"), h("div")];
  let wanted = {};
  let chosen = []; // The nodes whose rejects are listed.

  function ask(node, verb, options) {
    const where = commandOptions({ topic: wanted.topic, ...options });
    return command(`${verb} rejected${where && " where "}${where}`, {
      destination: node.local ? undefined : node.address,
      signal,
    });
  }

  async function section(node, named) {
    const [title, items] = [h("h2"), h("div")];
    const more = h("div.actions.pager", null, button(null, "Show more", extend));
    let after = null;

    async function extend() {
      const found = JSON.parse(await ask(node, "get", { format: "json", limit: String(PAGE_REJECTS + 1), after }));
      const page = found.slice(0, PAGE_REJECTS);
      after = page.at(-1)?.id;
      items.append(...page.map(rejectItem));
      more.hidden = found.length === page.length;
      fill(title, more.hidden ? "" : "The first ", count(items.children.length, "reject"), named && ` on ${node.name}`);
    }

    try {
      await extend();
      return items.children.length ? h("section.card", null, h("header", null, title), items, more) : [];
    } catch (error) {
      return problem({ message: `${node.name}: ${error.message}` });
    }
  }

  async function load() {
    const asked = wanted;
    const nodes = (await json("console/nodes", { signal })).filter(ingests);
    const matching = nodes.filter((node) => !asked.node || node.address === asked.node);
    const sections = (await Promise.all(matching.map((node) => section(node, nodes.length > 1)))).flat();
    if (asked !== wanted) return;
    chosen = matching;
    const choices = [["", "Every node"], ...nodes.map((node) => [node.address, node.name])];
    fill(
      picker,
      nodes.length > 1 && select("Node", choices, asked.node ?? "", (node) => navigate({ node: node || null })),
    );
    const none = () =>
      empty("No rejects", asked.topic ? "None match this filter." : "No message has been turned away.");
    fill(list, sections.length ? h("div.stack", null, sections) : h("div.card", null, none()));
  }

  const reload = () => load().catch((error) => fill(list, problem(error)));

  function applyFilter() {
    if ((wanted.topic ?? "") === topic.value.trim()) reload();
    else navigate({ topic: topic.value.trim() || null });
  }

  async function replay() {
    const typed = { topic: topic.value.trim() }; // It counts even if Enter was not pressed.
    for (const node of chosen) toast(`${node.name}: ${(await ask(node, "replay", typed)).trim()}`);
    applyFilter();
  }

  function onsubmit(event) {
    event.preventDefault();
    applyFilter();
  }

  const title = "Run every reject that matches the filter through today's mapping";
  const actions = [h("button", null, "Refresh"), button("replay", "Replay", replay, { class: "primary", title })];
  const hint = h("p.hint", null, "A message that cannot become a row is kept here. Fix its mapping, then replay it.");
  return {
    element: h(
      "div.page.stack",
      null,
      h("h1", null, "Rejects"),
      hint,
      h("form.actions.filters", { onsubmit }, topic, picker, actions),
      list,
    ),
    show(params) {
      wanted = Object.fromEntries(params);
      topic.value = wanted.topic ?? "";
      reload();
    },
  };
}
