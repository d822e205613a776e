"""The values that can be computed while a model is imported, because they need no unknown input."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from xdsl.ir import Operation, SSAValue

from descant.frontends.onnx import randomness
from descant.ir.binding import symbols_of
from descant.ir.evaluate import Evaluator
from descant.ir.signature import Port
from descant.ir.sizes import NeedsFixedSizes
from descant.support.arrays import Array


class KnownValues:
    """An input counts as known if it has a default or is `given`. Using it builds its value in."""

    def __init__(
        self,
        ports: Mapping[SSAValue, Port],
        given: Mapping[str, Array],
        symbols: Iterable[str],
        *,
        is_general: bool,
    ):
        self.is_general = is_general
        """Whether unknown values are left to run time. If not, the import fails on them."""
        self.built_in: dict[SSAValue, Array] = {}
        self._ports, self._given = ports, given
        self._arrays: dict[SSAValue, Array] = {}
        self._obstacles: dict[SSAValue, str | None] = {}
        """For each value, the unknown thing that it depends on."""
        self._symbols = Counter(set(symbols))

    def new_symbol(self, base: str) -> str:
        name = base
        while self._symbols[name]:
            self._symbols[base] += 1
            name = f"{base}_{self._symbols[base]}"
        self._symbols[name] += 1
        return name

    def can_compute(self, value: SSAValue) -> bool:
        """Whether to call `compute`. A specialised import always must, and gets its error."""
        return not self.is_general or self._obstacle(value) is None

    def compute(self, value: SSAValue) -> Array:
        if (obstacle := self._obstacle(value)) is not None:
            advice = "" if self.is_general else "; give example inputs"
            raise NeedsFixedSizes(f"a shape or a branch depends on {obstacle}{advice}")
        for each in _ancestors_first(value, self._arrays):
            if isinstance(op := each.owner, Operation):
                operands = list(dict.fromkeys(op.operands))
                arrays = Evaluator(operands, [op], op.results)(*(self._arrays[x] for x in operands))
                self._arrays.update(zip(op.results, arrays, strict=True))
            elif (array := self._input(each)) is not None:
                # The caller may go on to change the array that it gave.
                self._arrays[each] = self.built_in[each] = (
                    array.copy() if array.flags.writeable else array
                )
        return self._arrays[value]

    def _input(self, argument: SSAValue) -> Array | None:
        port = self._ports.get(argument)
        if port is None or port is randomness.STATE:
            return None
        return self._given.get(port.name, port.default)

    def _obstacle(self, value: SSAValue) -> str | None:
        for each in _ancestors_first(value, self._obstacles):
            if not isinstance(op := each.owner, Operation):
                is_known = self._input(each) is not None
                self._obstacles[each] = None if is_known else _described(self._ports.get(each))
                continue
            symbols = (name for inner in op.walk() for name in sorted(symbols_of(inner)))
            own = (f"the size {name}" for name in symbols)
            inherited = (self._obstacles[x] for x in op.operands)
            self._obstacles[each] = next(filter(None, inherited), None) or next(own, None)
        return self._obstacles[value]


def _described(port: Port | None) -> str:
    if port is None:
        return "a loop's turn"
    return (
        "a random number" if port is randomness.STATE else f"the value of the input {port.name!r}"
    )


def _ancestors_first(value: SSAValue, done: Mapping[SSAValue, object]) -> Iterator[SSAValue]:
    """The caller enters each value in `done` before it takes the next."""
    pending = [value]
    while pending:
        op = pending[-1].owner
        operands = op.operands if isinstance(op, Operation) else ()
        if pending[-1] in done:
            pending.pop()
        elif missing := [x for x in operands if x not in done]:
            pending += missing
        else:
            yield pending.pop()
