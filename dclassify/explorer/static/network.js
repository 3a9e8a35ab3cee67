// The page of a Bayes network.

import { count, figure, find, html, number, percent, refill, svg, toggle } from "./dom.js";
import { busy, edit, editing, enqueue, leftOutButtons, start, state, view } from "./session.js";

const [HEIGHT, INDENT, ROW_STEP, MARGIN, SCORE_ROOM] = [28, 34, 42, 4, 84];
const FONT = "12px system-ui, sans-serif"; // as in network.css
const learning = find("#learning").elements;

let chosen; // a column's name
let isOwnOnly = false;

function showMeasures() {
  const figures = Object.keys(state.measures).flatMap((sample) => {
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
  const onkeydown = (event) => {
    if (!["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    act();
  };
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

function textWidth(text) {
  const pen = Object.assign(document.createElement("canvas").getContext("2d"), { font: FONT });
  return pen.measureText(text).width;
}

function showGraph() {
  const [{ columns }, places, classPlace] = [state, corners(), [MARGIN, MARGIN]];
  const strongest = Math.max(...columns.map((column) => column.score ?? 0)) || 1;
  const boxWidth = 20 + Math.max(...[state.targets[0], ...columns.map((each) => each.shortName)].map(textWidth));
  const box = ([x, y], name) => [
    svg("rect", { x, y, width: boxWidth, height: HEIGHT, rx: 6 }),
    svg("text", { x: x + 10, y: y + HEIGHT / 2 + 4 }, name),
  ];
  // The arrows out of one box form a comb. Each starts where the one above it turned off, so no
  // two overlap and a click can mean only one of them.
  const arrow = (from, at, elder, width) => {
    const [x, y] = places[at];
    const top = elder < 0 ? from[1] + HEIGHT : places[elder][1] + HEIGHT / 2;
    const d = `M${from[0] + 12},${top} V${y + HEIGHT / 2} H${x - 7}`;
    return [
      svg("path", { d, class: "reach" }),
      svg("path", { d, "stroke-width": width }),
      svg("path", { class: "head", d: `M${x},${y + HEIGHT / 2} l-8,-5 v10 z` }),
    ];
  };
  const link = ({ name, parent, score }, at) => {
    if (parent < 0) return null;
    const [[x, y], first] = [places[at], columns[parent].name];
    const elder = columns.findLastIndex((other, place) => place < at && other.parent === parent);
    return control(`Remove the link from ${first} to ${name}`, editing("unlink", { first, second: name }),
      { class: "link", "data-child": name },
      arrow(places[parent], at, elder, 1.2 + 4 * Math.sqrt(Math.max(score, 0) / strongest)),
      svg("text", { x: x + boxWidth + 8, y: y + HEIGHT / 2 + 4 }, number(score, 3), svg("tspan", { dx: 6 }, "×")));
  };
  const column = ({ name, shortName }, at) =>
    control(name, () => enqueue(() => choose(name)),
      { class: "column", "data-key": name, "aria-current": name === chosen }, box(places[at], shortName));
  const fromClass = ({ parent }, at) =>
    svg("g", { class: parent < 0 ? "from-class" : "from-class faint" }, arrow(classPlace, at, -1, 1));
  const [right, bottom] = [0, 1].map((axis) => Math.max(...places.map((place) => place[axis])));
  const downwards = [...columns.keys()].sort((a, b) => places[a][1] - places[b][1]); // the order of Tab
  refill(find("#graph"), [svg("svg", { width: right + boxWidth + SCORE_ROOM, height: bottom + HEIGHT + MARGIN },
    columns.map(fromClass),
    svg("g", { class: "class" }, box(classPlace, state.targets[0])),
    downwards.map((at) => [column(columns[at], at), link(columns[at], at)]))]);
}

async function showTable() {
  const table = await view("table", { column: chosen });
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
  const pairs = await view("pairs", { column: isOwnOnly ? chosen : null });
  if (!pairs) return;
  const rootOf = (column) => (column.parent < 0 ? column : rootOf(state.columns[column.parent]));
  const roots = new Map(state.columns.map((column) => [column.name, rootOf(column)]));
  const shortNames = new Map(state.columns.map(({ name, shortName }) => [name, shortName]));
  const most = Math.max(...pairs.map((pair) => pair.score));
  refill(find("#pairs"), pairs.map(({ first, second, score, linked }) => {
    const closesCycle = !linked && roots.get(first) === roots.get(second);
    const button = {
      class: linked ? "" : closesCycle ? "blocked" : "accent",
      title: closesCycle && "This would close a cycle. Click to see which links are in the way.",
      "data-key": JSON.stringify([first, second]),
      onclick: editing(linked ? "unlink" : "link", { first, second }),
    };
    return html("li", { class: linked && "linked" },
      html("div", { class: "bar" },
        html("strong", { title: `${first} – ${second}` }, `${shortNames.get(first)} – ${shortNames.get(second)}`),
        html("span", { class: "gain" }, number(score, 3)),
        html("button", button, linked ? "Remove" : "Add")),
      html("div", { class: "meter", style: { width: `${score > 0 ? (100 * score) / most : 0}%` } }));
  }));
}

/** The choice is made at once, and the queue does not wait for the column's table. */
function choose(name) {
  chosen = (state.columns.find((column) => column.name === name) ?? state.columns[0]).name;
  showGraph();
  busy(() => Promise.all([showTable(), showPairs()]));
}

find("#learning").addEventListener("submit", (event) => {
  event.preventDefault();
  const parameters = { criterion: learning.criterion.value, threshold: learning.threshold.valueAsNumber };
  enqueue(() => edit("learn", parameters));
});
find("#clear").addEventListener("click", editing("clear"));
find("#leave-out").addEventListener("click", () => enqueue(() => edit("leave_out", { column: chosen })));
toggle("#all-pairs", "#own-pairs", (isOwn) => {
  isOwnOnly = isOwn;
  busy(showPairs);
});
start(() => {
  learning.criterion.value = state.criterion;
  learning.threshold.value = state.threshold;
  showMeasures();
  refill(find("#left-out"), leftOutButtons());
  choose(chosen);
});
