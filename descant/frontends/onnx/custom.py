"""The ONNX operators that plug-ins define."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from descant.ir.interfaces import as_list
from descant.ir.tensor import Tensor
from descant.support.errors import DescantError
from descant.support.plugins import load_installed

FunctionT = TypeVar("FunctionT", bound=Callable[..., Tensor | Sequence[Tensor]])


@dataclass(frozen=True)
class CustomOperator:
    function: Callable[..., Tensor | Sequence[Tensor]]

    def __call__(self, inputs: Sequence[object], attributes: Mapping[str, Any]) -> list[Tensor]:
        if not all(isinstance(x, Tensor | None) for x in inputs):
            raise DescantError("it is supported for tensors of numbers, not strings or sequences")
        given, name = list(inputs), self.function.__name__
        while given and given[-1] is None:
            given.pop()
        try:
            inspect.signature(self.function).bind(*given, **attributes)
        except TypeError as error:
            raise DescantError(f"its inputs and attributes do not suit {name}: {error}") from None
        results = as_list(self.function(*given, **attributes))
        if not all(type(result) is Tensor for result in results):
            raise DescantError(f"{name} must return a Tensor, or a tuple with one for each output")
        return results


_registered: dict[str, CustomOperator] = {}


def onnx_operator(domain: str, name: str) -> Callable[[FunctionT], FunctionT]:
    """Import the nodes of an ONNX operator through the function that this decorates.

    Its positional parameters are the inputs, as `Tensor`s, and its keyword parameters are the
    attributes. It returns a `Tensor`, or a tuple of them for several outputs.
    """

    def register(function: FunctionT) -> FunctionT:
        full_name = name if domain in ("", "ai.onnx") else f"{domain}.{name}"
        _registered[full_name] = CustomOperator(function)
        return function

    return register


def custom_operators() -> Mapping[str, CustomOperator]:
    load_installed()
    return _registered
