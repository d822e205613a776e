"""A profile's histograms, few enough in bins to be drawn."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from descant.api.profiling import folded, graph_copy
from descant.dialects.core.origin import Origin
from descant.dialects.core.signature import main_function
from descant.passes.pipelines import is_quantized
from descant.quantization.histogram import Histogram
from descant.quantization.profile import Profile, check_fingerprint, find_histograms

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


def histograms_of(module: ModuleOp, profile: Profile) -> dict[int | str, Bars]:
    """Of each input by its position, and of each layer's last result by the layer's name."""
    # Quantizing changed the weights, so only the names can tell whether such a model fits.
    if not is_quantized(module):
        check_fingerprint(main_function(graph_copy(module)), profile)
    function = main_function(folded(module))
    found = find_histograms(function, profile)
    bars: dict[int | str, Bars] = {x.index: Bars.of(found[x]) for x in function.args if x in found}
    for op in function.body.ops:
        bars |= {Origin.of(op).node: Bars.of(found[x]) for x in op.results if x in found}
    return bars
