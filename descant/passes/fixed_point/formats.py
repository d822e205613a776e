"""Choosing the format of each tensor, so that there is little noise and there are few rescales.

Once the tensors with several readers have their formats, the program falls apart into trees, and
the best formats inside a tree follow by dynamic programming. So only those few are searched for.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from itertools import combinations, product

import numpy as np

from descant.ir.op import TensorOp
from descant.ir.origin import describe
from descant.passes.fixed_point.numbers import Numbers
from descant.passes.fixed_point.steps import FORMATS, Number, Step, only, up_to
from descant.support.arrays import Array
from descant.support.errors import DescantError

_WORK_WEIGHT = 0.01
"""The amount of noise that costs as much as doubling the program's work."""
_IDLE_WORK = 128
"""The fixed cost, in operations, of loading a program and draining its pipeline."""
_UNFIT = 1e30
"""Stands for an infinite cost in a sum, so that mending one fault of several shows as a gain."""
_MOST_PAIRED = 6
_MOST_ROUNDS = 20

Pins = Mapping[Number, int]


@dataclass
class Formats:
    made: dict[Step, int] = field(default_factory=dict[Step, int])
    """The format in which each step computes."""
    read: dict[Step, list[int]] = field(default_factory=dict[Step, list[int]])
    """The formats in which each step takes its operands."""
    kept: dict[Number, int] = field(default_factory=dict[Number, int])
    """The format in which each tensor is kept, and from which its readers convert it."""


class _Tree:
    def __init__(self, root: Step):
        self.root = root
        self.steps: list[Step] = []
        self.inputs: list[Number] = []
        """The shared tensors that it reads."""
        self.tables: dict[tuple[int, ...], Array] = {}


