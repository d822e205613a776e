"""Printing the builtin `dense` attribute, in which upstream MLIR holds weights."""

import numpy as np
from xdsl.dialects.builtin import AnyFloat, DenseIntOrFPElementsAttr
from xdsl.ir import Attribute
from xdsl.printer import Printer
from xdsl.utils.hints import isa

from descant.ir.array_attr import INLINE_ELEMENTS


def _needs_bytes(dense: DenseIntOrFPElementsAttr) -> bool:
    """xDSL unpacks every element of a long list, and takes zeros of both signs for one number."""
    element = dense.get_element_type()
    if not isinstance(element, AnyFloat):
        return len(dense) > INLINE_ELEMENTS and getattr(element, "bitwidth", 0) >= 8
    return len(dense) > INLINE_ELEMENTS or (len(dense) > 1 and not any(dense.get_values()))


class DensePrinter(Printer):
    def print_attribute(self, attribute: Attribute) -> None:
        if not isa(attribute, DenseIntOrFPElementsAttr) or not _needs_bytes(attribute):
            return super().print_attribute(attribute)
        rows = np.frombuffer(data := attribute.data.data, np.uint8).reshape(len(attribute), -1)
        if (rows[-1] == rows[0]).all() and (rows == rows[0]).all():
            return super().print_attribute(attribute)
        self.print_string(f'dense<"0x{data.hex().upper()}"> : ')
        return super().print_attribute(attribute.type)
