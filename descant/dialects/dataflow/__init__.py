"""The `dataflow` dialect: index notation over static index spaces.

    %y = dataflow.reduce (i < 4) sum (j < 3) mul(%w[i, j], %x[j]) : ...
    %z = dataflow.map (i < 4) add(%y[i], %bias[i]) : ...

A function such as `mul` is an elementwise primitive of `graph`, and a combiner such as `sum` is
one of its reductions, so each is defined once.
"""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from dataclasses import replace
from math import prod
from typing import Self

import numpy as np
from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import Dialect, SSAValue
from xdsl.irdl import irdl_op_definition, opt_prop_def, prop_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from descant.dialects import graph
from descant.dialects.graph.elementwise import BinaryOp, ElementwiseOp
from descant.dialects.graph.reduction import ReductionOp
from descant.dialects.graph.tensor import Tensor, build
from descant.ir.builder import Builder, Replacement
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
from descant.ir.op import FUNCTIONAL_FORMAT, ConstantBase, Materializer, ReshapeBase
from descant.ir.subscripts import Read, indices
from descant.ir.types import dtype_of, tensor_type
from descant.support.arrays import INT64, Array, DType, Shape, widen
from descant.support.errors import require

FUNCTIONS = {op.function_name(): op for op in graph.OPS if issubclass(op, ElementwiseOp)}
COMBINERS = {op.combiner_name(): op for op in graph.OPS if issubclass(op, ReductionOp)}


@irdl_op_definition
class ConstantOp(ConstantBase):
    name = "dataflow.constant"


@irdl_op_definition
class ReshapeOp(ReshapeBase):
    name = "dataflow.reshape"
    assembly_format = FUNCTIONAL_FORMAT


@irdl_op_definition
class WriteOp(WriteBase):
    """With a combiner, each write is combined with what is there: `%t[%k[i]] = sum %x[i]`."""

    name = "dataflow.write"

    def gradient_parts(self, *xs: Tensor) -> Tensor | None:
        builder, (destination, source) = xs[0].builder, self.reads
        numbered = xs[0].like(0).cast(INT64).like(np.arange(xs[0].size).reshape(self.shape))
        places = replace(destination, tensor=numbered.value)
        where, what = (build(builder, MapOp(self.domain, None, [x])) for x in (places, source))
        return xs[0].reshape(-1).scatter(where, what, self.combine).reshape(self.shape)


def _term_dtype(function: str | None, reads: Sequence[Read], declared: DType | None) -> DType:
    operands = [dtype_of(read.tensor) for read in reads]
    if function is None:
        require(len(reads) == 1, f"{len(reads)} operands need a function")
        return operands[0]
    require(function in FUNCTIONS, f"'{function}' is not a function; see the elementwise graph ops")
    arity = FUNCTIONS[function].ARITY
    require(len(reads) == arity, f"{function} takes {arity} operands, not {len(reads)}")
    return FUNCTIONS[function].result_dtype(operands, declared)


class TermOp(IndexedOp, ABC):
    """An op that computes a term at each point: a function of its reads, or one read as it is."""

    fn = opt_prop_def(StringAttr)

    @property
    def function(self) -> str | None:
        return None if self.fn is None else self.fn.data

    def terms(self, arrays: Sequence[Array]) -> Array:
        operands = self.gather(arrays)
        return (
            operands[0] if self.fn is None else FUNCTIONS[self.fn.data].apply(self.dtype, *operands)
        )

    def whole_terms(self, builder: Builder, dtype: DType) -> Tensor:
        """The terms, as a `graph` op on a copy of what each read yields."""
        copies = [build(builder, MapOp(self.domain, None, [read])) for read in self.reads]
        if self.function is None:
            return copies[0]
        declared = [dtype] if self.function in ("cast", "bitcast") else []
        return copies[0].apply(FUNCTIONS[self.function], *copies[1:], *declared)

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
        type = tensor_type(shape, _term_dtype(function, reads, dtype))
        super().__init__(shape, reads, type, fn=function)

    def infer_type(self) -> TensorType:
        dtype = _term_dtype(self.function, self.checked_reads(), self.dtype)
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
        zeros = replace(read, tensor=dy.like(0).broadcast(shape).value)
        return build(dy.builder, WriteOp(self.domain, zeros, Read.whole(dy.value), "sum"))

    def as_copy(self) -> Read | None:
        if self.fn is None or (self.function == "cast" and dtype_of(self.inputs[0]) == self.dtype):
            return self.reads[0]
        function = FUNCTIONS[self.fn.data]
        if issubclass(function, BinaryOp) and function.IDENTITY is not None:
            return self.other_of_identity(function.IDENTITY, function.COMMUTES)
        return None

    def simplify(self) -> SSAValue | None:
        read = self.as_copy()
        return read.tensor if read and read.covers(self.domain) else None

    def canonicalize(self, builder: Builder) -> Replacement:
        if self.fn is not None and (read := self.as_copy()):
            return MapOp(self.shape, None, [read])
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


@irdl_op_definition
class ReduceOp(TermOp):
    """Combine the terms along the last indices. The first indices are the result's axes."""

    name = "dataflow.reduce"

    combiner = prop_def(StringAttr)

    def __init__(
        self, shape: Shape, combiner: str, over: Shape, function: str | None, reads: Sequence[Read]
    ):
        dtype = self._result_dtype(combiner, _term_dtype(function, reads, None), over)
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
        return _term_dtype(self.function, self.reads, None)

    def infer_type(self) -> TensorType:
        term = _term_dtype(self.function, self.checked_reads(), None)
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


Dataflow = Dialect(
    "dataflow", [ConstantOp, MapOp, ReduceOp, ReshapeOp, WriteOp], [], [Materializer(ConstantOp)]
)
