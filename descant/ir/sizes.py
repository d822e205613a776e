"""Open sizes: sizes that are known only when a model runs, as expressions of named symbols.

An `OpenSize` computes like an integer, so code that infers shapes needs no second form. A question
that depends on the symbols' values, such as `n < 8` or `range(n)`, raises `NeedsFixedSizes`. Two
sizes are `==` only if they are the same expression, and `if size:` takes an open one as not empty.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, lru_cache
from numbers import Integral
from typing import TYPE_CHECKING, Any, NoReturn, TypeGuard

from descant.support.errors import DescantError

Binding = Mapping[str, int]
"""The value of each symbol. No symbol is negative."""

TYPICAL_SIZE = 64
"""What a cost model takes a symbol to be."""
_MOST_CASES = 8
"""A proof gives up on an expression with more divisions, minima and maxima than this."""


class NeedsFixedSizes(DescantError):
    """The work cannot be done once for all sizes, but can for any fixed ones."""


class SizeMismatch(DescantError):
    """The sizes of a call break a rule that could not be checked when the model was compiled."""


@dataclass(frozen=True)
class _Call:
    function: str
    lhs: int
    rhs: int

    def __str__(self) -> str:
        return f"{self.function}({self.lhs}, {self.rhs})"


_Factor = str | _Call
_Terms = dict[tuple[_Factor, ...], int]
"""A polynomial: the coefficient of each product of factors."""


def _spelt(factor: _Factor) -> str:
    if isinstance(factor, _Call) or (factor.isascii() and factor.isidentifier()):
        return str(factor)
    return _quoted(factor)


def _quoted(name: str) -> str:
    """As a string literal of MLIR."""
    escaped = (
        char
        if char.isprintable() and char not in '"\\'
        else "".join(f"\\{byte:02X}" for byte in char.encode())
        for char in name
    )
    return "".join(('"', *escaped, '"'))


def _order(product: tuple[_Factor, ...]) -> tuple[int, list[str]]:
    return -len(product), [*map(_spelt, product)]


def _terms(size: int) -> _Terms:
    return size.terms if is_open(size) else {(): int(size)} if size else {}


def _size(terms: _Terms) -> int:
    terms = {product: times for product, times in terms.items() if times}
    return OpenSize(terms) if any(terms) else terms.get((), 0)


def _on_sizes(method: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    # The layers of a model repeat the same few sums and products.
    method = lru_cache(maxsize=4096)(method)

    def checked(self: OpenSize, other: object) -> Any:
        if type(other) is int or is_open(other):
            return method(self, other)
        if isinstance(other, float):
            self.refuse()
        return method(self, int(other)) if isinstance(other, Integral) else NotImplemented

    return checked


def _add(a: int, b: int) -> int:
    total = dict(_terms(a))
    for product, times in _terms(b).items():
        total[product] = total.get(product, 0) + times
    return _size(total)


def _multiply(a: int, b: int) -> int:
    total: _Terms = {}
    for left, m in _terms(a).items():
        for right, n in _terms(b).items():
            product = tuple(sorted(left + right, key=_spelt))
            total[product] = total.get(product, 0) + m * n
    return _size(total)


def _divide(a: int, b: int) -> int:
    if is_open(b):
        exact = _exact_quotient(a, b)
        return _size({(_Call("floordiv", a, b),): 1}) if exact is None else exact
    if b < 0:
        return -a // -b
    whole = _size({product: times // b for product, times in _terms(a).items()})
    if not is_open(rest := a - whole * b):
        return whole
    match [*_terms(rest - rest.offset).items()]:
        case [((_Call("floordiv", inner, int(first)),), 1)]:
            return whole + (inner + rest.offset * first) // (first * b)
        case _:
            return whole + _size({(_Call("floordiv", rest, b),): 1})


def _exact_quotient(a: int, b: OpenSize) -> int | None:
    """Long division of polynomials."""
    quotient, (divisor, by) = 0, next(iter(b.terms.items()))
    while a != 0:
        product, times = next(iter(_terms(a).items()))
        if times % by or Counter(divisor) - Counter(product):
            return None
        step = _size({tuple((Counter(product) - Counter(divisor)).elements()): times // by})
        quotient, a = quotient + step, a - step * b
    return quotient


def _is_at_most(a: int, b: int) -> bool:
    if not (holds := at_most(a, b)) and not below(b, a):
        raise NeedsFixedSizes(f"it must know whether {a} is at most {b}")
    return holds


if TYPE_CHECKING:
    _Integer = int
else:
    _Integer = object


class OpenSize(_Integer):
    """A polynomial of symbols, floor divisions, minima and maxima. It is never a plain number."""

    __array_ufunc__ = None

    if TYPE_CHECKING:

        def __new__(cls, terms: _Terms) -> OpenSize: ...

    def __init__(self, terms: _Terms):
        self.terms = {product: terms[product] for product in sorted(terms, key=_order)}
        self._text = _spell(self.terms)

    @property
    def offset(self) -> int:
        return self.terms.get((), 0)

    @cached_property
    def name(self) -> str | None:
        """If it is just one symbol."""
        match [*self.terms.items()]:
            case [((str(name),), 1)]:
                return name
            case _:
                return None

    @cached_property
    def symbols(self) -> frozenset[str]:
        factors = {factor for product in self.terms for factor in product}
        inner = (x for f in factors if isinstance(f, _Call) for x in (f.lhs, f.rhs))
        return frozenset(x for x in factors if isinstance(x, str)) | symbols_in(inner)

    def at(self, binding: Binding) -> int:
        """The size with these symbols replaced. It is a number if they are all that it has."""
        if self.name is not None and self.name in binding:
            return binding[self.name]
        total = 0
        for product, term in self.terms.items():
            for factor in product:
                term *= _factor_at(factor, binding)
            total += term
        return total

    def split(self) -> tuple[str, int, int]:
        """Its outermost operation, "add", "mul" or a function, and the operands of that."""
        (product, times), *rest = self.terms.items()
        if rest:
            return "add", _size({product: times}), _size(dict(rest))
        if times != 1 or len(product) > 1:
            return "mul", _size({product[:1]: 1}), _size({product[1:]: times})
        call = next(iter(product))
        assert isinstance(call, _Call)
        return call.function, call.lhs, call.rhs

    def refuse(self, *_: object, **__: object) -> NoReturn:
        raise NeedsFixedSizes(f"it needs the size {self} as a number")

    __index__ = __int__ = __float__ = __array__ = __truediv__ = __rtruediv__ = refuse
    __divmod__ = __rdivmod__ = __pow__ = refuse
    __add__ = __radd__ = _on_sizes(_add)
    __mul__ = __rmul__ = _on_sizes(_multiply)
    __sub__ = _on_sizes(lambda a, b: a + b * -1)
    __rsub__ = _on_sizes(lambda a, b: b + a * -1)
    __floordiv__ = _on_sizes(_divide)
    __rfloordiv__ = _on_sizes(lambda a, b: _divide(b, a))
    __mod__ = _on_sizes(lambda a, b: a - a // b * b)
    __rmod__ = _on_sizes(lambda a, b: b - b // a * a)
    __le__ = _on_sizes(_is_at_most)
    __ge__ = _on_sizes(lambda a, b: _is_at_most(b, a))
    __lt__ = _on_sizes(lambda a, b: not _is_at_most(b, a))
    __gt__ = _on_sizes(lambda a, b: not _is_at_most(a, b))

    def __neg__(self) -> int:
        return self * -1

    def __abs__(self) -> int:
        return larger(self, -self)

    def __eq__(self, other: object) -> bool:
        return is_open(other) and self._text == other._text

    def __hash__(self) -> int:
        return hash(self._text)

    def __format__(self, _: str) -> str:
        return self._text

    def __repr__(self) -> str:
        return self._text


def _spell(terms: _Terms) -> str:
    text = ""
    for product, times in terms.items():
        factors = [str(abs(times))] * (abs(times) != 1 or not product) + [*map(_spelt, product)]
        text += f" {'-' if times < 0 else '+'} {' * '.join(factors)}"
    return text[3:] if text[1] == "+" else f"-{text[3:]}"


def _factor_at(factor: _Factor, binding: Binding) -> int:
    if isinstance(factor, str):
        return binding[factor] if factor in binding else symbol(factor)
    return FUNCTIONS[factor.function](size_at(factor.lhs, binding), size_at(factor.rhs, binding))


def symbol(name: str) -> int:
    return OpenSize({(name,): 1})


def is_open(size: object) -> TypeGuard[OpenSize]:
    return type(size) is OpenSize


def any_open(sizes: Iterable[int]) -> bool:
    return OpenSize in map(type, sizes)


def symbols_in(sizes: Iterable[int]) -> frozenset[str]:
    return frozenset[str]().union(*(size.symbols for size in sizes if is_open(size)))


def size_at(size: int, binding: Binding) -> int:
    return size.at(binding) if is_open(size) else size


def shape_at(shape: Iterable[int], binding: Binding) -> tuple[int, ...]:
    return tuple(size_at(size, binding) for size in shape)


def spelt_shape(shape: Iterable[int]) -> tuple[Any, ...]:
    """With a string for each open size, as ONNX has it."""
    return tuple((x.name or str(x)) if is_open(x) else x for x in shape)


def estimate(size: int) -> int:
    """A number that stands for the size in choices that affect only speed."""
    return max(size.at(dict.fromkeys(size.symbols, TYPICAL_SIZE)), 2) if is_open(size) else size


def at_most(a: int, b: int) -> bool:
    """Whether `a <= b` can be proved for all values of the symbols."""
    return _is_natural(b - a)


def below(a: int, b: int) -> bool:
    """Whether `a < b` can be proved."""
    return _is_natural(b - a - 1)


def may_equal(a: int, b: int) -> bool:
    return a == b or not (below(a, b) or below(b, a))


def smaller(a: int, b: int) -> int:
    return a if at_most(a, b) else b if at_most(b, a) else _commuting("min", a, b)


def larger(a: int, b: int) -> int:
    return b if at_most(a, b) else a if at_most(b, a) else _commuting("max", a, b)


def _commuting(function: str, *operands: int) -> int:
    return _size({(_Call(function, *sorted(operands, key=str)),): 1})


FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    # An empty tensor may be divided into no parts.
    "floordiv": lambda a, b: a // b if b else 0,
    "min": smaller,
    "max": larger,
}


def _is_natural(size: int) -> bool:
    return _proves_natural(size) if is_open(size) else size >= 0


@lru_cache(maxsize=8192)
def _proves_natural(size: OpenSize) -> bool:
    """Replaces one function at a time by its bounds, until only products of symbols are left."""
    if all(times > 0 and all(map(_is_natural_factor, x)) for x, times in size.terms.items()):
        return True
    calls = [x[0] for x in size.terms if len(x) == 1 and isinstance(x[0], _Call)]
    if not calls or str(size).count("(") > _MOST_CASES:
        return False
    call = max(calls, key=lambda each: len(str(each)))
    times, a, b = size.terms[call,], call.lhs, call.rhs
    rest = size - _size({(call,): times})
    if call.function != "floordiv":
        cases = (_is_natural(rest + times * each) for each in (a, b))
        return any(cases) if (call.function == "max") == (times > 0) else all(cases)
    if is_open(b):
        return _is_natural_factor(call) and _is_natural(rest + min(times, 0) * a)
    # The size is an integer, so a bound above -1 will do.
    return _is_natural(rest * b + times * (a - b + 1 if times > 0 else a) + b - 1)


def _is_natural_factor(factor: _Factor) -> bool:
    if isinstance(factor, str):
        return True
    return (any if factor.function == "max" else all)(map(_is_natural, (factor.lhs, factor.rhs)))


@dataclass(frozen=True)
class Span:
    """Python's `range`, for a start and a length that may be open."""

    start: int
    count: int
    step: int = 1

    @staticmethod
    def of(size: int, part: slice) -> Span:
        """The positions that a slice keeps of an axis."""
        if not any_open((size, part.start, part.stop)):
            kept = range(size)[part]
            return Span(kept.start, len(kept), kept.step)
        step = 1 if part.step is None else int(part.step)
        low, high = (0, size) if step > 0 else (-1, size - 1)

        def clamped(place: int) -> int:
            # No axis is as long as the numbers that stand for "to the end".
            if at_most(2**59, abs(place)):
                return low if place < 0 else high
            return larger(place + size, low) if place < 0 else smaller(place, high)

        first, last = (low, high) if step > 0 else (high, low)
        start = first if part.start is None else clamped(part.start)
        stop = last if part.stop is None else clamped(part.stop)
        distance = stop - start if step > 0 else start - stop
        return Span(start, larger((distance + abs(step) - 1) // abs(step), 0), step)
