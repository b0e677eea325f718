// The frame around every page, and the choice of page.

import { explorePage } from "./explore/page.js";
import { isSignedIn, json, signOut } from "./lib/api.js";
import { fill, h } from "./lib/dom.js";
import { setClock, useUtc, usesUtc } from "./lib/format.js";
import { poll } from "./lib/poll.js";
import { currentRoute, href } from "./lib/route.js";
import { badge, button, empty, iconButton } from "./lib/widgets.js";
import { nodesPage } from "./pages/nodes.js";
import { rejectsPage } from "./pages/rejects.js";
import { sourcesPage } from "./pages/sources.js";
import { sqlPage } from "./pages/sql.js";

// A page is `(session, signal) => {element, show?(params)}`. Its signal aborts when the user leaves it.
const PAGES = new Map([
  ["explore", ["Explore", explorePage]],
  ["sql", ["SQL", sqlPage]],
  ["sources", ["Sources", sourcesPage]],
  ["nodes", ["Nodes", nodesPage]],
  ["rejects", ["Rejects", rejectsPage]],
]);
const THEME = "headrace.theme";
const root = document.documentElement;

const links = new Map([...PAGES].map(([name, [title]]) => [name, h("a", { href: href(name) }, title)]));
const [main, who, tools] = [h("main", { tabindex: -1 }), h("div.who"), h("div.actions")];
const offline = h("div.offline");
let session = null;
let open = null;

function route() {
  if (!session) return;
  const { page: name, params } = currentRoute();
  if (open?.name !== name) {
    open?.leaving.abort();
    const leaving = new AbortController();
    const missing = () => ({ element: empty("No such page", "Choose one from the bar above.") });
    const [title, make] = PAGES.get(name) ?? ["Not found", missing];
    open = { name, leaving, page: make(session, leaving.signal) };
    fill(main, open.page.element);
    document.title = `${title} · ${session.name} · Headrace`;
    links.forEach((link, target) => (link.ariaCurrent = target === name ? "page" : null));
  }
  links.get(name)?.setAttribute("href", location.hash || href(name)); // Coming back finds the page as it was left.
  open.page.show?.(params);
}

function switchTheme() {
  root.dataset.theme = root.dataset.theme === "dark" ? "light" : "dark";
  localStorage.setItem(THEME, root.dataset.theme);
}

function switchZone() {
  useUtc(!usesUtc());
  location.reload();
}

async function refreshSession(signal) {
  const first = !session;
  session = await json("console/session", { signal });
  setClock(session.now);
  const state = h(
    "a",
    { href: href("nodes") },
    badge(...(session.healthy ? ["good", "Healthy"] : ["bad", "Unhealthy"])),
  );
  if (who.textContent !== session.name + state.textContent) fill(who, h("span.node-name", null, session.name), state);
  if (!first) return;
  fill(
    tools,
    button(null, usesUtc() ? "UTC" : "Local time", switchZone, { title: "Switch between local time and UTC" }),
    iconButton("theme", "Switch between light and dark", switchTheme),
    isSignedIn() && button(null, "Sign out", signOut),
  );
  route();
}

const systemTheme = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
root.dataset.theme = localStorage.getItem(THEME) ?? systemTheme;
fill(
  document.body,
  button(null, "Skip to the content", () => main.focus(), { class: "skip" }),
  h(
    "header.top",
    null,
    h("a.brand", { href: href("explore") }, h("img", { src: "console/static/logo.svg", alt: "" }), "Headrace"),
    h("nav", { "aria-label": "Pages" }, [...links.values()]),
    who,
    tools,
  ),
  offline,
  main,
  h("div.toasts", { role: "status" }),
);
addEventListener("hashchange", route);
poll(refreshSession, 5, new AbortController().signal, offline);
