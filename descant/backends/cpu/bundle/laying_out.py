"""The functions of a bundle that compute its sizes, and make room for its buffers."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from descant.backends.cpu import driver, team
from descant.backends.cpu.bundle.c_function import CFunction
from descant.backends.cpu.bundle.interface import Status
from descant.backends.cpu.bundle.session import Session
from descant.backends.cpu.llvm import Index, Value, constant, index
from descant.backends.cpu.size_program import MOST
from descant.ir.sizes import symbols_in

SCRATCH_BLOCK = 0


class Block(NamedTuple):
    """The memory at one base address. An output has two blocks, which calls use alternately."""

    base: int
    sizes: Sequence[int]
    """The places of the sizes that it must hold."""
    is_output: bool


def block_count(blocks: Sequence[Block]) -> int:
    return 1 + sum(1 + each.is_output for each in blocks)


def _apply(f: CFunction, function: str, a: Value, b: Value) -> Value:
    """Saturating arithmetic on sizes, so that an overflow is later refused as too large."""
    if function == "mul":
        return f.call("llvm.smul.fix.sat.i64", [a, b, constant(0, "i32")], "i64")
    if function != "floordiv":
        return f.intrinsic("sadd.sat" if function == "add" else f"s{function}", a, b)
    is_zero, a = f.compare("eq", b, 0), f.intrinsic("smax", a, 1 - 2**63)
    b = f.select(is_zero, 1, b)
    rest = f.op("srem", a, b)
    is_low = f.op("and", f.compare("ne", rest, 0), f.compare("slt", f.op("xor", rest, b), 0))
    return f.select(is_zero, 0, f.sub(f.op("sdiv", a, b), f.cast("zext", is_low, "i64")))


def _emit_sizes(session: Session, phases: Mapping[str, int]) -> None:
    """A size counts as 0 until the phase in which all its symbols are known."""
    f, program = CFunction(session.module), session.plan.program
    registers = [index(max(min(each, 2**63 - 1), -(2**63))) for each in program.constants]
    for number, register in enumerate(program.symbols.values()):
        registers[register] = session.get(f, "symbols", number)
    for register, function, lhs, rhs in program.steps:
        registers[register] = _apply(f, function, registers[lhs], registers[rhs])
    is_bad, sizes = constant(0, "i1"), {n: size for size, n in program.registers.items()}
    for place, register in enumerate(program.results):
        x, symbols = registers[register], symbols_in([sizes[register]])
        if phase := max((phases.get(name, 0) for name in symbols), default=0):
            x = f.select(f.compare("sge", Value("%phase", "i64"), phase), x, 0)
        is_bad = f.op("or", is_bad, f.compare("ugt", f.add(x, MOST), 2 * MOST))
        f.store(session.at(f, "numbers", place), x)
    f.fail_if(is_bad, Status.BAD_SIZE, "a size is too large")
    f.finish("internal i32 @find_sizes(ptr %session, i64 %phase, ptr %message)", "i32 0")


def _emit_reserve(session: Session) -> None:
    """Emit `@reserve`, which grows a block and keeps its contents, as they may still be live."""
    f, block, size = CFunction(session.module), Value("%block", "ptr"), Value("%size", "i64")
    old, capacity = f.load(block, "ptr"), f.load(block, "i64", 1, 1)
    f.return_if(f.compare("slt", size, capacity), result=old)
    # With room to spare, a cache that grows by each token is not moved each time.
    room = f.add(f.add(size, 1), f.select(f.is_null(old), 0, f.op("udiv", size, 4)))
    new = f.allocate(room)
    f.return_if(f.is_null(new), result=new)
    f.copy(new, old, capacity)
    f.free(old)
    f.store(block, new)
    f.store(block, room, 1)
    f.finish("internal ptr @reserve(ptr %block, i64 %size)", new)


def _emit_room(session: Session, blocks: Sequence[Block]) -> None:
    f, plan, module = CFunction(session.module), session.plan, session.module

    def count(place: Index) -> Value:
        """A negative size is for a kernel to report, since it may be in a branch not taken."""
        return f.intrinsic("smax", session.get(f, "numbers", place), 0)

    def reserve(number: Index, size: Value) -> Value:
        block = f.call_own(
            "@reserve", [session.at(f, "blocks", f.linear(0, (number, 2))), size], "ptr"
        )
        f.fail_if(
            f.is_null(block), Status.OUT_OF_MEMORY, "there is no memory for the model's buffers"
        )
        return block

    places = module.table(plan.sizes.tolist())
    f.loop(
        0,
        len(plan.sizes),
        lambda n: f.store(
            session.at(f, "sizes", n), session.get(f, "numbers", f.load(places, "i64", 1, n))
        ),
    )
    rows = module.table(
        [
            n
            for call, *demands in zip(plan.calls.tolist(), *plan.demands.tolist(), strict=True)
            for n in (*call, *demands)
        ]
    )

    def fill(step: Index, most: Value, shared: Value) -> list[Value]:
        function, start, *demands = (
            f.load(rows, "i64", 1, f.linear(n, (step, 5))) for n in range(5)
        )
        items, work, scratch = map(count, demands)
        f.store(
            session.at(f, "steps", f.linear(0, (step, driver.STEP_WORDS))),
            f.from_lanes([function, start, items, work]),
        )
        work = f.select(f.compare("sgt", items, 1), work, 0)
        return [f.intrinsic("smax", most, scratch), f.intrinsic("sadd.sat", shared, work)]

    scratch, shared = f.loop(0, len(plan.calls), fill, [index(0)] * 2)
    f.store(session.at(f, "shared_work"), shared)
    own, total = (
        session.get(f, "team", 0, "ptr"),
        _apply(f, "mul", scratch, session.get(f, "threads")),
    )
    f.store(own, reserve(SCRATCH_BLOCK, f.intrinsic("smin", total, MOST)), team.SCRATCH)
    f.store(own, scratch, team.SCRATCH_SIZE)
    number = SCRATCH_BLOCK + 1
    for base, sizes, is_output in blocks:
        size = index(0)
        for place in sizes:
            size = f.intrinsic("smax", size, session.get(f, "numbers", place))
        block = reserve(f.add(session.get(f, "turn"), number) if is_output else number, size)
        f.store(session.at(f, "bases", base), block)
        number += 1 + is_output
    f.finish("internal i32 @make_room(ptr %session, ptr %message)", "i32 0")


def emit_laying_out(session: Session, blocks: Sequence[Block], phases: Mapping[str, int]) -> None:
    _emit_sizes(session, phases)
    _emit_reserve(session)
    _emit_room(session, blocks)
