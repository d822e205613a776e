"""The host: networks on devices, and a queue of requests for them."""

import heapq
import itertools
import logging
import math
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from numbers import Real
from queue import PriorityQueue
from threading import Condition, Lock, Thread, current_thread
from typing import Any, Self

from xdsl.ir import SSAValue

from descant.api.model import Inputs, Model, expect_model
from descant.backends.binding import result_for
from descant.passes.partitioning.plan import Plan, is_partitioned
from descant.runtime.devices import Device, Executor
from descant.runtime.executors import executor_for
from descant.runtime.network import Loader, Network
from descant.runtime.partitioning import partition
from descant.runtime.requests import QueueFull, Request
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming, counted, listing
from descant.support.files import PathLike
from descant.support.sizes import parse_bytes
from descant.support.trace import REQUEST, Trace


@dataclass(order=True)
class _Job:
    priority: float
    id: int
    name: str = field(compare=False)
    network: Network = field(compare=False)
    request: Request = field(compare=False)
    values: dict[SSAValue, Array] = field(compare=False)
    waits: list[int] = field(compare=False)
    submitted: float = field(compare=False)
    running: int = field(default=0, compare=False)
    """How many of its stages the devices have been given."""
    slot: int = field(default=0, compare=False)
    error: BaseException | None = field(default=None, compare=False)


