"""The ops of `linalg`. Each named one is some indexing maps and a body, as `generic` spells out."""

import re
from collections.abc import Sequence
from functools import reduce

from xdsl.dialects.builtin import AffineMapAttr, ArrayAttr, StringAttr
from xdsl.ir import Operation
from xdsl.ir.affine import AffineDimExpr, AffineExpr, AffineMap
from xdsl.utils.hints import isa

from descant.frontends.linalg import scalars
from descant.frontends.linalg.scope import Scope, Value, as_term, attribute, numbers_in
from descant.frontends.linalg.space import Space
from descant.frontends.linalg.structured import Body, structured
from descant.frontends.linalg.terms import Term
from descant.ir.origin import name_of
from descant.ir.subscripts import indices
from descant.ir.tensor import Tensor
from descant.support.arrays import BOOL
from descant.support.errors import InvalidOp, require

_CONTRACTIONS = {
    "dot": "k,k,",
    "matvec": "mk,k,m",
    "vecmat": "k,kn,n",
    "matmul": "mk,kn,mn",
    "matmul_transpose_a": "km,kn,mn",
    "matmul_transpose_b": "mk,nk,mn",
    "batch_matvec": "bmk,bk,bm",
    "batch_vecmat": "bk,bkn,bn",
    "batch_matmul": "bmk,bkn,bmn",
    "batch_matmul_transpose_a": "bkm,bkn,bmn",
    "batch_matmul_transpose_b": "bmk,bnk,bmn",
    "batch_reduce_matmul": "bmk,bkn,mn",
    "mmt4d": "MKmk,NKnk,MNmn",
    "batch_mmt4d": "bMKmk,bNKnk,bMNmn",
    "contract": "",
}
"""The indices of the two factors, and of the result."""
_CONVOLUTION = re.compile(r"(depthwise_)?conv_([123])d(?:_([a-z]+)_([a-z]{2,}))?(?:_q)?")
_POOLING = re.compile(r"pooling_([a-z]+)_(sum|max|min)(_unsigned)?")
_SPATIAL = "dhw"
_ELEMENTWISE = {
    **{
        name: f"math.{name}" for name in "exp log ceil floor round sqrt rsqrt tanh erf powf".split()
    },
    **{name: f"arith.{name}" for name in ("negf", "select")},
    **{"abs": "math.absf", "div_unsigned": "arith.divui"},
    **{"max_unsigned": "arith.maxui", "min_unsigned": "arith.minui"},
}


def _word_in(op: Operation, name: str) -> str:
    """The case of an attribute such as `#linalg.type_fn<cast_unsigned>`."""
    found = re.search(r"(\w+)\s*>", str(attribute(op, name)))
    return found[1] if found else ""


def _given_maps(op: Operation) -> list[AffineMap] | None:
    if (maps := attribute(op, "indexing_maps")) is None:
        return None
    if not isa(maps, ArrayAttr[AffineMapAttr]):
        raise InvalidOp("its indexing_maps must be affine maps")
    return [each.data for each in maps]


def _rank(x: Value) -> int:
    return x.rank if isinstance(x, Tensor) else 0


def _lettered(*operands: Sequence[str | Sequence[tuple[str, int]]]) -> list[AffineMap]:
    """Maps whose subscripts are each a letter, or a sum of multiples of letters."""
    sums = [[[(x, 1)] if isinstance(x, str) else x for x in each] for each in operands]
    letters = [*dict.fromkeys(letter for each in sums[::-1] for x in each for letter, _ in x)]

    def subscript(terms: Sequence[tuple[str, int]]) -> AffineExpr:
        return reduce(AffineExpr.__add__, (AffineDimExpr(letters.index(x)) * k for x, k in terms))

    return [AffineMap(len(letters), 0, (*map(subscript, each),)) for each in sums]


def _sliding(op: Operation, image: str, window: str, result: str) -> list[AffineMap]:
    """A capital letter is the place within the window, on the axis of that letter."""
    axes = [letter for letter in image if letter in _SPATIAL]
    strides, dilations = (
        dict(zip(axes, numbers_in(op, key) if attribute(op, key) else [1] * len(axes), strict=True))
        for key in ("strides", "dilations")
    )
    read = [[(x, strides[x]), (x.upper(), dilations[x])] if x in axes else x for x in image]
    return _lettered(read, [x.upper() if x in axes else x for x in window], result)


def _convolution_maps(op: Operation, name: re.Match[str]) -> list[AffineMap]:
    plain = _SPATIAL[-int(name[2]) :]
    image, filters = name[3] or plain, name[4] or plain
    result = image + "m" * ("m" in filters) if name[1] else image.replace("c", "f")
    return _sliding(op, image, filters, result)


def _arithmetic(space: Space, function: str, a: Term, b: Term) -> Term:
    return space.call({"add": "or", "mul": "and"}[function] if a.dtype == BOOL else function, a, b)


def _sum_of_products(is_signed: bool) -> Body:
    def body(space: Space, _: Sequence[Term], elements: Sequence[Term]) -> list[Term]:
        *given, total = elements
        a, b, *zeros = (scalars.convert(space, x, total.dtype, is_signed=is_signed) for x in given)
        if zeros:
            a, b = (space.call("sub", x, zero) for x, zero in zip((a, b), zeros, strict=True))
        return [_arithmetic(space, "add", total, _arithmetic(space, "mul", a, b))]

    return body


