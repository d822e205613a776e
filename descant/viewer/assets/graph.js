// The drawing of the graph, and the view onto it.

const MARGIN = 12;
const LEGIBLE_ZOOM = 0.8;
const LEAST_OUTLINE_ZOOM = 0.5;
const FAR_ZOOM = 0.3;
const PAN_STEP = 80;
const ZOOM_STEP = 1.3;

const ruler = document.createElement("canvas").getContext("2d");
const FAMILY = getComputedStyle(document.body).fontFamily;
const [NAME_FONT, SMALL_FONT] = [`700 12.5px ${FAMILY}`, `11px ${FAMILY}`];

function widthOf(text, font) {
  ruler.font = font;
  return ruler.measureText(text).width;
}

// Names differ most at their two ends. The panel and the tooltip have the whole text.
function shortened(text, font, room) {
  let shown = text;
  for (let kept = Math.min(text.length, 50); kept > 1 && widthOf(shown, font) > room; kept--) {
    shown = `${text.slice(0, kept >> 1)}…${text.slice((kept >> 1) - kept)}`;
  }
  return shown;
}

class Graph {
  constructor({ boxes, findings }, outline, choose) {
    Object.assign(this, { outline, choose, chosen: null, matches: null });
    this.frame = byId("graph");
    this.scene = byId("scene");
    const operators = new Set(boxes.filter((x) => x.kind === "layer").map((x) => x.operator));
    this.hues = new Map([...operators].map((operator, n) => [operator, PALETTE[n % PALETTE.length]]));
    this.errors = new Map(findings?.ranking.map(({ layer, error }) => [layer.box, error ?? Infinity]));
    this.worstError = greatest([...this.errors.values()].filter(Number.isFinite)) || 1;
    this.blame = new Map();
    for (const { kind, members } of [...(findings?.culprits ?? [])].reverse()) {
      for (const { box } of members) this.blame.set(box, kind === "layer" ? "culprit" : "suspect");
    }
    this.listen();
    this.draw();
    // A small model opens with all its layers, even if they do not all fit.
    if (boxes.length > MOST_SHOWN_WHOLE || this.zoomToFit() >= LEAST_OUTLINE_ZOOM) this.fit();
    if (this.zoomToFit() < LEAST_OUTLINE_ZOOM) this.showTop();
  }

  listen() {
    this.frame.addEventListener("click", (event) => {
      if (event.target === this.frame && !this.wasDragged) this.choose(null);
    });
    this.frame.addEventListener("pointerdown", () => (this.wasDragged = false));
    const pan = (dx, dy) => this.place(this.x + dx, this.y + dy, this.zoom);
    onDrag(this.frame, (dx, dy) => {
      this.wasDragged = true;
      pan(dx, dy);
    });
    onZoom(this.frame, (factor, x, y) => this.zoomBy(factor, x, y));
    const [zoomIn, zoomOut] = [() => this.zoomBy(ZOOM_STEP), () => this.zoomBy(1 / ZOOM_STEP)];
    onKeys(this.frame.parentNode, {
      ArrowLeft: () => pan(PAN_STEP, 0),
      ArrowRight: () => pan(-PAN_STEP, 0),
      ArrowUp: () => pan(0, PAN_STEP),
      ArrowDown: () => pan(0, -PAN_STEP),
      "+": zoomIn, "=": zoomIn, "-": zoomOut, 0: () => this.fit(),
    });
    byId("zoom-in").addEventListener("click", zoomIn);
    byId("zoom-out").addEventListener("click", zoomOut);
    byId("fit").addEventListener("click", () => this.fit());
  }

  draw() {
    this.edges = layOut(this.outline);
    this.drawn = new Map();
    this.scene.replaceChildren(this.drawInside(this.outline.root, 0, 0));
    this.scene.append(this.drawEdges(), (this.highlight = svg("g", {})));
    this.mark();
  }

  drawInside(block, left, top) {
    Object.assign(block, { left, top });
    return svg("g", {}, block.children.map((item) => {
      Object.assign(item, { left: left + item.cell.x - item.width / 2, top: top + item.cell.top });
      this.drawn.set(item, item.isOpen ? this.drawOpen(item) : this.drawBox(item));
      return [this.drawn.get(item), item.isOpen && this.drawInside(item, item.left, item.top)];
    }));
  }

