"""Running ops with numpy. Each op brings its own meaning, so every level runs the same way."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.ir.op import TensorOp
from descant.ir.origin import describe
from descant.ir.signature import returned_values
from descant.support.arrays import Array, show_shape
from descant.support.errors import DescantError


class Evaluator:
    """Runs a straight line of ops, and drops each array after its last use."""

    def __init__(
        self, arguments: Sequence[SSAValue], ops: Iterable[Operation], results: Sequence[SSAValue]
    ):
        self._arguments = arguments
        self._results = results
        self._steps: list[
            tuple[TensorOp, Callable[..., Array], tuple[SSAValue, ...], set[SSAValue]]
        ] = []
        needed = set(results)
        for op in reversed(list(ops)):
            if not isinstance(op, TensorOp):
                raise DescantError(f"{describe(op)}: the interpreter cannot run {op.name}")
            if op.result in needed:
                operands = tuple(op.operands)
                self._steps.append((op, op.prepared(), operands, set(operands) - needed))
                needed.update(operands)
        self._steps.reverse()

    @staticmethod
    def of(function: FuncOp) -> "Evaluator":
        return Evaluator(function.args, list(function.body.ops)[:-1], returned_values(function))

    def __call__(
        self, *arrays: Array, observe: Callable[[SSAValue, Array], None] | None = None
    ) -> list[Array]:
        values = dict(zip(self._arguments, arrays, strict=True))
        with np.errstate(all="ignore"):
            for op, kernel, operands, last_uses in self._steps:
                try:
                    values[op.result] = kernel(*[values[operand] for operand in operands])
                except MemoryError:
                    raise DescantError(
                        f"{describe(op)}: out of memory for its {show_shape(op.shape)} result"
                    ) from None
                except DescantError as error:
                    # A composite's parts have its name.
                    cause = str(error).removeprefix(f"{describe(op)}: ")
                    raise DescantError(f"{describe(op)}: {cause}") from None
                if observe is not None:
                    observe(op.result, values[op.result])
                for operand in last_uses:
                    del values[operand]
        return [values[result] for result in self._results]
