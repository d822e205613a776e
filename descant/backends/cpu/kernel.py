"""What every kernel has: buffers, scratch memory, a range of work items, and run-time checks.

void kernel(ptr bases, ptr buffers, ptr scratch, i64 begin, i64 end)

`buffers` has two numbers for each: which of the `bases` it lies in, and at what offset. So the code
holds no address, and equal layers share it.
"""

from collections.abc import Callable, Generator, Sequence
from contextlib import contextmanager

from xdsl.ir import SSAValue

from descant.backends.cpu.llvm import Index, Value, constant
from descant.backends.cpu.numbers import Numbers, is_signed
from descant.dialects.cpu.targets import Target
from descant.ir.op import TensorOp
from descant.ir.origin import describe
from descant.ir.sizes import Binding, OpenSize, size_at
from descant.support.arrays import DType
from descant.support.errors import DescantError

PARAMETERS = "ptr %bases, ptr %buffers, ptr %scratch, i64 %begin, i64 %end"
BEGIN, END = Value("%begin", "i64"), Value("%end", "i64")

ARENA, FAULT, SIZES, STEPS, TABLES, POLL, FIRST_ARGUMENT = range(7)
"""Positions in `bases`. A failed check writes three numbers at FAULT: the address of the kernel's
`buffers`, the number of the check, and the offending value. SIZES has the values of the open
sizes, STEPS the table that the driver reads, TABLES the `buffers` of every step, and POLL what the
driver needs to look for signals, or null."""

ARENA_SLACK = 4
"""Bytes after the arena's end, so that a word can be loaded from its last byte."""

SizeNumbers = dict[int, int]
"""For each open size that any kernel of a program uses, its position at SIZES."""
Fault = Callable[[int, Binding], DescantError]
"""From the offending value and the values of the symbols, to the error."""


class Kernel(Numbers):
    def __init__(self, target: Target, sizes: SizeNumbers, *, waits_for_memory: bool = False):
        super().__init__(target)
        self._size_numbers = sizes
        self.waits_for_memory = waits_for_memory
        """Whether the model's weights are too large to stay in a cache between calls."""
        self._sizes: dict[int, Value] = {}
        self.items = 1
        """How many independent parts the work has."""
        self.work = 0
        """About how many elements it handles."""
        self.scratch_size = 0
        self.checks: list[Fault] = []
        self.causes: list[str] = []
        """A fixed message for each check, which a bundle reports."""
        self.size_causes: set[str] = set()
        self.buffers: dict[SSAValue, Value] = {}
        self.shifts: dict[SSAValue, int] = {}
        """Bytes that the table adds to a buffer's offset, so that a concat's parts share code."""
        self._prologue: list[str] = []

    def base(self, number: Index) -> Value:
        return self.load(Value("%bases", "ptr"), "ptr", 1, number)

    @contextmanager
    def _in_prologue(self) -> Generator[None]:
        body, self.lines = self.lines, self._prologue
        yield
        self.lines = body

    def entry(self, tensor: SSAValue, part: int) -> Value:
        """The number of a tensor's base, or with part 1 its offset from that."""
        self.pointer(tensor)
        return self.load(
            Value("%buffers", "ptr"), "i64", 1, 2 * [*self.buffers].index(tensor) + part
        )

    def pointer(self, tensor: SSAValue) -> Value:
        if tensor not in self.buffers:
            with self._in_prologue():
                table, entry = Value("%buffers", "ptr"), 2 * len(self.buffers)
                base, offset = (self.load(table, "i64", 1, entry + n) for n in (0, 1))
                self.buffers[tensor] = self.offset(self.base(base), "i8", offset)
        return self.buffers[tensor]

    def size(self, size: OpenSize) -> Value:
        if size not in self._sizes:
            number = self._size_numbers.setdefault(size, len(self._size_numbers))
            with self._in_prologue():
                self._sizes[size] = self.load(self.base(SIZES), "i64", 1, number)
        return self._sizes[size]

    def scratch(self, size: int) -> Value:
        """Reserve some bytes of the thread's scratch memory."""
        start, self.scratch_size = self.scratch_size, self.scratch_size + -(-size // 64) * 64
        return self.offset(Value("%scratch", "ptr"), "i8", start)

    def check(
        self,
        is_bad: Value,
        culprit: Value,
        op: TensorOp,
        cause: Callable[[int], str] | str,
        summary: str = "",
    ) -> None:
        """Leave the kernel if any lane is bad. The first fault of a run is the one that is kept."""

        def fault(value: int, _: Binding) -> DescantError:
            return DescantError(
                f"{describe(op)}: {cause if isinstance(cause, str) else cause(value)}"
            )

        self.check_for(is_bad, culprit, fault, summary or str(cause))

    def check_for(self, is_bad: Value, culprit: Value, fault_of: Fault, summary: str) -> None:
        number = len(self.checks)
        self.checks.append(fault_of)
        self.causes.append(summary)

        def record() -> None:
            worst, fault = self.lane(culprit, 0), self.base(FAULT)
            for n in reversed(range(is_bad.lanes)):
                worst = self.select(self.lane(is_bad, n), self.lane(culprit, n), worst)
            ours = self.cast("ptrtoint", Value("%buffers", "ptr"), "i64")
            pair = self.emit(f"cmpxchg {fault}, i64 0, {ours} monotonic monotonic", "{i64, i1}")
            details = self.from_lanes([constant(number, "i64"), worst])
            self.branch(
                self.emit(f"extractvalue {pair}, 1", "i1"), lambda: self.store(fault, details, 1)
            )

        self.return_if(self.any_lane(is_bad), record)

    def position(self, x: Value, dtype: DType) -> Value:
        return self.resize_integer(x, is_signed(dtype), "i64")

    def check_index(self, x: Value, dtype: DType, size: int, op: TensorOp) -> None:
        def fault(value: int, binding: Binding) -> DescantError:
            # Lowering has added the size to an index that counts from the end.
            length = size_at(size, binding)
            given = value - length * (value < 0) if is_signed(dtype) else value % 2**64
            return DescantError(
                f"{describe(op)}: the index {given} is outside an axis of size {length}"
            )

        self.check_for(self.compare("uge", x, size), x, fault, "an index is out of range")

    def each_item(self, count: int, body: Callable[[Index], Sequence[Value] | None]) -> None:
        self.items = count
        self.loop(*((BEGIN, END) if count not in (0, 1) else (0, count)), body)

    def text(self) -> str:
        return "\n".join([self.lines[0], *self._prologue, *self.lines[1:], "  ret void"])
