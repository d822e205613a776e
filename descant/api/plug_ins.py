"""From what the user gives as a back end to a `Backend`."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from traceback import walk_tb
from types import SimpleNamespace
from typing import Any

from xdsl.utils.arg_spec import ArgSpec, parse_spec
from xdsl.utils.exceptions import ArgSpecParseError

from descant.api.adapters import FunctionAdapter, OnnxAdapter, Run
from descant.api.model import Model
from descant.backends.backend import Backend
from descant.backends.guarding import failure, first_line, guarded
from descant.backends.partitioned import PartitionedBackend
from descant.backends.registry import backend_class, backend_names, is_backend_class
from descant.support.errors import DescantError, PlugInFailed, listing
from descant.support.user_code import run_file

_GROUP = "descant.backends"
_COMMA_BETWEEN_NAMES = re.compile(r",(?![^{]*\})")


BackendLike = str | Backend | type[Backend] | Sequence["BackendLike"] | Callable[[Model], Run] | Any
"""`docs/guides/backends.md` lists what each means."""


def name_of(backend: BackendLike) -> str:
    if isinstance(backend, str):
        return backend
    if isinstance(backend, list | tuple):
        return ",".join(map(name_of, backend))
    if isinstance(backend, Backend) or is_backend_class(backend):
        return getattr(backend, "name")  # noqa: B009
    return getattr(backend, "__name__", type(backend).__name__)


def resolve(backend: BackendLike, **options: object) -> Backend:
    """One back end for a whole model. Each option goes to the back ends that have it."""
    return _as_one([with_options(each, options) for each in in_order_of_choice(backend)])


def resolve_alone(backend: BackendLike, **options: object) -> Backend:
    """Like `resolve`, but without adding fallback back ends."""
    return _as_one([with_options(each, options) for each in _listed(backend)])


def _as_one(backends: Sequence[Backend]) -> Backend:
    return backends[0] if len(backends) == 1 else PartitionedBackend(tuple(backends))


def members(backend: Backend) -> Sequence[Backend]:
    return backend.backends if isinstance(backend, PartitionedBackend) else [backend]


def has_option(backend: Backend, option: str) -> bool:
    return any(field.name == option for each in members(backend) for field in fields(each))


def with_options(backend: Backend, options: Mapping[str, object]) -> Backend:
    own = {name: value for name, value in options.items() if has_option(backend, name)}
    return replace(backend, **own) if own else backend


def in_order_of_choice(backend: BackendLike) -> list[Backend]:
    """Those that are listed, and then their fallbacks."""
    found = _listed(backend)
    for each in found:
        for fallback in _listed(each.fallback) if each.fallback is not None else ():
            if all(fallback.name != known.name for known in found):
                found.append(fallback)
    return found


def _listed(backend: BackendLike) -> list[Backend]:
    if isinstance(backend, str):
        is_file = backend.lower().endswith(".py") and Path(backend).is_file()
        names = [backend] if is_file else _COMMA_BETWEEN_NAMES.split(backend)
        return [_named(name if is_file else name.strip()) for name in names]
    if isinstance(backend, list | tuple):
        if not backend:
            raise DescantError("the list of back ends is empty")
        return [each for listed in backend for each in _listed(listed)]
    return [*members(_adapted(backend, name_of(backend)))]


def _named(text: str) -> Backend:
    if text.lower().endswith(".py"):
        return _adapted(_from_file(text), text)
    name, brace, options = text.partition("{")
    found = backend_class(name) or _imported(name)
    if not brace:
        return _adapted(found, name)
    if not is_backend_class(found):
        raise DescantError(f"the back end {name!r} takes no options")
    try:
        given = parse_spec(f"backend{{{options}").parameters
        return found.from_spec(ArgSpec(found.name, given))
    except (ValueError, ArgSpecParseError) as error:
        cause = getattr(error, "msg", error)
        raise DescantError(f"the back end {text!r}: {cause}") from None


def _from_file(path: str) -> object:
    """The subclass of `Backend` that the file defines, or else the file as a module."""
    try:
        names = run_file(Path(path))
    except DescantError as error:
        if error.__cause__ is None or isinstance(error, PlugInFailed):
            raise
        raise failure(str(error), error.__cause__) from error.__cause__
    classes = {
        each
        for each in names.values()
        if is_backend_class(each) and each.__module__ == Path(path).stem and hasattr(each, "name")
    }
    if len(classes) > 1:
        raise DescantError(f"{path} has several back ends; load it with --load, and name one")
    return classes.pop() if classes else SimpleNamespace(**names)


def _imported(name: str) -> Any:
    installed = {entry.name: entry for entry in entry_points(group=_GROUP)}
    try:
        return (installed.get(name) or EntryPoint(name, name, _GROUP)).load()
    except Exception as error:
        if name in installed or _arose_in_a_module(error):
            message = f"the back end {name!r} failed to load: {first_line(error)}"
            raise failure(message, error) from error
        known = listing([*backend_names(), *installed])
        raise DescantError(f"there is no back end {name!r} ({error}); there are {known}") from None


def _arose_in_a_module(error: Exception) -> bool:
    """Whether an import failed while running the module, rather than while finding it."""
    return isinstance(error, SyntaxError) or any(
        frame.f_code.co_name == "<module>" for frame, _ in walk_tb(error.__traceback__)
    )


def _adapted(found: Any, name: str) -> Backend:
    if is_backend_class(found):
        with guarded(f"the back end {name!r}"):
            found = found()
    if isinstance(found, Backend):
        return found
    if hasattr(found, "prepare"):
        return OnnxAdapter(name, found)
    if callable(found) or hasattr(found, "compile"):
        return FunctionAdapter(name, found)
    raise DescantError(
        f"the back end {name!r} has neither `prepare` nor `compile`; "
        "an onnx.backend module is named in full, as in onnxruntime.backend"
    )
