"""Put the large tensors of words in the memory for weights, as far as its one read port allows."""

from collections import defaultdict
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass

from descant.dialects.simd.machine import WORDS, Memory
from descant.dialects.simd.ops import ComputeOp, ConstantOp, WriteOp
from descant.dialects.simd.placement import (
    instructions_of,
    literal_in,
    machine_of,
    note_values,
    owner_of,
    sources,
    updates_of,
    values_of,
    words_in,
)
from descant.ir.signature import Role, Signature, main_function, returned_values
from descant.ir.subscripts import Read
from descant.support.arrays import BOOL

_LEAST_ROWS = 4
"""A smaller tensor is not worth the port."""


def _words(function: FuncOp) -> set[SSAValue]:
    """The tensors whose elements provably fit in a memory word."""
    found = set[SSAValue](function.args)
    for op in function.body.ops:
        fits = all(each in found for each in op.operands)
        if isinstance(op, ConstantOp):
            fits = int(op.value.array.min()) in WORDS and int(op.value.array.max()) in WORDS
        elif isinstance(op, WriteOp):
            fits &= op.combine != "sum"
        elif isinstance(op, ComputeOp):
            x, adds = op.formula, op.formula.combiner == "sum" and op.domain != op.shape
            chooses = x.function in ("copy", "max", "min", "select")
            fits &= chooses and not (adds or x.multiplies or x.join or x.offset or x.shift < 0)
            fits &= x.low < WORDS.stop and x.high >= WORDS.start
            fits |= op.dtype == BOOL or (x.low in WORDS and x.high in WORDS and not x.joins_last)
        found.update(op.results if fits else ())
    return found


@dataclass(frozen=True)
class SimdChooseMemories(ModulePass):
    name = "simd-choose-memories"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = main_function(op)
        machine, updates, words = machine_of(function), updates_of(function), _words(function)
        owners = {x: updates.get(x, owner_of(x)) for x in values_of(function)}
        ports = zip(function.args, Signature.of(function).arguments, strict=True)
        chosen: dict[SSAValue, Memory] = {x: Memory.INPUT for x, p in ports if p.role is Role.INPUT}
        chosen |= {x: Memory.OUTPUT for x in returned_values(function) if x not in updates}
        chosen |= {x: Memory.LITERAL for x in owners if literal_in(x) is not None}

        rivals: dict[SSAValue, set[SSAValue]] = defaultdict(set)
        for each in instructions_of(function):
            for read in (reads := set[Read](sources(each))):
                rivals[owners[read.tensor]].update(owners[x.tensor] for x in reads - {read})
        wide = {owner for x, owner in owners.items() if x not in words and x not in updates}

        def preference(value: SSAValue) -> tuple[int, bool]:
            return words_in(value), isinstance(value, BlockArgument)

        for value in sorted(dict.fromkeys(owners.values()), key=preference, reverse=True):
            is_free = all(
                chosen.get(x) is not Memory.WEIGHTS and x is not value for x in rivals[value]
            )
            suits = is_free and value not in wide and machine.rows(words_in(value)) >= _LEAST_ROWS
            chosen.setdefault(value, Memory.WEIGHTS if suits else Memory.SCRATCH)
        note_values(function, lambda value: {"memory": chosen[owners[value]].value})
