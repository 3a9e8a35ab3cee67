// The page of a Bayes network.

import { count, figure, find, html, number, percent, shortened, svg, toggle } from "./dom.js";
import { busy, edit, start, state, view } from "./session.js";

const [WIDTH, HEIGHT, INDENT, ROW_STEP, MARGIN, SCORE_ROOM] = [150, 28, 34, 46, 4, 80];
const SMALLEST_SCALE = 0.75; // a larger graph scrolls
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

/** A row for each column, under its parent and indented from it. That suits chains and fans alike. */
function corners() {
  const found = [];
  let row = 0;
  const place = (parent, depth) => state.columns.forEach((column, at) => {
    if (column.parent !== parent) return;
    found[at] = [MARGIN + depth * INDENT, MARGIN + ++row * ROW_STEP];
    place(at, depth + 1);
  });
  place(-1, 1);
  return found;
}

function showGraph() {
  const [{ columns }, places, classPlace] = [state, corners(), [MARGIN, MARGIN]];
  const strongest = Math.max(...columns.map((column) => column.score ?? 0)) || 1;
  const box = ([x, y], name) => [
    svg("rect", { x, y, width: WIDTH, height: HEIGHT, rx: 6 }),
    svg("text", { x: x + 10, y: y + HEIGHT / 2 + 4 }, shortened(name, 20)),
  ];
  const arrow = ([x0, y0], [x1, y1], width) => [
    svg("path", { d: `M${x0 + 12},${y0 + HEIGHT} V${y1 + HEIGHT / 2 - 8} q0,8 8,8 H${x1 - 7}`, "stroke-width": width }),
    svg("path", { class: "head", d: `M${x1},${y1 + HEIGHT / 2} l-8,-5 v10 z` }),
  ];
  const link = ({ name, parent, score }, at) => {
    if (parent < 0) return null;
    const [[x, y], first] = [places[at], columns[parent].name];
    const remove = () => edit("unlink", { first, second: name });
    return control(`Remove the link from ${first} to ${name}`, remove, { class: "link" },
      arrow(places[parent], places[at], 1.2 + 4 * Math.sqrt(Math.max(score, 0) / strongest)),
      svg("text", { x: x + WIDTH + 8, y: y + HEIGHT / 2 + 4 }, number(score, 3), svg("tspan", { dx: 6 }, "×")));
  };
  const fromClass = ({ parent }, at) =>
    svg("g", { class: parent < 0 ? "from-class" : "from-class faint" }, arrow(classPlace, places[at], 1));
  const [right, bottom] = [0, 1].map((axis) => Math.max(...places.map((place) => place[axis])));
  const [width, height] = [right + WIDTH + SCORE_ROOM, bottom + HEIGHT + MARGIN];
  const style = { minWidth: `${SMALLEST_SCALE * width}px`, maxWidth: `${width}px` };
  find("#graph").replaceChildren(svg("svg", { viewBox: `0 0 ${width} ${height}`, style },
    columns.map(fromClass),
    columns.map(link),
    svg("g", { class: "class" }, box(classPlace, state.targets[0])),
    columns.map(({ name }, at) =>
      control(name, () => choose(at), { class: "column", "data-column": name, "aria-current": at === chosen }, box(places[at], name)))));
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
