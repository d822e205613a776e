"""A kernel's fused ops as one expression over its loops, with each read as an address."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from xdsl.ir import SSAValue

from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.kernel import strides_of
from descant.dialects.cpu.points import (
    Point,
    loop_point,
    loops_of,
    subscripts_at,
    weighted_sum,
)
from descant.dialects.dataflow import ReduceOp, TermOp, WriteOp
from descant.ir.constants import ConstantBase
from descant.ir.indexed_op import IndexedOp
from descant.ir.op import TensorOp
from descant.ir.sizes import estimate
from descant.ir.subscripts import LinearForm, Read
from descant.ir.types import shape_of, storage_of
from descant.support.arrays import INT32, Array, DType, Shape, without_repeats


def constant_array(op: ConstantBase) -> Array:
    """The array as kernels read it. It is copied only if a stride is not whole elements."""
    array = op.value.array
    return array.copy() if any(stride % array.itemsize for stride in array.strides) else array


def literal_of(tensor: SSAValue) -> Array | None:
    """The value of a splat constant, which is compiled in as an immediate."""
    if not isinstance(tensor.owner, ConstantBase):
        return None
    return one if (one := without_repeats(tensor.owner.value.array)).size == 1 else None


def holds_words(tensor: SSAValue) -> bool:
    """Whether it is a constant of 32-bit integers that would fit in 16 bits."""
    if not isinstance(op := tensor.owner, ConstantBase) or op.dtype != INT32:
        return False
    array = without_repeats(op.value.array)
    return bool(array.min(initial=0) >= -(2**15) and array.max(initial=0) < 2**15)


def element_strides(tensor: SSAValue) -> Shape:
    if isinstance(tensor.owner, ConstantBase):
        array = constant_array(tensor.owner)
        return tuple(stride // array.itemsize for stride in array.strides)
    return strides_of(tensor)


@dataclass(eq=False)
class Scalar:
    """A number that a kernel computes at each point of its loops: a node of its expression."""

    dtype: DType
    operands: list[Scalar]

    @cached_property
    def loops(self) -> frozenset[int]:
        """The loops whose indices it depends on."""
        return frozenset[int]().union(*(operand.loops for operand in self.operands))

    def walk(self, seen: set[Scalar] | None = None) -> Iterator[Scalar]:
        seen = set() if seen is None else seen
        if self not in seen:
            seen.add(self)
            for operand in self.operands:
                yield from operand.walk(seen)
            yield self


@dataclass(eq=False)
class Literal(Scalar):
    value: Array


@dataclass(eq=False)
class Access(Scalar):
    """An element of a buffer. The operands are the subscripts that come from data."""

    op: TensorOp
    tensor: SSAValue
    offset: int
    strides: dict[int, int]
    axes: list[tuple[int, int]]
    """The size and the stride of the axis that each operand is a subscript of."""

    @cached_property
    def loops(self) -> frozenset[int]:
        return frozenset(self.strides).union(*(operand.loops for operand in self.operands))

    @property
    def fits_word(self) -> bool:
        return holds_words(self.tensor)


@dataclass(eq=False)
class Apply(Scalar):
    op: TensorOp
    function: str
    is_rounded: bool
    """Whether the result is rounded to `dtype`. The terms of a reduction are not."""


@dataclass(eq=False)
class Reduce(Scalar):
    combiner: str
    over: list[int]

    @cached_property
    def loops(self) -> frozenset[int]:
        return self.operands[0].loops.difference(self.over)


@dataclass(eq=False)
class Product(Scalar):
    """An element of a contraction, which the tiles have computed."""

    op: ContractOp
    point: Point

    @cached_property
    def loops(self) -> frozenset[int]:
        return frozenset(loops_of(self.point[: len(self.op.shape)]))


def are_contiguous(accesses: list[dict[int, int]], outer: int, inner: int, size: int) -> bool:
    """Whether, by each access's strides, a step of `outer` equals `size` steps of `inner`."""
    return all(x.get(outer, 0) == x.get(inner, 0) * size for x in accesses)


