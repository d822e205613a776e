// The panel beside the graph: the whole model, a block, one box at every level, or what a search found.

const LEVELS = { graph: "Graph", quantized: "Quantized", dataflow: "Dataflow", tabla: "TABLA", simd: "SIMD" };
const KEYS = [
  ["/", "Search. Enter and Shift+Enter step through what is found."],
  ["p, g, t", "Go to this panel, the graph or the timeline. The arrow keys then move in it."],
  ["j, k", "Choose the next or the previous box."],
  ["f", "Fold or unfold the chosen block, or fold the one around the chosen box."],
  ["+, −, 0", "Zoom the graph or the timeline, or fit it."],
  ["Esc", "Come back to this summary."],
];

const FIRST_OF_GROUP = 3;

const nodesOf = (box) => sum(Object.values(box.nodes));

class Details {
  constructor(contents, outline, timeline, { goTo, toggle }) {
    Object.assign(this, { contents, outline, timeline, goTo, toggle });
    this.panel = byId("details");
  }

  fill(parts) {
    const hadFocus = this.panel.contains(document.activeElement);
    this.panel.replaceChildren(...parts.filter(Boolean));
    this.panel.scrollTop = 0;
    if (hadFocus) this.panel.focus();
  }

  show(item) {
    this.fill(item === null ? this.ofModel() : item.box ? this.ofBox(item) : this.ofBlock(item));
  }

  showFound(found) {
    this.fill([
      html("h2", {}, `${showCount(found.length)} found`),
      table("found", found, ({ item, cause }) => [this.link(item), cause]),
    ]);
  }

  link(item, text = item.name) {
    return html("button", { class: "link", click: () => this.goTo(item) }, wrapping(text));
  }

  // A report can name a layer that has no box.
  named({ name, box }) {
    return box === null
      ? [wrapping(name), html("span", { class: "faint" }, " (no box of its own)")]
      : this.link(this.outline.items[box], name);
  }

