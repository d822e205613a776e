"""A function of `graph` ops as an ONNX model, with the user's names."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue

from descant.backends.onnx import fusable
from descant.backends.onnx.files import write_proto
from descant.backends.onnx.ops import export_op, needs_decomposing, runtime_type
from descant.backends.onnx.writer import OLDEST_OPSET, NeedsNewerOpset, Writer
from descant.dialects import flow, graph, is_quantized
from descant.dialects.quant.casts import CastOp
from descant.dialects.size import IotaOp
from descant.frontends.onnx.metadata import restore_metadata
from descant.ir.builder import Builder, Replacement
from descant.ir.context import new_context
from descant.ir.effects import erase_dead_ops
from descant.ir.interfaces import Decomposable, as_list
from descant.ir.op import TensorOp, takes_or_gives_quantized
from descant.ir.origin import Origin, describe, tensor_name
from descant.ir.signature import Port, Role, Signature, body_ops, main_function, returned_values
from descant.ir.sizes import any_open, is_open, spelt_shape
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of, size_of, storage_of
from descant.passes.partitioning.inline_partitions import InlinePartitions
from descant.passes.quantization.convert_quant_to_qdq import ConvertQuantToQdq
from descant.passes.quantization.prepare_quant_for_onnx import PrepareQuantForOnnx
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.arrays import (
    BOOL,
    FLOAT32,
    INT64,
    Array,
    is_numpys_own,
    kind_of,
    without_repeats,
)
from descant.support.errors import DescantError


@pattern
def _decompose(op: Decomposable, builder: Builder) -> Replacement:
    return op.expand(builder) if needs_decomposing(op) else None


@pattern
def _convolve_by_products(op: graph.ConvOp, builder: Builder) -> Replacement:
    """ONNX has no convolution of integers, and onnxruntime none of doubles."""
    if kind_of(op.dtype) == "f" and op.dtype.itemsize <= FLOAT32.itemsize:
        return None
    window, groups, (batch, count, *places) = op.window, op.groups.value.data, op.shape
    patches = Tensor(builder, op.input).windows(
        window.kernel, window.strides, window.pads, window.dilations
    )
    filters = Tensor(builder, op.filters).reshape([groups, count // groups, -1])
    rank = len(places)
    patches = patches.transpose([0, 1, *range(2 + rank, 2 + 2 * rank), *range(2, 2 + rank)])
    return (filters @ patches.reshape([batch, groups, filters.shape[2], -1])).reshape(op.shape)


@pattern
def _reduce_nothing(op: graph.ReductionOp, builder: Builder) -> Replacement:
    """Fold a reduction of no elements now, since widening its type would change the result."""
    if size_of(op.input) or any_open(shape_of(op.input)):
        return None
    return graph.ConstantOp(op.run(np.empty(shape_of(op.input), dtype_of(op.input))))


@pattern
def _make_nothing(op: TensorOp, builder: Builder) -> Replacement:
    """onnxruntime's optimiser joins reshapes wrongly where a size is 0."""
    is_empty = op.operands and not any_open(op.shape) and 0 in op.shape
    is_plain = is_empty and not takes_or_gives_quantized(op)
    return graph.ConstantOp(np.empty(op.shape, op.dtype)) if is_plain else None


def _value_info(w: Writer, port: Port) -> onnx.ValueInfoProto:
    element_type = w.element_type(port.dtype) if port.labels is None else onnx.TensorProto.STRING
    return onnx.helper.make_tensor_value_info(port.name, element_type, spelt_shape(port.shape))


def _export_constant(op: graph.ConstantOp, w: Writer) -> str:
    array = op.value.array
    if op.weight is not None:
        w.element_type(array.dtype)
        w.arrays[name := w.fresh(op.weight.data)] = array
        return name
    compact = without_repeats(array)
    if compact.size == array.size or not is_numpys_own(array.dtype):
        return w.literal(array, None)
    return w.node("Expand", w.literal(compact, None), w.literal(array.shape))


def _export(op: Operation, w: Writer, names: Mapping[SSAValue, str]) -> list[str]:
    """Write the nodes for an op, and return the name of each of its results."""
    if isinstance(op, graph.ConstantOp):
        return [_export_constant(op, w)]
    operands = [names[operand] for operand in op.operands]
    if isinstance(op, flow.FlowOp):
        return _export_flow(op, w, operands)
    if takes_or_gives_quantized(op) or isinstance(op, fusable.NodeOp):
        return as_list(export_op(op, w, *operands))
    dtypes = [dtype_of(operand) for operand in op.operands]
    wide = [runtime_type(op, dtype) for dtype in dtypes]
    if isinstance(op, graph.SelectOp):
        wide[0] = BOOL
    results: list[str] = as_list(export_op(op, w, *map(w.cast, operands, dtypes, wide)))
    if isinstance(op, graph.ComparisonOp | graph.PositionOp | graph.ArgSortOp):
        return results
    return [
        w.cast(name, runtime_type(op, dtype), dtype)
        for name, dtype in zip(results, map(dtype_of, op.results), strict=True)
    ]


