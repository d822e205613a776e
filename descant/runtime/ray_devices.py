"""A device as a Ray actor, on this machine or in the cluster that Ray is connected to."""

import logging
import os
import site
import tempfile
import time
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray.exceptions import ActorUnavailableError, GetTimeoutError, RayActorError, RayError
from xdsl.dialects.builtin import ModuleOp

from descant.backends.timing import Span
from descant.ir.pickling import as_parts, from_parts
from descant.runtime.devices import Device, Key, LocalExecutor
from descant.support.arrays import Array
from descant.support.cache import cache_folder
from descant.support.errors import DescantError, PlugInFailed
from descant.support.sizes import parse_bytes

_START_SECONDS = 120
_FORGOTTEN = "the actor was restarted"


class _Actor(LocalExecutor):
    def call(self, method: str, *arguments: Any) -> tuple[Any, tuple[str, str | None] | None]:
        """An error of the user's comes back as its message and a plug-in's traceback, not Ray's."""
        if method in ("run", "set_weight") and arguments[0] not in self._loaded:
            return _FORGOTTEN, None
        try:
            return getattr(self, method)(*arguments), None
        except DescantError as error:
            return None, (str(error), error.traceback if isinstance(error, PlugInFailed) else None)

    def load_parts(self, key: Key, text: str, arrays: Mapping[str, Array]) -> None:
        # Ray's arrays are views of its object store, and would pin the weights there.
        self.load(key, from_parts(text, {name: x.copy() for name, x in arrays.items()}))

    def set_weight(self, key: Key, argument: int, array: Array) -> None:
        super().set_weight(key, argument, array.copy())

    def ready(self) -> None:
        return None


class RayExecutor:
    def __init__(self, device: Device, number: int):
        if not ray.is_initialized():
            raise DescantError("call ray.init() before making a host with Ray devices")
        own = {} if isinstance(device.ray, bool) else device.ray
        # A second call at a time lets a network be added while another runs.
        options = {"num_cpus": device.threads, **own, "max_concurrency": 2}
        if (memory := parse_bytes(device.memory)) <= ray.available_resources().get("memory", 0):
            options.setdefault("memory", memory)
        self._timeout, self._may_restart = device.timeout, bool(own.get("max_restarts"))
        self._history: dict[Key, list[tuple[Any, ...]]] = {}
        """The calls that loaded each partition, if a restarted actor may need them again."""
        remote: Any = ray.remote(_Actor)
        self.actor: Any = remote.options(**options).remote(device.backend, device.threads)
        self._number, self.is_alive = number, True
        try:
            self._call("ready", timeout=_START_SECONDS)
        except BaseException:
            self.close()
            raise

    def _call(self, method: str, *arguments: Any, timeout: float | None = None) -> Any:
        name = f"device {self._number}, a Ray actor,"
        try:
            if not self.is_alive:
                raise DescantError(f"{name} has died")
            if not ray.is_initialized():
                raise DescantError(f"{name} is gone, since Ray was shut down")
            result, cause = ray.get(
                self.actor.call.remote(method, *arguments), timeout=timeout or self._timeout
            )  # pyright: ignore[reportGeneralTypeIssues]
        except GetTimeoutError:
            self.close()
            if method == "ready":
                raise DescantError(
                    f"{name} did not start; does Ray have its resources free?"
                ) from None
            raise DescantError(
                f"{name} gave no answer in {self._timeout:g} s, and was stopped"
            ) from None
        except ActorUnavailableError:
            raise DescantError(f"{name} cannot be reached for now; try again") from None
        except RayActorError as error:
            self.is_alive = False
            raise DescantError(f"{name} has died: {str(error).splitlines()[0]}") from None
        except RayError as error:
            raise DescantError(f"{name} failed: {str(error).splitlines()[-1]}") from None
        if cause is not None:
            message, traceback = cause
            if traceback is None:
                raise DescantError(message)
            failed = PlugInFailed(message)
            failed.traceback = traceback
            failed.add_note(traceback)
            raise failed
        if isinstance(result, str) and result == _FORGOTTEN:
            if arguments[0] not in self._history:
                raise DescantError(f"{name} has lost its networks")
            for earlier in self._history[arguments[0]]:
                self._call(*earlier)
            return self._call(method, *arguments)
        return result

    def _send(self, method: str, key: Key, *arguments: Any) -> None:
        self._call(method, key, *arguments)
        if self._may_restart:
            self._history.setdefault(key, []).append((method, key, *arguments))

    def load(self, key: Key, module: ModuleOp) -> None:
        self._send("load_parts", key, *as_parts(module))

    def set_weight(self, key: Key, argument: int, array: Array) -> None:
        self._send("set_weight", key, argument, array)

    def run(
        self, key: Key, arrays: Sequence[Array], timed: bool
    ) -> tuple[Sequence[Array], list[Span]]:
        results, spans = self._call("run", key, arrays, timed)
        # The actor has a clock of its own.
        shift = time.perf_counter() - spans[-1].end if spans else 0
        return results, [
            replace(each, start=each.start + shift, end=each.end + shift) for each in spans
        ]

    def evict(self, key: Key) -> None:
        self._history.pop(key, None)
        with suppress(DescantError):
            self._call("evict", key)

    def close(self) -> None:
        self.is_alive = False
        if ray.is_initialized():
            ray.kill(self.actor)


def _start_locally(home: Path) -> None:
    # Even with its reports off, Ray asks the clouds' metadata servers unless it finds this file.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    settings = {
        "HOME": str(home),
        "PYTHONUSERBASE": site.getuserbase(),
        "DESCANT_CACHE": str(cache_folder() or ""),
        "RAY_USAGE_STATS_ENABLED": "0",
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }
    # The last of those keeps it on loopback, but this process has read it already.
    with patch.dict(os.environ, settings), patch.object(ray_constants, "ENABLE_RAY_CLUSTER", False):
        ray.init("local", include_dashboard=False, logging_level=logging.ERROR)


@contextmanager
def connected_to_ray() -> Generator[None]:
    """To the cluster in `$RAY_ADDRESS`, or else to a new one on loopback that reports nothing."""
    if ray.is_initialized():
        yield
        return
    with tempfile.TemporaryDirectory() as home:
        try:
            if os.environ.get("RAY_ADDRESS", "").strip() not in ("", "local"):
                ray.init(logging_level=logging.ERROR)
            else:
                _start_locally(Path(home))
        except ConnectionError as error:
            raise DescantError(f"cannot reach Ray: {error}") from None
        try:
            yield
        finally:
            ray.shutdown()
