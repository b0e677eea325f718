// Numbers, sizes and times as people read them.

const UTC = "headrace.utc";
let clockSkew = 0;

/** Ages and ranges follow the node's clock, which in a plant often differs from the browser's. */
export const now = () => Date.now() + clockSkew;

export function setClock(iso) {
  clockSkew = Date.parse(iso) - Date.now();
}

export const usesUtc = () => localStorage.getItem(UTC) === "true";
export const useUtc = (wanted) => localStorage.setItem(UTC, wanted);

/** Milliseconds by which the displayed zone is ahead of UTC at that moment. */
export const zoneOffset = (millis) => (usesUtc() ? 0 : -new Date(millis).getTimezoneOffset() * 60_000);

/** `2026-01-02 03:04:05.678`, in the displayed zone. */
export function fullTime(millis) {
  return new Date(millis + zoneOffset(millis)).toISOString().replace("T", " ").slice(0, 23);
}

export const dateTime = (millis) => fullTime(millis).slice(0, 19);

/** A typed date, with or without a time, in the displayed zone. NaN if it is not one. */
export function parseTime(text) {
  const [date, time = "00:00"] = text.trim().split(/[ T]+/);
  return Date.parse(`${date}T${time}${usesUtc() ? "Z" : ""}`);
}

export function isTime(value) {
  return typeof value === "string" && /^\d{4}-\d\d-\d\dT[\d:.]+(Z|\+00:00)$/.test(value) && !isNaN(Date.parse(value));
}

export const isNumber = (value) => typeof value === "number" || typeof value === "bigint";

export function duration(millis) {
  const units = [
    [365 * 86_400, "y"],
    [86_400, "d"],
    [3600, "h"],
    [60, "min"],
  ];
  const seconds = Math.max(0, millis / 1000);
  const [size, unit] = units.find(([size]) => seconds >= size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

export const age = (iso) => duration(now() - Date.parse(iso));

/** Rounded for a glance. Tables show every digit. */
export function number(value) {
  const size = Math.abs(Number(value));
  if (typeof value === "number" && size !== 0 && (size >= 1e15 || size < 1e-4)) return value.toExponential(2);
  return value.toLocaleString("en", size < 1 ? { maximumSignificantDigits: 3 } : { maximumFractionDigits: 2 });
}

export const count = (amount, noun) => `${number(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export function bytes(amount) {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(1, amount)) / 10));
  return `${number(Math.round((amount / 1024 ** power) * 10) / 10)} ${["B", "KB", "MB", "GB"][power]}`;
}

export function exact(value) {
  if (isTime(value)) {
    const fraction = (value.match(/\.\d+/)?.[0] ?? ".").padEnd(7, "0").replace(/000$/, "");
    return dateTime(Date.parse(value)) + fraction;
  }
  if (typeof value !== "object") return String(value);
  return JSON.stringify(value, (_, inner) => (typeof inner === "bigint" ? String(inner) : inner));
}

export const brief = (value) => (isNumber(value) ? number(value) : exact(value).slice(0, 200));
