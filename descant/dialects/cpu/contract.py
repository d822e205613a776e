"""A sum of products that is computed in tiles."""

from collections.abc import Sequence
from typing import Self

from xdsl.dialects.builtin import I64, IntegerAttr, TensorType
from xdsl.ir.affine import AffineDimExpr
from xdsl.irdl import attr_def, irdl_op_definition
from xdsl.parser import Parser
from xdsl.printer import Printer

from descant.ir.contraction import contract
from descant.ir.index_syntax import IndexParser, print_indices, print_reads_and_types
from descant.ir.indexed_op import IndexedOp
from descant.ir.origin import describe
from descant.ir.subscripts import Read, linear_form
from descant.ir.types import dtype_of, tensor_type
from descant.support.arrays import Array, DType, Shape, kind_of
from descant.support.errors import InvalidOp, require


@irdl_op_definition
class ContractOp(IndexedOp):
    """A matrix multiplication or convolution that is computed in tiles of registers. It converts
    two reads to the result's type, multiplies them, and sums along the last indices.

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

    def verify_(self) -> None:
        super().verify_()
        try:
            self._check_tiling()
        except InvalidOp as error:
            raise InvalidOp(f"{describe(self)}: {error}") from None

    def _check_tiling(self) -> None:
        column, rows, panel = (each.value.data for each in (self.column, self.rows, self.panel))
        require(self.over, "it must sum along at least one index")
        require(min(rows, panel) > 0, f"rows and panel must be positive, not {rows} and {panel}")
        require(
            0 <= column < len(self.shape), f"column {column} is not an axis of {self.result.type}"
        )
        lhs, rhs = self.reads
        require(
            column not in lhs.used_indices(), "only the second operand may use the column index"
        )
        index = AffineDimExpr(column)
        dividing = {
            x for x in rhs.affine_subscripts if column in x.used_dims() and not linear_form(x)
        }
        require(
            dividing <= {index // panel, index % panel},
            f"the second operand is not packed in panels of {panel}",
        )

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