  drawItem(item, kinds, ...children) {
    const click = ({ target }) => (target.closest(".toggle") ? this.toggle(item) : this.choose(item));
    return svg("g", {
      class: kinds.filter(Boolean).join(" "),
      "data-name": item.name,
      style: item.box?.kind === "layer" ? `--hue: ${this.hues.get(item.box.operator)}` : "",
      transform: `translate(${item.left} ${item.top})`,
      click,
      dblclick: ({ target }) => item.box || target.closest(".toggle") || this.toggle(item),
    },
    svg("title", {}, [`${item.name} (${kindOf(item)})`, item.box?.precision?.label].filter(Boolean).join("\n")),
    svg("rect", { class: "frame", width: item.width, height: item.height, rx: 7 }),
    children,
    !item.box && svg("g", { class: "toggle", transform: `translate(${item.width - 26} 6)` },
      svg("rect", { width: 20, height: 20, rx: 4 }),
      svg("text", { x: 10, y: 15 }, item.isOpen ? "−" : "+")));
  }

  drawOpen(item) {
    return this.drawItem(item, ["block", "open", item.kind === "region" && "region"],
      svg("text", { class: "name", x: 10, y: 20 }, shortened(item.label, NAME_FONT, item.width / 2 - 16)));
  }

  drawBox(item) {
    const { box, leaves, width, height } = item;
    const room = width - 24;
    const results = box?.results ?? [];
    const summary = results.length === 1 ? results[0][1] : counted(results.length, "result");
    const type = shortened(box ? summary : counted(layersIn(item) || leaves.length, layersIn(item) ? "layer" : "value"), SMALL_FONT, room);
    // The operator goes beside the name or the type, whichever leaves it more room.
    const beside = [box ? room - widthOf(item.label, NAME_FONT) : 0, room - widthOf(type, SMALL_FONT)];
    const plain = kindOf(item).replace(/^(graph|dataflow|tabla|simd|quant)\./, "");
    const operatorRow = beside[0] - 8 >= Math.min(widthOf(plain, SMALL_FONT), beside[1] - 8) ? 0 : 1;
    const rows = box?.precision ? [17, 31, 45] : [23, 41];
    const blames = new Set(leaves.map(({ number }) => this.blame.get(number)));
    const error = greatest(leaves.map(({ number }) => this.errors.get(number) ?? 0));
    const text = (kind, y, words, font, space = room) => svg("text", { class: kind, x: 15, y }, shortened(words, font, space));
    return this.drawItem(item, [box ? `box ${box.kind}` : "block closed", ["culprit", "suspect"].find((x) => blames.has(x))],
      box?.kind === "layer" && svg("rect", { class: "stripe", x: 5, y: 8, width: 3, height: height - 16, rx: 1.5 }),
      text("name", rows[0], item.label, NAME_FONT, box ? room : room - 22),
      svg("text", { class: "operator", x: width - 9, y: rows[operatorRow] }, shortened(plain, SMALL_FONT, beside[operatorRow] - 8)),
      text("type", rows[1], type, SMALL_FONT),
      box?.precision && text(box.precision.is_float ? "float" : "scale", rows[2], box.precision.label, SMALL_FONT),
      error && svg("rect", {
        class: "error", x: 15, y: height - 5, height: 3, rx: 1.5,
        width: room * Math.min(error / this.worstError, 1),
      }));
  }

  drawStep(step, kind, skipped) {
    const { d, ...rest } = pathOf(step, skipped);
    const isLast = step.end !== EXIT && !step.end.isOpen;
    const transform = `translate(${step.block.left} ${step.block.top})`;
    return { ...rest, path: svg("path", { class: `${kind}${isLast ? " last" : ""}`, d, transform }) };
  }

