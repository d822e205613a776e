"""The templates that PolyMath ships, with its formulas."""

from typing import Any

from descant.frontends.dsl import functions
from descant.frontends.dsl.declarations import Template, index, temp
from descant.frontends.dsl.node import Node


def indices_of(*sizes: Any) -> list[index]:
    return [index(0, size - 1) for size in sizes]


class conv_bias(Template):
    """A 2-D convolution of `data[n, c, h, w]`. `stride` and `pad` may be pairs."""

    def define_graph(  # pyright: ignore[reportIncompatibleMethodOverride]
        self, data: Node, w: Node, bias: Node, out: Node, stride: Any = 1, pad: Any = 0
    ) -> None:
        if len(data.shape) != 4 or len(w.shape) != 4:
            raise self.fault("conv_bias takes data[n, c, h, w] and w[filters, c, kh, kw]")
        (step_y, step_x), (pad_y, pad_x) = (
            given if isinstance(given, list | tuple) else (given, given) for given in (stride, pad)
        )
        batch, channels, height, width = data.shape
        filters, _, kernel_height, kernel_width = w.shape

        padded = temp("padded", shape=(batch, channels, height + 2 * pad_y, width + 2 * pad_x))
        b, k, row, column = indices_of(*data.shape)
        padded[b, k, row + pad_y, column + pad_x] = data[b, k, row, column]

        out_height = (padded.shape[2] - kernel_height) // step_y + 1
        out_width = (padded.shape[3] - kernel_width) // step_x + 1
        if not out.has_shape:
            out.set_shape((batch, filters, out_height, out_width))
        c, y, x, dy, dx = indices_of(filters, out_height, out_width, kernel_height, kernel_width)
        product = padded[b, k, dy + step_y * y, dx + step_x * x] * w[c, k, dy, dx]
        out[b, c, y, x] = functions.sum([k, dy, dx], product) + bias[c]


class _GradientStep(Template):
    def error(self, h: Node, y: Node) -> Node:
        raise NotImplementedError

    def define_graph(self, x: Node, w: Node, y: Node, mu: Any, m: Any) -> None:  # pyright: ignore[reportIncompatibleMethodOverride]
        i = index(0, m - 1, name="i")
        h = functions.sum([i], x[i] * w[i], name="h")
        w[i] = w[i] - mu * (self.error(h, y) * x[i])


class linear_regressor_train(_GradientStep):
    """Takes `(x, w, y, mu, m)`."""

    def error(self, h: Node, y: Node) -> Node:
        return h - y


class logistic_regressor_train(_GradientStep):
    """Takes `(x, w, y, mu, m)`."""

    def error(self, h: Node, y: Node) -> Node:
        return functions.sigmoid(h) - y


class svm_classifier_train(_GradientStep):
    """Takes `(x, w, y, mu, m)`, and steps where the hinge loss has a slope: when y * h < 1."""

    def error(self, h: Node, y: Node) -> Node:
        return (y * h < 1) * (0 - y)
