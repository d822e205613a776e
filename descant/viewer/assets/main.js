// Joins the graph, the panel, the timeline and the search field.

const contents = JSON.parse(byId("contents").textContent);
document.title = `${contents.title} – Descant`;
byId("title").textContent = contents.title;

byId("warnings").append(...contents.warnings.map((text) => html("p", {}, html("b", {}, "Warning: "), text)));

// The timeline comes first, so that the graph fits itself to the room that is left.
const timeline = contents.timeline && new Timeline(contents, goTo);
const graph = new Graph(contents, choose);
const details = new Details(contents, timeline, goTo);
const search = byId("search");
let matches = [];
let chosen = null;

function choose(number) {
  chosen = number;
  graph.markChosen(number);
  timeline?.markChosen(number);
  details.show(number);
}

function goTo(number) {
  choose(number);
  graph.reveal(number);
}

function find() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const isMatch = (box) => {
    const text = [box.name, box.operator, box.type, box.scale, ...Object.entries(box.tensors).flat()].join(" ").toLowerCase();
    return words.every((word) => text.includes(word));
  };
  matches = words.length ? contents.boxes.flatMap((box, n) => (isMatch(box) ? [n] : [])) : [];
  graph.markMatches(words.length ? matches : null);
  byId("matches").textContent = words.length ? `${showCount(matches.length)} found` : "";
}

search.addEventListener("input", find);
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !matches.length) return;
  const place = matches.indexOf(chosen);
  const next = (event.shiftKey ? Math.max(place, 0) - 1 + matches.length : place + 1) % matches.length;
  goTo(matches[next]);
  byId("matches").textContent = `${next + 1} of ${showCount(matches.length)}`;
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    search.value = "";
    find();
    choose(null);
  } else if (event.key === "/" && event.target !== search) {
    event.preventDefault();
    search.focus();
  }
});
byId("title").addEventListener("click", () => choose(null));
byId("zoom-in").addEventListener("click", () => graph.zoomBy(1.3));
byId("zoom-out").addEventListener("click", () => graph.zoomBy(1 / 1.3));
byId("fit").addEventListener("click", () => graph.fit());
choose(null);
