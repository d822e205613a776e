"""A bundle's `run`: it binds the inputs, runs the kernels, and describes the outputs."""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, pairwise

from xdsl.dialects.func import FuncOp

from descant.backends.cpu import driver, team
from descant.backends.cpu.buffers import Buffers, Place
from descant.backends.cpu.bundle.c_function import MESSAGE, CFunction, Globals
from descant.backends.cpu.bundle.interface import Interface, Status
from descant.backends.cpu.bundle.laying_out import Block, block_count, emit_laying_out
from descant.backends.cpu.bundle.searches import Operand, find_nonzero, suppress_boxes
from descant.backends.cpu.bundle.session import SESSION, Session
from descant.backends.cpu.emit import Emitter, Step
from descant.backends.cpu.kernel import ARENA, ARENA_SLACK, FIRST_ARGUMENT, TABLES
from descant.backends.cpu.llvm import Index, Value, constant, index
from descant.backends.cpu.plan import Plan
from descant.dialects import size
from descant.dialects.cpu.schedule import buffer_size
from descant.dialects.size.searches import SearchOp
from descant.ir.origin import describe
from descant.ir.signature import returned_values
from descant.ir.sizes import is_open
from descant.ir.types import dtype_of, shape_of, size_of
from descant.support.arrays import show_shape

_SEARCHES: dict[type[SearchOp], Callable[..., Value]] = {
    size.NonZeroOp: find_nonzero,
    size.NonMaxSuppressionOp: suppress_boxes,
}
FINDS_SIZES = size.BindOp, *_SEARCHES
"""The ops that find sizes. They run between the kernels, as they do under the JIT."""


def _status_of(cause: str, step: Step) -> Status:
    assert step.kernel is not None
    return Status.BAD_SIZE if cause in step.kernel.size_causes else Status.BAD_VALUE


