"""Replace quantized types by the integers that store them, and quantized ops by arithmetic."""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from descant.dialects import is_quantized, quant
from descant.ir.builder import Builder, Replacement
from descant.ir.interfaces import Decomposable
from descant.ir.op import takes_or_gives_quantized
from descant.ir.quantizable import QuantizableOp
from descant.ir.signature import Port, Signature, returned_values
from descant.ir.tensor import Tensor
from descant.ir.types import quantization_of, uniform_of
from descant.passes.partitioning.merging import merged_main
from descant.passes.rewriting.patterns import apply_patterns, check_legal, pattern
from descant.passes.rewriting.rebuild import Rebuilder


def through_integers(op: Operation, builder: Builder) -> Replacement:
    """The op's integer form, between storage casts that cancel against its neighbours'."""
    if isinstance(op, quant.StorageCastOp):
        same = op.simplify()
        return same if same is not None and same.type == op.result.type else None
    if not (isinstance(op, QuantizableOp) and op.has_integer_form()):
        return op.expand(builder) if isinstance(op, Decomposable) else None
    operands = (Tensor(builder, operand) for operand in op.operands)
    result = op.on_integers(
        *(x.apply(quant.StorageCastOp) if quantization_of(x.value) else x for x in operands)
    )
    quantization = quantization_of(op.result)
    return result.apply(quant.StorageCastOp, quantization) if quantization else result


@pattern
def lower_quantized(op: QuantizableOp | Decomposable, builder: Builder) -> Replacement:
    return through_integers(op, builder) if takes_or_gives_quantized(op) else None


def integer_arguments(function: FuncOp) -> list[Port]:
    """The arguments, in integers wherever the function does nothing but quantize them."""
    signature = Signature.of(function)
    updated = {port.updates for port in signature.results}
    ports: list[Port] = []
    for argument, port in zip(function.args, signature.arguments, strict=True):
        users = [use.operation for use in argument.uses]
        types = {
            uniform_of(op.result) if isinstance(op, quant.QuantizeOp) and not op.blocks else None
            for op in users
        }
        if len(types) == 1 and (uniform := types.pop()) is not None and port.name not in updated:
            default = None if port.default is None else uniform.quantize(port.default)
            port = Port(
                port.name, port.role, port.shape, uniform.storage, default, quantized=uniform
            )
        ports.append(port)
    return ports


def _move_casts_to_ports(function: FuncOp) -> None:
    new = Rebuilder(function, integer_arguments(function))
    values = new.copies
    for op in new.old_ops():
        operands = [values[operand] for operand in op.operands]
        if isinstance(op, quant.QuantizeOp) and operands[0].value.type != op.input.type:
            values[op.result] = operands[0].apply(quant.StorageCastOp, uniform_of(op.result))
        else:
            new.copy(op, operands)
    results: list[Tensor] = []
    ports: list[Port] = []
    for value, port in zip(returned_values(function), Signature.of(function).results, strict=True):
        result = values[value]
        if isinstance(cast := value.owner, quant.DequantizeOp) and not (
            port.updates or cast.blocks
        ):
            result = values[cast.input].apply(quant.StorageCastOp)
            port = replace(port, dtype=result.dtype, quantized=uniform_of(cast.input))
        results.append(result)
        ports.append(port)
    new.finish(results, ports)


@dataclass(frozen=True)
class ConvertQuantToInteger(ModulePass):
    """The casts at the function's ends become scales on its ports."""

    name = "convert-quant-to-integer"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if is_quantized(op):
            _move_casts_to_ports(merged_main(op, self.name))
            refusals = apply_patterns(op, [lower_quantized])
            check_legal(op, self.name, lambda each: not takes_or_gives_quantized(each), refusals)
