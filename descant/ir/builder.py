"""Creating ops that remember where they came from, and putting them in another's place."""

from __future__ import annotations

from collections.abc import Callable, Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import Protocol, TypeVar

from xdsl.dialects.builtin import UNKNOWN_LOC, LocationAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from descant.ir.origin import (
    NAME_ATTRIBUTES,
    Origin,
    describe,
    inherited_attributes,
    is_declared,
    name_tensor,
    tensor_name,
)
from descant.support.errors import DescantError, counted

OpT = TypeVar("OpT", bound=Operation)


class HoldsValue(Protocol):
    @property
    def value(self) -> SSAValue: ...


Replacement = SSAValue | Operation | HoldsValue | Sequence[SSAValue | Operation | HoldsValue] | None
"""What a rule returns: a value, a new op, a `Tensor`, a list of those, or None for no change."""


class Builder:
    """Collects new ops in order, and gives each the current location and attributes."""

    def __init__(self, location: LocationAttr = UNKNOWN_LOC):
        self.location = location
        self.attributes: Mapping[str, Attribute] = {}
        self.ops: list[Operation] = []
        self._known: set[Operation] = set()
        self.checked: set[tuple[str, int, int]] = set()
        """The relations between sizes that its ops check already."""
        self.is_nested = False
        """Whether it is building the body of a region."""

    @staticmethod
    def in_place_of(op: Operation) -> Builder:
        builder = Builder()
        builder.inherit_from(op)
        return builder

    def inherit_from(self, op: Operation) -> None:
        """From now on, ops are built on behalf of this one."""
        self.location, self.attributes = op.location, inherited_attributes(op)

    def set_origin(self, origin: Origin) -> None:
        """From now on, ops are built for this part of the user's model."""
        self.location, self.attributes = origin.location(), origin.node_attributes()

    def insert(self, op: OpT) -> OpT:
        """Add an op, after any new ops that make its operands."""
        if op not in self._known:
            for operand in op.operands:
                self._adopt(operand)
            op.location = self.location
            for key, value in self.attributes.items():
                if key in NAME_ATTRIBUTES or not is_declared(op, key):
                    op.attributes.setdefault(key, value)
            self.ops.append(op)
            self._known.add(op)
        return op

    def emit(self, op: Operation) -> SSAValue:
        """Add an op that has one result, and return that."""
        if len(op.results) != 1:
            raise DescantError(f"{op.name} has {len(op.results)} results; add it with insert()")
        return self.insert(op).results[0]

    @contextmanager
    def nested(self) -> Generator[list[Operation]]:
        """Collect the ops of a region's body separately. They are discarded after an error."""
        outer = self.ops, self.checked, self.is_nested, self.location, self.attributes
        self.ops, self.checked, self.is_nested = [], set(self.checked), True
        try:
            yield self.ops
        except BaseException:
            self.discard()
            raise
        finally:
            self.ops, self.checked, self.is_nested, self.location, self.attributes = outer

    def discard(self) -> None:
        for op in reversed(self.ops):
            op.drop_all_references()
        self.ops.clear()

    def values_of(self, replacement: Replacement) -> list[SSAValue]:
        """The replacement's values. Any op that defines one and is not inserted yet is added."""
        if isinstance(replacement, list | tuple):
            return [value for each in replacement for value in self.values_of(each)]
        if isinstance(replacement, Operation):
            return [
                *(self.insert(replacement) if replacement.parent is None else replacement).results
            ]
        value = (
            replacement
            if isinstance(replacement, SSAValue)
            else getattr(replacement, "value", None)
        )
        if not isinstance(value, SSAValue):
            raise DescantError(f"a pattern must return a value, an op or None, not {replacement!r}")
        self._adopt(value)
        return [value]

    def value_of(self, replacement: Replacement) -> SSAValue:
        (value,) = self.values_of(replacement)
        return value

    def _adopt(self, value: SSAValue) -> None:
        if isinstance(op := value.owner, Operation) and op.parent is None and op not in self._known:
            self.insert(op)


def apply_rule(
    rule: Callable[[OpT, Builder], Replacement], op: OpT, rewriter: PatternRewriter
) -> bool:
    """Replace an op with what a rule builds. A rule that gives up leaves nothing behind."""
    builder = Builder.in_place_of(op)
    try:
        if (replacement := rule(op, builder)) is None or replacement is op:
            return False
        if (values := builder.values_of(replacement)) and values == [*op.results]:
            return False
        _check_types(op, values)
        for old, new in zip(op.results, values, strict=True):
            if isinstance(new.owner, Operation) and new.owner.parent is None:
                name_tensor(new, tensor_name(old))
        new_ops, builder.ops = builder.ops, []
        rewriter.replace(op, new_ops, values)
        return True
    finally:
        builder.discard()


def _check_types(op: Operation, values: Sequence[SSAValue]) -> None:
    if len(values) != len(op.results):
        given, wanted = counted(len(values), "value"), counted(len(op.results), "result")
        raise DescantError(f"{describe(op)}: a rewrite gave {given} for its {wanted}")
    for old, new in zip(op.results, values, strict=True):
        if new.type != old.type:
            raise DescantError(f"{describe(op)}: a rewrite turned its {old.type} into a {new.type}")
