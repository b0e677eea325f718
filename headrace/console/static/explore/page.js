// The tree on the left, and what is chosen in it on the right.

import { fill, h, icon } from "../lib/dom.js";
import { poll } from "../lib/poll.js";
import { currentRoute, href, navigate } from "../lib/route.js";
import { empty } from "../lib/widgets.js";
import { welcome } from "../pages/welcome.js";
import { branchView } from "./branch.js";
import { Catalog } from "./catalog.js";
import { leafView } from "./leaf.js";
import { Tree } from "./tree.js";

const SETTLE_MILLIS = 120; // While the user scrolls or types, no values are fetched.

export function explorePage(session, signal) {
  const catalog = new Catalog();
  const [treeErrors, valueErrors, content] = [h("div"), h("div"), h("div.stack")];
  let params, settling;
  let view = null; // `{key, leaving, element, levels, show?(params), refresh?()}`

  const chosen = () => params.getAll("topic");

  // `hashchange` comes later, and can come after the next key press, which must already see this choice.
  function go(changes) {
    navigate(changes);
    ({ params } = currentRoute());
    present();
  }

  function compare({ path }) {
    const charted = chosen().filter((other) => catalog.levels.get(other)?.tag);
    go({ topic: charted.includes(path) ? charted.filter((other) => other !== path) : [...charted, path] });
  }

  function moved() {
    clearTimeout(settling);
    settling = setTimeout(refreshValues, SETTLE_MILLIS);
  }

  const choose = (level) => go({ topic: level.path, field: null, layout: null });
  const tree = new Tree(catalog, { choose, compare, moved }, signal);
  const back = h("a.back", { href: href("explore") }, icon("back"), "Namespace");
  const element = h("div.explore", null, tree.element, h("div.detail", null, back, treeErrors, valueErrors, content));

  function makeView(levels, leaving) {
    if (!catalog.root.children.length) return { element: welcome(session) };
    if (levels.includes(undefined)) {
      return { element: empty("No such topic", `The namespace has no ${chosen()[levels.indexOf(undefined)]}.`) };
    }
    const leaves = levels.filter((level) => level.tag);
    return leaves.length ? leafView(leaves, catalog, leaving) : branchView(levels[0] ?? catalog.root, catalog);
  }

  function present() {
    if (!catalog.root) return;
    const levels = chosen().map((path) => catalog.levels.get(path));
    const shown = levels.length ? levels : [catalog.root];
    const key = JSON.stringify(shown.map((level) => [level?.path, level?.tag ?? level?.leafCount]));
    element.dataset.shows = !catalog.root.children.length ? "welcome" : levels.length ? "detail" : "tree";
    if (view?.key !== key) {
      view?.leaving.abort();
      const leaving = new AbortController();
      view = { key, leaving, ...makeView(levels, AbortSignal.any([signal, leaving.signal])) };
      fill(content, view.element);
      moved();
    }
    view.show?.(params);
    tree.setChosen(chosen());
  }

  async function loadTree(running) {
    if (!(await catalog.refresh(running))) return;
    tree.rebuild();
    present();
  }

  async function loadValues(running) {
    await catalog.refreshLatest([...tree.visible, ...(view?.levels ?? [])], running);
    tree.refresh();
    view?.refresh?.();
  }

  function focusSearch(event) {
    if (event.key !== "/" || event.target.matches("input, textarea, select")) return;
    event.preventDefault();
    tree.search.select();
    tree.search.focus();
  }

  poll(loadTree, 2, signal, treeErrors);
  const refreshValues = poll(loadValues, 2, signal, valueErrors);
  addEventListener("keydown", focusSearch, { signal });
  return {
    element,
    show(wanted) {
      params = wanted;
      present();
    },
  };
}
