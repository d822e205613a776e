"""`descant.runtime.partition`."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import ModuleOp

from descant.api.model import Model, expect_model
from descant.dialects import new_context
from descant.passes.partitioning.partition import Partition, Strategy
from descant.passes.partitioning.plan import Plan
from descant.passes.partitioning.saturate_host import SaturateHost
from descant.runtime.devices import Device
from descant.support.errors import blaming
from descant.support.sizes import parse_bytes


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
    """The model as a function for each partition. `docs/runtime.md` explains the options."""
    expect_model(model)
    memory = tuple(parse_bytes(device.memory) for device in devices)
    entries = tuple(f"{name}:{device}" for name, device in (assign or {}).items())

    def transform(module: ModuleOp) -> ModuleOp:
        module, context = module.clone(), new_context()
        Partition(memory, strategy, min_devices, contexts, join_lookups, entries).apply(
            context, module
        )
        if saturate:
            SaturateHost(memory, contexts).apply(context, module)
        return module

    return model.transformed(transform)


def plan_of(model: Model) -> Plan:
    """The partitions of a partitioned model. It prints as a table, and `dot()` draws it."""
    expect_model(model)
    with blaming(model.source):
        return Plan(model.module)
