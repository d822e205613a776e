"""Telling upstream MLIR from Descant's own IR, since both are `.mlir` files."""

import re

from descant.ir.context import DIALECTS, UPSTREAM_DIALECTS, plugin_dialects

_OF_OTHER_TOOLS = ("util", "ml_program", "torch", "tosa", "stablehlo")


def is_upstream(text: str) -> bool:
    """The first op of either kind decides. A function with no ops is ours, unless it has a `?`."""
    ours = {*DIALECTS, *plugin_dialects()}
    dialects = "|".join(map(re.escape, {*ours, *UPSTREAM_DIALECTS, *_OF_OTHER_TOOLS}))
    ops = re.finditer(rf'//.*|(?:^|[={{#])[ \t]*+"?({dialects})\.\w', text, re.MULTILINE)
    first = next((op[1] for op in ops if op[1]), None)
    return "tensor<?" in text if first is None else first not in ours
