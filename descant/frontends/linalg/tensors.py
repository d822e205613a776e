"""The ops of the `tensor` dialect."""

from collections.abc import Callable, Iterator, Sequence
from math import prod
from typing import Any

from xdsl.dialects import tensor
from xdsl.ir import Operation, SSAValue

from descant.dialects.dataflow import WriteOp
from descant.frontends.linalg.scope import Scope, Value, as_term, numbers_in
from descant.frontends.linalg.space import Space
from descant.frontends.linalg.terms import Term, as_size, integer, known
from descant.frontends.linalg.types import declared_shape, element_dtype
from descant.ir.sizes import Span
from descant.ir.subscripts import Read
from descant.ir.tensor import Tensor, build, concat
from descant.support.arrays import Shape
from descant.support.errors import InvalidOp, require


def _result_shape(scope: Scope, op: Operation, dynamic: Sequence[SSAValue]) -> Shape:
    declared = declared_shape(op.result_types[0])
    require(declared.count(None) == len(dynamic), "it needs an operand for each dynamic size")
    sizes = (scope.size(scope.scalar(x)) for x in dynamic)
    return tuple(next(sizes) if size is None else size for size in declared)


def _empty(scope: Scope, op: Operation) -> Value:
    return scope.filled(
        _result_shape(scope, op, op.operands), known(0, element_dtype(op.result_types[0]))
    )


def _splat(scope: Scope, op: Operation) -> Value:
    return scope.filled(_result_shape(scope, op, op.operands[1:]), scope.scalar(op.operands[0]))


def _generated(scope: Scope, op: Operation, shape: Shape) -> Tensor:
    space = scope.over(shape)
    (element,) = scope.inside(op.regions[0].block, space.indices(), space)
    return space.tensor(as_term(element))


def _generate(scope: Scope, op: Operation) -> Value:
    return _generated(scope, op, _result_shape(scope, op, op.operands))


def _from_elements(scope: Scope, op: Operation) -> Value:
    elements = [scope.over((1,)).tensor(scope.scalar(x)) for x in op.operands]
    return concat(elements, 0).reshape(_result_shape(scope, op, ()))


def _dim(scope: Scope, op: Operation) -> Value:
    x, axis = scope.tensor(op.operands[0]), as_size(scope.scalar(op.operands[1]))
    if type(axis) is not int or not 0 <= axis < x.rank:
        raise InvalidOp(f"its axis must be a constant below {x.rank}")
    return integer(x.shape[axis])


def _extract(scope: Scope, op: Operation) -> Value:
    source, *subscripts = op.operands
    return scope.element(scope.space, scope.tensor(source), [*map(scope.scalar, subscripts)])


def _insert(scope: Scope, op: Operation) -> Value:
    scalar, destination, *subscripts = op.operands
    target = scope.space.place(scope.tensor(destination), [*map(scope.scalar, subscripts)])
    return build(scope.builder, WriteOp((), target, scope.space.read(scope.scalar(scalar))))


def _collapse_shape(scope: Scope, op: tensor.CollapseShapeOp) -> Value:
    x = scope.tensor(op.src)
    return x.reshape([prod(x.shape[n.value.data] for n in group) for group in op.reassociation])


def _expand_shape(scope: Scope, op: tensor.ExpandShapeOp) -> Value:
    sizes = scope.mixed(numbers_in(op, "static_output_shape"), iter(op.dynamic_output_shape))
    return scope.tensor(op.src).reshape([*map(scope.size, sizes)])


def _reshape(scope: Scope, op: Operation) -> Value:
    x, sizes = map(scope.tensor, op.operands)
    return x.reshape(
        [
            scope.size(scope.element(scope.space, sizes, [integer(axis)])) if size is None else size
            for axis, size in enumerate(declared_shape(op.result_types[0]))
        ]
    )


def _slice(scope: Scope, op: Operation, dynamic: Iterator[SSAValue]) -> tuple[Space, list[Term]]:
    """The slice's own indices, and the subscripts that they stand for."""
    names = "static_offsets", "static_sizes", "static_strides"
    offsets, sizes, strides = (scope.mixed(numbers_in(op, name), dynamic) for name in names)
    space = scope.over(tuple(map(scope.size, sizes)))
    steps = zip(offsets, space.domain, space.indices(), strides, strict=True)
    return space, [
        offset if size == 1 else space.call("add", offset, space.call("mul", index, stride))
        for offset, size, index, stride in steps
    ]


def _extract_slice(scope: Scope, op: Operation) -> Value:
    space, subscripts = _slice(scope, op, iter(op.operands[1:]))
    part = space.tensor(scope.element(space, scope.tensor(op.operands[0]), subscripts))
    # The result may lack axes of size 1.
    declared, shape = [*declared_shape(op.result_types[0])], list[int]()
    for size, static in zip(part.shape, numbers_in(op, "static_sizes"), strict=True):
        if static != 1 or declared[len(shape) :][:1] == [1]:
            shape.append(size)
    return part.reshape(shape)


def _insert_slice(scope: Scope, op: Operation) -> Value:
    part, whole = map(scope.tensor, op.operands[:2])
    space, subscripts = _slice(scope, op, iter(op.operands[2:]))
    source = Read.whole(part.reshape(space.domain).value)
    return build(scope.builder, WriteOp(space.domain, space.place(whole, subscripts), source))


def _pad(scope: Scope, op: Operation) -> Value:
    x, dynamic = scope.tensor(op.operands[0]), iter(op.operands[1:])
    low, high = (
        [*map(scope.size, scope.mixed(numbers_in(op, name), dynamic))]
        for name in ("static_low", "static_high")
    )
    # torch-mlir crops by padding with a negative amount.
    cuts = [[-n if type(n) is int and n < 0 else 0 for n in side] for side in (low, high)]
    spans = (Span(a, size - a - b) for a, size, b in zip(cuts[0], x.shape, cuts[1], strict=True))
    room = _generated(scope, op, tuple(map(sum, zip(low, x.shape, high, strict=True))))
    space = scope.over((x := x.take_ranges(dict(enumerate(spans)))).shape)
    starts = (integer(n + cut) for n, cut in zip(low, cuts[0], strict=True))
    places = [space.call("add", *pair) for pair in zip(space.indices(), starts, strict=True)]
    return build(scope.builder, WriteOp(x.shape, space.place(room, places), Read.whole(x.value)))


TENSOR_OPS: dict[str, Callable[[Scope, Any], Value]] = {
    "tensor.empty": _empty,
    "tensor.splat": _splat,
    "tensor.generate": _generate,
    "tensor.from_elements": _from_elements,
    "tensor.dim": _dim,
    "tensor.extract": _extract,
    "tensor.insert": _insert,
    "tensor.cast": lambda scope, op: scope.tensor(op.source),
    "tensor.collapse_shape": _collapse_shape,
    "tensor.expand_shape": _expand_shape,
    "tensor.reshape": _reshape,
    "tensor.extract_slice": _extract_slice,
    "tensor.insert_slice": _insert_slice,
    "tensor.pad": _pad,
    "tensor.concat": lambda scope, op: concat(
        [*map(scope.tensor, op.operands)], *numbers_in(op, "dim")
    ),
}
