"""Append to each growing state in a buffer that has room to spare, in place of copying it.

The state and its update become that buffer. An argument without elements is added at the end for
each length, whose shape tells how much of the buffers is filled.
"""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from descant.dialects import dataflow, graph
from descant.ir.binding import symbols_of
from descant.ir.builder import Builder
from descant.ir.signature import Growth, Port, Role, Signature, main_function, returned_values
from descant.ir.sizes import Span, symbol, symbols_in
from descant.ir.subscripts import Read, indices, shifted
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of, tensor_type
from descant.support.arrays import BOOL


def appended_states(function: FuncOp) -> list[Growth]:
    """The growing states that are only read by the concatenation that is their update."""
    signature, results = Signature.of(function), returned_values(function)
    from_arguments = symbols_in(size for port in signature.arguments for size in port.shape)

    def is_appended(growth: Growth) -> bool:
        state, update = function.args[growth.argument], results[growth.result]
        return (
            isinstance(join := update.owner, graph.ConcatOp)
            and (len(join.inputs), join.inputs[0]) == (2, state)
            and state.has_one_use()
            and results.count(update) == 1
            and symbols_in(shape_of(update)) <= from_arguments
        )

    return [*filter(is_appended, signature.growing)]


def _unused(name: str, taken: set[str]) -> str:
    return _unused(f"{name}_", taken) if name in taken else name


def _append_in_place(function: FuncOp, growth: Growth, capacity: int) -> None:
    join, axis = returned_values(function)[growth.result].owner, growth.axis
    assert isinstance(join, graph.ConcatOp)
    (state, new), builder = join.inputs, Builder.in_place_of(join)
    shape, place = [*shape_of(state)], [*indices(len(join.shape))]
    place[axis], shape[axis] = shifted(place[axis], shape[axis]), capacity
    buffer = Rewriter.replace_value_with_new_type(state, tensor_type(shape, dtype_of(state)))
    written = builder.emit(
        dataflow.WriteOp(shape_of(new), Read(buffer, (*place,)), Read.whole(new))
    )
    filled = Tensor(builder, written).take_ranges({axis: Span(0, join.shape[axis])})
    Rewriter.replace_op(join, builder.ops, [filled.value])
    *_, terminator = function.body.ops
    terminator.operands[growth.result] = written


@dataclass(frozen=True)
class CpuGrowInPlace(ModulePass):
    name = "cpu-grow-in-place"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = main_function(op)
        ports, appended = Signature.of(function).arguments, appended_states(function)
        taken = {*(port.name for port in ports), *(x for op in op.walk() for x in symbols_of(op))}
        lengths = [ports[each.argument].shape[each.axis] for each in appended]
        for growth, length in zip(appended, lengths, strict=True):
            _append_in_place(function, growth, symbol(_unused(f"{length}_capacity", taken)))
        for length in dict.fromkeys(lengths):
            port = Port(_unused(f"{length}_length", taken), Role.INPUT, (length, 0), BOOL)
            function.body.block.insert_arg(tensor_type(port.shape, BOOL), len(function.args))
            function.arg_attrs = ArrayAttr([*(function.arg_attrs or ()), port.encode()])
        function.update_function_type()
