"""`flow` as `scf`, and `size` as arithmetic on `index`."""

from collections.abc import Sequence

from xdsl.dialects import arith, scf, tensor
from xdsl.dialects.builtin import i1
from xdsl.dialects.linalg.ops import FillOp
from xdsl.ir import Block, Operation, SSAValue

from descant.dialects import flow, size
from descant.dialects.flow.ops import yielded
from descant.ir.types import dtype_of, shape_of
from descant.passes.linalg.emitter import INDEX, Emitter, converted_type
from descant.passes.linalg.generics import loop_point, structured
from descant.passes.linalg.loops import counted_loop
from descant.passes.linalg.reshapes import reshape
from descant.passes.linalg.scalars import from_index
from descant.passes.linalg.slices import Range, extract_slice, insert_slice
from descant.support.arrays import INT64


def _inlined(emit: Emitter, body: Block, arguments: Sequence[SSAValue]) -> list[SSAValue]:
    """Move a body's ops here, where they are converted later, and return what it yields."""
    for old, new in zip(body.args, arguments, strict=True):
        old.replace_all_uses_with(emit.bridge(new, old.type))
    for op in [*body.ops][:-1]:
        op.detach()
        location = op.location
        emit.builder.insert(op).location = location
    return [emit.operand(x) for x in yielded(body)]


def lower_if(op: flow.IfOp, emit: Emitter) -> Operation:
    captured = [*map(emit.operand, op.captured)]
    then, otherwise = (
        emit.region([], lambda body=body: scf.YieldOp(*_inlined(emit, body, captured)))
        for body in op.bodies
    )
    return scf.IfOp(emit.scalar(op.inputs[0]), [*map(converted_type, op.outputs)], then, otherwise)


def lower_while(op: flow.WhileOp, emit: Emitter) -> Operation:
    operands, types = [*map(emit.operand, op.inputs)], [*map(converted_type, op.outputs)]
    initial, captured = operands[: len(types)], operands[len(types) :]

    def test(*states: SSAValue) -> Operation:
        return scf.ConditionOp(emit(tensor.ExtractOp(states[0], [], i1)), *states)

    def step(*states: SSAValue) -> Operation:
        return scf.YieldOp(*_inlined(emit, op.body.block, [*states, *captured]))

    return scf.WhileOp(initial, types, emit.region(types, test), emit.region(types, step))


def lower_scan(op: flow.ScanOp, emit: Emitter) -> Sequence[SSAValue]:
    count, captured = len(op.initial), [*map(emit.operand, op.captured)]

    def step(turn: SSAValue, *carried: SSAValue) -> Sequence[SSAValue]:
        def row_of(sequence: SSAValue) -> list[Range]:
            return [Range(turn, 1), *(Range(0, n) for n in shape_of(sequence)[1:])]

        def take(sequence: SSAValue) -> SSAValue:
            shape, dtype = shape_of(sequence)[1:], dtype_of(sequence)
            row = extract_slice(emit, emit.operand(sequence), row_of(sequence), dtype)
            return reshape(emit, row, (1, *shape), shape, dtype)

        def put(row: SSAValue, stack: SSAValue, old: SSAValue) -> SSAValue:
            row = reshape(emit, row, shape := shape_of(old)[1:], (1, *shape), dtype_of(old))
            return insert_slice(emit, row, stack, row_of(old))

        made = _inlined(emit, op.body.block, [*carried[:count], *map(take, op.scanned), *captured])
        return [*made[:count], *map(put, made[count:], carried[count:], op.stacked)]

    stacks = (emit.empty(shape_of(x), dtype_of(x)) for x in op.stacked)
    return counted_loop(emit, op.turns, [*map(emit.operand, op.initial), *stacks], step)


def lower_values(op: size.ValuesOp, emit: Emitter) -> SSAValue:
    sizes = [from_index(emit, emit.index(n)).value for n in op.sizes.get_values()]
    if len(sizes) < 2:
        room = emit.empty(op.shape, INT64)
        return emit(FillOp(sizes, [room])) if sizes else room
    return emit(tensor.FromElementsOp(*sizes, result_type=converted_type(op.result)))


def lower_iota(op: size.IotaOp, emit: Emitter) -> SSAValue:
    init = emit.empty(op.shape, INT64)
    return structured(emit, op.shape, [], init, lambda _: from_index(emit, loop_point(emit)(0)))


def lower_check(op: size.CheckOp, emit: Emitter) -> Sequence[SSAValue]:
    a, b = op.sizes.get_values()
    emit.check("eq" if op.relation.data == "equal" else "sle", a, b, op.rule)
    return []


def lower_bind(op: size.BindOp, emit: Emitter) -> Sequence[SSAValue]:
    emit.facts.symbols[op.symbol.data] = emit(arith.IndexCastOp(emit.scalar(op.input), INDEX))
    return []
