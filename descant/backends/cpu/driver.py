"""The function that runs a model's kernels in turn, alone or beside other threads.

void run(ptr bases, ptr steps, i64 first, i64 last, ptr scratch, ptr counters)

A step is four numbers: that of its kernel, where its table of buffers starts, its number of work
items, and the number of shares that those are divided into. Two atomic counters for each step count
the shares that are taken and the shares that are done. Any thread may take any share, so none ever
waits for a thread that has not started. With null `counters`, the caller does all the work. No
step is started after a fault.
"""

import os

from descant.backends.cpu.kernel import FAULT, TABLES
from descant.backends.cpu.llvm import Function, Index, Value, index

PARAMETERS = "ptr %bases, ptr %steps, i64 %first, i64 %last, ptr %scratch, ptr %counters"
COUNTERS_PER_STEP = 16
"""In 64-bit words, so that each of the two counters has a cache line to itself."""

_SPINS = 4096


def _wait(f: Function, counter: Value, count: Value) -> None:
    def spin(_: Index) -> None:
        done = f.emit(f"load atomic i64, {counter} acquire, align 8", "i64")
        f.do(f"br {f.compare('eq', done, count)}, label %finished, label %spin")
        f.start("spin")

    f.do("br label %wait")
    f.start("wait")
    f.loop(0, _SPINS, spin)
    if os.name == "posix":
        # The thread that has the last share may need this processor.
        f.call("sched_yield", [], "i32")
    f.do("br label %wait")
    f.start("finished")


def emit_driver() -> Function:
    f, counters = Function(), Value("%counters", "ptr")

    def step(number: Index) -> None:
        fault = f.load(Value("%bases", "ptr"), "ptr", 1, FAULT)
        has_failed = f.emit(f"load atomic i64, {fault} monotonic, align 8", "i64")
        f.return_if(f.compare("ne", has_failed, 0), lambda: None)
        row = f.offset(Value("%steps", "ptr"), "i64", f.linear(0, (number, 4)))
        function, start, items, shares = (f.load(row, "i64", 1, n) for n in range(4))
        kernel = f.load(Value("@kernels", "ptr"), "ptr", 1, function)
        buffers = f.offset(f.load(Value("%bases", "ptr"), "ptr", 1, TABLES), "i64", start)

        def call(begin: Value, end: Value) -> None:
            f.do(f"call void {kernel.name}(ptr %bases, {buffers}, ptr %scratch, {begin}, {end})")

        def share() -> None:
            taken = f.offset(counters, "i64", f.linear(0, (number, COUNTERS_PER_STEP)))
            done = f.offset(taken, "i64", COUNTERS_PER_STEP // 2)
            f.do("br label %take")
            f.start("take")
            ours = f.emit(f"atomicrmw add {taken}, i64 1 monotonic", "i64")
            f.do(f"br {f.compare('slt', ours, shares)}, label %work, label %none")
            f.start("work")
            call(*(f.op("udiv", f.mul(each, items), shares) for each in (ours, f.add(ours, 1))))
            f.emit(f"atomicrmw add {done}, i64 1 release", "i64")
            f.do("br label %take")
            f.start("none")
            _wait(f, done, shares)

        f.branch(f.emit(f"icmp eq {counters}, null", "i1"), lambda: call(index(0), items), share)

    f.loop(Value("%first", "i64"), Value("%last", "i64"), step)
    f.do("ret void")
    return f
