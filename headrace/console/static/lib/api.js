// Every call to the node. A 401 opens the sign-in form, and the call goes on once that succeeds.

import { signIn } from "./signin.js";

const CREDENTIALS = "headrace.authorization";
let signingIn = null;

function send(path, { body, signal }, authorization) {
  // X-Requested-With makes the node leave out the challenge that would open the browser's own prompt.
  const headers = { "X-Requested-With": "console", Accept: "application/json" };
  if (authorization) headers.Authorization = authorization;
  if (body) headers["Content-Type"] = "application/json";
  const options = { method: body ? "POST" : "GET", body: body && JSON.stringify(body), headers, signal };
  return fetch(path, { ...options, credentials: "omit", cache: "no-store" }).catch((error) => {
    throw signal?.aborted ? error : new Error("The node does not answer.");
  });
}

async function failure(response) {
  const text = await response.text();
  const body = text.startsWith("{") ? JSON.parse(text) : {};
  return new Error(body.error ?? body.err_text ?? (text || `The node answered ${response.status}.`));
}

async function tryCredentials(authorization) {
  const response = await send("console/session", {}, authorization);
  if (response.status === 401) throw new Error("The node does not accept these credentials.");
  if (!response.ok) throw await failure(response);
  sessionStorage.setItem(CREDENTIALS, authorization);
}

export async function request(path, options = {}) {
  const response = await send(path, options, sessionStorage.getItem(CREDENTIALS));
  if (response.ok) return response;
  if (response.status !== 401) throw await failure(response);
  await (signingIn ??= signIn(tryCredentials).finally(() => (signingIn = null)));
  return request(path, options);
}

export const isSignedIn = () => sessionStorage.getItem(CREDENTIALS) !== null;

export function signOut() {
  sessionStorage.removeItem(CREDENTIALS);
  location.reload();
}

/** JSON in which an integer past 2^53 keeps its digits, as a BigInt. */
function parse(text) {
  if (!/\d{16}/.test(text)) return JSON.parse(text);
  const isLong = (value, source) => typeof value === "number" && !Number.isSafeInteger(value) && /^-?\d+$/.test(source);
  return JSON.parse(text, (_, value, context) => (isLong(value, context?.source) ? BigInt(context.source) : value));
}

export async function json(path, options) {
  return parse(await (await request(path, options)).text());
}

/** The text of a command's reply. `destination` is the address of another node to run it on. */
export async function command(text, { destination, signal } = {}) {
  const body = { command: text, "AnyLog-Agent": "AnyLog/1.23", destination };
  return (await request("./", { body, signal })).text();
}

export function query(dbms, sql, signal) {
  return json("query", { body: { sql, dbms, format: "json" }, signal });
}

/** `{rows, more, warning}`, with at most `limit` rows. The rest is never fetched, however large the result. */
export async function queryHead(dbms, sql, limit, signal) {
  const response = await request("query", { body: { sql, dbms, format: "json" }, signal });
  const warning = response.headers.get("Headrace-Warning");
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  let [text, depth, count, end, quoted, escaped] = ["", 0, 0, 0, false, false];
  for (let chunk = await reader.read(); !chunk.done; chunk = await reader.read()) {
    const offset = text.length;
    text += chunk.value;
    for (let at = 0; at < chunk.value.length; at++) {
      const char = chunk.value[at];
      if (escaped) escaped = false;
      else if (quoted) [escaped, quoted] = [char === "\\", char !== '"'];
      else if (char === '"') quoted = true;
      else if (char === "}" && --depth === 0) end = offset + at + 1;
      else if (char === "{" && depth++ === 0 && ++count > limit) {
        await reader.cancel();
        return { rows: parse(`${text.slice(0, end)}]`), more: true, warning };
      }
    }
  }
  return { rows: parse(text), more: false, warning };
}

export async function download(dbms, sql, format, name) {
  const response = await request("query", { body: { sql, dbms, format } });
  const link = document.createElement("a");
  link.href = URL.createObjectURL(await response.blob());
  link.download = `${name}.${format}`;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}
