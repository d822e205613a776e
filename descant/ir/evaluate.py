"""Running ops with numpy. Each op brings its own meaning, so every level runs the same way."""

from __future__ import annotations

from collections.abc import Callable, Iterable, MutableMapping, Sequence
from functools import lru_cache, partial
from typing import Any

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue

from descant.ir.binding import bind_shapes, op_at, symbols_of
from descant.ir.builder import Builder
from descant.ir.effects import has_effects
from descant.ir.interfaces import Decomposable, Evaluable, Run, RunsWithSizes, as_list
from descant.ir.origin import describe
from descant.ir.signature import body_ops, returned_values
from descant.ir.sizes import SizeMismatch
from descant.ir.tensor import Tensor
from descant.ir.types import has_open_type, shape_of, storage_of
from descant.support.arrays import Array, show_shape
from descant.support.errors import DescantError, require

Body = Callable[..., Tensor | Sequence[Tensor]]
_CACHED_SHAPES = 8


def can_evaluate(op: Operation) -> bool:
    return isinstance(op, Evaluable | Decomposable | RunsWithSizes)


def _prepared(op: Operation) -> Callable[..., Any]:
    if isinstance(op, Evaluable):
        return op.prepared() if op.CHECKS_ITS_RESULTS else partial(_checked, op, op.prepared())
    assert isinstance(op, Decomposable)
    return partial(_checked, op, kernel_of(op, op.operand_types, op.decompose))


def _checked(op: Operation, kernel: Callable[..., Any], *arrays: Array) -> Any:
    """Run a kernel and check its results' shapes and types, which later ops rely on."""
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


class _WithSizes:
    """Runs an op with open sizes, usually as a copy that is specialised for the call's sizes."""

    def __init__(self, op: Operation):
        self._op, self._symbols = op, sorted(symbols_of(op))
        self._own = op.prepared_with_sizes() if isinstance(op, RunsWithSizes) else None
        self._fixed = lru_cache(_CACHED_SHAPES)(self._prepare)

    def _prepare(self, *numbers: int) -> Callable[..., Any]:
        return _prepared(op_at(self._op, dict(zip(self._symbols, numbers, strict=True))))

    def __call__(self, run: Run, *arrays: Array) -> Any:
        if self._own is None:
            return self._fixed(*(run.binding[name] for name in self._symbols))(*arrays)
        results = self._own(run, *arrays)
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
                needs_sizes = isinstance(op, RunsWithSizes) or symbols_of(op)
                kernel = _WithSizes(op) if needs_sizes else _prepared(op)
                self._steps.append((op, kernel, operands, {*operands, *op.results} - needed))
                needed.update(operands)
        self._steps.reverse()
        self._open = {n: shape_of(x) for n, x in enumerate(arguments) if has_open_type(x)}

    @staticmethod
    def of(function: FuncOp) -> Evaluator:
        return Evaluator(function.args, body_ops(function), returned_values(function))

    @staticmethod
    def of_block(block: Block) -> Evaluator:
        *ops, terminator = block.ops
        return Evaluator(block.args, ops, terminator.operands)

    def __call__(
        self,
        *arrays: Array,
        observe: Callable[[SSAValue, Array], None] | None = None,
        binding: MutableMapping[str, int] | None = None,
    ) -> list[Array]:
        """Open sizes are read from the arrays, unless there is a `binding` of them already."""
        if binding is None:
            shapes = ((f"argument {n}", x, arrays[n].shape) for n, x in self._open.items())
            bind_shapes(shapes, binding := {})
        run = Run(binding, observe)
        values = dict(zip(self._arguments, arrays, strict=True))
        with np.errstate(all="ignore"):
            for op, kernel, operands, last_uses in self._steps:
                try:
                    given = [values[operand] for operand in operands]
                    made = kernel(run, *given) if type(kernel) is _WithSizes else kernel(*given)
                except MemoryError:
                    shapes = " and ".join(show_shape(shape_of(x)) for x in op.results)
                    raise DescantError(
                        f"{describe(op)}: out of memory for its {shapes} result"
                    ) from None
                except DescantError as error:
                    # A composite's parts have its name.
                    cause = str(error).removeprefix(f"{describe(op)}: ")
                    kind = SizeMismatch if isinstance(error, SizeMismatch) else DescantError
                    raise kind(f"{describe(op)}: {cause}") from None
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
