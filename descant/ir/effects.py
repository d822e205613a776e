"""Which ops may be dropped or moved. All of Descant's own are pure, but a plug-in's need not be."""

from xdsl.ir import Block, Operation
from xdsl.traits import Pure
from xdsl.transforms.dead_code_elimination import would_be_trivially_dead

_PURE_CLASSES: set[type[Operation]] = set()
"""xDSL's general answer is slow, and every pass asks it of every op."""


def has_effects(op: Operation) -> bool:
    """Whether it must run even if nothing reads its results."""
    if type(op) in _PURE_CLASSES:
        return False
    if not would_be_trivially_dead(op):
        return True
    if not op.regions and op.has_trait(Pure, value_if_unregistered=False):
        _PURE_CLASSES.add(type(op))
    return False


def is_dead(op: Operation) -> bool:
    for result in op.results:
        if result.first_use is not None:
            return False
    return not has_effects(op)


def erase_dead_ops(block: Block) -> None:
    for op in reversed(list(block.ops)):
        if is_dead(op):
            block.erase_op(op)
