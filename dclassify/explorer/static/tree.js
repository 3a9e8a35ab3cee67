// The page of a decision tree.

import { count, counted, figure, find, html, number, toggle } from "./dom.js";
import { TreeMap } from "./map.js";
import { showPruning, suspendPruning } from "./pruning.js";
import { busy, edit, isTyping, start, state, view } from "./session.js";
import { showCandidates } from "./splitting.js";
import { card, errorName, errorText, hasClasses, shade, swatch } from "./values.js";

const KEYED_CLASSES = 30;
const growth = find("#growth").elements;
const choose = (node) => busy(() => show(node));
const map = new TreeMap(choose);

let chosen = 0;
let route = []; // the branches from the root to the chosen node, which outlast its number

async function show(node) {
  const { parent } = state.map;
  chosen = node;
  route = [];
  for (let at = node; at; at = parent[at]) route.unshift(map.children[parent[at]].indexOf(at));
  map.show(node);
  find("#chosen").textContent = `Node ${node}`;
  find("#cut").disabled = !map.children[node].length;
  find("#candidates").inert = true;
  const family = await view("family", { node });
  if (!family) return;
  showFamily(family);
  await showCandidates(node, growth.max_branches.valueAsNumber);
}

function showFamily(family) {
  const steps = family.path.map(([node, label]) => html("button", { title: label, onclick: () => choose(node) }, label));
  find("#path").replaceChildren(...steps);
  find("#path").scrollLeft = find("#path").scrollWidth;
  const absent = { parent: "This is the root.", children: "This is a leaf. Split it, or grow a subtree." };
  for (const kin of ["parent", "siblings", "children"]) {
    const cards = family[kin].map((each) => card(each, each.node === chosen, choose));
    find(`#${kin}`).replaceChildren(...(cards.length ? cards : [html("p", { class: "hint" }, absent[kin])]));
  }
  const [list, current] = [find("#siblings"), find("#siblings [aria-current]")];
  list.scrollTop = current.offsetTop - list.offsetTop - (list.clientHeight - current.offsetHeight) / 2;
}

function showSummary() {
  const errors = Object.entries(state.errors).sort(([a], [b]) => (b === "training") - (a === "training"));
  find("#figures").replaceChildren(
    figure("rows", count(state.tableRows)),
    figure("leaves", count(state.leaves), { id: "leaves" }),
    figure("depth", count(map.depth.at(-1))),
    ...errors.map(([sample, error]) => figure(errorName(sample), errorText(error), { id: `${sample}-error` })),
  );
  const keys = hasClasses()
    ? state.classes.slice(0, KEYED_CLASSES).map((name, label) => [state.colours[label], name])
    : state.ranges[0].map((mean) => [shade(0, mean), `${state.targets[0]} ${number(mean)}`]);
  find("#legend").replaceChildren(...keys.map(([colour, name]) => html("span", {}, swatch(colour), name)));
  find("#uncounted").hidden = state.isCounted;
  find("#uncounted span").textContent =
    `The nodes count ${counted(state.map.rows[0], "training row")}. Splitting or growing recounts them on this table.`;
}

async function render() {
  growth.max_branches.value ||= Math.min(255, new Map(state.parameters).get("max_branches"));
  map.arrange();
  showSummary();
  let node = 0;
  for (const branch of route) {
    if (branch >= map.children[node].length) break;
    node = map.children[node][branch];
  }
  suspendPruning();
  await show(node);
  await showPruning();
}

function step(event) {
  if (!map.children || isTyping(event) || event.target.type === "range") return;
  const { parent, rows } = state.map;
  const beside = (node) => (map.depth[node] === map.depth[chosen] ? node : undefined);
  const node = {
    ArrowUp: parent[chosen],
    ArrowDown: map.children[chosen].toSorted((a, b) => rows[b] - rows[a])[0],
    ArrowLeft: beside(chosen - 1),
    ArrowRight: beside(chosen + 1),
  }[event.key];
  if (!(node >= 0)) return;
  event.preventDefault();
  choose(node);
}

find("#growth").addEventListener("submit", (event) => {
  event.preventDefault();
  const given = [...growth].filter((field) => field.name && field.value);
  edit("grow", { node: chosen, max_depth: null, ...Object.fromEntries(given.map((field) => [field.name, field.valueAsNumber])) });
});
growth.max_branches.addEventListener("change", () => growth.max_branches.reportValidity() && choose(chosen));
find("#cut").addEventListener("click", () => edit("cut", { node: chosen }));
find("#recount").addEventListener("click", () => edit("recount"));
find("#zoom-node").addEventListener("click", () => map.zoomTo(chosen));
find("#zoom-out").addEventListener("click", () => map.look(0, 1));
toggle("#by-leaves", "#by-rows", (byRows) => {
  map.byRows = byRows;
  map.arrange();
  map.look(0, 1);
});
document.addEventListener("keydown", step);
start(render);
