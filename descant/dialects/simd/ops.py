"""The ops of the `simd` dialect."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from xdsl.dialects.builtin import DictionaryAttr, TensorType
from xdsl.irdl import irdl_op_definition, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from descant.dialects.simd.formula import JOINS, Formula
from descant.ir.constants import ConstantBase
from descant.ir.index_syntax import (
    IndexParser,
    print_optional_indices,
    print_read,
    print_reads,
    print_reduction,
    print_types,
)
from descant.ir.indexed_op import IndexedOp, WriteBase
from descant.ir.movement import ReshapeBase
from descant.ir.op import FUNCTIONAL_FORMAT
from descant.ir.properties import from_entries, to_entries
from descant.ir.subscripts import Read, linear_form
from descant.ir.types import dtype_of, tensor_type
from descant.support.arrays import BOOL, INT32, INT64, Array, DType, Shape
from descant.support.errors import InvalidOp, require

DTYPES = (BOOL, INT32, INT64)
"""The machine holds them all in 32 bits."""


def is_linear(read: Read) -> bool:
    return read.is_affine and all(map(linear_form, read.affine_subscripts))


def _encoded(formula: Formula) -> DictionaryAttr:
    return to_entries({key: x for key, x in vars(formula).items() if x != getattr(Formula, key)})


@irdl_op_definition
class ConstantOp(ConstantBase):
    """A known array, which is loaded with the program."""

    name = "simd.constant"


@irdl_op_definition
class ViewOp(ReshapeBase):
    """The same words under another shape. It takes no instruction."""

    name = "simd.view"
    assembly_format = FUNCTIONAL_FORMAT


@irdl_op_definition
class WriteOp(WriteBase):
    """Overwrites a part of a tensor, or combines with it, in that tensor's own memory."""

    name = "simd.write"


class ComputeOp(IndexedOp, ABC):
    """A loop nest around one `Formula`. Its reads are in the order of `Formula.operands`."""

    stages = prop_def(DictionaryAttr)

    def __init__(
        self, domain: Shape, kept: int, formula: Formula, reads: Sequence[Read], dtype: DType
    ):
        super().__init__(domain, reads, tensor_type(domain[:kept], dtype), stages=_encoded(formula))

    @property
    def formula(self) -> Formula:
        try:
            return Formula(**from_entries(self.stages))
        except TypeError:
            raise InvalidOp(f"{self.stages} are not the stages of an instruction") from None

    def infer_type(self) -> TensorType:
        formula, kept = self.formula, len(self.shape)
        reads = self.checked_reads(len(formula.operands))
        require(all(map(is_linear, reads)), "its subscripts must be sums of multiples of indices")
        dtypes = self.dtype, *map(dtype_of, self.operands)
        require(all(each in DTYPES for each in dtypes), "it computes only in i1, i32 and i64")
        is_steady = not formula.join or all(n < kept for n in reads[-1].used_indices())
        require(is_steady, "what it joins may not depend on an index that it combines")
        return tensor_type(self.domain[:kept], self.dtype)

    def evaluate(self, *arrays: Array) -> Array:
        formula, wide = self.formula, self.gather([each.astype(INT64) for each in arrays])
        operands = dict(zip(formula.operands, wide, strict=True))
        return np.broadcast_to(formula.evaluate(operands, self.domain, len(self.shape)), self.shape)

    def print_formula(self, printer: Printer) -> None:
        formula, reads = self.formula, self.reads

        def print_operand(keyword: str, read: Read) -> None:
            printer.print_string(f" {keyword} " if keyword else " ")
            print_read(printer, read)

        if formula.function == "copy":
            print_operand("", reads[0])
        else:
            printer.print_string(f" {formula.function}")
            with printer.in_parens():
                print_reads(printer, reads[: len(reads) - formula.multiplies])
        if formula.multiplies:
            print_operand("times", reads[formula.operands.index("c")])
        if formula.join == "plus":
            print_operand("plus", reads[-1])
        for key in ("offset", "shift"):
            printer.print_string(f" {key} {x}" if (x := getattr(formula, key)) else "")
        printer.print_string(f" clamp {formula.low} to {formula.high}" if formula.clamps else "")
        if formula.joins_last:
            print_operand(str(formula.join), reads[-1])
        print_types(printer, self)

    @classmethod
    def parse_formula(cls, syntax: IndexParser, combiner: str = "sum") -> Self:
        parser, stages = syntax.parser, dict[str, Any](combiner=combiner)
        if function := parser.parse_optional_identifier():
            with parser.in_parens():
                stages["function"], reads = function, syntax.reads()
        else:
            reads = [syntax.read()]
        if parser.parse_optional_keyword("times"):
            stages["multiplies"], reads = True, [*reads, syntax.read()]
        if parser.parse_optional_keyword("plus"):
            stages["join"], reads = "plus", [*reads, syntax.read()]
        for key in ("offset", "shift"):
            stages[key] = parser.parse_integer() if parser.parse_optional_keyword(key) else 0
        if parser.parse_optional_keyword("clamp"):
            stages["low"], _ = parser.parse_integer(), parser.parse_keyword("to")
            stages["high"] = parser.parse_integer()
        if "join" not in stages and (join := parser.parse_optional_keyword_in(JOINS[1:])):
            stages["join"], reads = join, [*reads, syntax.read()]
        try:
            encoded = _encoded(Formula(**stages))
        except InvalidOp as error:
            parser.raise_error(str(error))
        (op := cls.finish_parsing(syntax, reads)).stages = encoded
        return op


@irdl_op_definition
class MapOp(ComputeOp):
    """An instruction that makes one element in each turn of its loops."""

    name = "simd.map"

    def infer_type(self) -> TensorType:
        require(len(self.domain) == len(self.shape), "it needs an index for each axis")
        return super().infer_type()

    def print(self, printer: Printer) -> None:
        print_optional_indices(printer, self.domain)
        self.print_formula(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        (syntax := IndexParser(parser)).optional_indices()
        return cls.parse_formula(syntax)


@irdl_op_definition
class ReduceOp(ComputeOp):
    """An instruction that combines the turns of its innermost loops."""

    name = "simd.reduce"

    def print(self, printer: Printer) -> None:
        print_reduction(printer, self.domain, self.formula.combiner, len(self.shape))
        self.print_formula(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        combiner, kept = (syntax := IndexParser(parser)).reduction()
        syntax.check_rank(op := cls.parse_formula(syntax, combiner), kept)
        return op


def compute(
    domain: Shape, kept: int, formula: Formula, reads: Sequence[Read], dtype: DType
) -> ComputeOp:
    return (MapOp if kept == len(domain) else ReduceOp)(domain, kept, formula, reads, dtype)


def copy_of(read: Read, shape: Shape) -> ComputeOp:
    return compute(shape, len(shape), Formula(), [read], dtype_of(read.tensor))
