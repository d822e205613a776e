// Puts the children of each open block in rows, so that edges point down.
//
// Each block is laid out by itself, and is one large cell in its parent. All the edges from one
// source run together, as a net, which takes a narrow cell in each row that it passes. The first
// and last rows hold only the nets that enter and leave the block.

const [BOX_WIDTH, BOX_HEIGHT] = [208, 54];
const [ROW_GAP, CELL_GAP, NET_GAP] = [28, 26, 12];
const [BLOCK_MARGIN, BLOCK_HEADING] = [14, 10];
const SWEEPS = 3;
const EXIT = Symbol("the bottom of the block");

function edgesOf(outline) {
  const edges = new Map();
  outline.boxes.forEach((box, number) => {
    const target = outline.shownAs(outline.items[number]);
    for (const [from, result] of box.reads) {
      const source = outline.shownAs(outline.items[from]);
      if (source === target) continue;
      const key = `${source.number} ${target.number}`;
      if (!edges.has(key)) edges.set(key, { source, target, results: new Set(), steps: [] });
      if (source.box?.results.length > 1) edges.get(key).results.add(source.box.results[result][0]);
    }
  });
  return [...edges.values()];
}

// Cuts an edge into a step in each block that it crosses.
function route(edge) {
  const step = (block, start, end) => {
    if (!block.nets.has(edge.source)) block.nets.set(edge.source, { source: edge.source, start, ends: new Set() });
    const net = block.nets.get(edge.source);
    net.ends.add(end);
    edge.steps.push({ block, net, end });
  };
  let [from, to] = [edge.source, edge.target];
  while (from.parent !== to.parent) {
    if (from.depth >= to.depth) {
      step(from.parent, from, EXIT);
      from = from.parent;
    } else {
      step(to.parent, null, to);
      to = to.parent;
    }
  }
  step(from.parent, from, to);
}

function rowsOf(block) {
  const newCell = (width, height, isNet) => ({ width, height, isNet, x: 0, row: 1, above: [], below: [] });
  const readers = new Map(block.children.map((child) => [child, []]));
  const fed = new Set();
  for (const { start, ends } of block.nets.values()) {
    for (const end of ends) {
      fed.add(end);
      if (start && end !== EXIT) readers.get(start).push(end);
    }
  }
  for (const child of block.children) child.cell = newCell(child.width, child.height, false);
  for (const [{ cell }, later] of readers) for (const x of later) x.cell.row = Math.max(x.cell.row, cell.row + 1);
  // An input stands just above its first reader.
  for (const [child, later] of readers) {
    if (!fed.has(child) && later.length) child.cell.row = later.reduce((row, x) => Math.min(row, x.cell.row - 1), Infinity);
  }
  const last = greatest(block.children.map(({ cell }) => cell.row)) + 1;
  const rows = Array.from({ length: last + 1 }, () => []);
  for (const { cell } of block.children) rows[cell.row].push(cell);
  const join = (upper, lower) => (upper.below.push(lower), lower.above.push(upper));
  for (const net of block.nets.values()) {
    const rowOf = (end) => (end === EXIT ? last + 1 : end.cell.row);
    net.cells = net.start ? [net.start.cell] : [];
    net.firstRow = net.start?.cell.row ?? 0;
    const endRow = greatest([...net.ends].map(rowOf));
    for (let row = net.firstRow + net.cells.length; row < endRow; row++) {
      const cell = Object.assign(newCell(0, 0, true), { row });
      if (net.cells.length) join(net.cells.at(-1), cell);
      net.cells.push(cell);
      rows[row].push(cell);
    }
    for (const end of net.ends) if (end !== EXIT) join(net.cells[end.cell.row - 1 - net.firstRow], end.cell);
  }
  return rows;
}

