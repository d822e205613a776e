"""The model that the API passes around."""

from xdsl.dialects.builtin import ModuleOp

from descant.dialects.core.signature import Port, Signature, main_function
from descant.passes import pipelines
from descant.passes.pipelines import Stage
from descant.support.arrays import show_shape
from descant.support.errors import DescantError, blaming


class Model:
    """A module of IR with named inputs and outputs. Nothing in Descant changes one."""

    def __init__(self, module: ModuleOp, source: str | None = None):
        self.module = module
        self.source = source
        """The file that errors name."""
        with blaming(source):
            self._signature = Signature.of(main_function(module))

    @property
    def inputs(self) -> tuple[Port, ...]:
        return self._signature.arguments

    @property
    def outputs(self) -> tuple[Port, ...]:
        return self._signature.results

    def with_module(self, module: ModuleOp) -> "Model":
        return Model(module, self.source)

    def lower(self, stage: Stage, optimize: int = 1) -> "Model":
        """The same model in the `dataflow` or `tabla` dialect."""
        with blaming(self.source):
            return self.with_module(pipelines.lower(self.module, stage, optimize))

    def __str__(self) -> str:
        return str(self.module)

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{port.name}: {show_shape(port.shape)} {port.dtype}" for port in ports)
            for ports in (self.inputs, self.outputs)
        )
        return f"<Model ({inputs}) -> ({outputs})>"


def expect_model(value: object) -> None:
    if not isinstance(value, Model):
        raise DescantError(f"expected a model from descant.load, not a {type(value).__name__}")
