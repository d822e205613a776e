"""Putting each op of a parsed module after the ops whose results it uses."""

from collections.abc import Iterator
from itertools import pairwise

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, FuncOp, ReturnOp
from xdsl.ir import Block, Operation
from xdsl.traits import is_side_effect_free

from descant.ir.origin import describe
from descant.ir.verification import OpError
from descant.support.errors import DescantError
from descant.support.ordering import topologically_sorted


def put_in_order(module: ModuleOp) -> None:
    """Pure ops may be written in any order. For an op with effects, the order is its meaning."""
    pure_functions = _pure_functions(module)
    for block in list(module.walk_blocks()):
        _order_block(block, pure_functions)


def _is_pure(op: Operation, pure_functions: set[str]) -> bool:
    if isinstance(op, CallOp):
        return op.callee.string_value() in pure_functions
    return isinstance(op, ReturnOp) or is_side_effect_free(op)


def _pure_functions(module: ModuleOp) -> set[str]:
    """Those of the module that hold only pure ops and call nothing, as partitions do."""
    return {
        op.sym_name.data
        for op in module.ops
        if isinstance(op, FuncOp)
        and "sym_name" in op.properties
        and op.regions
        and op.regions[0].blocks
        and all(_is_pure(each, set()) for each in op.regions[0].walk())
    }


def _order_block(block: Block, pure_functions: set[str]) -> None:
    ops = list(block.ops)[:-1]
    positions: dict[Operation | Block, int] = {op: position for position, op in enumerate(ops)}

    def sources_of(op: Operation) -> Iterator[int]:
        owners = (operand.owner for inner in op.walk() for operand in inner.operands)
        return (positions[owner] for owner in owners if owner in positions)

    sources = {op: list(sources_of(op)) for op in ops}
    early = [(op, ops[at]) for op in ops for at in sources[op] if at >= positions[op]]
    if not early or (terminator := block.last_op) is None:
        return
    with_effects = dict.fromkeys(op for op in ops if not _is_pure(op, pure_functions))
    for user, maker in early:
        if user in with_effects or maker in with_effects:
            fixed = user if user in with_effects else maker
            raise OpError.at(
                user,
                f"{describe(user)}: it uses {describe(maker)} before that is defined, "
                f"and {fixed.name} may have effects, so they cannot be reordered",
            )
    for earlier, later in pairwise(with_effects):
        sources[later].append(positions[earlier])
    stuck: list[Operation] = []
    try:
        ordered = topologically_sorted(
            ops, sources.__getitem__, lambda op: stuck.append(op) or describe(op)
        )
    except DescantError as cycle:
        raise OpError.at(stuck[0], str(cycle)) from None
    block.insert_ops_before([block.detach_op(op) for op in ordered], terminator)
