"""A structured op of `linalg`, given its indexing maps and its body, as `dataflow` ops."""

from collections.abc import Callable, Sequence

from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap

from descant.dialects.dataflow import WriteOp
from descant.frontends.linalg.reductions import gathered
from descant.frontends.linalg.scope import Scope, Value
from descant.frontends.linalg.space import Space
from descant.frontends.linalg.terms import Term, Total, integer
from descant.ir.sizes import is_open
from descant.ir.subscripts import ZERO
from descant.ir.tensor import Tensor, build
from descant.support.arrays import Shape
from descant.support.errors import require

Body = Callable[[Space, Sequence[Term], Sequence[Term]], Sequence[Term]]
"""Maps the op's indices and an element of each operand to an element of each result."""


def _extents(scope: Scope, operands: Sequence[Value], maps: Sequence[AffineMap]) -> Shape:
    """Each index runs along the axes that it subscripts by itself."""
    sizes: list[list[int]] = [[] for _ in range(maps[0].num_dims)]
    for x, each in zip(operands, maps, strict=True):
        shape = x.shape if isinstance(x, Tensor) else ()
        require(len(shape) == len(each.results), f"the map {each} is not for {len(shape)} axes")
        require(
            each.num_dims == len(sizes) and not each.num_symbols, "its maps differ in their indices"
        )
        for subscript, size in zip(each.results, shape, strict=True):
            if isinstance(subscript, AffineDimExpr):
                sizes[subscript.position].append(size)
    require(all(sizes), "no axis gives the range of one of its indices")
    extents = tuple(min(found, key=lambda n: (is_open(n), len(str(n)))) for found in sizes)
    for extent, found in zip(extents, sizes, strict=True):
        for size in found:
            scope.agree(extent, size)
    return extents


def _stored(
    space: Space,
    term: Term,
    init: Tensor,
    subscripts: Sequence[AffineExpr],
    order: Sequence[int],
    point: Sequence[Term],
) -> Tensor:
    """The result, whose elements are the term at each point of the space."""
    require(term.dtype == init.dtype, f"its body yields {term.dtype} for a tensor of {init.dtype}")
    axes = [x.position for x in subscripts if isinstance(x, AffineDimExpr)]
    pairs = [*zip(subscripts, init.shape, strict=True)]
    if sorted(axes) == sorted(order) and all(
        isinstance(x, AffineDimExpr) or (x, n) == (ZERO, 1) for x, n in pairs
    ):
        whole = space.tensor(term).transpose([order.index(n) for n in axes])
        return whole.unsqueeze([axis for axis, x in enumerate(subscripts) if x == ZERO])
    target = space.place(init, [space.affine(x, point) for x in subscripts])
    write = WriteOp(space.domain, target, space.read(term))
    require(write.writes_each_once(), "it writes an element of its result more than once")
    return build(space.builder, write)


def structured(
    scope: Scope,
    operands: Sequence[Value],
    inits: Sequence[Tensor],
    maps: Sequence[AffineMap],
    body: Body,
) -> list[Tensor]:
    """The indices that no result has are the ones that it reduces."""
    require(inits and len(maps) == len(operands) + len(inits), "it needs a map for each operand")
    extents, outputs = _extents(scope, [*operands, *inits], maps), maps[len(operands) :]
    kept = [*dict.fromkeys(n for x in outputs[0].results for n in sorted(x.used_dims()))]
    require(
        all(each.used_dims() == {*kept} for each in outputs), "its results have different indices"
    )
    order = kept + [n for n, extent in enumerate(extents) if n not in kept and extent != 1]
    space = scope.over(tuple(extents[n] for n in order))
    point = [space.index(order.index(n)) if n in order else integer(0) for n in range(len(extents))]
    outer = space if order == kept else scope.over(space.domain[: len(kept)])

    def element(space: Space, x: Value, map: AffineMap) -> Term:
        if not isinstance(x, Tensor):
            return x
        return scope.element(space, x, [space.affine(each, point) for each in map.results])

    elements = [element(space, x, each) for x, each in zip(operands, maps, strict=False)]
    starts = [element(outer, x, each) for x, each in zip(inits, outputs, strict=True)]
    totals = [Total(x.dtype) for x in inits]
    news = body(space, point, [*elements, *(starts if space is outer else totals)])
    require(len(news) == len(inits), f"its body must yield {len(inits)} values")
    if space is not outer:
        news = gathered(space, len(kept), totals, news, starts)
    return [
        _stored(outer, new, init, each.results, kept, point)
        for new, init, each in zip(news, inits, outputs, strict=True)
    ]
