// Draws the boxes of boxes.py. Each open box is laid out by itself, so the cost follows what is unfolded.
// Text from the model only ever becomes textContent.
"use strict";

const HEAD = 26, PADDING = 18, LINE = 13, FIRST_BOXES = 120, LEGIBLE = 0.7, MAX_LINKS = 30;
const ruler = document.createElement("canvas").getContext("2d");
const details = document.getElementById("details");
const search = document.getElementById("search");
const signature = document.getElementById("signature");

function html(parent, tag, text = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: text, className }));
}

function svg(parent, tag, attributes, text) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  if (text) element.textContent = text;
  return element;
}

const shortened = (text) => (text.length > 34 ? `${text.slice(0, 15)}…${text.slice(-18)}` : text);
const ancestors = (box) => (box.parent ? [box.parent, ...ancestors(box.parent)] : []);
const count = (n, noun) => `${n.toLocaleString("en")} ${noun}${n === 1 ? "" : "s"}`;

function width(text, font) {
  ruler.font = `${font} system-ui, sans-serif`;
  return ruler.measureText(text).width;
}

// The first line is the title.
function lines(box) {
  if (box.children) return [`${box.open ? "▾" : "▸"} ${shortened(box.label)}`, count(box.size, "op")];
  const more = box.types.length > 1 ? ` +${box.types.length - 1}` : "";
  const type = box.types.length && box.types[0].replace(/ scale.*/, "") + more;
  return [box.label || " ", box.layer, type].filter(Boolean).map(shortened);
}

function layOut(box) {
  if (box.laidOut) return;
  box.laidOut = true;
  const [title, ...notes] = lines(box);
  box.width = 24 + Math.max(width(title, "600 12px"), ...notes.map((note) => width(note, "10px")));
  box.height = 24 + LINE * notes.length;
  if (!box.open) return;

  const graph = new dagre.graphlib.Graph().setGraph({ nodesep: 18, ranksep: 26, edgesep: 10 });
  box.children.forEach((child, index) => {
    layOut(child);
    graph.setNode(String(index), { width: child.width, height: child.height });
  });
  for (const [from, to] of box.wires.values()) graph.setEdge(String(from), String(to), {});
  if (box.children.length) dagre.layout(graph);
  const wires = graph.edges().map((edge) => graph.edge(edge).points);
  const inner = { width: 0, height: 0, ...graph.graph() };
  const xs = [0, inner.width, ...wires.flat().map(({ x }) => x)]; // wires may pass outside of all nodes
  const [least, most] = [xs.reduce((a, b) => Math.min(a, b)), xs.reduce((a, b) => Math.max(a, b))];
  box.width = Math.max(box.width, most - least + 2 * PADDING);
  box.height = HEAD + inner.height + 2 * PADDING;
  const left = (box.width - most - least) / 2, top = HEAD + PADDING;
  box.children.forEach((child, index) => {
    const { x, y } = graph.node(String(index));
    Object.assign(child, { x: left + x - child.width / 2, y: top + (box.wires.size ? y - child.height / 2 : 0) });
  });
  box.paths = wires.map((points) => curve(points.map(({ x, y }) => [left + x, top + y])));
}

function curve(points) {
  const bends = points.slice(1, -1).map(([x, y], index) => {
    const [nextX, nextY] = points[index + 2];
    return `Q${x},${y} ${(x + nextX) / 2},${(y + nextY) / 2}`;
  });
  return `M${points[0]}${bends.join("")}L${points.at(-1)}`;
}

function setOpen(box, open) {
  if (!box.children || !!box.open === open) return;
  box.open = open;
  for (const each of [box, ...ancestors(box)]) each.laidOut = false;
}

