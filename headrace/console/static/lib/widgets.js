// Small pieces that several pages share.

import { h, icon } from "./dom.js";

export const problem = (error) => h("p.problem", { role: "alert" }, error.message);

/** `tone` is good, warn, bad or plain. */
export const badge = (tone, text) => h(`span.badge.${tone}`, null, text);

export function field(label, control, hint) {
  return h("label.field", null, h("span", null, label), control, hint && h("small", null, hint));
}

export function figure(name, value) {
  return h("div", null, h("small", null, name), h("b", { title: typeof value === "string" && value }, value));
}

export function card(title, actions, ...content) {
  const head = h("header", null, h("h2", null, title), h("div.actions", null, actions));
  return h("section.card", null, head, content);
}

export function empty(title, ...content) {
  return h("div.empty", null, h("strong", null, title), h("p", null, content));
}

export function toast(text, tone = "plain") {
  const note = h(`p.toast.${tone}`, null, text);
  document.querySelector(".toasts").append(note);
  setTimeout(() => note.remove(), tone === "bad" ? 10_000 : 4000);
}

/** A button that ignores clicks while its action runs, and reports a failure. */
export function button(iconName, label, action, attributes) {
  async function onclick() {
    if (element.ariaBusy === "true") return;
    if (!getSelection().isCollapsed) getSelection().empty(); // Selected text would hold up the redraw that follows.
    element.ariaBusy = "true";
    try {
      await action();
    } catch (error) {
      toast(error.message, "bad");
    }
    element.ariaBusy = "false";
  }
  const element = h("button", { type: "button", onclick, ...attributes }, iconName && icon(iconName), label);
  return element;
}

export function iconButton(iconName, label, action) {
  return button(iconName, null, action, { class: "square", title: label, "aria-label": label });
}

/** One of several choices, given as `[value, label]` pairs. */
export function segments(label, choices, chosen, choose) {
  const one = ([value, text]) => button(null, text, () => choose(value), { "aria-pressed": value === chosen });
  return h("div.segments", { role: "group", "aria-label": label }, choices.map(one));
}

export function select(label, choices, chosen, choose) {
  const options = choices.map(([value, text]) => h("option", { value, selected: value === chosen }, text));
  return h("select", { "aria-label": label, onchange: (event) => choose?.(event.target.value) }, options);
}

/** `navigator.clipboard` is missing on plain HTTP, which is how a node in a plant is often reached. */
export function copy(text) {
  const oncopy = (event) => {
    event.clipboardData.setData("text/plain", text);
    event.preventDefault();
    toast("Copied");
  };
  document.addEventListener("copy", oncopy);
  document.execCommand("copy");
  document.removeEventListener("copy", oncopy);
}

export function snippet(text) {
  return h(
    "div.snippet",
    null,
    h("pre", null, text),
    iconButton("copy", "Copy", () => copy(text)),
  );
}
