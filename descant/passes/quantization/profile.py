"""What a model's tensors held on sample data, by the model's own names."""

import hashlib
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.dialects.graph import CompositeOp, FloatFunctionOp
from descant.ir.evaluate import Evaluator
from descant.ir.op import ConstantBase, TensorOp, is_rearrangement, known_value
from descant.ir.origin import Origin
from descant.ir.signature import Signature
from descant.ir.types import dtype_of, quantization_of, size_of
from descant.passes.quantization.histogram import Histogram
from descant.support.arrays import FLOAT32, Array
from descant.support.errors import DescantError, counted
from descant.support.files import PathLike


@dataclass(frozen=True)
class Profile:
    """The range and histogram of each tensor of a model."""

    tensors: Mapping[str, Histogram]
    fingerprint: str | None = None
    """Of the model, whatever its batch size. A profile that Glow wrote has none."""
    glow_keys: Mapping[str, str] = field(default_factory=dict[str, str])

    def save(self, path: PathLike) -> None:
        """Write `.json`, or Glow's `.yaml`."""
        from descant.passes.quantization.profile_files import write_profile

        write_profile(self, path)

    def __repr__(self) -> str:
        return f"<Profile of {counted(len(self.tensors), 'tensor')}>"


def tensor_names(function: FuncOp) -> dict[SSAValue, tuple[str, str]]:
    """Our name and Glow's for each float that is computed.

    What the model does not name is called after its node. Rearrangements are not, since some of
    them vanish at a batch size of 1.
    """
    ports = Signature.of(function).arguments
    named: dict[SSAValue, tuple[str, str]] = {
        argument: (port.name, port.name)
        for argument, port in zip(function.args, ports, strict=True)
    }
    for op in function.body.ops:
        if isinstance(op, TensorOp) and known_value(op.result) is None:
            origin = Origin.of(op)
            if origin.tensor:
                named[op.result] = origin.tensor, origin.node or origin.tensor
            elif not is_rearrangement(op):
                inner = f"{origin.node}/{op.name.partition('.')[2]}"
                named[op.result] = inner, inner
    names: dict[SSAValue, tuple[str, str]] = {}
    ours, theirs = Counter[str](), Counter[str]()
    for value, (name, node) in named.items():
        if dtype_of(value) == FLOAT32 and quantization_of(value) is None and size_of(value):
            node = re.sub(r"^(?=\d|$)", "A", re.sub(r"[^A-Za-z0-9_]", "_", node))
            names[value] = (
                f"{name}#{ours[name]}" if ours[name] else name,
                f"{node}__{theirs[node]}:0" if theirs[node] else f"{node}:0",
            )
            ours[name] += 1
            theirs[node] += 1
    return names


def fingerprint(function: FuncOp) -> str:
    """A digest of the ports' names, the weights, and the functions that are not linear."""
    signature = Signature.of(function)
    parts = {port.name.encode() for port in (*signature.arguments, *signature.results)}
    for op in function.body.ops:
        if isinstance(op, ConstantBase) and op.weight is not None and op.dtype.kind == "f":
            digest = hashlib.sha256(np.ascontiguousarray(op.value.array).data).digest()
            parts.add(f"{op.weight.data}{op.shape}".encode() + digest)
        elif isinstance(op, FloatFunctionOp | CompositeOp):
            parts.add(op.name.encode())
    return hashlib.sha256(b"\0".join(sorted(parts))).hexdigest()[:32]


def check_fingerprint(function: FuncOp, profile: Profile) -> None:
    if profile.fingerprint not in (None, fingerprint(function)):
        raise DescantError("the profile is of another model: its weights, names or layers differ")


def find_histograms(function: FuncOp, profile: Profile) -> dict[SSAValue, Histogram]:
    found: dict[SSAValue, Histogram] = {}
    names = tensor_names(function)
    for value, (name, glow_key) in names.items():
        if (histogram := profile.tensors.get(name) or profile.tensors.get(glow_key)) is not None:
            found[value] = histogram
    if names and not found:
        raise DescantError("the profile is of another model: it names none of this one's tensors")
    # A rearrangement has the same numbers on both sides, whichever of them was named.
    moves = [op for op in function.body.ops if is_rearrangement(op)]
    forward = [(op.operands[0], op.result) for op in moves]
    backward = [(b, a) for a, b in reversed(forward) if size_of(a) == size_of(b)]
    for known, other in backward + forward:
        if known in found:
            found.setdefault(other, found[known])
    return found


class Recorder:
    """Runs batches, and keeps only their histograms."""

    def __init__(self, bins: int):
        self.bins = bins
        self.tensors: dict[str, Histogram] = {}
        self.glow_keys: dict[str, str] = {}

    def record(self, function: FuncOp, arrays: Sequence[Array]) -> None:
        names = tensor_names(function)

        def observe(value: SSAValue, array: Array) -> None:
            if value not in names:
                return
            name, self.glow_keys[names[value][0]] = names[value]
            if np.isnan(array).any():
                raise DescantError(f"{name!r} holds NaN, which no scale can cover")
            if value in function.args and np.isinf(array).any():
                raise DescantError(f"{name!r} holds an infinity, which no scale can cover")
            # A mask may make infinities on purpose. Such a tensor is too wide to be quantized.
            array = np.clip(array, np.finfo(FLOAT32).min, np.finfo(FLOAT32).max)
            seen = self.tensors.get(name)
            self.tensors[name] = seen.extended(array) if seen else Histogram.of(array, self.bins)

        for argument, array in zip(function.args, arrays, strict=True):
            observe(argument, array)
        Evaluator.of(function)(*arrays, observe=observe)
