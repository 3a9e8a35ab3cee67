// The pruning slider, under a chart of the error at each of its stops.

import { count, figure, find, number, svg } from "./dom.js";
import { edit, enqueue, isQueued, state, view } from "./session.js";
import { errorName, errorText } from "./values.js";

const [LEFT, RIGHT, TOP, BOTTOM] = [56, 16, 8, 18]; // the slider's margins in tree.css match these
const slider = find("#slider");
let curve;
let lastMove;

export async function showPruning() {
  const found = await view("pruning");
  if (!found) return;
  curve = found;
  slider.max = curve.alphas.length - 1;
  if (!isQueued(lastMove)) slider.value = curve.alphas.findIndex((alpha) => alpha <= state.alpha);
  slider.disabled = find("#least-error").disabled = curve.alphas.length < 2;
  find("#least-error").hidden = !unseenErrors();
  draw();
}

const unseenErrors = () => !state.caution && (curve.errors.test ?? curve.errors["held-out"]);
const samples = () => Object.entries(curve.errors);
const styleOf = (sample) => (sample === "training" ? "seen" : "unseen");

function draw() {
  if (!curve) return;
  const [chart, stop, last] = [find("#curve"), slider.valueAsNumber, curve.alphas.length - 1];
  const { width, height } = chart.getBoundingClientRect();
  // The large errors of the smallest trees may run off the chart, or the rest would look flat.
  const first = last < 12 ? 0 : Math.min(stop, Math.floor(last / 6));
  const all = Object.values(curve.errors).flatMap((errors) => errors.slice(first)).filter((error) => error !== null);
  const [low, high] = [Math.min(...all), Math.max(...all)];
  const x = (at) => LEFT + (at / (last || 1)) * (width - LEFT - RIGHT);
  const y = (error) => height - BOTTOM - ((error - low) / (high - low || 1)) * (height - TOP - BOTTOM);
  const ticks = [...curve.leaves.keys()].filter((at) => (last - at) % Math.ceil((last + 1) / (width / 64)) === 0);
  chart.replaceChildren(
    ...[...new Set([low, high])].flatMap((error) => [
      svg("line", { x1: LEFT, x2: width - RIGHT, y1: y(error), y2: y(error), class: "rule" }),
      svg("text", { x: LEFT - 8, y: y(error) + 4, "text-anchor": "end" }, errorText(error)),
    ]),
    ...ticks.map((at) => svg("text", { x: x(at), y: height - 3, "text-anchor": "middle" }, count(curve.leaves[at]))),
    svg("line", { x1: x(stop), x2: x(stop), y1: TOP, y2: height - BOTTOM, class: "marker" }),
    ...samples().flatMap(([sample, errors]) => [
      svg("polyline", { class: styleOf(sample), points: errors.map((error, at) => [x(at), y(error ?? low)]).join(" ") }),
      svg("circle", { class: styleOf(sample), cx: x(stop), cy: y(errors[stop] ?? low), r: 3.5 }),
    ]),
  );
  find("#stop").replaceChildren(
    figure("leaves", count(curve.leaves[stop])),
    figure("ccp_alpha", number(curve.alphas[stop])),
    ...samples().map(([sample, errors]) => figure(errorName(sample), errorText(errors[stop]), { class: styleOf(sample) })),
  );
}

function pruneTo(stop) {
  const alpha = curve.alphas[stop];
  lastMove = () => alpha !== state.alpha && edit("prune", { ccp_alpha: alpha });
  enqueue(lastMove);
}

slider.addEventListener("input", draw);
slider.addEventListener("change", () => pruneTo(slider.valueAsNumber));
find("#least-error").addEventListener("click", () => {
  const errors = unseenErrors().map((error) => error ?? Infinity);
  pruneTo(errors.indexOf(Math.min(...errors)));
});
new ResizeObserver(draw).observe(find("#curve"));
