"""Applying a profile to a model: checking that they belong together, and finding each histogram."""

from dataclasses import replace

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.dialects.flow import FlowOp
from descant.ir.movement import is_rearrangement
from descant.ir.sizes import NeedsFixedSizes
from descant.ir.types import shape_of, size_of
from descant.passes.analysis.fingerprint import Fingerprint, Match, outline_of
from descant.passes.partitioning.inline_partitions import in_one_piece
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.preparation import normalize, prepare
from descant.passes.quantization.profile import Profile
from descant.passes.quantization.profile_keys import TensorKeys
from descant.support.errors import DescantError, warn


def check_fingerprint(module: ModuleOp, profile: Profile) -> None:
    if isinstance(profile.fingerprint, Fingerprint):
        report_match(profile.fingerprint.compare(module))
    elif profile.fingerprint is not None:
        # Version 1 took the outline from before batch norm was an op of its own.
        expanded = prepare(in_one_piece(module).clone(), "convert-graph-to-quant")
        if outline_of(expanded) != profile.fingerprint:
            report_match(Match.DIFFERENT)


def report_match(match: Match) -> None:
    if match is Match.DIFFERENT:
        raise DescantError(
            "the profile is of another model: its ops, wiring, constants or names differ"
        )
    if match is Match.ALIKE:
        warn(
            "the profile may be of another model: it was made for other inputs, so only the "
            "weights, the names and the kinds of layer were compared"
        )


def as_profiled(module: ModuleOp, profile: Profile, pass_name: str) -> FuncOp:
    """Put the module in the form that it had when the profile was made."""
    return normalize(module, pass_name, profile.has_input, widens=profile.version > 1)


def find_histograms(function: FuncOp, profile: Profile) -> dict[SSAValue, Histogram]:
    if profile.version == 1 and any(isinstance(op, FlowOp) for op in function.walk()):
        # By their numbers, the tensors of a body would get the ranges of its first turn alone.
        raise NeedsFixedSizes("a profile of version 1 is of a model without branches and loops")
    found: dict[SSAValue, Histogram] = {}
    keys, tensors = TensorKeys(function), profile.tensors
    for value, key in keys.items():
        if profile.version == 1:
            histogram = tensors.get(key.numbered) or tensors.get(key.glow)
        else:
            # In the model as it was profiled, other tensors may have had the same name.
            histogram = (
                tensors.get(key.current)
                or tensors.get(key.glow)
                or tensors.get(keys.qualified(value))
            )
        if histogram is not None:
            lengths = dict(enumerate(shape_of(value)))
            channels = {n: x for n, x in histogram.channels.items() if lengths.get(n) == len(x)}
            found[value] = replace(histogram, channels=channels)
    if keys and not found:
        raise DescantError("the profile is of another model: it names none of this one's tensors")
    # A rearrangement has the same numbers on both sides, whichever of them was named.
    moves = [op for op in function.walk() if is_rearrangement(op)]
    forward = [(op.operands[0], op.result) for op in moves]
    backward = [(b, a) for a, b in reversed(forward) if size_of(a) == size_of(b)]
    for known, other in backward + forward:
        if known in found:
            found.setdefault(other, replace(found[known], channels={}))
    return found
