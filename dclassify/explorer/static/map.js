// The whole tree on a canvas, which zooms and moves sideways.
//
// Each node spans a part of [0, 1]: in proportion to its leaves, and then the tree is drawn as
// branches, or to its rows, and then as nested blocks. Parents come before their children.

import { counted, find, html, number, percent } from "./dom.js";
import { state } from "./session.js";
import { hasClasses, shade } from "./values.js";

const INK = "#1c2430";
const MARGIN = 14;
const MOST_LABELS = 40;
const MOST_STRETCH = 2; // of the levels of a shallow tree

export class TreeMap {
  constructor(choose) {
    this.canvas = find("#map canvas");
    this.window = [0, 1];
    this.byRows = false;
    this.listen(choose);
    new ResizeObserver(() => this.draw()).observe(find("#map"));
  }

  /** Lays out the present tree. */
  arrange() {
    const { parent, rows, tone } = state.map;
    const size = parent.length;
    const arrays = Array.from({ length: 4 }, () => new Float64Array(size));
    const [depth, left, span, middle] = arrays;
    const children = parent.map(() => []);
    for (let node = 1; node < size; node++) children[parent[node]].push(node);
    for (let node = size - 1; node >= 0; node--) {
      if (!children[node].length) span[node] = this.byRows ? rows[node] : 1;
      if (node) span[parent[node]] += span[node];
    }
    const total = span[0];
    for (let node = 0; node < size; node++) span[node] /= total;
    for (let node = 0; node < size; node++) {
      let edge = left[node];
      for (const child of children[node]) {
        [depth[child], left[child]] = [depth[node] + 1, edge];
        edge += span[child];
      }
    }
    for (let node = size - 1; node >= 0; node--) {
      const own = children[node];
      const isCentred = this.byRows || !own.length;
      middle[node] = isCentred ? left[node] + span[node] / 2 : (middle[own[0]] + middle[own.at(-1)]) / 2;
    }
    const colour = tone.map((value, node) => shade(state.map.class?.[node], value));
    Object.assign(this, { children, depth, left, span, middle, colour });
  }

  /** Marks a node, and moves the window if it is out of sight. */
  show(node) {
    this.chosen = node;
    const [from, to] = this.window;
    const isInSight = this.middle[node] >= from && this.middle[node] <= to;
    this.look(isInSight ? from : this.middle[node] - (to - from) / 2, to - from);
  }

  zoomTo(node) {
    const framed = this.children[node].length || !node ? node : state.map.parent[node];
    this.look(this.left[framed] - 0.04 * this.span[framed], 1.08 * this.span[framed]);
  }

  look(from, wanted) {
    const width = Math.min(1, Math.max(wanted, this.byRows ? 1e-7 : 2 / state.leaves));
    const start = Math.min(Math.max(from, 0), 1 - width);
    this.window = [start, start + width];
    find("#zoom-out").ariaDisabled = String(width === 1);
    this.draw();
  }

  /** Sets the scales for the nodes in the window, and returns those nodes. */
  frame(width, height) {
    const [from, to] = this.window;
    const { left, span, depth } = this;
    const visible = [...left.keys()].filter((node) => left[node] < to && left[node] + span[node] > from);
    this.scale = (width - 2 * MARGIN) / (to - from);
    this.x = (place) => MARGIN + (place - from) * this.scale;
    // A level is the taller, the more room its widest node has for a label.
    const room = [];
    for (const node of visible) {
      const wanted = Math.min(32, 4 + (span[node] * this.scale) / 3);
      const isTrunk = span[node] > 1.5 * (to - from);
      room[depth[node]] = Math.max(room[depth[node]] ?? 0, isTrunk ? 8 : wanted);
    }
    const total = room.reduce((sum, each) => sum + each);
    const stretch = Math.min((height - MARGIN - (this.byRows ? 0 : 8)) / total, MOST_STRETCH);
    this.tops = [MARGIN - 4];
    for (const each of room) this.tops.push(this.tops.at(-1) + each * stretch);
    return visible;
  }

