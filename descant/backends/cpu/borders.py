"""Padding is a fill followed by a write, so the fill need only cover the border."""

from collections.abc import Iterator

from descant.backends.cpu.expression import Expression, literal_of
from descant.backends.cpu.kernel import Kernel
from descant.backends.cpu.loops import Loops
from descant.dialects.cpu.kernel import KernelOp
from descant.dialects.cpu.points import loop_point, subscripts_at
from descant.dialects.dataflow import MapOp, WriteOp
from descant.ir.sizes import is_open

Box = tuple[tuple[int, int], ...]
"""Along each axis, a start and a length."""


def overwritten(fill: KernelOp) -> Box | None:
    """If the kernel fills a buffer with one number, the part that the next write replaces."""
    root = fill.root
    if not isinstance(root, MapOp) or root.function or literal_of(root.operands[0]) is None:
        return None
    uses = [use for use in fill.results[0].uses if not isinstance(use.operation, KernelOp)]
    if len(uses) != 1 or not isinstance(write := uses[0].operation, WriteOp) or uses[0].index:
        return None
    if write.combine or not write.reads[0].is_affine or 0 in write.domain:
        return None
    forms = subscripts_at(write.reads[0], loop_point(write.domain))
    steps = [pair for form in forms for pair in form.factors]
    if (
        len(dict(steps)) != len(steps)
        or any(step != 1 for _, step in steps)
        or any(len(form.factors) > 1 for form in forms)
    ):
        return None
    counts = (write.domain[form.factors[0][0]] if form.factors else 1 for form in forms)
    hole = tuple((form.offset, count) for form, count in zip(forms, counts, strict=True))
    sides = zip(hole, root.shape, strict=True)
    widths = (x for (start, count), size in sides for x in (start, size - start - count))
    return hole if all(not is_open(width) and width >= 0 for width in widths) else None


def _around(hole: Box, shape: tuple[int, ...], axes: list[int]) -> Iterator[Box]:
    box = [(0, size) for size in shape]
    for axis in axes:
        start, stop = hole[axis][0], hole[axis][0] + hole[axis][1]
        for part in (0, start), (stop, shape[axis] - stop):
            if part[1]:
                yield (*box[:axis], part, *box[axis + 1 :])
        box[axis] = hole[axis]


def emit_border(k: Kernel, root: MapOp, hole: Box) -> None:
    for box in _around(hole, root.shape, Expression(root).order):
        side = Expression(root)
        side.extents, side.is_parallel, target = [n for _, n in box], False, side.destination
        target.offset += sum(box[n][0] * stride for n, stride in target.strides.items())
        side.merge_loops()
        Loops(k, side).emit()
