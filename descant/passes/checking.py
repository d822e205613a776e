"""Running passes on a model from Python, and checking that they keep its results."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Protocol, Self, TypeVar

import numpy as np
from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass, PassPipeline
from xdsl.transforms import get_all_passes
from xdsl.utils.exceptions import ArgSpecParseError

from descant.ir.binding import bind_shapes
from descant.ir.context import new_context
from descant.ir.evaluate import Evaluator
from descant.ir.signature import Port, Signature, main_function
from descant.ir.sizes import SizeMismatch, any_open, shape_at, symbols_in
from descant.ir.verification import verify_module
from descant.passes.registry import PASSES, users_passes
from descant.passes.rewriting.pipeline import flattened
from descant.support.arrays import Array, kind_of, widen
from descant.support.errors import DescantError, blaming, counted, listing, warn

Passes = ModulePass | type[ModulePass] | str | Sequence["Passes"]
"""A pass, its class, a pipeline as `descant-opt -p` takes it, or a list of those."""


class _Model(Protocol):
    """`descant.Model`, which this layer cannot import."""

    @property
    def module(self) -> ModuleOp: ...

    @property
    def source(self) -> str | None: ...

    def native(self) -> "_Model": ...

    def with_module(self, module: ModuleOp) -> Self: ...


ModelT = TypeVar("ModelT", bound=_Model)


def pass_instances(passes: Passes) -> tuple[ModulePass, ...]:
    if isinstance(passes, Sequence) and not isinstance(passes, str):
        return tuple(instance for each in passes for instance in pass_instances(each))
    if not isinstance(passes, str):
        if not (isinstance(passes, ModulePass) or callable(passes)):
            raise DescantError(f"expected a pass or its name, not {type(passes).__name__}")
        return (passes if isinstance(passes, ModulePass) else passes(),)
    try:
        return PassPipeline.parse_spec(get_all_passes() | users_passes() | PASSES, passes).passes
    except (ValueError, ArgSpecParseError) as error:
        raise DescantError(str(error)) from None


def apply_passes(model: ModelT, *passes: Passes) -> ModelT:
    """A new model: this one after the passes. It is verified after each."""
    if not hasattr(model, "with_module"):
        raise DescantError(f"expected a model from descant.load, not {type(model).__name__}")
    module, context = model.native().module.clone(), new_context()
    with blaming(model.source):
        for each in flattened(pass_instances(passes), module):
            each.apply(context, module)
            try:
                verify_module(module)
            except DescantError as error:
                raise DescantError(f"{each.name} left bad IR: {error}") from None
    return model.with_module(module)


def _random(port: Port, rng: np.random.Generator, trial: int) -> Array:
    """Trials cycle through normal reals, small integers for ties and zeros, and positive reals."""
    kind = kind_of(port.dtype)
    if kind == "f" and trial % 3 != 1:
        values = rng.uniform(0.1, 2, port.shape) if trial % 3 else rng.normal(0, 2, port.shape)
    else:
        is_signed = kind == "f" or (kind == "i" and trial % 3 != 2)
        values = rng.integers(-2 if is_signed else 0, 2 if kind == "b" else 4, port.shape)
    return np.asarray(values).astype(port.dtype)


def _sized(
    ports: Sequence[Port], fixed: Mapping[str, ArrayLike], rng: np.random.Generator
) -> list[Port]:
    """Each open size is that of a fixed input, or else a small random one."""
    given = (x for x in ports if x.name in fixed and any_open(x.shape))
    binding: dict[str, int] = {}
    bind_shapes(
        ((f"the input {x.name!r}", x.shape, np.shape(fixed[x.name])) for x in given), binding
    )
    for name in sorted(symbols_in(size for port in ports for size in port.shape)):
        binding.setdefault(name, int(rng.integers(1, 9)))
    return [replace(port, shape=shape_at(port.shape, binding)) for port in ports]


def check_pass(
    passes: Passes,
    model: ModelT,
    *,
    inputs: Mapping[str, ArrayLike] | None = None,
    trials: int = 9,
    seed: int = 0,
    tolerance: float = 1e-5,
) -> ModelT:
    """Apply a pass, raise `DescantError` if it changes a result, and return the new model.

    Both models are interpreted on seeded random inputs, apart from those fixed in `inputs`.
    Floats may differ by `tolerance` times the result's largest magnitude.
    """
    changed, name = apply_passes(model, passes), ",".join(p.name for p in pass_instances(passes))
    before, after = (main_function(each.native().module) for each in (model, changed))
    signature, rng, fixed = Signature.of(before), np.random.default_rng(seed), inputs or {}
    if unknown := set(fixed).difference(port.name for port in signature.arguments):
        raise DescantError(f"the model has no input {listing(unknown)}")
    for port in signature.arguments:
        is_checked = port.name in fixed and not any_open(port.shape)
        if is_checked and np.size(fixed[port.name]) != port.size:
            raise DescantError(f"the input {port.name!r} must have {counted(port.size, 'element')}")
    if before.function_type != after.function_type:
        raise DescantError(f"{name} changed the model's inputs or outputs")
    if str(before) == str(after):
        warn(f"{name} did not change this model, so the check shows nothing")
    compared = False
    for trial in range(trials):
        arrays = [
            np.asarray(fixed[port.name], port.dtype).reshape(port.shape)
            if port.name in fixed
            else _random(port, rng, trial)
            for port in _sized(signature.arguments, fixed, rng)
        ]
        try:
            old = Evaluator.of(before)(*arrays)
        except SizeMismatch:
            continue
        new = Evaluator.of(after)(*arrays)
        for port, wanted, got in zip(signature.results, old, new, strict=True):
            wanted, got = widen(wanted), widen(got)
            if wanted.shape != got.shape:
                raise DescantError(f"{name} changed the shape of {port.name}, in trial {trial}")
            finite = wanted[np.isfinite(wanted)]
            compared |= finite.size > 0
            differs = wanted != got
            if wanted.dtype.kind == "f":
                allowed = tolerance * np.abs(finite).max(initial=0)
                differs = ~np.isclose(got, wanted, 0, allowed, equal_nan=True)
            if differs.any():
                at = tuple(np.argwhere(np.atleast_1d(differs))[0].tolist())[: wanted.ndim]
                raise DescantError(
                    f"{name} changed {port.name}{list(at) if at else ''} from {wanted[at]!s} to "
                    f"{got[at]!s}, in trial {trial} with seed {seed}"
                )
    if not compared:
        raise DescantError("no trial gave a finite result to compare; fix some `inputs`")
    return changed
