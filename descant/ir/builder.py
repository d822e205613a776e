"""Creating ops that remember where they came from, and putting them in another's place."""

from collections.abc import Callable
from dataclasses import replace
from typing import Protocol, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern

from descant.ir.op import TensorOp
from descant.ir.origin import Origin, describe
from descant.support.errors import DescantError

OpT = TypeVar("OpT", bound=TensorOp)


class HoldsValue(Protocol):
    @property
    def value(self) -> SSAValue: ...


Replacement = SSAValue | TensorOp | HoldsValue | None
"""What a rule returns: a value, a new op, a `graph.Tensor`, or None to change nothing."""


class Builder:
    """Collects new ops in order, and gives each the current location."""

    def __init__(self, location: LocationAttr = UNKNOWN_LOC):
        self.location = location
        self.ops: list[TensorOp] = []
        self._known: set[TensorOp] = set()

    def emit(self, op: TensorOp) -> SSAValue:
        """Add an op, and return its result."""
        if op not in self._known:
            for operand in op.operands:
                self._adopt(operand)
            op.location = self.location
            self.ops.append(op)
            self._known.add(op)
        return op.result

    def discard(self) -> None:
        for op in reversed(self.ops):
            op.drop_all_references()
        self.ops.clear()

    def value_of(self, replacement: SSAValue | TensorOp | HoldsValue) -> SSAValue:
        """The value, once the ops that make it are emitted, if their author did not do so."""
        if isinstance(replacement, TensorOp):
            replacement = replacement.result
        value = (
            replacement
            if isinstance(replacement, SSAValue)
            else getattr(replacement, "value", None)
        )
        if not isinstance(value, SSAValue):
            raise DescantError(f"a pattern must return a value, an op or None, not {replacement!r}")
        self._adopt(value)
        return value

    def _adopt(self, value: SSAValue) -> None:
        if isinstance(op := value.owner, TensorOp) and op.parent is None and op not in self._known:
            self.emit(op)


def apply_rule(
    rule: Callable[[OpT, Builder], Replacement], op: OpT, rewriter: PatternRewriter
) -> bool:
    """Replace an op with what a rule builds. A rule that gives up leaves nothing behind."""
    # Only the op that takes over the result keeps the name of the user's tensor.
    origin = Origin.of(op)
    builder = Builder(replace(origin, tensor="").location() if origin.tensor else op.location)
    try:
        replacement = rule(op, builder)
        if replacement is None or (value := builder.value_of(replacement)) is op.result:
            return False
        if value.type != op.result.type:
            raise DescantError(
                f"{describe(op)}: a rewrite turned its {op.result.type} into a {value.type}"
            )
        if isinstance(value.owner, Operation) and value.owner.parent is None:
            value.owner.location = op.location
        new_ops, builder.ops = builder.ops, []
        rewriter.replace(op, new_ops, [value])
        return True
    finally:
        builder.discard()


class Canonicalize(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, TensorOp):
            apply_rule(type(op).canonicalize, op, rewriter)
