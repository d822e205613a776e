"""Ready-made models, as `descant.dsl` graphs."""

from descant.models.tabla_benchmarks import (
    backprop,
    conv,
    fft,
    linear,
    linear_inference,
    logistic,
    reco,
    svm,
    svm_wifi,
    svm_wifi_inference,
)

__all__ = [
    "backprop",
    "conv",
    "fft",
    "linear",
    "linear_inference",
    "logistic",
    "reco",
    "svm",
    "svm_wifi",
    "svm_wifi_inference",
]
