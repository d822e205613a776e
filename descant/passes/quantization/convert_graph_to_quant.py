"""Compute in integers, with the scales that a profile calls for."""

from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.passes import ModulePass

from descant.passes.partitioning.merging import merged_main
from descant.passes.quantization.conversion import layer_name, skipping
from descant.passes.quantization.given_casts import clip_as_quantized, round_an_input_once
from descant.passes.quantization.preparation import check_graph_level, expect_graph
from descant.passes.quantization.profile import Profile, read_profile
from descant.passes.quantization.profile_lookup import (
    as_profiled,
    check_fingerprint,
    find_histograms,
)
from descant.passes.quantization.quantizer import Quantizer
from descant.passes.quantization.range_notes import RANGES
from descant.passes.quantization.settings import (
    BiasPrecision,
    Calibration,
    Precision,
    Schema,
    Settings,
    Tables,
)
from descant.passes.rewriting.patterns import apply_patterns
from descant.passes.rewriting.selection import selector
from descant.support.errors import listing, warn


def profiled(module: ModuleOp, profile: Profile) -> FuncOp:
    """Check that the profile is the module's, and fold that as it was folded for the profile."""
    expect_graph(module)
    merged_main(module, ConvertGraphToQuant.name)
    check_fingerprint(module, profile)
    return as_profiled(module, profile, ConvertGraphToQuant.name)


@dataclass(frozen=True)
class ConvertGraphToQuant(ModulePass):
    """Without a profile, only ops between the model's own casts are turned to integers."""

    name = "convert-graph-to-quant"

    profile: str | None = None
    precision: Precision = "int8"
    schema: Schema = "asymmetric"
    calibration: Calibration = "minmax"
    percentile: float = Settings.percentile
    per_channel: bool = True
    tables: Tables = "uniform"
    skip: tuple[str, ...] = ()
    integer_softmax: bool = False
    reduce_range: bool = False
    symmetric_weights: bool = True
    bias_precision: BiasPrecision = "int32"
    calibrate_constants: bool = False

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        settings = Settings(**{key: x for key, x in vars(self).items() if key != "profile"})
        if self.profile is None:
            apply_patterns(op, [clip_as_quantized], once=True)
            function, histograms = merged_main(op, self.name), None
        else:
            function = profiled(op, profile := read_profile(self.profile))
            histograms = find_histograms(function, profile)
        quantizer = Quantizer(
            function, histograms, settings, skipping(selector(function, self.skip))
        )
        quantizer.run()
        if self.integer_softmax:
            apply_patterns(op, [round_an_input_once], once=True)
        if histograms is not None:
            quantizer.warn_of_missing_ranges()
        if forced := [
            x for x, why in quantizer.outcomes.items() if RANGES in x.attributes and not why
        ]:
            names = listing(dict.fromkeys(map(layer_name, forced)))
            warn(f"the machine has no floats, so it rounds {names} after all; check the results")
        check_graph_level(op, self.name)
