"""The first pass after which the interpreter gives another result."""

import warnings
from dataclasses import dataclass, replace

from xdsl.passes import ModulePass

from descant.api.compiling import compile
from descant.api.model import Model, without_baked
from descant.debugging.comparing import Difference, compare
from descant.debugging.trials import Side, Trial, Trials
from descant.dialects import is_quantized, new_context
from descant.ir.verification import verify_module
from descant.passes import pipelines
from descant.passes.pipelines.lower_to_cpu import LowerToCpu
from descant.support.errors import DescantError, DescantWarning


@dataclass(frozen=True)
class FaultyPass:
    name: str
    position: int
    """In the pipeline, from 0."""
    before: Model
    after: Model
    difference: Difference


def _pipeline(side: Side, model: Model) -> list[ModulePass]:
    """The user's passes, and then the back end's own."""
    if side.backend == "cpu":
        from descant.backends.cpu.jit import choose_target

        return [*side.passes, *LowerToCpu(1, choose_target(None).name).steps(model.module)]
    is_plain = side.backend == "tabla" and not is_quantized(model.module)
    return [*side.passes, *(pipelines.LowerToTabla().steps(model.module) if is_plain else ())]


def blame_pass(trials: Trials, trial: Trial) -> FaultyPass | None:
    """On a piece that fails, so that the IR is short. A change of precision is not blamed."""
    assert trial.failure is not None
    number, tolerance = (
        trial.failure.input,
        replace(
            trials.tolerance, precision=None if trials.side.fp16 is None else trials.side.precision
        ),
    )
    with warnings.catch_warnings(action="ignore", category=DescantWarning):
        try:
            before = trials.side.lowered(trial.model.specialize(trial.inputs), [trial.inputs])
            inputs = without_baked(before, trial.inputs)
            expected = compile(before)(inputs)
        except DescantError:
            return None
        for position, each in enumerate(_pipeline(trials.side, before)):
            after = before.with_module(module := before.module.clone())
            try:
                each.apply(new_context(), module)
                verify_module(module)
                actual = compile(after := before.with_module(module))(inputs)
                found = [
                    compare(name, number, x, actual[name], tolerance, trial.scales[name])
                    for name, x in expected.items()
                ]
            except DescantError as error:
                found = [Difference("", number, 1, 1, cause=str(error))]
            if difference := next((x for x in found if x.failing), None):
                return FaultyPass(each.name, position, before, after, difference)
            before = after
    return None
