"""Ops that also have a meaning on quantized operands, and the rules that give it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from xdsl.dialects.builtin import TensorType
from xdsl.ir import Operation, SSAValue
from xdsl.irdl import ParsePropInAttrDict

from descant.ir.evaluate import kernel_of
from descant.ir.op import FUNCTIONAL_FORMAT, TensorOp
from descant.ir.quantized import Uniform
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, quantization_of, stored_type
from descant.support.arrays import FLOAT32, Array
from descant.support.errors import DescantError, require


def real_operands(op: Operation) -> list[SSAValue]:
    """The operands that hold numbers, as opposed to positions and conditions."""
    return [operand for operand in op.operands if dtype_of(operand) == FLOAT32]


class Scaling(ABC):
    """A quantization rule: how an op's scales and integers follow from those of its operands."""

    @abstractmethod
    def result_type(self, op: QuantizableOp, plain: TensorType) -> TensorType:
        """The result's type, given what it would be for float operands."""

    @abstractmethod
    def on_integers(self, op: QuantizableOp, *stored: Tensor) -> Tensor:
        """The result's stored integers, from those of the operands."""

    def operand_types(self, op: QuantizableOp, usual: Sequence[Uniform]) -> Sequence[Uniform]:
        """Choose the quantized types of the float operands. `usual` covers each one's range."""
        return usual


class QuantizableOp(TensorOp, ABC):
    """An op that the quantizer turns to integers by the rule that it names in `SCALING`."""

    irdl_options = (ParsePropInAttrDict(),)
    assembly_format = FUNCTIONAL_FORMAT

    SCALING: ClassVar[Scaling | None] = None
    """What it means on quantized operands, if it takes them."""
    IS_CONTRACTION: ClassVar[bool] = False
    """Whether it is costly enough, like a matmul, that quantizing float operands pays off."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if not isinstance(cls.SCALING, Scaling | None):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise DescantError(f"SCALING of {cls.__name__} must be an instance of Scaling")

    def moved_axis(self, axis: int) -> int | None:
        """Where an axis of the input ends up whole, so that its scales can follow it."""
        return None

    def channel_axis(self, operand: int, axis: int) -> int | None:
        """The result's axis that follows this axis of an operand, unless that is summed over."""
        return None

    def terms(self) -> int:
        """How many products are summed for each element."""
        return 1

    def takes_whole_rows(self) -> bool:
        return False

    def checked_types(self) -> Sequence[TensorType]:
        if self.SCALING is None or not any(map(quantization_of, self.operands)):
            return super().checked_types()
        return (self.SCALING.result_type(self, self.infer_type()),)

    def on_integers(self, *stored: Tensor) -> Tensor:
        """For a quantized op: its stored result, from its operands as they are stored."""
        assert self.SCALING is not None
        made, wanted = self.SCALING.on_integers(self, *stored), stored_type(self.result)
        # The interpreter would carry on with integers that do not fit the result's storage.
        require(
            type(made) is Tensor and made.value.type == wanted,
            f"the quantization rule of {self.name} must give its integers as a {wanted}",
        )
        return made

    def has_integer_form(self) -> bool:
        return self.SCALING is not None or type(self).on_integers is not QuantizableOp.on_integers

    def integer_kernel(self) -> Callable[..., Array]:
        return kernel_of(self, [*map(stored_type, self.operands)], self.on_integers)

    def runs_on_integers(self) -> bool:
        return self.SCALING is not None and self.is_quantized()

    def run(self, *arrays: Array) -> Array:
        return self.integer_kernel()(*arrays) if self.runs_on_integers() else super().run(*arrays)

    def prepared(self) -> Callable[..., Any]:
        return self.integer_kernel() if self.runs_on_integers() else super().run
