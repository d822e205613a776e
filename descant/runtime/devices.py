"""Devices, and what runs partitions on one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from xdsl.dialects.builtin import ModuleOp

from descant.api.compiling import configured
from descant.api.plug_ins import BackendLike, members
from descant.backends.executable import Kernel
from descant.backends.partitioned import partition_kernel
from descant.backends.timing import Span, run_timed
from descant.ir.signature import main_function
from descant.passes.partitioning.plan import backend_of
from descant.support.arrays import Array
from descant.support.sizes import parse_bytes

Key = tuple[int, int]
"""The numbers of a network, and of one of its partitions."""


@dataclass(frozen=True)
class Device:
    """`memory` is in bytes, or like "32MiB". With `ray` it is a Ray actor, with those options."""

    backend: BackendLike = "cpu"
    memory: int | str = "64GiB"
    threads: int = 1
    ray: bool | Mapping[str, Any] = False
    timeout: float = 600
    """The seconds after which an actor that gives no answer is stopped."""

    def __post_init__(self) -> None:
        parse_bytes(self.memory)


class Executor(Protocol):
    @property
    def is_alive(self) -> bool: ...

    def load(self, key: Key, module: ModuleOp) -> None: ...

    def set_weight(self, key: Key, argument: int, array: Array) -> None: ...

    def run(
        self, key: Key, arrays: Sequence[Array], timed: bool
    ) -> tuple[Sequence[Array], list[Span]]: ...

    def evict(self, key: Key) -> None: ...

    def close(self) -> None: ...


@dataclass
class _Loaded:
    kernel: Kernel
    weights: dict[int, Array] = field(default_factory=dict[int, Array])


class LocalExecutor:
    is_alive = True

    def __init__(self, backend: BackendLike, threads: int):
        self._backend, self._threads = backend, threads
        self._loaded: dict[Key, _Loaded] = {}

    def load(self, key: Key, module: ModuleOp) -> None:
        backend = configured(self._backend, self._threads)
        # A partition that was cut for one back end has no need of its fallback.
        cut_for = backend_of(main_function(module))
        backend = next((each for each in members(backend) if each.name == cut_for), backend)
        self._loaded[key] = _Loaded(partition_kernel(backend, module))

    def set_weight(self, key: Key, argument: int, array: Array) -> None:
        self._loaded[key].weights[argument] = array

    def run(
        self, key: Key, arrays: Sequence[Array], timed: bool
    ) -> tuple[Sequence[Array], list[Span]]:
        """The arrays are those of the arguments that are no weights."""
        loaded = self._loaded[key]
        if weights := loaded.weights:
            rest = iter(arrays)
            arrays = [
                weights[n] if n in weights else next(rest)
                for n in range(len(arrays) + len(weights))
            ]
        return run_timed(loaded.kernel, arrays) if timed else (loaded.kernel(*arrays), [])

    def evict(self, key: Key) -> None:
        self._loaded.pop(key, None)

    def close(self) -> None:
        self._loaded.clear()
