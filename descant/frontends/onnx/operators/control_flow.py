"""Branches and loops, which become regions where they can, and sequences and optionals."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import count
from typing import Any

from onnx import NodeProto, TensorProto

from descant.dialects import flow
from descant.frontends.onnx.node import Node, Operators, Subgraph, Value
from descant.frontends.onnx.operators.movement import cut
from descant.frontends.onnx.protos import to_array
from descant.frontends.onnx.unrolling import check_extent
from descant.ir.sizes import NeedsFixedSizes, below, may_equal
from descant.ir.tensor import Tensor, concat, iota
from descant.ir.types import check_axis
from descant.support.arrays import INT64
from descant.support.errors import DescantError, require
from descant.support.files import MAX_OPS

operators = Operators()

_MOST_OPEN_TURNS = 10_000
_MOST_COUNTED_TURNS = 1 << 27
"""The most iterations of a counted loop, whose iteration numbers are held in a tensor."""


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
    if not node.values.can_compute(condition.value):
        # A symbol cannot leave the body that defines it, and would keep that from being compiled.
        new_symbol = None if node.builder.is_nested else node.new_symbol
        bodies = then_branch.as_region, else_branch.as_region
        return tuple(flow.branch(condition.reshape([]), *bodies, new_symbol=new_symbol))
    node.unrolling.branch()
    return tuple(then_branch() if node.number(condition) else else_branch())


def _stays_true(node: Node, body: Subgraph) -> bool:
    """Whether a loop's body never ends it, as that of a `for` does not."""
    makers = {name: each for each in body.graph.node for name in each.output}
    name, carried = body.graph.output[0].name, [value.name for value in body.graph.input]
    while (maker := makers.pop(name, None)) is not None:
        if maker.op_type == "Constant" and maker.attribute[0].t.data_type == TensorProto.BOOL:
            return bool(to_array(maker.attribute[0].t, None).all())
        if maker.op_type != "Identity" and not _casts_to_bool(maker):
            return False
        name = maker.input[0]
    if name in carried:
        return name == carried[1]
    outer = body.outer.get(name)
    return outer is not None and not node.unrolling.varies(outer) and _is_true(node, outer)


def _is_true(node: Node, value: Value) -> bool:
    return node.values.can_compute(_tensor(value).value) and node.number(_tensor(value))


def _casts_to_bool(maker: NodeProto) -> bool:
    return maker.op_type == "Cast" and any(each.i == TensorProto.BOOL for each in maker.attribute)


def _open_steps(limit: int | None, goes_on: Callable[[], bool]) -> Iterator[int]:
    """The iteration numbers of a loop whose end is known only by evaluating its condition."""
    is_bounded = limit is not None and limit <= MAX_OPS
    for step in count() if limit is None else range(limit):
        if not goes_on():
            return
        require(
            is_bounded or step < _MOST_OPEN_TURNS,
            f"it takes over {_MOST_OPEN_TURNS:,} turns, the limit for a loop with no count",
        )
        yield step


def _loop_as_region(
    node: Node, most: Value, going: Value, initial: Sequence[Tensor], body: Subgraph
) -> list[Tensor]:
    condition = node.constant(True) if going is None else _tensor(going)
    limit = None if most is None else _tensor(most).cast(INT64).reshape([])
    if going is None or (_is_true(node, going) and _stays_true(node, body)):
        if limit is None:
            raise DescantError("it never ends")
        (turns,) = node.sizes(limit.maximum(0))
        require(
            not below(_MOST_COUNTED_TURNS, turns), f"it takes over {_MOST_COUNTED_TURNS:,} turns"
        )

        def counted_turn(*arguments: Tensor) -> list[Tensor]:
            with node.random.in_turn(arguments[-1]):
                return body.as_region(arguments[-1], condition, *arguments[:-1])[1:]

        return flow.scan(initial, [iota(node.builder, turns)], counted_turn)
    if any(node.outputs[len(initial) :]):
        raise NeedsFixedSizes("it collects a result in each turn, and ends on a condition")

    def goes_on(wish: Tensor, turn: Tensor) -> Tensor:
        return wish.reshape([]) if limit is None else wish.reshape([]) & (turn < limit)

    def turn(going: Tensor, number: Tensor, *states: Tensor) -> list[Tensor]:
        with node.random.in_turn(number):
            wish, *made = body.as_region(number, going.reshape(condition.shape), *states)
        return [goes_on(wish, number + 1), number + 1, *made[: len(initial)]]

    zero = node.constant(0)
    return flow.repeat([goes_on(condition, zero), zero, *initial], turn)[2:]


