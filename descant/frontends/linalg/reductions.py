"""Recognising the reduction in a structured op's body, and building it as `dataflow.reduce`."""

from collections.abc import Sequence
from typing import NamedTuple

from descant.dialects.dataflow import FUNCTIONS, ReduceOp
from descant.frontends.linalg.space import Space
from descant.frontends.linalg.terms import (
    Call,
    Element,
    Term,
    Total,
    is_number,
    parts,
    same,
)
from descant.ir.subscripts import Read
from descant.ir.tensor import build
from descant.support.arrays import BOOL, highest, kind_of, lowest
from descant.support.errors import InvalidOp

_COMBINERS = {"add": "sum", "mul": "prod", "max": "max", "min": "min"}
_COMBINERS |= {"maxnum": "max", "minnum": "min"}
_OF_BOOLEANS = {"or": "max", "and": "min"}
_BEATS = {"max": "gt", "min": "lt"}


class _Step(NamedTuple):
    """The new total is this function of the old one and of a term."""

    function: str
    term: Term

    @property
    def combiner(self) -> str:
        return (_COMBINERS | _OF_BOOLEANS)[self.function]

    @property
    def identity(self) -> float:
        dtype = self.term.dtype
        return {"sum": 0, "prod": 1, "max": lowest(dtype), "min": highest(dtype)}[self.combiner]


def _is_free(term: Term) -> bool:
    return not any(isinstance(part, Total) for part in parts(term))


def _bare(term: Term) -> Term:
    """Look through a bitcast, since an unsigned op is imported between two of them."""
    return term.operands[0] if isinstance(term, Call) and term.function == "bitcast" else term


def _rivalry(condition: Term, total: Total) -> tuple[str, Term] | None:
    """Such as "gt" and x, if the condition is `x > total`."""
    match condition:
        case Call("gt" | "ge" | "lt" | "le" as relation, (a, b)) if total in (a, b):
            mirrored = relation.translate(str.maketrans("gl", "lg"))
            return (relation, a) if b is total else (mirrored, b)
        case _:
            return None


def _step(space: Space, new: Term, total: Total) -> _Step | None:
    combiners = _OF_BOOLEANS if total.dtype == BOOL else _COMBINERS
    match _bare(new):
        case Call("sub", (old, x)) if old is total:
            found = _Step("add", space.call("neg", x))
        case Call(function, (a, b), dtype) if function in combiners:
            old, x = (a, b) if _bare(a) is total else (b, a)
            is_arithmetic = kind_of(dtype) == kind_of(total.dtype) or kind_of(dtype) == "u"
            found = _Step(function, x) if _bare(old) is total and is_arithmetic else None
        case Call("select", (condition, x, old)) if old is total:
            if (rival := _rivalry(condition, total)) is None or not same(rival[1], x):
                return None
            found = _Step("maxnum" if rival[0] in ("gt", "ge") else "minnum", x)
        case _:
            found = None
    return found if found is not None and _is_free(found.term) else None


def _reduced(space: Space, rank: int, combiner: str, term: Term) -> Term:
    function, operands = None, (term,)
    if isinstance(term, Call) and term.function in FUNCTIONS.keys() - {"cast", "bitcast"}:
        function, operands = term.function, term.operands
    kept, over = space.domain[:rank], space.domain[rank:]
    op = ReduceOp(kept, combiner, over, function, [*map(space.read, operands)])
    return Element(Read.whole(build(space.builder, op).value))


def _without_nan(space: Space, step: _Step) -> Term:
    if step.function not in ("maxnum", "minnum"):
        return step.term
    return space.call("select", space.call("ne", step.term, step.term), step.identity, step.term)


def _position(
    space: Space, rank: int, new: Term, total: Total, steps: dict[Total, _Step]
) -> tuple[Total, Term] | None:
    """For an index that is taken whenever an extreme improves: that extreme, and where it is."""
    match new:
        case Call("select", (condition, Call("cast", (place,)) | place, old)) if old is total:
            if len(space.domain) != rank + 1 or place != space.index(rank):
                return None
        case _:
            return None
    for extreme, step in steps.items():
        rival = _rivalry(condition, extreme)
        if rival and rival[0] == _BEATS.get(step.combiner) and same(rival[1], step.term):
            found = _reduced(space, rank, f"arg{step.combiner}", _without_nan(space, step))
            return extreme, space.cast(found, total.dtype)
    return None


def gathered(
    space: Space, rank: int, totals: Sequence[Total], news: Sequence[Term], starts: Sequence[Term]
) -> list[Term]:
    """The final value of each accumulator, given its update and its initial value.

    The values are in terms of the first `rank` indices.
    """
    outer, first = Space(space.builder, space.domain[:rank]), dict(zip(totals, starts, strict=True))
    found = ((total, _step(space, new, total)) for total, new in zip(totals, news, strict=True))
    steps = {total: step for total, step in found if step is not None}
    alone = {x: _reduced(space, rank, s.combiner, _without_nan(space, s)) for x, s in steps.items()}

    def final(total: Total, new: Term) -> Term:
        if (step := steps.get(total)) is not None:
            start = outer.call("bitcast", first[total], dtype=step.term.dtype)
            whole = alone[total]
            if not is_number(start, step.identity):
                whole = outer.call(step.function, whole, start)
            return outer.call("bitcast", whole, dtype=total.dtype)
        if (position := _position(space, rank, new, total, steps)) is None:
            raise InvalidOp("its body is no sum, product, maximum or minimum, or position of one")
        extreme, place = position
        if is_number(first[extreme], steps[extreme].identity) and is_number(first[total], 0):
            return place
        improves = outer.call(_BEATS[steps[extreme].combiner], alone[extreme], first[extreme])
        return outer.call("select", improves, place, first[total])

    return [*map(final, totals, news)]
