"""The first pass after which the interpreter gives another result."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

from xdsl.passes import ModulePass

from descant.api.compiling import compile
from descant.api.model import Inputs, Model, without_fixed_inputs
from descant.backends.backend import Backend
from descant.backends.binding import bind_inputs
from descant.backends.guarding import guarded
from descant.backends.partitioned import PartitionedBackend, PartitionedKernel
from descant.debugging.comparing import Difference, Scale, Tolerance, compare
from descant.debugging.layers import step_of
from descant.debugging.trials import Trial, Trials
from descant.ir.context import new_context
from descant.ir.evaluate import Evaluator
from descant.ir.signature import main_function, returned_values
from descant.ir.verification import verify_module
from descant.passes.partitioning.plan import Plan
from descant.passes.rewriting.pipeline import flattened
from descant.support.errors import DescantError, DescantWarning


@dataclass(frozen=True)
class FaultyPass:
    name: str
    position: int
    """In the pipeline, from 0."""
    before: Model
    after: Model
    difference: Difference
    place: str = ""
    """A description of the partition, if the pass ran on only one."""


def blame_pass(trials: Trials, trial: Trial) -> FaultyPass | None:
    """Find the first pass that changes the result.

    It works on a failing piece of the model, so that the IR is short. A change of precision is not
    blamed.
    """
    assert trial.failure is not None
    side = trials.side
    tolerance = replace(trials.tolerance, precision=None if side.fp16 is None else side.precision)
    with warnings.catch_warnings(action="ignore", category=DescantWarning):
        try:
            model = side.lowered(trial.model.specialize(trial.inputs), [trial.inputs])
            inputs = without_fixed_inputs(model, trial.inputs)
            search = _Search(model, inputs, trial.failure.input, tolerance, trial.scales)
            return search.through(side.passes) or search.through_backend(side.backend)
        except DescantError:
            return None


class _Search:
    """A model that is lowered pass by pass, and the results that it must preserve."""

    def __init__(
        self,
        model: Model,
        inputs: Inputs,
        number: int,
        tolerance: Tolerance,
        scales: dict[str, Scale],
    ):
        self.model, self.inputs, self.number, self.tolerance = model, inputs, number, tolerance
        self.expected, self.position = compile(model)(inputs), 0
        self.monitors = {port.name for port in model.outputs if port.monitor}
        values = zip(model.outputs, returned_values(main_function(model.module)), strict=True)
        self.scales = {
            port.name: scales.get(port.name) or Scale.of([self.expected[port.name]], step_of(value))
            for port, value in values
        }

    def through(self, passes: Sequence[ModulePass]) -> FaultyPass | None:
        module = self.model.module.clone()
        for each in flattened(passes, module):
            after = self.model
            try:
                with guarded(f"the pass {each.name}"):
                    each.apply(new_context(), module)
                after = self.model.with_module(module.clone())
                verify_module(module)
                difference = self._difference(after)
            except DescantError as error:
                difference = Difference("", self.number, 1, 1, cause=str(error))
            if difference is not None:
                return FaultyPass(each.name, self.position, self.model, after, difference)
            self.model, self.position = after, self.position + 1
        return None

    def _difference(self, after: Model) -> Difference | None:
        try:
            run = compile(after)
        except DescantError:
            # A plug-in's ops need not say what they compute, and then only a later pass shows.
            return None
        actual = run(self.inputs)
        for name, x in self.expected.items():
            if name not in actual:
                if name not in self.monitors:
                    return Difference(name, self.number, 1, 1, cause=f"{name!r} is gone")
                continue
            found = compare(name, self.number, x, actual[name], self.tolerance, self.scales[name])
            if found.failing:
                return found
        return None

    def through_backend(self, backend: Backend) -> FaultyPass | None:
        found = self.through(backend.steps(self.model.module))
        if found is not None or not isinstance(backend, PartitionedBackend):
            return found
        plan = Plan(self.model.module)
        interpreted = PartitionedKernel(plan, [Evaluator.of(x.function) for x in plan.partitions])
        values = interpreted.values(bind_inputs(self.model.inputs, self.inputs))
        for partition, own, module in backend.parts(plan):
            part = Model(module, self.model.source)
            pairs = zip(part.inputs, partition.call.operands, strict=True)
            inputs = {port.name: values[x] for port, x in pairs}
            search = _Search(part, inputs, self.number, self.tolerance, {})
            if (found := search.through_backend(own)) is not None:
                return replace(found, place=f", of {own.name} in the partition {partition.name}")
        return None