@operators.define("Loop", tensors_only=False)
def loop(
    node: Node, most: Value, going: Value, *initial: Value, body: Subgraph
) -> tuple[Value, ...]:
    if node.values.is_general and all(isinstance(x, Tensor) for x in initial):
        try:
            return tuple(_loop_as_region(node, most, going, [*map(_tensor, initial)], body))
        except NeedsFixedSizes:
            if not all(
                node.values.can_compute(_tensor(x).value) for x in (most, going) if x is not None
            ):
                raise
    limit = None if most is None else int(node.number(_tensor(most)))
    states, condition = list(initial), node.constant(True) if going is None else going
    collected: list[list[Value]] = [[] for _ in node.outputs[len(initial) :]]

    def goes_on() -> bool:
        return node.number(_tensor(condition))

    is_counted = going is None or (limit != 0 and goes_on() and _stays_true(node, body))
    if not is_counted or node.unrolling.varies(most, going):
        node.unrolling.branch()
    require(limit is not None or not is_counted, "it never ends")
    for step in node.unrolling.turns(limit or 0) if is_counted else _open_steps(limit, goes_on):
        with node.random.in_turn(step):
            condition, *results = body(node.constant(step), condition, *states)
        states = results[: len(initial)]
        for series, value in zip(collected, results[len(initial) :], strict=False):
            series.append(value)
    if collected and not collected[0]:
        # With no iteration, only the body can tell the shape of what would be collected.
        unused = body(node.constant(0), condition, *states)[1 + len(initial) :]
        return *states, *(_tensor(value)[None][:0] for value in unused)
    return *states, *(_stack(series, 0) for series in collected)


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
    carried = len(inputs) - num_scan_inputs
    states: list[Value] = list(inputs[:carried])
    lines: list[Tensor] = []
    for n, x in enumerate(inputs[carried:]):
        line = x.move_axis(scan_input_axes[n] if scan_input_axes else 0, 0)
        lines.append(line.flip(0) if scan_input_directions and scan_input_directions[n] else line)
    require(
        all(may_equal(x.shape[0], lines[0].shape[0]) for x in lines), "its inputs differ in length"
    )

    def arranged(n: int, stack: Tensor) -> Tensor:
        stack = stack.flip(0) if scan_output_directions and scan_output_directions[n] else stack
        return stack.move_axis(0, scan_output_axes[n] if scan_output_axes else 0)

    def turn(*arguments: Tensor) -> list[Tensor]:
        with node.random.in_turn(arguments[-1]):
            return body.as_region(*arguments[:-1])

    if node.values.is_general:
        with suppress(NeedsFixedSizes):
            made = flow.scan(inputs[:carried], [*lines, node.arange(lines[0].shape[0])], turn)
            return *made[:carried], *(arranged(*each) for each in enumerate(made[carried:]))
    steps: list[list[Value]] = []
    for step in node.unrolling.turns(lines[0].shape[0]):
        with node.random.in_turn(step):
            results = body(*states, *(line[step] for line in lines))
        states = results[:carried]
        steps.append(results[carried:])
    for n in range(len(node.outputs) - carried):
        order = -1 if scan_output_directions and scan_output_directions[n] else 1
        axis = scan_output_axes[n] if scan_output_axes else 0
        states.append(_stack([results[n] for results in steps[::order]], axis))
    return tuple(states)


@operators.define("Scan")
def scan_of_any_opset(node: Node, *inputs: Any, **options: Any) -> tuple[Value, ...]:
    """In opset 8 every tensor has a batch, whose samples are scanned one after another."""
    if node.opset >= 9:
        return scan(node, *inputs, **options)
    lengths, *batched = inputs
    require(lengths is None, "its sequence_lens of opset 8 are not supported")
    options["scan_input_directions"] = options.pop("directions", ())
    samples = node.unrolling.turns(batched[0].shape[0])
    made = [scan(node, *(x[n] for x in batched), **options) for n in samples]
    return tuple(_stack(each, 0) for each in zip(*made, strict=True))


@operators.define("SequenceMap", tensors_only=False)
def sequence_map(node: Node, *inputs: Any, body: Subgraph) -> tuple[Value, ...]:
    turns = node.unrolling.turns(len(inputs[0]))
    made = [body(*(x[n] if isinstance(x, list) else x for x in inputs)) for n in turns]
    return tuple([each[n] for each in made] for n in range(len(body.graph.output)))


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
