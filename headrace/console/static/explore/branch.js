// A level that holds no data itself: the last values of the topics under it.

import { h, redraw } from "../lib/dom.js";
import { age, number } from "../lib/format.js";
import { sqlName } from "../lib/quote.js";
import { href } from "../lib/route.js";
import { headline, leavesOf, lineage } from "./catalog.js";
import { heading, sqlLink } from "./heading.js";

const MOST_TILES = 48;
const MOST_CHARTED = 8;

export function branchView(level, catalog) {
  const all = leavesOf(level);
  const levels = all.slice(0, MOST_TILES);
  const tiles = h("div.tiles");

  function tile(leaf) {
    const row = catalog.latest.get(leaf.path);
    const [name, value] = row ? headline(row) : ["", "–"];
    const between = lineage(leaf.parent)
      .slice(level.depth + 1)
      .map((above) => above.label);
    return h(
      "a.tile",
      { href: href("explore", { topic: leaf.path }) },
      h("small", null, between.join(" / ")),
      h("span", null, leaf.label),
      h("b", null, value),
      h("small", null, [name, row && `${age(row.timestamp)} ago`].filter(Boolean).join(" · ")),
    );
  }

  const together = href("explore", { topic: all.slice(0, MOST_CHARTED).map((leaf) => leaf.path) });
  const sql = `select namespace, count(*) as readings, max(timestamp) as newest
from ${sqlName(level.parent ? `${level.path}/#` : "#")}
group by namespace
order by namespace`;
  const actions = [
    all.length > 1 && all.length <= MOST_CHARTED && h("a.button", { href: together }, "Chart together"),
    all.some((leaf) => !leaf.loose) && sqlLink(all[0].tag.dbms, sql),
  ];
  const more =
    all.length > MOST_TILES && h("p.hint", null, `These are the first ${MOST_TILES}. The tree has the rest.`);
  const refresh = () => redraw(tiles, levels.map(tile));
  refresh();
  return { element: [heading(level, [["Topics", number(all.length)]], actions), tiles, more], levels, refresh };
}
