"""`descant.quantize` and `descant.to_fp16`."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain, islice
from typing import Literal

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from descant.api import profiling
from descant.api.fingerprints import checked
from descant.api.fixed_point import quantize_program
from descant.api.model import Inputs, Model, OpenModel, as_names, expect_model
from descant.ir.context import new_context
from descant.ir.evaluate import Evaluator
from descant.ir.origin import Origin, describe
from descant.passes.fixed_point.machines import machine_named
from descant.passes.quantization.convert_graph_to_quant import Quantizer, profiled
from descant.passes.quantization.convert_to_fp16 import ConvertToFp16
from descant.passes.quantization.preparation import expect_graph
from descant.passes.quantization.profile import Profile, read_profile
from descant.passes.quantization.report import Layer, Report, signal_to_noise
from descant.passes.quantization.settings import Calibration, Precision, Schema, Settings, Tables
from descant.support import progress
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming, warn
from descant.support.files import PathLike

_LEAST_SNR = 10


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
    epochs: int = 1,
    machine: str = "tabla",
) -> Model:
    """A model that computes in integers, with scales from sample `batches` or from a `profile`.

    It takes and returns floats as before. Its `report` says what stayed float and why, and, given
    batches, how much each layer lost. `docs/quantization.md` explains the options.

    The precision "fixed" is for whole programs, such as a step of training, and is what a program
    in index notation always gets. Its ranges come from running so many `epochs` in floats,
    and its formats suit the `machine`, which is "tabla" or "fpga".
    """
    expect_model(model)
    narrow = "int8" if precision == "fixed" else precision
    settings = Settings(
        narrow, schema, calibration, percentile, per_channel, tables, as_names(skip)
    )
    if precision == "fixed" or (profile is None and _is_index_notation(model)):
        if settings != Settings() or profile is not None:
            raise DescantError("fixed point takes data, epochs and a machine, and no other option")
        return quantize_program(
            model, [*profiling.as_batches(batches)], epochs, machine_named(machine)
        )
    if (epochs, machine) != (1, "tabla"):
        raise DescantError('epochs and a machine are for the precision "fixed"')
    if not isinstance(profile, Profile | str | os.PathLike | None):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError(f"expected a profile or its path, not {type(profile).__name__}")
    every = profiling.as_batches(batches)
    rest = iter(every)
    first = list(islice(rest, 1))
    if profile is None:
        known, *_ = profiling.record(model, chain(first, rest) if rest is every else every)
    else:
        known = profile if isinstance(profile, Profile) else read_profile(profile)
        with blaming(model.source):
            if not isinstance(model, OpenModel):
                expect_graph(model.module)
            known = checked(known, model)

    def transform(module: ModuleOp) -> ModuleOp:
        (quantizer := profiled(module := module.clone(), known, settings)).run()
        quantizer.warn_of_missing_ranges()
        return module

    result = model.transformed(transform)
    with blaming(model.source):
        sample = next(profiling.pieces(model, first[0])) if first else None

        def report(concrete: Model) -> Report:
            arrays = None if sample is None else profiling.arrays_for(concrete, sample)
            return _report(profiled(concrete.whole().module.clone(), known, settings), arrays)

        if sample is not None or not isinstance(model, OpenModel):
            result.report = found = (
                report(model) if sample is None else profiling.in_best_form(model, sample, report)
            )
            for last in found.layers[-1:]:
                if last.snr is not None and not last.snr >= _LEAST_SNR:
                    warn(f"{last.name!r} keeps only {last.snr:.1f} dB; the report shows the losses")
    return result


def _is_index_notation(model: Model) -> bool:
    ops = model.module.walk() if model.is_flat or not isinstance(model, OpenModel) else ()
    return any(op.dialect_name() == "dataflow" for op in ops)


def _report(quantizer: Quantizer, arrays: Sequence[Array] | None) -> Report:
    quantizer.build()
    nodes: dict[object, list[Operation]] = {}
    for op in (op for op in quantizer.outcomes if op.results):
        nodes.setdefault(Origin.of(op).node or op, []).append(op)
    # What is inside a branch or a loop has no one value to compare.
    lasts = (ops[-1] for ops in nodes.values())
    old = [op.results[0] for op in lasts if op.parent_op() is quantizer.function]
    ratios: dict[SSAValue, float | None] = {}
    if arrays is not None:
        new = [quantizer.as_it_was(value).value for value in old]
        function, arguments = quantizer.function, [x.value for x in quantizer.arguments]
        expected = Evaluator(function.args, list(function.body.ops)[:-1], old)(*arrays)
        actual = Evaluator(arguments, quantizer.builder.ops, new)(*arrays)
        pairs = zip(old, expected, actual, strict=True)
        ratios = {x: signal_to_noise(a, b) for x, a, b in pairs if a.shape == b.shape and a.size}
    layers: list[Layer] = []
    for ops in nodes.values():
        origin = Origin.of(ops[-1])
        reason = next(filter(None, map(quantizer.outcomes.get, ops)), None)
        name = origin.node or describe(ops[-1])
        layers.append(
            Layer(name, origin.operator or ops[-1].name, reason, ratios.get(ops[-1].results[0]))
        )
    return Report(tuple(layers))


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
