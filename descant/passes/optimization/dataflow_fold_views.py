"""Fold transposes, slices and reshapes into the subscripts of the ops that read them."""

from xdsl.ir.affine import AffineDimExpr, AffineExpr

from descant.dialects.cpu.points import loop_point, subscripts_at, weighted_sum
from descant.dialects.cpu.schedule import dense_strides
from descant.dialects.dataflow import MapOp, ReduceOp, ReshapeOp, WriteOp
from descant.ir.builder import Builder, Replacement
from descant.ir.indexed_op import IndexedOp
from descant.ir.sizes import any_open, at_most, below, is_open
from descant.ir.subscripts import LinearForm, Read, linear_form
from descant.ir.types import shape_of, size_of
from descant.passes.rewriting.patterns import make_pass, pattern
from descant.support.arrays import Shape


def _times(number: int, stride: int) -> int:
    """How many whole strides a number has, toward zero. With open sizes that must be exact."""
    if not any_open((number, stride)):
        return abs(number) // stride * (1 if number > 0 else -1)
    return quotient if not is_open(quotient := number // stride) else 0


def _split(flat: LinearForm, shape: Shape, domain: Shape) -> list[AffineExpr] | None:
    """The subscripts of a row-major position, unless an index runs across several axes."""
    subscripts: list[AffineExpr] = []
    offset, factors = flat.offset, dict(flat.factors)
    for size, stride in zip(shape, dense_strides(shape), strict=True):
        start = _times(offset, stride) if is_open(stride) else offset // stride
        offset -= start * stride
        subscript, low, high = AffineExpr.constant(start), start, start
        for index, factor in factors.items():
            if step := _times(factor, stride):
                factors[index] -= step * stride
                subscript = AffineDimExpr(index) * step + subscript
                reach = step * (domain[index] - 1)
                low, high = (low + reach, high) if step < 0 else (low, high + reach)
        if not (at_most(0, low) and below(high, size)):
            return None
        subscripts.append(subscript)
    return None if offset or any(factors.values()) else subscripts


def _through_reshape(read: Read, domain: Shape) -> Read | None:
    op = read.tensor.owner
    if not isinstance(op, ReshapeOp) or not read.is_affine or 0 in (*domain, *op.shape):
        return None
    if size_of(op.input) != size_of(op.result) or not all(map(linear_form, read.affine_subscripts)):
        return None
    forms = subscripts_at(read, loop_point(domain))
    flat = weighted_sum(0, [*zip(forms, dense_strides(op.shape), strict=True)])
    subscripts = _split(flat, shape_of(op.input), domain)
    return None if subscripts is None else Read(op.input, (*subscripts,))


def _direct(op: IndexedOp, read: Read) -> Read:
    inner = (_direct(op, each) if isinstance(each, Read) else each for each in read.subscripts)
    read = Read(read.tensor, (*inner,))
    while True:
        source = read.tensor.owner
        # A gather that is read many times, as by a matmul, is worth its buffer.
        is_gather = isinstance(source, MapOp) and len(source.operands) > 1 and not source.function
        further = read if is_gather else op.read_through_copies(read)
        if (further := _through_reshape(further, op.domain) or further) is read:
            return read
        read = further


@pattern
def read_directly(op: MapOp | ReduceOp | WriteOp, builder: Builder) -> Replacement:
    reads, kept = op.reads, isinstance(op, WriteOp)
    direct = reads[:kept] + [_direct(op, read) for read in reads[kept:]]
    return None if direct == reads else op.with_reads(direct)


@pattern
def drop_needless(op: MapOp | WriteOp | ReshapeOp, builder: Builder) -> Replacement:
    if (same := op.simplify()) is not None and same.type == op.result.type:
        return same
    return op.canonicalize(builder) if isinstance(op, ReshapeOp) else None


@pattern
def copy_instead_of_reshape(op: ReshapeOp, builder: Builder) -> Replacement:
    """A result that only gains or loses axes of size 1 can then be fused, and laid out freely."""
    if [n for n in shape_of(op.input) if n != 1] != [n for n in op.shape if n != 1]:
        return None
    read = _through_reshape(Read.whole(op.result), op.shape)
    return read and MapOp(op.shape, None, [read])


DataflowFoldViews = make_pass(
    "dataflow-fold-views", drop_needless, copy_instead_of_reshape, read_directly
)
