"""Refuses a model that cannot fit the machine, from its shapes alone."""

from collections import Counter

from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.backends.tabla.hardware.config import LANES, MOST_MEMORY_INSTRUCTIONS, Config
from descant.dialects import dataflow, graph, quant
from descant.ir.constants import ConstantBase
from descant.ir.signature import Role, Signature, returned_values
from descant.ir.subscripts import indices
from descant.ir.types import shape_of, size_of
from descant.support.errors import DescantError

_REARRANGE = (graph.ReshapeOp, graph.TransposeOp, dataflow.ReshapeOp, quant.StorageCastOp)
_READ_ALL = (
    *_REARRANGE,
    graph.ElementwiseOp,
    graph.ReductionOp,
    graph.MatMulOp,
    graph.BroadcastOp,
    graph.ConcatOp,
    graph.ReluOp,
    graph.SoftmaxOp,
    quant.QuantizeOp,
    quant.DequantizeOp,
    quant.RescaleOp,
)


def _needed_whole(function: FuncOp) -> set[SSAValue]:
    """The tensors of which the results surely need every element. Any other may lose some."""
    needed = {*returned_values(function)}
    for op in reversed([*function.body.ops]):
        if needed.isdisjoint(op.results) or not all(map(size_of, op.results)):
            continue
        if isinstance(op, _READ_ALL):
            needed.update(op.operands)
        elif isinstance(op, graph.ConvOp):
            needed.add(op.filters)
        elif isinstance(op, dataflow.TermOp):
            extents = dict(zip(indices(len(op.domain)), op.domain, strict=True))
            for read in (read for read in op.reads if read.is_affine):
                axes = zip(read.affine_subscripts, shape_of(read.tensor), strict=True)
                long = {each: size for each, size in axes if size != 1}
                is_whole = len(long) == sum(size != 1 for size in shape_of(read.tensor))
                if is_whole and all(extents.get(each) == size for each, size in long.items()):
                    needed.add(read.tensor)
    return needed


def _refuse_if_over(tensors: Counter[str], room: int, what: str, rest: str) -> None:
    if tensors.total() > room:
        ((largest, _),) = tensors.most_common(1)
        raise DescantError(
            f"the graph does not fit: it needs {tensors.total():,} words of {what}, and {rest}; "
            f"the largest share is for {largest!r}"
        )


def check_capacity(function: FuncOp, config: Config) -> None:
    """A weight counts only if it is multiplied by data, since any other may be folded away."""
    needed, inputs, weights = _needed_whole(function), Counter[str](), Counter[str]()
    from_data = set[SSAValue](function.args)
    for argument, port in zip(function.args, Signature.of(function).arguments, strict=True):
        if argument in needed and port.role is not Role.PARAM:
            (inputs if port.role is Role.INPUT else weights)[port.name] = port.size
    sources: dict[SSAValue, ConstantBase] = {}
    for op in function.body.ops:
        if isinstance(op, ConstantBase) and op.weight is not None and op.result in needed:
            sources[op.result] = op
        elif not from_data.isdisjoint(op.operands):
            from_data.update(op.results)
            for weight in filter(None, map(sources.get, op.operands)):
                weights[str(weight.weight and weight.weight.data)] = size_of(weight.result)
        elif isinstance(op, _REARRANGE) and op.operands[0] in sources:
            sources[op.results[0]] = sources[op.operands[0]]
    pes = len(config.data_pes)
    for name, tensors in ("ND", inputs), ("NW", weights):
        rest = f"there are {pes} x {config.namespace_size:,}"
        _refuse_if_over(tensors, config.namespace_size * pes, name, rest)
    # A row of lanes takes a read and a shift.
    room = MOST_MEMORY_INSTRUCTIONS // 2 * LANES
    _refuse_if_over(inputs, room, "ND", f"the memory's instructions can load {room:,}")
