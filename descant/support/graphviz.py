"""Graphviz's `dot` language. Labels stay text, whatever they hold."""

from collections.abc import Iterable, Sequence


def _quoted(text: str) -> str:
    for plain, escaped in ("\\", "\\\\"), ('"', '\\"'), ("&", "&amp;"), ("\n", "\\n"):
        text = text.replace(plain, escaped)
    return '"' + "".join(letter if letter.isprintable() else "?" for letter in text) + '"'


def digraph(labels: Sequence[str], edges: Iterable[tuple[int, int, str]]) -> str:
    lines = [f"  n{number} [label={_quoted(label)}]" for number, label in enumerate(labels)]
    lines += [
        f"  n{source} -> n{target} [label={_quoted(label)}]" for source, target, label in edges
    ]
    return "\n".join(["digraph {", "  node [shape=box]", *lines, "}\n"])