class Runner:
    def __init__(
        self,
        module: Globals,
        interface: Interface,
        function: FuncOp,
        emitter: Emitter,
        buffers: Buffers,
    ):
        self.interface, self.function, self.emitter, self.buffers = (
            interface,
            function,
            emitter,
            buffers,
        )
        self.plan = plan = Plan(emitter, buffers, [*map(shape_of, returned_values(function))], 1)
        self.finders = {n: x.op.root for n, x in enumerate(emitter.steps) if x.kernel is None}
        # Every size must have its place before the session is laid out.
        place = plan.program.place
        for value in (*function.args, *(x for op in self.finders.values() for x in op.operands)):
            plan.program.places_of([*shape_of(value), size_of(value), buffer_size(value)])
        outputs = buffers.returned | {
            base: function.args[base - FIRST_ARGUMENT] for base in buffers.overwritten
        }
        self.blocks = [
            Block(ARENA, [place(buffers.arena_size + ARENA_SLACK)], False),
            *(Block(base, sizes, False) for base, sizes in plan.slots.items()),
            *(Block(base, [place(buffer_size(x))], True) for base, x in outputs.items()),
        ]
        self.session = Session(module, plan, buffers.base_count, block_count(self.blocks))
        self.f = CFunction(module)

    def emit(self, defaults: Mapping[int, int]) -> None:
        """`defaults` has the offset in the weights for the inputs that have one."""
        f, session = self.f, self.session
        defined = (getattr(op, "defined_symbols")() for op in self.finders.values())  # noqa: B009
        phases = {name: phase for phase, names in enumerate(defined, 1) for name in names}
        emit_laying_out(session, self.blocks, phases)
        f.store(session.at(f, "fault"), index(0))
        f.store(session.at(f, "turn"), f.op("xor", session.get(f, "last_turn"), 1))
        data = self._bind_inputs(defaults)
        self._call("@make_room")
        for base in self.buffers.overwritten:
            value = self.function.args[base - FIRST_ARGUMENT]
            f.copy(self._address(Place(base)), data[value.index], self._number(buffer_size(value)))
        cuts = {0, self.emitter.own_steps, *self.finders, *(n + 1 for n in self.finders)}
        for first, last in pairwise(sorted(cuts)):
            if first in self.finders:
                self._find_size(self.emitter.steps[first], [*self.finders].index(first) + 1)
            else:
                self._run(first, last)
        results = zip(returned_values(self.function), self.buffers.result_places, strict=True)
        for number, (value, place) in enumerate(results):
            f.store(tensor := self._tensor("%outputs", number), self._address(place))
            for axis, length in enumerate(shape_of(value), 1):
                f.store(tensor, f.intrinsic("smax", self._number(length), 0), axis)
        # After a failure, the outputs of the call before are still whole.
        f.store(session.at(f, "last_turn"), session.get(f, "turn"))
        parameters = "ptr %session, ptr %inputs, ptr %outputs, ptr %message"
        f.finish(f"i32 @{self.interface.prefix}_run({parameters})", "i32 0")

    def _tensor(self, array: str, number: int) -> Value:
        return self.f.offset(Value(array, "ptr"), "i64", number * (1 + self.interface.rank))

    def _number(self, length: int) -> Value:
        return self.session.get(self.f, "numbers", self.plan.program.place(length))

    def _address(self, place: Place) -> Value:
        return self.f.offset(
            self.session.get(self.f, "bases", place.base, "ptr"), "i8", place.offset
        )

    def _call(self, name: str, *arguments: Value) -> None:
        status = self.f.call_own(name, [SESSION, *arguments, MESSAGE], "i32")
        self.f.return_if(self.f.compare("ne", status, 0), result=status)

    def _define(self, name: str, number: Value) -> None:
        if name in (symbols := [*self.plan.program.symbols]):
            self.f.store(self.session.at(self.f, "symbols", symbols.index(name)), number)

    def _bind_inputs(self, defaults: Mapping[int, int]) -> list[Value]:
        f, ports, bound = self.f, self.interface.signature.arguments, set[str]()
        tensors = [self._tensor("%inputs", n) for n in range(len(ports))]
        for port, tensor in zip(ports, tensors, strict=True):
            for axis, length in enumerate(port.shape, 1):
                if is_open(length) and length.name is not None and length.name not in bound:
                    bound.add(length.name)
                    self._define(
                        length.name, f.intrinsic("smax", f.load(tensor, "i64", 1, axis), 0)
                    )
        self._call("@find_sizes", index(0))
        pointers: list[Value] = []
        for number, (port, tensor) in enumerate(zip(ports, tensors, strict=True)):
            data, differs = f.load(tensor, "ptr"), constant(0, "i1")
            for axis, length in enumerate(port.shape, 1):
                differs = f.op(
                    "or",
                    differs,
                    f.compare("ne", f.load(tensor, "i64", 1, axis), self._number(length)),
                )
            if number in defaults:
                default = f.offset(self.session.get(f, "model", 0, "ptr"), "i8", defaults[number])
                differs = f.select(f.is_null(data), differs.like(0), differs)
                data = f.select(f.is_null(data), default, data)
            what = f"the input {port.name!r}"
            f.fail_if(differs, Status.BAD_SIZE, f"{what} must have shape {show_shape(port.shape)}")
            is_missing = f.op("and", f.is_null(data), f.compare("ne", self._number(port.size), 0))
            f.fail_if(is_missing, Status.BAD_VALUE, f"{what} has no data")
            f.store(self.session.at(f, "bases", FIRST_ARGUMENT + number), data)
            pointers.append(data)
        return pointers

    def _run(self, first: int, last: int) -> None:
        f, session = self.f, self.session
        own, bases = session.get(f, "team", 0, "ptr"), session.at(f, "bases")

        def in_team() -> None:
            session.wake_helpers(f)
            f.call_own("@lead", [own, bases, index(first), index(last)])

        is_much = f.compare("sge", session.get(f, "shared_work"), team.LEAST_WORK)
        f.branch(
            f.op("and", is_much, f.compare("sgt", session.get(f, "threads"), 1)),
            in_team,
            lambda: driver.run_alone(f, bases, first, last, f.load(own, "ptr", 1, team.SCRATCH)),
        )
        f.branch(f.compare("ne", session.get(f, "fault"), 0), self._report_fault)

    def _report_fault(self) -> None:
        f, session, module, steps = self.f, self.session, self.session.module, self.emitter.steps
        causes: Sequence[Sequence[str]] = [
            () if x.kernel is None else x.kernel.causes for x in steps
        ]
        faults = [(step, cause) for step, own in zip(steps, causes, strict=True) for cause in own]
        table = f.sub(session.get(f, "fault"), session.get(f, "bases", TABLES))
        starts = module.table((8 * self.plan.calls[:, 1]).tolist())
        firsts = module.table([*accumulate(map(len, causes), initial=0)])

        def search(step: Index, found: Value) -> list[Value]:
            is_it = f.compare("eq", f.load(starts, "i64", 1, step), table)
            return [f.select(is_it, f.load(firsts, "i64", 1, step), found)]

        number = f.add(f.loop(0, len(steps), search, [index(0)])[0], session.get(f, "fault", 1))
        texts = module.table(
            [module.text(f"{describe(x.op.root)}: {cause}") for x, cause in faults], "ptr"
        )
        status = f.load(
            module.table([_status_of(cause, x) for x, cause in faults]), "i64", 1, number
        )
        f.fail_if(
            constant(1, "i1"), f.cast("trunc", status, "i32"), f.load(texts, "ptr", 1, number)
        )

    def _search(self, op: SearchOp, found: Value | None) -> Value:
        operands = (
            Operand(
                self._address(self.buffers.places[x]),
                dtype_of(x),
                [*map(self._number, shape_of(x))],
            )
            for x in op.inputs
        )
        return _SEARCHES[type(op)](self.f, found, *operands)

    def _find_size(self, step: Step, phase: int) -> None:
        f, op = self.f, step.op.root
        assert isinstance(op, FINDS_SIZES)
        if isinstance(op, size.BindOp):
            number = f.load(self._address(self.buffers.places[op.input]), "i64")
            f.fail_if(
                f.compare("slt", number, 0), Status.BAD_SIZE, f"{describe(op)}: a size is negative"
            )
        else:
            number = self._search(op, None)
        self._define(op.defined_symbols()[0], number)
        self._call("@find_sizes", index(phase))
        self._call("@make_room")
        if isinstance(op, SearchOp):
            self._search(op, self._address(self.buffers.places[op.outputs[0]]))
