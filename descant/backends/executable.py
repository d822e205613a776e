"""What every back end returns: a function from named arrays to named arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from descant.dialects.core.signature import Port, Role, Signature
from descant.support.arrays import FLOAT32, Array, kind_of, show_shape, widen
from descant.support.errors import DescantError, blaming, listing, warn

Kernel = Callable[..., Sequence[Array]]
"""A compiled model: an array for each argument in, an array for each result out."""


def convert_input(port: Port, given: ArrayLike) -> Array:
    """The array in the port's type, provided that nothing but float rounding is lost."""
    try:
        array = np.asarray(given)
    except ValueError:
        raise DescantError(f"the input {port.name!r} is not a rectangular array") from None
    if array.size == port.size == 1:
        array = array.reshape(port.shape)
    if array.shape != port.shape:
        raise DescantError(
            f"the input {port.name!r} must have shape {show_shape(port.shape)}, "
            f"not {show_shape(array.shape)}"
        )
    if port.quantized is not None:
        real = convert_input(replace(port, dtype=FLOAT32, quantized=None), array)
        if np.isnan(real).any():
            raise DescantError(f"the input {port.name!r} holds NaN, which has no quantized value")
        return port.quantized.quantize(real).astype(port.dtype)
    if array.dtype == port.dtype:
        return array
    wanted = kind_of(port.dtype)
    if kind_of(array.dtype) not in {"f": "fiu", "i": "iu", "u": "iu", "b": "b"}[wanted]:
        raise DescantError(f"the input {port.name!r} must hold {port.dtype}, not {array.dtype}")
    source = widen(array)
    with np.errstate(all="ignore"):
        converted = source.astype(port.dtype)
    kept = widen(converted)
    if not np.all(np.isfinite(kept) == np.isfinite(source) if wanted == "f" else kept == source):
        raise DescantError(f"the input {port.name!r} has values that do not fit in {port.dtype}")
    return converted


def check_names(ports: Sequence[Port], inputs: Mapping[str, ArrayLike]) -> list[Port]:
    """Refuse unknown and missing inputs, and return those that only have an example."""
    names = [port.name for port in ports]
    if unknown := set(inputs).difference(names):
        raise DescantError(
            f"the model has no input {listing(sorted(unknown, key=str))}; "
            f"its inputs are {listing(names)}"
        )
    absent = [port for port in ports if port.name not in inputs and port.default is None]
    if missing := [port.name for port in absent if port.example is None]:
        raise DescantError(f"no value is given for the input {listing(missing)}")
    return absent


def bind_inputs(ports: Sequence[Port], inputs: Mapping[str, ArrayLike]) -> list[Array]:
    """An array for each port: the one given, its default, or the example from a TABLA file."""
    absent = check_names(ports, inputs)
    if absent and inputs:
        warn(f"the embedded example is used for {listing(port.name for port in absent)}")
    arrays: list[Array] = []
    for port in ports:
        fallback = port.example if port.default is None else port.default
        if port.name in inputs or fallback is None:
            arrays.append(convert_input(port, inputs[port.name]))
        else:
            arrays.append(fallback)
    return arrays


@dataclass(frozen=True)
class Compiled:
    signature: Signature
    kernel: Kernel
    baked: Sequence[str] = ()
    """Inputs whose values the kernel already holds."""
    makes_new_arrays: bool = False
    """Whether the kernel's results are the caller's to write to, and no views of anything."""


def _initial_state(ports: Sequence[Port]) -> dict[str, Array]:
    return {
        port.name: port.default
        for port in ports
        if port.role is Role.STATE and port.default is not None and port.quantized is None
    }


class Executable:
    """A compiled model. Call it with a dict of arrays, by the model's own names."""

    def __init__(
        self,
        ports: Sequence[Port],
        compiled_for: Callable[[Mapping[str, ArrayLike]], Compiled],
        source: str | None,
    ):
        self._compiled_for = compiled_for
        self._source = source
        self._last: Compiled | None = None
        self.state = _initial_state(ports)
        """The states that have an initial value. Each call reads them and stores their updates."""

    def __call__(self, inputs: Mapping[str, ArrayLike] | None = None) -> dict[str, Array]:
        try:
            given: dict[str, ArrayLike] = {**({} if inputs is None else inputs)}
        except TypeError:
            raise DescantError("the inputs must be a dict of arrays, by name") from None
        with blaming(self._source):
            compiled = self._compiled_for(given)
            if compiled is not self._last:
                # Until a model is specialised, not all of its states may be known.
                self.state |= _initial_state(compiled.signature.arguments) | self.state
                self._last = compiled
            rest = {
                name: x for name, x in (self.state | given).items() if name not in compiled.baked
            }
            arrays = compiled.kernel(*bind_inputs(compiled.signature.arguments, rest))
            pairs = list(zip(compiled.signature.results, arrays, strict=True))
            outputs = {
                port.name: _result(port, array, compiled.makes_new_arrays) for port, array in pairs
            }
        for port, array in pairs:
            if port.updates is not None and any(
                each.name == port.updates and each.default is not None
                for each in compiled.signature.arguments
            ):
                self.state[port.updates] = np.array(array, order="C")
        return outputs


def _result(port: Port, array: Array, is_new: bool) -> Array:
    if port.quantized is not None:
        return port.quantized.dequantize(array)
    if port.labels is None:
        return array if is_new else np.array(array, order="C")
    if kind_of(array.dtype) != "i" or ((array < 0) | (array >= len(port.labels))).any():
        raise DescantError(f"the result {port.name!r} is not one of its {len(port.labels)} labels")
    return np.asarray(np.array(port.labels)[array])
