"""Measuring the error of quantization on sample data, and keeping a minimum SNR."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue

from descant.api.model import Inputs
from descant.backends.binding import bind_inputs
from descant.ir.evaluate import Evaluator
from descant.ir.origin import Origin
from descant.ir.signature import Signature, body_ops, returned_values
from descant.ir.sizes import SizeMismatch
from descant.ir.types import holds_floats, shape_of
from descant.passes.quantization.conversion import Conversion, layer_name
from descant.passes.quantization.report import Layer, Noise, Report
from descant.support import progress
from descant.support.arrays import Array
from descant.support.errors import DescantError, warn
from descant.support.searching import fewest

_LEAST_SNR = 10
_MOST_DIFFERING = 0.1
_MOST_WORK = 1 << 24
"""Measuring stops after the sample that brings the count of computed elements to this."""


class Samples:
    """The first samples, and what the float function makes of them."""

    def __init__(self, function: FuncOp, pieces: Iterable[Inputs]):
        self.function, self.arrays, work = function, list[list[Array]](), 0
        self.results: list[list[Array]] = []
        run, ports = Evaluator.of(function), Signature.of(function).arguments
        fixed_cost = sum(bool(op.operands) for op in function.walk()) << 12

        def count(value: SSAValue, array: Array) -> None:
            nonlocal work
            work += array.size * array.flags.writeable

        for piece in pieces:
            try:
                self.arrays.append(bind_inputs(ports, piece))
            except SizeMismatch:
                if not self.arrays:
                    raise
                break
            self.results.append(run(*self.arrays[-1], observe=count))
            if (work := work + fixed_cost) >= _MOST_WORK:
                break

    def noise(self, built: Conversion, values: Sequence[SSAValue] = ()) -> dict[SSAValue, Noise]:
        """Measure the quantization noise in the function's results and in `values`."""
        values = [*dict.fromkeys([*returned_values(self.function), *values])]
        new = [built.as_it_was(value).value for value in values]
        converted = Evaluator([x.value for x in built.arguments], built.builder.ops, new)
        original = Evaluator(self.function.args, body_ops(self.function), values)
        found = {value: Noise(shape_of(value)) for value in values}
        for arrays, results in zip(self.arrays, self.results, strict=True):
            expected = results if values == [*returned_values(self.function)] else original(*arrays)
            for value, *pair in zip(values, expected, converted(*arrays), strict=True):
                found[value].add(*pair)
        return found


def _ops_by_layer(built: Conversion) -> list[list[Operation]]:
    nodes: dict[object, list[Operation]] = {}
    for op in (op for op in built.outcomes if op.results):
        nodes.setdefault(Origin.of(op).node or op, []).append(op)
    return [*nodes.values()]


def report_on(built: Conversion, samples: Samples) -> Report:
    """Build the report, and warn of each result that has lost too much precision."""
    nodes, layers = _ops_by_layer(built), list[Layer]()
    # What is inside a branch or a loop has no one value to compare.
    values = [ops[-1].results[0] for ops in nodes if ops[-1].parent_op() is built.function]
    noise = samples.noise(built, values) if samples.arrays else {}
    for *ops, last in nodes:
        reason = next(filter(None, map(built.outcomes.get, (*ops, last))), None)
        found = noise.get(last.results[0], Noise())
        snr = found.snr if samples.arrays else built.weight_snr.get(last)
        operator = Origin.of(last).operator or last.name
        layers.append(Layer(layer_name(last), operator, reason, snr, found.worst_channel))
    ports = Signature.of(built.function).results
    for port, value in zip(ports, returned_values(built.function), strict=True):
        if value in noise and (loss := _loss(noise[value], holds_floats(value))):
            node = Origin.of(value.owner).node if isinstance(value.owner, Operation) else ""
            source = f", from {node!r}," if node not in ("", port.name) else ""
            warn(f"{port.name!r}{source} {loss}; the report shows the losses")
    if samples.arrays:
        return Report(tuple(layers))
    measured = "each SNR is that of the weights" if built.weight_snr else "no SNR is measured"
    return Report(tuple(layers), f"Without sample data, {measured}.")


def _loss(noise: Noise, is_float: bool) -> str | None:
    if not is_float:
        share = noise.differing / max(noise.count, 1)
        return f"differs in {share:.0%} of its values" if share > _MOST_DIFFERING else None
    if noise.snr is not None and not noise.snr >= _LEAST_SNR:
        return f"keeps only {noise.snr:.1f} dB"
    if (worst := noise.worst_channel) is not None and not worst.snr >= _LEAST_SNR:
        return f"keeps only {worst.snr:.1f} dB in channel {worst.place} of axis {worst.axis}"
    return None


def layers_to_keep(
    convert: Callable[[Sequence[str]], Conversion], samples: Samples, least: float
) -> tuple[str, ...]:
    """The fewest layers to leave in float, so that each float result keeps the required SNR."""
    if not samples.arrays:
        raise DescantError("a least SNR needs sample data to be measured on")
    if not any(map(holds_floats, returned_values(samples.function))):
        raise DescantError("a least SNR needs a model with a result that holds floats")
    trials = 0

    def snr(kept: Sequence[str]) -> float:
        nonlocal trials
        progress.report("Choosing layers", trials := trials + 1, None)
        found = [x.snr for key, x in samples.noise(convert(kept)).items() if holds_floats(key)]
        return float(
            np.nan_to_num([x for x in found if x is not None], nan=-np.inf).min(initial=np.inf)
        )

    if snr(()) >= least:
        return ()
    outcomes = convert(()).outcomes
    names = [*dict.fromkeys(layer_name(op) for op, reason in outcomes.items() if reason is None)]
    kept = fewest(sorted(names, key=lambda name: -snr([name])), lambda kept: snr(kept) >= least)
    if (reached := snr(kept)) < least:
        raise DescantError(f"no choice of layers keeps {least:g} dB; the best keeps {reached:.1f}")
    return kept
