"""A partitioned model on its devices: what each step reads, and loading the deferred weights."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import CallOp, ReturnOp
from xdsl.ir import Operation, SSAValue

from descant.api.model import Model
from descant.backends.binding import convert_input
from descant.backends.executable import Compiled
from descant.dialects import graph, quant
from descant.ir.evaluate import Evaluator
from descant.ir.origin import describe
from descant.ir.signature import Signature, returned_values
from descant.ir.types import shape_of, storage_of
from descant.passes.partitioning.plan import Plan
from descant.passes.partitioning.units import Units, computing_ops, deferred_weights
from descant.runtime.devices import Executor, Key
from descant.support.arrays import Array
from descant.support.errors import DescantError, listing
from descant.support.files import PathLike
from descant.support.memory import aligned_zeros

Loader = PathLike | Mapping[str, ArrayLike] | Iterable[tuple[str, ArrayLike]]
"""A `.safetensors` file, or anything that yields names and arrays."""


@dataclass(frozen=True)
class Stage:
    key: Key
    devices: Sequence[int]
    inputs: Sequence[SSAValue]
    outputs: Sequence[SSAValue]
    waits_for: int
    followers: list[int]


def _streamed(loader: Loader) -> Iterator[tuple[str, ArrayLike]]:
    if isinstance(loader, str | os.PathLike):
        from descant.support.safetensors_file import read_safetensors

        yield from read_safetensors(loader)[0].items()
        return
    last = "before its first weight"
    try:
        for name, array in loader.items() if isinstance(loader, Mapping) else loader:
            yield str(name), array  # pyright: ignore[reportReturnType]
            last = f"after {name!r}"
            del array
    except Exception as error:
        raise DescantError(f"the loader failed {last}: {type(error).__name__}: {error}") from error


class Network:
    def __init__(self, number: int, model: Model, contexts: int):
        if type(contexts) is not int or contexts < 1:
            raise DescantError(f"contexts must be a positive integer, not {contexts!r}")
        self.source, self.plan = model.source, Plan(model.module, contexts)
        self.outstanding = 0
        """Requests that are queued or running."""
        main, units = self.plan.main, Units(self.plan.main)
        if units.in_order:
            raise DescantError(f"{units.in_order[0]}: it is in no partition")
        if updates := [port.updates for port in model.outputs if port.updates]:
            raise DescantError(
                f"a host's requests overlap, so they cannot update {listing(updates)}"
            )
        self.deferred = deferred_weights(main)
        ports = {
            x: port
            for x, port in zip(main.args, model.inputs, strict=True)
            if x not in self.deferred
        }
        self.arguments, self.results = [*ports], returned_values(main)
        self.ports = Compiled(Signature((*ports.values(),), model.outputs), lambda: ())
        self._ops = computing_ops(main)
        constants = [*units.constants]
        self.fixed = dict(zip(constants, Evaluator([], self._ops, constants)(), strict=True))
        """The values of the constants, with which each request starts."""

        self.stages: list[Stage] = []
        makers: dict[SSAValue, int] = {}
        for position, each in enumerate(self.plan.partitions):
            inputs = [x for x in each.call.operands if x not in self.plan.loaded]
            sources = {makers[x] for x in inputs if x in makers}
            for source in sources:
                self.stages[source].followers.append(position)
            makers |= dict.fromkeys(each.call.results, position)
            self.stages.append(
                Stage(
                    (number, position),
                    each.devices,
                    inputs,
                    (*each.call.results,),
                    len(sources),
                    [],
                )
            )

    def load(
        self, executors: Sequence[Executor], loader: Loader | None, on_weight: Callable[[str], None]
    ) -> None:
        names = [port.name for port in self.deferred.values()]
        if names and loader is None:
            raise DescantError(
                f"the weights {listing(names)} are deferred, so give a loader as weights="
            )
        for stage, each in zip(self.stages, self.plan.partitions, strict=True):
            for device in stage.devices:
                executors[device].load(stage.key, ModuleOp([each.function.clone()]))
        pending = {port.name: argument for argument, port in self.deferred.items()}
        for name, given in _streamed(() if loader is None else loader):
            if name not in pending:
                what = (
                    "twice" if name in names else f"and the deferred weights are {listing(names)}"
                )
                raise DescantError(f"the loader gives {name!r}, {what}")
            self._deliver(pending.pop(name), given, executors)
            del given
            on_weight(name)
        if pending:
            raise DescantError(f"the loader never gave {listing(pending)}")

    def _forms(self, weight: SSAValue) -> list[SSAValue]:
        """The conversions of a weight that are used as they are."""
        found = [weight]
        for op in self._ops:
            found += op.results if op.operands and op.operands[0] in found else []
        return [
            x for x in found if any(isinstance(use.operation, CallOp | ReturnOp) for use in x.uses)
        ]

    def _encoded_already(self, form: SSAValue, given: Array) -> Array:
        """The part of a table of fused rows that a form stands for."""
        if not isinstance(op := form.owner, Operation):
            return given
        rows = self._encoded_already(op.operands[0], given)
        if isinstance(op, quant.EncodeRowsOp | quant.StorageCastOp):
            return rows
        if (
            isinstance(op, graph.SliceOp)
            and op.shape[1:] == shape_of(op.input)[1:]
            and set(op.strides.get_values()) == {1}
        ):
            return rows[op.starts.get_values()[0] :][: op.shape[0]]
        raise DescantError(f"{describe(op)}: it needs the table in floats, and not as fused rows")

    def _deliver(self, weight: SSAValue, given: ArrayLike, executors: Sequence[Executor]) -> None:
        forms, port = self._forms(weight), self.deferred[weight]
        # Fused rows are wider than the table, so they cannot be taken for its numbers.
        is_fused = (
            isinstance(given, np.ndarray)
            and given.dtype == np.uint8
            and given.shape != port.shape
            and all(
                storage_of(x) == np.uint8 and given.shape == (*port.shape[:1], *shape_of(x)[1:])
                for x in forms
            )
        )
        source = np.asarray(given) if is_fused else convert_input(port, given)
        for form in forms:
            (array,) = (
                [self._encoded_already(form, source)]
                if is_fused
                else Evaluator([weight], self._ops, [form])(source)
            )
            # The loader may go on to reuse its array.
            own = aligned_zeros(array.shape, array.dtype)
            own[...] = array
            own.flags.writeable = False
            del array
            if form in self.results:
                self.fixed[form] = own
            for stage, each in zip(self.stages, self.plan.partitions, strict=True):
                for argument in (n for n, x in enumerate(each.call.operands) if x is form):
                    for device in stage.devices:
                        executors[device].set_weight(stage.key, argument, own)

    def evict(self, executors: Sequence[Executor]) -> None:
        for stage in self.stages:
            for device in stage.devices:
                executors[device].evict(stage.key)
