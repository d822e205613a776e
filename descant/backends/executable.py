"""What every back end returns: a function from named arrays to named arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock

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
    summary: str = ""

    @cached_property
    def kept(self) -> dict[int, str]:
        """The results that update a state with an initial value."""
        initial = {port.name for port in self.signature.arguments if port.default is not None}
        updates = enumerate(port.updates for port in self.signature.results)
        return {n: name for n, name in updates if name is not None and name in initial}

    def bind(self, given: Mapping[str, ArrayLike]) -> list[Array]:
        ports, arrays = self.signature.arguments, list[Array]()
        # Usually each array is just what its port takes, and a small model is quicker than checks.
        for port in ports if len(given) == len(ports) else ():
            x = given.get(port.name)
            if (
                type(x) is np.ndarray
                and x.shape == port.shape
                and x.dtype == port.dtype
                and port.quantized is None
            ):
                arrays.append(x)
        if len(arrays) == len(ports) == len(given):
            return arrays
        return bind_inputs(ports, {name: x for name, x in given.items() if name not in self.baked})


def _initial_state(ports: Sequence[Port]) -> dict[str, Array]:
    return {
        port.name: port.default
        for port in ports
        if port.role is Role.STATE and port.default is not None and port.quantized is None
    }


class Executable:
    """A compiled model. Call it with a dict of arrays, by the model's own names.

    Several threads may call it at once. Calls that update `state` then take turns.
    """

    def __init__(
        self,
        ports: Sequence[Port],
        compiled_for: Callable[[Mapping[str, ArrayLike]], Compiled],
        source: str | None,
    ):
        self.compiled_for = compiled_for
        self.latest: Compiled | None = None
        self._source = source
        self._lock = Lock()
        self.state = _initial_state(ports)
        """The states that have an initial value. Each call reads them and stores their updates."""

    @property
    def summary(self) -> str:
        """What the back end made of the model, as it was last specialised."""
        return "not compiled yet" if self.latest is None else self.latest.summary

    def __call__(self, inputs: Mapping[str, ArrayLike] | None = None) -> dict[str, Array]:
        try:
            given: dict[str, ArrayLike] = {**({} if inputs is None else inputs)}
        except TypeError:
            raise DescantError("the inputs must be a dict of arrays, by name") from None
        try:
            compiled = self.latest = self.compiled_for(given)
            if not compiled.kept:
                return self._run(compiled, given)
            with self._lock:
                # Until a model is specialised, not all of its states may be known.
                self.state |= _initial_state(compiled.signature.arguments) | self.state
                return self._run(compiled, given)
        except DescantError:
            with blaming(self._source):
                raise
        except MemoryError as error:
            with blaming(self._source):
                raise DescantError(f"out of memory for the model's buffers: {error}") from None

    def _run(self, compiled: Compiled, given: dict[str, ArrayLike]) -> dict[str, Array]:
        arrays = compiled.kernel(*compiled.bind(self.state | given))
        pairs = zip(compiled.signature.results, arrays, strict=True)
        outputs = {port.name: result_for(port, x, compiled.makes_new_arrays) for port, x in pairs}
        for number, name in compiled.kept.items():
            self.state[name] = np.array(arrays[number], order="C")
        return outputs


def result_for(port: Port, array: Array, is_new: bool) -> Array:
    if port.quantized is not None:
        return port.quantized.dequantize(array)
    if port.labels is None:
        return array if is_new else np.array(array, order="C")
    if kind_of(array.dtype) != "i" or ((array < 0) | (array >= len(port.labels))).any():
        raise DescantError(f"the result {port.name!r} is not one of its {len(port.labels)} labels")
    return np.asarray(np.array(port.labels)[array])
