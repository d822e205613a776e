"""Arithmetic on open sizes, against the same arithmetic on numbers."""

import operator
import random

import pytest
from xdsl.parser import Parser

from descant.ir.context import new_context
from descant.ir.size_attr import parse_size
from descant.ir.sizes import Span, at_most, larger, size_at, smaller, symbol

NAMES = ["n", "past length", 'odd "name"']
FUNCTIONS = [(x, x) for x in (operator.add, operator.sub, operator.mul)] + [
    (smaller, min),
    (larger, max),
]


def expression(draw, depth):
    """An open size, and a function from the values of the symbols to its value."""
    if depth == 0:
        if draw.random() < 0.4:
            number = draw.randint(-3, 6)
            return number, lambda _: number
        return symbol(name := draw.choice(NAMES)), lambda binding: binding[name]
    a, value_of_a = expression(draw, depth - 1)
    if draw.random() < 0.3:
        function, divisor = draw.choice([operator.floordiv, operator.mod]), draw.choice([2, 3, -2])
        return function(a, divisor), lambda binding: function(value_of_a(binding), divisor)
    (ours, plain), (b, value_of_b) = draw.choice(FUNCTIONS), expression(draw, draw.randrange(depth))
    return ours(a, b), lambda binding: plain(value_of_a(binding), value_of_b(binding))


@pytest.mark.parametrize("seed", range(10))
def test_simplifying_printing_and_proving_are_sound(seed):
    draw, proofs = random.Random(seed), 0
    for _ in range(100):
        (a, value_of_a), (b, value_of_b) = (expression(draw, draw.randint(1, 3)) for _ in range(2))
        assert parse_size(Parser(new_context(), str(a))) == a
        proofs += (is_proved := at_most(a, b))
        for _ in range(12):
            binding = {name: draw.choice([0, 1, 2, 3, 7, 100]) for name in NAMES}
            assert size_at(a, binding) == value_of_a(binding)
            assert not is_proved or value_of_a(binding) <= value_of_b(binding)
    assert proofs > 5


@pytest.mark.parametrize("step", [1, 2, -1, -3])
def test_a_slice_of_an_open_axis_is_pythons(step):
    ends = [None, 0, 1, 4, -1, -5, 2**63 - 1, -(2**63)]
    for part in (slice(start, stop, step) for start in ends for stop in ends):
        span = Span.of(symbol("n"), part)
        for n in range(8):
            start, count = (size_at(x, {"n": n}) for x in (span.start, span.count))
            assert [start + k * step for k in range(count)] == [*range(n)[part]], (part, n)
