"""The ops that stand for scalar nodes of a TABLA graph, an array of them at a time."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod
from typing import ClassVar, Self

import numpy as np
from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from descant.dialects.tabla.opcodes import NODES_PER_STEP, Emit, Opcode, join
from descant.dialects.tabla.wiring import PointwiseOp, WireOp, keeps_values, static_reads
from descant.ir.builder import Builder, Replacement
from descant.ir.index_syntax import IndexParser, print_reads_and_types, print_reduction
from descant.ir.indexed_op import IndexedOp
from descant.ir.subscripts import Read
from descant.ir.types import dtype_of, tensor_type
from descant.support.arrays import Array, DType, Shape, kind_of, widen
from descant.support.errors import require


class NodesOp(IndexedOp, ABC):
    """An op that makes nodes. The interpreter and the node table both follow its `expand`."""

    @abstractmethod
    def expand(self, emit: Emit[Array], arrays: Sequence[Array]) -> Array:
        """Apply the op's opcodes to arrays of whatever stands for its operands' elements."""

    @abstractmethod
    def node_count(self) -> int: ...

    def evaluate(self, *arrays: Array) -> Array:
        def compute(opcode: Opcode, /, *operands: Array) -> Array:
            if not opcode.compares:
                operands = tuple(operand.astype(self.dtype, copy=False) for operand in operands)
            return opcode.compute(*map(widen, operands))

        return self.expand(compute, arrays)


class AluOp(PointwiseOp, NodesOp, ABC):
    """One node for each point of the index space: `tabla.mul (i < 54) %w[i], %x[i]`.

    TABLA has one kind of number, so an operand may have any type whose values the result's type
    holds. A comparison gives 1 or 0 in the result's type.
    """

    OPCODE: ClassVar[Opcode]

    def infer_type(self) -> TensorType:
        reads = static_reads(self, self.OPCODE.arity)
        if not self.OPCODE.compares:
            for dtype in (dtype_of(read.tensor) for read in reads):
                require(keeps_values(dtype, self.dtype), f"{self.dtype} cannot hold a {dtype}")
        require(self.OPCODE.can_give(self.dtype), f"it gives floats, not {self.dtype}")
        if self.OPCODE in (Opcode.SUB, Opcode.SQUARE):
            require(kind_of(self.dtype) != "b", "it gives numbers, not bool")
        return tensor_type(self.domain, self.dtype)

    def expand(self, emit: Emit[Array], arrays: Sequence[Array]) -> Array:
        shape = self.shape
        return emit(self.OPCODE, *(np.broadcast_to(read, shape) for read in self.gather(arrays)))

    def node_count(self) -> int:
        return prod(self.shape)

    def _unchanged_operand(self) -> Read | None:
        if (identity := self.OPCODE.identity) is None:
            return None
        # TABLA's zero has no sign.
        return self.other_of_identity(identity, self.OPCODE.commutes, signed_zero=False)

    def simplify(self) -> SSAValue | None:
        read = self._unchanged_operand()
        return read.tensor if read and read.covers(self.domain) else None

    def canonicalize(self, builder: Builder) -> Replacement:
        if read := self._unchanged_operand():
            return WireOp(self.shape, [read], self.dtype)
        return super().canonicalize(builder)


@irdl_op_definition
class AddOp(AluOp):
    """The sum of two operands."""

    name = "tabla.add"
    OPCODE: ClassVar = Opcode.ADD


@irdl_op_definition
class SubOp(AluOp):
    """The first operand minus the second."""

    name = "tabla.sub"
    OPCODE: ClassVar = Opcode.SUB


@irdl_op_definition
class MulOp(AluOp):
    """The product of two operands. The hardware reads only the low 16 bits of the first."""

    name = "tabla.mul"
    OPCODE: ClassVar = Opcode.MUL


@irdl_op_definition
class DivOp(AluOp):
    """The quotient of two operands. The hardware has it only if built with a divider."""

    name = "tabla.div"
    OPCODE: ClassVar = Opcode.DIV


@irdl_op_definition
class LessOp(AluOp):
    """1 where the first operand is less than the second, and else 0."""

    name = "tabla.lt"
    OPCODE: ClassVar = Opcode.LT


@irdl_op_definition
class LessEqualOp(AluOp):
    """1 where the first operand is at most the second, and else 0."""

    name = "tabla.le"
    OPCODE: ClassVar = Opcode.LE


@irdl_op_definition
class GreaterOp(AluOp):
    """1 where the first operand is greater than the second, and else 0."""

    name = "tabla.gt"
    OPCODE: ClassVar = Opcode.GT


@irdl_op_definition
class GreaterEqualOp(AluOp):
    """1 where the first operand is at least the second, and else 0."""

    name = "tabla.ge"
    OPCODE: ClassVar = Opcode.GE


@irdl_op_definition
class EqualOp(AluOp):
    """1 where the operands are equal, and else 0."""

    name = "tabla.eq"
    OPCODE: ClassVar = Opcode.EQ


@irdl_op_definition
class NotEqualOp(AluOp):
    """1 where the operands differ, and else 0."""

    name = "tabla.ne"
    OPCODE: ClassVar = Opcode.NE


@irdl_op_definition
class SigmoidOp(AluOp):
    """The logistic function, `1 / (1 + exp(-x))`."""

    name = "tabla.sigmoid"
    OPCODE: ClassVar = Opcode.SIGMOID


@irdl_op_definition
class GaussianOp(AluOp):
    """The density of the standard normal distribution."""

    name = "tabla.gaussian"
    OPCODE: ClassVar = Opcode.GAUSSIAN


@irdl_op_definition
class SqrtOp(AluOp):
    """The square root."""

    name = "tabla.sqrt"
    OPCODE: ClassVar = Opcode.SQRT


@irdl_op_definition
class SigmoidSymmetricOp(AluOp):
    """The logistic function scaled to the range from -1 to 1, `2 sigmoid(x) - 1`."""

    name = "tabla.sigmoid_symmetric"
    OPCODE: ClassVar = Opcode.SIGMOID_SYMMETRIC


@irdl_op_definition
class LogOp(AluOp):
    """The natural logarithm."""

    name = "tabla.log"
    OPCODE: ClassVar = Opcode.LOG


@irdl_op_definition
class SquareOp(AluOp):
    """The operand times itself."""

    name = "tabla.square"
    OPCODE: ClassVar = Opcode.SQUARE


@irdl_op_definition
class PassOp(AluOp):
    """A copy of the operand, which takes a node of its own, unlike `tabla.wire`."""

    name = "tabla.pass"
    OPCODE: ClassVar = Opcode.PASS


ALU_OPS = {op.OPCODE: op for op in AluOp.__subclasses__()}


@irdl_op_definition
class TreeOp(NodesOp):
    """A reduction tree: `tabla.tree (i < 4) sum (j < 54) %products[i, j]`.

    The terms enter a queue in index order. The first two are combined and the result is appended,
    until one is left. That takes n - 1 steps, at a depth of ceil(log2 n).
    """

    name = "tabla.tree"

    combiner = prop_def(StringAttr)

    def __init__(self, shape: Shape, combiner: str, over: Shape, read: Read):
        type = tensor_type(shape, dtype_of(read.tensor))
        super().__init__((*shape, *over), [read], type, combiner=combiner)

    @property
    def terms(self) -> int:
        return prod(self.domain[len(self.shape) :])

    def infer_type(self) -> TensorType:
        (read,) = static_reads(self, 1)
        combiner, dtype = self.combiner.data, dtype_of(read.tensor)
        require(combiner in NODES_PER_STEP, f"'{combiner}' is not one of sum, prod, max, min")
        require(combiner != "sum" or kind_of(dtype) != "b", "a sum takes numbers, not bool")
        require(self.terms, "a tree needs at least one term")
        return tensor_type(self.domain[: len(self.shape)], dtype)

    def expand(self, emit: Emit[Array], arrays: Sequence[Array]) -> Array:
        queue = np.broadcast_to(self.gather(arrays)[0], self.domain)
        queue = queue.reshape(*self.shape, self.terms)
        while (waiting := queue.shape[-1]) > 1:
            paired = waiting - waiting % 2
            joined = join(emit, self.combiner.data, queue[..., 0:paired:2], queue[..., 1:paired:2])
            queue = np.concatenate([queue[..., paired:], joined], -1) if waiting % 2 else joined
        return queue[..., 0]

    def node_count(self) -> int:
        return prod(self.shape) * (self.terms - 1) * NODES_PER_STEP[self.combiner.data]

    def print(self, printer: Printer) -> None:
        print_reduction(printer, self.domain, self.combiner.data, len(self.shape))
        print_reads_and_types(printer, self, self.reads)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        syntax = IndexParser(parser)
        combiner, kept = syntax.reduction()
        op = cls.finish_parsing(syntax, [syntax.read()], combiner=combiner)
        syntax.check_rank(op, kept)
        return op


def alu_op(opcode: Opcode, shape: Shape, reads: Sequence[Read], dtype: DType) -> AluOp:
    return ALU_OPS[opcode](shape, reads, dtype)
