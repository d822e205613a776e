"""RNN, GRU and LSTM, as a loop over the sequence."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from descant.dialects import flow
from descant.frontends.onnx.node import Node, Operators
from descant.frontends.onnx.operators import activations as named
from descant.frontends.onnx.operators.movement import cut
from descant.ir.tensor import Tensor, concat
from descant.support.arrays import INT64
from descant.support.errors import require

operators = Operators()

Activation = Callable[[Tensor], Tensor]

# Each with the defaults of the parameters that it takes: none, alpha, or alpha and beta.
_ACTIVATIONS: dict[str, tuple[Callable[..., Tensor], tuple[float, ...]]] = {
    "relu": (lambda _, x: x.relu(), ()),
    "tanh": (lambda _, x: x.tanh(), ()),
    "sigmoid": (lambda _, x: x.sigmoid(), ()),
    "affine": (lambda _, x, alpha, beta: x * alpha + beta, (1.0, 0.0)),
    "scaledtanh": (lambda _, x, alpha, beta: (x * beta).tanh() * alpha, (1.0, 1.0)),
    "leakyrelu": (named.leaky_relu, (0.01,)),
    "thresholdedrelu": (named.thresholded_relu, (1.0,)),
    "hardsigmoid": (named.hard_sigmoid, (0.2, 0.5)),
    "elu": (named.elu, (1.0,)),
    "softsign": (named.softsign, ()),
    "softplus": (named.softplus, ()),
}


@dataclass(frozen=True)
class _Direction:
    """The weights of one direction, as a cell uses them."""

    recurrent: Tensor
    """Transposed, to multiply the state from the right."""
    bias: Tensor
    functions: list[Activation]
    clip: Activation
    number: int

    def gates(self, x: Tensor, count: int) -> list[Tensor]:
        return cut(x, [x.shape[-1] // count] * count, -1)


Cell = Callable[[_Direction, Tensor, list[Tensor]], list[Tensor]]
"""Maps the input's contribution to the gates and the old states to the new states."""


def _activations(
    node: Node, names: Sequence[str], alphas: Sequence[float], betas: Sequence[float]
) -> Iterator[Activation]:
    given = iter(alphas), iter(betas)
    for name in names:
        require(name.lower() in _ACTIVATIONS, f"unknown activation {name!r}")
        function, defaults = _ACTIVATIONS[name.lower()]
        values = (next(each, default) for each, default in zip(given, defaults, strict=False))
        yield partial(function, node, **dict(zip(("alpha", "beta"), values, strict=False)))


Step = Callable[[list[Tensor], Tensor, Tensor | int], list[Tensor]]
"""Maps the old states, the input's contribution and the time to the new states and the output."""


def _step(
    cell: Callable[[Tensor, list[Tensor]], list[Tensor]],
    lengths: Tensor | None,
    states: list[Tensor],
    share: Tensor,
    time: Tensor | int,
) -> list[Tensor]:
    new = cell(share, states)
    if lengths is None:
        return [*new, new[0]]
    active = lengths.unsqueeze(1) > time
    output = active.select(new[0], 0)
    return [*(active.select(*pair) for pair in zip(new, states, strict=True)), output]


def _scanned(
    node: Node, step: Step, states: list[Tensor], shares: Tensor, backward: bool
) -> list[Tensor]:
    rows = [x.flip(0) if backward else x for x in (shares, node.arange(shares.shape[0]))]
    *states, seen = flow.scan(states, rows, lambda *x: step([*x[:-2]], x[-2], x[-1]))
    return [*states, (seen.flip(0) if backward else seen).unsqueeze(1)]


def _unrolled(
    node: Node, step: Step, states: list[Tensor], shares: Tensor, backward: bool
) -> list[Tensor]:
    seen: dict[int, Tensor] = {}
    for turn in node.unrolling.turns(steps := shares.shape[0]):
        time = steps - 1 - turn if backward else turn
        *states, seen[time] = step(states, shares[time], time)
    return [*states, concat([seen[time][None, None] for time in range(steps)], 0)]


