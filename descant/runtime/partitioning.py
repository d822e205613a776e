"""`descant.runtime.partition`."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from descant.api.model import Model, as_open, expect_model
from descant.api.plug_ins import BackendLike, resolve_alone
from descant.backends.backend import Backend
from descant.backends.partitioned import prepared
from descant.dialects import is_flat
from descant.ir.sizes import NeedsFixedSizes
from descant.passes.partitioning.by_support import PartitionBySupport
from descant.passes.partitioning.partition import Partition, Strategy
from descant.passes.partitioning.plan import Plan
from descant.passes.partitioning.saturate_host import SaturateHost, copy_to_idle_devices
from descant.passes.pipelines import after_passes
from descant.runtime.devices import Device
from descant.support.arguments import explains_arguments
from descant.support.errors import blaming
from descant.support.sizes import parse_bytes


@explains_arguments
def partition(
    model: Model,
    devices: Sequence[Device],
    *,
    strategy: Strategy = "balanced",
    min_devices: int = 1,
    contexts: int = 1,
    join_lookups: bool = False,
    assign: Mapping[str, int] | None = None,
    saturate: bool = False,
) -> Model:
    """The model as a function for each partition. `docs/guides/runtime.md` explains the options."""
    expect_model(model)
    memory = tuple(parse_bytes(device.memory) for device in devices)
    entries = tuple(f"{name}:{device}" for name, device in (assign or {}).items())
    options = memory, strategy, min_devices, contexts, join_lookups, entries
    is_mixed = any(device.backend != devices[0].backend for device in devices)
    backends = _by_backend(devices) if is_mixed else []

    def transform(module: ModuleOp) -> ModuleOp:
        if not is_flat(module):
            raise NeedsFixedSizes("partitions have fixed sizes, and no branches or loops")
        if not is_mixed:
            copying = [SaturateHost(memory, contexts)] if saturate else []
            return after_passes(module, Partition(*options), *copying)
        kinds = tuple(backend.kind(numbers) for backend, numbers in backends)
        module = prepared(module, [backend for backend, _ in backends])
        module = after_passes(module, PartitionBySupport(*options, kinds))
        if saturate:
            is_restricted = any(each.backend for each in Plan(module).partitions)
            alike = [kind.devices for kind in kinds] if is_restricted else []
            copy_to_idle_devices(module, memory, contexts, alike)
        return module

    return (model if model.is_flat else as_open(model)).transformed(transform)


def _by_backend(devices: Sequence[Device]) -> list[tuple[Backend, list[int]]]:
    """The numbers of the devices that have each back end."""
    given: list[BackendLike] = []
    for device in devices:
        given += [] if device.backend in given else [device.backend]
    return [
        (resolve_alone(each), [n for n, device in enumerate(devices) if device.backend == each])
        for each in given
    ]


def plan_of(model: Model) -> Plan:
    """The partitions of a partitioned model. It prints as a table, and `dot()` draws it."""
    expect_model(model)
    with blaming(model.source):
        return Plan(model.flat().module)