class Pane {
  constructor(data) {
    const section = document.getElementById("pane").content.firstElementChild.cloneNode(true);
    details.before(section);
    Object.assign(this, { title: data.title, section, boxes: [], byId: new Map(), x: 0, y: 0, scale: 1 });
    this.canvas = section.querySelector("svg");
    const shown = data.signatures.find((each) => each.label === signature.value) ?? data.signatures[0];
    this.root = { ...structuredClone(shown), x: 0, y: 0 };
    this.adopt(this.root);
    this.connect();
    section.querySelector("h2").textContent = data.title;
    section.querySelector(".about").textContent = `${data.name} · ${shown ? count(this.root.size, "op") : "refused"}`;
    if (data.error) {
      for (const element of section.querySelectorAll("svg, button")) element.remove();
      html(section, "pre", data.error);
    }
    for (const button of section.querySelectorAll("button")) button.onclick = () => this[button.dataset.do]();
    this.listen();
  }

  adopt(box) {
    Object.assign(box, { pane: this, users: [], wires: new Map(), size: "name" in box ? 1 : 0 });
    if ("id" in box) this.byId.set(box.id, box);
    box.children?.forEach((child, index) => {
      Object.assign(child, { parent: box, index });
      this.boxes.push(child);
      this.adopt(child);
      box.size += child.size;
    });
  }

  // A wire is drawn in the innermost box that holds both of its ends.
  connect() {
    for (const box of this.byId.values()) {
      for (const input of box.inputs.filter((each) => "from" in each)) {
        const maker = (input.maker = this.byId.get(input.from));
        maker.users.push(box);
        const down = [box, ...ancestors(box)];
        const from = [maker, ...ancestors(maker)].find((each) => down.includes(each.parent));
        const to = down.find((each) => each.parent === from.parent);
        if (to !== from) from.parent.wires.set(`${from.index} ${to.index}`, [from.index, to.index]);
        box.fedFromOutside ||= to !== box;
      }
    }
  }

  // Unfolds level by level, as far as stays easy to take in.
  start() {
    setOpen(this.root, true);
    const queue = [...this.root.children];
    let shown = queue.length;
    for (const box of queue) {
      const isOneOfMany = box.kind === "scope" && box.parent.children.filter((each) => each.children).length > 3;
      if (!box.children || isOneOfMany || shown + box.children.length > FIRST_BOXES) continue;
      setOpen(box, true);
      layOut(this.root);
      setOpen(box, this.root.width * LEGIBLE < this.canvas.clientWidth);
      if (!box.open) continue;
      shown += box.children.length;
      queue.push(...box.children.toSorted((a, b) => b.size - a.size));
    }
    this.draw();
    this.fit(LEGIBLE);
  }

  draw() {
    layOut(this.root);
    for (const box of this.boxes) box.element = null;
    const drawing = document.createDocumentFragment();
    this.drawBox(drawing, this.root);
    this.canvas.firstElementChild.replaceChildren(drawing);
    highlight();
  }

  drawBox(parent, box) {
    const classes = `box ${box.kind}${box.open ? " open" : ""}`;
    const group = (box.element = svg(parent, "g", { class: classes, transform: `translate(${box.x},${box.y})` }));
    const round = ["input", "output", "carried"].includes(box.kind) ? 14 : 6;
    const frame = svg(group, "rect", { class: "frame", width: box.width, height: box.height, rx: round });
    const [title, ...notes] = lines(box);
    if (box.open) {
      svg(group, "rect", { class: "head", x: 1, y: 1, width: box.width - 2, height: HEAD - 2, rx: 5 }).box = box;
      svg(group, "text", { x: 10, y: 17 }, title);
      for (const d of box.paths) svg(group, "path", { class: "wire", d });
      for (const child of box.children) this.drawBox(group, child);
      return;
    }
    const middle = { x: box.width / 2, "text-anchor": "middle" };
    frame.box = box;
    svg(group, "text", { ...middle, y: 16 }, title);
    notes.forEach((note, row) => svg(group, "text", { ...middle, y: 16 + LINE * (row + 1), class: "note" }, note));
    if (box.fedFromOutside) svg(group, "path", { class: "wire outer", d: "M12,-13V0" });
  }

