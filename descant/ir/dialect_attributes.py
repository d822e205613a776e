"""Attributes that a dialect puts on the ops of other dialects, such as `cpu.offset`."""

from abc import ABC, abstractmethod

from xdsl.dialect_interfaces import DialectInterface
from xdsl.ir import Operation

from descant.ir.context import dialect_named


class AttributeVerifier(DialectInterface, ABC):
    """MLIR's `verifyOperationAttribute`: a dialect checks the attributes that have its prefix."""

    @abstractmethod
    def verify(self, op: Operation, name: str) -> None:
        """Raise `VerifyException` if the attribute does not suit the op, which is itself valid."""


def verify_dialect_attributes(op: Operation) -> None:
    for name in op.attributes:
        prefix, dot, _ = name.partition(".")
        dialect = dialect_named(prefix) if dot else None
        if dialect is not None and (verifier := dialect.get_interface(AttributeVerifier)):
            verifier.verify(op, name)