  drawEdges() {
    // Each stretch of a net is drawn once, however many edges share it.
    const passed = new Map();
    const labels = new Map();
    return svg("g", {}, this.edges.flatMap(({ target, results, steps }) => steps.map((step) => {
      const made = this.drawStep(step, "edge", passed.get(step.net));
      passed.set(step.net, Math.max(made.passed, passed.get(step.net) ?? 0));
      if (step.end !== target || !results.size) return made.path;
      const names = [...results].join(", ");
      // Several labels on one box go to both sides of their edges.
      labels.set(target, (labels.get(target) ?? 0) + 1);
      const side = labels.get(target) % 2 ? 1 : -1;
      return [made.path, svg("text", {
        class: "result", "data-reader": target.name, "text-anchor": side > 0 ? "start" : "end",
        x: step.block.left + made.last.x + 7 * side, y: target.top - 4,
      }, svg("title", {}, names), shortened(names, SMALL_FONT, BOX_WIDTH / 2))];
    })));
  }

  mark() {
    const chosen = this.chosen && this.outline.shownAs(this.chosen);
    const matches = new Set(this.matches?.map((item) => this.outline.shownAs(item)));
    this.frame.classList.toggle("searching", this.matches !== null);
    for (const [item, element] of this.drawn) {
      element.classList.toggle("chosen", item === chosen);
      element.classList.toggle("match", matches.has(item));
    }
    const own = this.edges.filter(({ source, target }) => source === chosen || target === chosen);
    this.highlight.replaceChildren(svg("g", {},
      own.map(({ steps }) => steps.map((step) => this.drawStep(step, "edge lit").path))));
  }

  markChosen(item) {
    this.chosen = item;
    this.mark();
  }

  markMatches(items) {
    this.matches = items;
    this.mark();
  }

  // The block's top stays where it is, so that it is not lost from sight.
  toggle(block) {
    const middle = () => block.left + block.width / 2;
    this.reveal(block);
    const [x, y] = [middle(), block.top];
    block.isOpen = !block.isOpen;
    this.draw();
    this.place(this.x + (x - middle()) * this.zoom, this.y + (y - block.top) * this.zoom, this.zoom);
    this.reveal(block);
  }

  place(x, y, zoom) {
    Object.assign(this, { x, y, zoom });
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${zoom})`);
    this.frame.classList.toggle("far", zoom < FAR_ZOOM);
  }

  zoomBy(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const zoom = clamp(this.zoom * factor, Math.min(this.zoom, 0.02), 4);
    const ratio = zoom / this.zoom;
    this.place(x - (x - this.x) * ratio, y - (y - this.y) * ratio, zoom);
  }

  zoomToFit() {
    const { width, height } = this.outline.root;
    const { clientWidth, clientHeight } = this.frame;
    return clamp(Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height), 1e-4, 1.15);
  }

  // Blocks are folded until the whole model can be read.
  fit() {
    for (let most = MOST_IN_OUTLINE; most > 0 && this.zoomToFit() < LEAST_OUTLINE_ZOOM; most -= 6) {
      this.outline.foldTo(most);
      this.draw();
    }
    const { width, height } = this.outline.root;
    this.centre(width / 2, height / 2, this.zoomToFit());
  }

  showTop() {
    const first = this.outline.root.children.find(({ cell }) => cell.row === 1);
    this.centre(first ? first.left + first.width / 2 : 0, this.frame.clientHeight / 2 / LEGIBLE_ZOOM, LEGIBLE_ZOOM);
  }

  centre(x, y, zoom) {
    this.place(this.frame.clientWidth / 2 - x * zoom, this.frame.clientHeight / 2 - y * zoom, zoom);
  }

  // The view moves only if the item cannot be read where it is.
  reveal(item) {
    const isRedrawn = this.outline.uncover(item);
    if (isRedrawn) this.draw();
    const middle = item.left + item.width / 2;
    const [x, y] = [this.x + middle * this.zoom, this.y + item.top * this.zoom];
    const [half, height] = [(BOX_WIDTH / 2) * this.zoom, BOX_HEIGHT * this.zoom];
    const isInSight = x >= half && x + half <= this.frame.clientWidth && y >= 0 && y + height <= this.frame.clientHeight;
    if (isInSight && !isRedrawn && this.zoom >= LEAST_OUTLINE_ZOOM) return;
    this.centre(middle, item.top + BOX_HEIGHT / 2, Math.max(this.zoom, LEGIBLE_ZOOM));
  }
}
