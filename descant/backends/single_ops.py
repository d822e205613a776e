"""One op as a model of its own, so that a back end can try to lower it."""

from collections.abc import Hashable

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from descant.passes.partitioning.outlining import partition_function, piece
from descant.passes.partitioning.strategies import Place
from descant.passes.partitioning.units import ancestors

_MOST_VALUES = 32
"""An operand that takes more to compute counts as an argument, to bound the work for each op."""


def _is_constant(value: SSAValue) -> bool:
    pending, seen = [value], {value}
    while pending:
        if not isinstance(op := pending.pop().owner, Operation) or len(seen) > _MOST_VALUES:
            return False
        pending += (new := set(op.operands) - seen)
        seen |= new
    return True


def alone(op: Operation, backend: str) -> ModuleOp:
    """A partition of just the op and its constant operands."""
    body, _ = piece([op], _is_constant, op.results)
    return ModuleOp([partition_function(Place("main", (0,), backend), body)])


def kind_of_op(op: Operation) -> Hashable:
    """Equal for ops that lower alike. The user's names for them do not count."""
    constants = [x for x in op.operands if _is_constant(x)]
    ops = [*ancestors(constants), op]
    numbers = {x: n for n, x in enumerate(dict.fromkeys(x for each in ops for x in each.operands))}
    return tuple(
        (
            type(each),
            *((numbers[x], x.type) for x in each.operands),
            *((numbers.get(x), x.type) for x in each.results),
            *each.properties.items(),
            *(item for item in each.attributes.items() if not item[0].startswith("descant.")),
        )
        for each in ops
    )


def first_cause(message: str, subject: str) -> str:
    """A legality check lists its causes under a heading, each after the name of an op."""
    lines = message.splitlines() or ["it cannot be lowered"]
    line = lines[1].strip() if len(lines) > 1 and lines[0].endswith(":") else lines[0]
    if line.startswith(f"{subject}: "):
        return line.removeprefix(f"{subject}: ")
    return line.partition(": ")[2] if line.startswith("%") else line
