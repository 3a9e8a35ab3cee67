// The page of a decision tree.

import { count, counted, figure, find, html, number, refill, toggle } from "./dom.js";
import { TreeMap } from "./map.js";
import { showPruning } from "./pruning.js";
import { busy, edit, editing, enqueue, leftOutButtons, start, state, view } from "./session.js";
import { showCandidates } from "./splitting.js";
import { card, errorName, errorText, hasClasses, shade, swatch } from "./values.js";

const growth = find("#growth").elements;
const map = new TreeMap((node) => chooser(node)());

// An edit renumbers the nodes, so a choice is kept as a route: the branches from the root down.
let chosen = 0;
let chosenRoute = [];

function routeTo(node) {
  const { parent } = state.map;
  return node ? [...routeTo(parent[node]), map.children[parent[node]].indexOf(node)] : [];
}

/** The node at the end of a route, or as far along it as the tree now goes. */
function follow(route) {
  let node = 0;
  for (const branch of route) {
    if (branch >= map.children[node].length) break;
    node = map.children[node][branch];
  }
  return node;
}

/** An event handler that chooses this node, whatever its number is by then. */
function chooser(node) {
  const route = routeTo(node);
  return () => enqueue(() => choose(follow(route)));
}

/** The choice is made at once, and the queue does not wait for the node's figures. */
function choose(node) {
  if (node >= 0) busy(() => show(node));
}

/** What a split of the chosen node needs, at the time of the call. */
const splitting = () => ({ node: chosen, max_branches: growth.max_branches.valueAsNumber });

async function show(node) {
  [chosen, chosenRoute] = [node, routeTo(node)];
  map.show(node);
  find("#chosen").textContent = `Node ${node}`;
  find("#cut").ariaDisabled = String(!map.children[node].length);
  find("#candidates").ariaBusy = "true";
  const family = await view("family", { node });
  if (!family) return;
  showFamily(family);
  await showCandidates(splitting);
}

function showFamily(family) {
  refill(find("#path"), family.path.map(([node, label]) => html("button", { onclick: chooser(node) }, label)));
  find("#path").scrollLeft = find("#path").scrollWidth;
  const hadFocus = document.activeElement.matches(".card");
  const absent = { parent: "This is the root.", children: "This is a leaf. Split it, or grow a subtree." };
  for (const kin of ["parent", "siblings", "children"]) {
    const cards = family[kin].map((each) => card(each, each.node === chosen, chooser(each.node)));
    find(`#${kin}`).replaceChildren(...(cards.length ? cards : [html("p", { class: "hint" }, absent[kin])]));
  }
  const [list, current] = [find("#siblings"), find("#siblings [aria-current]")];
  list.scrollTop = current.offsetTop - list.offsetTop - (list.clientHeight - current.offsetHeight) / 2;
  if (hadFocus) current.focus({ preventScroll: true });
}

function showSummary() {
  const errors = Object.entries(state.errors);
  find("#figures").replaceChildren(
    figure("rows", count(state.tableRows)),
    figure("leaves", count(state.leaves), { id: "leaves" }),
    figure("depth", count(map.depth.at(-1))),
    ...errors.map(([sample, error]) => figure(errorName(sample), errorText(error), { id: `${sample}-error` })),
  );
  const keys = hasClasses()
    ? state.classes.map((name, label) => [state.colours[label], name])
    : state.ranges[0].map((mean) => [shade(0, mean), `${state.targets[0]} ${number(mean)}`]);
  find("#legend").replaceChildren(...keys.map(([colour, name]) => html("span", {}, swatch(colour), name)));
  refill(find("#left-out"), leftOutButtons());
  find("#uncounted").hidden = state.isCounted;
  find("#uncounted span").textContent =
    `The nodes count ${counted(state.map.rows[0], "training row")}. Splitting or growing recounts them on this table.`;
}

async function render() {
  growth.max_branches.value ||= Math.min(255, new Map(state.parameters).get("max_branches"));
  map.arrange();
  showSummary();
  await show(follow(chosenRoute));
  await showPruning();
}

function queueGrowth() {
  const given = [...growth].filter((field) => field.name && field.value);
  const limits = Object.fromEntries(given.map((field) => [field.name, field.valueAsNumber]));
  enqueue(() => edit("grow", { node: chosen, max_depth: null, ...limits }));
}

const cut = () => map.children[chosen].length && edit("cut", { node: chosen });
const onSameLevel = (node) => (map.depth[node] === map.depth[chosen] ? node : undefined);
const largestChild = () => map.children[chosen].toSorted((a, b) => state.map.rows[b] - state.map.rows[a])[0];

const KEYS = {
  arrowup: () => choose(state.map.parent[chosen]),
  arrowdown: () => choose(largestChild()),
  arrowleft: () => choose(onSameLevel(chosen - 1)),
  arrowright: () => choose(onSameLevel(chosen + 1)),
  s: () => edit("split", splitting()),
  delete: cut,
  z: () => map.zoomTo(chosen),
  a: () => map.look(0, 1),
};

function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, dialog")) return;
  const key = event.key.toLowerCase();
  if (key === "g") find("#growth").requestSubmit();
  else if (Object.hasOwn(KEYS, key)) enqueue(KEYS[key]);
  else return;
  event.preventDefault();
}

find("#growth").addEventListener("submit", (event) => {
  event.preventDefault();
  queueGrowth();
});
growth.max_branches.addEventListener("change", () => growth.max_branches.reportValidity() && enqueue(() => choose(chosen)));
find("#cut").addEventListener("click", () => enqueue(cut));
find("#recount").addEventListener("click", editing("recount"));
find("#zoom-node").addEventListener("click", () => enqueue(KEYS.z));
find("#zoom-out").addEventListener("click", () => enqueue(KEYS.a));
toggle("#by-leaves", "#by-rows", (byRows) => enqueue(() => {
  map.byRows = byRows;
  map.arrange();
  map.look(0, 1);
}));
document.addEventListener("keydown", onKey);
start(render);
