"""The numpy interpreter: the reference for every pass and back end, at any mix of levels."""

from dataclasses import dataclass

import numpy as np
from xdsl.dialects.builtin import ModuleOp

from descant.backends.backend import Backend
from descant.backends.executable import Kernel
from descant.ir.evaluate import Evaluator
from descant.ir.signature import main_function
from descant.support.arrays import Array, widen
from descant.support.errors import warn


@dataclass(frozen=True)
class InterpreterBackend(Backend):
    name = "interpreter"
    runs_any_model = True

    def verify(self, lowered: ModuleOp) -> None:
        Evaluator.of(main_function(lowered))

    def compile(self, lowered: ModuleOp) -> Kernel:
        run = Evaluator.of(main_function(lowered))
        if not any(op.dialect_name() == "tabla" for op in lowered.walk()):
            return run

        def checked(*arrays: Array) -> list[Array]:
            results = run(*arrays)
            if any(np.isnan(widen(result)).any() for result in results):
                warn(
                    "a result is NaN. TABLA chooses by multiplying with 0 or 1, so an infinity or "
                    "NaN shows here even where the model would not choose it"
                )
            return results

        return checked
