"""Store weights in blocks of 4 or 8 bits. It needs no data, and the model computes in floats."""

from dataclasses import dataclass, field
from math import prod
from typing import Literal, get_args

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from descant.dialects import graph, quant
from descant.dialects.quant.blocks import PackedMatrix
from descant.ir.constants import known_value
from descant.ir.signature import returned_values
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, quantization_of, shape_of, size_of
from descant.passes.analysis.constants import weight_name
from descant.passes.quantization.conversion import Conversion, Objection, skipping
from descant.passes.quantization.preparation import check_graph_level, normalize
from descant.passes.quantization.weight_blocks import Blocks, in_blocks_of
from descant.passes.rewriting.bodies import as_function
from descant.passes.rewriting.patterns import Refusal
from descant.passes.rewriting.selection import selector
from descant.support.arrays import FLOAT32, Array
from descant.support.errors import DescantError, listing
from descant.support.memory import release_pages

Weights = Literal["int4", "int8"]
Activations = Literal["float", "int8"]
BLOCK_SIZE = 32


@dataclass(frozen=True)
class Packing:
    """The options, and the matrices that have been packed with them."""

    weights: Weights = "int4"
    block_size: int = BLOCK_SIZE
    activations: Activations = "float"
    _done: dict[object, tuple[Array, Blocks]] = field(default_factory=dict, compare=False)

    def __post_init__(self) -> None:
        for name, kind in ("weights", Weights), ("activations", Activations):
            if (given := getattr(self, name)) not in (choices := get_args(kind)):
                raise DescantError(f"{name} is one of {listing(choices)}, not {given!r}")
        if self.block_size not in range(8, 2**16 + 1, 8) or isinstance(self.block_size, float):
            raise DescantError(
                f"the block size is a multiple of 8, up to 65,536, not {self.block_size!r}"
            )

    @property
    def bits(self) -> int:
        return int(self.weights.removeprefix("int"))

    def blocks(self, matrix: Array, bits: int, gains: Array | None) -> Blocks:
        """Pack a matrix once, so that an embedding and a matmul with tied weights share it."""
        if (key := (matrix.ctypes.data, matrix.shape, matrix.strides, bits)) not in self._done:
            if not np.isfinite([matrix.min(), matrix.max()]).all():
                raise Refusal("its weights are not all finite")
            # Holding the matrix keeps its address from being used again.
            self._done[key] = matrix, in_blocks_of(matrix, bits, self.block_size, gains)
            release_pages(matrix)
        return self._done[key][1]


def _gains(value: SSAValue) -> Array | None:
    """The constant that the last axis was just multiplied by, as after a norm."""
    op, length = value.owner, shape_of(value)[-1:]
    if isinstance(op, graph.ReshapeOp | graph.SliceOp) and shape_of(op.input)[-1:] == length:
        return _gains(op.input)
    if isinstance(op, graph.AddOp) and known_value(op.rhs) is not None:
        return _gains(op.lhs)
    arrays = map(known_value, op.operands) if isinstance(op, graph.MulOp) else ()
    return next(
        (x for x in arrays if x is not None and x.shape == length and np.isfinite(x).all()), None
    )


def _weight_of(op: Operation) -> tuple[int, int] | None:
    """Which operand is a weight, and how many of its axes a row of blocks runs along."""
    if isinstance(op, graph.MatMulOp):
        choices = [(1, 1), (0, 1)]
    elif isinstance(op, graph.ConvOp):
        choices = [(1, len(op.shape) - 1)]
    elif isinstance(op, graph.GatherOp) and len(shape_of(op.input)) == 2 and not op.axis.value.data:
        choices = [(0, 1)]
    else:
        return None
    for position, axes in choices:
        x = op.operands[position]
        is_float = dtype_of(x) == FLOAT32 and quantization_of(x) is None
        if is_float and size_of(x) and known_value(x) is not None:
            return position, axes
    return None


def _identity(array: Array) -> tuple[int, int]:
    """A key that is the same for an array and its transpose."""
    return array.ctypes.data, array.size


def _weights_of(function: FuncOp, kind: type[Operation]) -> set[tuple[int, int]]:
    operands = (x for op in function.body.ops if isinstance(op, kind) for x in op.operands)
    return {_identity(array) for array in map(known_value, operands) if array is not None}


