"""`descant.train`, and what it shares with the commands."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from descant.api.calibration_data import as_batches
from descant.api.differentiating import replace_weights
from descant.api.fixed_point import for_machine
from descant.api.model import Inputs, Model, as_names, expect_model
from descant.api.plug_ins import BackendLike, resolve
from descant.api.training.loop import Trainer
from descant.api.training.on_machine import MachineTrainer
from descant.api.training.recipe import Recipe
from descant.api.training.samples import USUAL_BATCH, Samples
from descant.backends.backend import Backend
from descant.backends.binding import as_array
from descant.ir.streams import check_epochs
from descant.passes.autodiff.optimizers import SGD, Optimizer
from descant.passes.fixed_point.machines import MACHINES
from descant.support.arguments import explains_arguments
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming


def accelerator(backend: BackendLike) -> Backend | None:
    """The back end, if it trains in fixed point."""
    chosen = resolve(backend)
    return chosen if chosen.fixed_point is not None or chosen.name == "tabla" else None


def prepared(
    model: Model, files: Iterable[Mapping[str, Array]], wish: Recipe, backend: BackendLike
) -> tuple[Samples, Recipe]:
    """Read the samples and settle the batch size.

    A requested size of 0 means the model's own, or else the back end's default.
    """
    with blaming(model.source):
        samples = Samples(files, model.declared, wish.shuffle, wish.wrt or ())
        batch = wish.batch or samples.fixed_batch or (1 if accelerator(backend) else USUAL_BATCH)
        if samples.fixed_batch not in (None, batch):
            raise DescantError(
                f"its batch is fixed at {samples.fixed_batch}, so it cannot be {batch}"
            )
    optimizer = wish.optimizer if samples.fixed_batch else replace(wish.optimizer, batch_size=batch)
    return samples, replace(wish, optimizer=optimizer, batch=batch)


def fixed_for(
    backend: Backend, model: Model, data: Mapping[str, Array], wish: Recipe | None, epochs: int
) -> Model:
    """The model, or a step that trains it, in the formats that suit the back end and the data."""
    if wish is None:
        return for_machine(model, data, epochs, backend.fixed_point or MACHINES["tabla"])
    trainer = MachineTrainer(model, *prepared(model, [data], wish, backend), backend)
    return trainer.converted(trainer.steps_in(epochs))


@explains_arguments
def train(
    model: Model,
    data: Iterable[Inputs] | Inputs,
    loss: str = "regression",
    optimizer: Optimizer | None = None,
    *,
    epochs: int = 1,
    backend: str = "interpreter",
    batch_size: int | None = None,
    shuffle: bool = False,
    seed: int = 0,
    wrt: Sequence[str] | None = None,
    freeze: Sequence[str] = (),
    output: str | None = None,
) -> Model:
    """The model with weights that are trained on samples of its inputs and of `target`.

    The options are those of the command. On "tabla" or "fpga" it trains in that machine's
    integers, and the new model's `report` gives their formats.
    """
    expect_model(model)
    check_epochs(epochs)
    if not isinstance(optimizer, Optimizer | None):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError(f"the optimizer is descant.SGD(...) or Adam(...), not {optimizer!r}")
    if batch_size is not None and (not isinstance(batch_size, int) or batch_size < 1):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError(f"batch_size must be a positive integer, not {batch_size!r}")
    files = [*as_batches(data)]
    if not all(isinstance(each, Mapping) for each in files):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError("the data must be dicts of arrays, by name")
    names = as_names(wrt) or None, as_names(freeze), output
    wish = Recipe(
        loss, optimizer or SGD(), batch_size or 0, seed if shuffle else None, *names, seed
    )
    arrays = ({name: as_array(name, x) for name, x in each.items()} for each in files)
    samples, recipe = prepared(model, arrays, wish, backend)
    if (machine := accelerator(backend)) is None:
        trainer = Trainer(model, samples, recipe, backend, 1)
        trainer.train(trainer.steps_in(epochs), None, 1)
        return replace_weights(model, trainer.weights, is_strict=False)
    trainer = MachineTrainer(model, samples, recipe, machine)
    trainer.simulate(trainer.steps_in(epochs), None)
    trained = replace_weights(model, trainer.weights, is_strict=False)
    trained.report = trainer.fixed and trainer.fixed.report
    return trained
