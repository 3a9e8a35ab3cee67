// Talking to the server, and the parts that every page has: history, saving and messages.
//
// Whatever the user asks for goes through `enqueue`, so it happens in the order of the asking,
// however long an edit takes. Views only read the model, and run beside the queue.

import { counted, figure, find, html } from "./dom.js";

const OUTDATED = 409; // the status of a request that was made from an earlier version of the model

/** The server's latest account of the model. */
export let state;

let render;
let running = 0;
let messageTimer;
const queue = [];
const latestRequests = new Map();

function say(text, isError = false) {
  const message = find("#message");
  Object.assign(message, { textContent: text, hidden: false, className: isError ? "error" : "" });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => (message.hidden = true), isError ? 10000 : 5000);
}

/** Marks the page busy for the length of `work`, and reports a failure. */
export async function busy(work) {
  document.body.ariaBusy = String(++running > 0);
  try {
    await work();
  } catch (error) {
    say(error.message, true);
  } finally {
    document.body.ariaBusy = String(--running > 0);
  }
}

/** Runs `action` after all earlier ones. `report` shows its failure. */
export function enqueue(action, report = (text) => say(text, true)) {
  if (queue.push({ action, report }) === 1) busy(runQueue);
}

async function runQueue() {
  while (queue.length) {
    const { action, report } = queue[0];
    try {
      await action();
    } catch (error) {
      // The actions that wait were meant for a model that has not come about.
      const dropped = queue.splice(1).length;
      report(error.message + (dropped ? ` Cancelled ${counted(dropped, "later action")}.` : ""));
      if (error.status === OUTDATED) await load().catch((failure) => report(failure.message));
    }
    queue.shift();
  }
}

export const isQueued = (action) => queue.some((each) => each.action === action);

async function request(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The explorer has stopped. Start it again to go on.");
  });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error), { status: response.status });
}

const post = (path, parameters) => request(path, {
  method: "POST",
  headers: { "Content-Type": "application/json" },
  body: JSON.stringify({ ...parameters, version: state.version }),
});

const load = async () => adopt(await (await request("state")).json());

/** A view of the model, or null if an edit or a later request for that view has overtaken it. */
export async function view(name, parameters = {}) {
  const own = { version: state.version };
  latestRequests.set(name, own);
  const isWanted = () => latestRequests.get(name) === own && own.version === state.version;
  try {
    const answer = await (await post(`view/${name}`, parameters)).json();
    return isWanted() ? answer : null;
  } catch (error) {
    if (error.status === OUTDATED) {
      // This tab's own edit may be the cause. That is known once the queue has caught up.
      enqueue(() => own.version === state.version && Promise.reject(error));
    } else if (isWanted()) throw error;
    return null;
  }
}

/** Makes an edit at once, so call it from an action in the queue. */
export async function edit(name, parameters = {}) {
  find("#message").hidden = true;
  adopt(await (await post(`edit/${name}`, parameters)).json());
}

/** An event handler that queues an edit. */
export const editing = (name, parameters) => () => enqueue(() => edit(name, parameters));

function adopt(newState) {
  const isNew = state?.version !== newState.version;
  state = newState;
  find("#target").textContent = state.targets.join(", ");
  for (const [button, edits] of [[find("#undo"), state.done], [find("#redo"), state.undone]]) {
    // Still clickable, since an edit that is running may give it something to do.
    Object.assign(button, { ariaDisabled: String(!edits.length), title: edits.at(-1) ?? "" });
  }
  find("#save").title = state.out ? `Write ${state.out}` : "Download the model file";
  find("#save").classList.toggle("unsaved", !state.isSaved);
  find("#parameters").replaceChildren(...state.parameters.map((pair) => figure(...pair)));
  Object.assign(find("#caution"), { textContent: state.caution, hidden: !state.caution });
  if (isNew) busy(render);
}

/** The columns that are left out, as buttons that take them back. */
export function leftOutButtons() {
  const buttons = state.leftOut.map((column) =>
    html("button", { title: "Use this column again", onclick: editing("use", { column }) }, column, " ×"));
  return buttons.length ? ["Left out:", ...buttons] : [];
}

async function download(name) {
  const href = URL.createObjectURL(await (await post(`download/${name}`)).blob());
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function save() {
  if (!state.out) return download("model.dcm");
  const wanted = state.out;
  adopt(await (await post("save")).json());
  say(state.out === wanted ? `Saved as ${wanted}` : `Saved as ${state.out}, because another program has written ${wanted}`);
}

async function finish() {
  if (state.out && !state.isSaved && !confirm("The last edits are not saved. Finish anyway?")) return;
  await post("finish");
  find("#farewell").showModal();
}

const undo = () => state.done.length && edit("undo");
const redo = () => state.undone.length && edit("redo");

function onShortcut(event) {
  const action = { z: event.shiftKey ? redo : undo, y: redo, s: save }[event.key.toLowerCase()];
  if (!action || !(event.ctrlKey || event.metaKey)) return;
  if (action !== save && event.target.closest("dialog")) return; // there it undoes the typing
  event.preventDefault();
  enqueue(action);
}

/** By its second click, a double-click is over whatever the first one has put in that place. */
function ignoreSecondClick(event) {
  if (event.detail < 2 || !event.target.closest("button, [role=button]")) return;
  event.preventDefault();
  event.stopPropagation();
}

/** Loads the model, and calls `onChange` now and after every edit. */
export function start(onChange) {
  render = onChange;
  for (const [id, action] of Object.entries({ undo, redo, save, finish })) {
    find(`#${id}`).addEventListener("click", () => enqueue(action));
  }
  find("#downloads").addEventListener("click", ({ target, currentTarget }) => {
    currentTarget.hidePopover();
    if (target.dataset.file) enqueue(() => download(target.dataset.file));
  });
  document.addEventListener("keydown", onShortcut);
  find("main").addEventListener("click", ignoreSecondClick, { capture: true });
  enqueue(load);
}
