"""The graph that the page draws: a box for each input, layer and output."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from xdsl.ir import SSAValue

from descant.debugging.layers import Layer, Layers
from descant.dialects import quant
from descant.ir.quantized import Uniform
from descant.ir.signature import Port, main_function, returned_values
from descant.ir.types import quantization_of, shape_of, storage_of, uniform_of
from descant.support.arrays import show_shape
from descant.viewer.levels import Level


@dataclass(frozen=True)
class Box:
    kind: Literal["input", "layer", "output"]
    name: str
    operator: str
    type: str
    scale: str | None
    reads: list[int] = field(default_factory=list[int])
    """The numbers of other boxes."""
    tensors: dict[str, str] = field(default_factory=dict[str, str])
    """The type of each of a layer's results, by its name."""
    levels: dict[str, list[str]] = field(default_factory=dict[str, list[str]])
    nodes: dict[str, int] = field(default_factory=dict[str, int])


def _show_scale(found: Uniform | None) -> str | None:
    if found is None:
        return None
    if found.axis is not None:
        return f"{found.storage}, scales up to {max(found.scales):.3g}"
    return f"{found.storage}, scale {found.scales[0]:.3g}, zero {found.zero_points[0]}"


def _last_scale(values: Iterable[SSAValue]) -> Uniform | None:
    """A 32-bit accumulator is rescaled by the next layer, but users look for that scale here."""
    stored = (x.owner.input if isinstance(x.owner, quant.DequantizeOp) else x for x in values)
    if not (quantized := [x for x in stored if isinstance(quantization_of(x), Uniform)]):
        return None
    last = quantized[-1]
    rounded = (x.operation.result for x in last.uses if isinstance(x.operation, quant.RescaleOp))
    choices = [*map(uniform_of, (last, *rounded))]
    return next((each for each in choices if not each.is_wide), choices[0])


def _show_type(value: SSAValue) -> str:
    return f"{show_shape(shape_of(value))} {storage_of(value)}"


def _port_box(kind: Literal["input", "output"], port: Port, reads: list[int]) -> Box:
    role = f"new {port.updates}" if port.updates else port.role.value
    type = f"{show_shape(port.shape)} {port.dtype}"
    return Box(kind, port.name, role, type, _show_scale(port.quantized), reads)


def boxes_of(layers: Layers, levels: Mapping[str, Level]) -> list[Box]:
    model, function = layers.model, main_function(layers.model.module)
    numbers: dict[SSAValue, int] = {x: number for number, x in enumerate(function.args)}
    for number, layer in enumerate(layers, len(numbers)):
        numbers |= dict.fromkeys(layer.values, number)

    def layer_box(layer: Layer) -> Box:
        in_integers = levels["quantized"].ops.get(layer.name) or layer.ops
        return Box(
            "layer",
            layer.name,
            layer.operator,
            _show_type(layer.ops[-1].results[0]),
            _show_scale(_last_scale(x for op in in_integers for x in op.results)),
            [*dict.fromkeys(numbers[x] for x in layers.inputs_of([layer]))],
            {name: _show_type(x) for x in layer.values if (name := layers.names[x])},
            {name: level.lines.get(layer.name, []) for name, level in levels.items()},
            dict(levels["tabla"].node_counts(layer.name).most_common()),
        )

    results = zip(model.outputs, returned_values(function), strict=True)
    return [
        *(_port_box("input", port, []) for port in model.inputs),
        *map(layer_box, layers),
        *(_port_box("output", port, [numbers[x]] if x in numbers else []) for port, x in results),
    ]
