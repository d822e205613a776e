// Joins the graph, the panel, the timeline, the search field and the browser's history.

const contents = JSON.parse(byId("contents").textContent);
document.title = `${contents.title} – Descant`;
byId("title").textContent = contents.title;

byId("warnings").append(...contents.warnings.map((text) => html("p", {}, html("b", {}, "Warning: "), text)));

const outline = new Outline(contents);
// The timeline comes first, so that the graph fits itself to the room that is left.
const timeline = contents.timeline && new Timeline(contents.timeline, outline, goTo);
const graph = new Graph(contents, outline, choose);
const details = new Details(contents, outline, timeline, { goTo, toggle: (block) => graph.toggle(block) });
const search = new Search(outline);
const field = byId("search");
let matches = [];
let place = -1;
let chosen = null;

function show(item) {
  chosen = item;
  graph.markChosen(item);
  timeline?.markChosen(item);
  details.show(item);
}

function choose(item) {
  if (item !== chosen) history.pushState(null, "", item ? `#${item.number}` : "#");
  show(item);
}

function goTo(item) {
  graph.reveal(item);
  choose(item);
}

function followAddress() {
  const item = outline.items[/^#(\d+)$/.exec(location.hash)?.[1]];
  if (item?.parent) graph.reveal(item);
  show(item?.parent ? item : null);
}

function find() {
  const found = field.value.trim() ? search.find(field.value) : null;
  [matches, place] = [found?.map(({ item }) => item) ?? [], -1];
  graph.markMatches(found && matches);
  byId("matches").textContent = found ? `${showCount(found.length)} found` : "";
  if (found) details.showFound(found);
  else details.show(chosen);
}

// Through the boxes and the closed blocks, in the model's order.
function stepBy(by) {
  const shown = [...new Set(outline.root.leaves.map((item) => outline.shownAs(item)))];
  const now = chosen && outline.shownAs(chosen);
  const at = now ? shown.indexOf(outline.shownAs(now.leaves[0] ?? now)) - (now.isOpen && by > 0) : -1;
  const next = shown[clamp(at + by, 0, shown.length - 1)];
  if (next) goTo(next);
}

function fold() {
  const block = chosen?.box ? chosen.parent : chosen;
  if (!block?.parent) return;
  graph.toggle(block);
  choose(block);
}

field.addEventListener("input", find);
field.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !matches.length) return;
  place = (event.shiftKey ? Math.max(place, 0) - 1 + matches.length : place + 1) % matches.length;
  goTo(matches[place]);
  byId("matches").textContent = `${place + 1} of ${showCount(matches.length)}`;
});
addEventListener("keydown", (event) => {
  if (event.key !== "Escape") return;
  field.value = "";
  find();
  choose(null);
  byId("details").focus();
});
onKeys(document.documentElement, {
  "/": () => (field.focus(), field.select()),
  p: () => byId("details").focus(),
  g: () => byId("graph").focus(),
  t: () => byId("tracks").focus(),
  j: () => stepBy(1),
  k: () => stepBy(-1),
  f: fold,
});
addEventListener("popstate", followAddress);
byId("title").addEventListener("click", () => choose(null));
followAddress();
