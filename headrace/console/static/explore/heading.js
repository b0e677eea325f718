import { h, icon } from "../lib/dom.js";
import { brief } from "../lib/format.js";
import { href } from "../lib/route.js";
import { lineage } from "./catalog.js";

/** A level's name under the path that leads to it, with the metadata that its policy was given. */
export function heading(level, facts, actions) {
  const crumb = (above) => h("a", { href: href("explore", { topic: above.path }) }, above.label);
  const fact = ([name, value]) => h("div", null, h("dt", null, name), h("dd", null, value));
  const metadata = Object.entries(level.metadata ?? {}).map(([name, value]) => [name, brief(value)]);
  return h(
    "header.heading",
    null,
    h(
      "div",
      null,
      h("nav.crumbs", { "aria-label": "Path" }, lineage(level).slice(0, -1).map(crumb)),
      h("h1", null, level.label),
      h("dl.facts", null, [...facts, ...metadata].map(fact)),
    ),
    h("div.actions", null, actions),
  );
}

export const sqlLink = (dbms, sql) => h("a.button", { href: href("sql", { dbms, sql }) }, icon("code"), "Open in SQL");
