// The ranked candidate splits, and the dialog for the user's own cuts or groups.

import { count, counted, find, html, number, refill } from "./dom.js";
import { edit, editing, enqueue, state, view } from "./session.js";
import { branchFigures, hasClasses, shade, valueBar } from "./values.js";

const SHOWN_BRANCHES = 6;
const NAMED_LEVELS = 5; // of those that share a line
const AXIS_CHARACTERS = 70; // that fit under the histogram
const dialog = find("#custom");
const form = dialog.querySelector("form");

/** `splitting()` gives the chosen node and the most branches, as they are when it is called. */
export async function showCandidates(splitting) {
  const list = find("#candidates");
  const found = await view("candidates", splitting());
  if (!found) return;
  const most = Math.max(...found.map((each) => each.gain)) || 1;
  const none = html("li", { class: "hint" }, "None: this node is pure, or too small to split.");
  refill(list, found.length ? found.map((each) => item(splitting, each, most)) : [none]);
  Object.assign(list, { ariaBusy: "false", scrollTop: 0 });
}

function item(splitting, { column, shortName, gain, ratio, branches }, most) {
  const button = (text, onclick, attributes) =>
    html("button", { ...attributes, onclick, "data-key": `${text} ${column}` }, text);
  const hidden = branches.length - SHOWN_BRANCHES;
  return html(
    "li",
    { "data-column": column },
    html("div", { class: "bar" },
      html("strong", { title: column }, shortName),
      html("span", { class: "gain" }, number(gain, 3), ratio !== null && ` · ratio ${number(ratio, 3)}`),
      button("Adjust", () => enqueue(() => customise(splitting(), column))),
      button("Split", () => enqueue(() => edit("split", { ...splitting(), column })), { class: "accent" }),
      button("×", editing("leave_out", { column }), { title: "Leave this column out", "aria-label": `Leave out ${column}` })),
    html("div", { class: "meter", style: { width: `${(100 * gain) / most}%` } }),
    branches.slice(0, SHOWN_BRANCHES).map((branch) =>
      html("div", { class: "branch" },
        html("span", { title: branch.fullLabel }, branch.label),
        branchFigures(branch))),
    hidden > 0 && html("div", { class: "hint" }, `and ${hidden} more`),
  );
}

async function customise(splitting, column) {
  const { node } = splitting;
  const [candidate, profile] = await Promise.all([
    view("candidate", { ...splitting, column }),
    view("profile", { node, column }),
  ]);
  if (!candidate || !profile) return;
  const isCategory = profile.kind === "category";
  dialog.querySelector("h2").textContent = `Split node ${node} on ${column}`;
  dialog.querySelector("p.hint").textContent = isCategory
    ? "Levels with the same branch number stay together."
    : "Click a bar to cut after it, or type cuts with semicolons between them. A value equal to a cut goes below it.";
  const gapsGo = profile.learnsMissing ? "which go to the branch most like them" : "which the branches share";
  find("#missing").textContent = profile.missing ? `Missing in ${counted(profile.missing, "row")}, ${gapsGo}.` : "";
  find("#refusal").textContent = "";
  find("#cuts-field").hidden = isCategory;
  const chosen = (isCategory ? offerGroups : offerCuts)(profile.bars, candidate);
  const { version } = state;
  form.onsubmit = (event) => {
    event.preventDefault();
    const parameters = { node, column, ...chosen() };
    enqueue(async () => {
      // After a second press of Enter, or an edit in another tab, that node may be another one.
      if (state.version === version) await edit("split", parameters);
      dialog.close();
    }, (text) => (find("#refusal").textContent = text));
  };
  dialog.showModal();
}

/** Each of these two fills the dialog, and returns a function that reads the choice from it. */
function offerGroups(bars, candidate) {
  const inputs = bars.map((bar) => html("input", {
    type: "number", min: 1, required: true, value: candidate.groups[bar.code] + 1, "aria-label": `Branch of ${bar.levels[0]}`,
  }));
  const lines = bars.map((bar, at) => html("label", { class: "branch" },
    html("span", {}, bar.levels.slice(0, NAMED_LEVELS).join(", "),
      bar.levels.length > NAMED_LEVELS && ` and ${count(bar.levels.length - NAMED_LEVELS)} more`),
    branchFigures(bar), inputs[at]));
  const order = [...bars.keys()].sort((a, b) => inputs[a].value - inputs[b].value || bars[b].rows - bars[a].rows);
  find("#profile").replaceChildren(html("div", { class: "levels" }, order.map((at) => lines[at])));
  return () => {
    const groups = Map.groupBy(bars, (_, at) => inputs[at].valueAsNumber);
    return { groups: [...groups].sort(([a], [b]) => a - b).map(([, own]) => own.flatMap((bar) => bar.levels)) };
  };
}

function offerCuts(bars, candidate) {
  const field = form.elements.cuts;
  const cuts = () => field.value.split(";").map((cut) => cut.trim()).filter(Boolean);
  const place = (cut) => (Number.isNaN(Number(cut)) ? Date.parse(cut) : Number(cut));
  const flip = (cut) => {
    const others = cuts().filter((each) => each !== cut);
    field.value = (cuts().includes(cut) ? others : [...others, cut]).sort((a, b) => place(a) - place(b)).join("; ");
    draw();
  };
  const tallest = Math.max(...bars.map((bar) => bar.rows));
  const longestCut = Math.max(...bars.slice(0, -1).map((bar) => bar.cut.length), 1);
  const tickStep = Math.ceil((bars.length * (longestCut + 2)) / AXIS_CHARACTERS);
  const column = (bar, at) => {
    const isLast = at === bars.length - 1;
    const isCut = !isLast && cuts().some((cut) =>
      place(cut) >= place(bar.cut) && (at === bars.length - 2 || place(cut) < place(bars[at + 1].cut)));
    const body = hasClasses() ? valueBar(bar.value) : html("span", { class: "shares", style: { background: shade(0, bar.value[0]) } });
    body.style.height = `${Math.max(3, 100 * Math.sqrt(bar.rows / tallest))}%`;
    const title = `${isLast ? "The rest" : `Up to ${bar.cut}`}: ${counted(bar.rows, "row")}`;
    const tick = !isLast && at % tickStep === Math.floor(tickStep / 2);
    return html("button", { type: "button", title, disabled: isLast, "aria-pressed": isCut, onclick: () => flip(bar.cut) },
      body, tick && html("small", {}, bar.cut));
  };
  const draw = () => refill(find("#profile"), [html("div", { class: "histogram" }, bars.map(column))]);
  field.value = candidate.cuts.join("; ");
  field.oninput = draw;
  draw();
  return () => ({ cuts: cuts() });
}

find("#cancel").addEventListener("click", () => dialog.close());
