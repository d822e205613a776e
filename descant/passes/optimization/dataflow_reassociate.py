"""Regroup products and sums so that they take fewer operations. Floats may round differently.

mu * (e * x[i])      becomes  (mu * e) * x[i]
sum_j (c[i] * x[j])  becomes  c[i] * sum_j x[j]
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from math import prod

from descant.dialects.dataflow import MapOp, ReduceOp
from descant.ir.builder import Builder, Replacement
from descant.ir.subscripts import ZERO, Read, indices, narrow
from descant.passes.optimization.dataflow_fold_views import copy_instead_of_reshape
from descant.passes.optimization.dataflow_hoist import hoist_map, read_through_copies
from descant.passes.rewriting.patterns import make_pass, pattern
from descant.support.arrays import Shape

_MOST_OPERANDS = 8
"""Longer chains are regrouped in parts, since the search is cubic."""


def _flatten(function: str, reads: Sequence[Read]) -> tuple[list[Read], int]:
    """The operands of a chain of one function, and the operations in the links that it drops."""
    operands: list[Read] = []
    pending, cost = list(reads), 0
    while pending:
        read = pending.pop(0)
        link = read.tensor.owner
        if (
            isinstance(link, MapOp)
            and link.function == function
            and read.tensor.has_one_use()
            and read.is_affine
            and len(operands) + len(pending) < _MOST_OPERANDS - 1
        ):
            inner = [moved for each in link.reads if (moved := each.through(read))]
            if len(inner) == 2:
                pending[:0] = inner
                cost += prod(link.shape)
                continue
        operands.append(read)
    return operands, cost


@dataclass
class _Grouper:
    """Emits a chain, always joining the two operands that span the fewest points."""

    builder: Builder
    function: str
    domain: Shape
    cost: int = 0

    def points(self, reads: Sequence[Read]) -> int:
        used = set[int]().union(*(read.used_indices() for read in reads))
        return prod(self.domain[index] for index in used)

    def shorten(self, operands: Sequence[Read], until: int) -> list[Read]:
        left = list(operands)
        while len(left) > until:
            first, second = min(
                combinations(range(len(left)), 2),
                key=lambda pair: self.points([left[n] for n in pair]),
            )
            shape, reads, subscripts = narrow(self.domain, [left[first], left.pop(second)])
            left[first] = Read(self.builder.emit(MapOp(shape, self.function, reads)), subscripts)
            self.cost += prod(shape)
        return left


@pattern
def sum_of_one_term(op: ReduceOp, builder: Builder) -> Replacement:
    if op.combiner.data != "sum" or prod(op.over) != 1:
        return None
    point = [*indices(len(op.shape)), *[ZERO] * len(op.over)]
    return MapOp(op.shape, op.function, [read.substitute(point) for read in op.reads], op.dtype)


@pattern
def regroup_chain(op: MapOp, builder: Builder) -> Replacement:
    if op.function not in ("add", "mul"):
        return None
    operands, cost = _flatten(op.function, op.reads)
    grouper = _Grouper(builder, op.function, op.domain)
    reads = grouper.shorten(operands, 2)
    return MapOp(op.shape, op.function, reads) if grouper.cost < cost else None


@pattern
def factor_out_of_sum(op: ReduceOp, builder: Builder) -> Replacement:
    if op.combiner.data != "sum" or op.function not in (None, "mul"):
        return None
    rank = len(op.shape)
    factors, cost = _flatten("mul", op.reads)
    inside = [read for read in factors if max(read.used_indices(), default=-1) >= rank]
    outside = [read for read in factors if read not in inside]
    if not inside or not outside:
        return None
    cost += prod(op.domain) * len(op.reads) - prod(op.shape)

    grouper = _Grouper(builder, "mul", op.domain)
    domain, terms, subscripts = narrow(op.domain, grouper.shorten(inside, 2), keep_from=rank)
    kept = domain[: len(domain) - len(op.over)]
    total = builder.emit(ReduceOp(kept, "sum", op.over, "mul" if len(terms) > 1 else None, terms))
    grouper.cost += prod(domain) * len(terms) - prod(kept) + prod(op.shape)
    pair = grouper.shorten([*outside, Read(total, subscripts[: len(kept)])], 2)
    reads = [read.substitute([*indices(rank), *[ZERO] * len(op.over)]) for read in pair]
    return MapOp(op.shape, "mul", reads) if grouper.cost < cost else None


DataflowReassociate = make_pass(
    "dataflow-reassociate",
    copy_instead_of_reshape,
    sum_of_one_term,
    read_through_copies,
    hoist_map,
    regroup_chain,
    factor_out_of_sum,
)
