"""Places where rounding to a few bits would not add noise, but ruin the result."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from descant.dialects import graph, size
from descant.ir.constants import known_value
from descant.ir.types import holds_floats
from descant.passes.quantization.elementwise_chains import ElementwiseChain
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.settings import Settings
from descant.passes.rewriting.patterns import Refusal
from descant.support.arrays import kind_of

_MOST_MAGNIFIED = 8
_RANKING = graph.PositionOp, graph.TopKOp, graph.ArgSortOp, size.NonMaxSuppressionOp
UNEVEN = "it feeds a layer whose input channels differ too much to share a scale"


def _is_light(op: object) -> bool:
    """Whether it does little work for each element, so that floats cost little."""
    is_cheap = isinstance(op, graph.ElementwiseOp | graph.ReductionOp | graph.CumulativeOp)
    return isinstance(op, graph.GraphOp) and (is_cheap or op.only_moves())


class Hazards:
    """The ops that must stay precise.

    They are found backward, since a hazard spreads to operands.
    """

    def __init__(
        self,
        function: FuncOp,
        histograms: Mapping[SSAValue, Histogram],
        chains: Mapping[SSAValue, ElementwiseChain],
        equalized: Mapping[SSAValue, object],
        settings: Settings,
    ):
        self._histograms, self._chains, self._settings = histograms, chains, settings
        self.in_float: dict[Operation, str] = {}
        """The ops to leave in float, each with its reason."""
        self.unrounded: dict[Operation, str] = {}
        """Those that may compute in accumulators, but must not round to a few bits."""
        self._fragile_uses: set[tuple[Operation, SSAValue]] = set()
        for value in equalized:
            self._keep_unrounded(value, UNEVEN)
        for op in reversed(function.body.ops):
            for value, reason in self._fragile_operands(op):
                self._fragile_uses.add((op, value))
                self._protect(value, reason)
            if op in self.in_float and _is_light(op):
                self._pass_on(op)
            elif isinstance(op, _RANKING) and not settings.integer_softmax:
                self.unrounded[op] = "it leads to a position, which a tie would move"
            if op in self.unrounded and not isinstance(op, graph.ReduceSumOp):
                for operand in op.operands:
                    self._keep_unrounded(operand, self.unrounded[op])
        for argument in function.args:
            if _is_normalised(argument, histograms):
                reason = (
                    "it normalises features of very different sizes, which cannot share a scale"
                )
                self.in_float.update((use.operation, reason) for use in argument.uses)

    def _serves_only_hazards(self, value: SSAValue) -> bool:
        return all((use.operation, value) in self._fragile_uses for use in value.uses)

    def _pass_on(self, op: Operation) -> None:
        is_direct = holds_floats(op.results[0]) and not isinstance(op, graph.ReductionOp)
        for operand in op.operands:
            if is_direct and self._serves_only_hazards(op.results[0]):
                self._fragile_uses.add((op, operand))
            self._protect(operand, self.in_float[op])

    def _protect(self, value: SSAValue, reason: str) -> None:
        """Keep the value's op in float. A contraction stays so only if hazards alone read it."""
        op = value.owner
        is_product = getattr(op, "IS_CONTRACTION", False) and not self._settings.integer_softmax
        if isinstance(op, Operation) and (
            _is_light(op) or (is_product and self._serves_only_hazards(value))
        ):
            self.in_float.setdefault(op, reason)

    def _keep_unrounded(self, value: SSAValue, reason: str) -> None:
        if isinstance(op := value.owner, Operation) and _is_light(op) and holds_floats(value):
            self.unrounded.setdefault(op, reason)

    def _fragile_operands(self, op: Operation) -> Iterator[tuple[SSAValue, str]]:
        chain = self._chains.get(op.results[0]) if op.results else None
        if isinstance(op, graph.DivOp) and chain is None:
            yield op.rhs, "it leads to a divisor, which could round to zero"
        elif isinstance(op, graph.CastOp) and kind_of(op.dtype) in "iu":
            yield op.input, "it leads to a cast to integers, which must be exact"
        elif self._settings.integer_softmax:
            # The model is on its way to a machine without floats.
            return
        elif isinstance(op, graph.EqualOp | graph.NotEqualOp) and holds_floats(op.lhs):
            yield from (
                (x, "it leads to a test of equality, which must be exact") for x in op.operands
            )
            if op.lhs is op.rhs:
                readers = (use.operation for use in op.lhs.uses if _is_light(use.operation))
                self.in_float.update((x, "its operand may be NaN") for x in readers)
        elif isinstance(op, graph.PowOp) and chain is None and not _is_positive(op.rhs):
            yield op.lhs, "it leads to a negative power, whose base could round to zero"
        elif (
            isinstance(op, graph.ModOp | graph.RemOp | graph.SinOp | graph.CosOp) and chain is None
        ):
            yield from ((x, "it leads to a periodic function") for x in op.operands)
        elif chain is not None and op not in self.in_float and self._is_too_steep(chain):
            self.in_float[op] = "it is or leads to a function that is too steep for a table"
            self._fragile_uses.update((use.operation, op.results[0]) for use in op.results[0].uses)

    def _is_too_steep(self, chain: ElementwiseChain) -> bool:
        """Only a whole chain is judged: the exponential in a sigmoid is steep, and harmless."""
        result = chain.ops[-1].result
        users = [use.operation.results for use in result.uses]
        is_inner = all(
            x and x[0] in self._chains and self._chains[x[0]].root is chain.root for x in users
        )
        seen, made = (self._histograms.get(x) for x in (chain.root, result))
        if is_inner or not chain.needs_table or seen is None or made is None:
            return False
        with suppress(Refusal):
            source = self._settings.for_activation(seen)
            if not isinstance(chain.root, BlockArgument):
                kept = chain.varying_range(source, self._settings.for_activation(made))
                source = self._settings.for_range(kept)
            return chain.is_steep(source, (seen.low, seen.high))
        return False


def _is_positive(value: SSAValue) -> bool:
    return (array := known_value(value)) is not None and bool((array >= 0).all())


def _is_normalised(argument: SSAValue, histograms: Mapping[SSAValue, Histogram]) -> bool:
    """Whether constant offsets and gains magnify one quantization step of the input to many."""
    value, gain = argument, 1.0
    while isinstance(op := value.get_user_of_unique_use(), graph.AddOp | graph.MulOp):
        if (array := known_value(op.rhs if op.lhs is value else op.lhs)) is None:
            break
        gain *= float(np.abs(array).max(initial=0)) if isinstance(op, graph.MulOp) else 1
        value = op.result
    if argument not in histograms or value not in histograms:
        return False
    before, after = (
        max(h.high, 0) - min(h.low, 0) for h in map(histograms.__getitem__, (argument, value))
    )
    return before * gain > _MOST_MAGNIFIED * after > 0
