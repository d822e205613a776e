"""Building `graph` ops as one writes numpy.

The dialect's own ops use tensors for their gradients and decompositions, so this file lies below
it, and asks for its ops by name.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.interfaces import HasFolderInterface
from xdsl.ir import Operation, SSAValue

from descant.ir.agreement import SizesDiffer
from descant.ir.builder import Builder
from descant.ir.context import op_named
from descant.ir.size_folding import folded_sizes
from descant.ir.sizes import (
    NeedsFixedSizes,
    Span,
    any_open,
    at_most,
    below,
    is_open,
    larger,
    may_equal,
)
from descant.ir.types import check_axes, check_axis, dtype_of, shape_of
from descant.ir.window import Window
from descant.support.arrays import (
    INT64,
    DType,
    Shape,
    kind_of,
    show_shape,
    widen,
    working_type,
)
from descant.support.errors import counted, listing, require

OpMaker = str | Callable[..., Operation]
"""An op's class, or its name."""
Axes = int | Sequence[int] | None
Sizes = int | Sequence[int]


LOSSES = ("regression", "cross_entropy", "softmax_cross_entropy", "binary_cross_entropy", "hinge")


def loss_op_name(loss: str) -> str:
    require(loss in LOSSES, f"there is no loss {loss!r}; there are {listing(LOSSES)}")
    return f"graph.{loss}"


def make(op: OpMaker, *arguments: Any, **options: Any) -> Operation:
    constructor: Callable[..., Operation] = op_named(op) if isinstance(op, str) else op
    try:
        return constructor(*_each_tensor(arguments, lambda x: x.value), **options)
    except SizesDiffer as differ:
        kept, other = differ.kept, differ.other

        def respelt(x: Tensor) -> Tensor:
            if not is_open(other) or other not in x.shape:
                return x
            check_sizes(x.builder, "equal", kept, other)
            return x.apply("graph.reshape", [kept if size == other else size for size in x.shape])

        if _each_tensor(new := _each_tensor(arguments, respelt), id) == _each_tensor(arguments, id):
            raise NeedsFixedSizes(str(differ)) from None
        return make(op, *new, **options)


def _each_tensor(arguments: Sequence[Any], function: Callable[[Tensor], Any]) -> list[Any]:
    """The arguments, with a function applied to each tensor and to those in a list of tensors."""
    return [
        function(x)
        if type(x) is Tensor
        else [*map(function, x)]
        if type(x) is list and x and type(x[0]) is Tensor
        else x
        for x in arguments
    ]


def check_sizes(builder: Builder, relation: Literal["equal", "at_most"], a: int, b: int) -> None:
    """Have the model check a relation of two sizes when it runs, unless that always holds."""
    holds = a == b if relation == "equal" else at_most(a, b)
    if not holds and (relation, a, b) not in builder.checked:
        builder.checked.add((relation, a, b))
        builder.insert(make("size.check", relation, a, b))


def sizes_tensor(builder: Builder, sizes: Sequence[int], shape: Shape) -> Tensor:
    """The sizes as 64-bit integers, in a tensor of this shape."""
    if not any_open(sizes):
        return constant(builder, np.reshape(sizes, shape), INT64)
    return Tensor(builder, builder.emit(make("size.values", sizes, shape)))


def iota(builder: Builder, count: int) -> Tensor:
    """0 to count - 1."""
    if is_open(count):
        return Tensor(builder, builder.emit(make("size.iota", count)))
    return constant(builder, np.arange(count))


