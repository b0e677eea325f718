// What a node with no data shows.

import { isSignedIn, request } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { button, card, snippet } from "../lib/widgets.js";
import { connectForm } from "./connect.js";

const ROUTE = "data/plant/temperature";
const READING = { value: 21.5 };

function firstMessage() {
  const lines = [
    `curl ${new URL(ROUTE, location.href)}`,
    isSignedIn() && '-H "Authorization: Bearer $TOKEN"',
    `-d '${JSON.stringify(READING)}'`,
  ];
  return card(
    "Send a first message",
    null,
    h("p", null, "Post JSON to any topic. Its keys become typed columns, with no mapping to write."),
    snippet(lines.filter(Boolean).join(" \\\n  ")),
    h(
      "p",
      null,
      button("play", "Send it from here", () => request(ROUTE, { body: READING })),
    ),
  );
}

export function welcome(session) {
  const form = connectForm(session, () => (location.hash = href("sources")));
  return h(
    "div.welcome.stack",
    null,
    h("h1", null, "No data yet"),
    h("p.hint", null, "Topics appear here as soon as a message arrives."),
    h("div.columns", null, session.ingests && firstMessage(), card("Connect an MQTT broker", null, form)),
  );
}
