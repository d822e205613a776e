"""Give each TABLA node an op of its own, to read or rewrite a small graph node by node."""

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineExpr
from xdsl.passes import ModulePass

from descant.dialects.tabla import nodes, wiring
from descant.dialects.tabla.limits import check_size
from descant.dialects.tabla.opcodes import Opcode
from descant.ir.builder import Builder, Replacement
from descant.ir.movement import MovesElements
from descant.ir.op import TensorOp
from descant.ir.subscripts import Read
from descant.ir.types import shape_of, size_of, tensor_type
from descant.passes.rewriting.patterns import Pattern, apply_patterns, check_legal
from descant.support.arrays import BOOL, Array


class _Scalarizer:
    """Numbers each element, and runs the wiring ops on those numbers to find its source."""

    def __init__(self) -> None:
        self._numbers: dict[SSAValue, Array] = {}
        self._sources: list[SSAValue] = []
        self._firsts = [0]

    def numbers_of(self, value: SSAValue) -> Array:
        if value not in self._numbers:
            first = self._firsts[-1]
            self._sources.append(value)
            self._firsts.append(first + size_of(value))
            self._numbers[value] = np.arange(first, self._firsts[-1]).reshape(shape_of(value))
        return self._numbers[value]

    def read(self, number: int) -> Read:
        source = bisect_right(self._firsts, number) - 1
        tensor = self._sources[source]
        index = np.unravel_index(number - self._firsts[source], shape_of(tensor))
        return Read(tensor, tuple(AffineExpr.constant(int(i)) for i in index))

    def follow_wiring(self, op: MovesElements, builder: Builder) -> Replacement:
        if not (isinstance(op, wiring.WireOp) and op.rounds):
            self._numbers[op.result] = np.asarray(op.move(*map(self.numbers_of, op.operands)))
        return None

    def split(self, op: nodes.NodesOp, builder: Builder) -> Replacement:
        def emit(opcode: Opcode, /, *operands: Array) -> Array:
            is_flag = opcode.compares and isinstance(op, nodes.TreeOp)
            made = np.empty(operands[0].shape, np.int64)
            for index in np.ndindex(made.shape):
                reads = [self.read(int(operand[index])) for operand in operands]
                node = nodes.alu_op(opcode, (), reads, BOOL if is_flag else op.dtype)
                made[index] = self.numbers_of(builder.emit(node))
            return made

        if not size_of(op.result):
            return wiring.ConstantOp(np.empty(op.shape, op.dtype))
        numbers = op.expand(emit, [self.numbers_of(operand) for operand in op.operands])
        reads = [self.read(number) for number in numbers.flat]
        scalars = [
            builder.emit(wiring.WireOp((), [read], op.dtype)) if read.subscripts else read.tensor
            for read in reads
        ]
        if scalars[0].type == op.result.type:
            return scalars[0]
        packed = builder.emit(wiring.PackOp(scalars, tensor_type(op.shape, op.dtype)))
        self._numbers[packed] = numbers
        return packed


def _is_scalar(op: Operation) -> bool:
    if isinstance(op, nodes.NodesOp):
        return isinstance(op, nodes.AluOp) and not op.domain
    return isinstance(op, TensorOp) and op.dialect_name() == "tabla"


@dataclass(frozen=True)
class TablaScalarize(ModulePass):
    name = "tabla-scalarize"

    max_nodes: int = 100_000
    """An op takes about a kilobyte, where the node table takes a few bytes."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        for function in op.ops:
            if isinstance(function, FuncOp) and not function.is_declaration:
                check_size(function, self.max_nodes, "the option max-nodes")
        scalarizer = _Scalarizer()
        patterns = [Pattern(scalarizer.follow_wiring), Pattern(scalarizer.split)]
        check_legal(op, self.name, _is_scalar, apply_patterns(op, patterns, once=True))