class Host:
    """Any thread may call any method. Each device has a thread, on which callbacks run too."""

    def __init__(
        self,
        devices: Sequence[Device] = (Device(),),
        *,
        max_active: int = 48,
        max_queued: int = 100,
        trace: bool = False,
    ):
        if not devices or max_active < 1 or max_queued < 0:
            raise DescantError("a host needs a device, and room for an active request")
        self.devices, self._max_queued = tuple(devices), max_queued
        self._trace = Trace("descant host") if trace else None
        self._lock = Condition(Lock())
        self._planning = Lock()
        self._free = [parse_bytes(device.memory) for device in devices]
        self._networks: dict[str, Network | None] = {}
        """None while it is being added."""
        self._ids, self._network_numbers = itertools.count(), itertools.count()
        self._queued: list[_Job] = []
        self._slots = list(range(max_active))
        self._max_active, self._is_closed = max_active, False
        self._backlog = [0] * len(devices)
        self._tasks = [PriorityQueue[tuple[int, _Job | None, int]]() for _ in devices]
        self._executors: list[Executor] = []
        self._threads: list[Thread] = []
        try:
            for number, device in enumerate(devices):
                self._executors.append(executor_for(device, number))
                self._threads.append(
                    Thread(
                        target=self._serve,
                        args=[number],
                        name=f"descant device {number}",
                        daemon=True,
                    )
                )
                self._threads[-1].start()
        except BaseException:
            self.close()
            raise

    def add(self, name: str, model: Model, weights: Loader | None = None, **options: Any) -> Plan:
        """Partition a model unless it is already, compile it, and then load its deferred weights.

        The options are those of `partition`.
        """
        expect_model(model)
        with self._lock:
            if self._is_closed or name in self._networks:
                raise DescantError(
                    "the host is closed"
                    if self._is_closed
                    else f"the host has a network {name!r} already"
                )
            self._networks[name] = None
        network = None
        try:
            with blaming(model.source or name):
                network = self._reserve(model, options)
                start = time.perf_counter()

                def on_weight(weight: str) -> None:
                    nonlocal start
                    self._record(weight, "copy", f"adding {name}", start)
                    start = time.perf_counter()

                network.load(self._executors, weights, on_weight)
        except BaseException:
            self._release(network)
            with self._lock:
                del self._networks[name]
                self._lock.notify_all()
            raise
        with self._lock:
            self._networks[name] = network
            self._lock.notify_all()
        return network.plan

    def _reserve(self, model: Model, options: dict[str, Any]) -> Network:
        model = model.flat()
        with self._planning:
            if not is_partitioned(model.module):
                usable = (
                    free * executor.is_alive
                    for free, executor in zip(self._free, self._executors, strict=True)
                )
                pairs = zip(self.devices, usable, strict=True)
                model = partition(model, [replace(x, memory=free) for x, free in pairs], **options)
            elif unused := options.keys() - {"contexts"}:
                raise DescantError(
                    f"the model is partitioned already, so it takes no {listing(unused)}"
                )
            network = Network(next(self._network_numbers), model, options.get("contexts", 1))
            if cause := network.plan.misfit(self._free):
                raise DescantError(cause)
            for device, size in network.plan.memory.items():
                self._free[device] -= size
            return network

    def _release(self, network: Network | None) -> None:
        if network is not None:
            network.evict(self._executors)
            with self._planning:
                for device, size in network.plan.memory.items():
                    self._free[device] += size

    def remove(self, name: str) -> None:
        """Free a network's memory. That is an error while it is busy, but not if it is unknown."""
        with self._lock:
            if name not in self._networks:
                return
            if (network := self._networks[name]) is None or network.outstanding:
                what = (
                    "being added"
                    if network is None
                    else f"in {counted(network.outstanding, 'request')}"
                )
                raise DescantError(f"the network {name!r} is busy: it is {what}")
            del self._networks[name]
        self._release(network)

    def run(
        self,
        name: str,
        inputs: Inputs,
        *,
        priority: float = 0,
        callback: Callable[[Request], object] | None = None,
    ) -> Request:
        """Returns at once. Lower priorities go first, and then older requests.

        Every failure, a full queue too, is the request's exception. The inputs are copied.
        """
        request, submitted = Request(next(self._ids)), time.perf_counter()
        if callback is not None:
            request.add_done_callback(callback)  # pyright: ignore[reportArgumentType]
        request.on_cancel = partial(self._withdraw, request.id)
        try:
            network = self._known(name)
            with blaming(name):
                is_dict = isinstance(inputs, Mapping)  # pyright: ignore[reportUnnecessaryIsInstance]
                if not (is_dict and isinstance(priority, Real)) or math.isnan(priority):
                    raise DescantError("it takes a dict of arrays, and a number as the priority")
                arrays = [array.copy() for array in network.ports.bind(inputs)]
            values = network.fixed | dict(zip(network.arguments, arrays, strict=True))
            waits = [stage.waits_for for stage in network.stages]
            self._record("inputs", "copy", current_thread().name, submitted, request=request.id)
            with self._lock:
                if self._known(name) is not network:
                    raise DescantError(f"the network {name!r} was replaced")
                if not self._slots and len(self._queued) >= self._max_queued:
                    raise QueueFull(
                        f"the queue is full, with {counted(len(self._queued), 'request')} waiting"
                    )
                network.outstanding += 1
                heapq.heappush(
                    self._queued,
                    _Job(priority, request.id, name, network, request, values, waits, submitted),
                )
                over = self._admit()
        except DescantError as error:
            request.set_exception(error)
        else:
            self._answer(over)
        return request

    def _withdraw(self, id: int) -> None:
        """A cancelled request gives up its place in the queue at once."""
        with self._lock:
            for job in [each for each in self._queued if each.id == id]:
                self._queued.remove(job)
                heapq.heapify(self._queued)
                job.network.outstanding -= 1
                job.request.set_running_or_notify_cancel()

    def _known(self, name: str) -> Network:
        if self._is_closed:
            raise DescantError("the host is closed")
        if (network := self._networks.get(name)) is None:
            raise DescantError(f"the host has no network {name!r}")
        return network

    def _admit(self) -> list[_Job]:
        """Start queued jobs.

        The caller holds the lock, and answers the returned jobs, which are already over, after
        releasing it.
        """
        over: list[_Job] = []
        while self._slots and self._queued:
            job = heapq.heappop(self._queued)
            if job.request.set_running_or_notify_cancel() and job.waits:
                job.slot = heapq.heappop(self._slots)
                for stage in (n for n, count in enumerate(job.waits) if not count):
                    self._dispatch(job, stage)
            else:
                job.network.outstanding -= 1
                over.append(job)
        return over

    def _dispatch(self, job: _Job, stage: int) -> None:
        copies = job.network.stages[stage].devices
        device = min(copies, key=lambda n: (not self._executors[n].is_alive, self._backlog[n]))
        self._backlog[device] += 1
        job.running += 1
        self._tasks[device].put((0, job, stage))

    def _serve(self, device: int) -> None:
        while (task := self._tasks[device].get())[1] is not None:
            self._answer(self._run_stage(device, task[1], task[2]))
            del task

    def _run_stage(self, device: int, job: _Job, position: int) -> list[_Job]:
        stage, start, track = job.network.stages[position], time.perf_counter(), f"device {device}"
        try:
            if job.error is None:
                arrays = [job.values[x] for x in stage.inputs]
                results, spans = self._executors[device].run(
                    stage.key, arrays, self._trace is not None
                )
                job.values.update(zip(stage.outputs, results, strict=True))
                self._record(
                    job.network.plan.partitions[position].name,
                    "runtime",
                    track,
                    start,
                    request=job.id,
                )
                for span in spans:
                    self._record(
                        span.name, "operator", track, span.start, span.end, operators=span.operators
                    )
        except BaseException as error:
            if isinstance(error, DescantError):
                error.args = (f"{job.name}: {error}",)
            job.error = error
        with self._lock:
            self._backlog[device] -= 1
            job.running -= 1
            for follower in stage.followers if job.error is None else ():
                job.waits[follower] -= 1
                if not job.waits[follower]:
                    self._dispatch(job, follower)
            if job.running:
                return []
            job.network.outstanding -= 1
            heapq.heappush(self._slots, job.slot)
            over = [job, *self._admit()]
            self._lock.notify_all()
        return over

    def _answer(self, jobs: Sequence[_Job]) -> None:
        for job in (each for each in jobs if not each.request.cancelled()):
            self._record(job.name, REQUEST, "requests", job.submitted, request=job.id)
            try:
                if job.error is not None:
                    raise job.error
                pairs = zip(job.network.ports.signature.results, job.network.results, strict=True)
                outputs = {port.name: result_for(port, job.values[x], False) for port, x in pairs}
            except BaseException as error:
                settle = partial(job.request.set_exception, error)
            else:
                settle = partial(job.request.set_result, outputs)
            try:
                settle()
            except BaseException:
                # A future lets a callback's SystemExit through, which would end this thread.
                logging.getLogger("descant").exception("a callback of request %d failed", job.id)

    def _record(
        self,
        name: str,
        category: str,
        track: str,
        start: float,
        end: float | None = None,
        **details: Any,
    ) -> None:
        if self._trace is not None:
            self._trace.add(name, category, track, start, end or time.perf_counter(), **details)

    def save_trace(self, path: PathLike) -> None:
        if self._trace is None:
            raise DescantError("make the host with trace=True")
        self._trace.save(path)

    def close(self) -> None:
        """Take no more requests, finish those that it has, and stop the devices."""
        if current_thread() in self._threads:
            raise DescantError("a callback cannot close its host, which would wait for it")
        with self._lock:
            self._is_closed = True
            self._lock.wait_for(
                lambda: len(self._slots) == self._max_active and all(self._networks.values())
            )
            threads, self._threads = self._threads, []
        for tasks, thread, executor in zip(self._tasks, threads, self._executors, strict=False):
            tasks.put((1, None, 0))
            thread.join()
            executor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