@dataclass
class Expression:
    """`destination = value`, or combined with it, at each point of the loops in `order`."""

    root: IndexedOp
    extents: list[int] = field(init=False)

    def __post_init__(self) -> None:
        root = self.root
        shape = root.domain if isinstance(root, WriteOp) else root.shape
        self.extents, point = list(shape), loop_point(shape)
        self.order = [n for n, size in enumerate(shape) if size != 1]
        self.row: int | None = None
        """The last loop, if fused reductions run along it too, as in a softmax."""
        self._last = len(shape) - 1
        self._nodes: dict[tuple[SSAValue, Point], Scalar] = {}
        if isinstance(root, WriteOp):
            written, source = root.reads
            self.destination = self.access(root, Read(root.result, written.subscripts), point)
            self.value, self.combiner = self._read(root, source, point), root.combine
            self.is_parallel = root.writes_each_once()
        else:
            self.destination = self.access(root, Read.whole(root.result), point)
            self.value, self.combiner, self.is_parallel = self._computed(root, point), None, True
        if self.is_parallel:
            strides = self.destination.strides
            self.order.sort(key=lambda n: (n == self.row, -estimate(abs(strides.get(n, 0)))))

    def access(self, op: TensorOp, read: Read, point: Point) -> Access:
        axes = [
            *zip(read.subscripts, shape_of(read.tensor), element_strides(read.tensor), strict=True)
        ]
        direct = [stride for each, _, stride in axes if not isinstance(each, Read)]
        flat = weighted_sum(0, [*zip(subscripts_at(read, point), direct, strict=True)])
        inner = [self._read(op, each, point) for each in read.subscripts if isinstance(each, Read)]
        sizes = [(size, stride) for each, size, stride in axes if isinstance(each, Read)]
        return Access(
            storage_of(read.tensor), inner, op, read.tensor, flat.offset, dict(flat.factors), sizes
        )

    def _read(self, op: TensorOp, read: Read, point: Point) -> Scalar:
        source = read.tensor.owner
        if not read.is_affine:
            return self.access(op, read, point)
        key = read.tensor, subscripts_at(read, point)
        if key not in self._nodes:
            if isinstance(source, IndexedOp) and source.parent is self.root.parent:
                self._nodes[key] = self._computed(source, key[1])
            elif (one := literal_of(read.tensor)) is not None:
                self._nodes[key] = Literal(one.dtype, [], one)
            else:
                self._nodes[key] = self.access(op, read, point)
        return self._nodes[key]

    def _computed(self, op: IndexedOp, point: Point) -> Scalar:
        over = op.domain[len(point) :]
        if isinstance(op, ReduceOp) and self._is_along_rows(op, point):
            self.row = self._last
            point += tuple(LinearForm(0, ((self._last, 1),) * (size != 1)) for size in over)
        else:
            point += loop_point(over, len(self.extents))
            self.extents += over
        if isinstance(op, ContractOp):
            return Product(op.dtype, [], op, point)
        assert isinstance(op, TermOp)
        operands = [self._read(op, read, point) for read in op.reads]
        if not isinstance(op, ReduceOp):
            return Apply(op.dtype, operands, op, op.function, True) if op.function else operands[0]
        term = (
            Apply(op.term_dtype, operands, op, op.function, False) if op.function else operands[0]
        )
        summed = [form.factors[0][0] for form in point[len(op.shape) :] if form.factors]
        return Reduce(op.dtype, [term], op.combiner.data, summed)

    def _is_along_rows(self, op: ReduceOp, point: Point) -> bool:
        return (
            self._last in self.order and self._last not in loops_of(point) and op is not self.root
        )

    def merge_loops(self) -> None:
        """Collapse two nested loops into one wherever all their accesses are contiguous."""
        nodes = [*self.value.walk(seen := set[Scalar]()), *self.destination.walk(seen)]
        accesses = [node.strides for node in nodes if isinstance(node, Access)]
        for nest in (self.order, *(node.over for node in nodes if isinstance(node, Reduce))):
            for outer, inner in [*pairwise(nest)]:
                size = self.extents[inner]
                if inner != self.row and are_contiguous(accesses, outer, inner, size):
                    self.extents[inner] *= self.extents[outer]
                    nest.remove(outer)
                    for strides in accesses:
                        strides.pop(outer, None)
