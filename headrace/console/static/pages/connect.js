// The form that subscribes to an MQTT broker.

import { command } from "../lib/api.js";
import { fill, h } from "../lib/dom.js";
import { commandOptions } from "../lib/quote.js";
import { field, problem, select } from "../lib/widgets.js";

/** `done()` is called once the node has taken the subscription. */
export function connectForm(session, done) {
  if (!session.ingests)
    return h("p.hint", null, "This node stores no data. Connect a broker in an operator's console.");
  const input = (attributes) => h("input", { autocomplete: "off", spellcheck: "false", ...attributes });
  const host = input({ required: true, placeholder: "broker.plant.local" });
  const port = input({ required: true, type: "number", min: 1, max: 65535, value: 1883 });
  const filter = input({ required: true, value: "#" });
  const dbms = select(
    "Database",
    session.local_databases.map((name) => [name, name]),
    session.default_dbms,
  );
  const [user, password] = [input(), input({ type: "password", autocomplete: "new-password" })];
  const tls = input({ type: "checkbox" });
  const outcome = h("div.wide");

  async function onsubmit(event) {
    event.preventDefault();
    try {
      const login = { user: user.value.trim(), password: password.value, tls: tls.checked && "true" };
      const client = commandOptions({ broker: host.value.trim(), port: port.value, ...login });
      const topic = commandOptions({ name: filter.value.trim(), dbms: dbms.value, dynamic: "true" });
      await command(`run msg client where ${client} and topic = (${topic})`);
      fill(outcome);
      password.value = "";
      done();
    } catch (error) {
      fill(outcome, problem(error));
    }
  }

  return h(
    "form.connect",
    { onsubmit },
    field("Broker", host),
    field("Port", port),
    field("Topic filter", filter, "Each topic that matches becomes a table."),
    field("Database", dbms),
    field("User", user),
    field("Password", password),
    outcome,
    h("div.actions.wide", null, h("button.primary", null, "Connect"), h("label.check", null, tls, "Use TLS")),
  );
}
