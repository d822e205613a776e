"""Copy a partitioned model onto the devices that it leaves idle."""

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
        plan = Plan(op, self.contexts)
        needs = plan.memory
        idle = [device for device in range(len(self.memory)) if device not in needs]
        copies = {device: [device] for device in needs}
        while needs:
            found: dict[int, int] = {}
            for device, size in needs.most_common():
                if (twin := next((n for n in idle if self.memory[n] >= size), None)) is not None:
                    found[device] = twin
                    idle.remove(twin)
            if len(found) < len(needs):
                break
            for device, twin in found.items():
                copies[device].append(twin)
        for each in plan.partitions:
            devices = sorted(twin for device in each.devices for twin in copies[device])
            each.function.attributes[DEVICES] = DenseArrayBase.from_list(i64, devices)
