"""Computing a model of 16-bit floats in float32, the type that quantization starts from."""

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.dialects import graph
from descant.ir.constants import ConstantBase
from descant.ir.interfaces import RunsWithSizes
from descant.ir.op import PureOp
from descant.ir.signature import returned_values
from descant.ir.tensor import Tensor, build_all
from descant.ir.types import dtype_of, holds_floats
from descant.passes.rewriting.bodies import as_function
from descant.passes.rewriting.rebuild import Rebuilder
from descant.support.arrays import FLOAT32, without_repeats


def _is_half(value: SSAValue) -> bool:
    return holds_floats(value) and dtype_of(value).itemsize == 2


def has_half_products(function: FuncOp) -> bool:
    products = (op for op in function.walk() if getattr(op, "IS_CONTRACTION", False))
    return any(_is_half(op.results[0]) for op in products)


class Widening(Rebuilder):
    """The function's arguments and results keep their types."""

    def __init__(self, function: FuncOp):
        super().__init__(function)
        self._wide: dict[SSAValue, Tensor] = {}

    def run(self) -> FuncOp:
        for op in self.old_ops():
            if (made := self._in_float32(op)) is None:
                self.copy(op, [*map(self._as_it_was, op.operands)])
                for region in self.builder.ops[-1].regions:
                    with as_function(region) as body:
                        Widening(body).run()
                continue
            for old, new in zip(op.results, made, strict=True):
                (self._wide if _is_half(old) else self.copies)[old] = self.named_after(old, new)
        return self.finish([*map(self._as_it_was, returned_values(self.function))])

    def _in_float32(self, op: Operation) -> list[Tensor] | None:
        if isinstance(op, ConstantBase) and _is_half(op.result):
            array = np.broadcast_to(without_repeats(op.value.array).astype(FLOAT32), op.shape)
            return build_all(self.builder, type(op)(array, op.weight))
        if isinstance(op, graph.CastOp) and _is_half(op.result):
            return [self._widened(op.input).cast(FLOAT32)]
        if isinstance(op, graph.BitcastOp | RunsWithSizes) or not isinstance(op, PureOp):
            return None
        if op.is_quantized() or not any(map(_is_half, op.operands)):
            return None
        return build_all(self.builder, op.rebuilt_on([self._widened(x).value for x in op.operands]))

    def _widened(self, value: SSAValue) -> Tensor:
        if not _is_half(value):
            return self.copies[value]
        if value not in self._wide:
            self._wide[value] = self.copies[value].cast(FLOAT32)
        return self._wide[value]

    def _as_it_was(self, value: SSAValue) -> Tensor:
        if value not in self.copies:
            self.copies[value] = self._wide[value].cast(dtype_of(value))
        return self.copies[value]
