"""The format that each tensor of a fixed-point program got, and what its results lose."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from descant.ir.constants import ConstantBase
from descant.ir.evaluate import Evaluator
from descant.ir.origin import Origin
from descant.ir.signature import Port, Signature
from descant.passes.fixed_point.convert_to_fixed_point import Conversion
from descant.passes.fixed_point.steps import Number
from descant.passes.quantization.report import signal_to_noise
from descant.support.arrays import FLOAT64, Array
from descant.support.errors import counted, warn
from descant.support.tables import tabulate

_LEAST_SNR = 10
_MOST_LOST = 0.25


@dataclass(frozen=True)
class TensorFormat:
    name: str
    operator: str
    """Or the role of an argument."""
    magnitude: float
    """The largest magnitude on the sample data."""
    fraction_bits: int
    rescaled_to: tuple[int, ...]
    """The fraction bits of the formats that it is shifted right to."""


@dataclass(frozen=True)
class Loss:
    name: str
    snr: float
    """The SNR in decibels of an output, or of what a step adds to a state."""
    lost: float | None
    """For a state, the share of the updates that rounds to zero, weighed by their size."""


@dataclass(frozen=True)
class FixedPointReport:
    tensors: tuple[TensorFormat, ...]
    results: tuple[Loss, ...]

    def __str__(self) -> str:
        rows = [
            [
                x.name,
                x.operator,
                f"{x.magnitude:.3g}",
                str(x.fraction_bits),
                ", ".join(map(str, x.rescaled_to)),
            ]
            for x in self.tensors
        ]
        lines = [tabulate(["tensor", "from", "largest", "fraction bits", "rescaled to"], rows)]
        lines.append(counted(sum(len(x.rescaled_to) for x in self.tensors), "rescale"))
        lines += (
            f"{x.name}: {x.snr:.1f} dB"
            if x.lost is None
            else f"the updates of {x.name}: {x.snr:.1f} dB, and {x.lost:.0%} round to zero"
            for x in self.results
        )
        return "\n".join(lines)

    def warn_of_losses(self) -> None:
        for each in self.results:
            if each.lost is not None and each.lost > _MOST_LOST:
                warn(
                    f"{each.lost:.0%} of the updates of {each.name!r} round to zero in its word; "
                    "raise the learning rate, or scale the data so that the weights stay smaller"
                )
            elif each.lost is None and not each.snr >= _LEAST_SNR:
                warn(f"{each.name!r} keeps only {each.snr:.1f} dB in fixed point")


def _named(number: Number, ports: Mapping[object, Port]) -> tuple[str, str] | None:
    op = number.value.owner
    if not isinstance(op, Operation):
        return ports[number.value].name, ports[number.value].role.value
    if isinstance(op, ConstantBase):
        return None if op.weight is None else (op.weight.data, "weight")
    origin = Origin.of(op)
    kinds = (getattr(getattr(op, key, None), "data", None) for key in ("combiner", "fn"))
    what = " of ".join(filter(None, kinds)) or "copy"
    return origin.tensor or origin.node or number.value.name_hint or str(origin), what


def tensor_formats(conversion: Conversion) -> tuple[TensorFormat, ...]:
    function = conversion.function
    ports: dict[object, Port] = dict(
        zip(function.args, Signature.of(function).arguments, strict=True)
    )
    return tuple(
        TensorFormat(
            *names,
            number.range.magnitude,
            conversion.formats.made[number.maker],
            tuple(sorted(conversion.rescaled.get(number, ()))),
        )
        for number in conversion.numbers.of_value.values()
        if (names := _named(number, ports))
    )


def losses(real: FuncOp, fixed: FuncOp, steps: Sequence[Sequence[Array]]) -> tuple[Loss, ...]:
    """Both programs take single steps from the same arguments."""
    signature, exact, rounded = Signature.of(fixed), Evaluator.of(real), Evaluator.of(fixed)
    places = {port.name: n for n, port in enumerate(signature.arguments)}
    pairs: dict[Port, list[tuple[Array, Array]]] = {x: [] for x in signature.results if x.quantized}
    for arrays in steps:
        words = [
            (x if port.quantized is None else port.quantized.quantize(x)).astype(port.dtype)
            for port, x in zip(signature.arguments, arrays, strict=True)
        ]
        for port, wanted, found in zip(
            signature.results, exact(*arrays), rounded(*words), strict=True
        ):
            if port.updates is not None and port.quantized is not None:
                wanted, found = wanted - arrays[n := places[port.updates]], found - words[n]
            if port.quantized is not None:
                pairs[port].append((wanted.astype(FLOAT64), port.quantized.dequantize(found)))

    def loss(port: Port) -> Loss:
        wanted, found = map(np.array, zip(*pairs[port], strict=True))
        lost = float(np.abs(wanted[found == 0]).sum() / (np.abs(wanted).sum() or 1))
        snr = signal_to_noise(wanted, found)
        return Loss(port.updates or port.name, snr, None if port.updates is None else lost)

    return tuple(map(loss, pairs))
