"""Building branches and loops from Python functions on tensors, which may use any outer tensor."""

from collections.abc import Callable, Sequence

from xdsl.ir import Attribute, Block, Operation, SSAValue

from descant.dialects.flow.ops import FlowOp, IfOp, ScanOp, WhileOp, YieldOp, yielded
from descant.ir.builder import Builder
from descant.ir.effects import erase_dead_ops
from descant.ir.interfaces import Sizing
from descant.ir.sizes import NeedsFixedSizes, at_most, may_equal, symbol, symbols_in
from descant.ir.tensor import Tensor, check_sizes, make, sizes_tensor
from descant.ir.types import dtype_of, shape_of, shaped, type_of
from descant.support.arrays import Shape, show_shape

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
    """`x` with the type of `model`. Open sizes that are not provably equal get a run-time check."""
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


def _chosen_shape(
    condition: Tensor, shapes: tuple[Shape, Shape], new_symbol: Callable[[], str]
) -> Shape:
    """The shape of a branch's result, with a new symbol for each size on which they differ."""

    def chosen(first: int, second: int) -> int:
        if first == second:
            return first
        sizes = (sizes_tensor(condition.builder, [size], ()) for size in (first, second))
        condition.builder.insert(make("size.bind", condition.select(*sizes), name := new_symbol()))
        return symbol(name)

    return tuple(map(chosen, *shapes))


def _reshape_results(builder: Builder, block: Block, shapes: Sequence[Shape]) -> None:
    *_, terminator = block.ops
    with builder.nested() as ops:
        pairs = zip((Tensor(builder, x) for x in terminator.operands), shapes, strict=True)
        results = [x if x.shape == shape else x.apply("graph.reshape", shape) for x, shape in pairs]
        block.insert_ops_before(ops, terminator)
    terminator.operands = [x.value for x in results]


def branch(
    condition: Tensor, then: Body, otherwise: Body, *, new_symbol: Callable[[], str] | None = None
) -> list[Tensor]:
    """Given a source of symbols, the results of the two bodies may differ in their sizes."""
    builder = condition.builder
    first = _traced(builder, (), then)

    def alike() -> list[Tensor]:
        pairs = zip(otherwise(), yielded(first), strict=True)
        return [
            x
            if new_symbol and (x.rank, x.dtype) == (len(shape_of(model)), dtype_of(model))
            else _like(x, model, "its branches differ in shape or type")
            for x, model in pairs
        ]

    try:
        second = _traced(builder, (), alike)
    except BaseException:
        first.drop_all_references()
        raise
    if new_symbol:
        pairs = zip(*(map(shape_of, yielded(block)) for block in (first, second)), strict=True)
        shapes = [_chosen_shape(condition, (a, b), new_symbol) for a, b in pairs]
        for block in first, second:
            _reshape_results(builder, block, shapes)
    return _results(builder, IfOp([condition.value, *_capture(first, second)], [first, second]))


def _next_state(new: Tensor, old: Tensor) -> Tensor:
    """Give `new` the type of `old`, refusing a size that grows, since its check must fail."""
    if any(a != b and at_most(a, b) for a, b in zip(old.shape, new.shape, strict=False)):
        raise NeedsFixedSizes(
            f"a state changes its shape: {show_shape(old.shape)}, and then {show_shape(new.shape)}"
        )
    return _like(new, old, "a state changes its shape or type")


def _keeping_types(states: Sequence[Tensor], body: Body) -> Body:
    def checked(*arguments: Tensor) -> list[Tensor]:
        made = body(*arguments)
        return [*map(_next_state, made, states), *made[len(states) :]]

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
