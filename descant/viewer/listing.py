"""The ops of a layer as lines of IR text."""

import io
import re
from collections.abc import Iterator, Sequence

from xdsl.ir import Operation, SSAValue
from xdsl.printer import Printer

from descant.dialects.flow import FlowOp, yielded
from descant.ir.constants import ConstantBase
from descant.ir.origin import NAME_ATTRIBUTES
from descant.ir.sizes import at_most
from descant.ir.types import size_of
from descant.viewer.layers import body_name

_MOST_ELEMENTS = 4
_SCALES_OF_CHANNELS = re.compile(r"(?<=, \{)([^,{}]+,)([^{}]{40,})(?=\}>)")

Line = list[str | int]
"""Text, and the numbers of the long lists that the page shows only when asked."""


class _NamelessPrinter(Printer):
    """The page shows a layer's names once, so its ops need not repeat them."""

    def print_op(self, op: Operation) -> None:
        attributes = op.attributes
        op.attributes = {key: x for key, x in attributes.items() if key not in NAME_ATTRIBUTES}
        try:
            super().print_op(op)
        finally:
            op.attributes = attributes


class Listing:
    """Prints the ops of one function singly, with names that agree and without the weights."""

    def __init__(self, long_lists: dict[str, int]):
        self._long_lists = long_lists
        self._text = io.StringIO()
        self._printer = _NamelessPrinter(self._text)

    def _take(self) -> str:
        text = self._text.getvalue().strip()
        self._text.seek(0)
        self._text.truncate()
        return text

    def _names(self, values: Sequence[SSAValue]) -> str:
        self._printer.print_list(values, self._printer.print_ssa_value)
        return self._take()

    def _texts(self, op: Operation) -> Iterator[str]:
        if isinstance(op, ConstantBase) and not at_most(size_of(op.result), _MOST_ELEMENTS):
            name = f" {op.weight}" if op.weight else ""
            yield f"{self._names(op.results)} = {op.name}{name} : {op.result.type}"
        elif isinstance(op, FlowOp):
            # The ops of a body are in layers of their own.
            types = ", ".join(map(str, op.result_types))
            yield f"{self._names(op.results)} = {op.name} {self._names(op.operands)} : {types}"
            for body in op.bodies:
                taken, given = self._names(body.args), self._names(yielded(body))
                yield f"// {body_name(body)} takes ({taken}), and yields ({given})"
        else:
            self._printer.print_op(op)
            yield self._take()

    def _line(self, text: str) -> Line:
        lists, parts = self._long_lists, _SCALES_OF_CHANNELS.split(text)
        return [lists.setdefault(x, len(lists)) if n % 3 == 2 else x for n, x in enumerate(parts)]

    def of(self, ops: Sequence[Operation]) -> list[Line]:
        return [self._line(text) for op in ops for text in self._texts(op)]
