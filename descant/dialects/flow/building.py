"""Building branches and loops from Python functions on tensors, which may use any outer tensor."""

from collections.abc import Callable, Sequence

from xdsl.ir import Attribute, Block, Operation, SSAValue

from descant.dialects.flow.ops import FlowOp, IfOp, ScanOp, WhileOp, YieldOp, yielded
from descant.ir.builder import Builder
from descant.ir.effects import erase_dead_ops
from descant.ir.interfaces import Sizing
from descant.ir.sizes import NeedsFixedSizes, may_equal, symbols_in
from descant.ir.tensor import Tensor, check_sizes
from descant.ir.types import shape_of, shaped, type_of
from descant.support.arrays import show_shape

Body = Callable[..., Sequence[Tensor]]


def _traced(builder: Builder, types: Sequence[Attribute], body: Body) -> Block:
    block = Block(arg_types=types)
    with builder.nested() as ops:
        results = body(*(Tensor(builder, argument) for argument in block.args))
        local = {name for op in ops if isinstance(op, Sizing) for name in op.defined_symbols()}
        if any(local & symbols_in(x.shape) for x in results):
            raise NeedsFixedSizes("the shape of a result depends on the data in its body")
        block.add_ops([*ops, YieldOp([x.value for x in results])])
    erase_dead_ops(block)
    return block


def _capture(*blocks: Block) -> list[SSAValue]:
    """Give the blocks an argument for each outer value that any of them uses."""
    read = (x for block in blocks for op in block.ops for x in op.operands)
    outer = [*dict.fromkeys(x for x in read if _block_of(x) not in blocks)]
    for block in blocks:
        inner = {x: block.insert_arg(x.type, len(block.args)) for x in outer}
        for op in block.ops:
            op.operands = [inner.get(x, x) for x in op.operands]
    return outer


def _block_of(value: SSAValue) -> Block | None:
    return value.owner.parent if isinstance(value.owner, Operation) else value.owner


def _like(x: Tensor, model: Tensor | SSAValue, what: str) -> Tensor:
    """The tensor in the model's type. Open sizes that are spelt otherwise get a check."""
    value = model.value if isinstance(model, Tensor) else model
    shape = shape_of(value)
    is_alike = len(shape) == x.rank and all(map(may_equal, shape, x.shape))
    if not is_alike or type_of(value).element_type != type_of(x.value).element_type:
        raise NeedsFixedSizes(
            f"{what}: {show_shape(shape)}, and then {show_shape(x.shape)} {x.dtype}"
        )
    for pair in zip(shape, x.shape, strict=True):
        check_sizes(x.builder, "equal", *pair)
    return x.apply("graph.reshape", shape) if shape != x.shape else x


def _results(builder: Builder, op: FlowOp) -> list[Tensor]:
    return [Tensor(builder, result) for result in builder.insert(op).results]


def branch(condition: Tensor, then: Body, otherwise: Body) -> list[Tensor]:
    builder = condition.builder
    first = _traced(builder, (), then)

    def alike() -> list[Tensor]:
        pairs = zip(otherwise(), yielded(first), strict=True)
        return [_like(*pair, "its branches differ in shape or type") for pair in pairs]

    try:
        second = _traced(builder, (), alike)
    except BaseException:
        first.drop_all_references()
        raise
    return _results(builder, IfOp([condition.value, *_capture(first, second)], [first, second]))


def _keeping_types(states: Sequence[Tensor], body: Body) -> Body:
    def checked(*arguments: Tensor) -> list[Tensor]:
        made = body(*arguments)
        pairs = zip(made, states, strict=False)
        return [
            *(_like(*x, "a state changes its shape or type") for x in pairs),
            *made[len(states) :],
        ]

    return checked


def repeat(states: Sequence[Tensor], body: Body) -> list[Tensor]:
    """Apply `body` to the states for as long as the first is true."""
    builder, values = states[0].builder, [x.value for x in states]
    block = _traced(builder, [x.type for x in values], _keeping_types(states, body))
    return _results(builder, WhileOp([*values, *_capture(block)], [block]))


def scan(states: Sequence[Tensor], sequences: Sequence[Tensor], body: Body) -> list[Tensor]:
    """`body(*states, *rows)` returns the next states, and then a row of each further result."""
    builder, turns = sequences[0].builder, sequences[0].shape[0]
    for x in sequences:
        check_sizes(builder, "equal", turns, x.shape[0])
    sequences = [x if x.shape[0] == turns else x.reshape([turns, *x.shape[1:]]) for x in sequences]
    rows = (shaped(type_of(x.value).element_type, x.shape[1:]) for x in sequences)
    block = _traced(builder, [*(x.value.type for x in states), *rows], _keeping_types(states, body))
    # One sequence has to stay, since it gives the number of turns.
    for n, row in reversed([*enumerate(block.args[len(states) :])]):
        if row.first_use is None and len(sequences) > 1:
            block.erase_arg(row)
            del sequences[n]
    inputs = [*(x.value for x in (*states, *sequences)), *_capture(block)]
    return _results(builder, ScanOp(inputs, [block], states=len(states), sequences=len(sequences)))


def inline(builder: Builder, body: Block, arguments: Sequence[Tensor]) -> list[Tensor]:
    """Add a copy of a body's ops, on these arguments, and return what it yields."""
    values: dict[SSAValue, SSAValue] = dict(
        zip(body.args, (x.value for x in arguments), strict=True)
    )
    for op in [*body.ops][:-1]:
        builder.insert(op.clone(values)).location = op.location
    return [Tensor(builder, values[x]) for x in yielded(body)]
