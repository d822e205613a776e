"""A sum of products that is computed in tiles."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import I64, IntegerAttr, TensorType
from xdsl.irdl import attr_def, irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer

from descant.ir.contraction import contract
from descant.ir.index_syntax import IndexParser, print_indices, print_reads_and_types
from descant.ir.indexed_op import IndexedOp
from descant.ir.subscripts import Read
from descant.ir.types import dtype_of, tensor_type
from descant.support.arrays import Array, DType, Shape, kind_of
from descant.support.errors import require


@irdl_op_definition
class ContractOp(IndexedOp):
    """Multiplies two reads in the result's type, and sums along the last indices.

    %y = cpu.contract (i < 8, j < 64) sum (k < 800) %x[i, k], %w[j floordiv 16, k, j mod 16]
        {column = 1, rows = 6, panel = 16} : ...

    A tile has `rows` elements of the first operand, and a `panel` of the second along the index
    `column`. Where a subscript divides, the second operand is packed: it lies in memory in just
    the order in which the tiles read it.
    """

    name = "cpu.contract"

    column = attr_def(IntegerAttr[I64])
    rows = attr_def(IntegerAttr[I64])
    panel = attr_def(IntegerAttr[I64])

    def __init__(
        self, shape: Shape, over: Shape, reads: Sequence[Read], dtype: DType, **tiling: int
    ):
        super().__init__((*shape, *over), reads, tensor_type(shape, dtype))
        self.attributes |= {name: IntegerAttr(number, 64) for name, number in tiling.items()}

    @property
    def over(self) -> Shape:
        return self.domain[len(self.shape) :]

    def with_reads(self, reads: Sequence[Read]) -> Self:
        copy = super().with_reads(reads)
        copy.attributes = dict(self.attributes)
        return copy

    def infer_type(self) -> TensorType:
        kinds = {kind_of(dtype_of(read.tensor)) == "f" for read in self.checked_reads(2)}
        require(kinds == {self.dtype.kind == "f"}, "it takes and gives all floats or all integers")
        return tensor_type(self.domain[: len(self.shape)], self.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        lhs, rhs = self.gather([array.astype(self.dtype) for array in arrays])
        return contract(lhs, rhs, self.domain, len(self.shape))

    def print(self, printer: Printer) -> None:
        print_indices(printer, self.shape)
        printer.print_string(" sum")
        print_indices(printer, self.over, len(self.shape))
        print_reads_and_types(printer, self, self.reads)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        syntax = IndexParser(parser)
        combiner, kept = syntax.reduction()
        if combiner != "sum":
            parser.raise_error("a contraction is a sum")
        op = cls.finish_parsing(syntax, syntax.reads())
        syntax.check_rank(op, kept)
        return op
