"""The model that the API passes around."""

from __future__ import annotations

from collections.abc import Callable, Container, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, lru_cache
from typing import TYPE_CHECKING, Any, TypeVar

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from descant.api.ir_files import is_upstream_ir, read_back, upstream_ports, upstream_text
from descant.backends.binding import sizes_of_inputs
from descant.dialects import depends_on_data, is_flat
from descant.ir.binding import has_open_sizes
from descant.ir.origin import describe
from descant.ir.pickling import as_parts, from_parts
from descant.ir.signature import Port, Signature, main_function, require_static
from descant.ir.sizes import NeedsFixedSizes, any_open
from descant.passes import pipelines
from descant.passes.partitioning.inline_partitions import in_one_piece
from descant.passes.partitioning.plan import is_partitioned
from descant.passes.pipelines import Stage
from descant.passes.pipelines.steps import CLEAN_UP, named
from descant.passes.quantization.report import Report
from descant.support.arrays import show_shape
from descant.support.errors import DescantError, blaming
from descant.support.forking import OwnLock

if TYPE_CHECKING:
    from descant.frontends.onnx.cutting import Original
    from descant.passes.fixed_point.report import FixedPointReport

Inputs = Mapping[str, ArrayLike]

_T = TypeVar("_T")

CACHED_SPECIALISATIONS = 32


class Model:
    """A module of IR with named inputs and outputs. Nothing in Descant changes one."""

    report: Report | FixedPointReport | None = None
    """What `descant.quantize` did to make it."""
    original: Original | None = None
    """The ONNX that it was imported from, until it is changed."""

    def __init__(self, module: ModuleOp, source: str | None = None):
        self._module = module
        self.source = source
        """The file that errors name."""
        self.fixed_inputs: tuple[str, ...] = ()
        """Inputs of the source that this model lacks, because their values decided its shapes."""
        with blaming(source):
            self._signature = Signature.of(main_function(module))

    @property
    def module(self) -> ModuleOp:
        return self._module

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._signature.arguments

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._signature.results

    @property
    def declared(self) -> tuple[Port, ...]:
        """The inputs, with those whose values may decide shapes."""
        return self.inputs

    @property
    def declared_outputs(self) -> tuple[Port, ...]:
        """The outputs, of which one may be a sequence that the IR has as several."""
        return self.outputs

    @cached_property
    def is_flat(self) -> bool:
        """Whether its IR has no open size, branch or loop."""
        return is_flat(self.module)

    @property
    def default_specialization(self) -> Model | None:
        """`flat`, if that needs no inputs."""
        with suppress(NeedsFixedSizes):
            return self.flat()
        return None

    def general(self) -> Model:
        """The model as one IR for all its inputs. Raises `DescantError` if it has no such form."""
        return self

    @property
    def has_general_form(self) -> bool:
        try:
            self.general()
        except DescantError:
            return False
        return True

    def flat(self) -> Model:
        """The model without open sizes, branches or loops, which may need inputs to be known."""
        return self if self.is_flat else self.specialize({})

    def specialize(self, inputs: Inputs) -> Model:
        """The model for inputs like these, with fixed shapes, and its loops unrolled."""
        if self.is_flat:
            return self
        model = self._specialized(self._binding(inputs), unrolls=True)
        ops = (op for op in model.module.walk() if op.dialect_name() in ("flow", "size"))
        if (left := next(ops, None)) is not None:
            with blaming(self.source):
                raise NeedsFixedSizes(
                    f"{describe(left)}: {left.name} depends on data, so it cannot be removed"
                )
        return model

    def sized_for(self, inputs: Inputs) -> Model:
        """The model for inputs of these shapes. Branches, loops and sizes from data stay."""
        is_fixed = not has_open_sizes(self.module)
        return self if is_fixed else self._specialized(self._binding(inputs), unrolls=False)

    def _binding(self, inputs: Inputs) -> tuple[tuple[str, int], ...]:
        with blaming(self.source):
            require_static([port for port in self.inputs if port.name not in inputs])
            return tuple(sizes_of_inputs(self.inputs, inputs).items())

    @cached_property
    def _specialized(self) -> Callable[..., Model]:
        @lru_cache(CACHED_SPECIALISATIONS)
        def specialized(binding: tuple[tuple[str, int], ...], *, unrolls: bool) -> Model:
            sizes = named("specialize-shapes", sizes=tuple(f"{name}={n}" for name, n in binding))
            passes = [sizes, named("unroll-loops"), *CLEAN_UP] if unrolls else [sizes]
            return self.transformed(lambda module: pipelines.after_passes(module, *passes))

        return specialized

    def with_module(self, module: ModuleOp) -> Model:
        model = (
            UpstreamModel(module, self) if is_upstream_ir(module) else Model(module, self.source)
        )
        model.fixed_inputs = self.fixed_inputs
        return model

    def transformed(
        self, transform: Callable[[ModuleOp], ModuleOp], without: Container[str] = ()
    ) -> Model:
        """`without` has the inputs that the transformation removes."""
        with blaming(self.source):
            return self.with_module(transform(in_one_piece(self.module)))

    def native(self) -> Model:
        """With a `module` that is in Descant's own dialects."""
        return self

    def whole(self) -> Model:
        """As one function, if it is partitioned."""
        return self.transformed(lambda module: module) if is_partitioned(self.module) else self

    def lower(self, stage: Stage, optimize: int = 1) -> Model:
        """The same model in the `dataflow` or `tabla` dialect, or in upstream MLIR: "linalg"."""
        if stage == "linalg":
            model = self.general() if self.has_general_form else self.flat()
            with blaming(self.source):
                return UpstreamModel(pipelines.lower(model.module, stage, optimize), model)

        def lowered(module: ModuleOp) -> ModuleOp:
            try:
                return pipelines.lower(module, stage, optimize)
            except DescantError as error:
                if stage != "tabla" or not any(map(depends_on_data, module.walk())):
                    raise
                # A model from ONNX can still be lowered for the inputs of each call.
                raise NeedsFixedSizes(str(error)) from None

        return self.transformed(lowered)

    def __copy__(self) -> Model:
        return self

    def __getstate__(self) -> dict[str, Any]:
        kept = ("source", "fixed_inputs", "report", "original")
        return {"module": as_parts(self.module)} | {name: getattr(self, name) for name in kept}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__init__(from_parts(*state.pop("module")))
        self.__dict__.update(state)

    def __str__(self) -> str:
        return str(self.module)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {show_shape(port.shape)} {port.dtype}" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"<Model ({inputs}) -> ({outputs})>"


