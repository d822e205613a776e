"""The model that the API passes around."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import TYPE_CHECKING, TypeVar

from numpy.typing import ArrayLike
from xdsl.dialects.builtin import ModuleOp

from descant.ir.signature import Port, Signature, main_function
from descant.passes import pipelines
from descant.passes.partitioning.inline_partitions import in_one_piece
from descant.passes.partitioning.plan import is_partitioned
from descant.passes.pipelines import Stage
from descant.passes.quantization.report import Report
from descant.support.arrays import show_shape
from descant.support.errors import DescantError, blaming

if TYPE_CHECKING:
    from descant.frontends.onnx.cutting import Original

Inputs = Mapping[str, ArrayLike]

_T = TypeVar("_T")

CACHED_SPECIALISATIONS = 32


class Model:
    """A module of IR with named inputs and outputs. Nothing in Descant changes one."""

    report: Report | None = None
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
    def default_specialization(self) -> Model | None:
        """The model when no more is known of the inputs, if that is enough to make one."""
        return self

    @property
    def missing_inputs(self) -> str:
        """What must be known of the inputs first, if there is no default specialisation."""
        return ""

    def specialize(self, inputs: Inputs) -> Model:
        """The model for inputs like these: itself, unless some of its shapes depend on them."""
        return self

    def with_module(self, module: ModuleOp) -> Model:
        model = Model(module, self.source)
        model.fixed_inputs = self.fixed_inputs
        return model

    def transformed(self, transform: Callable[[ModuleOp], ModuleOp]) -> Model:
        with blaming(self.source):
            return self.with_module(transform(in_one_piece(self.module)))

    def whole(self) -> Model:
        """As one function, if it is partitioned."""
        return self.transformed(lambda module: module) if is_partitioned(self.module) else self

    def lower(self, stage: Stage, optimize: int = 1) -> Model:
        """The same model in the `dataflow` or `tabla` dialect."""
        return self.transformed(lambda module: pipelines.lower(module, stage, optimize))

    def __str__(self) -> str:
        return str(self.module)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {show_shape(port.shape)} {port.dtype}" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"<Model ({inputs}) -> ({outputs})>"


class OpenModel(Model):
    """A model whose IR depends on the shapes or values of its inputs."""

    def __init__(
        self,
        default: Model | None,
        missing_inputs: str,
        declared: Signature,
        specialize: Callable[[Inputs], Model],
        source: str | None,
    ):
        self._default = default
        self._missing_inputs = missing_inputs
        self._declared = declared
        self._specialize = specialize
        self._signature = declared if default is None else default._signature
        self.source = source
        self.fixed_inputs = () if default is None else default.fixed_inputs

    @property
    def module(self) -> ModuleOp:
        if self._default is None:
            with blaming(self.source):
                raise DescantError(self._missing_inputs)
        return self._default.module

    @property
    def declared(self) -> tuple[Port, ...]:
        return self._declared.arguments

    @property
    def default_specialization(self) -> Model | None:
        return self._default

    @property
    def missing_inputs(self) -> str:
        return self._missing_inputs

    def specialize(self, inputs: Inputs) -> Model:
        with blaming(self.source):
            return self._specialize(inputs)

    def transformed(self, transform: Callable[[ModuleOp], ModuleOp]) -> Model:
        @lru_cache(CACHED_SPECIALISATIONS)
        def once(model: Model) -> Model:
            return model.transformed(transform)

        return OpenModel(
            self._default and once(self._default),
            self._missing_inputs,
            self._declared,
            lambda given: once(self.specialize(given)),
            self.source,
        )

    def __str__(self) -> str:
        return repr(self) if self._default is None else str(self._default)


def expect_model(value: object) -> None:
    if not isinstance(value, Model):
        raise DescantError(f"expected a model from descant.load, not {type(value).__name__}")


def without_fixed_inputs(model: Model, inputs: Mapping[str, _T]) -> dict[str, _T]:
    """What a specialised model still takes."""
    return {name: x for name, x in inputs.items() if name not in model.fixed_inputs}


def as_names(given: Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
