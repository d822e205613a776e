"""`descant.quantize` and `descant.to_fp16`."""

import os
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from math import isfinite
from numbers import Real
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from descant.api import profiling
from descant.api.calibration_data import as_batches, with_head
from descant.api.converting import Method, convert
from descant.api.fingerprints import checked
from descant.api.fixed_point import quantize_program
from descant.api.model import Inputs, Model, OpenModel, as_names, expect_model
from descant.api.plug_ins import BackendLike, members, resolve_alone
from descant.ir.context import new_context
from descant.passes.fixed_point.machines import machine_named
from descant.passes.quantization.conversion import Conversion, Objection
from descant.passes.quantization.convert_graph_to_quant import profiled
from descant.passes.quantization.convert_to_fp16 import ConvertToFp16
from descant.passes.quantization.preparation import expect_graph, normalize
from descant.passes.quantization.profile import Profile, read_profile
from descant.passes.quantization.profile_lookup import find_histograms
from descant.passes.quantization.quantize_weights import (
    BLOCK_SIZE,
    Activations,
    Packing,
    QuantizeWeights,
    WeightQuantizer,
    Weights,
)
from descant.passes.quantization.quantizer import Quantizer
from descant.passes.quantization.settings import (
    BiasPrecision,
    Calibration,
    Precision,
    Schema,
    Settings,
    Tables,
)
from descant.support import progress
from descant.support.arguments import explains_arguments
from descant.support.errors import DescantError, blaming
from descant.support.files import PathLike

_Steps = tuple[
    Callable[[str], bool], Callable[[ModuleOp], FuncOp], Callable[[FuncOp, Objection], Conversion]
]


@explains_arguments
@progress.working("Quantizing")
def quantize(
    model: Model,
    batches: Iterable[Inputs] | Inputs | None = None,
    *,
    profile: Profile | PathLike | None = None,
    precision: Precision | Literal["fixed"] = "int8",
    schema: Schema = "asymmetric",
    calibration: Calibration = "minmax",
    percentile: float = Settings.percentile,
    per_channel: bool = True,
    tables: Tables = "uniform",
    skip: Sequence[str] = (),
    reduce_range: bool = False,
    symmetric_weights: bool = True,
    bias_precision: BiasPrecision = "int32",
    calibrate_constants: bool = False,
    backend: BackendLike | None = None,
    min_snr: float | None = None,
    require_all: bool = False,
    weights: Weights | None = None,
    block_size: int = BLOCK_SIZE,
    activations: Activations | None = None,
    epochs: int = 1,
    machine: str = "tabla",
) -> Model:
    """A model that computes in integers, with scales from sample `batches` or from a `profile`.

    It takes and returns floats as before. Its `report` says what stayed float and why, and, given
    batches, how much each layer lost. `docs/guides/quantization.md` explains the options.

    With `weights`, only those are quantized, in blocks, and no data is needed.

    The precision "fixed" is for whole programs, such as a step of training, and is what a program
    in index notation always gets. Its ranges come from training for `epochs` epochs in floats,
    and its formats suit the `machine`, which is "tabla" or "fpga".
    """
    expect_model(model)
    narrow, skip = "int8" if precision == "fixed" else precision, as_names(skip)
    of_weights = reduce_range, symmetric_weights, bias_precision, calibrate_constants
    settings = Settings(
        narrow, schema, calibration, percentile, per_channel, tables, (), False, *of_weights
    )
    is_usual = settings == Settings() and profile is None and backend is None
    if weights is None and (block_size, activations) != (BLOCK_SIZE, None):
        raise DescantError("a block size and activations are for quantizing the weights alone")
    if precision == "fixed" or (profile is None and _is_index_notation(model)):
        if not is_usual or skip or require_all or (min_snr, weights) != (None, None):
            raise DescantError("fixed point takes data, epochs and a machine, and no other option")
        return quantize_program(model, [*as_batches(batches)], epochs, machine_named(machine))
    if (epochs, machine) != (1, "tabla"):
        raise DescantError('epochs and a machine are for the precision "fixed"')
    if min_snr is not None and not (isinstance(min_snr, Real) and isfinite(min_snr)):
        raise DescantError(f"the least SNR is a number of decibels, not {min_snr!r}")
    head, every = with_head(as_batches(batches))
    if weights is None:
        steps = _by_profile(_profile_for(model, every, profile), settings, backend)
    elif is_usual:
        given = {name for batch in head if isinstance(batch, Mapping) for name in batch}  # pyright: ignore[reportUnnecessaryIsInstance]
        steps = _by_blocks(Packing(weights, block_size, activations or "float"), given)
    else:
        raise DescantError(
            "weights alone take a block size, activations, a list to skip and a least SNR, "
            "and no profile or option of calibration"
        )
    return convert(model, Method(*steps, skip, min_snr, require_all), head)


def _profile_for(model: Model, batches: Iterable[Inputs], given: object) -> Profile:
    if given is None:
        return profiling.record(model, batches)[0]
    if not isinstance(given, Profile | str | os.PathLike):
        raise DescantError(f"expected a profile or its path, not {type(given).__name__}")
    profile = given if isinstance(given, Profile) else read_profile(given)
    with blaming(model.source):
        if not isinstance(model, OpenModel):
            expect_graph(model.module)
        return checked(profile, model)


def _by_profile(profile: Profile, settings: Settings, backend: BackendLike | None) -> _Steps:
    device = None if backend is None else members(resolve_alone(backend))[0]

    def unsupported(op: Operation) -> str | None:
        reason = device and device.refusal(op)
        return reason and device and f"{device.name} cannot take it in integers: {reason}"

    def start(function: FuncOp, objection: Objection) -> Conversion:
        return Quantizer(
            function, find_histograms(function, profile), settings, objection, unsupported
        )

    return profile.has_input, lambda module: profiled(module, profile), start


def _by_blocks(packing: Packing, given: Container[str]) -> _Steps:
    return (
        given.__contains__,
        lambda module: normalize(module, QuantizeWeights.name, given.__contains__),
        lambda function, objection: WeightQuantizer(function, packing, objection),
    )


def _is_index_notation(model: Model) -> bool:
    ops = model.module.walk() if model.is_flat or not isinstance(model, OpenModel) else ()
    return any(op.dialect_name() == "dataflow" for op in ops)


@explains_arguments
def to_fp16(
    model: Model,
    *,
    format: Literal["fp16", "bfloat16"] = "fp16",
    clip: bool = False,
    clip_inputs: bool = True,
    skip: Sequence[str] = (),
    only: Sequence[str] = (),
    skip_bias: bool = False,
    fp16_sums: bool = True,
    fp16_tables: bool = False,
) -> Model:
    """A model that computes in 16-bit floats, and takes and returns float32 as before."""
    expect_model(model)
    lists = as_names(skip), as_names(only)
    convert = ConvertToFp16(format, clip, clip_inputs, *lists, skip_bias, fp16_sums, fp16_tables)

    def transform(module: ModuleOp) -> ModuleOp:
        convert.apply(new_context(), module := profiling.graph_copy(module))
        return module

    return model.transformed(transform)
