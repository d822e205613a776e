"""Copy a partitioned model onto the devices that it leaves idle."""

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.context import Context
from xdsl.dialects.builtin import DenseArrayBase, ModuleOp, i64
from xdsl.passes import ModulePass

from descant.passes.partitioning.plan import DEVICES, Plan


@dataclass(frozen=True)
class SaturateHost(ModulePass):
    name = "saturate-host"

    memory: tuple[int, ...] = (1 << 36,)
    contexts: int = 1

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        copy_to_idle_devices(op, self.memory, self.contexts)


def copy_to_idle_devices(
    module: ModuleOp, memory: Sequence[int], contexts: int, kinds: Sequence[Sequence[int]] = ()
) -> None:
    """If the devices are listed by their back ends in `kinds`, each copy stays within its kind."""
    plan = Plan(module, contexts)
    needs = plan.memory
    idle = [device for device in range(len(memory)) if device not in needs]
    copies = {device: [device] for device in needs}
    while needs:
        found: dict[int, int] = {}
        for device, size in needs.most_common():
            alike = next((kind for kind in kinds if device in kind), idle)
            twins = (n for n in idle if n in alike and memory[n] >= size)
            if (twin := next(twins, None)) is not None:
                found[device] = twin
                idle.remove(twin)
        if len(found) < len(needs):
            break
        for device, twin in found.items():
            copies[device].append(twin)
    for each in plan.partitions:
        devices = sorted(twin for device in each.devices for twin in copies[device])
        each.function.attributes[DEVICES] = DenseArrayBase.from_list(i64, devices)
