"""Ops that find positions in data. Each defines a symbol: the number of positions that it finds."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import MutableMapping, Sequence

import numpy as np
from xdsl.dialects.builtin import TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import IRDLOperation, irdl_op_definition, var_operand_def, var_result_def
from xdsl.utils.exceptions import VerifyException

from descant.ir.agreement import agree
from descant.ir.interfaces import Sizing
from descant.ir.op import FUNCTIONAL_FORMAT
from descant.ir.origin import describe
from descant.ir.sizes import is_open, symbol
from descant.ir.types import check_type, quantization_of, shape_of, tensor_type
from descant.support.arrays import INT64, Array, Shape, widen
from descant.support.errors import InvalidOp, require


class SearchOp(IRDLOperation, Sizing, ABC):
    """The symbol is the first size of the first result."""

    assembly_format = FUNCTIONAL_FORMAT

    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)

    def __init__(self, inputs: Sequence[SSAValue], name: str):
        shapes = self.result_shapes([*map(shape_of, inputs)], symbol(name))
        super().__init__(operands=[inputs], result_types=[[tensor_type(x, INT64) for x in shapes]])

    @staticmethod
    @abstractmethod
    def result_shapes(operands: Sequence[Shape], count: int) -> Sequence[Shape]: ...

    @staticmethod
    @abstractmethod
    def search(*arrays: Array) -> Sequence[Array]: ...

    def defined_symbols(self) -> Sequence[str]:
        count = shape_of(self.outputs[0])[0]
        return [count.name] if is_open(count) and count.name is not None else []

    def verify_(self) -> None:
        try:
            for type in (*self.operand_types, *self.result_types):
                check_type(type)
                require(quantization_of(type) is None, "it cannot take quantized numbers")
            has_symbol = self.outputs and shape_of(self.outputs[0]) and self.defined_symbols()
            require(has_symbol, "the first size of its first result must be a new symbol")
            shapes = self.result_shapes([*map(shape_of, self.inputs)], shape_of(self.outputs[0])[0])
            wanted = tuple(tensor_type(shape, INT64) for shape in shapes)
            require(self.result_types == wanted, f"it must give {', '.join(map(str, wanted))}")
        except VerifyException as error:
            raise InvalidOp(f"{describe(self)}: {error}") from None

    def run_with(self, binding: MutableMapping[str, int], *arrays: Array) -> Sequence[Array]:
        results = [np.asarray(x, INT64) for x in self.search(*map(widen, arrays))]
        binding[self.defined_symbols()[0]] = len(results[0])
        return results


@irdl_op_definition
class NonZeroOp(SearchOp):
    """The row-major positions of the elements that are not zero."""

    name = "size.nonzero"

    @staticmethod
    def result_shapes(operands: Sequence[Shape], count: int) -> Sequence[Shape]:
        require(len(operands) == 1, "it takes one operand")
        return [(count,)]

    @staticmethod
    def search(*arrays: Array) -> Sequence[Array]:
        return [np.flatnonzero(arrays[0])]


@irdl_op_definition
class UniqueOp(SearchOp):
    """The distinct rows, in ascending order: where each is first, which one each row is, and how
    often each occurs."""

    name = "size.unique"

    @staticmethod
    def result_shapes(operands: Sequence[Shape], count: int) -> Sequence[Shape]:
        require(len(operands) == 1 and operands[0], "it takes one operand, which is no scalar")
        return (count,), operands[0][:1], (count,)

    @staticmethod
    def search(*arrays: Array) -> Sequence[Array]:
        _, first, inverse, counts = np.unique(arrays[0], True, True, True, 0)
        return first, inverse.reshape(-1), counts


@irdl_op_definition
class NonMaxSuppressionOp(SearchOp):
    """The batch, class and number of each box that no better one overlaps too much.

    The operands are the boxes as pairs of corners, their scores, the most boxes for each class,
    the greatest intersection over union that is allowed, and the score that a box must exceed.
    """

    name = "size.non_max_suppression"

    @staticmethod
    def result_shapes(operands: Sequence[Shape], count: int) -> Sequence[Shape]:
        require([*map(len, operands)] == [3, 3, 0, 0, 0], "it takes boxes, scores and 3 scalars")
        boxes, (batch, _, each) = operands[:2]
        require(agree(boxes, (batch, each, 4)), "the scores are not those of the boxes")
        return [(count, 3)]

    @staticmethod
    def search(*arrays: Array) -> Sequence[Array]:
        boxes, scores, most, allowed, least = arrays
        first, second = np.split(boxes, 2, axis=-1)
        low, high = np.minimum(first, second), np.maximum(first, second)
        areas, chosen = (high - low).prod(-1), list[tuple[int, int, int]]()
        for batch, category in np.ndindex(scores.shape[:2]):
            score = scores[batch, category]
            left, count = np.flatnonzero(score > least), 0
            left = left[np.argsort(-score[left], kind="stable")]
            while left.size and count < most:
                best, left, count = left[0], left[1:], count + 1
                chosen.append((batch, category, best))
                sides = np.minimum(high[batch, left], high[batch, best])
                sides -= np.maximum(low[batch, left], low[batch, best])
                shared = sides.clip(0).prod(-1)
                with np.errstate(all="ignore"):
                    union = areas[batch, left] + areas[batch, best] - shared
                    left = left[~(shared / union > allowed)]
        return [np.reshape(chosen, (-1, 3))]
