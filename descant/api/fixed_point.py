"""`descant.quantize` with the precision "fixed"."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ArrayAttr

from descant.api.model import Inputs, Model
from descant.backends.binding import convert_input
from descant.ir.signature import Port, Role, Signature, main_function
from descant.ir.streams import Stream, check_epochs, without_labels
from descant.passes.fixed_point.convert_to_fixed_point import Conversion
from descant.passes.fixed_point.machines import MACHINES, FixedPointMachine
from descant.passes.fixed_point.record_ranges import record_ranges
from descant.passes.fixed_point.report import FixedPointReport, losses, tensor_formats
from descant.passes.pipelines import after_passes
from descant.passes.pipelines.steps import CLEAN_UP, named
from descant.support import progress
from descant.support.errors import DescantError, blaming


def for_one_sample(model: Model, data: Inputs, batch: int = 1) -> Model:
    """The model with fixed shapes. Where its first size is open, that is the batch."""
    if model.is_flat:
        return model.whole()
    ports, data = {port.name: port for port in model.declared}, without_labels(model.declared, data)

    def first(port: Port | None, given: ArrayLike) -> ArrayLike:
        if port is None or port.role is not Role.INPUT or not np.ndim(given):
            return given
        array, size = np.asarray(given), port.shape[0] if port.shape else None
        if size is None or (array.ndim > len(port.shape) and port.name != "target"):
            return array[0]
        return array[: size if type(size) is int else batch]

    return model.specialize({name: first(ports.get(name), x) for name, x in data.items()}).whole()


def streams_of(model: Model, batches: Iterable[Inputs]) -> list[Stream]:
    """An input whose value the model has built in is left out."""
    return [
        Stream.of(model.inputs, {n: x for n, x in batch.items() if n not in model.fixed_inputs})
        for batch in batches
    ]


def quantize_program(
    model: Model, batches: Sequence[Inputs], epochs: int, machine: FixedPointMachine
) -> Model:
    check_epochs(epochs)
    with blaming(model.source):
        if not batches or not all(isinstance(batch, Mapping) for batch in batches):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise DescantError("fixed point takes its ranges from data: a dict of arrays, by name")
        flat = for_one_sample(model, batches[0])
        return to_fixed_point(flat, streams_of(flat, batches) * epochs, machine)


def with_settings(model: Model, data: Inputs) -> Model:
    """Its states and parameters start from the values that the data has for them."""
    function = main_function(module := model.module.clone())
    settings = streams_of(model, [data])[0].settings
    ports = (
        replace(x, default=convert_input(x, settings[x.name])) if x.name in settings else x
        for x in Signature.of(function).arguments
    )
    function.arg_attrs = ArrayAttr(each.encode() for each in ports)
    (changed := model.with_module(module)).report = model.report
    return changed


def for_machine(
    model: Model, data: Inputs | None, epochs: int, machine: FixedPointMachine
) -> Model:
    """Ready for a back end that computes in fixed point. It may be converted already."""
    if data is None:
        return model.flat()
    flat = for_one_sample(model, data)
    if any(port.quantized for port in flat.inputs):
        return with_settings(flat, data)
    return with_settings(quantize_program(flat, [data], epochs, machine), data)


@progress.working("Converting to fixed point")
def to_fixed_point(
    flat: Model, epochs: Iterable[Stream], machine: FixedPointMachine = MACHINES["tabla"]
) -> Model:
    """Convert a model to fixed point.

    Products are reassociated first, since their order decides where they can be rounded.
    """
    with blaming(flat.source):
        names = "drop-monitors", "lower-to-dataflow", "fold-weights", "prepare-fixed-point"
        steps = [named(x, optimize=2) if x == "lower-to-dataflow" else named(x) for x in names]
        real = after_passes(flat.module, *steps, named("dataflow-reassociate"), *CLEAN_UP)
        last_steps = record_ranges(main_function(real), epochs)
        conversion = Conversion(main_function(module := real.clone()), machine)
        function = conversion.run()
        model = flat.with_module(module)
        model.report = FixedPointReport(
            tensor_formats(conversion), losses(main_function(real), function, last_steps)
        )
        model.report.warn_of_losses()
        return model
