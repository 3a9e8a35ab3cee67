// The ranked candidate splits, and the dialog for the user's own cuts or groups.

import { counted, find, html, number, shortened } from "./dom.js";
import { busy, edit, view } from "./session.js";
import { branchFigures, hasClasses, shade, valueBar } from "./values.js";

const SHOWN_BRANCHES = 6;
const dialog = find("#custom");
const form = dialog.querySelector("form");

export async function showCandidates(node, maxBranches) {
  const list = find("#candidates");
  list.inert = true;
  const found = await view("candidates", { node, max_branches: maxBranches });
  if (!found) return;
  const most = Math.max(...found.map((each) => each.gain)) || 1;
  const none = html("li", { class: "hint" }, "None: this node is pure, or too small to split.");
  list.replaceChildren(...(found.length ? found.map((each) => item(node, maxBranches, each, most)) : [none]));
  Object.assign(list, { inert: false, scrollTop: 0 });
}

function item(node, maxBranches, candidate, most) {
  const { column, gain, ratio, branches } = candidate;
  const split = () => edit("split", { node, column, max_branches: maxBranches });
  const hidden = branches.length - SHOWN_BRANCHES;
  return html(
    "li",
    { "data-column": column },
    html("div", { class: "bar" },
      html("strong", { title: column }, column),
      html("span", { class: "gain" }, number(gain, 3), ratio !== null && ` · ratio ${number(ratio, 3)}`),
      html("button", { onclick: () => busy(() => customise(node, candidate)) }, "Adjust"),
      html("button", { class: "accent", onclick: split }, "Split")),
    html("div", { class: "meter", style: { width: `${(100 * gain) / most}%` } }),
    branches.slice(0, SHOWN_BRANCHES).map((branch) =>
      html("div", { class: "branch" },
        html("span", { title: branch.fullLabel }, branch.label),
        branchFigures(branch))),
    hidden > 0 && html("div", { class: "hint" }, `and ${hidden} more`),
  );
}

async function customise(node, candidate) {
  const profile = await view("profile", { node, column: candidate.column });
  if (!profile) return;
  const isCategory = profile.kind === "category";
  dialog.querySelector("h2").textContent = `Split node ${node} on ${candidate.column}`;
  dialog.querySelector("p.hint").textContent = isCategory
    ? "Levels with the same branch number stay together."
    : "Click a bar to cut after it, or type cuts with semicolons between them. A value equal to a cut goes below it.";
  const gapsGo = profile.learnsMissing ? "which go to the branch most like them" : "which the branches share";
  find("#missing").textContent = profile.missing ? `Missing in ${counted(profile.missing, "row")}, ${gapsGo}.` : "";
  find("#refusal").textContent = "";
  find("#cuts-field").hidden = isCategory;
  const chosen = (isCategory ? offerGroups : offerCuts)(profile.bars, candidate);
  form.onsubmit = async (event) => {
    event.preventDefault();
    const refuse = (text) => (find("#refusal").textContent = text);
    if (await edit("split", { node, column: candidate.column, ...chosen() }, refuse)) dialog.close();
  };
  dialog.showModal();
}

/** Each of these two fills the dialog, and returns a function that reads the choice from it. */
function offerGroups(bars, candidate) {
  const inputs = bars.map((bar) => html("input", {
    type: "number", min: 1, required: true, value: candidate.groups[bar.code] + 1, "aria-label": `Branch of ${bar.levels[0]}`,
  }));
  const lines = bars.map((bar, at) => html("label", { class: "branch" },
    html("span", {}, shortened(bar.levels.slice(0, 20).join(", "), 80)),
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
  const column = (bar, at) => {
    const isLast = at === bars.length - 1;
    const isCut = !isLast && cuts().some((cut) =>
      place(cut) >= place(bar.cut) && (at === bars.length - 2 || place(cut) < place(bars[at + 1].cut)));
    const body = hasClasses() ? valueBar(bar.value) : html("span", { class: "shares", style: { background: shade(0, bar.value[0]) } });
    body.style.height = `${Math.max(3, 100 * Math.sqrt(bar.rows / tallest))}%`;
    const title = `${isLast ? "The rest" : `Up to ${bar.cut}`}: ${counted(bar.rows, "row")}`;
    const tick = !isLast && at % Math.ceil(bars.length / (bar.cut.length > 7 ? 5 : 10)) === 0;
    return html("button", { type: "button", title, disabled: isLast, "aria-pressed": isCut, onclick: () => flip(bar.cut) },
      body, tick && html("small", {}, shortened(bar.cut, 11)));
  };
  const draw = () => find("#profile").replaceChildren(html("div", { class: "histogram" }, bars.map(column)));
  field.value = candidate.cuts.join("; ");
  field.oninput = draw;
  draw();
  return () => ({ cuts: cuts() });
}

find("#cancel").addEventListener("click", () => dialog.close());
