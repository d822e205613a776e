"""Finds the operations that overflow on the ALU, in the samples whose results that changes."""

from collections.abc import Callable, Iterator

import numpy as np

from descant.backends.streaming import Overflow
from descant.backends.tabla.hardware.dfg import Dfg, opcode_of
from descant.backends.tabla.hardware.fitting import unproved
from descant.backends.tabla.simulate.circuit import Circuit, Group
from descant.dialects.tabla.alu import ON_ARRAYS, WORDS, as_word
from descant.dialects.tabla.opcodes import Opcode
from descant.support.arrays import FLOAT64, INT32, Array
from descant.support.errors import DescantError


def _cause(opcode: Opcode, a: float, b: float, exact: float, found: int) -> str:
    if opcode is Opcode.SIGMOID:
        return f"the sigmoid of {a:.0f} is {exact:.3g}, and the machine's is {found}"
    if opcode is Opcode.DIV:
        why = (
            "the divider gives whole numbers" if a >= 0 < b else "the divider takes no sign, nor 0"
        )
    elif opcode is Opcode.MUL and a not in WORDS:
        why = "the multiplier reads 16 bits of its left operand"
    else:
        why = "a result has 32 bits"
    return f"{a:.0f} {opcode.spelling} {b:.0f} comes out as {found}, because {why}"


class GraphChecker:
    """Evaluates a graph for many samples at once, in the ALU's arithmetic."""

    def __init__(self, dfg: Dfg):
        self.dfg, self.circuit, self.wires = dfg, Circuit(), dict[int, int]()
        try:
            for id, node in dfg.nodes.items():
                if node.args and opcode_of(node) not in ON_ARRAYS:
                    raise DescantError(f"{dfg.describe(id)}: the machine has no {node.op}")
                ends = [self.wires[x] for x in (*node.args[:1], *node.args[-1:])]
                self.wires[id] = (
                    self.circuit.apply(opcode_of(node), *ends) if ends else self.circuit.leaf()
                )
            self.results = np.array([self.wires[id] for id in dfg.results], np.intp)
        except KeyError as error:
            raise DescantError(f"the graph has no node or operation {error}") from None
        self._ids = {wire: id for id, wire in reversed(self.wires.items())}
        doubtful, self._may_not_fit = unproved(dfg)
        is_doubtful = np.zeros(len(self.circuit), bool)
        is_doubtful[[self.wires[id] for id in doubtful]] = True
        groups = ((x, is_doubtful[x.wires]) for x in self.circuit.groups)
        self._doubtful = [
            Group(x.opcode, *(y[mask] for y in x[1:])) for x, mask in groups if mask.any()
        ]
        is_integer = bool(dfg.header and dfg.header["graph"].get("arithmetic") == "integer")
        self._exact: dict[Opcode, Callable[[Array, Array], Array]] = {
            **{each: each.compute for each in ON_ARRAYS},
            Opcode.SIGMOID: lambda a, _: Opcode.SIGMOID.compute(a),
            Opcode.DIV: (lambda a, b: np.trunc(a / b)) if is_integer else np.divide,
        }

    @property
    def is_proved(self) -> bool:
        return not self._doubtful and not self._may_not_fit

    def values(self, leaves: Array, words: Array) -> Array:
        """The values of all wires, from a row of words for each of these leaves' wires."""
        values = np.zeros((len(self.circuit), words.shape[1]), INT32)
        values[leaves] = words
        self.circuit.evaluate(values)
        return values

    def overflows(self, values: Array, first_sample: int) -> Iterator[Overflow]:
        """A partial sum may wrap and come back, so only what changes a result counts."""
        stored = as_word(values[self.results])
        with np.errstate(all="ignore"):
            wrong = [(x, self._exactly(x, values) != values[x.wires]) for x in self._doubtful]
            is_cut = stored != values[self.results]
            suspects = np.flatnonzero(np.any([is_cut.any(0), *(x.any(0) for _, x in wrong)], 0))
            if not suspects.size:
                return
            self.circuit.evaluate(exact := values[:, suspects].astype(FLOAT64), self._exact)
        for column in suspects[(exact[self.results] != stored[:, suspects]).any(0)].tolist():
            own, sample = values[:, column], first_sample + column
            for group, mask in wrong:
                for n in np.flatnonzero(mask[:, column]):
                    a, b = own[[group.first[n], group.second[n]]].astype(FLOAT64)
                    with np.errstate(all="ignore"):
                        true = float(self._exact[group.opcode](a, b))
                    cause = _cause(group.opcode, int(a), int(b), true, int(own[group.wires[n]]))
                    yield self._overflow(sample, self._ids[group.wires[n]], cause)
            for n in np.flatnonzero(is_cut[:, column]).tolist():
                cause = f"{own[self.results[n]]} is stored as {stored[n, column]}, in 16 bits"
                yield self._overflow(sample, self.dfg.results[n], cause)

    def _exactly(self, group: Group, values: Array) -> Array:
        operands = (values[each].astype(FLOAT64) for each in (group.first, group.second))
        return self._exact[group.opcode](*operands)

    def _overflow(self, sample: int, id: int, cause: str) -> Overflow:
        return Overflow(sample, id, self.dfg.describe(id), cause)
