"""Writes `docs/reference/ops-and-passes.md` from the dialects and passes themselves."""

import dataclasses
import inspect
from importlib import import_module
from pathlib import Path

from xdsl.irdl import OptionalDef, VariadicDef

from descant.ir.context import DIALECTS
from descant.passes.registry import MODULES, PASSES

PAGE = Path(__file__).parents[2] / "docs/reference/ops-and-passes.md"
HEADER = """# Dialects and passes

`make reference` writes this page from the code. [The IR](ir.md) explains the syntax.
A `?` marks what may be left out, and `...` any number of operands.
"""


def summary(documented):
    first = inspect.cleandoc(documented.__dict__.get("__doc__") or "").split("\n\n")[0]
    return " ".join(first.split()).replace("|", "\\|")


def spelt(definitions):
    def mark(each):
        is_optional = isinstance(each, OptionalDef)
        return "?" if is_optional else "..." if isinstance(each, VariadicDef) else ""

    return ", ".join(f"`{name}{mark(each)}`" for name, each in definitions)


def op_row(op):
    definition = op.get_irdl_definition()
    return (
        f"`{op.name}`",
        spelt(definition.operands),
        spelt(definition.properties.items()),
        summary(op),
    )


def options_of(pass_class):
    return {each.name.replace("_", "-"): each.default for each in dataclasses.fields(pass_class)}


def option_text(name, default):
    if isinstance(default, tuple):
        default = ",".join(map(str, default))
    is_unset = default in (None, "", dataclasses.MISSING)
    return f"`{name}`" if is_unset else f"`{name}={str(default).lower()}`"


def pass_row(pass_class):
    module = import_module(MODULES[pass_class.name])
    options = " ".join(option_text(*each) for each in options_of(pass_class).items())
    return f"`{pass_class.name}`", options, summary(module)


def section(title, columns, rows):
    lines = [columns, ["---"] * len(columns), *sorted(rows)]
    return f"\n## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def page():
    passes = (pass_row(factory()) for factory in PASSES.values())
    text = HEADER + section("Passes", ["Name", "Options and defaults", "Does"], passes)
    for name, factory in DIALECTS.items():
        if rows := [op_row(op) for op in factory().operations]:
            text += section(f"`{name}`", ["Op", "Operands", "Properties", "Description"], rows)
    return text


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
