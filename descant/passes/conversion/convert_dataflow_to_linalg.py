"""Lower `dataflow`, `flow` and `size` to upstream MLIR: `linalg` on tensors, and `scf`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Any

from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp, TensorType, UnrealizedConversionCastOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter

from descant.dialects.size import NonMaxSuppressionOp, UniqueOp
from descant.ir.builder import Builder, Replacement
from descant.ir.context import UPSTREAM_DIALECTS
from descant.ir.signature import Signature
from descant.ir.sizes import is_open
from descant.ir.types import type_of
from descant.passes.linalg import control_flow, terms, writes
from descant.passes.linalg.emitter import Emitter, Facts, converted_type, upstream_type
from descant.passes.linalg.missing_ops import TensorBitcastOp
from descant.passes.rewriting.patterns import Pattern, Refusal, apply_patterns, check_legal


def _port_type(old: SSAValue) -> TensorType:
    """The caller sees unsigned integers as such."""
    return TensorType(type_of(old).element_type, type_of(old).get_shape())


def _bitcast(emit: Emitter, value: SSAValue, type: TensorType) -> SSAValue:
    return value if value.type == type else emit(TensorBitcastOp(value, type))


def _convert_arguments(function: FuncOp, facts: Facts) -> None:
    """Convert the arguments' types.

    Each symbol is read from the first axis that has it, and the other axes are checked against it.
    """
    emit, block = Emitter(Builder(), facts), function.body.block
    repeated: list[tuple[SSAValue, int, str]] = []
    for old, port in zip(block.args, Signature.of(function).arguments, strict=True):
        new = block.insert_arg(_port_type(old), old.index)
        new.name_hint = old.name_hint
        signless = _bitcast(emit, new, upstream_type(port.shape, port.dtype))
        old.replace_all_uses_with(emit.bridge(signless, old.type))
        block.erase_arg(old)
        for axis, size in enumerate(port.shape):
            if is_open(size):
                found = emit(tensor.DimOp(signless, emit.index(axis)))
                if size.name is None or facts.symbols.setdefault(size.name, found) is not found:
                    repeated.append((found, size, f"axis {axis} of {port.name} must be {size}"))
    for found, size, rule in repeated:
        emit.check("eq", found, size, rule)
    # The driver erases unused ops, so this keeps the symbols alive until they are used.
    emit.builder.insert(UnrealizedConversionCastOp.get([*facts.symbols.values()], []))
    assert block.first_op is not None
    block.insert_ops_before(emit.builder.ops, block.first_op)
    function.arg_attrs = function.res_attrs = None


def lower_return(op: ReturnOp, emit: Emitter) -> Operation:
    return ReturnOp(*(_bitcast(emit, emit.operand(x), _port_type(x)) for x in op.arguments))


def refuse_search(op: UniqueOp | NonMaxSuppressionOp, emit: Emitter) -> Replacement:
    raise Refusal(f"linalg has nothing like {op.name}")


_LOWERINGS: Sequence[Callable[[Any, Emitter], Replacement]] = (
    terms.lower_constant,
    terms.lower_map,
    terms.lower_reduce,
    terms.lower_reshape,
    writes.lower_write,
    control_flow.lower_if,
    control_flow.lower_while,
    control_flow.lower_scan,
    control_flow.lower_values,
    control_flow.lower_iota,
    control_flow.lower_check,
    control_flow.lower_bind,
    lower_return,
    refuse_search,
)


def _converting(lowering: Callable[[Any, Emitter], Replacement], facts: Facts) -> Pattern:
    """Wrap a lowering so that, as in MLIR, users see a result's old type until they convert."""

    @wraps(lowering)
    def rule(op: Operation, builder: Builder) -> Replacement:
        builder.attributes, emit = {}, Emitter(builder, facts)
        values = builder.values_of(lowering(op, emit))
        assert [x.type for x in values] == [*map(converted_type, op.results)]
        return [emit.bridge(new, old.type) for new, old in zip(values, op.results, strict=True)]

    return Pattern(rule)


def _is_legal(op: Operation) -> bool:
    return op.dialect_name() in UPSTREAM_DIALECTS or isinstance(op, UnrealizedConversionCastOp)


@dataclass(frozen=True)
class ConvertDataflowToLinalg(ModulePass):
    name = "convert-dataflow-to-linalg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in [each for each in op.ops if isinstance(each, FuncOp) and each.body.blocks]:
            self._convert(function)
        for each in op.walk():
            each.attributes = {k: x for k, x in each.attributes.items() if "descant." not in k}

    def _convert(self, function: FuncOp) -> None:
        _convert_arguments(function, facts := Facts())
        patterns = [_converting(lowering, facts) for lowering in _LOWERINGS]
        refusals = apply_patterns(function, patterns, once=True)
        check_legal(function, self.name, _is_legal, refusals)
        for cast in [x for x in function.walk() if isinstance(x, UnrealizedConversionCastOp)]:
            Rewriter.replace_op(cast, [], cast.inputs[: len(cast.outputs)])
        # xDSL does not know that `linalg` ops on tensors are pure.
        for each in [*function.walk(reverse=True, region_first=True)]:
            if each.results and not any(x.uses for x in each.results):
                Rewriter.erase_op(each)
        function.update_function_type()