class _Search:
    def __init__(self, numbers: Numbers):
        self.numbers, self.machine = numbers, numbers.machine
        work = sum(step.op.steps() for step in numbers.steps if isinstance(step.op, TensorOp))
        self.price = _WORK_WEIGHT / (work + _IDLE_WORK)
        self.states = states = {*numbers.states.values()}
        made = (step.result for step in numbers.steps if step.result is not None)
        self.shared = dict.fromkeys(x for x in made if len(x.readers) != 1 or x in states)
        self._shift_costs: dict[Number, tuple[Array, Array]] = {}
        self.trees: list[_Tree] = []
        self.affected: dict[Number, list[_Tree]] = defaultdict(list)
        self._plant()

    def _plant(self) -> None:
        owners: dict[Step, _Tree] = {}
        for step in reversed(self.numbers.steps):
            if step.result is None or step.result in self.shared:
                self.trees.append(owners.setdefault(step, _Tree(step)))
            else:
                owners[step] = owners[step.result.readers[0]]
            owners[step].steps.insert(0, step)
            owners[step].inputs += (x for x in step.operands if x in self.shared)
        for tree in self.trees:
            for number in self._pins_of(tree):
                self.affected[number].append(tree)

    def _target(self, root: Step) -> Number | None:
        """The shared tensor in whose format a tree must end."""
        return root.result or self.numbers.states.get(root)

    def _pins_of(self, tree: _Tree) -> list[Number]:
        return [*dict.fromkeys(filter(None, (*tree.inputs, self._target(tree.root))))]

    def _shifts(self, number: Number) -> tuple[Array, Array]:
        """Two cost tables: that of a right shift to each format, and one that bars overflow."""
        if number not in self._shift_costs:
            machine = self.machine
            bits = np.maximum(FORMATS - number.limit(0), 2)
            work = machine.right_shift_cost + machine.right_shift_cost_per_bit * bits
            right = number.noise + self.price * number.size * work
            self._shift_costs[number] = right, up_to(number.limit(machine.wide_bits))
        return self._shift_costs[number]

    def _conversions(self, number: Number, own: Array) -> Array:
        """A cost table for each way to reach a format: directly, by a left or by a right shift."""
        right, fits = self._shifts(number)
        ways = np.full((3, len(FORMATS)), np.inf)
        ways[0] = own = own + fits
        left = self.price * number.size * self.machine.left_shift_cost
        ways[1, 1:] = np.minimum.accumulate(own)[:-1] + left
        ways[2, :-1] = np.minimum.accumulate(own[::-1])[-2::-1] + right[:-1]
        return ways + fits

    def _source(self, number: Number, own: Array, format: int) -> int:
        """The best format in which to compute a tensor that is needed in `format`."""
        place = format - FORMATS[0]
        way, own = self._conversions(number, own)[:, place].argmin(), own + self._shifts(number)[1]
        if way == 0:
            return format
        others = own[:place] if way == 1 else own[place + 1 :]
        return int(FORMATS[others.argmin() + (place + 1) * (way == 2)])

    def _solve(
        self, steps: Iterable[Step], pins: Pins
    ) -> tuple[dict[Step, Array], dict[Step, list[Array]]]:
        """The table of each step, and those of its operands."""
        own, read = dict[Step, Array](), dict[Step, list[Array]]()
        for step in steps:
            sources = (
                only(pins[x]) if x in pins else own[x.maker] / len(x.readers) for x in step.operands
            )
            read[step] = [x.min(0) for x in map(self._conversions, step.operands, sources)]
            own[step] = step.costs(read[step])
        return own, read

    def _cost(self, tree: _Tree, pins: Pins) -> float:
        if (key := tuple(pins[x] for x in tree.inputs)) not in tree.tables:
            own, result = self._solve(tree.steps, pins)[0][tree.root], tree.root.result
            # A state is stored in the format in which its update is.
            if result is not None and result not in self.states:
                own = self._conversions(result, own).min(0)
            tree.tables[key] = own
        table, target = tree.tables[key], self._target(tree.root)
        cost = table.min() if target is None else table[pins[target] - FORMATS[0]]
        return min(float(cost), _UNFIT)

    def formats(self, pins: Pins) -> Formats:
        """Choose all formats, given those that `pins` fixes.

        Any other shared tensor gets the fewest fraction bits that a reader wants.
        """
        (own, read), formats = self._solve(self.numbers.steps, pins), Formats()
        wanted: dict[Number, int] = {}
        for step in reversed(self.numbers.steps):
            target, best = self._target(step), int(FORMATS[own[step].argmin()])
            format = pins.get(target, wanted.get(target, best)) if target else best
            if (number := step.result) is not None:
                made = format if number in self.states else self._source(number, own[step], format)
                formats.kept[number], format = format if number in self.shared else made, made
            formats.made[step] = format
            formats.read[step] = step.operand_formats(read[step], format)
            for operand, each in zip(step.operands, formats.read[step], strict=True):
                wanted[operand] = min(each, wanted.get(operand, each))
        return formats

    def _moves(self) -> Iterator[Pins]:
        """Two formats may have to move together, as those of a product's factors do."""
        yield from ({x: by} for x in self.shared for by in (1, -1, 2, -2, 4, -4, 8, -8))
        pairs = (
            pair for x in self.trees for pair in combinations(self._pins_of(x)[:_MOST_PAIRED], 2)
        )
        for pair in dict.fromkeys(pairs):
            yield from (dict(zip(pair, by, strict=True)) for by in product((1, -1), repeat=2))

    def _improves(self, pins: dict[Number, int], move: Pins) -> bool:
        """Whether the move lowers the cost. If it does, it is applied to `pins`."""
        old = {x: pins[x] for x in move}
        if not all(FORMATS[0] <= pins[x] + by <= FORMATS[-1] for x, by in move.items()):
            return False
        trees = dict.fromkeys(tree for x in move for tree in self.affected[x])
        before = sum(self._cost(tree, pins) for tree in trees)
        pins |= {x: pins[x] + by for x, by in move.items()}
        if not (is_better := sum(self._cost(tree, pins) for tree in trees) < before * (1 - 1e-9)):
            pins |= old
        return is_better

    def run(self) -> Formats:
        word = self.machine.word_bits
        start = self.formats({x: x.limit(word) for x in self.numbers.states.values()})
        pins, moves = {x: start.kept[x] for x in self.shared}, [*self._moves()]
        for _ in range(_MOST_ROUNDS):
            if not sum(self._improves(pins, move) for move in moves):
                break
        for tree in (tree for tree in self.trees if self._cost(tree, pins) >= _UNFIT):
            op = next((step.op for step in tree.steps[::-1] if step.op is not None), None)
            what = "an input" if op is None else describe(op)
            raise DescantError(f"{what}: its numbers are too large or too small for fixed point")
        return self.formats(pins)


def choose_formats(numbers: Numbers) -> Formats:
    return _Search(numbers).run()
