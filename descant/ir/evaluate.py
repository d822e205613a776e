"""Running ops with numpy. Each op brings its own meaning, so every level runs the same way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from descant.ir.builder import Builder
from descant.ir.effects import has_effects
from descant.ir.interfaces import Decomposable, Evaluable, as_list
from descant.ir.origin import describe
from descant.ir.signature import body_ops, returned_values
from descant.ir.tensor import Tensor
from descant.ir.types import shape_of, storage_of
from descant.support.arrays import Array, show_shape
from descant.support.errors import DescantError, require

Body = Callable[..., Tensor | Sequence[Tensor]]


def can_evaluate(op: Operation) -> bool:
    return isinstance(op, Evaluable | Decomposable)


def _prepared(op: Operation) -> Callable[..., Any]:
    if isinstance(op, Evaluable):
        return op.prepared() if op.CHECKS_ITS_RESULTS else partial(_checked, op, op.prepared())
    assert isinstance(op, Decomposable)
    return partial(_checked, op, kernel_of(op, op.operand_types, op.decompose))


def _checked(op: Operation, kernel: Callable[..., Any], *arrays: Array) -> Any:
    """Later ops, and machine code, rely on the shapes and types that the IR states."""
    made = kernel(*arrays)
    results = [np.asarray(x) for x in as_list(made)] if op.results else []
    require(len(results) == len(op.results), f"{op.name} must give an array for each result")
    for array, result in zip(results, op.results, strict=True):
        is_right = (array.shape, array.dtype) == (shape_of(result), storage_of(result))
        require(
            is_right,
            f"{op.name} computed {show_shape(array.shape)} {array.dtype} for a {result.type}",
        )
    return results[0] if len(results) == 1 else results


class Evaluator:
    """Runs a straight line of ops, and drops each array after its last use."""

    def __init__(
        self, arguments: Sequence[SSAValue], ops: Iterable[Operation], results: Sequence[SSAValue]
    ):
        self._arguments = arguments
        self._results = results
        self._steps: list[
            tuple[Operation, Callable[..., Any], tuple[SSAValue, ...], set[SSAValue]]
        ] = []
        needed = set(results)
        for op in reversed(list(ops)):
            if not can_evaluate(op):
                raise DescantError(f"{describe(op)}: the interpreter cannot run {op.name}")
            if not needed.isdisjoint(op.results) or has_effects(op):
                operands = tuple(op.operands)
                self._steps.append((op, _prepared(op), operands, {*operands, *op.results} - needed))
                needed.update(operands)
        self._steps.reverse()

    @staticmethod
    def of(function: FuncOp) -> Evaluator:
        return Evaluator(function.args, body_ops(function), returned_values(function))

    def __call__(
        self, *arrays: Array, observe: Callable[[SSAValue, Array], None] | None = None
    ) -> list[Array]:
        values = dict(zip(self._arguments, arrays, strict=True))
        with np.errstate(all="ignore"):
            for op, kernel, operands, last_uses in self._steps:
                try:
                    made = kernel(*[values[operand] for operand in operands])
                except MemoryError:
                    shapes = " and ".join(show_shape(shape_of(x)) for x in op.results)
                    raise DescantError(
                        f"{describe(op)}: out of memory for its {shapes} result"
                    ) from None
                except DescantError as error:
                    # A composite's parts have its name.
                    cause = str(error).removeprefix(f"{describe(op)}: ")
                    raise DescantError(f"{describe(op)}: {cause}") from None
                if len(results := op.results) == 1:
                    values[results[0]] = made
                else:
                    values.update(zip(results, made or (), strict=True))
                if observe is not None:
                    for result in results:
                        observe(result, values[result])
                for value in last_uses:
                    del values[value]
        return [values[result] for result in self._results]


def trace(
    op: Operation, types: Sequence[Attribute], body: Body
) -> tuple[Sequence[SSAValue], Sequence[Operation], list[SSAValue]]:
    """The arguments, ops and results of what `body` builds for an op, apart from any model."""
    block, builder = Block(arg_types=types), Builder.in_place_of(op)
    results = as_list(body(*(Tensor(builder, argument) for argument in block.args)))
    require(
        len(results) == len(op.results) and all(type(x) is Tensor for x in results),
        f"the parts of {op.name} must give a tensor for each of its results",
    )
    return block.args, builder.ops, [result.value for result in results]


def kernel_of(op: Operation, types: Sequence[Attribute], body: Body) -> Callable[..., Any]:
    """A function on arrays that computes an op's results as `body` builds them."""
    run = Evaluator(*trace(op, types, body))
    return (lambda *arrays: run(*arrays)[0]) if len(op.results) == 1 else run
