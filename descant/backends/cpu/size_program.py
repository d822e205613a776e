"""The arithmetic that gives all the open sizes of a model from its symbols, with no step twice."""

import operator
from collections.abc import Callable, Iterable

from descant.ir.sizes import FUNCTIONS, Binding, SizeMismatch, is_open, symbols_in

_FUNCTIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "mul": operator.mul,
    **FUNCTIONS,
}
MOST = 1 << 59


class SizeProgram:
    """Each size has a register, after those that it is computed from."""

    def __init__(self) -> None:
        self.registers: dict[int, int] = {}
        self.constants: list[int] = []
        """What each register holds before any step."""
        self.symbols: dict[str, int] = {}
        self.steps: list[tuple[int, str, int, int]] = []
        """The register of a result, a function, and the registers of its operands."""
        self.results: list[int] = []
        """The registers of the sizes that were asked for."""
        self._places: dict[int, int] = {}

    def _register(self, size: int) -> int:
        if size not in self.registers:
            if is_open(size) and size.name is None:
                function, *operands = size.split()
                lhs, rhs = map(self._register, operands)
                self.steps.append((len(self.constants), function, lhs, rhs))
            elif is_open(size) and size.name is not None:
                self.symbols[size.name] = len(self.constants)
            self.registers[size] = len(self.constants)
            self.constants.append(0 if is_open(size) else size)
        return self.registers[size]

    def place(self, size: int) -> int:
        """Where a size will be in the list that `run` returns."""
        if size not in self._places:
            self._places[size] = len(self.results)
            self.results.append(self._register(size))
        return self._places[size]

    def places_of(self, sizes: Iterable[int]) -> tuple[int, ...]:
        return tuple(map(self.place, sizes))

    def run(self, binding: Binding) -> list[int]:
        """A size whose symbols are not all known yet counts as 0."""
        registers = self.constants.copy()
        for name, register in self.symbols.items():
            registers[register] = binding.get(name, 0)
        for register, function, lhs, rhs in self.steps:
            registers[register] = _FUNCTIONS[function](registers[lhs], registers[rhs])
        numbers = [*map(registers.__getitem__, self.results)]
        if not self.symbols.keys() <= binding.keys():
            pairs = zip(self._places, numbers, strict=True)
            numbers = [n if symbols_in([size]) <= binding.keys() else 0 for size, n in pairs]
        if max(map(abs, numbers), default=0) >= MOST:
            size, found = next(
                (x, numbers[n]) for x, n in self._places.items() if abs(numbers[n]) >= MOST
            )
            raise SizeMismatch(f"the size {size} would be {found:,}, which is too large")
        return numbers
