"""In which numbers each layer computes, and what the quantizer reported on it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import isfinite

from xdsl.ir import Operation, SSAValue

from descant.dialects import quant
from descant.dialects.quant.casts import CastOp
from descant.ir.quantized import Uniform
from descant.ir.types import holds_floats, quantization_of, uniform_of
from descant.passes.quantization.report import Layer as Outcome
from descant.passes.quantization.report import Report
from descant.viewer.boxes import Boxes
from descant.viewer.levels import Levels


@dataclass
class Precision:
    label: str
    """A summary that is short enough to fit in a box."""
    is_float: bool = False
    facts: list[tuple[str, str]] = field(default_factory=list[tuple[str, str]])


@dataclass(frozen=True)
class Row:
    """One row of the quantizer's report."""

    name: str
    operator: str
    box: int | None
    reason: str | None
    snr: float | None
    """The SNR, for sorting. None if it is not finite, or was not measured."""
    shown: str


def _show(uniform: Uniform) -> str:
    scales = uniform.scales
    if uniform.axis is None:
        return f"{uniform.storage}, scale {scales[0]:.3g}, zero {uniform.zero_points[0]}"
    return f"{uniform.storage}, scales {min(scales):.3g} to {max(scales):.3g}"


def _of_uniform(uniform: Uniform) -> Precision:
    scale = f"scale {uniform.scales[0]:.3g}" if uniform.axis is None else "scales by channel"
    return Precision(f"{uniform.storage}, {scale}", facts=[("Quantized as", _show(uniform))])


def _of_value(value: SSAValue) -> Precision:
    """An accumulator is rounded by a later layer, but users look for that scale here."""
    found = _of_uniform(own := uniform_of(value))
    rescales = (x.operation for x in value.uses if isinstance(x.operation, quant.RescaleOp))
    narrow = [each for op in rescales if not (each := uniform_of(op.result)).is_wide]
    if own.is_wide and narrow:
        found.label = f"{own.storage} → {_of_uniform(narrow[0]).label}"
        found.facts += [("Then rounded to", text) for text in dict.fromkeys(map(_show, narrow))]
    return found


def _of_ops(ops: Sequence[Operation]) -> Precision | None:
    """The casts of its operands say nothing of how a layer computes."""
    work = [op for op in ops if not isinstance(op, CastOp)] or ops
    values = [x for op in work if not op.regions for x in op.results]
    if values and isinstance(quantization_of(values[-1]), Uniform):
        return _of_value(values[-1])
    operands = [x for op in work for x in op.operands]
    if values and holds_floats(values[-1]) and not any(map(quantization_of, operands)):
        return Precision("float", is_float=True, facts=[("Precision", "float")])
    return None


def _decibels(ratio: float | None) -> str:
    return "" if ratio is None else f"{ratio:.1f} dB"


def _with_outcome(found: Precision | None, outcome: Outcome) -> Precision:
    if outcome.reason is not None:
        found = Precision("float", True, [("Precision", f"float: {outcome.reason}")])
    elif found is None or found.is_float:
        # Only its weights are quantized, or it has become part of another layer's op.
        found = Precision("quantized", facts=[("Precision", "quantized")])
    if outcome.snr is not None:
        found.label = f"{found.label.partition(',')[0]}, {_decibels(outcome.snr)}"
        found.facts.append(("Signal-to-noise ratio", _decibels(outcome.snr)))
    if (worst := outcome.worst_channel) is not None:
        text = f"{_decibels(worst.snr)}, in channel {worst.place} of axis {worst.axis}"
        found.facts.append(("Worst channel", text))
    return found


def _boxes_of_rows(report: Report, boxes: Boxes) -> list[int | None]:
    numbers = {layer.name: n for layer, n in boxes.numbers.items()}
    # The quantizer has one row for all the nodes of a name, with the noise of the last.
    unreported = numbers.keys() - {x.name for x in report.layers}
    repeated = {name.rpartition("#")[0] for name in unreported}
    return [None if x.name in repeated else numbers.get(x.name) for x in report.layers]


def rows_of(report: Report, boxes: Boxes) -> list[Row]:
    return [
        Row(x.name, x.operator, box, x.reason, x.snr if is_finite else None, _decibels(x.snr))
        for x, box in zip(report.layers, _boxes_of_rows(report, boxes), strict=True)
        for is_finite in [x.snr is not None and isfinite(x.snr)]
    ]


def precisions_of(boxes: Boxes, levels: Levels) -> dict[int, Precision]:
    found = {n: _of_uniform(port.quantized) for n, port in boxes.ports.items() if port.quantized}
    for layer, number in boxes.numbers.items():
        if precision := _of_ops(levels["quantized"].ops.get(layer.name, ())):
            found[number] = precision
    if (report := levels.report) is not None:
        for outcome, number in zip(report.layers, _boxes_of_rows(report, boxes), strict=True):
            if number is not None:
                found[number] = _with_outcome(found.get(number), outcome)
    return found
