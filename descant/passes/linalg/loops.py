"""Counted loops."""

from collections.abc import Callable, Sequence

from xdsl.dialects import scf
from xdsl.ir import SSAValue

from descant.passes.linalg.emitter import INDEX, Emitter


def counted_loop(
    emit: Emitter, turns: int, initial: Sequence[SSAValue], body: Callable[..., Sequence[SSAValue]]
) -> Sequence[SSAValue]:
    """`body(turn, *states)` returns the next states."""
    region = emit.region([INDEX, *(x.type for x in initial)], lambda *xs: scf.YieldOp(*body(*xs)))
    loop = scf.ForOp(emit.index(0), emit.index(turns), emit.index(1), initial, region)
    return emit.builder.insert(loop).results
