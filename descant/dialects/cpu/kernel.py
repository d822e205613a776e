"""The unit of work that the CPU back end generates one function for."""

from collections.abc import Callable, Iterator, Sequence

from xdsl.dialects.builtin import I64, IntegerAttr, TensorType, UnitAttr
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    opt_prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import RecursiveMemoryEffect
from xdsl.utils.exceptions import VerifyException

from descant.dialects import flow
from descant.dialects.cpu import schedule, verifier
from descant.dialects.dataflow import WriteOp
from descant.ir.constants import ConstantBase
from descant.ir.evaluate import Evaluator
from descant.ir.interfaces import Run, RunsWithSizes
from descant.ir.origin import describe
from descant.ir.types import shape_of
from descant.support.arrays import Array, Shape
from descant.support.errors import InvalidOp, require


@irdl_op_definition
class KernelOp(IRDLOperation, RunsWithSizes):
    """One call of generated code. It stores the results of the last op of its body, the root. The
    ops before that are fused into the root, and have no buffers.

    The body reads the operands by their own names. A result lies at an `offset` in the arena, in a
    `slot` if its size is open, or `in_place` of the root's first operand. With none of these it is
    a new array for the caller. An `innermost` axis is moved to the end in memory. If the back end
    has no code for the root, the kernel is `interpreted`.
    """

    name = "cpu.kernel"
    irdl_options = (ParsePropInAttrDict(),)
    traits = traits_def(RecursiveMemoryEffect())
    assembly_format = "$inputs attr-dict-with-keyword `:` functional-type($inputs, $outputs) $body"

    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)
    innermost = opt_prop_def(IntegerAttr[I64])
    offset = opt_prop_def(Attribute)
    slot = opt_prop_def(Attribute)
    in_place = opt_prop_def(UnitAttr)
    interpreted = opt_prop_def(UnitAttr)
    body = region_def("single_block")

    @property
    def members(self) -> list[Operation]:
        return schedule.ops_of(self.body.block)

    @property
    def root(self) -> Operation:
        last = self.body.block.last_op
        if last is None or last.prev_op is None:
            raise InvalidOp("its body must hold an op, and then flow.yield")
        return last.prev_op

    @property
    def inner_blocks(self) -> list[Block]:
        """The bodies of its branch or loop, which hold kernels in turn."""
        is_native_flow = isinstance(root := self.root, flow.FlowOp) and not self.interpreted
        return [region.block for region in root.regions] if is_native_flow else []

    def prepared_with_sizes(self) -> Callable[..., Sequence[Array]]:
        body = Evaluator(self.inputs, self.members, self.root.results)

        def run(context: Run, *arrays: Array) -> Sequence[Array]:
            return body(*arrays, observe=context.observe, binding=context.binding)

        return run

    def verify_(self) -> None:
        try:
            self._check_body()
            self._check_root()
            self._check_places()
        except VerifyException as error:
            raise InvalidOp(f"{describe(self)}: {error}") from None

    def _check_body(self) -> None:
        block, root = self.body.block, self.root
        require(not block.args, "its body takes no arguments")
        require([*flow.yielded(block)] == [*root.results], "it must yield the results of its root")
        require(self.result_types == root.result_types, "it must have the types of its root")
        read = {x for op in self.members for x in op.operands}
        made = {x for op in self.members for x in op.results}
        require(read - made <= {*self.inputs}, "its body reads a value that is not its operand")
        for op in self.members[:-1]:
            require(
                schedule.is_compiled_loop(root) and schedule.can_be_fused(op),
                f"{op.name} cannot be fused into {root.name}",
            )

    def _check_root(self) -> None:
        if self.interpreted:
            return
        root = self.root
        has_code = self.inner_blocks or schedule.is_view(root) or schedule.is_compiled(root)
        require(has_code, f"there is no code for {root.name}, so it must be marked interpreted")
        for op in (op for block in self.inner_blocks for op in schedule.ops_of(block)):
            is_native = isinstance(op, KernelOp) and not op.interpreted
            require(
                is_native or isinstance(op, ConstantBase) or schedule.is_view(op),
                f"the body of its {root.name} holds {op.name}, which is no compiled kernel",
            )

    def _check_places(self) -> None:
        if self.in_place:
            require(
                schedule.is_view(self.root) or isinstance(self.root, WriteOp),
                "only a write or a view can be in_place",
            )
            require(self.offset is self.slot is None, "it is in_place, and so has no other place")
        if self.innermost is not None:
            verifier.check_innermost(self.root, self.innermost)
        if self.offset is not None:
            verifier.check_offsets(self.root, self.offset)
        if self.slot is not None:
            verifier.check_slots(self.root, self.slot)


def scheduled_blocks(function: FuncOp) -> Iterator[Block]:
    """The function's own block, and then the bodies of its compiled branches and loops."""
    pending = [function.body.block]
    while pending:
        yield (block := pending.pop())
        pending += (x for op in block.ops if isinstance(op, KernelOp) for x in op.inner_blocks)


def strides_of(value: SSAValue) -> Shape:
    """The strides in elements of a kernel's or its root's result, or of any row-major value."""
    holder = value.owner if isinstance(value.owner, KernelOp) else value.owner.parent_op()
    innermost = holder.innermost if isinstance(holder, KernelOp) else None
    return schedule.dense_strides(
        shape_of(value), None if innermost is None else innermost.value.data
    )


def is_in_arena(value: SSAValue) -> bool:
    while isinstance(kernel := value.owner, KernelOp) and kernel.in_place:
        value = kernel.root.operands[0]
    return isinstance(kernel, KernelOp) and isinstance(kernel.offset, IntegerAttr)
