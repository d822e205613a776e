"""The loop of `descant train`."""

from collections.abc import Mapping
from dataclasses import asdict
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from descant.api.compiling import compile, configured
from descant.api.differentiating import differentiate, is_weight, replace_weights
from descant.api.fingerprints import fingerprint_of
from descant.api.model import Model
from descant.api.saving import save
from descant.api.training.checkpoints import Checkpoint
from descant.api.training.recipe import Recipe
from descant.api.training.samples import Samples
from descant.backends.binding import convert_input
from descant.ir.digests import Digester, digest_of
from descant.ir.signature import RANDOM_STATE, Role, main_function
from descant.passes.analysis.fingerprint import Fingerprint, Match, outline_of
from descant.passes.autodiff.gradient_builder import chosen_output
from descant.support import progress
from descant.support.arrays import Array, show_shape, widen
from descant.support.errors import DescantError, blaming, counted, listing, warn


def _digest(weights: Mapping[str, Array]) -> str:
    return digest_of(sorted((name, Digester().of_array(x)) for name, x in weights.items()))


class Trainer:
    def __init__(self, model: Model, samples: Samples, recipe: Recipe, backend: str, threads: int):
        self.model, self.samples, self.recipe = model, samples, recipe
        whole = differentiate(
            model,
            recipe.loss,
            recipe.optimizer,
            wrt=recipe.wrt,
            freeze=recipe.freeze,
            output=recipe.output,
        )
        self.example = samples.settings | samples.batch(0, recipe.batch)
        self._keeps_flow = configured(backend).runs_any_model
        step = self._for_example(whole)
        self._step_model = step
        self._run = compile(step, backend, threads)
        self._states = {port.name: port for port in step.inputs if port.role is Role.STATE}
        self.step = 0
        self.state = dict(self._run.state)
        if RANDOM_STATE in self.state:
            self.state[RANDOM_STATE] = np.array(recipe.seed % 2**63, np.int64)
        with blaming(model.source):
            if fixed_inputs := samples.arrays.keys() & step.fixed_inputs:
                raise DescantError(
                    f"{listing(fixed_inputs)} decides shapes, so it cannot change by batch"
                )
            for name in self._states.keys() & samples.settings:
                self.state[name] = convert_input(self._states[name], samples.settings[name])
            if missing := self._states.keys() - self.state:
                raise DescantError(
                    f"give first values for {listing(sorted(missing))} with --inputs"
                )
            self._check_labels(step)
        self._first_weights = self.weights
        self._settings: dict[str, Any] = {
            "data": samples.digest(),
            **{key: getattr(recipe, key) for key in ("loss", "batch", "shuffle", "output")},
            **asdict(recipe.optimizer),
        }

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.samples.count // self.recipe.batch)

    def steps_in(self, epochs: int) -> int:
        return -(-epochs * self.samples.count // self.recipe.batch)

    @cached_property
    def _forward(self) -> Model:
        return self._for_example(self.model, {port.name for port in self.model.declared})

    def _for_example(self, model: Model, names: set[str] | None = None) -> Model:
        inputs = {name: x for name, x in self.example.items() if names is None or name in names}
        return model.sized_for(inputs) if self._keeps_flow else model.specialize(inputs)

    def _untrained(self) -> Model:
        """The model with zeros for the weights that are trained, as those may have changed."""
        zeros = {name: np.zeros_like(array) for name, array in self._first_weights.items()}
        return replace_weights(self._forward, zeros, is_strict=False)

    @cached_property
    def _fingerprint(self) -> Fingerprint:
        return fingerprint_of(self._untrained(), self.example)

    @cached_property
    def _start(self) -> str:
        return _digest(self._first_weights)

    def _check_labels(self, step: Model) -> None:
        """Check all labels before training starts, so that a bad one does not end a long run."""
        target = next((port for port in step.inputs if port.name == "target"), None)
        labels = self.samples.arrays.get("target")
        if labels is None or target is None or self.recipe.loss == "output":
            return
        if self.recipe.loss == "hinge" and not np.isin(labels, (-1, 1)).all():
            warn("hinge is for targets of -1 and 1, and these have other values")
        if not self.recipe.loss.endswith("cross_entropy"):
            return
        shape = chosen_output(step.outputs[1:], self.recipe.output).shape
        if self.recipe.loss != "binary_cross_entropy" and (
            len(shape) < 2 - self.samples.one_at_a_time or shape[-1] == 1
        ):
            raise DescantError("the output has no axis of classes; try binary_cross_entropy")
        if target.dtype.kind != "i" and ((labels < 0) | (labels > 1)).any():
            raise DescantError(f"the targets of {self.recipe.loss} must lie from 0 to 1")
        if target.dtype.kind == "i" and labels.dtype.kind in "iuf":
            classes = shape[-1]
            if (wrong := np.argwhere((labels < 0) | (labels >= classes) | (labels % 1 != 0))).size:
                raise DescantError(
                    f"sample {wrong[0, 0]:,} has the label {labels[tuple(wrong[0])]}, "
                    f"and the classes are 0 to {classes - 1}"
                )

    def resume(self, path: Path) -> None:
        found = Checkpoint.read(path)
        with blaming(path):
            for name in sorted(found.state.keys() | self._states):
                ours, theirs = self._states.get(name), found.state.get(name)
                here, there = (
                    "absent" if x is None else f"{show_shape(x.shape)} {x.dtype}"
                    for x in (ours, theirs)
                )
                if here != there:
                    raise DescantError(
                        f"it is of another model or optimizer: {name!r} is {there} in it, "
                        f"and {here} in this run"
                    )
        changed = [] if self._is_this_model(found) else ["model"]
        changed += [key for key, x in self._settings.items() if found.settings.get(key) != x]
        if changed:
            warn(f"{path} was made with another {listing(changed)}, so this is not the same run")
        self.step, self.state = found.step, dict(found.state)

    def _is_this_model(self, found: Checkpoint) -> bool:
        if found.fingerprint is None:
            return found.settings.get("model") == outline_of(main_function(self._step_model.module))
        # Other shapes show as another batch size or other data.
        if found.fingerprint.compare(self._untrained().module) is Match.DIFFERENT:
            return False
        # The model is the one that the run started from, or the one that it wrote at that step.
        trained = {name: found.state[name] for name in self._first_weights}
        return found.settings.get("start") == self._start or _digest(trained) == self._start

    def train(self, until: int, checkpoint: Path | None, every: int) -> list[float]:
        """Run up to a step, and return each loss. A state is saved once its loss is known."""
        losses: list[float] = []
        others = (*self.state, *self._step_model.fixed_inputs)
        fixed = {n: x for n, x in self.samples.settings.items() if n not in others}
        if self.step > until:
            warn(f"the checkpoint is at step {self.step:,} already, which is past {until:,}")
        while True:
            results = self._run(
                fixed | self.state | self.samples.batch(self.step, self.recipe.batch)
            )
            losses.append(float(results["loss"]))
            if not np.isfinite(losses[-1]):
                raise self._diverged(f"the loss is {losses[-1]}", checkpoint)
            if self.step >= until:
                self._save(checkpoint)
                return losses[:-1]
            if checkpoint is not None and self.step % every == 0 and len(losses) > 1:
                self._save(checkpoint)
            self.state = {name: results.get(name, x) for name, x in self.state.items()}
            self.step += 1
            progress.report("Training", self.step, until, f"loss {np.mean(losses[-20:]):.4g}")

    def _save(self, checkpoint: Path | None) -> None:
        if bad := [name for name, x in self.state.items() if not np.isfinite(widen(x)).all()]:
            raise self._diverged(f"{listing(bad, 3)} is not finite", checkpoint)
        if checkpoint is not None:
            settings = {**self._settings, "start": self._start}
            Checkpoint(self.step, self.state, settings, self._fingerprint).save(checkpoint)

    def _diverged(self, what: str, checkpoint: Path | None) -> DescantError:
        if self.step == 0:
            advice = "; for scores, use softmax_cross_entropy" * (
                self.recipe.loss == "cross_entropy"
            )
            return DescantError(
                f"{what} before any training, so look at the data and the loss{advice}"
            )
        kept = ""
        if checkpoint is not None and checkpoint.is_file():
            kept = f"; {checkpoint} keeps step {Checkpoint.read(checkpoint).step:,}"
        return DescantError(
            f"after {counted(self.step, 'step')} {what}; try a lower --learning-rate{kept}"
        )

    @property
    def weights(self) -> Mapping[str, Array]:
        return {name: x for name, x in self.state.items() if is_weight(name)}

    def export(self, path: Path, model: Model) -> None:
        """Write the weights into the model, which may be this one without its dropout.

        An ONNX source keeps its own nodes, where it can.
        """
        source = Path(model.source or "")
        if source.suffix.lower() == path.suffix.lower() == ".onnx":
            from descant.backends.onnx.patching import write_with_weights

            if write_with_weights(source, self.weights, path):
                return
        chosen = model
        if not model.has_general_form:
            chosen = self._for_example(model, {port.name for port in model.declared})
            if any(type(n) is not int for x in model.inputs for n in x.shape):
                shapes = (f"{port.name}={show_shape(port.shape)}" for port in chosen.inputs)
                warn(f"{path} is only for the shapes that were trained on, {listing(shapes)}")
        save(replace_weights(chosen, self.weights, is_strict=False), path)