def constant(builder: Builder, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
    return Tensor(builder, builder.emit(make("graph.constant", np.asarray(value, dtype))))


def build_all(builder: Builder, op: Operation) -> list[Tensor]:
    """Add an op, unless it folds, and return its results."""
    if not isinstance(op, HasFolderInterface) or (folded := op.fold()) is None:
        if (sizes := folded_sizes(op)) is not None:
            op.drop_all_references()
            return [sizes_tensor(builder, [*sizes.flat], sizes.shape).cast(dtype_of(op.results[0]))]
        return [Tensor(builder, result) for result in builder.insert(op).results]
    op.drop_all_references()
    return [
        Tensor(builder, x if isinstance(x, SSAValue) else builder.emit(make("graph.constant", x)))
        for x in folded
    ]


def build(builder: Builder, op: Operation) -> Tensor:
    """`build_all`, for an op with one result."""
    require(len(op.results) == 1, f"{op.name} does not have one result; use apply_all()")
    return build_all(builder, op)[0]


def _binary(op: str, *, reflected: bool = False) -> Callable[[Tensor, Tensor | float], Tensor]:
    def method(self: Tensor, other: Tensor | float) -> Tensor:
        lhs, rhs = (self.like(other), self) if reflected else (self, self.like(other))
        return build(self.builder, make(op, lhs, rhs))

    method.__doc__ = f"`{op}` of each pair of elements, which broadcast."
    return method


def _unary(op: str) -> Callable[[Tensor], Tensor]:
    def method(self: Tensor) -> Tensor:
        return self.apply(op)

    method.__doc__ = f"`{op}` of each element."
    return method


def _reduce(op: str):
    def method(self: Tensor, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
        return self.reduce(op, axes, keepdims=keepdims)

    method.__doc__ = f"`{op}` over some axes, or over all."
    return method


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value, and the builder that receives the ops applied to it."""

    builder: Builder
    value: SSAValue

    # Make numpy scalars defer to our reflected operators.
    __array_ufunc__ = None
    __iter__ = None

    @property
    def shape(self) -> Shape:
        return shape_of(self.value)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.value)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return prod(self.shape)

    def __bool__(self) -> bool:
        raise TypeError("a tensor has no value while the graph is being built; use select()")

    def __eq__(self, other: object) -> bool:
        # Comparing by identity would silently make `(x == 1) * x` a product with False.
        require(other is None or other is self, "use equal() and not_equal() to compare tensors")
        return other is self

    __hash__ = object.__hash__

    def like(self, other: Tensor | ArrayLike) -> Tensor:
        """Numbers as a constant of this tensor's element type."""
        if isinstance(other, Tensor):
            return other
        if is_open(other):
            return sizes_tensor(self.builder, [other], ()).cast(self.dtype)
        require(kind_of(np.asarray(other).dtype) in "fiub", f"expected numbers, not {other!r:.40}")
        with np.errstate(all="ignore"):
            array = np.asarray(other).astype(self.dtype)
        if kind_of(self.dtype) != "f":
            require(np.array_equal(widen(array), other), f"{other} is not a value of {self.dtype}")
        return constant(self.builder, array)

    def apply(self, op: OpMaker, *arguments: Any, **options: Any) -> Tensor:
        """Build any op whose constructor takes this tensor first, and then the arguments."""
        return build(self.builder, make(op, self, *arguments, **options))

    def apply_all(self, op: OpMaker, *arguments: Any, **options: Any) -> list[Tensor]:
        """`apply`, for an op with any number of results."""
        return build_all(self.builder, make(op, self, *arguments, **options))

    __add__ = _binary("graph.add")
    __radd__ = _binary("graph.add", reflected=True)
    __sub__ = _binary("graph.sub")
    __rsub__ = _binary("graph.sub", reflected=True)
    __mul__ = _binary("graph.mul")
    __rmul__ = _binary("graph.mul", reflected=True)
    __truediv__ = _binary("graph.div")
    __rtruediv__ = _binary("graph.div", reflected=True)
    __mod__ = _binary("graph.mod")
    __pow__ = _binary("graph.pow")
    __lt__ = _binary("graph.lt")
    __le__ = _binary("graph.le")
    __gt__ = _binary("graph.gt")
    __ge__ = _binary("graph.ge")
    __and__ = _binary("graph.and")
    __rshift__ = _binary("graph.shr")
    __or__ = _binary("graph.or")
    __xor__ = _binary("graph.xor")
    equal = _binary("graph.eq")
    not_equal = _binary("graph.ne")
    maximum = _binary("graph.max")
    minimum = _binary("graph.min")
    __neg__ = _unary("graph.neg")
    __abs__ = _unary("graph.abs")
    __invert__ = _unary("graph.not")
    square = _unary("graph.square")
    sqrt = _unary("graph.sqrt")
    exp = _unary("graph.exp")
    log = _unary("graph.log")
    tanh = _unary("graph.tanh")
    sigmoid = _unary("graph.sigmoid")
    erf = _unary("graph.erf")
    floor = _unary("graph.floor")
    ceil = _unary("graph.ceil")
    round = _unary("graph.round")
    sin = _unary("graph.sin")
    cos = _unary("graph.cos")
    relu = _unary("graph.relu")
    sum = _reduce("graph.reduce_sum")
    prod = _reduce("graph.reduce_prod")
    max = _reduce("graph.reduce_max")
    min = _reduce("graph.reduce_min")
    argmax = _reduce("graph.argmax")
    argmin = _reduce("graph.argmin")

    def clip(self, low: Tensor | float | None, high: Tensor | float | None) -> Tensor:
        """Limit the elements to a range; None leaves a side open."""
        raised = self if low is None else self.maximum(low)
        return raised if high is None else raised.minimum(high)

    def softmax(self, axis: int = -1) -> Tensor:
        """Exponentials, scaled to sum to 1 along an axis."""
        return self.apply("graph.softmax", check_axis(axis, self.rank))

    def log_softmax(self, axis: int = -1) -> Tensor:
        """The logarithm of `softmax`, without its underflow."""
        return self.apply("graph.log_softmax", check_axis(axis, self.rank))

    def log_sum_exp(self, axes: Axes = None) -> Tensor:
        """`log(sum(exp(x)))`, without overflow, and exact even where one term is nearly all."""
        x, chosen = self.cast(working_type(self.dtype)), self.axes(axes)
        top = x.max(chosen)
        top = (abs(top) < np.inf).select(top, 0)
        shifted = x - top.unsqueeze(chosen)
        is_top = shifted.equal(0)
        rest = is_top.select(0, shifted.exp()).sum(chosen) + (is_top.cast(x.dtype).sum(chosen) - 1)
        return (top + rest.apply("graph.log1p")).cast(self.dtype)

    def standardize(self, axis: int = -1, epsilon: float = 1e-5) -> Tensor:
        """Layer normalisation over the axes from this one on, without scale or bias."""
        return self.apply("graph.standardize", check_axis(axis, self.rank), epsilon)

    def batch_norm(
        self,
        scale: Tensor,
        bias: Tensor,
        mean: Tensor,
        variance: Tensor,
        epsilon: float = 1e-5,
        momentum: float = 0.9,
    ) -> Tensor:
        """Normalise each channel of `[batch, channels, ...]` by its running mean and variance."""
        return self.apply("graph.batch_norm", scale, bias, mean, variance, epsilon, momentum)

    def loss(self, name: str, target: Tensor) -> Tensor:
        """One of the losses of this prediction, summed over the batch."""
        return self.apply(loss_op_name(name), target)

    def cumsum(self, axis: int) -> Tensor:
        """Running sums along an axis."""
        return self.apply("graph.cumsum", check_axis(axis, self.rank))

    def top_k(self, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Tensor, Tensor]:
        """The k largest or smallest elements along an axis, in order, and their positions."""
        values, positions = self.move_axis(axis, -1).apply_all("graph.top_k", k, largest)
        return values.move_axis(-1, axis), positions.move_axis(-1, axis)

    def cast(self, dtype: DTypeLike) -> Tensor:
        """Convert the elements. A float becomes an integer by rounding toward zero."""
        return self.apply("graph.cast", dtype)

    def select(self, on_true: Tensor | float, on_false: Tensor | float) -> Tensor:
        """Choose between two values by this boolean tensor."""
        model = next((x for x in (on_true, on_false) if isinstance(x, Tensor)), None)
        if model is None:
            raise TypeError("at least one of the two choices must be a tensor")
        return self.apply("graph.select", model.like(on_true), model.like(on_false))

    def axes(self, axes: Axes) -> tuple[int, ...]:
        """Axes counted from the front; None stands for all of them."""
        if axes is None:
            return tuple(range(self.rank))
        return check_axes([axes] if isinstance(axes, int) else axes, self.rank)

    def reduce(self, op: OpMaker, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
        chosen = self.axes(axes)
        result = self.apply(op, chosen)
        return result.unsqueeze(chosen) if keepdims else result

    def mean(self, axes: Axes = None, *, keepdims: bool = False) -> Tensor:
        """The average over some axes, or over all."""
        count = prod(self.shape[axis] for axis in self.axes(axes))
        # The sum may not fit in a type that holds the mean.
        wide = working_type(self.dtype) if kind_of(self.dtype) == "f" else INT64
        return (self.cast(wide).sum(axes, keepdims=keepdims) / count).cast(self.dtype)

    def __matmul__(self, other: Tensor) -> Tensor:
        """numpy's matmul: a vector stands for one row on the left, one column on the right."""
        if self.rank == 1 and other.rank:
            return (self.unsqueeze(0) @ other).squeeze(-1 if other.rank == 1 else -2)
        if other.rank == 1 and self.rank:
            return (self @ other.unsqueeze(1)).squeeze(-1)
        return self.apply("graph.matmul", other)

    def reshape(self, shape: Sizes) -> Tensor:
        """One size may be -1, for whatever is left."""
        sizes = [shape] if isinstance(shape, int) or is_open(shape) else list(shape)
        if sizes.count(-1) == 1:
            known = -prod(sizes)
            require(
                not at_most(known, 0) and may_equal(self.size % known, 0),
                f"cannot reshape {show_shape(self.shape)} to {sizes}",
            )
            sizes[sizes.index(-1)] = self.size // known
        reshaped = make("graph.reshape", self, sizes)
        check_sizes(self.builder, "equal", self.size, prod(sizes))
        return build(self.builder, reshaped)

    def squeeze(self, axes: Axes = None) -> Tensor:
        """Drop axes of size 1: those given, or all."""
        if axes is None and any_open(self.shape):
            raise NeedsFixedSizes(f"it must know which sizes of {show_shape(self.shape)} are 1")
        ones = [axis for axis, size in enumerate(self.shape) if may_equal(size, 1)]
        dropped = ones if axes is None else self.axes(axes)
        for axis in dropped:
            require(axis in ones, f"axis {axis} of {show_shape(self.shape)} is not of size 1")
            check_sizes(self.builder, "equal", self.shape[axis], 1)
        return self.reshape([size for n, size in enumerate(self.shape) if n not in dropped])

    def unsqueeze(self, axes: int | Sequence[int]) -> Tensor:
        """Insert axes of size 1 at these positions of the result."""
        listed = [axes] if isinstance(axes, int) else axes
        rank = self.rank + len(listed)
        new, sizes = check_axes(listed, rank), iter(self.shape)
        return self.reshape([1 if axis in new else next(sizes) for axis in range(rank)])

    def transpose(self, perm: Sequence[int] | None = None) -> Tensor:
        """Reorder the axes; by default, reverse them."""
        order = range(self.rank)[::-1] if perm is None else check_axes(perm, self.rank)
        return self.apply("graph.transpose", order)

    def move_axis(self, source: int, destination: int) -> Tensor:
        """Move one axis, and keep the order of the others."""
        order = list(range(self.rank))
        order.insert(check_axis(destination, self.rank), order.pop(check_axis(source, self.rank)))
        return self.transpose(order)

    def broadcast(self, shape: Sequence[int]) -> Tensor:
        """Repeat the elements to fill a shape, as numpy broadcasts."""
        own, x = (*shape[max(len(shape) - self.rank, 0) :],), self
        if any_open(own + self.shape) and len(own) == self.rank:
            pairs = [
                (old, 1 if old == 1 else new) for old, new in zip(self.shape, own, strict=True)
            ]
            if all(may_equal(*pair) for pair in pairs):
                for pair in pairs:
                    check_sizes(self.builder, "equal", *pair)
                x = self.apply("graph.reshape", [new for _, new in pairs])
        return x.apply("graph.broadcast", shape)

    def take_ranges(self, ranges: Mapping[int, range | Span]) -> Tensor:
        """Keep a range of each of some axes."""
        every = [Span(0, size) for size in self.shape]
        for axis, kept in ranges.items():
            span = kept if isinstance(kept, Span) else Span(kept.start, len(kept), kept.step)
            every[check_axis(axis, self.rank)] = span
        return self.apply(
            "graph.slice",
            [kept.start if kept.count else 0 for kept in every],
            [1 if kept.count in (0, 1) else kept.step for kept in every],
            [kept.count for kept in every],
        )

    def __getitem__(self, key: Any) -> Tensor:
        """Integers, slices, None and `...`, as in numpy."""
        parts: list[Any] = list(key) if isinstance(key, tuple) else [key]
        used = len([part for part in parts if part is not None and part is not ...])
        require(
            used <= self.rank,
            f"a tensor of rank {self.rank} cannot take {counted(used, 'subscript')}",
        )
        gap = next((n for n, part in enumerate(parts) if part is ...), len(parts))
        parts[gap : gap + 1] = [slice(None)] * (self.rank - used)
        ranges: dict[int, Span] = {}
        shape: list[int] = []
        for part in parts:
            if part is None:
                shape.append(1)
                continue
            size = self.shape[len(ranges)]
            if isinstance(part, slice):
                require(part.step != 0, "a slice cannot have a step of 0")
                kept = Span.of(size, part)
                shape.append(kept.count)
            else:
                is_place = isinstance(part, int) or is_open(part)
                is_inside = is_place and not (below(part, -size) or at_most(size, part))
                require(is_inside, f"{part!r} is not a valid index for an axis of size {size}")
                kept = Span(part + size if part < 0 else part, 1)
            ranges[len(ranges)] = kept
        return self.take_ranges(ranges).reshape(shape)

    def flip(self, axis: int) -> Tensor:
        """Reverse an axis."""
        size = self.shape[check_axis(axis, self.rank)]
        return self.take_ranges({axis: Span(size - 1, size, -1)})

    def gather(self, indices: Tensor | ArrayLike, axis: int = 0) -> Tensor:
        """numpy's `take`. An index out of range is an error when the model runs."""
        return self.apply("graph.gather", self._positions(indices), check_axis(axis, self.rank))

    def _positions(self, indices: Tensor | ArrayLike) -> Tensor:
        if isinstance(indices, Tensor):
            return indices
        given = np.asarray(indices)
        require(given.dtype.kind in "iuf" and not (given % 1).any(), "indices are whole numbers")
        return constant(self.builder, given, INT64)

    def scatter(
        self, indices: Tensor | ArrayLike, updates: Tensor, combiner: str | None = None
    ) -> Tensor:
        """Replace the rows at `indices`, or combine with them by "sum", "prod", "max" or "min"."""
        return self.apply("graph.scatter", self._positions(indices), updates, combiner)

    def sparse_lengths_sum(
        self, indices: Tensor, lengths: Tensor, weights: Tensor | float = 1
    ) -> Tensor:
        """Sum this table's rows at `indices`, in consecutive groups of `lengths`."""
        each = self.like(weights).broadcast(indices.shape)
        return self.apply("graph.sparse_lengths_sum", indices, lengths, each)

    def pad(
        self,
        before: Sequence[int],
        after: Sequence[int],
        value: Tensor | float = 0,
        between: Sequence[int] | None = None,
    ) -> Tensor:
        """Extend each axis with a value, which can also go between the elements."""
        gaps = [0] * self.rank if between is None else between
        return self.apply("graph.pad", self.like(value), before, after, gaps)

    def pad_with_copies(
        self, axis: int, before: int, after: int, mode: Literal["edge", "reflect", "wrap"]
    ) -> Tensor:
        """Extend one axis with its own elements, as `np.pad` does."""
        require(mode in ("edge", "reflect", "wrap"), f"there is no mode {mode!r}")
        if not before and not after:
            return self
        require(self.shape[axis], "an empty axis has no elements to pad with")
        if not any_open((size := self.shape[axis], before, after)):
            return self.gather(np.pad(np.arange(size), (before, after), mode), axis)
        places = iota(self.builder, before + size + after) - before
        if mode == "reflect":
            places = abs(places) % larger(2 * size - 2, 1)
            places = places.minimum(2 * size - 2 - places)
        return self.gather(places % size if mode == "wrap" else places.clip(0, size - 1), axis)

    def conv(
        self,
        filters: Tensor,
        strides: Sizes = 1,
        pads: Sizes = 0,
        dilations: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """Correlate `[batch, channels, ...]` with `[filters, channels / groups, kernel...]`.

        A list of `pads` has the amounts before each spatial axis, and then those after.
        """
        window = self._window(filters.shape[2:], strides, pads, dilations)
        return self.apply("graph.conv", filters, window, groups)

    def max_pool(
        self, kernel: Sizes, strides: Sizes = 1, pads: Sizes = 0, dilations: Sizes = 1
    ) -> Tensor:
        """The greatest element of each window."""
        return self.apply("graph.max_pool", self._window(kernel, strides, pads, dilations))

    def windows(
        self, kernel: Sizes, strides: Sizes = 1, pads: Sizes = 0, dilations: Sizes = 1
    ) -> Tensor:
        """Every window, as `[batch, channels, places..., kernel...]`, after padding with zeros."""
        window = self._window(kernel, strides, pads, dilations)
        window.positions(self.shape)
        return self.pad(window.before, window.after).apply("graph.windows", window)

    def _window(self, kernel: Sizes, strides: Sizes, pads: Sizes, dilations: Sizes) -> Window:
        def each(sizes: Sizes, times: int = 1) -> Shape:
            return (sizes,) * (self.rank - 2) * times if isinstance(sizes, int) else tuple(sizes)

        return Window(each(kernel), each(strides), each(dilations), each(pads, 2))


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    """Join tensors along an axis."""
    require(tensors, "there is nothing to join")
    require(all(type(each) is Tensor for each in tensors), "only tensors can be joined")
    op = make("graph.concat", list(tensors), check_axis(axis, tensors[0].rank))
    return build(tensors[0].builder, op)