// Moves the cells as near to where they are wanted as their order and their widths allow.
function settle(row, wanted) {
  const runs = [];
  let offset = 0;
  row.forEach((cell, n) => {
    const left = row[n - 1];
    if (left) offset += (left.width + cell.width) / 2 + (left.isNet || cell.isNet ? NET_GAP : CELL_GAP);
    cell.offset = offset;
    const weight = cell.isNet ? 0.01 : 1;
    const run = { first: n, weight, total: weight * (wanted(cell) - offset) };
    while (runs.length && runs.at(-1).total / runs.at(-1).weight >= run.total / run.weight) {
      const before = runs.pop();
      Object.assign(run, { first: before.first, weight: run.weight + before.weight, total: run.total + before.total });
    }
    runs.push(run);
  });
  runs.forEach(({ first, weight, total }, n) => {
    for (const cell of row.slice(first, runs[n + 1]?.first)) cell.x = total / weight + cell.offset;
  });
}

function arrange(rows) {
  const sweep = (ordered, side, sorts) => {
    // Boxes line up with boxes, and a net with itself.
    const wanted = (cell) => {
      const alike = cell[side].filter((other) => other.isNet === cell.isNet);
      const guides = alike.length ? alike : cell[side];
      return guides.length ? sum(guides.map(({ x }) => x)) / guides.length : cell.x;
    };
    for (const row of ordered) {
      const places = new Map(row.map((cell) => [cell, wanted(cell)]));
      if (sorts) row.sort((a, b) => places.get(a) - places.get(b));
      settle(row, (cell) => places.get(cell));
    }
  };
  for (let turn = 0; turn < SWEEPS; turn++) {
    sweep(rows, "above", true);
    sweep([...rows].reverse(), "below", true);
  }
  sweep(rows, "above", false);
}

function placeInside(block) {
  for (const child of block.children) {
    if (child.isOpen) placeInside(child);
    else Object.assign(child, { width: BOX_WIDTH, height: BOX_HEIGHT });
  }
  const rows = rowsOf(block);
  arrange(rows);
  const cells = rows.flat();
  const left = cells.reduce((least, { x, width }) => Math.min(least, x - width / 2), cells[0]?.x ?? 0);
  for (const cell of cells) cell.x += BLOCK_MARGIN - left;
  let top = 0;
  rows.forEach((row, n) => {
    const height = n ? greatest(row.map((cell) => cell.height)) : BLOCK_HEADING;
    for (const cell of row) Object.assign(cell, { top, bottom: top + height });
    block.height = top;
    top += height + ROW_GAP;
  });
  block.width = greatest(cells.map(({ x, width }) => x + width / 2)) + BLOCK_MARGIN;
}

// Where a net meets a child. It meets a box on the side that it comes from, so that several stay apart.
function meeting(net, child, towards) {
  const { x, width } = child.cell;
  if (!child.isOpen) return x + clamp((towards - x) / 6, -width / 3, width / 3);
  const inner = child.nets.get(net.source);
  return x - width / 2 + inner.cells.at(inner.start ? -1 : 0).x;
}

// The path of a net as far as one of its ends, without the first so many cells.
function pathOf({ net, end }, skipped = 0) {
  const count = end === EXIT ? net.cells.length : end.cell.row - net.firstRow;
  const first = Math.min(skipped, count - 1);
  const points = net.cells.slice(first, count).map(({ x, top, bottom }) => ({ x, top, bottom }));
  if (net.start && !first) {
    Object.assign(points[0], { x: meeting(net, net.start, points[0].x), top: points[0].top + net.start.height });
  }
  if (end !== EXIT) points.push({ x: meeting(net, end, points.at(-1).x), top: end.cell.top, bottom: end.cell.top });
  const curves = points.slice(1).map(({ x, top, bottom }, n) => {
    const middle = (points[n].bottom + top) / 2 - 2;
    return `C${points[n].x} ${middle} ${x} ${middle} ${x} ${top - 5}V${bottom}`;
  });
  const d = `M${points[0].x} ${points[0].top}V${points[0].bottom}${curves.join("")}`;
  return { d, last: points.at(-1), passed: count - 1 };
}

// Gives each item that shows a size and a cell, and returns the edges between them.
function layOut(outline) {
  for (const block of [outline.root, ...outline.blocks]) block.nets = new Map();
  const edges = edgesOf(outline);
  edges.forEach(route);
  placeInside(outline.root);
  return edges;
}
