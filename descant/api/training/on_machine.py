"""Training in an accelerator's arithmetic: the step is converted, compiled once, and simulated."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from statistics import fmean

import numpy as np

from descant.api.fixed_point import streams_of, to_fixed_point, with_settings
from descant.api.model import Model
from descant.api.scheduling import Scheduled, schedule
from descant.api.training.loop import Trainer
from descant.api.training.recipe import Recipe
from descant.api.training.samples import Samples
from descant.backends.backend import Backend
from descant.backends.streaming import Simulation, Streamer
from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.schedule.capacity import check_capacity
from descant.backends.tabla.simulate.streaming import TablaStreamer
from descant.ir.signature import main_function
from descant.ir.streams import Stream
from descant.passes.fixed_point.machines import MACHINES
from descant.support.errors import DescantError, blaming

_JUDGED_BATCHES = 256
"""The accelerator computes no loss, so the host does, on at most this many batches."""


class MachineTrainer(Trainer):
    def __init__(self, model: Model, samples: Samples, recipe: Recipe, backend: Backend):
        super().__init__(model, samples, recipe, "interpreter", 1)
        self._flat = self._step_model.specialize(self.example).whole()
        self.backend = backend
        self.fixed: Model | None = None
        """The step in fixed point."""

    def _epochs(self, until: int) -> Iterator[Stream]:
        for first in range(0, until, self.steps_per_epoch):
            steps = range(first, min(first + self.steps_per_epoch, until))
            batches = [self.samples.batch(step, self.recipe.batch) for step in steps]
            stacked = {name: np.stack([each[name] for each in batches]) for name in batches[0]}
            yield from streams_of(self._flat, [{**self.samples.settings, **self.state, **stacked}])

    def converted(self, until: int) -> Model:
        """The step in fixed point, calibrated over `until` steps, with its initial weights."""
        machine = self.backend.fixed_point or MACHINES["tabla"]
        with blaming(self.model.source):
            step = to_fixed_point(self._flat, self._epochs(until), machine)
            self.fixed = with_settings(step, next(self._epochs(1)).settings)
        return self.fixed

    def _streamer(self, until: int) -> Streamer:
        if self.backend.fixed_point is None:
            return TablaStreamer(self.scheduled(until, Config(), holds_data=False).simulator)
        with blaming(self.model.source):
            return self.backend.streamer(self.backend.lower(self.converted(until).module))

    def scheduled(self, until: int, config: Config, *, holds_data: bool) -> Scheduled:
        """Schedule the step for TABLA. With `holds_data`, the hardware's files get one epoch."""
        with blaming(self.model.source):
            check_capacity(main_function(self._flat.module), config)
            first = next(self._epochs(until if holds_data else 1))
        return schedule(self.converted(until), {**first.settings, **first.samples}, config)

    def _loss(self) -> float:
        """The mean loss per sample."""
        others = (*self.state, *self._step_model.fixed_inputs)
        given = {name: x for name, x in self.samples.settings.items() if name not in others}
        steps, size = range(min(self.steps_per_epoch, _JUDGED_BATCHES)), self.recipe.batch
        runs = (self._run(given | self.state | self.samples.batch(step, size)) for step in steps)
        return fmean(float(each["loss"]) for each in runs) / size

    def simulate(self, until: int, on_epoch: Callable[[int, float], None] | None) -> Simulation:
        """`on_epoch` is given the step and the loss, first before any training."""
        streamer, done = self._streamer(until), None
        if on_epoch is not None:
            on_epoch(0, self._loss())
        for stream in self._epochs(until):
            with blaming(self.model.source):
                streamer.run(replace(stream, settings={}))
                if (done := streamer.so_far()).overflows:
                    raise DescantError(f"on the machine, {done.overflows[0]}")
            state = {name: x.astype(self.state[name].dtype) for name, x in done.results.items()}
            self.step, self.state = done.samples, self.state | state
            if on_epoch is not None:
                on_epoch(self.step, self._loss())
        return done or streamer.so_far()
