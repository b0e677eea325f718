import { fill, h } from "./dom.js";
import { field, problem } from "./widgets.js";

function basic(user, password) {
  return `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)))}`;
}

/** Ask for credentials until `check`, given an Authorization header, accepts them. */
export function signIn(check) {
  return new Promise((resolve) => {
    const user = h("input", { autocomplete: "username", autocapitalize: "off" });
    const secret = h("input", { type: "password", autocomplete: "current-password", required: true, autofocus: true });
    const outcome = h("div");

    async function submit(event) {
      event.preventDefault();
      const name = user.value.trim();
      try {
        await check(name ? basic(name, secret.value) : `Bearer ${encodeURI(secret.value.trim())}`);
        dialog.remove();
        resolve();
      } catch (error) {
        fill(outcome, problem(error));
        secret.select();
      }
    }

    const dialog = h(
      "dialog.signin",
      { "aria-label": "Sign in", onclose: () => dialog.showModal() },
      h(
        "form.stack",
        { onsubmit: submit },
        h("img", { src: "console/static/logo.svg", alt: "", width: 40, height: 40 }),
        h("h1", null, "Sign in to Headrace"),
        field("User", user, "Leave this empty to use a token."),
        field("Password or token", secret),
        outcome,
        h("button.primary", null, "Sign in"),
      ),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
}
