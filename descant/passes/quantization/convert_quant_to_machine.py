"""Lower quantized ops to the integer arithmetic of TABLA's hardware.

Each number is held in 32 bits with its zero point subtracted. Bounds on every element are tracked
at compile time, to prove that nothing overflows.
"""

from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from descant.dialects import graph, quant
from descant.dialects.graph.scaling import KEEPS, MULTIPLIES
from descant.dialects.tabla.alu import set_alu
from descant.ir.constants import known_value
from descant.ir.evaluate import kernel_of
from descant.ir.op import TensorOp, takes_or_gives_quantized
from descant.ir.origin import describe
from descant.ir.quantized import Uniform
from descant.ir.signature import Port, Signature, returned_values
from descant.ir.tensor import Tensor
from descant.ir.types import (
    dtype_of,
    holds_floats,
    quantization_of,
    shape_of,
    tensor_type,
    uniform_of,
)
from descant.passes.analysis.constants import constant_value, weight_name
from descant.passes.partitioning.merging import merged_main
from descant.passes.quantization.convert_quant_to_integer import integer_arguments
from descant.passes.quantization.machine_arithmetic import HEADROOM, WORD, Ranged, TablaArithmetic
from descant.passes.rewriting.patterns import Refusal, check_legal
from descant.support.arrays import FLOAT64, INT32, INT64, Array, kind_of
from descant.support.errors import DescantError


def _centred_constant(value: SSAValue) -> Array | None:
    if (array := constant_value(value)) is None:
        return None
    return array.astype(INT64) - uniform_of(value).zero_point(array.ndim)


def _names_classes_by_position(op: TensorOp) -> bool:
    """Whether it is `[0, 1, 2, ...][argmax]`, with which classifiers end."""
    if not isinstance(op, graph.GatherOp):
        return False
    maker = op.indices.owner
    while isinstance(maker, graph.ReshapeOp):
        maker = maker.input.owner
    classes = known_value(op.input)
    return (
        isinstance(maker, graph.PositionOp)
        and classes is not None
        and classes.size == classes.shape[op.axis.value.data] == maker.terms()
        and np.array_equal(classes.reshape(-1), np.arange(classes.size))
    )


