"""What every back end returns: a function from named arrays to named arrays."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from descant.backends.binding import bind_inputs, result_for, sizes_of_inputs
from descant.ir.binding import ShapeBinder
from descant.ir.signature import Growth, Port, Role, Signature
from descant.ir.sizes import SizeMismatch, any_open, shape_at
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming
from descant.support.forking import OwnLock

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
        """The results that update a state with an initial value. One that grows starts empty."""
        initial = {port.name for port in self.signature.arguments if port.default is not None}
        initial |= {self.signature.arguments[each.argument].name for each in self._growing}
        updates = enumerate(port.updates for port in self.signature.results)
        return {n: name for n, name in updates if name is not None and name in initial}

    @cached_property
    def is_plain(self) -> bool:
        """Whether a call only binds the inputs, runs the kernel, and names its results."""
        are_converted = any(x.quantized or x.labels is not None for x in self.signature.results)
        return self.makes_new_arrays and not (self.kept or self.fixed_inputs or are_converted)

    @cached_property
    def result_names(self) -> list[str]:
        return [port.name for port in self.signature.results]

    @cached_property
    def _check_sizes(self) -> ShapeBinder:
        return ShapeBinder((f"the input {x.name!r}", x.shape) for x in self.signature.arguments)

    @cached_property
    def _growing(self) -> list[Growth]:
        return self.signature.growing

    def empty_states(self, given: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """Empty arrays for the growing states that are not given, sized like the inputs."""
        ports = self.signature.arguments
        absent = [(ports[n], axis) for n, _, axis in self._growing if ports[n].name not in given]
        binding, states = sizes_of_inputs(ports, given) if absent else {}, dict[str, Array]()
        for port, axis in absent:
            shape = shape_at([*port.shape[:axis], 0, *port.shape[axis + 1 :]], binding)
            if not any_open(shape):
                states[port.name] = np.empty(shape, port.dtype)
        return states

    def bind(self, given: Mapping[str, ArrayLike]) -> list[Array]:
        ports = self.signature.arguments
        arrays: list[Array] = []
        # A fast path for arrays that match their ports: full checks outlast a small model.
        for port in ports if len(given) == len(ports) else ():
            x = given.get(port.name)
            if (
                type(x) is np.ndarray
                and (port.is_open or x.shape == port.shape)
                and x.dtype == port.dtype
                and port.quantized is None
            ):
                arrays.append(x)
        if len(arrays) == len(ports) == len(given):
            self._check_sizes(arrays)
            return arrays
        return bind_inputs(
            ports, {name: x for name, x in given.items() if name not in self.fixed_inputs}
        )


def _initial_state(ports: Sequence[Port]) -> dict[str, Array]:
    return {
        port.name: port.default
        if port.quantized is None
        else port.quantized.dequantize(port.default)
        for port in ports
        if port.role is Role.STATE and port.default is not None
    }


class Executable:
    """A compiled model. Call it with a dict of arrays, by the model's own names.

    Several threads may call it at once. Calls that update `state` then take turns.
    """

    recipe: tuple[Callable[..., object], tuple[object, ...]] | None = None
    """A function and its arguments, which make it again."""

    def __init__(
        self,
        ports: Sequence[Port],
        candidates: Callable[[Mapping[str, ArrayLike]], Generator[Compiled, SizeMismatch, None]],
        source: str | None,
        usual: Compiled | None = None,
    ):
        """`usual` is the first of the candidates, whatever the inputs."""
        self._candidates = candidates
        self._usual = usual if usual and usual.is_plain else None
        self.latest: Compiled | None = None
        self._source = source
        self._lock = OwnLock()
        self.state = _initial_state(ports)
        """The states that have an initial value or grow. Each call reads them and stores their
        updates. After `state.clear()` they start anew."""

    def __reduce__(self) -> tuple[object, ...]:
        """Machine code belongs to its process, so a copy is compiled again."""
        if self.recipe is None:
            raise DescantError("this executable cannot be pickled or copied; do that to its model")
        return *self.recipe, {"state": {name: np.array(x) for name, x in self.state.items()}}

    @property
    def summary(self) -> str:
        """What the back end made of the model, as it was last specialised."""
        return "not compiled yet" if self.latest is None else self.latest.summary

    def __call__(self, inputs: Mapping[str, ArrayLike] | None = None) -> dict[str, Array]:
        try:
            if (usual := self._usual) and type(inputs) is dict and not self.state:
                # A fast path, since choosing a candidate takes longer than a small model.
                try:
                    self.latest, arrays = usual, usual.kernel(*usual.bind(inputs))
                    return dict(zip(usual.result_names, arrays, strict=True))
                except SizeMismatch:
                    pass
            return self._run_candidates(inputs)
        except DescantError:
            with blaming(self._source):
                raise
        except MemoryError as error:
            with blaming(self._source):
                raise DescantError(f"out of memory for the model's buffers: {error}") from None

    def _run_candidates(self, inputs: Mapping[str, ArrayLike] | None) -> dict[str, Array]:
        try:
            given: dict[str, ArrayLike] = {**({} if inputs is None else inputs)}
        except TypeError:
            raise DescantError("the inputs must be a dict of arrays, by name") from None
        compiled = next(candidates := self._candidates(given))
        while True:
            try:
                return self._run_in_turn(compiled, given)
            except SizeMismatch as mismatch:
                compiled = candidates.send(mismatch)

    def compiled_for(self, inputs: Mapping[str, ArrayLike]) -> Compiled:
        return next(self._candidates(inputs))

    def _run_in_turn(self, compiled: Compiled, given: dict[str, ArrayLike]) -> dict[str, Array]:
        self.latest = compiled
        if not compiled.kept:
            return self._run(compiled, given)
        with self._lock.held:
            # Until a model is specialised, not all of its states may be known.
            self.state |= _initial_state(compiled.signature.arguments) | self.state
            return self._run(compiled, given)

    def _run(self, compiled: Compiled, given: dict[str, ArrayLike]) -> dict[str, Array]:
        given = self.state | given
        if compiled.kept:
            given |= compiled.empty_states(given)
        arrays = compiled.kernel(*compiled.bind(given))
        pairs = zip(compiled.signature.results, arrays, strict=True)
        outputs = {port.name: result_for(port, x, compiled.makes_new_arrays) for port, x in pairs}
        for number, name in compiled.kept.items():
            port = compiled.signature.results[number]
            array = arrays[number] if port.quantized is None else outputs[port.name]
            is_frozen = compiled.makes_new_arrays and not array.flags.writeable
            self.state[name] = array if is_frozen else np.array(array, order="C")
        return outputs
