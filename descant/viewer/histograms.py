"""A profile's histograms, rebinned coarsely enough to be drawn."""

from dataclasses import dataclass

import numpy as np
from xdsl.ir import Operation, SSAValue

from descant.api.fingerprints import checked
from descant.api.model import Model
from descant.api.profiling import folded
from descant.dialects import is_quantized
from descant.ir.constants import ConstantBase
from descant.ir.origin import Origin
from descant.ir.signature import main_function, returned_values
from descant.passes.quantization.histogram import Histogram
from descant.passes.quantization.profile import Profile
from descant.passes.quantization.profile_keys import TensorKeys
from descant.passes.quantization.profile_lookup import find_histograms
from descant.support.errors import DescantError, listing, warn
from descant.viewer.layers import Layers

_MOST_BARS = 64


@dataclass(frozen=True)
class Bars:
    low: float
    high: float
    counts: list[float]

    @staticmethod
    def of(histogram: Histogram) -> "Bars":
        bins, below = len(histogram.counts), np.concatenate([[0], histogram.counts.cumsum()])
        edges = np.linspace(0, bins, min(_MOST_BARS, bins) + 1)
        counts = np.diff(np.interp(edges, np.arange(bins + 1), below).round())
        return Bars(histogram.low, histogram.high, counts.tolist())


def fitted_profile(profile: Profile, model: Model, layers: Layers) -> Profile:
    """Check a profile of the model as it was given, and name its tensors as the layers do."""
    given = model.module
    if {op.dialect_name() for op in given.walk()} & {"dataflow", "tabla", "simd"}:
        raise DescantError("a profile is of graph IR, and this model is already lowered")
    # Quantizing changed the weights, so only the names can tell whether such a model fits.
    if not (quantized := is_quantized(given)):
        checked(profile, model)
    found = find_histograms(function := main_function(folded(given)), profile)
    if quantized or profile.fingerprint is None:
        cause = "the model is already quantized" if quantized else "it records no fingerprint"
        warn(f"the profile may be of another model: {cause}, so only names were compared")
    names = TensorKeys(function)
    # The sample data need not take every branch.
    own = (x for x in names if x.owner.parent_op() is function)
    if not quantized and (lacking := [names[x].current for x in own if x not in found]):
        warn(f"the profile may be of another model: it lacks {listing(lacking, 3)}")
    renamed = TensorKeys(main_function(folded(layers.model.module))).values()
    pairs = zip(names, renamed, strict=True)
    return Profile({key.current: found[x] for x, key in pairs if x in found})


def _weights_read_by(op: Operation) -> list[object]:
    return [x.owner.weight for x in op.operands if isinstance(x.owner, ConstantBase)]


def histograms_of(layers: Layers, profile: Profile) -> dict[int | str, Bars]:
    """The histograms of the inputs by position, and of the layers' last results by layer name.

    A profile is taken after folding, so a product that absorbed a later factor has none.
    """
    function = main_function(folded(layers.model.module))
    found = find_histograms(function, profile) if profile.tensors else {}
    ops = [op for op in function.body.walk() if op.results]
    by_tensor = {Origin.of(op).tensor: op.results[0] for op in ops}
    by_layer = {Origin.of(op).node: op for op in ops if not isinstance(op, ConstantBase)}
    values: dict[int | str, SSAValue | None] = {x.index: x for x in function.args}
    given = returned_values(main_function(layers.model.module))
    returned = dict(zip(given, returned_values(function), strict=True))
    for layer in (x for x in layers if x.ops[-1].results):
        last, now = layer.ops[-1], by_layer.get(layer.name)
        if last.results[0] in returned:
            values[layer.name] = returned[last.results[0]]
        elif tensor := Origin.of(last).tensor:
            values[layer.name] = by_tensor.get(tensor)
        elif now and (now.name, _weights_read_by(now)) == (last.name, _weights_read_by(last)):
            values[layer.name] = now.results[0]
    return {key: Bars.of(found[x]) for key, x in values.items() if x is not None and x in found}