def _use_own_name(
    w: Writer, new_nodes: Sequence[onnx.NodeProto], name: str, own: str, names_node: bool
) -> str:
    """Rename a tensor that one of an op's nodes has just made, and perhaps that node."""
    maker = next((node for node in new_nodes if name in node.output), None)
    if maker is None:
        return name
    for node in new_nodes:
        for names in (node.input, node.output):
            names[:] = [own if each == name else each for each in names]
    if names_node and maker.output[0] == own:
        maker.name = w.node_name(w.base)
    return own


def _namesakes(ops: Sequence[Operation]) -> set[Operation]:
    """The op of each layer whose node gets the layer's name.

    That is its last op, where casts count only in a layer that is itself a cast.
    """
    chosen: dict[object, Operation] = {}
    for op in ops:
        origin = Origin.of(op)
        is_aside = isinstance(op, CastOp) and not origin.operator.endswith("uantizeLinear")
        outer = op.parent_op()
        is_inside = isinstance(outer, flow.FlowOp) and Origin.of(outer).node == origin.node != ""
        if not (is_aside or is_inside or isinstance(op, graph.ConstantOp)):
            chosen[origin.node or op] = op
    return {*chosen.values()}


def _export_ops(
    ops: Sequence[Operation], w: Writer, names: dict[SSAValue, str], wanted: Mapping[SSAValue, str]
) -> None:
    """`wanted` has the names of the model's outputs."""
    for value, name in names.items():
        _note_symbols(w, value, name)
    namesakes = _namesakes(ops)
    for op in ops:
        first_new, hint = len(w.nodes), op.results[0].name_hint if op.results else None
        w.base = Origin.of(op).node or hint or op.name
        try:
            made = _export(op, w, names)
        except DescantError as error:
            error.args = (f"{describe(op)}: {error}",)
            raise
        for result, name in zip(op.results, made, strict=True):
            tensor = tensor_name(result)
            own = wanted.get(result) or (w.fresh(tensor) if tensor else name)
            names[result] = _use_own_name(w, w.nodes[first_new:], name, own, op in namesakes)
            _note_symbols(w, result, names[result])


def _note_symbols(w: Writer, value: SSAValue, name: str) -> None:
    for axis, size in enumerate(shape_of(value)):
        if is_open(size) and size.name is not None:
            w.symbols.setdefault(size.name, (name, axis))


def _subgraph(
    body: Block, w: Writer, captured: Sequence[str], *extra: onnx.ValueInfoProto
) -> onnx.GraphProto:
    """A body, which reads the captured values by their outer names."""

    def described(name: str, value: SSAValue) -> onnx.ValueInfoProto:
        return _value_info(w, Port(name, Role.INPUT, shape_of(value), storage_of(value)))

    own = [w.fresh(f"{w.base}/argument") for _ in range(len(body.args) - len(captured))]
    names: dict[SSAValue, str] = dict(zip(body.args, (*own, *captured), strict=True))
    with w.subgraph() as nodes:
        _export_ops([*body.ops][:-1], w, names, {})
        outputs = [described(w.node("Identity", names[x]), x) for x in flow.yielded(body)]
    inputs = [*extra, *map(described, own, body.args)]
    return onnx.helper.make_graph(nodes, w.fresh(f"{w.base}/body"), inputs, outputs)


def _only_counts(op: flow.ScanOp) -> bool:
    return len(op.scanned) == 1 and isinstance(op.scanned[0].owner, IotaOp)


def _export_counted_loop(
    op: flow.ScanOp, w: Writer, states: list[str], captured: list[str], results: list[str]
) -> list[str]:
    """The count may be 0, which onnxruntime refuses in a Scan."""
    body = _subgraph(op.body.block, w, captured)
    going = onnx.helper.make_tensor_value_info(w.fresh("going"), onnx.TensorProto.BOOL, ())
    body.input.insert(0, going)
    body.input.insert(0, body.input.pop())
    body.node.append(onnx.helper.make_node("Identity", [going.name], [w.fresh("on")]))
    body.output.insert(0, onnx.helper.make_value_info(body.node[-1].output[0], going.type))
    w.node("Loop", w.scalar(op.turns), "", *states, body=body)
    w.nodes[-1].output[:] = results
    # With no iterations, a runtime cannot infer the shapes of the stacked results.
    stacks = map(w.reshape, results[len(states) :], map(shape_of, op.stacked))
    return [*results[: len(states)], *stacks]


