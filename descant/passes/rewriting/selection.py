"""The ops that a user means by a list of names."""

from collections.abc import Callable, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from descant.ir.origin import Origin, tensor_name
from descant.support.errors import listing, warn


def names_of(op: Operation) -> tuple[str, ...]:
    """The names by which a user can select the op, the most specific first."""
    origin = Origin.of(op)
    tensors = map(tensor_name, op.results)
    return origin.node, *tensors, origin.operator, op.name, op.name.partition(".")[2]


def selector(function: FuncOp, names: Sequence[str]) -> Callable[[Operation], bool]:
    """A name is that of a node, of its result, of an ONNX operator, or of one of our ops."""
    wanted = set(names)
    if wanted and (unknown := wanted.difference(*map(names_of, function.body.walk()))):
        warn(f"the model has no node or operator called {listing(sorted(unknown))}")
    return lambda op: bool(wanted) and not wanted.isdisjoint(names_of(op))
