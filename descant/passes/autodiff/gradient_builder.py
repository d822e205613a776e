"""Appending the loss, the gradients and the updates to a copy of the forward function."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.dialects import graph
from descant.dialects.graph.losses import loss_named
from descant.ir.constants import ConstantBase
from descant.ir.origin import Origin, describe
from descant.ir.signature import Port, Role, Signature, returned_values
from descant.ir.tensor import Tensor
from descant.passes.autodiff.backward import backpropagate
from descant.passes.autodiff.optimizers import STATE_PREFIX, Optimizer
from descant.passes.autodiff.weights import STATISTICS
from descant.passes.rewriting.rebuild import Rebuilder
from descant.support.arrays import INT64, Shape, kind_of, working_type
from descant.support.errors import DescantError, listing, warn

OWN_LOSS = "output"
"""The name of the loss that means that the model's output is the loss already."""


def is_float(port: Port) -> bool:
    return kind_of(port.dtype) == "f"


def chosen_output(outputs: Sequence[Port], name: str | None) -> Port:
    floats = [port for port in outputs if is_float(port) and port.updates is None]
    if (found := next((port for port in floats if name in (None, port.name)), None)) is None:
        which = "" if name is None else f" {name!r}; there are {listing(p.name for p in floats)}"
        if name is None and (steps := [port.name for port in outputs if port.updates]):
            which = (
                f" but the updates {listing(steps)}; if those are outputs, give --no-guess-state"
            )
        raise DescantError(f"the model has no float output{which}")
    return found


def usual_target(loss: str, output: Port) -> Port:
    """Labels where the loss takes them, and else a tensor like the output."""
    if loss_named(loss).TAKES_LABELS:
        return Port("target", Role.INPUT, output.shape[:-1], INT64)
    return Port("target", Role.INPUT, output.shape, output.dtype)


