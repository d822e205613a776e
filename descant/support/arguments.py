"""Turning the crash that an argument of the wrong type causes into an error that names it."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from functools import wraps
from numbers import Integral, Real
from types import UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import numpy as np

from descant.support.errors import DescantError

_P = ParamSpec("_P")
_R = TypeVar("_R")
_ACCEPTED: dict[object, Any] = {int: Integral, float: Real, bool: (Integral, np.bool_)}
_NAMES: dict[object, str] = {
    int: "an integer",
    float: "a number",
    bool: "True or False",
    str: "a string",
}
_NAMES |= {Mapping: "a dict", os.PathLike: "a path", type(None): "None"}


def _options(hint: Any) -> list[Any]:
    if get_origin(hint) in (Union, UnionType):
        return [option for each in get_args(hint) for option in _options(each)]
    return [*dict.fromkeys(map(type, get_args(hint)))] if get_origin(hint) is Literal else [hint]


def _fits(value: object, hint: Any) -> bool:
    kind, inner = get_origin(hint) or hint, get_args(hint)
    if not isinstance(kind, type) or kind is Any:
        return True
    if not isinstance(value, _ACCEPTED.get(kind, kind)):
        return False
    # Going through a dict or a list has no effect, unlike going through any iterable.
    is_safe = isinstance(value, dict | list | tuple) and issubclass(kind, Iterable) and inner
    return not is_safe or all(any(_fits(x, each) for each in _options(inner[0])) for x in value)  # pyright: ignore[reportGeneralTypeIssues]


def _named(hint: Any) -> str:
    kind = get_origin(hint) or hint
    is_list = kind not in _NAMES and issubclass(kind, Iterable)
    return _NAMES.get(kind) or ("a list" if is_list else f"a {kind.__name__}")


def _misfit(function: Callable[..., object], given: Mapping[str, object]) -> str | None:
    function = inspect.unwrap(function)
    for name, value in given.items():
        # A type that is imported only for the type checker cannot be looked up.
        with suppress(NameError, KeyError, TypeError):
            hint = function.__annotations__[name]
            options = _options(eval(hint, function.__globals__) if isinstance(hint, str) else hint)
            if not any(_fits(value, each) for each in options):
                wanted = " or ".join(dict.fromkeys(map(_named, options)))
                return f"{name} must be {wanted}, not {type(value).__name__}: {value!r:.40}"
    return None


def explains_arguments(function: Callable[_P, _R]) -> Callable[_P, _R]:
    """Types are compared only after a crash, so whatever works goes on working."""

    @wraps(function)
    def explaining(*arguments: _P.args, **options: _P.kwargs) -> _R:
        try:
            return function(*arguments, **options)
        except (TypeError, AttributeError, ValueError, LookupError) as error:
            with suppress(TypeError):
                given = inspect.signature(function).bind(*arguments, **options).arguments
                if cause := _misfit(function, given):
                    raise DescantError(cause) from error
            raise

    return explaining
