// A line chart of one or more lanes that share the horizontal axis, with a crosshair and drag-to-zoom.

import { fill, h, svg } from "../lib/dom.js";
import { fullTime, number } from "../lib/format.js";
import { colour, marks, nearest } from "./marks.js";
import { linear, numberTicks, timeTicks } from "./scales.js";

const [RIGHT, TOP, BOTTOM, LANE_TITLE] = [14, 10, 26, 26];
const SHORTEST_DRAG = 6;
const REACH = 40; // How many pixels from the crosshair a point may be and still be reported.

export const swatch = (series) => h(`span.swatch.${colour(series.colour)}`);

function valueTicks(lane, height) {
  if (lane.every((series) => series.stepped))
    return [
      { at: 0, label: "false" },
      { at: 1, label: "true" },
    ];
  const points = lane.flatMap((series) => series.points);
  const low = points.reduce((least, point) => Math.min(least, point.low), Infinity);
  const high = points.reduce((most, point) => Math.max(most, point.high), -Infinity);
  return points.length ? numberTicks(low, high, Math.max(3, height / 55)) : numberTicks(0, 1, 1);
}

export class Chart {
  #view = null;
  #layout = null;
  #cursor = null; // In pixels from the left, as is #dragStart.
  #dragStart = null;
  #picture = svg("svg", { "aria-hidden": true });
  #overlay = svg("g");
  #tip = h("div.tip", { hidden: true, role: "status" });

