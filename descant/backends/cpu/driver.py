"""The function that runs a model's kernels in turn, alone or in a team of threads.

void run(ptr bases, i64 first, i64 last, ptr scratch, ptr team, i64 thread)

A step is four numbers: that of its kernel, where its table of buffers starts, its number of work
items, and about how much work that is. In a team, the items are divided into shares. A thread takes
those of its own range first, so that its cache keeps their weights, and then those of the others.
So none ever waits for a thread that has not started. No step is started after a fault.
"""

from collections.abc import Callable

from descant.backends.cpu.kernel import FAULT, POLL, STEPS, TABLES
from descant.backends.cpu.llvm import NULL, Function, Index, Value, index

STEP_WORDS = 4
LINE_WORDS = 8
MOST_RANGES = 8
COUNTERS_PER_STEP = (MOST_RANGES + 1) * LINE_WORDS
"""How many shares are done, and how many of each range are taken, each in a cache line."""
THREADS, COUNTERS = LINE_WORDS, LINE_WORDS + 1
"""Positions in a team."""
BUDGET, ENSURE, CHECK, FETCH, RELEASE, EXCEPTION = range(6)
"""Positions at POLL: the work until signals are next looked for, four functions of Python's C
interface, and three words for the exception of a signal's handler."""
INTERRUPTED = -1

_LEAST_SHARE = 1 << 13
_SHARES_PER_THREAD = 4
_WORK_BETWEEN_POLLS = 1 << 26
_WORK_OF_A_CALL = 256
_SPINS = 4096
_BASES, _SCRATCH, _TEAM = (Value(f"%{name}", "ptr") for name in ("bases", "scratch", "team"))
_THREAD = Value("%thread", "i64")


def run_alone(f: Function, bases: Value, first: Index, last: Index, scratch: Value) -> None:
    f.call_own("@run", [bases, index(first), index(last), scratch, NULL, index(0)])


def load_shared(f: Function, word: Value) -> Value:
    return f.emit(f"load atomic i64, {word} acquire, align 8", "i64")


def spin_while(f: Function, waits: Callable[[], Value], *, can_yield: bool) -> None:
    def spin(count: Value) -> tuple[Value, list[Value]]:
        if can_yield:
            # The thread that is waited for may need this processor.
            is_due = f.compare("eq", f.op("and", count, _SPINS - 1), 0)
            f.branch(is_due, lambda: f.call("sched_yield", [], "i32"))
        return waits(), [f.add(count, 1)]

    f.repeat(spin, [index(1)])


