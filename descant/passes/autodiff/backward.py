"""Reverse-mode differentiation of a straight line of ops. The rules are the ops' own."""

from collections.abc import Collection, Iterable, Sequence

from xdsl.ir import SSAValue

from descant.dialects.graph.elementwise import BitcastOp
from descant.dialects.graph.tensor import Tensor
from descant.ir.builder import Builder
from descant.ir.op import TensorOp
from descant.ir.origin import describe, inner_location
from descant.ir.types import dtype_of, size_of
from descant.support.arrays import kind_of
from descant.support.errors import DescantError


def depending_on(sources: Iterable[SSAValue], ops: Iterable[TensorOp]) -> set[SSAValue]:
    found = set(sources)
    for op in ops:
        if not found.isdisjoint(op.operands):
            found.add(op.result)
    return found


def backpropagate(
    ops: Sequence[TensorOp], result: SSAValue, seed: Tensor, sources: Collection[SSAValue]
) -> dict[SSAValue, Tensor]:
    """Build the gradient of each source that has one, given `seed` as that of the result."""
    active, gradients = depending_on(sources, ops), {result: seed}
    for op in reversed(ops):
        wanted = [
            n
            for n, operand in enumerate(op.operands)
            if operand in active and kind_of(dtype_of(operand)) == "f" and size_of(operand)
        ]
        if op.result in gradients and size_of(op.result) and not active.isdisjoint(op.operands):
            seed.builder.location = inner_location(op)
            for value, part in _through(op, gradients[op.result], wanted, seed.builder):
                gradients[value] = gradients[value] + part if value in gradients else part
    return {value: gradients[value] for value in sources if value in gradients}


def _through(
    op: TensorOp, dy: Tensor, wanted: Sequence[int], builder: Builder
) -> Iterable[tuple[SSAValue, Tensor]]:
    xs, first = [Tensor(builder, operand) for operand in op.operands], len(builder.ops)
    if (parts := op.gradient_parts(*xs)) is not None:
        sources = dict.fromkeys(op.operands[n] for n in wanted)
        return backpropagate(builder.ops[first:], parts.value, dy, sources).items()
    try:
        if op.is_quantized():
            raise DescantError("a quantized op has no gradient; differentiate the float model")
        if isinstance(op, BitcastOp):
            # Its bits may be those of a float, so the gradient cannot be taken for zero.
            wanted = [0]
        found = [(n, op.gradient(n, dy, Tensor(builder, op.result), *xs)) for n in wanted]
    except DescantError as error:
        raise DescantError(f"{describe(op)}: {error}") from None
    return [(op.operands[n], part) for n, part in found if part is not None]
