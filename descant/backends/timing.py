"""The time that each layer of a compiled model takes."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from xdsl.ir import Operation, SSAValue

from descant.backends.executable import Kernel
from descant.ir.constants import ConstantBase
from descant.ir.evaluate import Evaluator
from descant.ir.origin import Origin
from descant.support.arrays import Array


@dataclass(frozen=True)
class Span:
    name: str
    operators: str
    start: float
    end: float


@runtime_checkable
class Timed(Protocol):
    def timed(self, arrays: Sequence[Array]) -> tuple[list[Array], list[Span]]: ...


def labels_of(ops: Sequence[Operation]) -> tuple[str, str]:
    """For ops that run as one: the user's name for the first, and the operators of all."""
    origins = [Origin.of(op) for op in ops]
    name = origins[0].node or str(origins[0]) or ops[0].name
    kinds = (
        origin.operator or op.name.partition(".")[2]
        for origin, op in zip(origins, ops, strict=True)
    )
    return name, "+".join(dict.fromkeys(kinds))


def run_timed(
    kernel: Kernel, arrays: Sequence[Array], name: str = "the whole model"
) -> tuple[Sequence[Array], list[Span]]:
    """A kernel that cannot time its layers is one span, of this name."""
    if isinstance(kernel, Timed):
        return kernel.timed(arrays)
    spans: list[Span] = []
    start = time.perf_counter()
    if not isinstance(kernel, Evaluator):
        return kernel(*arrays), [Span(name, "", start, time.perf_counter())]

    def observe(value: SSAValue, _: Array) -> None:
        nonlocal start
        op = value.owner
        if (
            isinstance(op, Operation)
            and not isinstance(op, ConstantBase)
            and value is op.results[0]
        ):
            end = time.perf_counter()
            spans.append(Span(*labels_of([op]), start, end))
        start = time.perf_counter()

    return kernel(*arrays, observe=observe), spans
