"""What every back end returns: a function from named arrays to named arrays."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

import numpy as np
from numpy.typing import ArrayLike

from descant.backends.binding import bind_inputs, result_for
from descant.ir.signature import Port, Role, Signature
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming

Kernel = Callable[..., Sequence[Array]]
"""A compiled model: an array for each argument in, an array for each result out."""


@dataclass(frozen=True)
class Compiled:
    signature: Signature
    kernel: Kernel
    fixed_inputs: Sequence[str] = ()
    """Inputs whose values the kernel already holds."""
    makes_new_arrays: bool = False
    """Whether the kernel's results are the caller's to write to, and no views of anything."""
    summary: str = ""
    is_unchecked: bool = False
    """Whether the results come from another runtime, and may not have the types of the ports."""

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
        return bind_inputs(
            ports, {name: x for name, x in given.items() if name not in self.fixed_inputs}
        )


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
