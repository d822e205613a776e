"""Split by rows each table that is larger than a limit, and look up in every piece."""

import operator
from dataclasses import dataclass
from functools import reduce

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from descant.dialects import graph, quant
from descant.ir.builder import Builder, Replacement
from descant.ir.quantized import Uniform
from descant.ir.signature import main_function
from descant.ir.tensor import Tensor
from descant.ir.types import quantization_of, shape_of
from descant.passes.partitioning.units import Units, bytes_of, is_lookup
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.arrays import INT64

_MOST_PIECES = 1024


def _rows(builder: Builder, table: SSAValue, rows: range) -> Tensor:
    """Cut before any conversion, so that each piece is converted by itself."""
    op = table.owner
    if isinstance(op, graph.ConstantOp):
        name = op.weight and f"{op.weight.data}[{rows.start}:{rows.stop}]"
        return Tensor(
            builder, builder.emit(graph.ConstantOp(op.value.array[rows.start : rows.stop], name))
        )
    if isinstance(op, graph.CastOp):
        return _rows(builder, op.input, rows).cast(op.dtype)
    if isinstance(op, quant.StorageCastOp | quant.EncodeRowsOp | quant.QuantizeOp):
        quantization = quantization_of(table)
        if isinstance(quantization, Uniform) and quantization.axis == 0:
            cut = slice(rows.start, rows.stop)
            quantization = Uniform(
                quantization.storage, quantization.scales[cut], quantization.zero_points[cut], 0
            )
        return _rows(builder, op.input, rows).apply(type(op), quantization)
    return Tensor(builder, table).take_ranges({0: rows})


def _split(
    op: graph.SparseLengthsSumOp | graph.GatherOp,
    builder: Builder,
    pieces: int,
    made: dict[tuple[SSAValue, int], SSAValue],
) -> Tensor:
    table, size = op.operands[0], shape_of(op.operands[0])[0]
    given = Tensor(builder, op.indices).cast(INT64)
    indices, parts = (given < 0).select(given + size, given), list[tuple[Tensor, Tensor]]()
    for n in range(pieces):
        rows = range(n * size // pieces, (n + 1) * size // pieces)
        is_here = (indices >= rows.start) & (indices < rows.stop)
        # What lies outside the whole table must still be an error.
        elsewhere = ((indices < 0) | (indices >= size)).select(indices.like(size), 0)
        if (table, n) not in made:
            made[table, n] = _rows(builder, table, rows).value
        local = is_here.select(indices - rows.start, elsewhere)
        piece = Tensor(builder, made[table, n])
        if isinstance(op, graph.GatherOp):
            parts.append((is_here.unsqueeze(range(1 - piece.rank, 0)), piece.gather(local)))
        else:
            weights = is_here.select(Tensor(builder, op.weights), 0)
            narrow_sum = bool(op.narrow_sum.value.data)
            parts.append((is_here, piece.apply(type(op), local, op.lengths, weights, narrow_sum)))
    if isinstance(op, graph.GatherOp):
        return reduce(lambda rest, part: part[0].select(part[1], rest), parts[1:], parts[0][1])
    return reduce(operator.add, (part for _, part in parts))


@dataclass(frozen=True)
class SplitTables(ModulePass):
    name = "split-tables"

    over: int = 1 << 30
    """In bytes."""
    into: int | None = None
    """The size of the pieces, if that is less."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        units, made = Units(main_function(op)), dict[tuple[SSAValue, int], SSAValue]()

        @pattern
        def split(op: graph.SparseLengthsSumOp | graph.GatherOp, builder: Builder) -> Replacement:
            table = op.operands[0]
            if not is_lookup(op) or not units.is_static(table) or bytes_of(table) <= self.over:
                return None
            if isinstance(found := quantization_of(op.result), Uniform) and found.axis is not None:
                return None
            pieces = -(-bytes_of(table) // max(self.into or self.over, 1))
            is_possible = 1 < pieces <= min(shape_of(table)[0], _MOST_PIECES)
            if not is_possible or (
                op.is_quantized()
                and isinstance(op, graph.GatherOp)
                and not isinstance(found, Uniform)
            ):
                return None
            return _split(op, builder, pieces, made)

        apply_patterns(op, [split], once=True)
