// The boxes, and the blocks that hold them. An item is either, and the page shows one at a time.

const MOST_SHOWN_WHOLE = 48;
const MOST_IN_OUTLINE = 24;

class Outline {
  constructor({ boxes, outline }) {
    // A box's item has the box's number, and the blocks come after those.
    this.items = Array(boxes.length);
    this.boxes = boxes;
    this.root = this.add({ name: "", kind: "", box: null, children: outline }, null, "");
    this.blocks = this.items.slice(boxes.length + 1);
    this.readers = boxes.map(() => []);
    boxes.forEach((box, n) => box.reads.forEach(([source, result]) => this.readers[source].push([n, result])));
    this.foldTo(boxes.length <= MOST_SHOWN_WHOLE ? Infinity : MOST_IN_OUTLINE);
  }

  add({ name, kind, box, children }, parent, prefix) {
    const within = (text) =>
      prefix && text.startsWith(prefix) && /^[/.:]./.test(text.slice(prefix.length))
        ? text.slice(prefix.length + 1).trim()
        : text;
    const item = {
      number: box ?? this.items.length, name, kind, parent,
      label: name.split(" … ").map(within).join(" … "),
      box: this.boxes[box] ?? null,
      depth: parent ? parent.depth + 1 : 0,
      isOpen: !parent,
    };
    this.items[item.number] = item;
    const isNamed = kind !== "run" && kind !== "region";
    item.children = children.map((child) => this.add(child, item, isNamed ? name : prefix));
    item.leaves = item.box ? [item] : item.children.flatMap((child) => child.leaves);
    return item;
  }

  // Opens whole generations of blocks, for as long as no more than so many items show.
  foldTo(most) {
    for (const block of this.blocks) block.isOpen = false;
    let shown = this.root.children;
    for (;;) {
      const closed = shown.filter((item) => !item.box).sort((a, b) => b.leaves.length - a.leaves.length);
      const isOpenable = (blocks) => blocks.length && shown.length + sum(blocks.map((x) => x.children.length - 1)) <= most;
      // A block that holds most of the model says nothing while it is closed.
      const dominant = closed.filter((block) => 2 * block.leaves.length > this.boxes.length);
      const opening = [closed, dominant].find(isOpenable);
      if (!opening) return;
      for (const block of opening) block.isOpen = true;
      shown = shown.flatMap((item) => (item.isOpen ? item.children : [item]));
    }
  }

  // Whether any block had to be opened.
  uncover(item) {
    let isChanged = false;
    for (let block = item.parent; block; block = block.parent) {
      isChanged ||= !block.isOpen;
      block.isOpen = true;
    }
    return isChanged;
  }

  // The item itself, or the closed block that hides it.
  shownAs(item) {
    let shown = item;
    for (let block = item.parent; block; block = block.parent) if (!block.isOpen) shown = block;
    return shown;
  }
}

const layersIn = (item) => item.leaves.filter(({ box }) => box.kind === "layer").length;
const kindOf = (item) =>
  item.box?.operator ?? { "": "block", run: "block" }[item.kind] ?? item.kind;
