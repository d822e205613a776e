"""Starting the executor that a device asks for. Ray is imported only for a device that uses it."""

from importlib.util import find_spec

from descant.runtime.devices import Device, Executor, LocalExecutor
from descant.support.errors import DescantError


def executor_for(device: Device, number: int) -> Executor:
    if device.ray is False:
        return LocalExecutor(device.backend, device.threads)
    require_ray()
    from descant.runtime.ray_devices import RayExecutor

    return RayExecutor(device, number)


def require_ray() -> None:
    if find_spec("ray") is None:
        raise DescantError("a Ray device needs Ray; install Descant with its extra `ray`")
