"""Building upstream ops in the place of one of ours: their types, constants and sizes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects import arith, cf, tensor
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    FloatAttr,
    IndexType,
    IntegerAttr,
    IntegerType,
    TensorType,
    UnrealizedConversionCastOp,
)
from xdsl.dialects.linalg.ops import FillOp
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue

from descant.ir.builder import Builder
from descant.ir.sizes import is_open
from descant.ir.types import dtype_of, shape_of, tensor_type
from descant.support.arrays import BOOL, Array, DType, Shape, bit_width, kind_of

INDEX = IndexType()

_ON_SIZES = {
    "add": arith.AddiOp,
    "mul": arith.MuliOp,
    "floordiv": arith.FloorDivSIOp,
    "min": arith.MinSIOp,
    "max": arith.MaxSIOp,
}


def element_type(dtype: DType) -> Any:
    """`arith` takes only signless integers. Each of its ops says how it reads them."""
    is_unsigned = kind_of(dtype) == "u"
    return IntegerType(bit_width(dtype)) if is_unsigned else tensor_type((), dtype).element_type


def upstream_type(shape: Shape, dtype: DType) -> TensorType:
    return TensorType(element_type(dtype), [DYNAMIC_INDEX if is_open(n) else n for n in shape])


def converted_type(value: SSAValue) -> TensorType:
    return upstream_type(shape_of(value), dtype_of(value))


@dataclass
class Facts:
    """What the ops of a function that are converted already tell the later ones."""

    symbols: dict[str, SSAValue] = field(default_factory=dict[str, SSAValue])
    """The `index` that holds each symbol."""
    splats: dict[SSAValue, Array] = field(default_factory=dict[SSAValue, Array])
    """The one number that fills a new tensor."""


@dataclass(frozen=True)
class Emitter:
    builder: Builder
    facts: Facts

    def __call__(self, op: Operation) -> SSAValue:
        return self.builder.emit(op)

    def bridge(self, value: SSAValue, type: Attribute) -> SSAValue:
        """A cast between an old type and a new one, which goes once both sides are converted."""
        return self(UnrealizedConversionCastOp.get([value], [type]))

    def operand(self, old: SSAValue) -> SSAValue:
        """The converted value that replaces a value of Descant's dialects."""
        if isinstance(cast := old.owner, UnrealizedConversionCastOp):
            return cast.inputs[0]
        return self.bridge(old, converted_type(old))

    def splat_of(self, old: SSAValue) -> Array | None:
        return self.facts.splats.get(self.operand(old))

    def number(self, value: Array | float, dtype: DType) -> SSAValue:
        number, type = np.asarray(value).item(), element_type(dtype)
        if kind_of(dtype) == "f":
            return self(arith.ConstantOp(FloatAttr(float(number), type)))
        return self(arith.ConstantOp(IntegerAttr(int(number), type, truncate_bits=dtype != BOOL)))

    def index(self, size: int | SSAValue) -> SSAValue:
        if isinstance(size, SSAValue):
            return size
        if not is_open(size):
            return self(arith.ConstantOp(IntegerAttr(size, INDEX)))
        if size.name is not None:
            # An op that could not be converted may define it, and is then reported.
            unknown = UnrealizedConversionCastOp.get([], [INDEX])
            return self.facts.symbols.get(size.name) or self(unknown)
        function, a, b = size.split()
        lhs, rhs = self.index(a), self.index(b)
        if function == "floordiv" and is_open(b):
            # A size that is divided by 0 is 0, where the machine would trap.
            lhs = self(arith.MuliOp(lhs, self(arith.MinSIOp(rhs, one := self.index(1)))))
            rhs = self(arith.MaxSIOp(rhs, one))
        return self(_ON_SIZES[function](lhs, rhs))

    def mixed(self, sizes: Sequence[int | SSAValue]) -> list[int | SSAValue]:
        """A mixed list, as a slice takes: open sizes become values, and numbers stay numbers."""
        return [self.index(size) if is_open(size) else size for size in sizes]

    def open_sizes(self, shape: Shape) -> list[SSAValue]:
        return [self.index(size) for size in shape if is_open(size)]

    def check(self, predicate: str, a: int | SSAValue, b: int | SSAValue, rule: str) -> None:
        holds = self(arith.CmpiOp(self.index(a), self.index(b), predicate))
        self.builder.insert(cf.AssertOp(holds, rule))

    def empty(self, shape: Shape, dtype: DType) -> SSAValue:
        return self(tensor.EmptyOp(self.open_sizes(shape), upstream_type(shape, dtype)))

    def fill(self, shape: Shape, value: Array | float, dtype: DType) -> SSAValue:
        filled = self(FillOp([self.number(value, dtype)], [self.empty(shape, dtype)]))
        self.facts.splats[filled] = np.asarray(value, dtype)
        return filled

    def scalar(self, old: SSAValue) -> SSAValue:
        """The element of a tensor that has no axes."""
        if (splat := self.splat_of(old)) is not None:
            return self.number(splat, dtype_of(old))
        return self(tensor.ExtractOp(self.operand(old), [], element_type(dtype_of(old))))

    def region(self, types: Sequence[Attribute], body: Callable[..., Operation]) -> Region:
        """`body` takes the block's arguments, and returns its terminator."""
        block = Block(arg_types=types)
        with self.builder.nested() as ops:
            self.builder.insert(body(*block.args))
            block.add_ops(ops)
        return Region(block)
