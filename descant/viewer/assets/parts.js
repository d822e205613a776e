// What the panel is built of. A long list shows its start, and always a button for the rest.

const FIRST_ROWS = 15;
const FIRST_LINES = 60;
const MOST_AT_ONCE = 2000;

const note = (text) => html("p", { class: "faint" }, text);
const sentence = (text) => text[0].toUpperCase() + text.slice(1);
const section = (id, title, ...children) => html("section", { id }, html("h3", {}, title), ...children);
const row = (...cells) => html("tr", {}, cells.map((cell) => html("td", {}, cell)));
const facts = (pairs) =>
  html("table", { class: "facts" }, pairs.filter(([, value]) => value).map((pair) => row(...pair)));

// A long name wraps after its separators, and is never cut.
const wrapping = (name) => name.split(/(?<=[/._])/).map((part) => [part, html("wbr", {})]);

// Removing the button that has the focus would send the keyboard back to the top of the page.
function replaceButton(button, ...elements) {
  const parent = button.parentNode;
  button.replaceWith(...elements);
  parent.tabIndex = -1;
  parent.focus({ preventScroll: true });
}

function listed(holder, items, show, first = FIRST_ROWS) {
  if (!items.length) return null;
  let shown = 0;
  const more = html("button", { class: "more" });
  const showMore = (count) => {
    filled(holder, {}, items.slice(shown, (shown += count)).map(show));
    const left = items.length - shown;
    more.textContent = left > MOST_AT_ONCE
      ? `Show ${showCount(MOST_AT_ONCE)} more of the other ${showCount(left)}`
      : `Show the other ${showCount(left)}`;
    return left > 0;
  };
  more.addEventListener("click", () => showMore(MOST_AT_ONCE) || replaceButton(more));
  const hasMore = showMore(items.length <= first + 3 ? items.length : first);
  return html("div", {}, holder, hasMore && more);
}

const table = (kind, items, cells) => listed(html("table", { class: kind }), items, (item) => row(...cells(item)));
const lines = (items, show) => listed(html("div", {}), items, (item) => html("div", {}, show(item)));

// Each entry is a function for its label, an amount, and that as text. An amount of null is off the scale.
function ranking(entries, kind = "") {
  const most = greatest(entries.map(([, amount]) => amount ?? 0)) || 1;
  const bar = (amount) => html("div", { class: "bar", style: `width: ${(100 * (amount ?? most)) / most}%` });
  return table(`ranking ${kind}`, entries, ([label, amount, text]) => [label(), text, bar(amount)]);
}

function code(listing, longLists) {
  const marked = (text) =>
    text.split(/(?<== )([a-z]+\.\w+)/).map((part, n) => (n % 2 ? html("b", {}, part) : part));
  const folded = (text) => html("button", {
    class: "more",
    click: ({ target }) => replaceButton(target, text),
  }, `${showCount(text.split(",").length)} more`);
  const show = (line) => html("div", {}, line.map((part) => (typeof part === "string" ? marked(part) : folded(longLists[part]))));
  return listed(html("div", { class: "code" }), listing, show, FIRST_LINES);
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