class Attempt:
    """Makes a model when it is first wanted, once for all threads, or remembers why it cannot."""

    def __init__(self, make: Callable[[], Model]):
        self._make, self._lock = make, OwnLock()
        self._outcome: Model | DescantError | None = None

    @property
    def has_succeeded(self) -> bool:
        return isinstance(self._outcome, Model)

    def optional(self) -> Model | None:
        with self._lock.held:
            if self._outcome is None:
                try:
                    self._outcome = self._make()
                except DescantError as error:
                    self._outcome = error
        return self._outcome if isinstance(self._outcome, Model) else None

    def __call__(self) -> Model:
        if (model := self.optional()) is None:
            assert isinstance(self._outcome, DescantError)
            raise self._outcome
        return model

    def then(self, step: Callable[[Model], Model]) -> Attempt:
        return Attempt(lambda: step(self()))


Specializer = Callable[[Inputs, bool], Model]
"""From inputs, and whether to keep branches and loops, to the model for them."""


class OpenModel(Model):
    """A model with one IR for all its inputs, or a way to specialise it for each call, or both."""

    recipe: tuple[Callable[..., Model], tuple[object, ...]] | None = None
    """A function and its arguments, which make the model again in another process."""

    def __init__(
        self,
        general: Attempt,
        flat: Attempt,
        declared: Signature,
        specialize: Specializer,
        source: str | None,
    ):
        self._general, self._flat = general, flat
        self._declared, self._specialize = declared, specialize
        self.source = source
        made = next((x() for x in (flat, general) if x.has_succeeded), None)
        has_fixed_ports = made and not any(any_open(x.shape) for x in (*made.inputs, *made.outputs))
        self._signature = made._signature if made and has_fixed_ports else declared
        self.fixed_inputs = made.fixed_inputs if made and has_fixed_ports else ()

    @property
    def module(self) -> ModuleOp:
        return (self._general.optional() or self.flat()).module

    @property
    def is_flat(self) -> bool:  # pyright: ignore[reportIncompatibleVariableOverride]
        return False

    @property
    def declared(self) -> tuple[Port, ...]:
        return self._declared.arguments

    @property
    def declared_outputs(self) -> tuple[Port, ...]:
        return self._declared.results

    def general(self) -> Model:
        with blaming(self.source):
            return self._general()

    def flat(self) -> Model:
        with blaming(self.source):
            return self._flat()

    def specialize(self, inputs: Inputs) -> Model:
        with blaming(self.source):
            return self._specialize(inputs, False)

    def sized_for(self, inputs: Inputs) -> Model:
        with blaming(self.source):
            return self._specialize(inputs, True)

    def derived(
        self, step: Callable[[Model], Model], declared: Signature, specialize: Specializer
    ) -> OpenModel:
        """Apply `step` to each form. Errors are raised now for the forms that exist already."""
        general, flat = self._general.then(step), self._flat.then(step)
        if self._flat.has_succeeded:
            flat()
        if self._general.has_succeeded:
            try:
                general()
            except NeedsFixedSizes:
                pass
            except DescantError:
                if self._flat.optional() is None:
                    raise
                flat()
        return OpenModel(general, flat, declared, specialize, self.source)

    def transformed(
        self, transform: Callable[[ModuleOp], ModuleOp], without: Container[str] = ()
    ) -> Model:
        @lru_cache(CACHED_SPECIALISATIONS)
        def attempt(model: Model) -> Attempt:
            return Attempt(lambda: model.transformed(transform))

        def once(model: Model) -> Model:
            return attempt(model)()

        kept = tuple(port for port in self.declared if port.name not in without)
        declared = Signature(kept, self._declared.results)
        return self.derived(once, declared, lambda *given: once(self._specialize(*given)))

    def __reduce__(self) -> tuple[Callable[..., Model], tuple[object, ...]]:
        """Without a recipe, pickle the general or the flat form in the model's place."""
        if self.recipe is not None:
            return self.recipe
        if (model := self._general.optional() or self._flat.optional()) is None:
            raise DescantError(
                "this model is made anew for its inputs, so it cannot be pickled or copied; "
                "take model.specialize(inputs) instead"
            )
        return _with_report, (model, self.report)

    def __str__(self) -> str:
        model = self._general.optional() or self._flat.optional()
        return repr(self) if model is None else str(model)


