"""The ops of the `dataflow` dialect."""

from __future__ import annotations

from abc import ABC
from collections.abc import Hashable, Sequence
from dataclasses import replace
from math import prod
from typing import Self

import numpy as np
from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from descant.dialects.dataflow.functions import COMBINERS, function_named, term_dtype
from descant.dialects.graph.elementwise import BinaryOp
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import ConstantBase
from descant.ir.contraction import contract
from descant.ir.index_syntax import (
    IndexParser,
    ParsedRead,
    print_optional_indices,
    print_reads,
    print_reduction,
    print_types,
)
from descant.ir.indexed_op import IndexedOp, WriteBase
from descant.ir.movement import ReshapeBase
from descant.ir.op import FUNCTIONAL_FORMAT, TensorOp
from descant.ir.sizes import any_open
from descant.ir.subscripts import Read, indices
from descant.ir.tensor import Tensor, build, iota
from descant.ir.types import dtype_of, tensor_type
from descant.support.arrays import Array, DType, Shape, widen
from descant.support.errors import require


@irdl_op_definition
class ConstantOp(ConstantBase):
    """A known array. With a name, it is one of the model's weights."""

    name = "dataflow.constant"


@irdl_op_definition
class ReshapeOp(ReshapeBase):
    """The same elements in row-major order, under another shape."""

    name = "dataflow.reshape"
    assembly_format = FUNCTIONAL_FORMAT


@irdl_op_definition
class WriteOp(WriteBase):
    """A copy of a tensor in which some elements are overwritten.

    With a combiner, each write is combined with what is there: `%t[%k[i]] = sum %x[i]`.
    """

    name = "dataflow.write"

    def gradient_parts(self, *xs: Tensor) -> Tensor | None:
        builder, (destination, source) = xs[0].builder, self.reads
        numbered = iota(builder, xs[0].size).reshape(self.shape)
        places = replace(destination, tensor=numbered.value)
        where, what = (build(builder, MapOp(self.domain, None, [x])) for x in (places, source))
        return xs[0].reshape(-1).scatter(where, what, self.combine).reshape(self.shape)


class TermOp(IndexedOp, ABC):
    """An op that computes a term at each point: a function of its reads, or one read as it is."""

    fn = opt_prop_def(StringAttr)

    @property
    def function(self) -> str | None:
        return None if self.fn is None else self.fn.data

    def terms(self, arrays: Sequence[Array]) -> Array:
        operands = self.gather(arrays)
        return (
            operands[0]
            if self.fn is None
            else function_named(self.fn.data).apply(self.dtype, *operands)
        )

    def whole_terms(self, builder: Builder, dtype: DType) -> Tensor:
        """The terms, as a `graph` op on a copy of what each read yields."""
        copies = [build(builder, MapOp(self.domain, None, [read])) for read in self.reads]
        if self.function is None:
            return copies[0]
        declared = [dtype] if self.function in ("cast", "bitcast") else []
        return copies[0].apply(function_named(self.function), *copies[1:], *declared)

    def computation(self, *, may_commute: bool) -> Hashable:
        function = function_named(self.fn.data) if self.fn and len(self.operands) == 2 else object
        if (
            not (may_commute and issubclass(function, BinaryOp) and function.COMMUTES)
            or self.offsets is not None
        ):
            return super().computation(may_commute=may_commute)
        rest = (item for item in self.properties.items() if item[0] != "maps")
        return frozenset(zip(self.operands, self.maps, strict=True)), frozenset(rest)

    def print_term(self, printer: Printer) -> None:
        printer.print_string(f" {self.function}(" if self.function else " ")
        print_reads(printer, self.reads)
        printer.print_string(")" if self.function else "")
        print_types(printer, self)

    @staticmethod
    def parse_term(syntax: IndexParser) -> tuple[str | None, list[ParsedRead]]:
        if (function := syntax.parser.parse_optional_identifier()) is None:
            return None, [syntax.read()]
        with syntax.parser.in_parens():
            return function, syntax.reads()


