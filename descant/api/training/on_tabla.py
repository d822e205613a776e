"""Training in TABLA's own arithmetic: the step is converted, scheduled once, and simulated."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np

from descant.api.fixed_point import streams_of, to_fixed_point
from descant.api.model import Model
from descant.api.scheduling import Scheduled, schedule
from descant.api.simulating import Simulation, summary
from descant.api.training.loop import Trainer
from descant.api.training.recipe import Recipe
from descant.api.training.samples import Samples
from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.schedule.capacity import check_capacity
from descant.backends.tabla.simulate.streaming import Streamer
from descant.ir.signature import main_function
from descant.ir.streams import Stream
from descant.support.errors import DescantError, blaming

_JUDGED_BATCHES = 256
"""The machine computes no loss, so the host does, on the first so many."""


class TablaTrainer(Trainer):
    def __init__(self, model: Model, samples: Samples, recipe: Recipe):
        super().__init__(model, samples, recipe, "interpreter", 1)
        self._flat = self._step_model.specialize(self.example).whole()
        self.fixed: Model | None = None
        """The step in fixed point."""

    def _epochs(self, until: int) -> Iterator[Stream]:
        for first in range(0, until, self.steps_per_epoch):
            steps = range(first, min(first + self.steps_per_epoch, until))
            batches = [self.samples.batch(step, self.recipe.batch) for step in steps]
            stacked = {name: np.stack([each[name] for each in batches]) for name in batches[0]}
            yield from streams_of(self._flat, [{**self.samples.settings, **self.state, **stacked}])

    def scheduled(self, until: int, config: Config, *, holds_data: bool) -> Scheduled:
        """With formats for so many steps. It may hold the first epoch, for the hardware's files."""
        with blaming(self.model.source):
            check_capacity(main_function(self._flat.module), config)
            self.fixed = to_fixed_point(self._flat, self._epochs(until))
            first = next(self._epochs(until if holds_data else 1))
        return schedule(self.fixed, {**first.settings, **first.samples}, config)

    def _loss(self) -> float:
        """For each sample."""
        others = (*self.state, *self._step_model.fixed_inputs)
        given = {name: x for name, x in self.samples.settings.items() if name not in others}
        steps, size = range(min(self.steps_per_epoch, _JUDGED_BATCHES)), self.recipe.batch
        runs = (self._run(given | self.state | self.samples.batch(step, size)) for step in steps)
        return fmean(float(each["loss"]) for each in runs) / size

    def simulate(self, until: int, on_epoch: Callable[[int, float], None] | None) -> Simulation:
        """`on_epoch` is given the step and the loss, first before any training."""
        scheduled = self.scheduled(until, Config(), holds_data=False)
        streamer = Streamer(scheduled.run)
        if on_epoch is not None:
            on_epoch(0, self._loss())
        for stream in self._epochs(until):
            with blaming(self.model.source):
                streamer.run(replace(stream, settings={}))
                if streamer.overflows:
                    raise DescantError(f"on the machine, {streamer.overflows[0]}")
            state = {name: x.astype(self.state[name].dtype) for name, x in streamer.state.items()}
            self.step, self.state = streamer.samples, self.state | state
            if on_epoch is not None:
                on_epoch(self.step, self._loss())
        return summary(scheduled.simulator, streamer, {})
