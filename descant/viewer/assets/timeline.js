// A row for each part of the machine: its spans against cycles, and in words what it does in one cycle.
// The spans are on canvases, since there can be millions.

const FEWEST_CYCLES = 8;
const TICK_ROOM = 70;
const DIMMED = 0.16;

// The first span that has not ended by this cycle.
function spanFrom({ starts, lengths }, cycle) {
  let [low, high] = [0, starts.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (starts[middle] + lengths[middle] <= cycle) low = middle + 1;
    else high = middle;
  }
  return low;
}

function penFor(canvas) {
  Object.assign(canvas, { width: canvas.clientWidth * devicePixelRatio, height: canvas.clientHeight * devicePixelRatio });
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  return pen;
}

class Timeline {
  constructor(timeline, outline, goTo) {
    Object.assign(this, timeline, { outline, goTo, first: 0, shown: timeline.cycles, cycle: 0, chosen: null });
    this.footer = byId("timeline");
    this.footer.hidden = false;
    this.axis = byId("axis");
    this.colours = this.actions.map((name, n) => (name === "wait" ? "#8888" : PALETTE[n % PALETTE.length]));
    this.busy = new Map();
    for (const { boxes, lengths } of this.tracks) boxes.forEach((box, n) => this.busy.set(box, (this.busy.get(box) ?? 0) + lengths[n]));
    filled(byId("legend"), {}, this.actions.map((name, n) =>
      html("span", {}, html("i", { style: `background: ${this.colours[n]}` }), name)));
    byId("cycle").max = this.cycles - 1;
    byId("cycles").textContent = `of ${showCount(this.cycles)}`;
    filled(byId("tracks"), {}, this.tracks.map((track) => this.rowOf(track)));
    this.listen();
    this.goToCycle(0);
  }

  rowOf(track) {
    const working = sum(track.lengths.filter((_, n) => this.actions[track.actions[n]] !== "wait"));
    track.canvas = html("canvas", {});
    track.words = html("div", { class: "words" });
    this.listenTo(track.canvas, track);
    return (track.row = html("div", { class: "track", "data-name": track.name },
      html("div", {}, track.name),
      html("div", { class: "faint", title: "The share of cycles in which it is busy" }, `${Math.round((100 * working) / this.cycles)}%`),
      track.canvas, track.words));
  }

  listenTo(canvas, track) {
    canvas.addEventListener("pointerdown", () => (this.wasDragged = false));
    onDrag(canvas, (dx) => {
      this.wasDragged = true;
      this.look(this.first - dx / this.pixelsPerCycle, this.shown);
    });
    canvas.addEventListener("click", ({ offsetX }) => {
      if (this.wasDragged) return;
      // A pixel may stand for many cycles, and is painted if any of them is busy.
      const [cycle, end] = [offsetX, offsetX + 1].map((x) => Math.floor(this.cycleAt(x)));
      const span = track && spanFrom(track, cycle);
      const isHit = track && track.starts[span] < Math.max(end, cycle + 1);
      this.goToCycle(isHit ? Math.max(cycle, track.starts[span]) : cycle);
      if (isHit && track.boxes[span] >= 0) this.goTo(this.outline.items[track.boxes[span]]);
    });
    // The plain wheel scrolls through the rows.
    onZoom(canvas, (factor, x) => this.zoomBy(factor, this.cycleAt(x)), (event) => event.ctrlKey || event.metaKey);
  }