  listen() {
    let drag = null;
    this.canvas.onpointerdown = (event) => (drag = { box: event.target.box, x: event.x, y: event.y, distance: 0 });
    this.canvas.onpointermove = (event) => {
      if (!drag || !event.buttons) return;
      const [dx, dy] = [event.x - drag.x, event.y - drag.y];
      Object.assign(drag, { x: event.x, y: event.y, distance: drag.distance + Math.hypot(dx, dy) });
      this.moveTo(this.x + dx, this.y + dy);
    };
    this.canvas.onpointerup = () => {
      if (drag?.box && drag.distance < 5) this.click(drag.box);
      drag = null;
    };
    this.canvas.onwheel = (event) => {
      event.preventDefault();
      const { left, top } = this.canvas.getBoundingClientRect();
      if (!event.ctrlKey && !event.metaKey) return this.moveTo(this.x - event.deltaX, this.y - event.deltaY);
      this.zoom(Math.exp(-Math.max(-25, Math.min(25, event.deltaY)) / 100), event.x - left, event.y - top);
    };
  }

  // A box that folds or unfolds keeps its title under the pointer.
  click(box) {
    if (box.children) {
      const before = this.place(box);
      setOpen(box, !box.open);
      this.draw();
      const after = this.place(box);
      this.moveTo(this.x + before.x - after.x, this.y + before.y - after.y);
    }
    if ("id" in box) choose(box, !box.children);
  }

  // The middle of a box's top edge, on the screen.
  place(box) {
    const sum = (axis) => [box, ...ancestors(box)].reduce((total, each) => total + each[axis], 0);
    return { x: this.x + (sum("x") + box.width / 2) * this.scale, y: this.y + sum("y") * this.scale };
  }

  reveal(box) {
    for (const each of ancestors(box)) setOpen(each, true);
    this.draw();
    this.scale = Math.max(this.scale, 0.8);
    const { x, y } = this.place(box);
    this.moveTo(this.x + this.canvas.clientWidth / 2 - x, this.y + this.canvas.clientHeight * 0.4 - y);
  }

  moveTo(x, y) {
    Object.assign(this, { x, y });
    this.canvas.firstElementChild.setAttribute("transform", `translate(${x},${y}) scale(${this.scale})`);
  }

  zoom(factor, x = this.canvas.clientWidth / 2, y = this.canvas.clientHeight / 2) {
    factor = Math.min(factor, 3 / this.scale);
    this.scale *= factor;
    this.moveTo(x + (this.x - x) * factor, y + (this.y - y) * factor);
  }

  fit(least = 0) {
    const box = this.root, { clientWidth, clientHeight } = this.canvas;
    this.scale = Math.max(least, Math.min(1, (clientWidth - 30) / box.width, (clientHeight - 30) / box.height));
    const isTooWide = box.width * this.scale > clientWidth;
    const { x } = this.place(isTooWide && box.open ? box.children[0] : box);
    this.moveTo(this.x + clientWidth / 2 - x, this.y + 15 - this.place(box).y);
  }

  zoomIn() { this.zoom(1.3); }
  zoomOut() { this.zoom(1 / 1.3); }
  unfoldAll() { this.setAllOpen(true); }
  foldAll() { this.setAllOpen(false); }

  setAllOpen(open) {
    for (const box of this.boxes) setOpen(box, open);
    setOpen(this.root, true);
    this.draw();
    this.fit(LEGIBLE / 2);
  }
}

// What is marked. A folded box shows the marks of what it holds.
const marks = { faulty: [], match: [], twin: [], chosen: [] };

function highlight() {
  for (const [name, boxes] of Object.entries(marks)) {
    for (const element of document.querySelectorAll(`.box.${name}`)) element.classList.remove(name);
    for (const box of boxes) [box, ...ancestors(box)].find((each) => each.element)?.element.classList.add(name);
  }
}

