// Talking to the server, and the parts that every page has: history, saving and messages.

import { figure, find, html } from "./dom.js";

/** The server's latest account of the model. */
export let state;

let render;
let pending = 0;
let isEditing = false;
let messageTimer;
const latest = new Map();

export function say(text, isError = false) {
  const message = find("#message");
  Object.assign(message, { textContent: text, hidden: false, className: isError ? "error" : "" });
  clearTimeout(messageTimer);
  messageTimer = setTimeout(() => (message.hidden = true), isError ? 10000 : 3000);
}

/** Marks the page busy for the length of `work`, and reports a failure. */
export async function busy(work, report = (text) => say(text, true)) {
  document.body.ariaBusy = String(++pending > 0);
  try {
    return await work();
  } catch (error) {
    report(error.message);
  } finally {
    document.body.ariaBusy = String(--pending > 0);
  }
}

async function request(path, body) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" } };
  const response = await fetch(path, body && { ...post, body: JSON.stringify(body) }).catch(() => {
    throw new Error("The explorer has stopped. Start it again to go on.");
  });
  if (response.ok) return response;
  if (response.status === 409 && !isEditing && body.version === state.version) await load();
  throw Object.assign(new Error((await response.json()).error), { status: response.status });
}

const ask = async (path, body) => (await request(path, { ...body, version: state.version })).json();
const load = async () => adopt(await (await request("state")).json());

/** A view of the model, or null if an edit or a later request for that view has overtaken it. */
export async function view(name, parameters = {}) {
  const ticket = { version: state.version };
  latest.set(name, ticket);
  const isWanted = () => latest.get(name) === ticket && ticket.version === state.version;
  try {
    const answer = await ask(`view/${name}`, parameters);
    return isWanted() ? answer : null;
  } catch (error) {
    if (isWanted() && error.status !== 409) throw error;
    return null;
  }
}

/** Makes an edit, and says whether it was made. A click during another edit is dropped. */
export async function edit(name, parameters = {}, report = undefined) {
  if (isEditing) return false;
  isEditing = true;
  return busy(async () => {
    find("#message").hidden = true;
    try {
      adopt(await ask(`edit/${name}`, parameters));
    } catch (error) {
      if (error.status === 409) await load();
      throw error;
    } finally {
      isEditing = false;
    }
    return true;
  }, report);
}

function adopt(newState) {
  const isNew = state?.version !== newState.version;
  state = newState;
  find("#target").textContent = state.targets.join(", ");
  for (const [button, edits] of [[find("#undo"), state.done], [find("#redo"), state.undone]]) {
    Object.assign(button, { disabled: !edits.length, title: edits.at(-1) ?? "" });
  }
  find("#save").title = state.out ? `Write ${state.out}` : "Download the model file";
  find("#save").classList.toggle("unsaved", !state.isSaved);
  find("#parameters").replaceChildren(...state.parameters.map((pair) => figure(...pair)));
  if (isNew) busy(render);
}

async function download(name) {
  const href = URL.createObjectURL(await (await request(`download/${name}`)).blob());
  html("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60000);
}

async function save() {
  if (!state.out) return download("model.dcm");
  adopt(await ask("save"));
  say(`Saved as ${state.out}`);
}

async function finish() {
  if (state.out && !state.isSaved && !confirm("The last edits are not saved. Finish anyway?")) return;
  await ask("finish");
  find("#farewell").showModal();
}

/** Loads the model, and calls `onChange` now and after every edit. */
export function start(onChange) {
  render = onChange;
  find("#undo").addEventListener("click", () => edit("undo"));
  find("#redo").addEventListener("click", () => edit("redo"));
  find("#save").addEventListener("click", () => busy(save));
  find("#finish").addEventListener("click", () => busy(finish));
  find("#downloads").addEventListener("click", ({ target, currentTarget }) => {
    currentTarget.hidePopover();
    if (target.dataset.file) busy(() => download(target.dataset.file));
  });
  document.addEventListener("keydown", (event) => {
    const button = { z: event.shiftKey ? "#redo" : "#undo", y: "#redo", s: "#save" }[event.key.toLowerCase()];
    if (!button || !(event.ctrlKey || event.metaKey) || isTyping(event)) return;
    event.preventDefault();
    find(button)?.click();
  });
  busy(load);
}

export const isTyping = (event) => event.target.closest("input:not([type=range]), select, dialog");