class Driver(Function):
    def __init__(self, *, can_yield: bool):
        super().__init__()
        self._can_yield = can_yield
        self._fault = self.load(_BASES, "ptr", 1, FAULT)
        self.loop(Value("%first", "i64"), Value("%last", "i64"), self._step)

    def text(self, linkage: str) -> str:
        parameters = "ptr %bases, i64 %first, i64 %last, ptr %scratch, ptr %team, i64 %thread"
        return self.definition(f"{linkage}void @run({parameters}) nounwind")

    def _has_failed(self) -> Value:
        return self.compare("ne", load_shared(self, self._fault), 0)

    def _poll(self, work: Value) -> None:
        poll = self.load(_BASES, "ptr", 1, POLL)

        def python(position: int, *arguments: Value, gives: str = "void") -> Value:
            return self.call_own(self.load(poll, "ptr", 1, position).name, arguments, gives)

        def stop() -> None:
            python(FETCH, *(self.offset(poll, "i64", EXCEPTION + n) for n in range(3)))
            self.do(f"store atomic i64 {INTERRUPTED}, {self._fault} release, align 8")

        def look() -> None:
            self.store(poll, index(_WORK_BETWEEN_POLLS), BUDGET)
            state = python(ENSURE, gives="i32")
            self.branch(self.compare("ne", python(CHECK, gives="i32"), 0), stop)
            python(RELEASE, state)

        def count() -> None:
            left = self.sub(self.load(poll, "i64", 1, BUDGET), self.add(work, _WORK_OF_A_CALL))
            self.store(poll, left, BUDGET)
            self.branch(self.compare("slt", left, 0), look)

        is_first = self.compare("eq", _THREAD, 0)
        self.branch(self.op("and", is_first, self.compare("ne", poll, NULL)), count)

    def _step(self, number: Index) -> None:
        self.return_if(self._has_failed())
        row = self.offset(
            self.load(_BASES, "ptr", 1, STEPS), "i64", self.linear(0, (number, STEP_WORDS))
        )
        function, start, items, work = (self.load(row, "i64", 1, n) for n in range(STEP_WORDS))
        kernel = self.load(Value("@kernels", "ptr"), "ptr", 1, function)
        buffers = self.offset(self.load(_BASES, "ptr", 1, TABLES), "i64", start)

        def call(share: Index, shares: Value) -> None:
            self.return_if(self._has_failed())
            ends = (
                self.op("udiv", self.mul(x, items), shares)
                for x in (share, self.add(index(share), 1))
            )
            self.call_own(kernel.name, [_BASES, buffers, _SCRATCH, *ends])
            self._poll(self.op("udiv", work, shares))

        def at_most_items(count: Value) -> Value:
            return self.intrinsic("smax", self.intrinsic("smin", count, items), 1)

        # Even alone, a long kernel is cut up, so that a signal is seen soon.
        slices = at_most_items(self.add(self.op("udiv", work, _WORK_BETWEEN_POLLS), 1))

        def in_team() -> None:
            threads = self.load(_TEAM, "i64", 1, THREADS)
            most = self.intrinsic(
                "smin", self.op("udiv", work, _LEAST_SHARE), self.mul(threads, _SHARES_PER_THREAD)
            )
            self._share(number, self.intrinsic("smax", at_most_items(most), slices), threads, call)

        is_alone = self.compare("eq", _TEAM, NULL)
        self.branch(is_alone, lambda: self.loop(0, slices, lambda n: call(n, slices)), in_team)

    def _share(
        self, step: Index, shares: Value, threads: Value, call: Callable[[Index, Value], None]
    ) -> None:
        counters = self.load(_TEAM, "ptr", 1, COUNTERS)
        done = self.offset(counters, "i64", self.linear(0, (step, COUNTERS_PER_STEP)))
        ranges = self.intrinsic("smin", self.intrinsic("smin", threads, MOST_RANGES), shares)

        def take_from(turn: Index, finished: Value) -> list[Value]:
            own = self.op("urem", self.add(_THREAD, turn), ranges)
            first, end = (
                self.op("udiv", self.mul(x, shares), ranges) for x in (own, self.add(own, 1))
            )
            taken = self.offset(done, "i64", self.linear(LINE_WORDS, (own, LINE_WORDS)))

            def take(finished: Value) -> tuple[Value, list[Value]]:
                share = self.add(first, self.emit(f"atomicrmw add {taken}, i64 1 monotonic", "i64"))
                self.branch(is_ours := self.compare("slt", share, end), lambda: call(share, shares))
                return is_ours, [self.add(finished, self.cast("zext", is_ours, "i64"))]

            return [*self.repeat(take, [finished])]

        def work() -> None:
            (finished,) = self.loop(0, ranges, take_from, [index(0)])
            self.emit(f"atomicrmw add {done}, {finished} release", "i64")

        def waits() -> Value:
            is_early = self.compare("ne", load_shared(self, done), shares)
            return self.op("and", is_early, self.op("xor", self._has_failed(), 1))

        # A lone share may be a loop, which must run in the thread that looks for signals.
        self.branch(
            self.op("or", self.compare("sgt", shares, 1), self.compare("eq", _THREAD, 0)), work
        )
        spin_while(self, waits, can_yield=self._can_yield)
