"""The threads that run a model together, in memory or in a bundle.

void lead(ptr team, ptr bases, i64 first, i64 last)
void help(ptr team, i64 thread)

Waking a thread takes longer than a small model does. So a helper spins for about a millisecond
after each job, and joins the next at once if that comes in time. Then it returns, to sleep.
"""

from descant.backends.cpu.driver import (
    COUNTERS,
    COUNTERS_PER_STEP,
    LINE_WORDS,
    load_shared,
    spin_while,
)
from descant.backends.cpu.llvm import Function, Value, constant, index

_OPEN, _HELPER, _JOB = 1, 2, 1 << 20
"""A team's first word has whether a job is open, how many helpers are in it, and its number."""
SCRATCH, SCRATCH_SIZE, _BASES, _FIRST, _LAST = range(COUNTERS + 1, COUNTERS + 6)
AWAKE = 2 * LINE_WORDS
"""From here, a word for each thread. It is set to wake that helper, which clears it."""
LEAST_WORK = 1 << 15
"""The least work in a whole model for which helpers are woken."""

_TEAM = Value("%team", "ptr")
_IDLE_SPINS = 1 << 21


def _run(f: Function, thread: Value) -> None:
    bases, scratch = (f.load(_TEAM, "ptr", 1, n) for n in (_BASES, SCRATCH))
    first, last, size = (f.load(_TEAM, "i64", 1, n) for n in (_FIRST, _LAST, SCRATCH_SIZE))
    f.call_own(
        "@run", [bases, first, last, f.offset(scratch, "i8", f.mul(thread, size)), _TEAM, thread]
    )


def _lead(can_yield: bool) -> Function:
    f, first, last = Function(), Value("%first", "i64"), Value("%last", "i64")
    counters = f.offset(f.load(_TEAM, "ptr", 1, COUNTERS), "i64", f.mul(first, COUNTERS_PER_STEP))
    size = f.mul(f.sub(last, first), 8 * COUNTERS_PER_STEP)
    f.call("llvm.memset.p0.i64", [counters, constant(0, "i8"), size, constant(0, "i1")], "void")
    for position, value in (_BASES, Value("%bases", "ptr")), (_FIRST, first), (_LAST, last):
        f.store(_TEAM, value, position)
    f.emit(f"atomicrmw add {_TEAM}, i64 {_JOB + _OPEN} release", "i64")
    _run(f, index(0))
    f.emit(f"atomicrmw sub {_TEAM}, i64 {_OPEN} monotonic", "i64")
    spin_while(
        f,
        lambda: f.compare("ne", f.op("and", load_shared(f, _TEAM), _JOB - 1), 0),
        can_yield=can_yield,
    )
    return f


def _help(can_yield: bool) -> Function:
    f, thread = Function(), Value("%thread", "i64")

    def work() -> None:
        _run(f, thread)
        f.emit(f"atomicrmw sub {_TEAM}, i64 {_HELPER} release", "i64")

    def look(idle: Value, done: Value) -> tuple[Value, list[Value]]:
        job = f.op("udiv", state := load_shared(f, _TEAM), _JOB)
        is_new = f.op("and", f.cast("trunc", state, "i1"), f.compare("ne", job, done))

        def join(_: object, __: Value) -> list[Value]:
            pair = f.emit(
                f"cmpxchg {_TEAM}, {state}, {f.add(state, _HELPER)} acquire monotonic", "{i64, i1}"
            )
            f.branch(has_joined := f.emit(f"extractvalue {pair}, 1", "i1"), work)
            return [has_joined]

        (has_worked,) = f.loop(0, f.cast("zext", is_new, "i64"), join, [constant(0, "i1")])
        idle = f.select(has_worked, 0, f.add(idle, 1))
        if can_yield:
            f.branch(
                f.compare("eq", f.op("and", idle, 0xFFFF), 0xFFFF),
                lambda: f.call("sched_yield", [], "i32"),
            )
        return f.compare("slt", idle, _IDLE_SPINS), [idle, f.select(has_worked, job, done)]

    f.repeat(look, [index(0), index(0)])
    f.do(f"store atomic i64 0, {f.offset(_TEAM, 'i64', f.add(thread, AWAKE))} release, align 8")
    return f


def functions(linkage: str, *, can_yield: bool) -> tuple[list[str], set[str]]:
    """The definitions, and the declarations that they need."""
    lead, help = _lead(can_yield), _help(can_yield)
    return [
        lead.definition(
            f"{linkage}void @lead(ptr %team, ptr %bases, i64 %first, i64 %last) nounwind"
        ),
        help.definition(f"{linkage}void @help(ptr %team, i64 %thread) nounwind"),
    ], lead.declarations | help.declarations
