"""Seeded random index programs, against plain Python loops."""

import itertools
import operator
import random

import numpy as np
import pytest
from support import oracles

import descant.dsl as pm

OPERATORS = [operator.add, operator.sub, operator.mul, operator.mul, operator.gt, operator.le]
REDUCTIONS = [(pm.sum, sum), (pm.sum, sum), (pm.max, max), (pm.min, min)]


class RandomProgram:
    """Each piece is built twice: as a node, and as a function of the indices' values."""

    def __init__(self, seed):
        self.random, numbers = random.Random(seed), np.random.default_rng(seed)
        shapes = {"x": (9,), "a": (7, 8), "w": (8,), "t": (7, 9), "out": (9,)}
        self.inputs = {n: numbers.integers(-2, 3, shapes[n]).astype(float) for n in "xaw"}
        self.memory = {n: self.inputs.get(n, np.zeros(shape)).copy() for n, shape in shapes.items()}
        kinds = [pm.input, pm.input, pm.state, pm.temp, pm.output]
        with pm.Node(name="random") as self.graph:
            self.tensors = {n: k(n, shape=shapes[n]) for n, k in zip(shapes, kinds, strict=True)}
            for target in [*self.random.choices(["w", "t", "out"], k=3), "w", "out"]:
                self.statement(target)

    def index(self):
        first, stride = self.random.randint(0, 2), self.random.choice([1, 1, 2])
        values = range(first, first + self.random.randint(1, 4), stride)
        return pm.index(first, values.stop - 1, stride=stride), values

    def subscript(self, scope, size):
        """Strided, reversed, offset, summed or wrapped; always in range."""
        chosen = self.random.sample(list(scope), self.random.randint(0, min(2, len(scope))))
        factors = [self.random.choice([1, 1, -1, 2, -2]) for _ in chosen]
        points = itertools.product(*(scope[i] for i in chosen))
        reached = [sum(map(operator.mul, factors, point)) for point in points]
        room = size - 1 - (max(reached) - min(reached))
        offset = self.random.randint(0, max(room, 0)) - min(reached)

        def at(values):
            total = sum(factor * values[i] for factor, i in zip(factors, chosen, strict=True))
            return total + offset if room >= 0 else (total + offset) % size

        return at({i: i for i in chosen}), at

    def element(self, name, scope):
        nodes, functions = zip(
            *(self.subscript(scope, size) for size in self.memory[name].shape), strict=True
        )
        return nodes, lambda values: tuple(function(values) for function in functions)

    def expression(self, scope, depth):
        kind = self.random.random()
        if depth == 0 or kind < 0.15:
            name = self.random.choice(list(self.tensors))
            (nodes, at), array = self.element(name, scope), self.memory[name]
            return self.tensors[name][nodes], lambda values: array[at(values)]
        if kind < 0.35:
            index, steps = self.index()
            term, value = self.expression(scope | {index: steps}, depth - 1)
            ours, plain = self.random.choice(REDUCTIONS)
            return ours([index], term), lambda v: plain(value(v | {index: k}) for k in steps)
        lhs, left = self.expression(scope, depth - 1)
        function = self.random.choice(OPERATORS)
        if kind < 0.5:
            other = self.random.choice([0, 0, 1, -1, 3, *scope])
            return function(other, lhs), lambda v: float(function(v.get(other, other), left(v)))
        rhs, right = self.expression(scope, depth - 1)
        return function(lhs, rhs), lambda v: float(function(left(v), right(v)))

    def statement(self, target):
        scope = dict(self.index() for _ in range(self.random.randint(0, 2)))
        nodes, at = self.element(target, scope)
        # Only the indices that the destination uses may be free, and it visits them in its order.
        used = dict.fromkeys(i for node in nodes for i in indices_in(node))
        scope = {i: scope[i] for i in used}
        term, value = self.expression(scope, 3)
        self.tensors[target][nodes] = term
        written = self.memory[target].copy()
        for point in itertools.product(*scope.values()):
            values = dict(zip(scope, point, strict=True))
            written[at(values)] = value(values)
        self.memory[target] = written


def indices_in(node):
    if isinstance(node, pm.index):
        yield node
    elif isinstance(node, pm.Node):
        for arg in node.args:
            yield from indices_in(arg)


@pytest.mark.parametrize("seed", range(60))
def test_program_matches_plain_loops(seed, tmp_path):
    program = RandomProgram(seed)
    graph, inputs, memory = program.graph, program.inputs, program.memory
    pm.pb_store(graph, tmp_path)
    for variant in (graph, pm.pb_load(tmp_path / "random.srdfg")):
        for name, actual in zip(["w", "out"], variant(["w", "out"], inputs), strict=True):
            np.testing.assert_allclose(actual, memory[name])
    for level in (0, 1, 2):
        nodes, _ = pm.generate_tabla(graph, {}, tmp_path / "g.json", optimize=level)
        oracles.check_back_end_rules(list(nodes), 8 + 9)
        order = [result["name"] for result in nodes[0]["descant"]["results"]]
        expected = np.concatenate([memory[name] for name in order])
        np.testing.assert_allclose(oracles.sink_values(nodes, inputs), expected, err_msg=str(level))