class _Lowering(TablaArithmetic):
    def __init__(self, function: FuncOp, has_divider: bool):
        ports = integer_arguments(function)
        for argument, port in zip(function.args, ports, strict=True):
            if argument.first_use and (port.quantized is None or port.quantized.is_wide):
                first = min((use.operation for use in argument.uses), key=lambda op: op.name)
                raise DescantError(
                    f"{describe(first)}: it reads {port.name!r} as {port.dtype}, but an integer "
                    "TABLA graph takes only quantized inputs of up to 16 bits; a program that "
                    "updates a state needs --precision fixed"
                )
        super().__init__(function, ports)
        self.has_divider = has_divider
        self.plain: dict[SSAValue, Tensor] = dict(zip(function.args, self.arguments, strict=True))
        self.ranged: dict[SSAValue, Ranged] = {}

    def run(self) -> FuncOp:
        op = self.function
        try:
            for op in self.old_ops():
                self._lower(op)
            results: list[tuple[Tensor, Port]] = []
            ports = Signature.of(self.function).results
            for value, port in zip(returned_values(self.function), ports, strict=True):
                op = value.owner if isinstance(value.owner, Operation) else self.function
                results.append(self._result(value, port))
        except Refusal as refusal:
            raise DescantError(f"{describe(op)}: {refusal}") from None
        return self.finish([x for x, _ in results], [port for _, port in results])

    def _get(self, value: SSAValue) -> Ranged:
        if value not in self.ranged:
            if (array := _centred_constant(value)) is None:
                raise Refusal("it reads integers whose range is not known")
            name = weight_name(value)
            self.ranged[value] = self.number(array, f"{name or 'constant'}.word")
        return self.ranged[value]

    def _lower(self, op: Operation) -> None:
        if not isinstance(op, TensorOp):
            raise Refusal(f"TABLA has no form of {op.name}")
        if isinstance(op, quant.DequantizeOp) or (
            op.is_quantized() and constant_value(op.result) is not None
        ):
            return
        if not op.is_quantized():
            if constant_value(op.result) is not None and op.dtype.kind == "f":
                return
            self.plain[op.result] = self._unscaled(op)
        elif isinstance(op, quant.StorageCastOp):
            self._reinterpret(op)
        elif isinstance(op, graph.PositionOp):
            if op.terms() > WORD // 2:
                raise Refusal(f"a position among {op.terms():,} does not fit in 16 bits")
            self.plain[op.result] = self.named_after(
                op.result, op.applied_to(self._get(op.input).tensor)
            )
        else:
            self.ranged[op.result] = made = self._quantized(op)
            self.named_after(op.result, made.tensor)

    def _unscaled(self, op: TensorOp) -> Tensor:
        """Plain integers are constants, or positions, which stay 64-bit on their way out."""
        if any(kind_of(dtype_of(value)) == "f" for value in (op.result, *op.operands)):
            raise Refusal(f"{op.name} is left in floats here, which TABLA does not have")
        operands = [self._plain(operand) for operand in op.operands]
        if not operands:
            return self.copy(op, [])[0]
        if _names_classes_by_position(op):
            return operands[1].reshape(op.shape)
        is_widening = isinstance(op, graph.CastOp) and op.dtype == INT64
        if isinstance(op, graph.GraphOp) and (op.only_moves() or is_widening):
            return self.named_after(op.result, op.applied_to(*operands))
        raise Refusal(f"the range of {op.name} on plain integers cannot be proved")

    def _plain(self, value: SSAValue) -> Tensor:
        if value not in self.plain:
            raise Refusal(
                "it reads the stored form of a quantized tensor, which TABLA does not keep"
            )
        return self.plain[value]

    def _reinterpret(self, op: quant.StorageCastOp) -> None:
        if isinstance(inner := op.input.owner, quant.StorageCastOp) and quantization_of(op.result):
            old, new = (uniform_of(x).zero_point(len(op.shape)) for x in (inner.input, op.result))
            self.ranged[op.result] = self._get(inner.input) + self.number(old - new)

    def _quantized(self, op: TensorOp) -> Ranged:
        if not isinstance(target := quantization_of(op.result), Uniform):
            raise Refusal("TABLA cannot decode fused rows, whose scales are floats")
        zero = target.zero_point(len(op.shape))
        match op:
            case quant.QuantizeOp() if op.input in self.function.args:
                stored = Ranged.of(self.plain[op.input].cast(INT32), target.lowest, target.highest)
                if not stored.fits_word:
                    raise Refusal(f"TABLA's memory cannot hold {target.storage}")
                centred = stored - self.number(zero)
                return Ranged.of(centred.tensor, target.lowest - zero, target.highest - zero)
            case quant.RescaleOp() if target.is_wide and not zero.any():
                return self.rescale(self._get(op.input), op.factor(), -HEADROOM, HEADROOM - 1)
            case quant.RescaleOp() if not zero.ndim and not target.is_wide:
                bounds = target.lowest - int(zero), target.highest - int(zero)
                return self.rescale(self._get(op.input), op.factor(), *bounds)
            case quant.LookupOp() if (table := _centred_constant(op.table)) is not None:
                source = uniform_of(op.input)
                return self.lookup(
                    self._get(op.input), source.lowest - source.zero_points[0], table
                )
            case graph.AddOp():
                return self._get(op.lhs) + self._get(op.rhs)
            case graph.SubOp():
                return self._get(op.lhs) - self._get(op.rhs)
            case graph.MulOp():
                return self._get(op.lhs) * self._get(op.rhs)
            case graph.MatMulOp() | graph.ConvOp():
                return self._sum_of_products(op)
            case graph.GraphOp() if op.SCALING in (KEEPS, MULTIPLIES):
                return self._monotonic(op)
            case _:
                raise Refusal(f"TABLA cannot do {op.name} here")

    def _on_bounds(self, op: graph.GraphOp, *arrays: Array) -> Array:
        types = [tensor_type(array.shape, array.dtype) for array in arrays]
        return kernel_of(op, types, op.applied_to)(*arrays)

    def _sum_of_products(self, op: graph.GraphOp) -> Ranged:
        a, b = map(self._get, op.operands)
        if not (a.fits_word and b.fits_word):
            raise Refusal("a factor needs more than TABLA's 16 bits; quantize it to int8")
        low = self._on_bounds(op, a.low, b.high) + self._on_bounds(op, a.high, b.low)
        high = self._on_bounds(op, a.low, b.low) + self._on_bounds(op, a.high, b.high)
        return Ranged.of(op.applied_to(a.tensor, b.tensor), low, high)

    def _monotonic(self, op: graph.GraphOp) -> Ranged:
        """An op whose result cannot fall when an operand rises takes bounds to bounds."""
        if isinstance(op, graph.MaxPoolOp) and op.pads_with_lowest:
            raise Refusal("its padding would be the lowest integer, which memory cannot hold")
        parts: list[tuple[Tensor, Array, Array]] = []
        for operand in op.operands:
            if quantization_of(operand):
                x = self._get(operand)
                parts.append((x.tensor, x.low, x.high))
            elif (known := known_value(operand)) is not None:
                parts.append((self.plain[operand], known, known))
            else:
                raise Refusal("TABLA's wiring is fixed, so a position cannot depend on data")
        tensors, lows, highs = zip(*parts, strict=True)
        bounds = self._on_bounds(op, *lows), self._on_bounds(op, *highs)
        return Ranged.of(op.applied_to(*tensors), *bounds)

    def _result(self, value: SSAValue, port: Port) -> tuple[Tensor, Port]:
        """Results go to 16-bit memory, so a 32-bit one is rescaled until it always fits."""
        if not isinstance(cast := value.owner, quant.DequantizeOp):
            return self._plain(value), replace(port, dtype=self._plain(value).dtype)
        if port.updates is not None:
            raise Refusal(f"it updates {port.updates!r}, which integers cannot do in place")
        x, old = self._get(cast.input), uniform_of(cast.input)
        new = Uniform.of(np.int16, old.scales, 0, old.axis)
        if not x.fits_word:
            scale = old.scale(len(shape_of(value))).astype(FLOAT64)
            new = Uniform.of(np.int16, (np.maximum(-x.low, x.high) * scale).max() / 32000)
            x = self.rescale(x, scale / new.scales[0], new.lowest, new.highest)
        return x.tensor, replace(port, dtype=INT32, quantized=new)


def _is_on_plain_integers(op: Operation) -> bool:
    return not takes_or_gives_quantized(op) and not any(map(holds_floats, op.results))


@dataclass(frozen=True)
class ConvertQuantToMachine(ModulePass):
    name = "convert-quant-to-machine"

    divider: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        function = _Lowering(merged_main(op, self.name), self.divider).run()
        set_alu(function, "divider" if self.divider else "stock")
        check_legal(op, self.name, _is_on_plain_integers)
