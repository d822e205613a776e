"""The base of an op that is defined by simpler ones, and needs no other definition."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

from xdsl.dialects.builtin import TensorType

from descant.ir.evaluate import kernel_of, trace
from descant.ir.interfaces import Decomposable
from descant.ir.origin import NAME_ATTRIBUTES
from descant.ir.quantizable import QuantizableOp
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of, tensor_type, type_of
from descant.support.arrays import Array

_INFERRED: dict[tuple[object, ...], TensorType] = {}
_MOST_INFERRED = 1024


class CompositeOp(QuantizableOp, Decomposable, ABC):
    """Its type, meaning, gradient, quantization and lowering are all those of its parts."""

    @abstractmethod
    def decompose(self, *operands: Tensor) -> Tensor:
        """Build the result from simpler ops."""

    def changes_precision_whole(self) -> bool:
        return self.SCALING is not None or self.is_quantized()

    def infer_type(self) -> TensorType:
        types = self.operand_types
        if self.SCALING is not None:
            types = [tensor_type(shape_of(type), dtype_of(type)) for type in types]
        # Decomposing takes milliseconds, and each verification would do it again.
        attributes = (item for item in self.attributes.items() if item[0] not in NAME_ATTRIBUTES)
        key = type(self), *types, self.result.type, *self.properties.items(), *attributes
        if (found := _INFERRED.get(key)) is None:
            if len(_INFERRED) >= _MOST_INFERRED:
                _INFERRED.clear()
            _, _, (result,) = trace(self, types, self.decompose)
            found = _INFERRED[key] = type_of(result)
        return found

    def evaluate(self, *arrays: Array) -> Array:
        return kernel_of(self, self.operand_types, self.decompose)(*arrays)

    def prepared(self) -> Callable[..., Any]:
        has_shortcut = type(self).evaluate is not CompositeOp.evaluate
        if has_shortcut or self.runs_on_integers():
            return super().prepared()
        return kernel_of(self, self.operand_types, self.decompose)
