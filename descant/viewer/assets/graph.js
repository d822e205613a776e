// The drawing of the graph, and the view onto it.

const MARGIN = 28;
const LEAST_LEGIBLE_ZOOM = 0.7;
const LEAST_OPENING_ZOOM = 0.28;

const ruler = document.createElement("canvas").getContext("2d");
const FAMILY = getComputedStyle(document.body).fontFamily;
const [NAME_FONT, SMALL_FONT] = [`700 12.5px ${FAMILY}`, `11px ${FAMILY}`];

function widthOf(text, font) {
  ruler.font = font;
  return ruler.measureText(text).width;
}

// The end of a long name tells most: `/encoder/layer.3/attention/MatMul`.
const keepEnd = (text, length) => `…${text.slice(-length)}`;
const keepStart = (text, length) => `${text.slice(0, length)}…`;

function shortened(text, font, room, keep) {
  let shown = text;
  for (let length = Math.min(text.length, 60); length > 0 && widthOf(shown, font) > room; length--) {
    shown = keep(text, length);
  }
  return shown;
}

class Graph {
  constructor(contents, choose) {
    this.contents = contents;
    this.frame = byId("graph");
    this.scene = byId("scene");
    this.operators = [...new Set(contents.boxes.filter((x) => x.kind === "layer").map((x) => x.operator))];
    this.worstError = greatest(contents.boxes.map((box) => box.findings?.error ?? 0));
    this.edges = contents.edges.map((edge) => this.drawEdge(...edge));
    this.boxes = contents.boxes.map((box, number) => this.drawBox(box, () => choose(number)));
    for (const each of [...this.edges, ...this.boxes]) this.scene.append(each);

    this.frame.addEventListener("click", (event) => {
      if (event.target === this.frame && !this.wasDragged) choose(null);
    });
    this.frame.addEventListener("pointerdown", () => (this.wasDragged = false));
    onDrag(this.frame, (dx, dy) => {
      this.wasDragged = true;
      this.place(this.x + dx, this.y + dy, this.zoom);
    });
    onZoom(this.frame, (factor, x, y) => this.zoomBy(factor, x, y));
    this.fit(LEAST_OPENING_ZOOM);
  }

  drawBox(box, choose) {
    const [width, height] = this.contents.size;
    const [x, y] = box.centre;
    const room = width - 24;
    const type = shortened(box.type, SMALL_FONT, room, keepStart);
    // The operator goes beside the name or the type, whichever leaves it more room.
    const beside = [room - widthOf(box.name, NAME_FONT), room - widthOf(type, SMALL_FONT)];
    const plain = box.operator.replace(/^(graph|dataflow|tabla|simd|quant)\./, "");
    const operatorRow = beside[0] - 8 >= Math.min(widthOf(plain, SMALL_FONT), beside[1] - 8) ? 0 : 1;
    const operator = shortened(plain, SMALL_FONT, beside[operatorRow] - 8, keepStart);
    const rows = box.scale ? [18, 33, 47] : [25, 43];
    const error = box.findings?.error;
    const hue = PALETTE[this.operators.indexOf(box.operator) % PALETTE.length];
    return svg(
      "g",
      {
        class: `box ${box.kind}${box.findings?.is_culprit ? " culprit" : ""}`,
        style: box.kind === "layer" ? `--hue: ${hue}` : "",
        transform: `translate(${x - width / 2} ${y - height / 2})`,
        tabindex: 0,
        role: "button",
        click: choose,
        keydown: (event) => event.key === "Enter" && choose(),
      },
      svg("title", {}, `${box.name} (${box.operator})`),
      svg("rect", { class: "frame", width, height, rx: 7 }),
      box.kind === "layer" && svg("rect", { class: "stripe", x: 5, y: 8, width: 3, height: height - 16, rx: 1.5 }),
      svg("text", { class: "name", x: 15, y: rows[0] }, shortened(box.name, NAME_FONT, room, keepEnd)),
      svg("text", { class: "operator", x: width - 9, y: rows[operatorRow] }, operator),
      svg("text", { class: "type", x: 15, y: rows[1] }, type),
      box.scale && svg("text", { class: "scale", x: 15, y: rows[2] }, shortened(box.scale, SMALL_FONT, room, keepStart)),
      error && svg("rect", {
        class: "error", x: 15, y: height - 5, height: 3, rx: 1.5,
        width: (room * error) / this.worstError,
      }),
    );
  }

  drawEdge(source, target, bends) {
    const [width, height] = this.contents.size;
    const [from, to] = [source, target].map((number) => this.contents.boxes[number].centre);
    // An edge meets a box on the side that it comes from, so that several stay apart.
    const leaning = ([x, y], [towards]) => [x + clamp((towards - x) / 6, -width / 3, width / 3), y];
    const points = [leaning(from, bends[0] ?? to), ...bends, leaning(to, bends.at(-1) ?? from)];
    const steps = points.slice(1).map(([x, y], n) => {
      const [lastX, lastY] = points[n];
      const middle = (lastY + y) / 2;
      return `V${lastY + height / 2}C${lastX} ${middle} ${x} ${middle - 4} ${x} ${y - height / 2 - 6}v6`;
    });
    return svg("path", { class: "edge", d: `M${points[0][0]} ${from[1] + height / 2}${steps.join("")}` });
  }

  place(x, y, zoom) {
    Object.assign(this, { x, y, zoom });
    this.scene.setAttribute("transform", `translate(${x} ${y}) scale(${zoom})`);
  }

  zoomBy(factor, x = this.frame.clientWidth / 2, y = this.frame.clientHeight / 2) {
    const zoom = clamp(this.zoom * factor, Math.min(this.zoom, 0.02), 4);
    const ratio = zoom / this.zoom;
    this.place(x - (x - this.x) * ratio, y - (y - this.y) * ratio, zoom);
  }

  // A graph that would be too small to read is shown from its top instead.
  fit(leastZoom = 0) {
    const { x, y, width, height } = this.scene.getBBox();
    const { clientWidth, clientHeight } = this.frame;
    const whole = Math.min((clientWidth - 2 * MARGIN) / width, (clientHeight - 2 * MARGIN) / height);
    const zoom = whole < leastZoom ? LEAST_LEGIBLE_ZOOM : Math.min(whole, 1.15);
    const top = this.contents.boxes.find((box) => box.centre[1] === 0);
    const half = Math.min(width, (clientWidth - 2 * MARGIN) / zoom) / 2;
    const middle = clamp(top?.centre[0] ?? 0, x + half, x + width - half);
    const above = Math.max(MARGIN, (clientHeight - height * zoom) / 2);
    this.place(clientWidth / 2 - middle * zoom, above - y * zoom, zoom);
  }

  reveal(number) {
    const [x, y] = this.contents.boxes[number].centre;
    const zoom = Math.max(this.zoom, LEAST_LEGIBLE_ZOOM);
    this.place(this.frame.clientWidth / 2 - x * zoom, this.frame.clientHeight / 2 - y * zoom, zoom);
  }

  markChosen(number) {
    this.boxes.forEach((box, n) => box.classList.toggle("chosen", n === number));
    this.contents.edges.forEach(([source, target], n) =>
      this.edges[n].classList.toggle("chosen", source === number || target === number));
  }

  markMatches(numbers) {
    const matches = new Set(numbers);
    this.frame.classList.toggle("searching", numbers !== null);
    this.boxes.forEach((box, n) => box.classList.toggle("match", matches.has(n)));
  }
}
