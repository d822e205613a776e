// The PEs and buses against cycles. It is a canvas, since there can be millions of spans.

const LABEL_WIDTH = 76;
const AXIS_HEIGHT = 18;
const LINE_HEIGHT = 12;
const FEWEST_CYCLES = 8;
const DIMMED = 0.16;

class Timeline {
  constructor({ boxes, timeline: { cycles, actions, tracks } }, goTo) {
    Object.assign(this, { boxes, cycles, actions, tracks, first: 0, shown: cycles, chosen: null });
    byId("timeline").hidden = false;
    this.canvas = byId("timeline").querySelector("canvas");
    this.trackHeight = clamp(Math.floor((0.38 * innerHeight) / tracks.length), 4, LINE_HEIGHT + 2);
    this.canvas.style.height = `${AXIS_HEIGHT + tracks.length * this.trackHeight + 6}px`;
    this.colours = actions.map((_, n) => PALETTE[n % PALETTE.length]);
    byId("legend").append(...actions.map((name, n) =>
      html("span", {}, html("i", { style: `background: ${this.colours[n]}` }), name)));
    this.point(null);

    this.canvas.addEventListener("pointerdown", () => (this.wasDragged = false));
    onDrag(this.canvas, (dx) => {
      this.wasDragged = true;
      this.look(this.first - dx / this.pixelsPerCycle, this.shown);
    });
    this.canvas.addEventListener("click", (event) => {
      const { track, span } = this.under(event) ?? {};
      if (!this.wasDragged && track?.boxes[span] >= 0) goTo(track.boxes[span]);
    });
    // The plain wheel scrolls through the tracks.
    onZoom(this.canvas, (factor, x) => {
      const shown = clamp(this.shown / factor, Math.min(FEWEST_CYCLES, cycles), cycles);
      this.look(this.cycleAt(x) - ((this.cycleAt(x) - this.first) * shown) / this.shown, shown);
    }, (event) => event.ctrlKey || event.metaKey);
    this.canvas.addEventListener("pointermove", (event) => this.point(event));
    this.canvas.addEventListener("pointerleave", () => this.point(null));
    new ResizeObserver(() => this.draw()).observe(this.canvas);
    matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => this.draw());
  }

  get pixelsPerCycle() {
    return (this.canvas.clientWidth - LABEL_WIDTH - 16) / this.shown;
  }

  cycleAt(x) {
    return this.first + (x - LABEL_WIDTH) / this.pixelsPerCycle;
  }

  look(first, shown) {
    Object.assign(this, { first: clamp(first, 0, this.cycles - shown), shown });
    this.draw();
  }

  markChosen(number) {
    this.chosen = number;
    this.draw();
  }

  workOf(number) {
    const work = { instructions: 0, pes: 0, first: Infinity, last: 0 };
    for (const { starts, lengths, boxes } of this.tracks) {
      const last = boxes.lastIndexOf(number);
      if (last < 0) continue;
      work.instructions += boxes.filter((box) => box === number).length;
      work.pes += 1;
      work.first = Math.min(work.first, starts[boxes.indexOf(number)]);
      work.last = Math.max(work.last, starts[last] + lengths[last] - 1);
    }
    return work;
  }

  under({ offsetX, offsetY }) {
    const track = this.tracks[Math.floor((offsetY - AXIS_HEIGHT) / this.trackHeight)];
    const cycle = Math.floor(this.cycleAt(offsetX));
    if (!track || offsetX < LABEL_WIDTH || cycle >= this.cycles) return null;
    // A pixel may stand for many cycles, and is painted if any of them is busy.
    const last = Math.max(cycle, Math.floor(this.cycleAt(offsetX + 1)) - 1);
    const span = track.starts.findIndex((start, n) => start <= last && cycle < start + track.lengths[n]);
    return { track, span, cycle: Math.max(cycle, track.starts[span] ?? 0) };
  }

  point(event) {
    const { track, span, cycle } = (event && this.under(event)) ?? {};
    let text = `${showCount(this.cycles)} cycles. Click to choose a layer; drag to pan; Ctrl and scroll to zoom.`;
    if (track) {
      const busy = Math.round((100 * sum(track.lengths)) / this.cycles);
      const box = this.boxes[track.boxes[span]];
      const action = this.actions[track.actions[span]] ?? "idle";
      text = `${track.name} (${busy}% busy), cycle ${showCount(cycle)}: ${action}${box ? `, for ${box.name}` : ""}`;
    }
    byId("pointed").textContent = text;
  }

  draw() {
    const { canvas, pixelsPerCycle } = this;
    const { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = canvas.getContext("2d");
    const colour = (name) => getComputedStyle(canvas).getPropertyValue(name);
    const [faint, line] = [colour("--faint"), colour("--line")];
    const xOf = (cycle) => LABEL_WIDTH + (cycle - this.first) * pixelsPerCycle;
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "10px sans-serif";

    const power = 10 ** Math.max(0, Math.floor(Math.log10(70 / pixelsPerCycle)));
    const step = power * [1, 2, 5, 10].find((times) => times * power * pixelsPerCycle >= 70);
    for (let cycle = Math.ceil(this.first / step) * step; xOf(cycle) < width; cycle += step) {
      pen.fillStyle = line;
      pen.fillRect(xOf(cycle), 2, 1, height);
      pen.fillStyle = faint;
      pen.fillText(showCount(cycle), xOf(cycle) + 4, 11);
    }

    const gap = pixelsPerCycle > 4 ? 1 : 0;
    const paint = ({ starts, lengths, actions, boxes }, y, only) => {
      let painted = LABEL_WIDTH;
      for (let n = 0; n < starts.length && painted < width; n++) {
        const [left, right] = [Math.max(xOf(starts[n]), painted), xOf(starts[n] + lengths[n])];
        if (right <= painted || (only !== null && boxes[n] !== only)) continue;
        painted = Math.max(right, left + 1);
        pen.fillStyle = this.colours[actions[n]];
        pen.fillRect(left, y, painted - left - gap, this.trackHeight - 1);
      }
    };
    this.tracks.forEach((track, number) => {
      const y = AXIS_HEIGHT + number * this.trackHeight;
      pen.fillStyle = faint;
      if (number % Math.ceil(LINE_HEIGHT / this.trackHeight) === 0) pen.fillText(track.name, 16, y + this.trackHeight / 2 + 3);
      if (this.chosen !== null) {
        pen.globalAlpha = DIMMED;
        paint(track, y, null);
        pen.globalAlpha = 1;
      }
      paint(track, y, this.chosen);
    });
  }
}