  listen() {
    const step = (by) => (event) => this.goToCycle(event.shiftKey ? this.nextChange(by) : this.cycle + by);
    const zoom = (factor) => () => this.zoomBy(factor, this.cycle + 0.5);
    const controls = { earlier: step(-1), later: step(1), closer: zoom(2), further: zoom(0.5) };
    for (const [id, click] of Object.entries(controls)) byId(id).addEventListener("click", click);
    onKeys(this.footer, {
      ArrowLeft: step(-1), ArrowRight: step(1), "+": zoom(2), "=": zoom(2), "-": zoom(0.5),
      0: () => this.look(0, this.cycles),
    });
    byId("cycle").addEventListener("input", ({ target }) => target.value && this.goToCycle(Math.floor(target.valueAsNumber)));
    byId("only-busy").addEventListener("change", () => this.goToCycle(this.cycle));
    byId("enlarged").addEventListener("change", ({ target }) => this.footer.classList.toggle("enlarged", target.checked));
    this.listenTo(this.axis, null);
    new ResizeObserver(() => this.draw()).observe(this.axis);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  get pixelsPerCycle() {
    return this.axis.clientWidth / this.shown;
  }

  cycleAt(x) {
    return this.first + x / this.pixelsPerCycle;
  }

  // The nearest cycle, before or after this one, in which some span starts.
  nextChange(by) {
    const starts = this.tracks.flatMap((track) => {
      const span = spanFrom(track, this.cycle);
      return track.starts.slice(Math.max(span - 1, 0), span + 2).filter((start) => (start - this.cycle) * by > 0);
    });
    return starts.length ? by * Math.min(...starts.map((start) => start * by)) : this.cycle;
  }

  describe(track, span) {
    return [html("b", {}, this.actions[track.actions[span]]), " ", track.details[span].map((n) => this.texts[n]).join(" ")];
  }

  goToCycle(wanted, shownTrack) {
    const cycle = (this.cycle = clamp(wanted, 0, this.cycles - 1));
    byId("cycle").value = cycle;
    for (const track of this.tracks) {
      const span = spanFrom(track, cycle);
      const isBusy = track.starts[span] <= cycle;
      const item = isBusy && this.outline.items[track.boxes[span]];
      track.row.hidden = !isBusy && byId("only-busy").checked;
      if (track.words.contains(document.activeElement)) byId("tracks").focus();
      track.words.replaceChildren(isBusy
        ? html("span", {}, this.describe(track, span),
          item && [", for ", html("button", { class: "link", click: () => this.goTo(item) }, wrapping(item.name))])
        : html("span", { class: "faint" }, "idle"));
    }
    const isInSight = cycle >= this.first && cycle + 1 <= this.first + this.shown;
    this.look(isInSight ? this.first : cycle - this.shown / 2, this.shown);
    shownTrack?.row.scrollIntoView({ block: "center" });
  }

  zoomBy(factor, cycle) {
    const shown = clamp(this.shown / factor, Math.min(FEWEST_CYCLES, this.cycles), this.cycles);
    this.look(cycle - ((cycle - this.first) * shown) / this.shown, shown);
  }

  look(first, shown) {
    Object.assign(this, { first: clamp(first, 0, this.cycles - shown), shown });
    this.draw();
  }

  markChosen(item) {
    this.chosen = item && new Set(item.leaves.map(({ number }) => number));
    this.draw();
  }

  workOf(number) {
    const work = [];
    for (const track of this.tracks) {
      track.boxes.forEach((box, span) => {
        if (box === number) work.push({ track, span, start: track.starts[span], length: track.lengths[span] });
      });
    }
    return work.sort((a, b) => a.start - b.start);
  }

  draw() {
    const { pixelsPerCycle } = this;
    const width = this.axis.clientWidth;
    if (!width) return;
    const style = getComputedStyle(this.axis);
    const [faint, ink] = ["--faint", "--ink"].map((name) => style.getPropertyValue(name));
    const xOf = (cycle) => (cycle - this.first) * pixelsPerCycle;

    const axis = Object.assign(penFor(this.axis), { font: "10px sans-serif", fillStyle: faint });
    const power = 10 ** Math.max(0, Math.floor(Math.log10(TICK_ROOM / pixelsPerCycle)));
    const step = power * [1, 2, 5, 10].find((times) => times * power * pixelsPerCycle >= TICK_ROOM);
    for (let cycle = Math.ceil(this.first / step) * step; xOf(cycle) < width; cycle += step) {
      axis.fillRect(xOf(cycle), 4, 1, 14);
      axis.fillText(showCount(cycle), xOf(cycle) + 4, 13);
    }

    const gap = pixelsPerCycle > 4 ? 1 : 0;
    const paint = (pen, track, only) => {
      const { starts, lengths, actions, boxes } = track;
      let painted = 0;
      for (let n = spanFrom(track, this.first); n < starts.length && painted < width; n++) {
        const [left, right] = [Math.max(xOf(starts[n]), painted), xOf(starts[n] + lengths[n])];
        if (right <= painted || (only && !only.has(boxes[n]))) continue;
        painted = Math.max(right, left + 1);
        pen.fillStyle = this.colours[actions[n]];
        pen.fillRect(left, 2, painted - left - gap, 14);
      }
    };
    for (const track of this.tracks.filter(({ row }) => !row.hidden)) {
      const pen = penFor(track.canvas);
      if (this.chosen) {
        pen.globalAlpha = DIMMED;
        paint(pen, track, null);
        pen.globalAlpha = 1;
      }
      paint(pen, track, this.chosen);
      pen.fillStyle = ink;
      pen.fillRect(Math.floor(xOf(this.cycle + 0.5)), 0, 1, 18);
    }
  }
}
