"""Digests of what IR computes.

A value's digest is made from its op's name, properties and types and from the digests of its
operands, as in a Merkle tree. So it covers all that leads to the value, and nothing else: not the
order of independent ops, repeated ops, value names, locations or attributes.

Files store these digests. A change to how they are made needs a new version of those formats.
"""

import hashlib
import io
from collections.abc import Iterable

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.traits import Commutative, Pure

from descant.ir.array_attr import ArrayData, StoringPrinter
from descant.ir.constants import ConstantBase
from descant.ir.signature import Signature
from descant.support.arrays import Array, as_bits, splat_value, widen

_SPELT_ELEMENTS = 64


def digest_of(*parts: object) -> str:
    """A digest of strings, numbers, and nested lists of those."""
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def in_operand_order(op: Operation, digests: Iterable[str]) -> list[str]:
    """The digests of an op's operands, sorted if their order makes no difference."""
    commutes = op.has_trait(Commutative) or getattr(op, "COMMUTES", False)
    return sorted(digests) if commutes else list(digests)


class Digester:
    """Reads each array once, however many functions share it."""

    def __init__(self) -> None:
        self._bytes: dict[int, tuple[Array, bytes]] = {}
        self._attributes: dict[int, tuple[Attribute, str]] = {}

    def of_bytes(self, array: Array) -> bytes:
        """The SHA-256 of the elements in row-major order."""
        if id(array) not in self._bytes:
            dense = np.ascontiguousarray(as_bits(array))
            # Holding the array keeps its id from being used again.
            self._bytes[id(array)] = array, hashlib.sha256(dense.data).digest()
        return self._bytes[id(array)][1]

    def of_array(self, array: Array) -> str:
        splat = splat_value(array)
        distinct = array if splat is None else splat
        # IR text keeps the value of a small array but not its bits: it has only one NaN.
        is_small = distinct.size <= _SPELT_ELEMENTS
        elements = widen(distinct).tolist() if is_small else self.of_bytes(array).hex()
        return digest_of(array.dtype.name, array.shape, elements)

    def of_attribute(self, attribute: Attribute) -> str:
        if isinstance(attribute, ArrayData):
            return self.of_array(attribute.array)
        if id(attribute) not in self._attributes:
            _DigestPrinter(text := io.StringIO(), self).print_attribute(attribute)
            self._attributes[id(attribute)] = attribute, text.getvalue()
        return self._attributes[id(attribute)][1]

    def of_properties(self, op: Operation) -> list[tuple[str, str]]:
        return sorted((name, self.of_attribute(each)) for name, each in op.properties.items())

    def of_function(self, function: FuncOp) -> str:
        """A function's digest, which covers the names of its ports but not their roles."""
        signature = Signature.of(function)
        values: dict[SSAValue, str] = {}
        required: list[str] = []
        for argument, port in zip(function.args, signature.arguments, strict=True):
            if port.default is None:
                values[argument] = digest_of("input", port.name, self.of_attribute(argument.type))
                required.append(values[argument])
            else:
                values[argument] = self._of_weight(port.name, port.default)
        scales = sorted(
            (port.name, self.of_attribute(port.encode().data["descant.quantized"]))
            for port in (*signature.arguments, *signature.results)
            if port.quantized is not None
        )
        results = [(port.name, port.labels) for port in signature.results]
        body = self._of_block(function.body.block, values, depth=0)
        return digest_of(sorted(required), results, scales, body)

    def _of_weight(self, name: str, array: Array) -> str:
        """`--state` turns a weight into an argument with a default, and it is the same weight."""
        return digest_of("weight", name, self.of_array(array))

    def _of_block(self, block: Block, values: dict[SSAValue, str], depth: int) -> list[str]:
        """The digests of the terminator and of the ops with effects, whose order matters."""
        for argument in block.args:
            type = self.of_attribute(argument.type)
            values.setdefault(argument, digest_of("argument", depth, argument.index, type))
        effects: list[str] = []
        for op in block.ops:
            if isinstance(op, ConstantBase) and op.weight is not None:
                values[op.result] = self._of_weight(op.weight.data, op.value.array)
                continue
            is_pure = bool(op.results) and op.has_trait(Pure)
            digest = digest_of(
                op.name,
                self.of_properties(op),
                in_operand_order(op, (values[operand] for operand in op.operands)),
                [self.of_attribute(type) for type in op.result_types],
                [[self._of_block(b, values, depth + 1) for b in r.blocks] for r in op.regions],
                None if is_pure else len(effects),
            )
            for result in op.results:
                values[result] = f"{digest}:{result.index}"
            if not is_pure:
                effects.append(digest)
        return effects


class _DigestPrinter(StoringPrinter):
    """Prints a large array inside another attribute as its digest."""

    def __init__(self, stream: io.StringIO, digester: Digester):
        super().__init__(stream)
        self._digester = digester

    def store(self, array: Array) -> tuple[str, str]:
        return "", self._digester.of_array(array)
