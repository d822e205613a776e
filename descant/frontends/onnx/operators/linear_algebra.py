"""Matrix products."""

from collections.abc import Collection
from math import prod

from descant.dialects.graph.base import NUMBERS, common_type
from descant.frontends.onnx.node import Node, Operators
from descant.ir.agreement import broadcast_shapes
from descant.ir.sizes import may_equal
from descant.ir.tensor import Tensor
from descant.support.arrays import FLOAT64, kind_of, working_type
from descant.support.errors import require

operators = Operators()


@operators.define("MatMul")
def matmul(node: Node, a: Tensor, b: Tensor) -> Tensor:
    return a @ b


@operators.define("Gemm")
def gemm(
    node: Node,
    a: Tensor,
    b: Tensor,
    c: Tensor | None = None,
    *,
    alpha: float = 1.0,
    beta: float = 1.0,
    trans_a: int = 0,
    trans_b: int = 0,
) -> Tensor:
    require(b.rank == 2 and (a.rank == 2 or node.opset >= 29), "both factors must be matrices")
    a = a.move_axis(-1, -2) if trans_a and a.rank > 1 else a
    dtype = common_type([x.dtype for x in (a, b, c) if x is not None], NUMBERS)
    if (alpha, beta) != (1, 1):
        # The product may not fit in a type that holds the scaled result.
        is_whole = kind_of(dtype) != "f" and alpha % 1 == beta % 1 == 0
        wide = working_type(dtype) if is_whole or kind_of(dtype) == "f" else FLOAT64
        a, b, c = a.cast(wide), b.cast(wide), None if c is None else c.cast(wide)
    product = (a @ (b.transpose() if trans_b else b)) * alpha
    if c is None or beta == 0:
        return product.cast(dtype)
    total = product + c * beta
    is_alike = total.rank == product.rank and all(map(may_equal, total.shape, product.shape))
    require(is_alike, "C is larger than A * B")
    return total.cast(dtype)


def _labelled(x: Tensor, term: str) -> tuple[Tensor, list[str]]:
    """A label for each axis. An ellipsis counts from its end, and a repeat takes the diagonal."""
    head, dots, tail = term.partition("...")
    hidden = x.rank - len(head) - len(tail)
    require(hidden >= 0 if dots else hidden == 0, f"{term!r} does not suit a rank of {x.rank}")
    labels = [*head, *(f".{n:02}" for n in range(99 - hidden, 99)), *tail]
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            pair = [axis for axis, each in enumerate(labels) if each == label][:2]
            rest = [axis for axis in range(x.rank) if axis not in pair]
            size = x.shape[pair[0]]
            require(size == x.shape[pair[1]], f"the axes labelled {label!r} differ in size")
            x = x.transpose(rest + pair)
            x = x.reshape([*x.shape[:-2], size * size])[..., :: size + 1]
            labels = [labels[axis] for axis in rest] + [label]
    return x, labels


def _sum_out(x: Tensor, labels: list[str], needed: Collection[str]) -> tuple[Tensor, list[str]]:
    unused = [axis for axis, label in enumerate(labels) if label not in needed]
    return x.sum(unused), [label for label in labels if label in needed]


def _multiply(
    a: tuple[Tensor, list[str]], b: tuple[Tensor, list[str]], needed: Collection[str]
) -> tuple[Tensor, list[str]]:
    (x, left), (y, right) = _sum_out(*a, {*needed, *b[1]}), _sum_out(*b, {*needed, *a[1]})
    sizes = dict(zip(left, x.shape, strict=True))
    for label, size in zip(right, y.shape, strict=True):
        (sizes[label],) = broadcast_shapes((sizes.get(label, 1),), (size,))
    batch = [label for label in left if label in right and label in needed]
    inner = [label for label in left if label in right and label not in needed]
    rows, columns = [n for n in left if n not in right], [n for n in right if n not in left]

    def matrices(z: Tensor, labels: list[str], *groups: list[str]) -> Tensor:
        order = [label for group in groups for label in group]
        z = z.transpose([labels.index(label) for label in order])
        z = z.broadcast([sizes[label] for label in order])
        return z.reshape([prod(sizes[label] for label in group) for group in groups])

    product = matrices(x, left, batch, rows, inner) @ matrices(y, right, batch, inner, columns)
    labels = batch + rows + columns
    return product.reshape([sizes[label] for label in labels]), labels


@operators.define("Einsum")
def einsum(node: Node, *inputs: Tensor, equation: str) -> Tensor:
    sources, arrow, target = equation.replace(" ", "").partition("->")
    terms = sources.split(",")
    require(len(terms) == len(inputs), f"{equation!r} is not for {len(inputs)} inputs")
    operands = [_labelled(x, term) for x, term in zip(inputs, terms, strict=True)]
    hidden = sorted({label for _, labels in operands for label in labels if label[0] == "."})
    if not arrow:
        target = "..." + "".join(
            sorted(c for c in sources if c.isalpha() and sources.count(c) == 1)
        )
    head, dots, tail = target.partition("...")
    wanted = [*head, *(hidden if dots else ()), *tail]
    result = operands[0]
    for position, operand in enumerate(operands[1:], 2):
        later = {label for _, labels in operands[position:] for label in labels}
        result = _multiply(result, operand, {*wanted, *later})
    x, labels = _sum_out(*result, wanted)
    return x.transpose([labels.index(label) for label in wanted])


@operators.define("Det")
def det(node: Node, x: Tensor) -> Tensor:
    """By Gaussian elimination, with the greatest element of each column as its pivot."""
    require(x.rank > 1 and may_equal(*x.shape[-2:]), "it takes square matrices")
    rest = x.cast(working_type(x.dtype))
    total = node.full(x.shape[:-2], 1, rest.dtype)
    for left in node.unrolling.turns(x.shape[-1]):
        best = abs(rest[..., :1]).argmax(-2, keepdims=True)
        is_best = node.arange(x.shape[-1] - left, 0, 2).equal(best)
        row = is_best.select(rest, 0).sum(-2, keepdims=True)
        pivot, others = row[..., :1], is_best.select(rest[..., :1, :], rest)[..., 1:, :]
        total *= best.equal(0).select(pivot, -pivot)[..., 0, 0]
        rest = others[..., 1:] - others[..., :1] / pivot.equal(0).select(1, pivot) * row[..., 1:]
    return total.cast(x.dtype)