class WeightQuantizer(Conversion):
    def __init__(self, function: FuncOp, packing: Packing, objection: Objection):
        super().__init__(function, objection)
        self.packing = packing
        self._matrices: dict[int, PackedMatrix] = {}
        self._rounded: dict[SSAValue, Tensor] = {}
        self._gains = {
            _identity(array): gains
            for op in function.body.ops
            if isinstance(op, graph.MatMulOp) and (array := known_value(op.rhs)) is not None
            if (gains := _gains(op.lhs)) is not None
        }
        self._tied = _weights_of(function, graph.GatherOp) & _weights_of(function, graph.MatMulOp)
        """Embedding tables that are tied to the output layer, where their errors count in full."""

    def build(self) -> list[Tensor]:
        for op in self.old_ops():
            operands = [self.copies[x] for x in op.operands]
            if (found := _weight_of(op)) is not None:
                try:
                    made = self._with_packed(op, operands, *found)
                    self.copies[op.results[0]] = self.named_after(op.results[0], made)
                    self.outcomes[op] = None
                    continue
                except Refusal as reason:
                    self.outcomes[op] = str(reason)
            self.copy(op, operands)
            for region in () if self.objection(op) else self.builder.ops[-1].regions:
                with as_function(region) as body:
                    inner = WeightQuantizer(body, self.packing, self.objection)
                    inner.names = self.names
                    inner.run()
                self.outcomes |= inner.outcomes
                self.weight_snr |= inner.weight_snr
        return [self.copies[x] for x in returned_values(self.function)]

    def _with_packed(
        self, op: Operation, operands: list[Tensor], position: int, axes: int
    ) -> Tensor:
        assert isinstance(op, graph.GraphOp)
        if reason := self.objection(op):
            raise Refusal(reason)
        array, is_right_factor = (
            known_value(op.operands[position]),
            isinstance(op, graph.MatMulOp) and position,
        )
        assert array is not None
        by_rows = array.swapaxes(-1, -2) if is_right_factor else array
        matrix = self._packed(op, by_rows.reshape(-1, prod(by_rows.shape[-axes:])), position)
        if isinstance(op, graph.GatherOp):
            return matrix.rows(operands[1])
        weights = matrix.floats(self.builder).reshape(by_rows.shape)
        operands[position] = weights.move_axis(-1, -2) if is_right_factor else weights
        if is_right_factor and self.packing.activations == "int8":
            if (x := op.operands[0]) not in self._rounded:
                self._rounded[x] = operands[0].apply(quant.RoundBlocksOp, self.packing.block_size)
            operands[0] = self._rounded[x]
        return op.applied_to(*operands)

    def _packed(self, op: Operation, matrix: Array, position: int) -> PackedMatrix:
        (_, columns), size = matrix.shape, self.packing.block_size
        bits = 8 if _identity(matrix) in self._tied else self.packing.bits
        if isinstance(op, graph.ConvOp) and columns < size:
            raise Refusal(f"a filter has only {columns} weights, which is less than a block")
        gains = self._gains.get(_identity(matrix))
        blocks = self.packing.blocks(
            matrix, bits, gains if gains is not None and len(gains) == columns else None
        )
        if id(blocks) not in self._matrices:
            name = f"{weight_name(op.operands[position]) or 'weight'}.q"
            packed, each_block = (
                self.weight(blocks.packed, name),
                (blocks.scales, blocks.zero_points),
            )
            self._matrices[id(blocks)] = PackedMatrix.of(packed, columns, bits, size, *each_block)
        self.weight_snr[op] = blocks.snr
        return self._matrices[id(blocks)]


@dataclass(frozen=True)
class QuantizeWeights(ModulePass):
    name = "quantize-weights"

    weights: Weights = "int4"
    block_size: int = BLOCK_SIZE
    activations: Activations = "float"
    skip: tuple[str, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        packing = Packing(self.weights, self.block_size, self.activations)
        function = normalize(op, self.name, stays_input=lambda name: False)
        WeightQuantizer(function, packing, skipping(selector(function, self.skip))).run()
        check_graph_level(op, self.name)
