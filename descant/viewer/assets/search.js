// Finds items by their names, tensors, weights, operators, ops and types, with the closest first.

// Each is a text by which the item can be found, and what that text is. The earlier ones count more.
function termsOf(item) {
  const { box } = item;
  if (!box) return item.kind === "run" ? [] : [[item.name, kindOf(item)]];
  const listings = Object.values(box.levels).flatMap((level) => level?.ops ?? []);
  const ops = new Set(listings.map(([start]) => /= "?([a-z]+\.\w+)/.exec(start)?.[1]).filter(Boolean));
  return [
    [box.name, box.operator],
    ...box.results.map(([name]) => [name, `result ${name}`]),
    ...box.weights.map(([name]) => [name, `weight ${name}`]),
    ...box.joined.map((name) => [name, `node ${name}`]),
    ...[box.operator, ...ops, ...box.results.map(([, type]) => type), box.precision?.label ?? ""].map((text) => [text, text]),
  ];
}

class Search {
  constructor(outline) {
    this.items = outline.items.filter((item) => item !== outline.root);
  }

  find(query) {
    this.index ??= this.items.map((item) =>
      ({ item, terms: termsOf(item).map(([text, cause]) => ({ text, lower: text.toLowerCase(), cause })) }));
    const whole = query.trim().toLowerCase();
    const words = whole.split(/\s+/);
    const tests = [
      ({ text }) => text === query.trim(),
      ({ lower }) => lower === whole,
      ({ lower }) => lower.endsWith(whole) && /[/.]/.test(lower.at(-whole.length - 1)),
      ({ lower }) => lower.includes(whole),
      ({ lower }) => lower.includes(words[0]),
    ];
    return this.index
      .filter(({ terms }) => words.every((word) => terms.some(({ lower }) => lower.includes(word))))
      .map(({ item, terms }) => {
        const closeness = tests.findIndex((test) => terms.some(test));
        const term = terms.findIndex(tests[closeness]);
        return { item, cause: terms[term].cause, rank: 2 * closeness + Math.min(term, 1) };
      })
      .sort((a, b) => a.rank - b.rank);
  }
}
