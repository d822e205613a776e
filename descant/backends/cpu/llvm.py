"""Writing LLVM IR as text. No name of the user's ever gets into it.

llvmlite's own builder makes an object of each instruction, which takes longer than compiling it.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import NamedTuple

from descant.ir.sizes import OpenSize, is_open

FLOATS = {"half": "f16", "float": "f32", "double": "f64"}
CACHE_LINE = 64


class Value(NamedTuple):
    name: str
    element: str
    lanes: int = 1
    """One lane is a scalar."""

    @property
    def type(self) -> str:
        return vector_type(self.element, self.lanes)

    @property
    def is_float(self) -> bool:
        return self.element in FLOATS

    @property
    def bits(self) -> int:
        return int(FLOATS.get(self.element, self.element)[1:])

    def __str__(self) -> str:
        return f"{self.type} {self.name}"

    def like(self, number: float) -> Value:
        return constant(number, self.element, self.lanes)


Index = Value | int
Operand = Value | float


def vector_type(element: str, lanes: int) -> str:
    return element if lanes == 1 else f"<{lanes} x {element}>"


def constant(number: float, element: str, lanes: int = 1) -> Value:
    if element in FLOATS:
        exact = struct.unpack("f", struct.pack("f", number))[0] if element == "float" else number
        text = f"0x{struct.pack('>d', exact).hex()}"
    else:
        half = 1 << int(element[1:]) - 1
        text = str((int(number) + half) % (2 * half) - half)
    return Value(text if lanes == 1 else f"splat ({element} {text})", element, lanes)


NULL = Value("null", "ptr")


def index(value: Index) -> Value:
    return constant(value, "i64") if isinstance(value, int) else value


def _phi(a: Value, from_a: str, b: Value, from_b: str) -> str:
    return f"phi {a.type} [{a.name}, %{from_a}], [{b.name}, %{from_b}]"


class Function:
    """The body of a function, and the declarations that it needs."""

    def __init__(self) -> None:
        self.lines: list[str] = ["entry:"]
        self.declarations: set[str] = set()
        self._block = "entry"
        self._count = 0

    def fresh(self, prefix: str = "%v") -> str:
        self._count += 1
        return f"{prefix}{self._count}"

    def do(self, instruction: str) -> None:
        self.lines.append(f"  {instruction}")

    def emit(self, instruction: str, element: str, lanes: int = 1) -> Value:
        self.lines.append(f"  {(name := self.fresh())} = {instruction}")
        return Value(name, element, lanes)

    def start(self, block: str) -> None:
        self.lines.append(f"{block}:")
        self._block = block

    def size(self, size: OpenSize) -> Value:
        """An open size, which may stand wherever an `Index` or an `Operand` does."""
        raise NotImplementedError

    def known(self, number: Index) -> Index:
        """Load an open size as a value, so that any remaining `int` is a compile-time constant."""
        return self.size(number) if is_open(number) else number

    def spread(self, *given: Operand) -> list[Value]:
        """Broadcast the operands to the most lanes among them.

        Numbers take the last value's type.
        """
        operands = [self.size(each) if is_open(each) else each for each in given]
        values = [each for each in operands if isinstance(each, Value)]
        lanes, element = max(each.lanes for each in values), values[-1].element
        return [
            self.splat(each, lanes) if isinstance(each, Value) else constant(each, element, lanes)
            for each in operands
        ]

    def splat(self, x: Value, lanes: int) -> Value:
        if x.lanes == lanes:
            return x
        if not x.name.startswith("%"):
            return Value(f"splat ({x})", x.element, lanes)
        type = vector_type(x.element, lanes)
        first = self.emit(f"insertelement {type} poison, {x}, i64 0", x.element, lanes)
        return self.emit(
            f"shufflevector {first}, {type} poison, <{lanes} x i32> zeroinitializer",
            x.element,
            lanes,
        )

    def op(self, opcode: str, lhs: Operand, rhs: Operand) -> Value:
        a, b = self.spread(lhs, rhs)
        return self.emit(f"{opcode} {a}, {b.name}", a.element, a.lanes)

    def add(self, lhs: Operand, rhs: Operand) -> Value:
        return self._arithmetic("add", lhs, rhs)

    def sub(self, lhs: Operand, rhs: Operand) -> Value:
        return self._arithmetic("sub", lhs, rhs)

    def mul(self, lhs: Operand, rhs: Operand) -> Value:
        return self._arithmetic("mul", lhs, rhs)

    def _arithmetic(self, opcode: str, lhs: Operand, rhs: Operand) -> Value:
        a, b = self.spread(lhs, rhs)
        return self.op("f" * a.is_float + opcode, a, b)

    def multiply_add(self, lhs: Operand, rhs: Operand, addend: Operand) -> Value:
        """Rounded once, where the processor can."""
        a, b, c = self.spread(lhs, rhs, addend)
        return self.intrinsic("fmuladd", a, b, c) if a.is_float else self.add(self.mul(a, b), c)

    def compare(self, predicate: str, lhs: Operand, rhs: Operand) -> Value:
        a, b = self.spread(lhs, rhs)
        return self.emit(
            f"{'f' if a.is_float else 'i'}cmp {predicate} {a}, {b.name}", "i1", a.lanes
        )

    def select(self, condition: Value, on_true: Operand, on_false: Operand) -> Value:
        c, a, b = self.spread(condition, on_true, on_false)
        return self.emit(f"select {c}, {a}, {b}", a.element, a.lanes)

    def select_unpredictably(self, condition: Value, on_true: Value, on_false: Value) -> Value:
        """A `select` that LLVM must not turn into a branch."""
        text = f"select {condition}, {on_true}, {on_false}, !unpredictable !{{}}"
        return self.emit(text, *on_true[1:])

    def cast(self, opcode: str, x: Value, element: str) -> Value:
        if x.element == element:
            return x
        return self.emit(f"{opcode} {x} to {vector_type(element, x.lanes)}", element, x.lanes)

    def reinterpret(self, x: Value, element: str, lanes: int) -> Value:
        return self.emit(f"bitcast {x} to {vector_type(element, lanes)}", element, lanes)

    def call(self, name: str, arguments: Sequence[Value], element: str, lanes: int = 1) -> Value:
        result, types = vector_type(element, lanes), ", ".join(each.type for each in arguments)
        self.declarations.add(f"declare {result} @{name}({types})")
        text = f"call {result} @{name}({', '.join(map(str, arguments))})"
        if element == "void":
            self.do(text)
            return Value("", element)
        return self.emit(text, element, lanes)

    def intrinsic(self, name: str, *operands: Operand) -> Value:
        x, *rest = self.spread(*operands)
        suffix = f"v{x.lanes}" * (x.lanes > 1) + FLOATS.get(x.element, x.element)
        return self.call(f"llvm.{name}.{suffix}", [x, *rest], x.element, x.lanes)

    def call_own(self, name: str, arguments: Sequence[Value], element: str = "void") -> Value:
        """A function of this module, or one by its address."""
        text = f"call {element} {name}({', '.join(map(str, arguments))})"
        if element == "void":
            self.do(text)
            return Value("", element)
        return self.emit(text, element)

    def definition(self, head: str, result: object = "void") -> str:
        return "\n".join([f"define {head} {{", *self.lines, f"  ret {result}", "}"])

    def lane(self, x: Value, number: int) -> Value:
        return x if x.lanes == 1 else self.emit(f"extractelement {x}, i64 {number}", x.element)

    def from_lanes(self, scalars: Sequence[Value]) -> Value:
        if len(scalars) == 1:
            return scalars[0]
        vector = Value("poison", scalars[0].element, len(scalars))
        for number, scalar in enumerate(scalars):
            vector = self.emit(f"insertelement {vector}, {scalar}, i64 {number}", *vector[1:])
        return vector

    def shuffle(self, x: Value, picks: Sequence[int], second: Value | None = None) -> Value:
        """Lanes of x and then of `second`, which is zeros unless it is given."""
        second = second or x.like(0)
        if x.lanes == 1 or len(picks) == 1:
            return self.from_lanes(
                [self.lane(second if n >= x.lanes else x, n % x.lanes) for n in picks]
            )
        mask = f"<{len(picks)} x i32> <{', '.join(f'i32 {n}' for n in picks)}>"
        return self.emit(f"shufflevector {x}, {second}, {mask}", x.element, len(picks))

    def joined(self, parts: Sequence[Value]) -> Value:
        """One vector of several, one after another."""
        if len(parts) == 1:
            return parts[0]
        first, rest = self.joined(parts[: (half := -(-len(parts) // 2))]), self.joined(parts[half:])
        return self.shuffle(first, range(first.lanes + rest.lanes), self.resized(rest, first.lanes))

    def resized(self, x: Value, lanes: int) -> Value:
        """Cut short, or padded with zeros."""
        return x if x.lanes == lanes else self.shuffle(x, [min(n, x.lanes) for n in range(lanes)])

    def any_lane(self, x: Value) -> Value:
        return x if x.lanes == 1 else self.call(f"llvm.vector.reduce.or.v{x.lanes}i1", [x], "i1")

    def linear(self, offset: Index, *terms: tuple[Index, int]) -> Index:
        """`offset + index * factor + ...`, worked out here where that is known."""
        known, total = 0, None
        for term, factor in ((offset, 1), *terms):
            if not isinstance(term, Value):
                known += term * factor
            elif factor:
                scaled = term if factor == 1 else self.mul(term, factor)
                total = scaled if total is None else self.add(total, scaled)
        return self.known(known) if total is None else self.add(total, known) if known else total

    def digits(self, number: Index, extents: Sequence[int]) -> list[Index]:
        """The row-major indices of a position."""
        found: list[Index] = []
        for size in reversed(extents[1:]):
            if isinstance(number, int) and not is_open(size):
                number, digit = divmod(number, size)
            else:
                number, digit = (self.op(each, index(number), size) for each in ("udiv", "urem"))
            found.append(digit)
        return [number, *reversed(found)][: len(extents)]

    def offset(self, pointer: Value, element: str, count: Index) -> Value:
        if count == 0:
            return pointer
        return self.emit(f"getelementptr {element}, {pointer}, {index(self.known(count))}", "ptr")

    def opaque(self, x: Value) -> Value:
        """The same value, hidden from loop strength reduction, which is slow on long formulas."""
        return self.emit(f"freeze {x}", *x[1:])

    def load(self, pointer: Value, element: str, lanes: int = 1, at: Index = 0) -> Value:
        place = self.offset(pointer, element, at)
        return self.emit(f"load {vector_type(element, lanes)}, {place}, align 1", element, lanes)

    def store(self, pointer: Value, x: Value, at: Index = 0) -> None:
        self.do(f"store {x}, {self.offset(pointer, x.element, at)}, align 1")

    def prefetch(self, pointer: Value, ahead: Index = 0, level: int = 1) -> None:
        to_read_soon = [constant(number, "i32") for number in (0, 4 - level, 1)]
        self.call("llvm.prefetch.p0", [self.offset(pointer, "i8", ahead), *to_read_soon], "void")

    def branch(
        self,
        condition: Value,
        then: Callable[[], object],
        otherwise: Callable[[], object] | None = None,
    ) -> None:
        yes, no, after = (self.fresh("b") for _ in range(3))
        self.do(f"br {condition}, label %{yes}, label %{no if otherwise else after}")
        for block, body in (yes, then), (no, otherwise):
            if body is not None:
                self.start(block)
                body()
                self.do(f"br label %{after}")
        self.start(after)

    def return_if(
        self, condition: Value, before: Callable[[], object] = lambda: None, result: object = "void"
    ) -> None:
        leave, stay = self.fresh("b"), self.fresh("b")
        unlikely = self.call("llvm.expect.i1", [condition, condition.like(0)], "i1")
        self.do(f"br {unlikely}, label %{leave}, label %{stay}")
        self.start(leave)
        before()
        self.do(f"ret {result}")
        self.start(stay)

    def loop(
        self,
        begin: Index,
        end: Index,
        body: Callable[..., Sequence[Value] | None],
        carried: Sequence[Value] = (),
    ) -> Sequence[Value]:
        """Call `body(i, *carried)` for each i, and return what it last carried on."""
        begin, end = self.known(begin), self.known(end)
        is_known = isinstance(begin, int) and isinstance(end, int)
        if isinstance(begin, int) and isinstance(end, int) and end - begin <= 1:
            return (body(begin, *carried) or ()) if end > begin else carried
        head, after, before = self.fresh("b"), self.fresh("b"), self._block
        if is_known:
            self.do(f"br label %{head}")
        else:
            self.do(f"br {self.compare('slt', index(begin), end)}, label %{head}, label %{after}")
        self.start(head)
        first, starts = len(self.lines), [index(begin), *carried]
        inside = [Value(self.fresh(), *each[1:]) for each in starts]
        results = body(*inside) or ()
        ends, last = [self.emit(f"add nsw {inside[0]}, 1", "i64"), *results], self._block
        self.do(f"br {self.compare('slt', ends[0], end)}, label %{head}, label %{after}")

        def merge(start: Value, finish: Value) -> str:
            return _phi(start, before, finish, last)

        self.lines[first:first] = [
            f"  {each.name} = {merge(*pair)}"
            for each, *pair in zip(inside, starts, ends, strict=True)
        ]
        self.start(after)
        if is_known:
            return results
        return [self.emit(merge(a, b), *a[1:]) for a, b in zip(carried, results, strict=True)]

    def repeat(
        self, body: Callable[..., tuple[Value, Sequence[Value]]], carried: Sequence[Value]
    ) -> Sequence[Value]:
        """A do-while loop. `body(*carried)` returns whether to go on, and what to carry on."""
        head, after, before = self.fresh("b"), self.fresh("b"), self._block
        self.do(f"br label %{head}")
        self.start(head)
        first, inside = len(self.lines), [Value(self.fresh(), *each[1:]) for each in carried]
        goes_on, results = body(*inside)
        self.do(f"br {goes_on}, label %{head}, label %{after}")
        self.lines[first:first] = [
            f"  {each.name} = {_phi(start, before, finish, self._block)}"
            for each, start, finish in zip(inside, carried, results, strict=True)
        ]
        self.start(after)
        return results
