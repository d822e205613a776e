"""The kernels of branches and loops. Each calls the driver for the steps of its bodies.

An argument of a body has a base address of its own, which the kernel sets. The states of a loop lie
in the buffers of its results.
"""

from collections.abc import Mapping, Sequence

from xdsl.ir import Block, SSAValue

from descant.backends.cpu import driver
from descant.backends.cpu.kernel import FAULT, Kernel
from descant.backends.cpu.llvm import Index, Value, constant, index
from descant.dialects import flow
from descant.dialects.cpu.schedule import buffer_size
from descant.support.arrays import BOOL


class ControlFlow:
    def __init__(self, kernel: Kernel, op: flow.FlowOp, steps: Mapping[Block, range]):
        self.k, self.op, self._steps = kernel, op, steps

    def emit(self) -> None:
        k, op = self.k, self.op
        if isinstance(op, flow.IfOp):
            then, otherwise = op.bodies
            k.branch(
                self._is_true(op.inputs[0]),
                lambda: self._branch(then),
                lambda: self._branch(otherwise),
            )
            return
        (body,) = op.bodies
        states = op.outputs[: len(op.initial)] if isinstance(op, flow.ScanOp) else op.outputs
        self._copy_all(states, op.inputs)
        self._pass(body.args, [*map(k.pointer, states)])
        self._pass(body.args[::-1], [*map(k.pointer, op.captured[::-1])])
        if isinstance(op, flow.ScanOp):
            k.loop(0, op.turns, lambda turn: self._turn(op, states, turn))
            return

        def turn() -> tuple[Value, list[Value]]:
            self._run(body)
            self._copy_all(states, flow.yielded(body))
            return self._is_true(states[0]), []

        k.branch(self._is_true(states[0]), lambda: k.repeat(turn, []))

    def _is_true(self, condition: SSAValue) -> Value:
        return self.k.read(self.k.pointer(condition), BOOL, 0)

    def _branch(self, body: Block) -> None:
        self._pass(body.args, [*map(self.k.pointer, self.op.captured)])
        self._run(body)
        self._copy_all(self.op.outputs, flow.yielded(body))

    def _turn(self, op: flow.ScanOp, states: Sequence[SSAValue], turn: Index) -> None:
        k, body = self.k, op.body.block

        def row(sequence: SSAValue, like: SSAValue) -> Value:
            return k.offset(k.pointer(sequence), "i8", k.linear(0, (turn, buffer_size(like))))

        arguments, made = body.args[len(states) :], flow.yielded(body)
        self._pass(arguments, [*map(row, op.scanned, arguments)])
        self._run(body)
        for stack, value in zip(op.stacked, made[len(states) :], strict=True):
            self._copy(row(stack, value), value)
        self._copy_all(states, made)

    def _pass(self, arguments: Sequence[SSAValue], pointers: Sequence[Value]) -> None:
        for argument, pointer in zip(arguments, pointers, strict=False):
            self.k.store(Value("%bases", "ptr"), pointer, self.k.entry(argument, 0))

    def _run(self, body: Block) -> None:
        k, steps = self.k, self._steps[body]
        driver.run_alone(
            k, Value("%bases", "ptr"), steps.start, steps.stop, Value("%scratch", "ptr")
        )
        k.return_if(k.compare("ne", k.load(k.base(FAULT), "i64"), 0))

    def _copy_all(self, targets: Sequence[SSAValue], sources: Sequence[SSAValue]) -> None:
        for target, source in zip(targets, sources, strict=False):
            self._copy(self.k.pointer(target), source)

    def _copy(self, target: Value, source: SSAValue) -> None:
        k = self.k
        size = index(k.known(buffer_size(source)))
        # `k.pointer` is read on entry, before the arguments of a body have their addresses.
        start = k.offset(k.base(k.entry(source, 0)), "i8", k.entry(source, 1))
        k.call("llvm.memcpy.p0.p0.i64", [target, start, size, constant(0, "i1")], "void")
