// The panel beside the graph: the whole model, or one box at every level.

const LEVELS = { graph: "Graph", quantized: "Quantized", dataflow: "Dataflow", tabla: "TABLA", simd: "SIMD" };
const MOST_RANKED = 15;
const MOST_LINKS = 40;

const nodesOf = (box) => sum(Object.values(box.nodes));
const counted = (count, noun) => `${showCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const note = (text) => html("p", { class: "faint" }, text);
const sentence = (text) => text[0].toUpperCase() + text.slice(1);
const firstOf = (items, show) => [
  ...items.slice(0, MOST_LINKS).map(show),
  ...(items.length > MOST_LINKS ? [note(`… and ${showCount(items.length - MOST_LINKS)} more`)] : []),
];
const section = (id, title, ...children) => html("section", { id }, html("h3", {}, title), ...children);
const row = (...cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)));
const facts = (pairs) =>
  html("table", {}, pairs.filter(([, value]) => value?.length).map((pair) => row(...pair)));

// Each entry is a label, an amount and the amount as text. An amount of null is off the scale.
function ranking(entries, kind = "") {
  const most = greatest(entries.map(([, amount]) => amount ?? 0)) || 1;
  const bar = (amount) => html("div", { class: "bar", style: `width: ${(100 * (amount ?? most)) / most}%` });
  return html("table", { class: `ranking ${kind}` },
    entries.map(([label, amount, text]) => row(label, text, bar(amount))));
}

function code(lines) {
  const marked = (line) =>
    line.split(/(?<== )([a-z]+\.\w+)/).map((part, n) => (n % 2 ? html("b", {}, part) : part));
  return html("div", { class: "code" }, lines.map((line) => html("div", {}, marked(line))));
}

function histogram({ low, high, counts }) {
  // On a linear scale, the zeros of a relu would hide all else.
  const heights = counts.map(Math.sqrt);
  const most = greatest(heights) || 1;
  const bars = heights.map((height, x) =>
    svg("rect", { x, y: most - height, width: 0.86, height },
      svg("title", {}, showCount(counts[x]))));
  return section("histogram", "Histogram",
    svg("svg", { class: "histogram", viewBox: `0 0 ${counts.length} ${most}`, preserveAspectRatio: "none" }, bars),
    html("div", { class: "range faint" },
      [showNumber(low), `${showCount(Math.round(sum(counts)))} values, on a square-root scale`, showNumber(high)]
        .map((text) => html("span", {}, text))));
}

class Details {
  constructor(contents, timeline, goTo) {
    Object.assign(this, { contents, timeline, goTo });
  }

  show(number) {
    const parts = number === null ? this.ofModel() : this.ofBox(number);
    byId("details").replaceChildren(...parts.filter(Boolean));
    byId("details").scrollTop = 0;
  }

  link(box, kind = "") {
    const click = () => this.goTo(this.contents.boxes.indexOf(box));
    return html("button", { class: kind, title: box.name, click }, box.name);
  }

  titleOf(level) {
    const isBelow = level === "dataflow" || level === "tabla";
    return LEVELS[level] + (isBelow && this.contents.in_int8 ? ", of the int8 model" : "");
  }

  // The shapes give one count. The graph that is written can have another.
  asWritten(boxes) {
    if (boxes.some((box) => box.written === null)) {
      return note("This is counted from the shapes. descant compile also drops the nodes that are not needed.");
    }
    const written = sum(boxes.map((box) => box.written));
    return written !== sum(boxes.map(nodesOf))
      && html("p", {}, `descant compile writes ${showCount(written)}, once it has simplified the graph and given it its results.`);
  }

  inSchedule(number) {
    const { instructions, pes, first, last } = this.timeline.workOf(number);
    return section("schedule", "Schedule", instructions
      ? html("p", {}, `${counted(instructions, "instruction")} on ${counted(pes, "PE")}, from cycle ${showCount(first)} to ${showCount(last)}`)
      : note("It has no instruction of its own."));
  }

  ofModel() {
    const { title, boxes, absences, verdict } = this.contents;
    const layers = boxes.filter((box) => box.kind === "layer");
    const ports = (kind) => html("table", {},
      firstOf(boxes.filter((box) => box.kind === kind), (box) => row(this.link(box), box.type)));
    const largest = layers.filter(nodesOf).sort((a, b) => nodesOf(b) - nodesOf(a));
    const errorOf = (box) => box.findings.error ?? Number.MAX_VALUE;
    const worst = boxes.filter((box) => box.findings).sort((a, b) => errorOf(b) - errorOf(a));
    const errorRow = (box) => {
      const { error } = box.findings;
      return [this.link(box), error, error === null ? "no figure" : showNumber(error)];
    };
    return [
      html("h2", {}, title, html("span", { class: "faint" }, counted(layers.length, "layer"))),
      note("Choose a layer to see it at every level. Drag to pan, and scroll to zoom."),
      section("inputs", "Inputs", ports("input")),
      section("outputs", "Outputs", ports("output")),
      verdict && section("errors", "Error by layer", html("p", {}, verdict),
        note("A report does not record the weights, so it is matched to the model by names, operators and sizes."),
        worst.length
          ? ranking(worst.slice(0, MOST_RANKED).map(errorRow), "errors")
          : note("The report names no layer. With --rank, descant debug measures them all.")),
      section("tabla", this.titleOf("tabla"), absences.tabla
        ? note(sentence(absences.tabla))
        : [
          html("p", {}, `${counted(sum(layers.map(nodesOf)), "operation node")}, besides those of inputs and weights`),
          this.asWritten(boxes),
          ranking(largest.slice(0, MOST_RANKED).map((box) => [this.link(box), nodesOf(box), showCount(nodesOf(box))])),
        ]),
    ];
  }

  ofBox(number) {
    const { boxes } = this.contents;
    const box = boxes[number];
    const links = (others) => firstOf(others, (other) => this.link(other, "link"));
    const results = Object.entries(box.tensors);
    return [
      html("h2", {}, box.name, html("span", { class: "faint" }, box.operator)),
      facts([
        ["Type", box.type],
        ["Quantized as", box.scale],
        ["Results", results.length > 1
          ? firstOf(results, ([name, type]) => html("div", {}, `${name}: ${type}`))
          : Object.keys(box.tensors).filter((name) => name !== box.name)],
        ["Reads", links(box.reads.map((n) => boxes[n]))],
        ["Read by", links(boxes.filter((other) => other.reads.includes(number)))],
      ]),
      box.histogram && histogram(box.histogram),
      box.findings && section("errors", "Error", facts(box.findings.facts)),
      this.timeline && this.inSchedule(number),
      ...Object.keys(box.levels).map((level) => section(`level-${level}`, this.titleOf(level), this.atLevel(box, level))),
    ];
  }

  atLevel(box, level) {
    const absence = this.contents.absences[level];
    if (absence) return note(sentence(absence));
    if (!box.levels[level].length) return note("No op is left of it here: it was folded into another layer, or is not needed.");
    if (level !== "tabla") return code(box.levels[level]);
    return [
      html("p", {}, nodesOf(box) ? counted(nodesOf(box), "operation node") : "Only wiring, which takes no node"),
      (nodesOf(box) || box.written) && this.asWritten([box]),
      ranking(Object.entries(box.nodes).map(([kind, count]) => [kind, count, showCount(count)])),
      code(box.levels[level]),
    ];
  }
}
