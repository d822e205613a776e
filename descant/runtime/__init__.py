"""The multi-device host. See `docs/guides/runtime.md`."""

from descant.runtime.devices import Device
from descant.runtime.host import Host
from descant.runtime.partitioning import partition, plan_of
from descant.runtime.requests import QueueFull, Request

__all__ = ["Device", "Host", "QueueFull", "Request", "partition", "plan_of"]
