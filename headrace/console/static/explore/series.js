// Fetches what a chart shows. The node sends each bucket's minimum, mean and maximum, so a spike survives any zoom.

import { roundStep } from "../chart/scales.js";
import { query } from "../lib/api.js";
import { sqlName, sqlTime } from "../lib/quote.js";
import { isReading, rowsOf } from "./catalog.js";

const BUCKETS = 600;
const MOST_READINGS = 2000;
export const ROW_COUNT = "rows()"; // No column can have this name.

export const within = ({ from, to }) => `timestamp >= ${sqlTime(from)} and timestamp <= ${sqlTime(to)}`;

/** The columns that can be drawn, each once, though a topic may have several tables. */
export function drawable({ columns }) {
  const usable = columns.filter(({ name, kind }) => isReading(name) && ["num", "int", "bool"].includes(kind));
  return usable.filter(({ name }, index) => usable.findIndex((other) => other.name === name) === index);
}

function expression({ name, kind }) {
  return kind === "bool" ? `case when ${sqlName(name)} then 1 when not ${sqlName(name)} then 0 end` : sqlName(name);
}

async function readings(leaf, columns, range, signal) {
  const values = columns.map((column, index) => `${expression(column)} as y${index}`);
  const sql = `select timestamp, ${values} ${rowsOf(leaf, within(range))} order by timestamp limit ${MOST_READINGS}`;
  const rows = await query(leaf.tag.dbms, sql, signal);
  if (rows.length === MOST_READINGS) return null;
  const point = (row, y) =>
    y === null ? [] : { x: Date.parse(row.timestamp), y, low: y, high: y, weight: 1, rows: 1 };
  return columns.map((_, index) => rows.flatMap((row) => point(row, row[`y${index}`])));
}

async function buckets(leaf, columns, range, seconds, signal) {
  const values = columns.map((column, index) => {
    const value = column.name === ROW_COUNT ? null : expression(column);
    const parts = value ? ["avg", "min", "max", "count"].map((name) => `${name}(${value})`) : Array(4).fill("count(*)");
    return ["y", "low", "high", "rows"].map((name, at) => `${parts[at]} as ${name}${index}`);
  });
  const sql = `select increments(second, ${seconds}, timestamp), min(timestamp) as x, ${values}
    ${rowsOf(leaf, within(range))}`;
  const found = await query(leaf.tag.dbms, sql, signal);
  return columns.map(({ name }, index) =>
    found.flatMap((row) => {
      const [y, low, high, rows] = ["y", "low", "high", "rows"].map((part) => row[part + index]);
      return y === null ? [] : { x: Date.parse(row.x), y, low, high, rows, weight: name === ROW_COUNT ? 1 : rows };
    }),
  );
}

/** `{points, step}`: a list of points for each column, and the buckets' length, or 0 if they are single readings. */
export async function loadPoints(leaf, columns, range, signal) {
  const step = roundStep((range.to - range.from) / BUCKETS);
  const fine = step < 1000 && columns.every(({ name }) => name !== ROW_COUNT);
  const single = fine && (await readings(leaf, columns, range, signal));
  const seconds = Math.max(1, step / 1000);
  const lists = single || (await buckets(leaf, columns, range, seconds, signal));
  const plain = ({ y, low, high, ...rest }) => ({ ...rest, y: Number(y), low: Number(low), high: Number(high) });
  return { points: lists.map((list) => list.map(plain)), step: single ? 0 : seconds * 1000 };
}
