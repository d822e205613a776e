"""Turn a float program in index notation into int32, with the formats that suit its ranges."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from descant.dialects.dataflow import ConstantOp, MapOp, ReduceOp
from descant.dialects.tabla.alu import set_alu
from descant.ir.constants import ConstantBase
from descant.ir.indexed_op import IndexedOp
from descant.ir.origin import describe
from descant.ir.quantized import Uniform
from descant.ir.signature import Port, Signature, require_static, returned_values
from descant.ir.subscripts import Read, indices
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, holds_floats, shape_of, tensor_type
from descant.passes.fixed_point.formats import choose_formats
from descant.passes.fixed_point.machines import FixedPointMachine, machine_named
from descant.passes.fixed_point.numbers import Numbers
from descant.passes.fixed_point.ranges import RANGE
from descant.passes.fixed_point.steps import Function, Number, Product, Step
from descant.passes.partitioning.merging import merged_main
from descant.passes.rewriting.patterns import check_legal
from descant.passes.rewriting.rebuild import Rebuilder
from descant.support.arrays import BOOL, FLOAT64, INT32, Array, DType
from descant.support.errors import DescantError


def _integers(array: ArrayLike, format: int = 0) -> Array:
    scaled = np.rint(np.asarray(array, FLOAT64) * 2.0**format)
    if np.abs(scaled).max(initial=0) >= 2**31:
        raise DescantError(f"{np.abs(scaled).max():.3g} does not fit in 32 bits")
    return np.asarray(scaled).astype(INT32)


def _held_as(dtype: DType) -> DType:
    return BOOL if dtype == BOOL else INT32


class Conversion(Rebuilder):
    def __init__(self, function: FuncOp, machine: FixedPointMachine):
        require_static(ports := Signature.of(function).arguments)
        self.machine, self.numbers = machine, Numbers(function, machine)
        self.formats = choose_formats(self.numbers)
        self.rescaled: dict[Number, set[int]] = {}
        """The formats that each tensor is shifted right to."""
        makers = (self.numbers.of_value.get(x) for x in function.args)
        formats = (x and self.formats.made[x.maker] for x in makers)
        super().__init__(function, [*map(self._port, ports, formats)])
        self._forms: dict[tuple[Number, int], SSAValue] = {}
        for argument, tensor in zip(function.args, self.arguments, strict=True):
            if number := self.numbers.of_value.get(argument):
                self._forms[number, self.formats.made[number.maker]] = tensor.value

    def _port(self, port: Port, format: int | None) -> Port:
        if port.quantized is not None:
            raise DescantError(f"{port.name!r} is quantized already")
        storage = np.int16 if self.machine.word_bits > 8 else np.int8
        scale = None if format is None else Uniform.of(storage, 2.0**-format)
        default, example = (
            x if x is None or port.dtype == BOOL else _integers(x, format or 0)
            for x in (port.default, None if scale else port.example)
        )
        others = {key: x for key, x in port.attributes.items() if key != RANGE}
        changed = {"quantized": scale, "default": default, "example": example, "attributes": others}
        return replace(port, dtype=_held_as(port.dtype), **changed)

    def run(self) -> FuncOp:
        for op in self.function.body.ops:
            op.attributes.pop(RANGE, None)
        for op in self.old_ops():
            try:
                self._convert(op)
            except DescantError as error:
                raise DescantError(f"{describe(op)}: {error}") from None
        results, ports = list[Tensor](), [*Signature.of(self.function).results]
        for n, value in enumerate(returned_values(self.function)):
            if isinstance(value.owner, Operation):
                self.builder.inherit_from(value.owner)
            step = self.numbers.results.get(n)
            (made,) = [self.copies[value].value] if step is None else self._operands(step)
            results.append(Tensor(self.builder, made))
            ports[n] = self._port(ports[n], step and self.formats.made[step])
        function = self.finish(results, ports)
        if self.machine.alu is not None:
            set_alu(function, self.machine.alu)
        return function

    def _convert(self, op: Operation) -> None:
        (old,) = op.results
        if isinstance(op, ConstantBase):
            if not holds_floats(old):
                array = op.value.array if op.dtype == BOOL else _integers(op.value.array)
                self.copies[old] = Tensor(self.builder, self._constant(array, op))
            return
        step = self.numbers.of_op[op]
        made = self._segments(step) if isinstance(step, Function) else self._on_integers(op, step)
        self.copies[old] = self.named_after(old, Tensor(self.builder, made))
        if step.result is not None:
            self._forms[step.result, self.formats.made[step]] = made

    def _constant(self, array: Array, like: ConstantBase | None = None) -> SSAValue:
        name = like.weight.data if like is not None and like.weight is not None else None
        return self.builder.emit(ConstantOp(array, name))

    def _with(self, function: str, x: SSAValue, number: int) -> SSAValue:
        """The literal is on the left of a product, where the narrow factor belongs."""
        reads = [Read.whole(x), Read(self._constant(_integers(number)))]
        return self.builder.emit(
            MapOp(shape_of(x), function, reads[:: -1 if function == "mul" else 1])
        )

    def _in_format(self, number: Number, format: int) -> SSAValue:
        if (number, format) not in self._forms:
            made, kept = self.formats.made[number.maker], self.formats.kept[number]
            if format == made and isinstance(op := number.value.owner, ConstantBase):
                form = self._constant(_integers(op.value.array, format), op)
            else:
                source = made if format == kept else kept
                form = self._shifted(number, self._in_format(number, source), source, format)
            self._forms[number, format] = form
        return self._forms[number, format]

    def _shifted(self, number: Number, x: SSAValue, source: int, format: int) -> SSAValue:
        while source < format:
            x = self._with("mul", x, 1 << (by := min(format - source, self.machine.word_bits - 2)))
            source += by
        if source == format:
            return x
        self.rescaled.setdefault(number, set()).add(format)
        by, top = min(source - format, 30), 1 << max(format - number.limit(0), 2) - 1
        x = self._with("shr", self._with("add", x, 1 << by - 1), by)
        return self._with("min", self._with("max", x, -top), top - 1)

    def _operands(self, step: Step) -> list[SSAValue]:
        return [*map(self._in_format, step.operands, self.formats.read[step])]

    def _on_integers(self, op: Operation, step: Step) -> SSAValue:
        converted, old = iter(self._operands(step)), op.results[0]
        is_position = isinstance(op, ReduceOp) and op.combiner.data.startswith("arg")
        dtype = dtype_of(old) if is_position else _held_as(dtype_of(old))
        new = op.create(
            operands=[
                next(converted) if holds_floats(x) else self.copies[x].value for x in op.operands
            ],
            result_types=[tensor_type(shape_of(old), dtype)],
            properties=dict(op.properties),
        )
        if isinstance(step, Product) and isinstance(new, IndexedOp) and self._is_wide_first(step):
            new, unused = new.with_reads(new.reads[::-1]), new
            unused.drop_all_references()
        made = self.builder.emit(new)
        if is_position:
            return self.builder.emit(MapOp(shape_of(made), "cast", [Read.whole(made)], INT32))
        return made

    def _is_wide_first(self, step: Product) -> bool:
        pairs = zip(step.operands, self.formats.read[step], strict=True)
        first, second = (x.limit(self.machine.word_bits) - format for x, format in pairs)
        return first < second

    def _segments(self, step: Function) -> SSAValue:
        op = step.op
        assert isinstance(op, MapOp)
        (source,), (format,) = self._operands(step), self.formats.read[step]
        first, knots, bends = step.segments.rounded(format, self.formats.made[step] - format)
        read = next(x for x in op.reads if x.tensor is step.operands[0].value)
        read = self._moved(read, source)
        domain, along = (*op.shape, len(knots)), indices(1, len(op.shape))

        def listed(numbers: Array) -> Read:
            return Read(self._constant(_integers(numbers)), along)

        past = self.builder.emit(MapOp(domain, "sub", [read, listed(knots)]))
        terms = [listed(bends), Read.whole(self._with("max", past, 0))]
        total = self.builder.emit(ReduceOp(op.shape, "sum", domain[-1:], "mul", terms))
        return self._with("add", total, first) if first else total

    def _moved(self, read: Read, tensor: SSAValue) -> Read:
        subscripts: Sequence[object] = [
            self._moved(x, self.copies[x.tensor].value) if isinstance(x, Read) else x
            for x in read.subscripts
        ]
        return replace(read, tensor=tensor, subscripts=(*subscripts,))


@dataclass(frozen=True)
class ConvertToFixedPoint(ModulePass):
    name = "convert-to-fixed-point"

    machine: str = "tabla"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        Conversion(merged_main(op, self.name), machine_named(self.machine)).run()
        check_legal(op, self.name, lambda each: not any(map(holds_floats, each.results)))