class GradientBuilder(Rebuilder):
    """A copy of the forward function, to which the rest is added."""

    def __init__(
        self,
        function: FuncOp,
        sources: dict[SSAValue, Port],
        output: str | None,
        *,
        trains: bool,
        also: dict[SSAValue, Port] | None = None,
    ):
        """If it `trains`, the sources and the tensors in `also` become states."""
        signature = Signature.of(function)
        states = {**sources, **(also or {})} if trains else {}
        ports = zip(function.args, signature.arguments, strict=True)
        super().__init__(
            function, [replace(p, role=Role.STATE) if x in states else p for x, p in ports]
        )
        self.sources = sources
        self.results: dict[Port, Tensor] = {}
        for op in self.old_ops():
            if isinstance(op, ConstantBase) and op.result in states:
                self.copies[op.result] = self.add_argument(states[op.result])
            else:
                made = self.copy(op, [self.copies[operand] for operand in op.operands])
                self.copies.update(zip(op.results, map(self._stable, made), strict=True))
        returned = (self.copies[value] for value in returned_values(function))
        self.forward = dict(zip(signature.results, returned, strict=True))
        self.output = chosen_output(signature.results, output)
        self.prediction = self.forward[self.output]

    def _stable(self, x: Tensor) -> Tensor:
        """Rewrite a loss of probabilities as a loss of their logits, which needs no division."""
        if isinstance(op := x.value.owner, graph.LossOp) and (
            fused := op.canonicalize(self.builder)
        ):
            return Tensor(self.builder, self.builder.value_of(fused))
        return x

    def _new_argument(self, port: Port) -> Tensor:
        if self.names.fresh(port.name) != port.name:
            raise DescantError(f"training adds an input {port.name!r}, and the model has one")
        return self.add_argument(port)

    def add_loss(self, name: str, target: Port | None) -> Tensor:
        self.builder.set_origin(Origin(name, "loss"))
        if name == OWN_LOSS:
            loss = self.prediction.sum()
        else:
            usual = usual_target(name, self.output)
            given = self._new_argument(target or usual)
            wanted = self.output.shape if kind_of(given.dtype) == "f" else usual.shape
            loss = self._stable(self.prediction.loss(name, given.reshape(wanted)))
            self._check_softmax(name)
        self.results[Port("loss", Role.OUTPUT, (), loss.dtype, monitor=True)] = loss
        for port, x in self.forward.items():
            if port.updates is not None or port.name != "loss":
                self.results[replace(port, monitor=port.updates is None)] = x
        return loss

    def _check_softmax(self, loss: str) -> None:
        op, name = self.prediction.value.owner, self.output.name
        if isinstance(op, graph.SoftmaxOp | graph.LogSoftmaxOp) and loss_named(loss).TAKES_LABELS:
            if op.axis.value.data != len(op.shape) - 1:
                raise DescantError(f"{loss} needs the classes on the last axis of {name!r}")
            if isinstance(op, graph.SoftmaxOp) and loss != "cross_entropy":
                warn(f"{name!r} is a softmax already; its loss is usually cross_entropy")

    def gradients_of(self, y: Tensor) -> dict[SSAValue, Tensor]:
        copies = {self.copies[source].value: source for source in self.sources}
        ops, seed = list(self.builder.ops), y.like(1).broadcast(y.shape)
        found = backpropagate(ops, [(y.value, seed)], copies, self.builder)
        if unreached := [self.sources[old].name for new, old in copies.items() if new not in found]:
            warn(f"no gradient flows from {self.output.name!r} to {listing(unreached)}")
        return {old: found[new] for new, old in copies.items() if new in found}

    def record(self, gradients: dict[SSAValue, Tensor]) -> None:
        self.results = {port: x for port, x in self.results.items() if port.updates is None}
        for source, port in self.sources.items():
            zeros = self.copies[source].like(0).broadcast(port.shape)
            result = Port(f"grad_{port.name}", Role.OUTPUT, port.shape, port.dtype)
            self.results[result] = gradients.get(source, zeros)

    def _update(self, name: str, new: Tensor) -> Tensor:
        self.results[Port(name, Role.STATE, new.shape, new.dtype, updates=name)] = new
        return new

    def descend(self, gradients: dict[SSAValue, Tensor], optimizer: Optimizer) -> None:
        if not gradients:
            raise DescantError(f"{self.output.name!r} depends on nothing that can be trained")
        initial = np.array(optimizer.learning_rate, working_type(self.output.dtype))
        rate = self._new_argument(Port("learning_rate", Role.PARAM, (), initial.dtype, initial))
        for source, gradient in gradients.items():
            port = self.sources[source]
            self.builder.set_origin(Origin(port.name, "update"))
            wide = (x.cast(working_type(port.dtype)) for x in (self.copies[source], gradient, rate))
            new = optimizer.updated(*wide, remember=partial(self._remember, port))
            self._update(port.name, new.cast(port.dtype))

    def _remember(
        self, weight: Port, what: str, shape: Shape, update: Callable[[Tensor], Tensor]
    ) -> Tensor:
        zeros = np.broadcast_to(np.zeros((), working_type(weight.dtype)), shape)
        port = Port(f"{STATE_PREFIX}{weight.name}/{what}", Role.STATE, shape, zeros.dtype, zeros)
        return self._update(port.name, update(self._new_argument(port)))

    def keep_statistics(self, op: graph.BatchNormOp, kept: dict[SSAValue, Port]) -> None:
        self.builder.inherit_from(op)
        updated = {port.updates for port in self.results}
        for operand, batch in zip(STATISTICS, op.statistics(self.copies[op.input]), strict=True):
            if (port := kept.get(value := op.operands[operand])) is None:
                warn(f"{describe(op)}: its {STATISTICS[operand]} is computed, so it is not kept")
            elif port.name not in updated:
                new = op.moved_towards(self.copies[value], batch, op.momentum.value.data)
                self._update(port.name, new)

    def close(self) -> None:
        self.finish([*self.results.values()], [*self.results])