@irdl_op_definition
class MapOp(TermOp):
    """One element of the result for each point of the index space."""

    name = "dataflow.map"

    def __init__(
        self, shape: Shape, function: str | None, reads: Sequence[Read], dtype: DType | None = None
    ):
        """Only a cast needs to be told its `dtype`."""
        type = tensor_type(shape, term_dtype(function, reads, dtype))
        super().__init__(shape, reads, type, fn=function)

    def infer_type(self) -> TensorType:
        dtype = term_dtype(self.function, self.checked_reads(), self.dtype)
        return tensor_type(self.domain, dtype)

    def evaluate(self, *arrays: Array) -> Array:
        return np.broadcast_to(self.terms(arrays), self.shape)

    def only_moves(self) -> bool:
        return self.fn is None

    def gradient_parts(self, *xs: Tensor) -> Tensor | None:
        return None if self.fn is None else self.whole_terms(xs[0].builder, self.dtype)

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        (read,), shape = self.reads, xs[0].shape
        index = indices(dy.rank)
        axes = [index.index(each) for each in read.subscripts if each in index]
        if len(set(axes)) == len(shape) and shape == tuple(dy.shape[axis] for axis in axes):
            # Sums and wiring, which TABLA has. It cannot add at positions.
            total = dy.sum([axis for axis in range(dy.rank) if axis not in axes])
            return total.transpose([sorted(axes).index(axis) for axis in axes])
        start = replace(read, tensor=dy.like(0).broadcast(shape).value)
        return build(dy.builder, WriteOp(self.domain, start, Read.whole(dy.value), "sum"))

    def as_copy(self) -> Read | None:
        if self.fn is None or (self.function == "cast" and dtype_of(self.inputs[0]) == self.dtype):
            return self.reads[0]
        function = function_named(self.fn.data)
        if function.IS_IDEMPOTENT:
            (first, *rest), source = self.reads, self.operands[0].owner
            is_repeated = isinstance(source, MapOp) and source.fn == self.fn
            if rest == [first] or (not rest and is_repeated):
                return first
        if issubclass(function, BinaryOp) and function.IDENTITY is not None:
            return self.other_of_identity(function.IDENTITY, function.COMMUTES)
        return None

    def simplify(self) -> SSAValue | None:
        read = self.as_copy()
        return read.tensor if read and read.covers(self.domain) else None

    def canonicalize(self, builder: Builder) -> Replacement:
        if self.fn is not None and (read := self.as_copy()):
            return MapOp(self.shape, None, [read])
        if self.fn is not None and issubclass(function := function_named(self.fn.data), BinaryOp):
            lhs, rhs = self.reads
            if function.gives_zero(lhs.tensor, rhs.tensor, are_equal=lhs == rhs):
                return zeros(builder, self.shape, self.dtype)
        return super().canonicalize(builder)

    def print(self, printer: Printer) -> None:
        print_optional_indices(printer, self.domain)
        self.print_term(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        syntax = IndexParser(parser)
        syntax.optional_indices()
        function, reads = cls.parse_term(syntax)
        return cls.finish_parsing(syntax, reads, fn=function)


def zeros(builder: Builder, shape: Shape, dtype: DType) -> TensorOp:
    if any_open(shape):
        return MapOp(shape, None, [Read(builder.emit(ConstantOp(np.zeros((), dtype))))])
    return ConstantOp(np.broadcast_to(np.zeros((), dtype), shape))


@irdl_op_definition
class ReduceOp(TermOp):
    """Combine the terms along the last indices. The first indices are the result's axes."""

    name = "dataflow.reduce"

    combiner = prop_def(StringAttr)

    def __init__(
        self, shape: Shape, combiner: str, over: Shape, function: str | None, reads: Sequence[Read]
    ):
        dtype = self._result_dtype(combiner, term_dtype(function, reads, None), over)
        type = tensor_type(shape, dtype)
        super().__init__((*shape, *over), reads, type, fn=function, combiner=combiner)

    @staticmethod
    def _result_dtype(combiner: str, term: DType, over: Shape) -> DType:
        require(combiner in COMBINERS, f"'{combiner}' is not one of {', '.join(COMBINERS)}")
        return COMBINERS[combiner].result_dtype(term, prod(over))

    @property
    def over(self) -> Shape:
        """The ranges of the indices that are combined."""
        return self.domain[len(self.shape) :]

    @property
    def term_dtype(self) -> DType:
        return term_dtype(self.function, self.reads, None)

    def infer_type(self) -> TensorType:
        term = term_dtype(self.function, self.checked_reads(), None)
        dtype = self._result_dtype(self.combiner.data, term, self.over)
        return tensor_type(self.domain[: len(self.shape)], dtype)

    def evaluate(self, *arrays: Array) -> Array:
        rank, domain = len(self.shape), self.domain
        if (self.combiner.data, self.function) == ("sum", "mul"):
            lhs, rhs = map(widen, self.gather(arrays))
            return contract(lhs, rhs, domain, rank)
        terms = np.broadcast_to(self.terms(arrays), domain)
        return COMBINERS[self.combiner.data].combine(terms, tuple(range(rank, len(domain))))

    def gradient_parts(self, *xs: Tensor) -> Tensor | None:
        terms = self.whole_terms(xs[0].builder, self.term_dtype)
        return terms.reduce(COMBINERS[self.combiner.data], range(len(self.shape), terms.rank))

    def print(self, printer: Printer) -> None:
        print_reduction(printer, self.domain, self.combiner.data, len(self.shape))
        self.print_term(printer)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        syntax = IndexParser(parser)
        combiner, kept = syntax.reduction()
        function, reads = cls.parse_term(syntax)
        op = cls.finish_parsing(syntax, reads, fn=function, combiner=combiner)
        syntax.check_rank(op, kept)
        return op
