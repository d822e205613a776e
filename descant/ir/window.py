"""How a convolution's or a pooling's window moves over the spatial axes of a tensor."""

from dataclasses import dataclass

from descant.ir.sizes import at_most, below, larger
from descant.ir.subscripts import Subscripts
from descant.support.arrays import Shape, show_shape
from descant.support.errors import counted, require


@dataclass(frozen=True)
class Window:
    """How a kernel moves. `pads` has the amounts before each spatial axis, then those after."""

    kernel: Shape
    strides: Shape
    dilations: Shape
    pads: Shape

    @property
    def before(self) -> Shape:
        return (0, 0, *self.pads[: len(self.kernel)])

    @property
    def after(self) -> Shape:
        return (0, 0, *self.pads[len(self.kernel) :])

    def padded(self, shape: Shape) -> Shape:
        return tuple(map(sum, zip(shape, self.before, self.after, strict=True)))

    def positions(self, shape: Shape) -> Shape:
        """How many places the window takes along each spatial axis of a tensor."""
        rank = len(self.kernel)
        require(
            len(shape) - 2 == len(self.strides) == len(self.dilations) == rank
            and len(self.pads) == 2 * rank,
            f"a window of {counted(rank, 'axis', 'axes')} does not suit {show_shape(shape)}, "
            "or its lists differ",
        )
        require(
            not any(at_most(x, 0) for x in self.kernel + self.strides + self.dilations)
            and not any(below(pad, 0) for pad in self.pads),
            "sizes, strides and dilations must be positive, and pads not negative",
        )
        axes = zip(self.padded(shape)[2:], self.kernel, self.strides, self.dilations, strict=True)
        counts = tuple((n - (size - 1) * gap - 1) // stride + 1 for n, size, stride, gap in axes)
        require(
            not any(below(count, 0) for count in counts),
            f"the window is larger than {show_shape(shape)}",
        )
        return counts

    def subscripts(self, places: Subscripts, offsets: Subscripts) -> Subscripts:
        axes = zip(places, offsets, self.strides, self.dilations, strict=True)
        return tuple(place * stride + offset * gap for place, offset, stride, gap in axes)


def spread_size(count: int, gap: int) -> int:
    """The length of an axis once a gap is put between each two of its elements."""
    return count + larger(count - 1, 0) * gap
