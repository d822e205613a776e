"""Back ends by name."""

from importlib import import_module
from typing import TypeVar

from descant.backends.backend import Backend
from descant.support.errors import DescantError
from descant.support.plugins import load_installed

_BackendT = TypeVar("_BackendT", bound=type[Backend])

_BUILT_IN = {
    "interpreter": ("descant.backends.interpreter", "InterpreterBackend"),
    "cpu": ("descant.backends.cpu.backend", "CpuBackend"),
    "fpga": ("descant.backends.fpga.backend", "FpgaBackend"),
    "tabla": ("descant.backends.tabla.backend", "TablaBackend"),
}
"""Each is imported when it is first asked for."""

_registered: dict[str, type[Backend]] = {}


def is_backend_class(value: object) -> bool:
    return isinstance(value, type) and issubclass(value, Backend)


def register_backend(backend: _BackendT) -> _BackendT:
    """Make a subclass of `Backend` known by its name. It can be used as a decorator."""
    name = getattr(backend, "name", None)
    if not is_backend_class(backend) or not isinstance(name, str) or not name:
        raise DescantError(f"expected a subclass of Backend that has a name, not {backend!r}")
    if name in _BUILT_IN:
        raise DescantError(f"Descant has a back end called {name} already")
    _registered[name] = backend
    return backend


def backend_names() -> list[str]:
    load_installed()
    return [*_BUILT_IN, *_registered]


def backend_class(name: str) -> type[Backend] | None:
    if name not in _BUILT_IN:
        load_installed()
        return _registered.get(name)
    module, class_name = _BUILT_IN[name]
    return getattr(import_module(module), class_name)
