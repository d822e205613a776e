"""Reverse-mode differentiation of a straight line of ops. The rules are the ops' own."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from xdsl.ir import Operation, SSAValue

from descant.dialects.flow import FlowOp
from descant.dialects.graph.elementwise import BitcastOp
from descant.ir.builder import Builder
from descant.ir.interfaces import Decomposable, Differentiable, as_list
from descant.ir.op import takes_or_gives_quantized
from descant.ir.origin import describe
from descant.ir.tensor import Tensor
from descant.ir.types import holds_floats, quantization_of, shape_of, size_of
from descant.passes.autodiff.regions import through_flow
from descant.support.errors import DescantError


def depending_on(sources: Iterable[SSAValue], ops: Iterable[Operation]) -> set[SSAValue]:
    found = set(sources)
    for op in ops:
        if not found.isdisjoint(op.operands):
            found.update(op.results)
    return found


def backpropagate(
    ops: Sequence[Operation],
    seeds: Iterable[tuple[SSAValue, Tensor]],
    sources: Collection[SSAValue],
    builder: Builder,
) -> dict[SSAValue, Tensor]:
    """Build the gradient of each source that has one, given those of some results as `seeds`."""
    active, gradients = depending_on(sources, ops), dict[SSAValue, Tensor]()

    def accumulate(parts: Iterable[tuple[SSAValue, Tensor]]) -> None:
        for value, part in parts:
            gradients[value] = gradients[value] + part if value in gradients else part

    accumulate(seeds)
    for op in reversed(ops):
        dys: dict[SSAValue, Tensor] = {
            y: gradients[y] for y in op.results if y in gradients and size_of(y)
        }
        if dys and not active.isdisjoint(op.operands):
            builder.inherit_from(op)
            wanted = [n for n, x in enumerate(op.operands) if x in active and _has_gradient(x)]
            accumulate(_through(op, dys, wanted, builder))
    return {value: gradients[value] for value in sources if value in gradients}


def _has_gradient(value: SSAValue) -> bool:
    return (holds_floats(value) or quantization_of(value) is not None) and size_of(value) != 0


def _parts(op: Operation, xs: Sequence[Tensor]) -> Tensor | Sequence[Tensor] | None:
    if isinstance(op, Differentiable) and (parts := op.gradient_parts(*xs)) is not None:
        return parts
    has_rule = isinstance(op, Differentiable) and op.has_gradient_rule()
    return op.decompose(*xs) if isinstance(op, Decomposable) and not has_rule else None


def _through(
    op: Operation, dys: Mapping[SSAValue, Tensor], wanted: Sequence[int], builder: Builder
) -> Iterable[tuple[SSAValue, Tensor]]:
    if isinstance(op, FlowOp):
        return through_flow(op, dys, wanted, builder, backpropagate)
    xs, first = [Tensor(builder, operand) for operand in op.operands], len(builder.ops)
    if (parts := _parts(op, xs)) is not None:
        pairs = zip(op.results, as_list(parts), strict=True)
        seeds = [(part.value, dys[y]) for y, part in pairs if y in dys]
        sources = dict.fromkeys(op.operands[n] for n in wanted)
        return backpropagate(builder.ops[first:], seeds, sources, builder).items()
    try:
        if takes_or_gives_quantized(op):
            raise DescantError("a quantized op has no gradient; differentiate the float model")
        if not isinstance(op, Differentiable):
            raise DescantError(f"{op.name} has no gradient")
        if isinstance(op, BitcastOp):
            # Its bits may be those of a float, so the gradient cannot be taken for zero.
            wanted = [0]
        ys = [Tensor(builder, result) for result in op.results]
        every = [dys[y.value] if y.value in dys else y.like(0).broadcast(y.shape) for y in ys]
        found = [(op.operands[n], op.operand_gradient(n, every, ys, xs)) for n in wanted]
        for x, part in found:
            if part is not None and part.shape != shape_of(x):
                raise DescantError(f"{op.name} gave a {part.value.type} as a {x.type}'s gradient")
    except DescantError as error:
        raise DescantError(f"{describe(op)}: {error}") from None
    return [(x, part) for x, part in found if part is not None]