def _with_report(model: Model, report: Report | FixedPointReport | None) -> Model:
    model.report = model.report or report
    return model


class UpstreamModel(OpenModel):
    """A model in upstream MLIR. To be run or changed, that is read back as `dataflow`."""

    def __init__(self, module: ModuleOp, origin: Model):
        self._module = module
        ports = upstream_ports(module, Signature(origin.inputs, origin.outputs))
        back = Attempt(lambda: Model(read_back(module, ports), origin.source))

        def specialize(inputs: Inputs, keeps_flow: bool) -> Model:
            return back().sized_for(inputs) if keeps_flow else back().specialize(inputs)

        super().__init__(
            back, back.then(Model.flat), ports or back()._signature, specialize, origin.source
        )

    @property
    def module(self) -> ModuleOp:
        return self._module

    def native(self) -> Model:
        return self.general()

    whole = native

    def __str__(self) -> str:
        return upstream_text(self._module)


def as_open(model: Model) -> OpenModel:
    if isinstance(model, OpenModel):
        return model
    general, flat = Attempt(model.general), Attempt(model.flat)
    (flat if model.is_flat else general)()

    def specialize(inputs: Inputs, keeps_flow: bool) -> Model:
        return model.sized_for(inputs) if keeps_flow else model.specialize(inputs)

    return OpenModel(
        general, flat, Signature(model.inputs, model.outputs), specialize, model.source
    )


def expect_model(value: object) -> None:
    if not isinstance(value, Model):
        raise DescantError(f"expected a model from descant.load, not {type(value).__name__}")


def without_fixed_inputs(model: Model, inputs: Mapping[str, _T]) -> dict[str, _T]:
    """What a specialised model still takes."""
    return {name: x for name, x in inputs.items() if name not in model.fixed_inputs}


def as_names(given: Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
