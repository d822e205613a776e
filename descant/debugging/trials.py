"""Running pieces of a model on the side under test, from the reference's values."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from xdsl.ir import SSAValue
from xdsl.passes import ModulePass

from descant.api.adapters import OnnxAdapter
from descant.api.compiling import compile
from descant.api.loading import load
from descant.api.model import Inputs, Model, as_names, without_fixed_inputs
from descant.api.profiling import arrays_for, record
from descant.api.quantizing import quantize, to_fp16
from descant.backends.backend import Backend
from descant.backends.guarding import guarded
from descant.debugging.comparing import Difference, Scale, Tolerance, compare
from descant.debugging.layers import Layer, Layers, step_of
from descant.ir.signature import main_function, returned_values
from descant.ir.types import dtype_of, size_of
from descant.passes.checking import apply_passes
from descant.support import progress
from descant.support.arrays import FLOAT32, Array
from descant.support.errors import DescantError, DescantWarning, PlugInFailed

Arrays = dict[str, Array]


def feed_for(piece: Model, known: Arrays) -> Arrays:
    return {port.name: known[port.name] for port in piece.declared}


@dataclass(frozen=True)
class Side:
    """The side under test: what is done to a model, and what then runs it."""

    backend: Backend
    fp16: Mapping[str, Any] | None = None
    quantization: Mapping[str, Any] | None = None
    passes: Sequence[ModulePass] = ()

    @property
    def precision(self) -> str | None:
        if self.quantization is not None:
            return self.quantization.get("precision", "int8")
        return None if self.fp16 is None else self.fp16.get("format", "fp16").replace("fp", "float")

    def keeping(self, names: Sequence[str]) -> "Side":
        """With some more layers left in float."""
        fp16, quantization = (
            None if each is None else {**each, "skip": [*as_names(each.get("skip")), *names]}
            for each in (self.fp16, self.quantization)
        )
        return replace(self, fp16=fp16, quantization=quantization)

    def lowered(self, model: Model, samples: Sequence[Inputs]) -> Model:
        """The model converted to this side's precision."""
        types = (x.type for op in model.module.walk() for x in op.operands)
        has_floats = any(dtype_of(x) == FLOAT32 and size_of(x) for x in types)
        if self.quantization is not None and has_floats:
            model = quantize(model, profile=record(model, samples)[0], **self.quantization)
        return model if self.fp16 is None else to_fp16(model, **self.fp16)

    def compile(self, model: Model, samples: Sequence[Inputs]) -> Callable[[Inputs], Arrays]:
        model = self.lowered(model, samples)
        for each in self.passes:
            with guarded(f"the pass {each.name}"):
                model = apply_passes(model, each)
        return compile(model, self.backend)


@dataclass
class Trial:
    """One model on the side under test. The arrays are those of its first failure."""

    layers: Sequence[Layer]
    model: Model
    results: dict[str, SSAValue]
    scales: dict[str, Scale] = field(default_factory=dict[str, Scale])
    differences: list[Difference] = field(default_factory=list[Difference])
    inputs: Inputs = field(default_factory=dict[str, Array])
    expected: Arrays = field(default_factory=dict[str, Array])
    actual: Arrays = field(default_factory=dict[str, Array])
    traceback: str = ""
    """The traceback of the first exception in a plug-in."""

    @property
    def failure(self) -> Difference | None:
        failures = (each for each in self.differences if each.failing)
        return min(failures, key=lambda each: (each.input, not each.not_finite), default=None)


class Trials:
    """Runs pieces of one specialisation of the model, on the sets of inputs that share it."""

    def __init__(
        self,
        model: Model,
        feeds: Mapping[int, Inputs],
        side: Side,
        reference: Backend,
        tolerance: Tolerance,
    ):
        self.model, self.side, self.reference, self.tolerance = model, side, reference, tolerance
        self.compilations = 0
        # Each set starts from the initial state, whatever the one before made of it.
        self.feeds: dict[int, Inputs] = {}
        run = compile(model, reference)
        initial, self.expected = dict(run.state), dict[int, Arrays]()
        for number, feed in feeds.items():
            self.feeds[number] = initial | without_fixed_inputs(model, feed)
            self.expected[number] = run(self.feeds[number])

    @cached_property
    def layers(self) -> Layers:
        return Layers(self.model)

    def piece(
        self, layers: Sequence[Layer], results: dict[str, SSAValue], backend: Backend
    ) -> Model:
        proto = self.layers.as_onnx(layers, results) if isinstance(backend, OnnxAdapter) else None
        return (
            self.layers.piece(layers, results) if proto is None else load(proto, guess_state=False)
        )

    @cached_property
    def values(self) -> dict[int, Arrays]:
        """The reference's value of every tensor between layers."""
        every = self.layers[:]
        piece = self.piece(every, self.layers.results_of(every), self.reference)
        run, found = compile(piece, self.reference), dict[int, Arrays]()
        for number, feed in self.feeds.items():
            given = dict(
                zip(
                    (port.name for port in self.model.inputs),
                    arrays_for(self.model, feed),
                    strict=True,
                )
            )
            found[number] = given | run(feed_for(piece, given))
        return found

    def whole(self) -> Trial:
        """Try the whole model, as it would be deployed."""
        returned = returned_values(main_function(self.model.module))
        results = {port.name: x for port, x in zip(self.model.outputs, returned, strict=True)}
        return self._run(Trial((), self.model, results), self.feeds, self.expected, PlugInFailed)

    def of(self, layers: Sequence[Layer], results: dict[str, SSAValue] | None = None) -> Trial:
        """Only what leaves the piece is a result, unless others are named, so the rest can fuse."""
        results = self.layers.results_of(layers, layers) if results is None else results
        piece = self.piece(layers, results, self.side.backend)
        feeds = {n: feed_for(piece, known) for n, known in self.values.items()}
        with warnings.catch_warnings(action="ignore", category=DescantWarning):
            return self._run(Trial(layers, piece, results), feeds, self.values, DescantError)

    def _run(
        self,
        trial: Trial,
        feeds: Mapping[int, Inputs],
        expected: Mapping[int, Arrays],
        caught: type[Exception],
    ) -> Trial:
        self.compilations += 1
        progress.report("Compiling pieces", self.compilations, None)
        run, monitors = None, {port.name for port in trial.model.outputs if port.monitor}
        for name, value in trial.results.items():
            trial.scales[name] = Scale.of(
                (each[name] for each in expected.values()), step_of(value)
            )
        for number, feed in feeds.items():
            wanted, actual = (
                {name: expected[number][name] for name in trial.results},
                dict[str, Array](),
            )
            try:
                run = run or self.side.compile(trial.model, [*feeds.values()])
                actual = run(feed)
                found = [
                    compare(name, number, x, actual[name], self.tolerance, trial.scales[name])
                    for name, x in wanted.items()
                    # A back end may leave out the monitors of a training step.
                    if name in actual or name not in monitors
                ]
            except caught as error:
                cause = str(error).removeprefix(f"{self.model.source}: ")
                found = [Difference(next(iter(wanted), ""), number, 1, 1, cause=cause)]
                if isinstance(error, PlugInFailed):
                    trial.traceback = trial.traceback or error.traceback
            if trial.failure is None and any(each.failing for each in found):
                trial.inputs, trial.expected, trial.actual = feed, wanted, actual
            trial.differences += found
        return trial
