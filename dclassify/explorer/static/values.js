// A node's class shares or means, as colours, bars and cards.

import { count, counted, html, number, percent } from "./dom.js";
import { state } from "./session.js";

const LISTED_CLASSES = 3;
const NEUTRAL = [214, 219, 226];

export const hasClasses = () => state.classes.length > 0;
export const errorText = (error) => (hasClasses() ? percent(error, 2) : number(error));
export const errorName = (sample) =>
  `${sample === "training" && !state.isCounted ? "this table's" : sample} ${hasClasses() ? "error" : "RMS error"}`;

/** Where a mean lies in the usual range of its target, from 0 to 1. */
export function position(mean, target = 0) {
  const [low, high] = state.ranges[target];
  return high > low ? Math.min(1, Math.max(0, (mean - low) / (high - low))) : 0.5;
}

/** One of the page's colours, faded towards grey. */
function tint(index, strength) {
  const full = [1, 3, 5].map((at) => parseInt(state.colours[index].slice(at, at + 2), 16));
  return `rgb(${full.map((part, at) => Math.round(NEUTRAL[at] + strength * (part - NEUTRAL[at])))})`;
}

/** The likeliest class's colour, stronger for a greater share; or from low means to high. */
export function shade(label, tone) {
  if (hasClasses()) {
    const even = 1 / state.classes.length;
    return tint(label, 0.25 + (0.75 * (tone - even)) / (1 - even || 1));
  }
  return tint(Number(position(tone) > 0.5), 0.2 + 1.6 * Math.abs(position(tone) - 0.5));
}

export const swatch = (background) => html("i", { class: "swatch", style: { background } });

export function valueBar(value) {
  const part = (share, background, title) =>
    html("i", { title, style: { flexBasis: `${100 * share}%`, background } });
  const parts = hasClasses()
    ? value.map((share, label) =>
        share > 0 && part(share, state.colours[label], `${state.classes[label]}: ${percent(share)}`))
    : part(Math.max(0.02, position(value[0])), shade(0, value[0]), number(value[0]));
  return html("span", { class: "shares" }, parts);
}

/** A line's rows and bar, with the first mean too if the targets are numbers. */
export const branchFigures = ({ rows, value }) => html("span", { class: "figures" },
  html("span", {}, hasClasses() ? count(rows) : `${counted(rows, "row")}, mean ${number(value[0])}`),
  valueBar(value));

function valueLines({ value, weight }) {
  const line = (mark, name, ...figures) =>
    html("span", { class: "line" }, mark, html("span", { class: "name" }, name),
      figures.map((text) => html("span", {}, text)));
  if (!hasClasses()) return value.map((mean, at) => line(null, state.targets[at], number(mean, 6)));
  const ranked = [...value.keys()].sort((a, b) => value[b] - value[a]);
  return ranked.slice(0, LISTED_CLASSES).filter((label) => value[label] > 0).map((label) =>
    line(swatch(state.colours[label]), state.classes[label], count(value[label] * weight), percent(value[label])));
}

export function card(node, isChosen, onclick) {
  const size = node.leaves > 1 ? counted(node.leaves, "leaf", "leaves") : "leaf";
  return html(
    "button",
    { class: "card", "data-node": node.node, "aria-current": isChosen, onclick },
    html("strong", { title: node.fullLabel }, node.label),
    valueBar(node.value),
    valueLines(node),
    html("span", { class: "hint" }, `${counted(node.rows, "row")} · impurity ${number(node.impurity, 3)} · ${size}`),
  );
}