// The nodes of the other pane that come from the same node, or else from the same layer.
function twinsOf(box) {
  const others = panes.flatMap((pane) => (pane === box.pane ? [] : [...pane.byId.values()]));
  if (box.kind === "carried") return [];
  if (!("name" in box)) return others.filter((other) => other.kind === box.kind && other.label === box.label);
  const named = (name) => others.filter((other) => name && other.layer === name);
  const scope = box.layer.split("/")[0];
  const near = others.filter((other) => scope && other.layer?.split("/").includes(scope));
  // In a .tflite file, the op that gives an output has that output's name.
  let last = box;
  while (last.users.length === 1 && !named(last.layer).length) last = last.users[0];
  return [named(box.layer), near, last.kind === "output" ? named(last.label) : []].find((found) => found.length) ?? [];
}

function choose(box, followTwin = true) {
  marks.chosen = box ? [box] : [];
  marks.twin = box ? twinsOf(box) : [];
  details.hidden = !box;
  if (box) describe(box);
  if (followTwin) marks.twin[0]?.pane.reveal(marks.twin[0]);
  highlight();
}

function goTo(box) {
  choose(box);
  box.pane.reveal(box);
}

function describe(box) {
  function link(target, note) {
    const row = html(details, "p");
    Object.assign(html(row, "a", target.label), { href: "#", onclick: () => (goTo(target), false) });
    html(row, "code", note ?? target.name);
  }
  const entry = (text, note) => html(html(details, "p", text), "code", note);
  function part(title, items, show) {
    if (items.length) html(details, "h3", title);
    items.slice(0, MAX_LINKS).forEach((item) => show(item));
    if (items.length > MAX_LINKS) html(details, "p", `and ${items.length - MAX_LINKS} more`);
  }
  details.replaceChildren();
  Object.assign(html(details, "button", "×", "close"), { ariaLabel: "Close", onclick: () => choose(null) });
  html(details, "h2", box.label);
  html(details, "code", box.name);
  if (box.fault) html(details, "p", box.fault, "fault");
  part("Inputs", box.inputs, ({ maker, type, value }) => (maker ? link(maker, type) : entry(value, type)));
  part("Results", box.types, (type) => html(details, "code", type));
  part("Attributes", Object.entries(box.attrs ?? {}), ([name, value]) => entry(name, value));
  part("Used by", [...new Set(box.users)], link);
  part(`In the ${marks.twin[0]?.pane.title}`, marks.twin, link);
}

// Each word has to occur in the op, the name or a type. Enter steps through the matches.
let cursor = -1;
function find(step) {
  if (!step) {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const text = (box) => (box.text ??= [box.label, box.name, ...box.types].join(" ").toLowerCase());
    const nodes = words.length ? panes.flatMap((pane) => [...pane.byId.values()]) : [];
    marks.match = nodes.filter((box) => words.every((word) => text(box).includes(word)));
    cursor = -1;
    highlight();
  } else if (marks.match.length) {
    cursor = (Math.max(cursor, step < 0 ? 0 : -1) + step + marks.match.length) % marks.match.length;
    goTo(marks.match[cursor]);
  }
  const total = marks.match.length;
  const status = cursor < 0 ? `${total} found${total ? " · Enter goes there" : ""}` : `${cursor + 1} of ${total}`;
  document.getElementById("found").textContent = search.value.trim() && status;
}

search.oninput = () => find(0);
addEventListener("keydown", (event) => {
  if (event.key === "Enter" && event.target === search) find(event.shiftKey ? -1 : 1);
  if (event.key === "Escape") choose(null);
  if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.select();
  }
});

const given = JSON.parse(document.getElementById("data").textContent);
let panes = [];

// Both panes show one signature.
function show() {
  choose(null);
  for (const pane of panes) pane.section.remove();
  panes = given.map((data) => new Pane(data));
  marks.faulty = panes[0].boxes.filter((box) => box.fault);
  for (const pane of panes.filter((each) => each.boxes.length)) pane.start();
  find(0);
  if (marks.faulty.length) goTo(marks.faulty[0]);
}

document.title = `${given[0].name} · atoll`;
const keys = given.findLast((data) => !data.error).signatures.map((each) => each.label);
signature.append(...keys.map((key) => new Option(key, key)));
signature.hidden = keys.length < 2;
signature.onchange = show;
show();
