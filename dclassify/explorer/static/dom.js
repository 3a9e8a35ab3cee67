// Building elements and writing numbers. Users' text only ever becomes text nodes and attributes.

const SVG = "http://www.w3.org/2000/svg";

export const find = (selector) => document.querySelector(selector);

function fill(element, { style = {}, ...attributes }, children) {
  Object.assign(element.style, style);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS(SVG, tag), attributes, children);

export const figure = (name, value, attributes = {}) =>
  html("div", attributes, html("dt", {}, name), html("dd", {}, value));

const FOCUSABLE = "button, [tabindex]";

/** Replaces an element's children. The keyboard's focus stays with its `data-key`, or in its place. */
export function refill(element, children) {
  const focused = document.activeElement;
  const place = [...element.querySelectorAll(FOCUSABLE)].indexOf(focused);
  element.replaceChildren(...children);
  if (place < 0) return;
  const controls = [...element.querySelectorAll(FOCUSABLE)];
  const same = controls.find((each) => each.dataset.key && each.dataset.key === focused.dataset.key);
  (same ?? controls[place] ?? controls.at(-1))?.focus({ preventScroll: true });
}

/** Two buttons of which one is pressed. */
export function toggle(first, second, onChange) {
  for (const [pressed, other] of [[first, second], [second, first]]) {
    find(pressed).addEventListener("click", () => {
      find(pressed).ariaPressed = "true";
      find(other).ariaPressed = "false";
      onChange(pressed === second);
    });
  }
}

const UNKNOWN = "–";

export const count = (value) =>
  value.toLocaleString("en", { maximumFractionDigits: value < 100 ? 1 : 0 });

export const counted = (value, one, many = `${one}s`) =>
  `${count(value)} ${count(value) === "1" ? one : many}`;

export const percent = (share, digits = 1) =>
  share == null ? UNKNOWN : `${(100 * share).toFixed(digits)}%`;

export function number(value, digits = 4) {
  if (value == null) return UNKNOWN;
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 10 ** (digits + 4))) return value.toExponential(digits - 1);
  const precision = size >= 10 ** digits ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: digits };
  return value.toLocaleString("en", precision);
}