def _export_flow(op: flow.FlowOp, w: Writer, operands: list[str]) -> list[str]:
    given, captured = operands[: (count := len(operands) - len(op.captured))], operands[count:]
    results = [w.fresh(f"{w.base}/result") for _ in op.results]
    if isinstance(op, flow.IfOp):
        then, otherwise = (_subgraph(body, w, captured) for body in op.bodies)
        w.node("If", *given, then_branch=then, else_branch=otherwise)
        w.nodes[-1].output[:] = results
    elif isinstance(op, flow.ScanOp) and _only_counts(op):
        return _export_counted_loop(op, w, given[:-1], captured, results)
    elif isinstance(op, flow.ScanOp):
        body = _subgraph(op.body.block, w, captured)
        w.node("Scan", *given, body=body, num_scan_inputs=len(op.scanned))
        w.nodes[-1].output[:] = results
    else:
        # ONNX's loop does not give its condition as a result, so that is carried twice.
        turn = onnx.helper.make_tensor_value_info(w.fresh("turn"), onnx.TensorProto.INT64, ())
        going = onnx.helper.make_tensor_value_info(w.fresh("going"), onnx.TensorProto.BOOL, ())
        body = _subgraph(op.bodies[0], w, captured, turn, going)
        body.node.append(onnx.helper.make_node("Identity", [body.output[0].name], [w.fresh("on")]))
        body.output.insert(0, onnx.helper.make_value_info(body.node[-1].output[0], going.type))
        w.node("Loop", "", given[0], *given, body=body)
        w.nodes[-1].output[:] = results
    return results


def _drop_random_state(function: FuncOp) -> None:
    """An ONNX runtime keeps that state itself."""
    signature, block = Signature.of(function), function.body.block
    if not any(port.is_random_state for port in signature.results):
        return
    *_, terminator = block.ops
    for port, argument in [*zip(signature.arguments, block.args, strict=True)]:
        if port.is_random_state:
            assert block.first_op is not None
            block.insert_op_before(zero := graph.ConstantOp(np.zeros((), INT64)), block.first_op)
            argument.replace_all_uses_with(zero.result)
            block.erase_arg(argument)
    results = zip(signature.results, terminator.operands, strict=True)
    terminator.operands = [value for port, value in results if not port.is_random_state]
    erase_dead_ops(block)
    function.update_function_type()
    function.arg_attrs, function.res_attrs = (
        ArrayAttr(port.encode() for port in ports if not port.is_random_state)
        for ports in (signature.arguments, signature.results)
    )


def to_onnx(module: ModuleOp, opset: int | None = None) -> tuple[onnx.ModelProto, dict[str, Array]]:
    """The model without its initialisers, and their arrays. By default its opset is the oldest."""
    newest = onnx.defs.onnx_opset_version()
    if opset is not None and (
        opset not in range(OLDEST_OPSET, newest + 1) or isinstance(opset, float)
    ):
        raise DescantError(f"the opset is from {OLDEST_OPSET} to {newest}, not {opset!r}")
    module = module.clone()
    for each in InlinePartitions(), PrepareQuantForOnnx(), ConvertQuantToQdq():
        each.apply(new_context(), module)
    for each in fusable.FUSING if is_quantized(module) else ():
        apply_patterns(module, each)
    apply_patterns(module, [_decompose, _convolve_by_products, _reduce_nothing, _make_nothing])
    _drop_random_state(function := main_function(module))
    tried = int(opset or OLDEST_OPSET)
    while True:
        try:
            model, arrays = _in_opset(function, tried)
        except NeedsNewerOpset as error:
            if opset is not None:
                raise
            tried = error.opset
        else:
            restore_metadata(module, model)
            return model, arrays


def _in_opset(function: FuncOp, opset: int) -> tuple[onnx.ModelProto, dict[str, Array]]:
    signature, returned = Signature.of(function), returned_values(function)
    names: dict[SSAValue, str] = {
        a: p.name for a, p in zip(function.args, signature.arguments, strict=True)
    }
    w = Writer({port.name for port in (*signature.arguments, *signature.results)}, opset)
    w.arrays |= {
        port.name: port.default for port in signature.arguments if port.default is not None
    }
    # ONNX gives a tensor one name, so an update that is named after its state needs another.
    results = [
        replace(port, name=w.fresh(f"{port.name}_new"))
        if port.name in names.values() and names.get(value) != port.name
        else port
        for port, value in zip(signature.results, returned, strict=True)
    ]
    wanted = {
        v: port.name for port, v in zip(results, returned, strict=True) if port.labels is None
    }

    _export_ops(body_ops(function), w, names, wanted)
    for port, value in zip(results, returned, strict=True):
        if port.labels is not None:
            w.node("Gather", w.literal(port.labels, object), names[value])
        elif names[value] != port.name:
            w.node("Identity", names[value])
        else:
            continue
        w.nodes[-1].output[0] = port.name

    inputs, outputs = (
        [_value_info(w, p) for p in ports] for ports in (signature.arguments, results)
    )
    opsets = [onnx.helper.make_opsetid("", w.opset)]
    model = onnx.helper.make_model(
        onnx.helper.make_graph(w.nodes, function.sym_name.data, inputs, outputs),
        opset_imports=opsets,
        ir_version=onnx.helper.find_min_ir_version_for(opsets),
        producer_name="descant",
    )
    return model, w.arrays


def to_whole_proto(module: ModuleOp) -> onnx.ModelProto:
    """In memory, and with no defaults for its inputs."""
    model, arrays = to_onnx(module)
    inputs = {each.name for each in model.graph.input}
    weights = (
        onnx.numpy_helper.from_array(x, name) for name, x in arrays.items() if name not in inputs
    )
    model.graph.initializer.extend(weights)
    return model


def write_onnx(module: ModuleOp, path: Path, opset: int | None = None) -> None:
    write_proto(*to_onnx(module, opset), path)