  heading(item) {
    const around = [];
    for (let block = item.parent; block.parent; block = block.parent) around.unshift(block);
    return html("div", {},
      html("h2", {}, wrapping(item.name), html("span", { class: "faint" }, kindOf(item))),
      around.length && html("p", { id: "around", class: "faint" },
        around.map((block, n) => [n ? " › " : "In ", this.link(block, block.label)])));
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

  contentsOf(items) {
    const summary = (item) => (item.box ? item.box.operator : counted(layersIn(item), "layer"));
    return table("", items, (item) => [this.link(item, item.label), summary(item)]);
  }

  culprit({ verdict, members, facts: pairs }) {
    return html("div", { class: "finding" },
      html("p", {}, html("b", {}, sentence(verdict))),
      lines(members, (member) => this.named(member)),
      facts(pairs));
  }

  errors() {
    const { summary, culprits, ranking: losses } = this.contents.findings;
    const entries = losses.map(({ layer, error, shown }) => [() => this.named(layer), error, shown]);
    return section("errors", "The debugger's report",
      html("p", {}, summary.join(" ")),
      lines(culprits, (each) => this.culprit(each)),
      entries.length
        ? [note("The error at the outputs when only this layer is converted:"), ranking(entries, "errors")]
        : note("With --rank, descant debug also measures each layer's error."));
  }

  quantization() {
    const { rows, note: remark } = this.contents.quantization;
    const floats = rows.filter(({ reason }) => reason !== null);
    const byReason = new Map(floats.map(({ reason }) => [reason, []]));
    for (const each of floats) byReason.get(each.reason).push(each);
    const order = ({ snr, shown }) => snr ?? (shown.startsWith("inf") ? Number.MAX_VALUE : -Number.MAX_VALUE);
    const measured = rows.filter(({ shown }) => shown).sort((a, b) => order(a) - order(b));
    const origin = this.contents.in_int8 ? "with the default options" : "when the model was saved";
    return section("quantization", "Quantization",
      html("p", {}, `${showCount(rows.length - floats.length)} of ${counted(rows.length, "node")} quantized, as the quantizer reported ${origin}. ${remark}`),
      measured.length && [
        note("The signal-to-noise ratio (SNR), worst first:"),
        table("ratios", measured, (each) => [this.named(each), each.shown]),
      ],
      lines([...byReason], ([reason, members]) => html("div", { class: "finding" },
        html("p", {}, `${showCount(members.length)} in float: ${reason}`),
        listed(html("div", {}), members, (each) => html("div", {}, this.named(each)), FIRST_OF_GROUP))));
  }

  ofModel() {
    const { title, boxes, absences, findings, quantization } = this.contents;
    const of = (kind) => this.outline.root.leaves.filter(({ box }) => box.kind === kind);
    const ports = (kind) => table("", of(kind), (item) => [this.link(item), item.box.results[0][1]]);
    const ranked = (amountOf) => ranking(of("layer")
      .map((item) => [() => this.link(item), amountOf(item), showCount(amountOf(item))])
      .filter(([, amount]) => amount).sort((a, b) => b[1] - a[1]));
    return [
      html("h2", {}, title, html("span", { class: "faint" }, counted(of("layer").length, "layer"))),
      note("Choose a layer to see it at every level. Drag to pan, and scroll to zoom."),
      findings && this.errors(),
      quantization && this.quantization(),
      this.timeline && section("schedule", "Schedule",
        facts(this.timeline.facts),
        note("The busy cycles of each layer, summed over the rows of the timeline:"),
        ranked(({ number }) => this.timeline.busy.get(number) ?? 0)),
      section("inputs", "Inputs", ports("input")),
      section("outline", "Layers", this.contentsOf(this.outline.root.children.filter(layersIn))),
      section("outputs", "Outputs", ports("output")),
      section("tabla", this.titleOf("tabla"), absences.tabla
        ? note(sentence(absences.tabla))
        : [
          html("p", {}, `${counted(sum(boxes.map(nodesOf)), "operation node")}, besides those of inputs and weights`),
          this.asWritten(boxes),
          ranked(({ box }) => nodesOf(box)),
        ]),
      section("keys", "Keys", facts(KEYS)),
    ];
  }

  ofBlock(block) {
    return [
      this.heading(block),
      html("p", {}, `${counted(layersIn(block), "layer")}. `,
        html("button", { class: "more", click: () => this.toggle(block) }, "Fold or unfold")),
      section("outline", "Holds", this.contentsOf(block.children)),
    ];
  }

  ofBox(item) {
    const { box, number } = item;
    const { items, readers, boxes } = this.outline;
    const taken = (source, result) => boxes[source].results.length > 1 && boxes[source].results[result][0];
    const edge = (other, name) => [this.link(items[other]), name && [" (result ", wrapping(name), ")"]];
    const sources = (reads) => lines(reads, ([source, result]) => edge(source, taken(source, result)));
    const tensors = (all) => lines(all, ([name, type]) => [wrapping(name), `: ${type}`]);
    const { findings } = this.contents;
    const culprits = findings?.culprits.filter(({ members }) => members.some((x) => x.box === number)) ?? [];
    return [
      this.heading(item),
      facts([
        box.kind === "layer" ? ["Results", tensors(box.results)] : ["Type", box.results[0][1]],
        ...box.facts,
        ...(box.precision?.facts ?? []),
        ["Reads", sources(box.reads)],
        ["On later turns", sources(box.next_turn)],
        ["Read by", lines(readers[number], ([reader, result]) => edge(reader, taken(number, result)))],
        ["Weights", tensors(box.weights)],
        ["Also stands for", lines(box.joined, wrapping)],
      ]),
      box.histogram && histogram(box.histogram),
      (culprits.length || findings?.facts[number])
        && section("errors", "Error", culprits.map((each) => this.culprit(each)), facts(findings.facts[number] ?? [])),
      this.timeline && this.inSchedule(number),
      ...Object.keys(box.levels).map((level) => section(`level-${level}`, this.titleOf(level), this.atLevel(box, level))),
    ];
  }

  inSchedule(number) {
    const { timeline } = this;
    const work = timeline.workOf(number);
    if (!work.length) return section("schedule", "Schedule", note("It has no instruction of its own: it needs none, or its work was merged into that of another layer."));
    const last = greatest(work.map(({ start, length }) => start + length - 1));
    const cycle = ({ start, track }) =>
      html("button", { class: "link", click: () => timeline.goToCycle(start, track) }, showCount(start));
    return section("schedule", "Schedule",
      html("p", {}, `${counted(work.length, "step")}, from cycle ${showCount(work[0].start)} to ${showCount(last)}`),
      table("steps", work, (step) => [cycle(step), step.track.name, timeline.describe(step.track, step.span)]));
  }

  atLevel(box, level) {
    const { absences, long_lists: longLists } = this.contents;
    if (absences[level]) return note(sentence(absences[level]));
    if (!box.levels[level]) return note("No op is left of it here: it was folded into another layer, or is not needed.");
    const { ops, constants } = box.levels[level];
    return [
      level === "tabla" && [
        html("p", {}, nodesOf(box) ? counted(nodesOf(box), "operation node") : "Only wiring, which takes no node"),
        (nodesOf(box) || box.written) && this.asWritten([box]),
        ranking(Object.entries(box.nodes).map(([kind, count]) => [() => kind, count, showCount(count)])),
      ],
      code(ops, longLists),
      constants.length && html("details", {}, html("summary", {}, counted(constants.length, "constant")), code(constants, longLists)),
    ];
  }
}
