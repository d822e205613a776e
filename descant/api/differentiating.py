"""`descant.grad`, `descant.differentiate` and `descant.with_weights`."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from descant.api.model import (
    CACHED_SPECIALISATIONS,
    Inputs,
    Model,
    as_names,
    as_open,
    expect_model,
)
from descant.backends.binding import convert_input
from descant.ir.signature import RANDOM_STATE, Port, Role, Signature, main_function
from descant.passes.autodiff.differentiate import add_gradients, add_training
from descant.passes.autodiff.gradient_builder import OWN_LOSS, chosen_output, usual_target
from descant.passes.autodiff.optimizers import SGD, STATE_PREFIX, Optimizer
from descant.passes.autodiff.weights import named_tensors, separate_statistics, set_weights
from descant.support.arguments import explains_arguments
from descant.support.arrays import Shape
from descant.support.errors import DescantError, blaming, listing


@explains_arguments
def grad(model: Model, wrt: Sequence[str] | None = None, *, output: str | None = None) -> Model:
    """A model whose outputs `grad_NAME` are the gradients of the sum of the first float output.

    `wrt` names inputs and weights; by default, the float inputs.
    """
    expect_model(model)

    def transform(module: ModuleOp) -> ModuleOp:
        add_gradients(module := module.clone(), as_names(wrt), output)
        return module

    return model.transformed(transform)


def _target_like(loss: str, output: Port, given: ArrayLike) -> Port:
    """The port of the loss's target.

    It follows `given` if that has extra axes of size 1, or is a distribution.
    """
    usual = usual_target(loss, output)
    try:
        shape: Shape = np.shape(given)
    except ValueError:
        return usual
    if shape == output.shape and (usual.shape == shape or output.shape[-1] > 1):
        return replace(usual, shape=shape, dtype=output.dtype)
    is_spelling = [n for n in shape if n != 1] == [n for n in usual.shape if n != 1]
    return replace(usual, shape=shape) if is_spelling else usual


@explains_arguments
def differentiate(
    model: Model,
    loss: str = "regression",
    optimizer: Optimizer | None = None,
    *,
    wrt: Sequence[str] | None = None,
    freeze: Sequence[str] = (),
    output: str | None = None,
    record: bool = False,
) -> Model:
    """One step of training, which also takes `target` and returns `loss`.

    The float weights, or the tensors in `wrt`, less those in `freeze`, become states that the
    `optimizer` updates. With `record`, the step returns each gradient as `grad_NAME` instead.
    """
    expect_model(model)
    if not isinstance(optimizer, Optimizer | None):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError(f"the optimizer is descant.SGD(...) or Adam(...), not {optimizer!r}")
    if record and optimizer is not None:
        raise DescantError("recording gradients updates nothing, so it takes no optimizer")
    chosen = None if record else optimizer or SGD()

    @lru_cache(CACHED_SPECIALISATIONS)
    def step(forward: Model, *target: object) -> Model:
        def transform(module: ModuleOp) -> ModuleOp:
            port = Port("target", Role.INPUT, *target) if target else None  # pyright: ignore[reportArgumentType]
            add_training(
                module := module.clone(),
                loss,
                chosen,
                as_names(wrt),
                output,
                port,
                as_names(freeze),
            )
            return module

        return forward.transformed(transform)

    def specialize(inputs: Inputs, keeps_flow: bool) -> Model:
        own = {port.name: inputs[port.name] for port in model.declared if port.name in inputs}
        forward = model.sized_for(own) if keeps_flow else model.specialize(own)
        if loss == OWN_LOSS or "target" not in inputs:
            return step(forward)
        prediction = chosen_output(forward.outputs, output)
        target = _target_like(loss, prediction, inputs["target"])
        is_usual = target.shape == usual_target(loss, prediction).shape
        return step(forward) if is_usual else step(forward, target.shape, target.dtype)

    with blaming(model.source):
        added = (
            () if loss == OWN_LOSS else (usual_target(loss, chosen_output(model.outputs, output)),)
        )
    declared = Signature((*model.declared, *added), model.outputs)
    return as_open(model).derived(step, declared, specialize)


def is_weight(state: str) -> bool:
    """Whether a state of a training step belongs to the model, and not to the run."""
    return not state.startswith(STATE_PREFIX) and state != RANDOM_STATE


@explains_arguments
def with_weights(model: Model, weights: Mapping[str, ArrayLike]) -> Model:
    """The model with other values for some of its weights, such as a step's `run.state`."""
    return replace_weights(model, weights, is_strict=True)


def replace_weights(model: Model, weights: Mapping[str, ArrayLike], *, is_strict: bool) -> Model:
    """Unless it `is_strict`, a plain input may be given a default too."""
    expect_model(model)
    own = {name: deepcopy(x) for name, x in weights.items() if is_weight(name)}

    def transform(module: ModuleOp) -> ModuleOp:
        separate_statistics(function := main_function(module := module.clone()))
        ports = {
            port.name: port
            for port in named_tensors(function).values()
            if port.role is not Role.INPUT or port.default is not None or not is_strict
        }
        if unknown := own.keys() - ports:
            raise DescantError(
                f"there is no weight {listing(sorted(unknown))}; there are {listing(ports)}"
            )
        set_weights(function, {name: convert_input(ports[name], x) for name, x in own.items()})
        return module

    return model.transformed(transform)
