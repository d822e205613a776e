"""Values with free indices, and the `dataflow` ops that combine them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineExpr

from descant.dialects import dataflow
from descant.ir.builder import Builder
from descant.ir.evaluate import Evaluator
from descant.ir.subscripts import ZERO, Read, linear_form, value_range
from descant.ir.types import dtype_of, shape_of
from descant.support.arrays import BOOL, FLOAT64, INT64, Array, DType, Shape, show_shape, widen
from descant.support.errors import DescantError


@dataclass(frozen=True)
class Axis:
    """An index of the program, or an axis of a tensor that is used without subscripts."""

    number: int
    """The `AffineDimExpr` that counts its steps, from 0."""
    extent: int
    name: str | None = None
    first: int = 0
    stride: int = 1
    from_end: int = 0

    @property
    def steps(self) -> AffineExpr:
        return AffineDimExpr(self.number)

    @property
    def last(self) -> int:
        return self.first + (self.extent - 1) * self.stride


Axes = tuple[Axis, ...]


@dataclass(frozen=True)
class Affine:
    """Integer arithmetic on indices, which can be a subscript at no cost."""

    expression: AffineExpr
    axes: Axes


@dataclass(frozen=True)
class Term:
    read: Read
    axes: Axes
    """Its free indices, in order of first appearance."""
    is_boxed: bool = False
    """A scalar that is fetched with the shape (1,), as a full reduction is in PolyMath."""


Value = float | Affine | Term


def axes_of(values: Sequence[Value]) -> Axes:
    return tuple({axis: None for v in values if isinstance(v, Affine | Term) for axis in v.axes})


def extents(axes: Sequence[Axis]) -> Shape:
    return tuple(axis.extent for axis in axes)


def _out_of_range(what: str, axis: Axis, reach: float) -> DescantError:
    return DescantError(
        f"index out of range: a subscript of {what} reaches {reach:.15g}, "
        f"but that axis runs from {axis.first} to {axis.last}"
    )


class Terms:
    """Builds ops. Terms number the indices of the whole program, and each op renumbers its own."""

    def __init__(self) -> None:
        self.builder = Builder()
        self._axes: list[Axis] = []
        self._unnamed: dict[tuple[int, int], Axis] = {}
        self._casts: dict[tuple[SSAValue, DType], SSAValue] = {}

    def new_axis(self, extent: int, **details: Any) -> Axis:
        self._axes.append(Axis(len(self._axes), extent, **details))
        return self._axes[-1]

    def unnamed_axes(self, shape: Shape) -> Axes:
        keys = [(len(shape) - position, size) for position, size in enumerate(shape)]
        for from_end, size in keys:
            if (from_end, size) not in self._unnamed:
                self._unnamed[from_end, size] = self.new_axis(size, from_end=from_end)
        return tuple(self._unnamed[key] for key in keys)

    def whole(self, tensor: SSAValue, axes: Axes | None = None, is_boxed: bool = False) -> Term:
        axes = self.unnamed_axes(shape_of(tensor)) if axes is None else axes
        return Term(Read(tensor, tuple(axis.steps for axis in axes)), axes, is_boxed)

    def constant(self, array: Any) -> SSAValue:
        return self.builder.emit(dataflow.ConstantOp(np.asarray(array, FLOAT64)))

    def term(self, value: Value, dtype: DType | None = None) -> Term:
        if isinstance(value, Affine):
            grids: Any = np.indices(extents(value.axes), sparse=True)
            numbers = self._local(value.axes, value.expression).eval(grids, ())
            tensor = self.constant(np.broadcast_to(numbers, extents(value.axes)))
            value = self.whole(tensor, value.axes)
        elif not isinstance(value, Term):
            value = self.whole(self.constant(value))
        source = value.read.tensor
        if dtype is None or dtype_of(source) == dtype:
            return value
        if (source, dtype) not in self._casts:
            cast = dataflow.MapOp(shape_of(source), "cast", [Read.whole(source)], dtype)
            self._casts[source, dtype] = self.builder.emit(cast)
        return replace(value, read=replace(value.read, tensor=self._casts[source, dtype]))

    def _renumbering(self, axes: Sequence[Axis]) -> list[AffineExpr]:
        """Indices that are not among the axes have one step, or are not used."""
        table = [ZERO] * len(self._axes)
        for position, axis in enumerate(axes):
            table[axis.number] = AffineDimExpr(position)
        return table

    def _local(self, axes: Sequence[Axis], expression: AffineExpr) -> AffineExpr:
        return expression.replace_dims_and_symbols(self._renumbering(axes), ())

    def _reads(self, axes: Sequence[Axis], terms: Sequence[Term]) -> list[Read]:
        table = self._renumbering(axes)
        return [term.read.substitute(table) for term in terms]

    def tensor(self, value: Value) -> SSAValue:
        """The value as a tensor of numbers, with an axis for each free index."""
        term = self.term(value, FLOAT64)
        (read,) = self._reads(term.axes, [term])
        if read.covers(extents(term.axes)):
            return read.tensor
        return self.builder.emit(dataflow.MapOp(extents(term.axes), None, [read]))

    def known(self, term: Term) -> Array | None:
        """Its values, with an axis for each free index, if they follow from constants alone."""
        needed, pending = set[Operation](), [read.tensor for read in term.read.walk()]
        while pending:
            if not isinstance(op := pending.pop().owner, Operation):
                return None
            if op not in needed:
                needed.add(op)
                pending += op.operands
        (read,), shape = self._reads(term.axes, [term]), extents(term.axes)
        tensors = [part.tensor for part in read.walk()]
        arrays = Evaluator([], [op for op in self.builder.ops if op in needed], tensors)()
        found = read.gather(dict(zip(tensors, arrays, strict=True)).__getitem__, shape)
        return np.broadcast_to(widen(found), shape)

    def _joint_axes(self, values: Sequence[Value]) -> Axes:
        """The union of the free indices; tensors without subscripts broadcast as in numpy."""
        axes = axes_of(values)
        named = tuple(axis for axis in axes if axis.name is not None)
        unnamed = [axis for axis in axes if axis.name is None]
        if named and any(axis.extent != 1 for axis in unnamed):
            raise DescantError("a tensor needs its subscripts where it meets an index")
        widest: dict[int, Axis] = {}
        for axis in sorted(unnamed, key=lambda axis: (-axis.from_end, axis.extent == 1)):
            if widest.setdefault(axis.from_end, axis).extent != axis.extent != 1:
                shapes = " and ".join(show_shape(extents(axes_of([value]))) for value in values)
                raise DescantError(f"the shapes {shapes} do not broadcast")
        return named or tuple(widest.values())

    def apply(self, function: str, *values: Value) -> Term:
        logical = function in ("and", "or", "xor", "not")
        types = [BOOL if logical else FLOAT64] * len(values)
        types[0] = BOOL if function == "select" else types[0]
        terms = [self.term(value, dtype) for value, dtype in zip(values, types, strict=True)]
        axes = self._joint_axes(terms)
        op = dataflow.MapOp(extents(axes), function, self._reads(axes, terms))
        return self.whole(self.builder.emit(op), axes, any(term.is_boxed for term in terms))

    def reduce(self, combiner: str, over: Axes, value: Value) -> Value:
        term = self.term(value, FLOAT64)
        joint = self._joint_axes([term, Affine(ZERO, over)])
        kept = tuple(axis for axis in joint if axis not in over)
        reads = self._reads((*kept, *over), [term])
        op = dataflow.ReduceOp(extents(kept), combiner, extents(over), None, reads)
        result = self.whole(self.builder.emit(op), kept, is_boxed=True)
        if combiner.startswith("arg") and len(over) == 1:
            result = result if over[0].stride == 1 else self.apply("mul", result, over[0].stride)
            result = result if over[0].first == 0 else self.apply("add", result, over[0].first)
        return result

    def _position(self, what: str, axis: Axis, subscript: Value) -> AffineExpr | Read:
        """Where on an axis a subscript is."""
        if isinstance(subscript, Term):
            if (axis.first, axis.stride) != (0, 1):
                subscript = self.apply("div", self.apply("sub", subscript, axis.first), axis.stride)
            if (known := self.known(subscript)) is None:
                return self.term(subscript, INT64).read
            # Positions from a table are checked now, and cost nothing later.
            if (outside := known[~((known > -1) & (known < axis.extent))]).size:
                raise _out_of_range(what, axis, axis.first + outside[0] * axis.stride)
            positions = self.builder.emit(dataflow.ConstantOp(known.astype(INT64)))
            return self.whole(positions, subscript.axes).read
        if not isinstance(subscript, Affine):
            if subscript % 1:
                raise DescantError(f"the subscript {subscript} of {what} is not an integer")
            subscript = Affine(AffineExpr.constant(int(subscript)), ())
        if 0 in (domain := extents(subscript.axes)):
            return ZERO
        least, most = sorted((axis.first, axis.last))
        low, high = value_range(self._local(subscript.axes, subscript.expression), domain)
        if low < least or high > most or not axis.extent:
            raise _out_of_range(what, axis, low if low < least else high)
        offset = subscript.expression - axis.first
        if axis.stride == 1:
            return offset
        form = linear_form(offset)
        if form is None or any(
            n % axis.stride for n in (form.offset, *dict(form.factors).values())
        ):
            raise DescantError(f"a subscript of {what} falls between the steps of {axis.name!r}")
        steps = (AffineDimExpr(index) * (factor // axis.stride) for index, factor in form.factors)
        return sum(steps, AffineExpr.constant(form.offset // axis.stride))

    def subscript(self, what: str, value: Value, subscripts: Sequence[Value]) -> Term:
        term = self.term(value)
        if not subscripts:
            return term
        if not term.axes and len(subscripts) == 1:
            # A scalar counts as a vector of one element.
            self._position(what, Axis(-1, 1), subscripts[0])
            return Term(term.read, axes_of(subscripts))
        if len(subscripts) != len(term.axes):
            raise DescantError(f"{what} takes {len(term.axes)} subscripts, not {len(subscripts)}")
        pairs = zip(term.axes, subscripts, strict=True)
        positions = tuple(self._position(what, axis, subscript) for axis, subscript in pairs)
        return Term(Read(self.tensor(term), positions), self._joint_axes(subscripts))

    def write(self, what: str, old: Term, subscripts: Sequence[Value], value: Value) -> Term:
        destination, source = self.subscript(what, old, subscripts), self.term(value, FLOAT64)
        axes = destination.axes
        for axis in source.axes:
            if axis.name is not None and axis not in axes:
                raise DescantError(
                    f"the free index {axis.name!r} is left over in the write to {what}; "
                    "reduce over it, or add it to the subscripts"
                )
        if len(joint := self._joint_axes([destination, source])) > len(axes) > 0 or any(
            axis not in axes and axis.extent != 1 for axis in joint
        ):
            raise DescantError(f"a {show_shape(extents(source.axes))} value does not fit {what}")
        place, read = self._reads(axes, [destination, source])
        op = dataflow.WriteOp(extents(axes), place, read)
        if (replaced := op.simplify()) is None:
            return self.whole(self.builder.emit(op), old.axes, old.is_boxed)
        op.drop_all_references()
        return self.whole(replaced, old.axes, old.is_boxed)

    def reach(self, subscripts: Sequence[Value]) -> Shape:
        """The least shape that holds these subscripts."""
        sizes: list[int] = []
        for subscript in subscripts:
            if isinstance(subscript, Term):
                raise DescantError("a tensor that is written at subscripts from data needs a shape")
            if isinstance(subscript, Affine):
                local = self._local(subscript.axes, subscript.expression)
                subscript = value_range(local, extents(subscript.axes))[1]
            sizes.append(max(int(subscript) + 1, 0))
        return tuple(sizes)
