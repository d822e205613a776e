"""Emits the `tabla` ops that one `dataflow` op is lowered to."""

import numpy as np
from xdsl.ir import SSAValue

from descant.dialects.tabla import nodes, wiring
from descant.dialects.tabla.opcodes import Opcode
from descant.ir.builder import Builder
from descant.ir.constants import known_value
from descant.ir.subscripts import Read, narrow
from descant.ir.types import dtype_of, shape_of, tensor_type
from descant.support.arrays import BOOL, DType, Shape, splat_value, widen


class Emitter:
    """Emits arrays of nodes over one index space, each over only the indices it depends on."""

    def __init__(self, builder: Builder, domain: Shape, dtype: DType):
        self.builder = builder
        self.domain = domain
        self.dtype = dtype

    def __call__(self, opcode: Opcode, /, *operands: Read) -> Read:
        shape, reads, subscripts = narrow(self.domain, operands)
        op = nodes.alu_op(opcode, shape, reads, BOOL if opcode.compares else self.dtype)
        return Read(self.builder.emit(op), subscripts)

    def literal(self, number: float) -> Read:
        return Read(self.builder.emit(wiring.ConstantOp(np.array(number, self.dtype))))

    def tensor(self, read: Read) -> SSAValue:
        if read.covers(self.domain) and dtype_of(read.tensor) == self.dtype:
            return read.tensor
        return self.builder.emit(wiring.WireOp(self.domain, [read], self.dtype))

    def retyped(self, read: Read, dtype: DType) -> Read:
        """The same nodes under another type, which must be able to hold their values."""
        if dtype_of(read.tensor) == dtype:
            return read
        pack = wiring.PackOp([read.tensor], tensor_type(shape_of(read.tensor), dtype))
        return Read(self.builder.emit(pack), read.subscripts)


def known_number(read: Read) -> float | None:
    """The one number that a constant is filled with."""
    known = known_value(read.tensor)
    splat = None if known is None else splat_value(widen(known))
    return None if splat is None else splat.item()
