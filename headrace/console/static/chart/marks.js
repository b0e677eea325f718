// The shapes of one series. A point is `{x, y, low, high}`: a bucket's mean and extremes, or one reading.

import { svg } from "../lib/dom.js";

const COLOURS = 8;
const GAP_FACTOR = 10;
const PIXELS_PER_DOT = 14;

export const colour = (index) => `series-${index % COLOURS}`;

/** Runs of points, split where the data pauses for much longer than is usual for it. */
function runs(points) {
  const gaps = points.slice(1).map((point, index) => point.x - points[index].x);
  const usual = gaps.filter(Boolean).sort((a, b) => a - b);
  const longest = usual.length < 8 ? Infinity : GAP_FACTOR * usual[usual.length >> 1];
  const found = [];
  points.forEach((point, index) =>
    index && gaps[index - 1] <= longest ? found.at(-1).push(point) : found.push([point]),
  );
  return found;
}

export function marks(series, x, y, width) {
  const place = (point, value) => `${x(point.x).toFixed(1)},${y(value).toFixed(1)}`;
  const trace = (points) =>
    points.flatMap((point, index) => {
      const corner = series.stepped && index ? [place(point, points[index - 1].y)] : [];
      return [...corner, place(point, point.y)];
    });
  const outline = (run) => [...run.map((p) => place(p, p.high)), ...run.map((p) => place(p, p.low)).reverse()];
  const path = (name, parts) => svg("path", { class: name, d: parts.map((part) => `M${part.join("L")}`).join("") });

  const parts = runs(series.points);
  const sparse = series.points.length * PIXELS_PER_DOT < width;
  const dots = sparse ? series.points : parts.filter((run) => run.length === 1).flat();
  return svg(
    "g",
    { class: colour(series.colour) },
    path("band", parts.filter((run) => run.some((point) => point.low < point.high)).map(outline)),
    path(
      "bridge",
      parts.slice(1).map((run, index) => trace([parts[index].at(-1), run[0]])),
    ),
    path("line", parts.map(trace)),
    path(
      "dots",
      dots.map((point) => [place(point, point.y), place(point, point.y)]),
    ),
  );
}

export function nearest(points, at) {
  return points.reduce((best, point) => (Math.abs(point.x - at) < Math.abs(best.x - at) ? point : best), points[0]);
}
