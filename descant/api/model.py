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
        self.baked: tuple[str, ...] = ()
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
    def usual(self) -> Model | str:
        """The model when no more is known of the inputs, or why there is none."""
        return self

    def specialize(self, inputs: Inputs) -> Model:
        """The model for inputs like these: itself, unless some of its shapes depend on them."""
        return self

    def with_module(self, module: ModuleOp) -> Model:
        model = Model(module, self.source)
        model.baked = self.baked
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
        usual: Model | str,
        declared: Signature,
        specialize: Callable[[Inputs], Model],
        source: str | None,
    ):
        self._usual = usual
        self._declared = declared
        self._specialize = specialize
        self._signature = declared if isinstance(usual, str) else usual._signature
        self.source = source
        self.baked = () if isinstance(usual, str) else usual.baked

    @property
    def module(self) -> ModuleOp:
        if isinstance(self._usual, str):
            with blaming(self.source):
                raise DescantError(self._usual)
        return self._usual.module

    @property
    def declared(self) -> tuple[Port, ...]:
        return self._declared.arguments

    @property
    def usual(self) -> Model | str:
        return self._usual

    def specialize(self, inputs: Inputs) -> Model:
        with blaming(self.source):
            return self._specialize(inputs)

    def transformed(self, transform: Callable[[ModuleOp], ModuleOp]) -> Model:
        @lru_cache(CACHED_SPECIALISATIONS)
        def once(model: Model) -> Model:
            return model.transformed(transform)

        usual = self._usual if isinstance(self._usual, str) else once(self._usual)
        return OpenModel(
            usual, self._declared, lambda given: once(self.specialize(given)), self.source
        )

    def __str__(self) -> str:
        return repr(self) if isinstance(self._usual, str) else str(self._usual)


def expect_model(value: object) -> None:
    if not isinstance(value, Model):
        raise DescantError(f"expected a model from descant.load, not {type(value).__name__}")


def without_baked(model: Model, inputs: Mapping[str, _T]) -> dict[str, _T]:
    """What a specialised model still takes."""
    return {name: x for name, x in inputs.items() if name not in model.baked}


def as_names(given: Sequence[str] | None) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given or ())
