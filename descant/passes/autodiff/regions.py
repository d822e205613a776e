"""Gradients through branches and counted loops. A body is run again, and then backward."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from xdsl.ir import Block, Operation, SSAValue

from descant.dialects import flow
from descant.dialects.graph.movement import ReshapeOp
from descant.ir.builder import Builder
from descant.ir.origin import describe
from descant.ir.tensor import Tensor
from descant.ir.types import holds_floats
from descant.support.errors import DescantError

Sweep = Callable[
    [Sequence[Operation], Iterable[tuple[SSAValue, Tensor]], Collection[SSAValue], Builder],
    dict[SSAValue, Tensor],
]
"""The backward sweep over a straight line of ops."""


def through_flow(
    op: flow.FlowOp,
    dys: Mapping[SSAValue, Tensor],
    wanted: Sequence[int],
    builder: Builder,
    sweep: Sweep,
) -> list[tuple[SSAValue, Tensor]]:
    if not wanted:
        return []
    rule = _Rule(op, dys, builder, sweep)
    if isinstance(op, flow.IfOp):
        found = rule.of_branch(wanted)
    elif isinstance(op, flow.ScanOp):
        found = rule.of_scan(op, wanted)
    else:
        raise DescantError(f"{describe(op)}: a loop that ends on a condition has no gradient")
    return [(op.operands[n], found[n]) for n in wanted]


def _zeros_like(x: Tensor) -> Tensor:
    return x.like(0).broadcast(x.shape)


class _Rule:
    def __init__(
        self, op: flow.FlowOp, dys: Mapping[SSAValue, Tensor], builder: Builder, sweep: Sweep
    ):
        self.op, self.builder, self.sweep = op, builder, sweep
        self.xs = [Tensor(builder, x) for x in op.operands]
        self.dys = {y.index: dys[y] for y in op.results if y in dys}

    def _of_body(
        self,
        body: Block,
        arguments: Sequence[Tensor],
        dys: Mapping[int, Tensor],
        wanted: Iterable[int],
    ) -> list[Tensor]:
        """The gradients of some arguments of a body, given those of some of its results."""
        # A value may be passed twice, and each argument needs its own gradient, so copy it.
        own = [
            Tensor(self.builder, self.builder.emit(ReshapeOp(x.value, x.shape))) for x in arguments
        ]
        first, sources = len(self.builder.ops), [own[n] for n in wanted]
        ys = flow.inline(self.builder, body, own)
        seeds = [(ys[n].value, dy) for n, dy in dys.items()]
        found = self.sweep(
            self.builder.ops[first:], seeds, [x.value for x in sources], self.builder
        )
        return [found[x.value] if x.value in found else _zeros_like(x) for x in sources]

    def of_branch(self, wanted: Sequence[int]) -> dict[int, Tensor]:
        def backward(body: Block) -> Callable[[], list[Tensor]]:
            return lambda: self._of_body(body, self.xs[1:], self.dys, [n - 1 for n in wanted])

        return dict(
            zip(wanted, flow.branch(self.xs[0], *map(backward, self.op.bodies)), strict=True)
        )

    def of_scan(self, op: flow.ScanOp, wanted: Sequence[int]) -> dict[int, Tensor]:
        """One loop records each iteration's states, and a second runs backward through them."""
        states, fixed, body = len(op.initial), len(op.initial) + len(op.scanned), op.body.block
        initial, rows, captured = self.xs[:states], self.xs[states:fixed], self.xs[fixed:]

        def record(*arguments: Tensor) -> list[Tensor]:
            return [
                *flow.inline(self.builder, body, [*arguments, *captured])[:states],
                *arguments[:states],
            ]

        history = flow.scan(initial, rows, record)[states:] if states else []
        carried = [n for n in range(states) if holds_floats(op.operands[n])]
        summed, stacked = (
            [n for n in wanted if n >= fixed],
            [n for n in wanted if states <= n < fixed],
        )
        collected = [n for n in self.dys if n >= states]

        def turn(*arguments: Tensor) -> list[Tensor]:
            given = iter(arguments)
            dys, totals = dict(zip(carried, given, strict=False)), [next(given) for _ in summed]
            dys |= zip(collected, given, strict=False)
            made = self._of_body(body, [*given, *captured], dys, [*carried, *summed, *stacked])
            for n, total in enumerate(totals, len(carried)):
                made[n] += total
            return made

        starts = [self.dys[n] if n in self.dys else _zeros_like(self.xs[n]) for n in carried]
        starts += (_zeros_like(self.xs[n]) for n in summed)
        sequences = [x.flip(0) for x in (*(self.dys[n] for n in collected), *history, *rows)]
        found = dict(
            zip([*carried, *summed, *stacked], flow.scan(starts, sequences, turn), strict=True)
        )
        return found | {n: found[n].flip(0) for n in stacked}
