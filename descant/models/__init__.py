"""Ready-made models: TABLA's benchmarks as `descant.dsl` graphs, and a recommendation system."""

from descant.models.recommendation import RecSys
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
    "RecSys",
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
