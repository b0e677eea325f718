// The only ways for a user's text to enter SQL or a command.

export const sqlName = (name) => `"${name.replaceAll('"', '""')}"`;
export const sqlTime = (millis) => `'${new Date(millis).toISOString()}'`;

/** In a command's quotes, a backslash escapes only before a double quote or at the end. */
function commandWord(text) {
  return `"${text.replace(/(\\*)("|$)/g, (_, slashes, quote) => slashes + slashes + (quote && '\\"'))}"`;
}

/** `a = "b" and ...` from the options that have a value. */
export function commandOptions(options) {
  const given = Object.entries(options).filter(([, value]) => value);
  return given.map(([name, value]) => `${name} = ${commandWord(value)}`).join(" and ");
}
