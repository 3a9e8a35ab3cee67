// The page of a Bayes network.

import { count, figure, find, html, number, percent, shortened, svg, toggle } from "./dom.js";
import { busy, edit, start, state, view } from "./session.js";

const [WIDTH, HEIGHT, COLUMN_STEP, ROW_STEP, MARGIN] = [124, 28, 186, 40, 12];
const SMALLEST_SCALE = 0.6; // a larger graph scrolls
const learning = find("#learning").elements;

let chosen = 0;
let isOwnOnly = false;

function showMeasures() {
  const samples = Object.keys(state.measures).sort((a, b) => (b === "training") - (a === "training"));
  const figures = samples.flatMap((sample) => {
    const { accuracy, log_loss: loss } = state.measures[sample];
    const change = 100 * (accuracy - (state.before?.[sample].accuracy ?? accuracy));
    const mark = Math.abs(change) >= 0.005 &&
      html("small", { class: change > 0 ? "better" : "worse" }, ` ${change > 0 ? "+" : "−"}${Math.abs(change).toFixed(2)}`);
    return [
      figure(`${sample} accuracy`, [html("span", { id: `${sample}-accuracy` }, percent(accuracy, 2)), mark]),
      figure(`${sample} log loss`, number(loss)),
    ];
  });
  const links = state.columns.filter((column) => column.parent >= 0).length;
  find("#figures").replaceChildren(figure("links", count(links), { id: "links" }), ...figures);
}

/** An SVG group that works as a button. */
function control(title, act, attributes, ...children) {
  const onkeydown = (event) => event.key === "Enter" && act();
  return svg("g", { ...attributes, role: "button", tabindex: 0, onclick: act, onkeydown }, svg("title", {}, title), children);
}

function showGraph() {
  const { columns } = state;
  const corner = ([depth, row]) => [MARGIN + depth * COLUMN_STEP, MARGIN + row * ROW_STEP];
  const extent = [0, 1].map((axis) => Math.max(...columns.map((column) => column.place[axis])));
  const classPlace = [0, extent[1] / 2];
  const strongest = Math.max(...columns.map((column) => column.score ?? 0)) || 1;
  const box = (place, name) => {
    const [x, y] = corner(place);
    return [
      svg("rect", { x, y, width: WIDTH, height: HEIGHT, rx: 6 }),
      svg("text", { x: x + WIDTH / 2, y: y + HEIGHT / 2 + 4 }, shortened(name, 17)),
    ];
  };
  const curve = (from, to, attributes) => {
    const [[x0, y0], [x1, y1]] = [corner(from), corner(to)].map(([x, y]) => [x, y + HEIGHT / 2]);
    const bend = x0 + WIDTH + 14;
    return svg("path", { d: `M${x0 + WIDTH},${y0} C${bend},${y0} ${x0 + WIDTH + 4},${y1} ${bend + 12},${y1} H${x1}`, ...attributes });
  };
  const link = ({ name, parent, place, score }) => {
    if (parent < 0) return curve(classPlace, place, { class: "from-class" });
    const [[x, y], first] = [corner(place), columns[parent].name];
    return control(`Remove the link from ${first} to ${name}`, () => edit("unlink", { first, second: name }), { class: "link" },
      curve(columns[parent].place, place, { "stroke-width": 1 + 4 * Math.sqrt(Math.max(score, 0) / strongest) }),
      svg("path", { class: "head", d: `M${x},${y + HEIGHT / 2} l-8,-5 v10 z` }),
      svg("text", { x: x - 5, y: y + 6 }, number(score, 3)));
  };
  const [width, height] = corner(extent).map((edge, axis) => edge + [WIDTH, HEIGHT][axis] + MARGIN);
  const style = { minWidth: `${SMALLEST_SCALE * width}px`, maxWidth: `${1.15 * width}px` };
  find("#graph").replaceChildren(svg("svg", { viewBox: `0 0 ${width} ${height}`, style },
    columns.map(link),
    svg("g", { class: "class" }, box(classPlace, state.targets[0])),
    columns.map(({ name, place }, at) =>
      control(name, () => choose(at), { class: "column", "data-column": name, "aria-current": at === chosen }, box(place, name)))));
}

async function showTable() {
  const table = await view("table", { column: state.columns[chosen].name });
  if (!table) return;
  const given = [...table.names.slice(0, -1), state.targets[0]];
  find("#table-title").textContent = `P(${table.names.at(-1)} | ${given.join(", ")})`;
  find("#table-note").textContent = table.hidden ? `${count(table.hidden)} more rows are not shown.` : "";
  const cell = (share, label) => html("td", {
    style: { background: `linear-gradient(to right, ${state.colours[label]}40 ${100 * share}%, transparent 0)` },
  }, percent(share));
  const line = (labels, at) => {
    const isRepeat = labels.length > 1 && table.labels[at - 1]?.[0] === labels[0];
    return html("tr", { class: labels.length > 1 && !isRepeat && "first" },
      labels.map((label, place) => html("th", {}, isRepeat && !place ? "" : label)), table.probabilities[at].map(cell));
  };
  find("#probabilities table").replaceChildren(
    html("thead", {}, html("tr", {}, table.names.map((name) => html("th", {}, name)), state.classes.map((name) => html("td", {}, name)))),
    html("tbody", {}, table.labels.map(line)),
  );
}

async function showPairs() {
  const pairs = await view("pairs", { column: isOwnOnly ? state.columns[chosen].name : null });
  if (!pairs) return;
  const rootOf = (column) => (column.parent < 0 ? column : rootOf(state.columns[column.parent]));
  const roots = new Map(state.columns.map((column) => [column.name, rootOf(column)]));
  const most = Math.max(...pairs.map((pair) => pair.score));
  find("#pairs").replaceChildren(...pairs.map(({ first, second, score, linked }) => {
    const closesCycle = !linked && roots.get(first) === roots.get(second);
    const button = {
      class: linked ? "" : closesCycle ? "blocked" : "accent",
      title: closesCycle && "This would close a cycle. Click to see which links are in the way.",
      onclick: () => edit(linked ? "unlink" : "link", { first, second }),
    };
    return html("li", { class: linked && "linked" },
      html("div", { class: "bar" },
        html("strong", { title: `${first} – ${second}` }, `${first} – ${second}`),
        html("span", { class: "gain" }, number(score, 3)),
        html("button", button, linked ? "Remove" : "Add")),
      html("div", { class: "meter", style: { width: `${score > 0 ? (100 * score) / most : 0}%` } }));
  }));
}

function choose(column) {
  chosen = column;
  showGraph();
  return busy(() => Promise.all([showTable(), showPairs()]));
}

find("#learning").addEventListener("submit", (event) => {
  event.preventDefault();
  edit("learn", { criterion: learning.criterion.value, threshold: learning.threshold.valueAsNumber });
});
find("#clear").addEventListener("click", () => edit("clear"));
toggle("#all-pairs", "#own-pairs", (isOwn) => {
  isOwnOnly = isOwn;
  busy(showPairs);
});
start(() => {
  learning.criterion.value = state.criterion;
  learning.threshold.value = state.threshold;
  showMeasures();
  return choose(chosen);
});
