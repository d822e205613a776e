"""Run a float program over a data set, carrying its states, and note the range of each tensor."""

from collections import defaultdict, deque
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass

from descant.ir.constants import ConstantBase
from descant.ir.evaluate import Evaluator
from descant.ir.origin import describe
from descant.ir.signature import Port, Signature, main_function, require_static
from descant.ir.streams import Stream
from descant.ir.types import holds_floats
from descant.passes.fixed_point.ranges import RANGE, Range
from descant.support import progress
from descant.support.arrays import Array, kind_of
from descant.support.errors import DescantError, blaming, listing
from descant.support.tensor_files import read_tensors

_SAMPLES_AT_ONCE = 128
"""Small arrays are gathered before they are measured, which saves most of the time."""
_MOST_PENDING_BYTES = 1 << 24
_LAST_STEPS = 32
_LATE_BIAS = 4
"""Late steps count for more in a mean square: errors shrink, and the end decides the result."""


class _Recorder:
    def __init__(self) -> None:
        self.ranges: dict[Hashable, Range] = {}
        self._pending: dict[Hashable, list[Array]] = defaultdict(list)
        self.pending_bytes = 0
        self._counts: dict[Hashable, int] = defaultdict(int)

    def note(self, key: Hashable, array: Array) -> None:
        self._pending[key].append(array)
        self.pending_bytes += array.nbytes

    def observe(self, value: SSAValue, array: Array) -> None:
        if holds_floats(value) and not isinstance(value.owner, ConstantBase):
            self.note(value, array)

    def flush(self) -> None:
        for key, arrays in self._pending.items():
            found = Range.of(np.array(arrays))
            if not np.isfinite(found.rms):
                op = getattr(key, "owner", None)
                what = describe(op) if isinstance(op, Operation) else "a state"
                raise DescantError(
                    f"{what} is not finite when the program runs in floats; if it trains, try a "
                    "lower learning rate"
                )
            self._counts[key] += len(arrays)
            share = 1 - (1 - len(arrays) / self._counts[key]) ** _LATE_BIAS
            self.ranges[key] = self.ranges.get(key, found).joined(found, share)
        self._pending.clear()
        self.pending_bytes = 0


def _arguments(ports: Sequence[Port], given: dict[str, Array]) -> list[Array]:
    if missing := [port.name for port in ports if port.name not in given]:
        raise DescantError(f"no value is given for {listing(missing)}")
    for port in ports:
        array = given[port.name]
        if kind_of(port.dtype) != "f" and (array != array.astype(port.dtype)).any():
            raise DescantError(f"the input {port.name!r} has values that do not fit {port.dtype}")
    return [given[port.name].astype(port.dtype) for port in ports]


def record_ranges(function: FuncOp, epochs: Iterable[Stream]) -> list[list[Array]]:
    """Returns the arguments of the last few steps."""
    signature, run, recorder = Signature.of(function), Evaluator.of(function), _Recorder()
    ports, last = signature.arguments, deque[list[Array]](maxlen=_LAST_STEPS)
    defaults = {port.name: port.default for port in ports if port.default is not None}
    updated, steps = dict[str, Array](), 0
    for stream in epochs:
        for number in range(stream.count):
            given = {**defaults, **stream.settings, **updated, **stream.sample(number)}
            last.append(arrays := _arguments(ports, given))
            for argument, array in zip(function.args, arrays, strict=True):
                recorder.observe(argument, array)
            results = run(*arrays, observe=recorder.observe)
            for port, new in zip(signature.results, results, strict=True):
                if port.updates is not None and kind_of(port.dtype) == "f":
                    with np.errstate(all="ignore"):
                        recorder.note(port.updates, new - given[port.updates].astype(port.dtype))
                if port.updates is not None:
                    updated[port.updates] = new
            steps += 1
            if steps % _SAMPLES_AT_ONCE == 0 or recorder.pending_bytes > _MOST_PENDING_BYTES:
                recorder.flush()
                progress.report("Finding ranges", steps, None, f"after {steps:,} samples")
    recorder.flush()
    _annotate(function, ports, recorder.ranges)
    return [*last]


def _annotate(function: FuncOp, ports: Sequence[Port], ranges: dict[Hashable, Range]) -> None:
    def annotated(argument: SSAValue, port: Port) -> Port:
        if argument not in ranges:
            return port
        change = ranges[port.name].rms if port.name in ranges else None
        found = replace(ranges[argument], change=change)
        return replace(port, attributes={**port.attributes, RANGE: found.encode()})

    function.arg_attrs = ArrayAttr(x.encode() for x in map(annotated, function.args, ports))
    for op in function.body.ops:
        if op.results and op.results[0] in ranges:
            op.attributes[RANGE] = ranges[op.results[0]].encode()


@dataclass(frozen=True)
class RecordRanges(ModulePass):
    name = "record-ranges"

    inputs: tuple[str, ...] = ()
    """Files of tensors, with the samples along the first axis."""
    epochs: int = 1

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if not self.inputs or self.epochs < 1:
            raise DescantError(f'{self.name} needs data, as in inputs="data.npz", and an epoch')
        ports = Signature.of(function := main_function(op)).arguments
        require_static(ports)
        data = read_tensors(self.inputs)
        with blaming(self.inputs[0]):
            record_ranges(function, [Stream.of(ports, data)] * self.epochs)
