// Elements are built here and nowhere else. A string child always becomes a text node, never markup.

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) element.addEventListener(name.slice(2), value);
    else if (name.startsWith("aria-") && value != null) element.setAttribute(name, value);
    else if (value != null && value !== false) element.setAttribute(name, value === true ? "" : value);
  }
  return fill(element, children);
}

/** Replace an element's children. Lists are flattened, and null and false are left out. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

/** `h("p.hint", {title}, "text")` */
export function h(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  return build(document.createElement(tag), { class: classes.join(" ") || null, ...attributes }, children);
}

export function svg(tag, attributes, ...children) {
  return build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

let pressed = null;
addEventListener("pointerdown", (event) => (pressed = event.target), true);
for (const name of ["pointerup", "pointercancel", "contextmenu"]) addEventListener(name, () => (pressed = null), true);

/** Redraw a live part of the page, keeping its focus and scrolling. Not while the user clicks or selects text in it. */
export function redraw(element, ...children) {
  const selection = getSelection();
  if (element.contains(pressed) || (!selection.isCollapsed && element.contains(selection.anchorNode))) return;
  const controls = () => [...element.querySelectorAll("a, button, input, select, [tabindex]")];
  const scrollers = () => [...element.querySelectorAll(".grid, .chips")];
  const focused = controls().indexOf(document.activeElement);
  const scrolled = scrollers().map((scroller) => [scroller.scrollLeft, scroller.scrollTop]);
  fill(element, children);
  scrollers().forEach((scroller, index) => scroller.scrollTo(...(scrolled[index] ?? [0, 0])));
  controls()[focused]?.focus({ preventScroll: true });
}

const ICONS = {
  back: "M10 3 5 8l5 5",
  chevron: "m6 4 4 4-4 4",
  close: "m4 4 8 8m0-8-8 8",
  code: "M5.5 4.5 2 8l3.5 3.5m5-7L14 8l-3.5 3.5",
  copy: "M5.5 5.5h8v8h-8zm-3 5v-8h8",
  download: "M8 2v8M4.5 7 8 10.5 11.5 7M3 13.5h10",
  link: "m6.5 9.5 3-3M7 4.5l1-1a3.1 3.1 0 0 1 4.5 4.5l-1 1m-2.5 2.5-1 1a3.1 3.1 0 0 1-4.5-4.5l1-1",
  play: "M4.5 3v10l8-5z",
  plus: "M8 3v10M3 8h10",
  replay: "M2.5 2.5V6H6M2.9 6a5.5 5.5 0 1 1-.3 3",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zm3.3 7.8 3.2 3.2",
  theme: "M13.5 9.6A5.8 5.8 0 1 1 6.4 2.5a4.6 4.6 0 0 0 7.1 7.1z",
  zoomOut: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9zm3.3 7.8 3.2 3.2M5 7h4",
};

export function icon(name) {
  return svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": true }, svg("path", { d: ICONS[name] }));
}