  /** `zoom(from, to)` is called when the user drags across a stretch. */
  constructor(signal, zoom) {
    const pixel = (event) => event.clientX - this.element.getBoundingClientRect().left;
    const attributes = {
      tabindex: 0,
      role: "group",
      "aria-label": "Chart. The left and right arrows read its values.",
      onpointermove: (event) => this.#point(pixel(event)),
      onpointerleave: () => this.#point(null),
      onblur: () => this.#point(null),
      onkeydown: (event) => this.#step(event),
      onpointerdown: (event) => {
        if (!zoom || event.button || !this.#layout) return;
        this.element.setPointerCapture(event.pointerId);
        this.#point(pixel(event));
        this.#dragStart = this.#cursor;
      },
      onpointercancel: () => (this.#dragStart = null),
      onpointerup: () => {
        const ends = [this.#dragStart ?? this.#cursor, this.#cursor].sort((a, b) => a - b);
        this.#dragStart = null;
        this.#drawOverlay();
        if (ends[1] - ends[0] >= SHORTEST_DRAG) zoom(...ends.map(this.#layout.valueAt));
      },
    };
    this.element = h("div.chart", attributes, this.#picture, this.#tip);
    const observer = new ResizeObserver(() => requestAnimationFrame(() => this.#draw()));
    observer.observe(this.element);
    signal.addEventListener("abort", () => observer.disconnect());
  }

  /** `lanes` is a list of lists of `{label, colour, points, stepped}`. With `numeric`, x is a number and not a time. */
  show({ lanes, from, to, numeric = false }) {
    this.#view = { lanes, from, to, numeric };
    this.#draw();
  }

  #draw() {
    const width = this.element.clientWidth;
    if (!this.#view || !width) return;
    const { lanes, from, to, numeric } = this.#view;
    const title = lanes.length > 1 ? LANE_TITLE : 0;
    const laneHeight = Math.max(110, (width < 560 ? 220 : 300) / lanes.length);
    const height = TOP + lanes.length * laneHeight + BOTTOM;
    const laneTicks = lanes.map((lane) => valueTicks(lane, laneHeight - title));
    const left = 16 + 7 * Math.max(3, ...laneTicks.flat().map((tick) => tick.label.length));
    const right = width - RIGHT;
    const x = linear(from, to, left, right);
    const ticks = (numeric ? numberTicks : timeTicks)(from, to, Math.max(2, (right - left) / 90));
    const inside = ticks.filter((tick) => tick.at >= from && tick.at <= to);
    const rule = (x1, y1, x2, y2) => svg("line", { class: "rule", x1, y1, x2, y2 });

    const scales = [];
    const drawn = lanes.map((lane, index) => {
      const [top, bottom] = [TOP + index * laneHeight + title, TOP + (index + 1) * laneHeight];
      const levels = laneTicks[index];
      const y = linear(levels[0].at, levels.at(-1).at, bottom, top);
      scales.push(...lane.map((series) => ({ series, y })));
      return [
        title > 0 && svg("text", { class: "lane", x: left, y: top - 7 }, lane.map((one) => one.label).join(", ")),
        inside.map(({ at }) => rule(x(at), top, x(at), bottom)),
        levels.map(({ at }) => rule(left, y(at), right, y(at))),
        levels.map(({ at, label }) => svg("text", { x: left - 8, y: y(at) + 4, "text-anchor": "end" }, label)),
        lane.map((series) => marks(series, x, y, right - left)),
      ];
    });
    const labels = inside
      .filter(({ at, label }) => x(at) + 3.5 * label.length < width)
      .map(({ at, label }) => svg("text", { x: x(at), y: height - 7, "text-anchor": "middle" }, label));

    this.#layout = { left, right, width, height, x, scales, valueAt: linear(left, right, from, to) };
    this.#picture.setAttribute("height", height);
    fill(this.#picture, drawn, labels, this.#overlay);
    this.#drawOverlay();
  }

  #point(pixel) {
    if (!this.#layout) return;
    this.#cursor = pixel === null ? null : Math.min(this.#layout.right, Math.max(this.#layout.left, pixel));
    this.#drawOverlay();
  }

  #step(event) {
    if (!this.#layout || !["ArrowLeft", "ArrowRight"].includes(event.key)) return;
    event.preventDefault();
    const { x, scales } = this.#layout;
    const stops = scales.flatMap(({ series }) => series.points.map((point) => x(point.x))).sort((a, b) => a - b);
    const next =
      event.key === "ArrowLeft"
        ? stops.findLast((stop) => stop < (this.#cursor ?? Infinity))
        : stops.find((stop) => stop > (this.#cursor ?? -Infinity));
    if (next !== undefined) this.#point(next);
  }

  #drawOverlay() {
    const cursor = this.#cursor;
    this.#tip.hidden = true;
    if (cursor === null) return fill(this.#overlay);
    const { x, scales, valueAt, width, height } = this.#layout;
    const [top, bottom, start] = [TOP, height - BOTTOM, this.#dragStart];
    if (start !== null) {
      const box = { x: Math.min(start, cursor), y: top, width: Math.abs(cursor - start), height: bottom - top };
      return fill(this.#overlay, svg("rect", { class: "selection", ...box }));
    }
    const hits = scales
      .map(({ series, y }) => ({ series, y, point: nearest(series.points, valueAt(cursor)) }))
      .filter(({ point }) => point && Math.abs(x(point.x) - cursor) <= REACH);
    const dot = ({ series, y, point }) =>
      svg("circle", { class: colour(series.colour), cx: x(point.x), cy: y(point.y), r: 4 });
    fill(
      this.#overlay,
      svg("line", { class: "crosshair", x1: cursor, x2: cursor, y1: top, y2: bottom }),
      hits.map(dot),
    );
    if (!hits.length) return;

    const at = nearest(
      hits.map(({ point }) => point),
      valueAt(cursor),
    ).x;
    const reading = ({ series, point }) => {
      const spread = point.low < point.high && h("small", null, `${number(point.low)} to ${number(point.high)}`);
      return h("p", null, swatch(series), h("span.name", null, series.label), spread, h("b", null, number(point.y)));
    };
    fill(
      this.#tip,
      h("time", null, this.#view.numeric ? number(at) : fullTime(at).replace(".000", "")),
      hits.map(reading),
    ).hidden = false;
    const before = cursor - this.#tip.offsetWidth - 14;
    this.#tip.style.left = `${Math.max(0, cursor > width / 2 ? before : Math.min(cursor + 14, width - this.#tip.offsetWidth))}px`;
  }
}
