"""An index space, in which terms are made and then built as `dataflow` ops."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineSymExpr,
)

from descant.dialects.dataflow import MapOp
from descant.frontends.linalg.simplifying import call
from descant.frontends.linalg.terms import (
    Call,
    Element,
    Known,
    Linear,
    Term,
    Total,
    as_linear,
    as_size,
    integer,
    known,
)
from descant.ir.builder import Builder
from descant.ir.op import literal_value
from descant.ir.size_folding import known_sizes
from descant.ir.sizes import any_open
from descant.ir.subscripts import Read, narrow
from descant.ir.tensor import Tensor, build, constant, iota, sizes_tensor
from descant.support.arrays import INT64, DType, Shape, splat_value
from descant.support.errors import InvalidOp, require

_AFFINE = {
    AffineBinaryOpKind.Add: "add",
    AffineBinaryOpKind.Mul: "mul",
    AffineBinaryOpKind.Mod: "mod",
    AffineBinaryOpKind.FloorDiv: "floordiv",
}


@dataclass
class Space:
    builder: Builder
    domain: Shape = ()
    _built: dict[Term, Read] = field(default_factory=dict[Term, Read])

    def call(self, function: str, *operands: Term | float, dtype: DType | None = None) -> Term:
        """A plain number takes the type of the last term."""
        like = [x for x in operands if not isinstance(x, int | float)][-1].dtype
        terms = (known(x, like) if isinstance(x, int | float) else x for x in operands)
        return call(self.domain, function, *terms, dtype=dtype)

    def cast(self, x: Term, dtype: DType) -> Term:
        return self.call("cast", x, dtype=dtype)

    def index(self, number: int) -> Term:
        require(0 <= number < len(self.domain), f"there is no index {number}")
        return Linear(0, ((number, 1),))

    def indices(self) -> list[Term]:
        return [*map(self.index, range(len(self.domain)))]

    def ceildiv(self, a: Term, b: Term) -> Term:
        if as_linear(a) is not None:
            return self.call("sub", 0, self.call("floordiv", self.call("sub", 0, a), b))
        # Data may hold the least integer, which has no negative.
        has_rest = self.call("ne", self.call("rem", a, b), 0)
        return self.call("add", self.call("floordiv", a, b), self.cast(has_rest, a.dtype))

    def affine(
        self, expression: AffineExpr, dims: Sequence[Term], symbols: Sequence[Term] = ()
    ) -> Term:
        match expression:
            case AffineConstantExpr():
                return integer(expression.value)
            case AffineDimExpr():
                return dims[expression.position]
            case AffineSymExpr():
                return symbols[expression.position]
            case _:
                assert isinstance(expression, AffineBinaryOpExpr)
                a, b = (self.affine(x, dims, symbols) for x in (expression.lhs, expression.rhs))
                if expression.kind is AffineBinaryOpKind.CeilDiv:
                    return self.ceildiv(a, b)
                return self.call(_AFFINE[expression.kind], a, b)

    def place(self, tensor: Tensor, subscripts: Sequence[Term]) -> Read:
        require(
            len(subscripts) == tensor.rank, f"a tensor of rank {tensor.rank} has other subscripts"
        )
        forms = ((as_linear(x), x) for x in subscripts)
        return Read(tensor.value, tuple(f.subscript() if f else self.read(x) for f, x in forms))

    def element(self, tensor: Tensor, subscripts: Sequence[Term]) -> Term:
        """Known numbers and sizes are found at once."""
        if (array := literal_value(tensor.value)) is not None and (
            x := splat_value(array)
        ) is not None:
            return Known(x)
        read, sizes = self.place(tensor, subscripts), known_sizes(tensor.value)
        if sizes is not None:
            pairs = zip(subscripts, sizes.shape, strict=True)
            found = ((0 if size == 1 and as_linear(x) else as_size(x), size) for x, size in pairs)
            places = [n for n, size in found if type(n) is int and 0 <= n < size]
            if len(places) == sizes.ndim:
                return self.cast(integer(sizes.item(*places) + 0), tensor.dtype)
        return Element(read)

    def read(self, term: Term) -> Read:
        """Build the term, along only the indices that it depends on."""
        if term not in self._built:
            self._built[term] = self._build(term)
        return self._built[term]

    def _build(self, term: Term) -> Read:
        match term:
            case Element():
                return term.read
            case Known():
                return Read(constant(self.builder, term.array).value)
            case Linear(_, ()):
                return Read(sizes_tensor(self.builder, [term.offset], ()).value)
            case Linear(0, ((index, 1),)):
                return Read(iota(self.builder, self.domain[index]).value, (AffineDimExpr(index),))
            case Linear(0, ((index, factor),)):
                return self.read(Call("mul", (self.index(index), integer(factor)), INT64))
            case Linear():
                most = integer(Linear(term.offset, term.factors[:-1]))
                return self.read(Call("add", (most, Linear(0, term.factors[-1:])), INT64))
            case Call("maxnum" | "minnum" | "floordiv"):
                return self.read(self._expanded(term))
            case Call():
                shape, reads, subscripts = narrow(self.domain, [*map(self.read, term.operands)])
                made = build(self.builder, MapOp(shape, term.function, reads, term.dtype))
                return Read(made.value, subscripts)
            case Total():
                raise InvalidOp(
                    "its body is no sum, product, maximum or minimum, or position of one"
                )

    def _expanded(self, term: Call) -> Term:
        a, b = term.operands
        if term.function == "floordiv":
            was_rounded_up = self.call("ne", self.call("mod", a, b), self.call("rem", a, b))
            return self.call("sub", self.call("div", a, b), self.cast(was_rounded_up, a.dtype))
        extreme = self.call(term.function[:3], a, b)
        for x, other in (a, b), (b, a):
            extreme = self.call("select", self.call("ne", x, x), other, extreme)
        return extreme

    def tensor(self, term: Term) -> Tensor:
        """The term at every point."""
        if (size := as_size(term)) is not None and all(n == 1 for n in self.domain):
            return sizes_tensor(self.builder, [size], self.domain)
        if isinstance(term, Known) and not any_open(self.domain):
            return constant(self.builder, np.broadcast_to(term.array, self.domain))
        return build(self.builder, MapOp(self.domain, None, [self.read(term)]))