def _pooled(function: str, is_signed: bool) -> Body:
    def body(space: Space, _: Sequence[Term], elements: Sequence[Term]) -> list[Term]:
        x, _window, total = elements
        x = scalars.convert(space, x, total.dtype, is_signed=is_signed)
        if is_signed:
            return [space.call("add" if function == "sum" else function, total, x)]
        return [scalars.apply_unsigned(space, function, total, x)]

    return body


def _elementwise(kind: str, is_signed: bool) -> Body:
    def body(space: Space, _: Sequence[Term], elements: Sequence[Term]) -> list[Term]:
        *operands, dtype = *elements[:-1], elements[-1].dtype
        match kind.removesuffix("_signed"):
            case "copy":
                return [scalars.convert(space, operands[0], dtype, is_signed=is_signed)]
            case "reciprocal":
                return [space.call("div", 1, *operands)]
            case "add" | "mul":
                return [_arithmetic(space, kind, *operands)]
            case "sub" | "div" | "max" | "min" | "square" as function:
                return [space.call(function, *operands)]
            case _:
                require(kind in _ELEMENTWISE, f"linalg.{kind} cannot be imported")
                return [scalars.apply(space, _ELEMENTWISE[kind], operands, dtype)]

    return body


def _written_body(scope: Scope, op: Operation, count: int) -> Body:
    """A region, or the name of the one op that it would hold. `count` is that of the inputs."""
    is_map = name_of(op) == "linalg.map"

    def body(space: Space, point: Sequence[Term], elements: Sequence[Term]) -> list[Term]:
        if isinstance(payload := attribute(op, "payload"), StringAttr):
            operands = elements[:count] if is_map else elements[::-1]
            return [scalars.apply(space, payload.data, operands, elements[-1].dtype)]
        require(len(op.regions) == 1 and len(op.regions[0].blocks) == 1, "it needs a body")
        block = op.regions[0].block
        # Only newer releases give the body of a map an element of its result.
        given = elements[: max(count, len(block.args))] if is_map else elements
        return [*map(as_term, scope.at(point).inside(block, given, space))]

    return body


def _maps_and_body(
    scope: Scope, op: Operation, operands: Sequence[Value], inits: Sequence[Tensor]
) -> tuple[Sequence[AffineMap], Body]:
    name, rank = name_of(op).removeprefix("linalg."), inits[0].rank
    is_signed = _word_in(op, "cast") != "cast_unsigned"
    whole, written = AffineMap.identity(rank), _written_body(scope, op, len(operands))

    def without(axes: Sequence[int], rank: int) -> AffineMap:
        return AffineMap(rank, 0, tuple(x for n, x in enumerate(indices(rank)) if n not in axes))

    def with_zero_points(maps: Sequence[AffineMap]) -> list[AffineMap]:
        return [*maps[:2], *[AffineMap(maps[0].num_dims, 0, ())] * (len(operands) - 2), *maps[2:]]

    if (letters := _CONTRACTIONS.get(name.removeprefix("quantized_"))) is not None:
        maps = _given_maps(op) or _lettered(*letters.split(","))
        return with_zero_points(maps), _sum_of_products(is_signed)
    if found := _CONVOLUTION.fullmatch(name):
        return with_zero_points(_convolution_maps(op, found)), _sum_of_products(is_signed)
    if found := _POOLING.fullmatch(name):
        window = "".join(letter for letter in found[1] if letter in _SPATIAL)
        return _sliding(op, found[1], window, found[1]), _pooled(found[2], not found[3])
    match name:
        case "generic":
            return _given_maps(op) or [], written
        case "map":
            return [whole] * (len(operands) + 1), written
        case "reduce":
            axes, rank = numbers_in(op, "dimensions"), _rank(operands[0])
            return [without([], rank)] * len(operands) + [without(axes, rank)] * len(inits), written
        case "broadcast":
            return [without(numbers_in(op, "dimensions"), rank), whole], _elementwise("copy", True)
        case "transpose":
            order = numbers_in(op, "permutation")
            source = AffineMap(rank, 0, tuple(AffineDimExpr(order.index(n)) for n in range(rank)))
            return [source, whole], _elementwise("copy", True)
        case _:
            kind = _word_in(op, "kind") if name == "elementwise" else name
            maps = _given_maps(op) or [
                whole if _rank(x) else without(range(rank), rank) for x in (*operands, *inits)
            ]
            return maps, _elementwise(kind, is_signed)


def import_linalg(scope: Scope, op: Operation) -> Sequence[Value]:
    require(op.results, "it has no result")
    count = len(op.operands) - len(op.results)
    operands = [scope.values[x] for x in op.operands[:count]]
    inits = [*map(scope.tensor, op.operands[count:])]
    match name_of(op):
        case "linalg.fill":
            filler = scalars.convert(
                scope.space, as_term(*operands), inits[0].dtype, is_signed=True
            )
            return [scope.filled(inits[0].shape, filler)]
        case "linalg.softmax":
            return [scope.tensor(op.operands[0]).softmax(*numbers_in(op, "dimension"))]
        case _:
            return structured(scope, operands, inits, *_maps_and_body(scope, op, operands, inits))
