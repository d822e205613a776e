"""Branches, loops, sequences and optionals, all resolved at import."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from itertools import count, takewhile

import onnx

from descant.dialects.core.op import require
from descant.dialects.graph.base import check_axis
from descant.dialects.graph.tensor import Tensor, concat
from descant.frontends.onnx.node import Node, Operators, Subgraph, Value
from descant.frontends.onnx.operators.movement import cut
from descant.frontends.onnx.unrolling import check_extent
from descant.support.errors import DescantError
from descant.support.files import MAX_OPS

operators = Operators()

_MOST_OPEN_TURNS = 10_000
"""Of a loop that ends on a condition. Only running it tells whether it does."""


def _tensor(value: Value) -> Tensor:
    if not isinstance(value, Tensor):
        raise DescantError("it takes a tensor of numbers here")
    return value


def _stack(values: Sequence[Value], axis: int) -> Tensor:
    require(values, "it runs no iteration, so the shape of what it collects is unknown")
    return concat([_tensor(value).unsqueeze(axis) for value in values], axis)


@operators.define("If")
def if_(
    node: Node, condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph
) -> tuple[Value, ...]:
    return tuple(then_branch() if node.number(condition) else else_branch())


def _keeps_condition(body: onnx.GraphProto) -> bool:
    """Whether a loop's body gives the same condition in each turn, as that of a `for` does."""
    makers = {name: node for node in body.node for name in node.output}
    name = body.output[0].name
    while (maker := makers.pop(name, None)) is not None:
        if maker.op_type not in ("Identity", "Cast"):
            return maker.op_type == "Constant"
        name = maker.input[0]
    return all(name != carried.name for carried in (*body.input[:1], *body.input[2:]))


def _steps(
    node: Node, limit: int | None, goes_on: Callable[[], bool], is_counted: bool
) -> Iterator[int]:
    if is_counted and limit is not None and limit <= MAX_OPS:
        with closing(node.turns(limit)) as turns:
            yield from takewhile(lambda _: goes_on(), turns)
        return
    for step in takewhile(lambda step: (limit is None or step < limit) and goes_on(), count()):
        # The first turn tells whether a condition that never changes is true.
        if is_counted and step:
            require(limit is not None, "it never ends")
            check_extent(limit or 0)
        require(step < _MOST_OPEN_TURNS, f"it runs more than {_MOST_OPEN_TURNS:,} times")
        yield step


@operators.define("Loop", tensors_only=False)
def loop(
    node: Node, most: Value, going: Value, *initial: Value, body: Subgraph
) -> tuple[Value, ...]:
    limit = None if most is None else node.number(_tensor(most))
    states, condition = list(initial), node.constant(True) if going is None else going
    collected: list[list[Value]] = [[] for _ in node.outputs[len(initial) :]]

    def goes_on() -> bool:
        return going is None or node.number(_tensor(condition))

    for step in _steps(node, limit, goes_on, going is None or _keeps_condition(body.graph)):
        condition, *results = body(node.constant(step), condition, *states)
        states = results[: len(initial)]
        for series, value in zip(collected, results[len(initial) :], strict=False):
            series.append(value)
    if collected and not collected[0]:
        # With no iteration, only the body can tell the shape of what would be collected.
        unused = body(node.constant(0), condition, *states)[1 + len(initial) :]
        return *states, *(_tensor(value)[None][:0] for value in unused)
    return *states, *(_stack(series, 0) for series in collected)


@operators.define("Scan")
def scan(
    node: Node,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> tuple[Value, ...]:
    require(node.opset >= 9, "its form of opset 8 is not supported")
    carried = len(inputs) - num_scan_inputs
    states: list[Value] = list(inputs[:carried])
    lines: list[Tensor] = []
    for n, x in enumerate(inputs[carried:]):
        line = x.move_axis(scan_input_axes[n] if scan_input_axes else 0, 0)
        lines.append(line.flip(0) if scan_input_directions and scan_input_directions[n] else line)
    require(len({line.shape[0] for line in lines}) == 1, "its inputs differ in length")
    steps: list[list[Value]] = []
    for step in node.turns(lines[0].shape[0]):
        results = body(*states, *(line[step] for line in lines))
        states = results[:carried]
        steps.append(results[carried:])
    for n in range(len(node.outputs) - carried):
        order = -1 if scan_output_directions and scan_output_directions[n] else 1
        axis = scan_output_axes[n] if scan_output_axes else 0
        states.append(_stack([results[n] for results in steps[::order]], axis))
    return tuple(states)


@operators.define("SequenceConstruct", "SequenceEmpty")
def sequence_construct(node: Node, *inputs: Tensor, dtype: int = 1) -> list[Tensor]:
    return list(inputs)


@operators.define("SequenceLength", tensors_only=False)
def sequence_length(node: Node, sequence: list[Tensor]) -> Tensor:
    return node.constant(len(sequence))


@operators.define("SequenceAt", tensors_only=False)
def sequence_at(node: Node, sequence: list[Tensor], position: Tensor) -> Tensor:
    return sequence[node.number(position)]


@operators.define("SequenceInsert", tensors_only=False)
def sequence_insert(
    node: Node, sequence: list[Tensor], x: Tensor, position: Tensor | None = None
) -> list[Tensor]:
    at = len(sequence) if position is None else node.number(position)
    require(abs(at) <= len(sequence), f"there is no position {at}")
    return [*sequence[:at], x, *sequence[at:]]


@operators.define("SequenceErase", tensors_only=False)
def sequence_erase(
    node: Node, sequence: list[Tensor], position: Tensor | None = None
) -> list[Tensor]:
    rest = list(sequence)
    rest.pop(-1 if position is None else node.number(position))
    return rest


@operators.define("SplitToSequence")
def split_to_sequence(
    node: Node, x: Tensor, split: Tensor | None = None, *, axis: int = 0, keepdims: int = 1
) -> list[Tensor]:
    length = x.shape[check_axis(axis, x.rank)]
    if split is not None and split.rank:
        return cut(x, node.ints(split), axis)
    each = 1 if split is None else node.number(split)
    check_extent(len(starts := range(0, length, each)))
    parts = cut(x, [min(each, length - start) for start in starts], axis)
    return parts if keepdims or split is not None else [part.squeeze(axis) for part in parts]


@operators.define("ConcatFromSequence", tensors_only=False)
def concat_from_sequence(
    node: Node, sequence: list[Tensor], *, axis: int, new_axis: int = 0
) -> Tensor:
    return _stack(sequence, axis) if new_axis else concat(sequence, axis)


@operators.define("Optional", tensors_only=False)
def optional(node: Node, value: Value = None, *, type: object = None) -> Value:
    return value


@operators.define("OptionalHasElement", tensors_only=False)
def optional_has_element(node: Node, value: Value = None) -> Tensor:
    return node.constant(value is not None)


@operators.define("OptionalGetElement", tensors_only=False)
def optional_get_element(node: Node, value: Value) -> Value:
    require(value is not None, "the optional is empty")
    return value
