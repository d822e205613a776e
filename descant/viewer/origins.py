"""Places a program's instructions by the names that it records."""

from collections.abc import Iterable, Sequence

from descant.ir.signature import Port, Role
from descant.support.errors import DescantError, warn
from descant.viewer.boxes import NO_BOX, Boxes
from descant.viewer.layers import Layers


def boxes_of_origins(
    origins: Iterable[str], operands: Sequence[Port], layers: Layers, boxes: Boxes
) -> dict[str, int]:
    """The number of a box for each origin. The program's `operands` must suit the model."""
    another, sizes = "the schedule is of another model", {x.name: x.size for x in operands}
    for port in (x for x in layers.model.inputs if x.role is Role.INPUT):
        if sizes.get(port.name) != port.size:
            raise DescantError(f"{another}: it takes no {port.name!r} of {port.size} elements")
    texts = dict.fromkeys(filter(None, origins))
    if texts and layers.of_origin.keys().isdisjoint(texts):
        raise DescantError(f"{another}: this one has no {next(iter(texts))}")
    if unknown := [text for text in texts if text not in layers.of_origin]:
        others = f" and {len(unknown) - 1} more" * (len(unknown) > 1)
        warn(f"the schedule also has work that is in no layer, for {unknown[0]}{others}")
    found = {text: layers.of_origin.get(text) for text in texts}
    return {text: NO_BOX if x is None else boxes.numbers[x] for text, x in found.items()}
