"""Training data, cut into batches by a counter so that a run can be taken up at any step."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache

import numpy as np

from descant.ir.signature import Port, Role
from descant.support.arrays import Array, kind_of, show_shape, widen
from descant.support.errors import DescantError, listing

USUAL_BATCH = 32


class Samples:
    """The tensors of some files, joined along their first axis."""

    def __init__(
        self,
        files: Iterable[Mapping[str, Array]],
        ports: Sequence[Port],
        shuffle: int | None,
        trained: Sequence[str],
    ):
        """`ports` are the forward model's inputs, and `shuffle` is a seed."""
        self._ports = {port.name: port for port in ports}
        self._seed = shuffle
        self._trained = trained
        self._order = lru_cache(2)(self._order_of)
        parts: dict[str, list[Array]] = {}
        for tensors in files:
            for name, array in tensors.items():
                parts.setdefault(name, []).append(array)
        self.settings = {n: parts.pop(n)[-1] for n in list(parts) if self._is_setting(n)}
        """What is not given for each sample: parameters, and the first values of states."""
        self.arrays = {name: _joined(name, arrays) for name, arrays in parts.items()}
        counts = {name: len(array) for name, array in self.arrays.items()}
        if len(set(counts.values())) != 1 or 0 in counts.values():
            found = ", ".join(f"{name!r} has {count:,}" for name, count in counts.items())
            raise DescantError(
                f"training needs as many samples of each input: {found or 'none given'}"
            )
        self.count = min(counts.values())
        own = [(self._ports[n], x) for n, x in self.arrays.items() if n in self._ports]
        self.one_at_a_time = any(x.ndim == len(port.shape) + 1 for port, x in own)
        """Whether the model has no axis for the batch."""
        sizes = [port.shape[0] for port, _ in own if port.shape and type(port.shape[0]) is int]
        self.fixed_batch = 1 if self.one_at_a_time else next(iter(sizes), None)

    def _is_setting(self, name: str) -> bool:
        port = self._ports.get(name)
        return port is not None and (
            port.role is not Role.INPUT or port.default is not None or name in self._trained
        )

    def _order_of(self, epoch: int) -> Array:
        if self._seed is None:
            return np.arange(self.count)
        # numpy keeps a generator's raw bits the same in each release, but not its shuffles.
        return np.argsort(
            np.random.PCG64([self._seed, epoch]).random_raw(self.count), kind="stable"
        )

    def batch(self, step: int, size: int) -> dict[str, Array]:
        """The next samples, wrapping round at the end."""
        epochs, places = np.divmod(np.arange(step * size, (step + 1) * size), self.count)
        picks = np.concatenate(
            [self._order(int(e))[places[epochs == e]] for e in np.unique(epochs)]
        )
        chosen = picks[0] if self.one_at_a_time else picks
        return {name: array[chosen, ...] for name, array in self.arrays.items()}

    def digest(self) -> str:
        digest = hashlib.sha256()
        for name, array in sorted((self.arrays | self.settings).items()):
            digest.update(f"{name}{array.dtype}{array.shape}".encode() + array.tobytes())
        return digest.hexdigest()[:32]


def _joined(name: str, arrays: Sequence[Array]) -> Array:
    if any(array.ndim == 0 for array in arrays) or len({x.shape[1:] for x in arrays}) > 1:
        shapes = listing(dict.fromkeys(show_shape(array.shape) for array in arrays))
        raise DescantError(
            f"{name!r} must have samples of one shape along its first axis, not {shapes}"
        )
    joined = arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
    if kind_of(joined.dtype) == "f" and np.isnan(widen(joined)).any():
        sample = np.argwhere(np.isnan(widen(joined)))[0, 0]
        raise DescantError(f"sample {sample:,} of {name!r} holds NaN")
    return joined
