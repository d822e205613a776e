"""`descant.profile`."""

from collections.abc import Callable, Container, Iterable, Sized
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation

from descant.api.calibration_data import as_batches, pieces
from descant.api.fingerprints import fingerprint_of
from descant.api.model import (
    CACHED_SPECIALISATIONS,
    Inputs,
    Model,
    expect_model,
    without_fixed_inputs,
)
from descant.backends.binding import bind_inputs
from descant.dialects import depends_on_data, flow
from descant.dialects.size import IotaOp
from descant.ir.origin import Origin
from descant.ir.signature import Signature, main_function
from descant.ir.sizes import NeedsFixedSizes, SizeMismatch, estimate
from descant.passes.partitioning.inline_partitions import in_one_piece
from descant.passes.quantization.histogram import BINS
from descant.passes.quantization.preparation import normalize, prepare
from descant.passes.quantization.profile import Profile
from descant.passes.quantization.profile_keys import TensorKeys
from descant.passes.quantization.recorder import Recorder
from descant.support import progress
from descant.support.arguments import explains_arguments
from descant.support.arrays import Array
from descant.support.errors import DescantError, blaming

_T = TypeVar("_T")
_MOST_UNROLLED_TURNS = 64


def graph_copy(module: ModuleOp) -> ModuleOp:
    prepare(module := in_one_piece(module).clone(), "profile")
    return module


def folded(module: ModuleOp, given: Container[str] | None = None) -> ModuleOp:
    """The model as it is profiled and quantized, for data that has the `given` inputs, or all."""
    module = in_one_piece(module).clone()
    normalize(module, "profile", lambda name: given is None or name in given)
    return module


def arrays_for(concrete: Model, batch: Inputs) -> list[Array]:
    return bind_inputs(concrete.inputs, without_fixed_inputs(concrete, batch))


def in_best_form(model: Model, inputs: Inputs, work: Callable[[Model], _T]) -> _T:
    """Do some work on the most general form of the model that suits these inputs."""
    general = model.general() if model.has_general_form else None
    if general is not None and inputs.keys().isdisjoint(general.fixed_inputs):
        try:
            return work(general)
        except (NeedsFixedSizes, SizeMismatch):
            if general is model:
                raise
    with suppress(NeedsFixedSizes, SizeMismatch):
        return work(model.sized_for(inputs))
    return work(model.specialize(inputs))


def _has_short_loops(model: Model) -> bool:
    turns = [op.turns for op in model.module.walk() if isinstance(op, flow.ScanOp)]
    needs_data = any(map(depends_on_data, model.module.walk()))
    is_short = 0 < sum(map(estimate, turns)) <= _MOST_UNROLLED_TURNS
    return is_short and not needs_data


def _resizes_open_axis(op: Operation) -> bool:
    return isinstance(op, IotaOp) and Origin.of(op).operator in ("Resize", "Upsample")


def _has_other_tensors_when_fixed(model: Model) -> bool:
    """TABLA and the debugger unroll loops, and have the weights of a resizing as constants."""
    return model.original is not None and (
        _has_short_loops(model) or any(map(_resizes_open_axis, model.module.walk()))
    )


@explains_arguments
def profile(model: Model, batches: Iterable[Inputs] | Inputs, *, bins: int = BINS) -> Profile:
    """Run a model on sample data, and record the range and histogram of each tensor."""
    expect_model(model)
    if bins not in range(1, 2**20 + 1) or isinstance(bins, float):
        raise DescantError(f"a histogram has from 1 to {2**20:,} bins, not {bins}")
    recorded, concrete, inputs = record(model, batches, bins)
    with blaming(model.source):
        return replace(recorded, fingerprint=fingerprint_of(concrete, inputs))


def record(
    model: Model, batches: Iterable[Inputs] | Inputs, bins: int = BINS
) -> tuple[Profile, Model, Inputs]:
    """A profile without a fingerprint, and the last specialisation that ran, with its inputs."""

    @lru_cache(CACHED_SPECIALISATIONS)
    def prepared(concrete: Model, given: frozenset[str]) -> tuple[FuncOp, TensorKeys]:
        function = main_function(folded(concrete.module, given))
        return function, TensorKeys(function)

    every, recorder, last = as_batches(batches), Recorder(bins), None

    def run(piece: Inputs, concrete: Model) -> Model:
        function, keys = prepared(concrete, frozenset(piece))
        inputs = without_fixed_inputs(concrete, piece)
        recorder.record(function, keys, bind_inputs(Signature.of(function).arguments, inputs))
        return concrete

    with blaming(model.source):
        for number, batch in enumerate(every, 1):
            try:
                for piece in pieces(model, batch):
                    last = in_best_form(model, piece, partial(run, piece)), piece
                    if _has_other_tensors_when_fixed(last[0]):
                        run(piece, model.specialize(piece))
            except DescantError as error:
                cause = str(error).removeprefix(f"{model.source}: ")
                raise DescantError(f"batch {number}: {cause}") from None
            progress.report("Profiling", number, len(every) if isinstance(every, Sized) else None)
        if last is None:
            raise DescantError("there is no data to profile with")
        if not recorder.tensors:
            raise DescantError("there is no data to profile: no float32 tensor has any elements")
    return Profile(recorder.tensors, None, recorder.glow_keys), *last