  y(node) {
    return (this.tops[this.depth[node]] + this.tops[this.depth[node] + 1]) / 2;
  }

  height(node) {
    return this.tops[this.depth[node] + 1] - this.tops[this.depth[node]];
  }

  draw() {
    if (!this.left) return;
    const { clientWidth: width, clientHeight: height } = this.canvas;
    Object.assign(this.canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = this.canvas.getContext("2d");
    pen.scale(devicePixelRatio, devicePixelRatio);
    Object.assign(pen, { font: "11px system-ui, sans-serif", textAlign: "center", textBaseline: "middle" });
    this.visible = this.frame(width, height);
    // Subtrees far narrower than a pixel would only be drawn over each other.
    const { parent } = state.map;
    const drawn = this.visible.filter((node) => !node || this.span[parent[node]] * this.scale > 0.4);
    if (this.byRows) this.drawBlocks(pen, drawn, width);
    else this.drawBranches(pen, drawn);
  }

  drawBlocks(pen, nodes, width) {
    const box = (node) => {
      const start = Math.max(this.x(this.left[node]), -2);
      const end = Math.min(this.x(this.left[node] + this.span[node]), width + 2);
      return [start, this.tops[this.depth[node]], end - start - (end - start > 3), this.height(node) - 1];
    };
    for (const node of nodes) {
      const [x, y, across, down] = box(node);
      pen.fillStyle = this.colour[node];
      pen.fillRect(x, y, across, down);
      const [red, green] = this.colour[node].match(/\d+/g);
      const isDark = red / 3 + (2 * green) / 3 < 135;
      pen.fillStyle = isDark ? "white" : INK;
      if (down >= 10) pen.fillText(this.label(pen, node, across - 4), x + across / 2, y + down / 2 + 0.5);
    }
    Object.assign(pen, { strokeStyle: INK, lineWidth: 2 });
    if (this.visible.includes(this.chosen)) pen.strokeRect(...box(this.chosen));
  }

  drawBranches(pen, nodes) {
    const { parent, rows } = state.map;
    const point = (node) => [this.x(this.middle[node]), this.y(node)];
    const link = (node, colour, width) => {
      const [[x0, y0], [x1, y1]] = [point(parent[node]), point(node)];
      Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineCap: "round" });
      pen.beginPath();
      pen.moveTo(x0, y0);
      pen.bezierCurveTo(x0, (y0 + y1) / 2, x1, (y0 + y1) / 2, x1, y1);
      pen.stroke();
    };
    const dot = (node, radius, fill, rim) => {
      Object.assign(pen, { fillStyle: fill, strokeStyle: rim, lineWidth: 1.5 });
      pen.beginPath();
      pen.arc(...point(node), radius, 0, 2 * Math.PI);
      pen.fill();
      if (radius > 3) pen.stroke();
    };
    const thickness = (node) => Math.min(12, this.height(node) / 2) * Math.sqrt(rows[node] / rows[0]);
    for (const node of nodes) if (node) link(node, this.colour[node], 0.8 + thickness(node));
    const radius = (node) => Math.min(6, this.height(node) / 3, 1 + (this.span[node] * this.scale) / 5);
    const isInSight = this.visible.includes(this.chosen);
    if (isInSight) for (let node = this.chosen; node; node = parent[node]) link(node, INK, 1.5);
    for (const node of nodes) if (radius(node) > 1.1) dot(node, radius(node), this.colour[node], "white");
    this.drawLabels(pen, nodes);
    if (isInSight) dot(this.chosen, 7, "white", INK);
    if (isInSight) dot(this.chosen, 4.5, this.colour[this.chosen], "white");
  }

  /** Labels stand by their nodes, those with the most rows first, where they cover nothing else. */
  drawLabels(pen, nodes) {
    const { parent, rows } = state.map;
    const taken = nodes.map((node) => ({ node, x: this.x(this.middle[node]), y: this.y(node), half: 9 }));
    const isFree = (node, half, [x, y]) =>
      x > half && x < this.canvas.clientWidth - half && y > 5 && y < this.canvas.clientHeight - 5 &&
      taken.every((other) => other.node === node || Math.abs(other.x - x) > other.half + half || Math.abs(other.y - y) > 11);
    const roomy = nodes.filter((node) => this.height(node) >= 12).sort((a, b) => rows[b] - rows[a]);
    Object.assign(pen, { fillStyle: INK, strokeStyle: "white", lineWidth: 4, lineJoin: "round" });
    for (const node of roomy.slice(0, MOST_LABELS)) {
      const text = state.map.labels[node] ?? "";
      const [x, y, half] = [this.x(this.middle[node]), this.y(node), pen.measureText(text).width / 2 + 3];
      const outwards = (node && Math.sign(this.middle[node] - this.middle[parent[node]])) || 1;
      const beside = [outwards, -outwards].map((side) => [x + side * (half + 7), y - (node ? 2 : 7)]);
      const above = [Math.max(half + 1, Math.min(x, this.canvas.clientWidth - half - 1)), y - 15];
      const below = [[x, y + 14], [x, y + 27]];
      const spots = this.children[node].length ? [beside[0], above, beside[1]] : [...below, ...beside];
      const spot = spots.find((each) => isFree(node, half, each));
      if (!spot) continue;
      taken.push({ x: spot[0], y: spot[1], half });
      pen.strokeText(text, ...spot);
      pen.fillText(text, ...spot);
    }
  }

  /** A node's label if it fits. A part of one could mislead. */
  label(pen, node, room) {
    const text = state.map.labels[node] ?? "";
    return room >= 30 && pen.measureText(text).width <= room ? text : "";
  }

  nodeAt({ offsetX: x, offsetY: y }) {
    let [nearest, least] = [null, this.byRows ? 3 : 24];
    for (const node of this.visible ?? []) {
      const [halfWidth, halfHeight] = this.byRows ? [(this.span[node] * this.scale) / 2, this.height(node) / 2] : [0, 0];
      const across = Math.max(0, Math.abs(this.x(this.middle[node]) - x) - halfWidth);
      const distance = Math.hypot(across, Math.max(0, Math.abs(this.y(node) - y) - halfHeight));
      if (distance < least) [nearest, least] = [node, distance];
    }
    return nearest;
  }

  explain(event) {
    const [node, tip, map] = [this.nodeAt(event), find("#tip"), state?.map];
    tip.hidden = node === null;
    this.canvas.style.cursor = node === null ? "" : "pointer";
    if (node === null) return;
    const answer = hasClasses() ? `${state.classes[map.class[node]]} ${percent(map.tone[node])}` : number(map.tone[node]);
    tip.replaceChildren(html("strong", {}, map.labels[node] ?? `Node ${node}`), `${answer} · ${counted(map.rows[node], "row")}`);
    tip.style.left = `${Math.max(0, Math.min(event.offsetX + 12, this.canvas.clientWidth - tip.offsetWidth))}px`;
    tip.style.top = `${Math.min(event.offsetY + 14, this.canvas.clientHeight - tip.offsetHeight)}px`;
  }

  listen(choose) {
    const on = (name, handler) => this.canvas.addEventListener(name, handler, { passive: false });
    const atNode = (act) => (event) => {
      const node = this.nodeAt(event);
      if (node !== null && dragged < 4) act(node);
    };
    let dragged = 0;
    on("pointerdown", () => (dragged = 0));
    on("pointerleave", () => (find("#tip").hidden = true));
    on("pointermove", (event) => {
      if (!event.buttons) return this.explain(event);
      dragged += Math.abs(event.movementX);
      const [from, to] = this.window;
      this.look(from - event.movementX / this.scale, to - from);
    });
    on("click", atNode(choose));
    on("dblclick", atNode((node) => this.zoomTo(node)));
    on("wheel", (event) => {
      event.preventDefault();
      const [from, to] = this.window;
      const [factor, offset] = [Math.exp(event.deltaY / 400), (event.offsetX - MARGIN) / this.scale];
      this.look(from + offset * (1 - factor) + event.deltaX / this.scale, (to - from) * factor);
    });
  }
}
