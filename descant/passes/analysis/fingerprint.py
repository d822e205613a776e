"""The fingerprint by which a profile, a checkpoint or a report knows the model that it is of."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from enum import Enum, auto
from typing import Any

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.transforms.canonicalize import CanonicalizePass

from descant.ir.array_attr import ArrayData
from descant.ir.constants import ConstantBase
from descant.ir.context import new_context
from descant.ir.digests import Digester
from descant.ir.signature import Signature, main_function
from descant.ir.sizes import spelt_shape
from descant.passes.optimization.cse import Cse
from descant.passes.partitioning.inline_partitions import in_one_piece
from descant.support.arrays import Shape

# Files of version 1 depend on this list, so it does not grow with the dialect.
_OUTLINE_OPS = frozenset(
    f"graph.{name}"
    for name in """
        acos acosh asin asinh atan atanh batch_norm binary_cross_entropy ceil cos cosh
        cross_entropy erf exp expm1 floor fourier hinge log log1p log_softmax max_pool refuse_nan
        regression relu round sigmoid sigmoid_cross_entropy sin sinh softmax softmax_cross_entropy
        sparse_lengths_sum sqrt standardize tan tanh
    """.split()
)


class Match(Enum):
    SAME = auto()
    ALIKE = auto()
    """The model was imported for other inputs, so only the outlines compare, and they agree."""
    DIFFERENT = auto()


@dataclass(frozen=True)
class Fingerprint:
    """Covers a model's ops, their wiring and all its constants, for inputs of some shapes."""

    digest: str
    """The digest of the unchanged model, which does not depend on how folded constants round."""
    canonical: str
    """The digest of the model after `canonicalize` and `cse`."""
    outline: str
    """The digest of the part that does not depend on shapes; see `outline_of`."""
    shapes: Mapping[str, Shape]
    """An open size is given as text."""
    fixes_inputs: bool = False
    """Whether the values of some inputs were built into the model, as well as their shapes."""

    @staticmethod
    def of(module: ModuleOp, *, fixes_inputs: bool = False) -> Fingerprint:
        digester, module = Digester(), in_one_piece(module)
        digest = digester.of_function(main_function(module))
        function, canonical = _canonical(module, digest, digester)
        outline = outline_of(function, digester)
        return Fingerprint(digest, canonical, outline, _shapes_of(function), fixes_inputs)

    def has_shapes_of(self, module: ModuleOp) -> bool:
        shapes = _shapes_of(main_function(module))
        return all(shapes.get(name, shape) == shape for name, shape in self.shapes.items())

    def compare(self, module: ModuleOp) -> Match:
        digester, module = Digester(), in_one_piece(module)
        digest = digester.of_function(main_function(module))
        if digest in (self.digest, self.canonical):
            return Match.SAME
        function, canonical = _canonical(module, digest, digester)
        if canonical == self.canonical:
            return Match.SAME
        is_comparable = self.has_shapes_of(module) and not self.fixes_inputs
        if is_comparable or outline_of(function, digester) != self.outline:
            return Match.DIFFERENT
        return Match.ALIKE

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @staticmethod
    def from_json(stored: Any) -> Fingerprint:
        """Raises `KeyError`, `TypeError` or `ValueError`, for the file's reader to explain."""
        digest, canonical, outline = (stored[key] for key in ("digest", "canonical", "outline"))
        shapes = {name: tuple(sizes) for name, sizes in dict(stored["shapes"]).items()}
        if not (
            all(isinstance(text, str) for text in (digest, canonical, outline, *shapes))
            and all(_is_size(size) for shape in shapes.values() for size in shape)
            and isinstance(stored["fixes_inputs"], bool)
        ):
            raise TypeError
        return Fingerprint(digest, canonical, outline, shapes, stored["fixes_inputs"])


def _is_size(stored: object) -> bool:
    return type(stored) is str or (type(stored) is int and stored >= 0)


def outline_of(function: FuncOp, digester: Digester | None = None) -> str:
    """A digest of the ports' names, the named float weights, and the kinds of nonlinear op.

    It is all that version 1 of profiles and checkpoints recorded.
    """
    digester, signature = digester or Digester(), Signature.of(function)
    parts = {port.name.encode() for port in (*signature.arguments, *signature.results)}
    for op in function.body.walk():
        if isinstance(op, ConstantBase) and op.weight is not None and op.dtype.kind == "f":
            parts.add(f"{op.weight.data}{op.shape}".encode() + digester.of_bytes(op.value.array))
        elif op.name in _OUTLINE_OPS:
            parts.add(op.name.encode())
    return hashlib.sha256(b"\0".join(sorted(parts))).hexdigest()[:32]


def _shapes_of(function: FuncOp) -> dict[str, Shape]:
    return {port.name: spelt_shape(port.shape) for port in Signature.of(function).arguments}


def _canonical(module: ModuleOp, digest: str, digester: Digester) -> tuple[FuncOp, str]:
    """A copy that no further clean-up changes, and its digest, given the module's own."""
    function, context = main_function(module := module.clone()), new_context()
    for op in function.body.ops:
        if isinstance(op, ConstantBase) and op.weight is None and not op.value.data.in_memory:
            # Folding leaves alone a constant that is still in its file.
            op.value = ArrayData.of(op.value.array)
    while True:
        # Merging repeats changes no digest, but it can give a pattern equal operands to match.
        Cse().apply(context, module)
        CanonicalizePass().apply(context, module)
        before, digest = digest, digester.of_function(function)
        if digest == before:
            return function, digest