def _layer(
    node: Node,
    cell: Cell,
    usual: list[str],
    inputs: Sequence[Tensor | None],
    initial: Sequence[Tensor | None],
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int = 0,
    layout: int = 0,
) -> tuple[Tensor, ...]:
    x, w, r, biases, lengths = inputs
    assert x is not None and w is not None and r is not None
    x = x.move_axis(0, 1) if layout else x
    (steps, batch, _), (count, width, size) = x.shape, r.shape
    require(
        direction in ("forward", "reverse", "bidirectional"), f"unknown direction {direction!r}"
    )
    require(count == 1 + (direction == "bidirectional"), f"the weights are not for {direction}")
    require(steps, "the sequence is empty")
    functions = list(
        _activations(node, activations or usual * count, activation_alpha, activation_beta)
    )
    biases = node.full((count, 2 * width), 0, x.dtype) if biases is None else biases
    zeros = node.full((count, batch, size), 0, x.dtype)
    firsts = [zeros if s is None else s.move_axis(0, 1) if layout else s for s in initial]

    outputs: list[Tensor] = []
    finals: list[list[Tensor]] = []
    for d in range(count):
        own = functions[d * len(usual) : (d + 1) * len(usual)]
        limit: Activation = (lambda t: t) if clip is None else lambda t: t.clip(-clip, clip)
        weights = _Direction(r[d].transpose(), biases[d, width:], own, limit, d)
        shares, states = x @ w[d].transpose() + biases[d, :width], [first[d] for first in firsts]
        run = _scanned if node.values.is_general else _unrolled
        step = partial(
            _step, partial(cell, weights), None if lengths is None else lengths.cast(INT64)
        )
        *states, seen = run(node, step, states, shares, bool(d or direction == "reverse"))
        outputs.append(seen)
        finals.append(states)
    every, last = concat(outputs, 1), zip(*finals, strict=True)
    ends = (concat([state.unsqueeze(layout) for state in each], layout) for each in last)
    return every.move_axis(2, 0) if layout else every, *ends


def _padded(inputs: Sequence[Tensor | None], count: int) -> list[Tensor | None]:
    return [*inputs, *[None] * (count - len(inputs))]


@operators.define("RNN")
def rnn(node: Node, *inputs: Tensor | None, **options: Any) -> tuple[Tensor, ...]:
    def cell(own: _Direction, share: Tensor, states: list[Tensor]) -> list[Tensor]:
        return [own.functions[0](own.clip(share + states[0] @ own.recurrent + own.bias))]

    given = _padded(inputs, 6)
    return _layer(node, cell, ["Tanh"], given[:5], given[5:], **options)


@operators.define("GRU")
def gru(
    node: Node, *inputs: Tensor | None, linear_before_reset: int = 0, **options: Any
) -> tuple[Tensor, ...]:
    def cell(own: _Direction, share: Tensor, states: list[Tensor]) -> list[Tensor]:
        (f, g), (h,) = own.functions, states
        x, r, b = (own.gates(each, 3) for each in (share, own.recurrent, own.bias))
        keep, reset = (f(own.clip(x[n] + h @ r[n] + b[n])) for n in range(2))
        past = reset * (h @ r[2] + b[2]) if linear_before_reset else (reset * h) @ r[2] + b[2]
        return [(1 - keep) * g(own.clip(x[2] + past)) + keep * h]

    given = _padded(inputs, 6)
    return _layer(node, cell, ["Sigmoid", "Tanh"], given[:5], given[5:], **options)


@operators.define("LSTM")
def lstm(
    node: Node, *inputs: Tensor | None, input_forget: int = 0, **options: Any
) -> tuple[Tensor, ...]:
    *given, peepholes = _padded(inputs, 8)

    def cell(own: _Direction, share: Tensor, states: list[Tensor]) -> list[Tensor]:
        (f, g, last), (h, c) = own.functions, states
        sums = own.gates(share + h @ own.recurrent + own.bias, 4)

        def gate(n: int, seen: Tensor) -> Tensor:
            peeps = None if peepholes is None else own.gates(peepholes[own.number], 3)[n]
            return f(own.clip(sums[n] if peeps is None else sums[n] + peeps * seen))

        admit = gate(0, c)
        c = (1 - admit if input_forget else gate(2, c)) * c + admit * g(own.clip(sums[3]))
        return [gate(1, c) * last(c), c]

    return _layer(node, cell, ["Sigmoid", "Tanh", "Tanh"], given[:5], given[5:], **options)
