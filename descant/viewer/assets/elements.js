// Text enters the page only as text nodes, so a name can never become markup.

const byId = (id) => document.getElementById(id);
const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const sum = (numbers) => numbers.reduce((a, b) => a + b, 0);
const greatest = (numbers) => numbers.reduce((a, b) => Math.max(a, b), 0);
const showCount = (count) => count.toLocaleString("en-US");
const counted = (count, noun) => `${showCount(count)} ${noun}${count === 1 ? "" : "s"}`;
const showNumber = (x) => String(Number(x.toPrecision(3)));

const PALETTE = [
  "#4f6bed", "#d9780d", "#14967d", "#b04fc9", "#d6457a", "#2b93c4", "#7d9420", "#9a6b4a",
  "#7a5cf0", "#b59500", "#3f9d3a", "#d1502f", "#5f7f95", "#a0669b",
];

function filled(element, attributes, children) {
  for (const [key, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(key, value);
    else element.setAttribute(key, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS(byId("graph").namespaceURI, tag), attributes, children);

// `actions` has a function for each key. Keys that are typed into a field are left to it.
function onKeys(element, actions) {
  element.addEventListener("keydown", (event) => {
    const isTyping = event.target.matches("input:not([type=checkbox])");
    if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
    if (!Object.hasOwn(actions, event.key)) return;
    event.preventDefault();
    actions[event.key](event);
  });
}

function onDrag(element, move) {
  element.addEventListener("pointerdown", (start) => {
    let last = start;
    const ended = new AbortController();
    const options = { signal: ended.signal };
    addEventListener("pointermove", (event) => {
      if (last === start && Math.hypot(event.x - start.x, event.y - start.y) < 4) return;
      // Once captured, the release is no click on the box where the drag began.
      element.setPointerCapture(event.pointerId);
      move(event.x - last.x, event.y - last.y);
      last = event;
    }, options);
    for (const end of ["pointerup", "pointercancel"]) addEventListener(end, () => ended.abort(), options);
  });
}

function onZoom(element, zoom, isMeant = () => true) {
  element.addEventListener("wheel", (event) => {
    if (!isMeant(event)) return;
    event.preventDefault();
    const { left, top } = element.getBoundingClientRect();
    zoom(Math.exp(-clamp(event.deltaY, -120, 120) / 400), event.x - left, event.y - top);
  }, { passive: false });
}
