"""The bases of Descant's ops: pure functions of tensors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from xdsl.dialects.builtin import NoneType, TensorType
from xdsl.interfaces import HasCanonicalizationPatternsInterface, HasFolderInterface
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import IRDLOperation, result_def, traits_def
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from descant.ir.array_attr import ArrayData
from descant.ir.binding import symbols_of
from descant.ir.builder import Builder, Replacement, apply_rule
from descant.ir.interfaces import Differentiable, Evaluable, as_list
from descant.ir.origin import NAME_ATTRIBUTES, describe
from descant.ir.properties import Property, to_attribute
from descant.ir.tensor import Tensor, build
from descant.ir.types import (
    check_type,
    dtype_of,
    quantization_of,
    shape_of,
    size_of,
    storage_of,
    tensor_type,
)
from descant.support.arrays import Array, DType, Shape, convert, show_shape
from descant.support.errors import DescantError, InvalidOp, require

FOLD_LIMIT = 4096
"""Constants are folded only where that takes at most this many steps."""

FUNCTIONAL_FORMAT = "operands attr-dict `:` functional-type(operands, results)"

_UNKNOWN = NoneType()
_INFERRED: dict[tuple[object, ...], tuple[Sequence[TensorType], object]] = {}
_MOST_INFERRED = 512


def takes_or_gives_quantized(op: Operation) -> bool:
    return any(quantization_of(value) is not None for value in (*op.operands, *op.results))


def _is_built_in(op: Operation) -> bool:
    return type(op).__module__.startswith("descant.")


class PureOp(
    IRDLOperation,
    Evaluable,
    Differentiable,
    HasFolderInterface,
    HasCanonicalizationPatternsInterface,
    ABC,
):
    """A function from tensors to any number of tensors, each declared with `result_def`.

    A subclass says what its types are and what it computes. Verification, constant folding and
    interpretation follow from those two.
    """

    traits = traits_def(Pure())

    CHECKS_ITS_RESULTS: ClassVar = True
    TAKES_QUANTIZED: ClassVar[bool] = False
    """Whether its operands may be quantized. It is then evaluated on their stored integers."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        # xDSL refuses a constant such as SCALING unless each subclass annotates it again.
        constants = {name: ClassVar for name in vars(cls) if name.isupper()}
        cls.__annotations__ = constants | cls.__annotations__

    def __init__(
        self,
        operands: Sequence[SSAValue | Sequence[SSAValue]],
        result_types: Sequence[Attribute] | None = None,
        **properties: Property,
    ):
        """Only an op whose types do not follow from its operands is told `result_types`."""
        types = result_types or [_UNKNOWN] * len(self.get_irdl_definition().results)
        given = {
            name: x for name, value in properties.items() if (x := to_attribute(value)) is not None
        }
        if _is_built_in(self):
            # Skip IRDL's builder, whose checks of the operand lists are slow.
            lists: Any = (x if type(x) in (list, tuple) else [x] for x in operands)
            flat = [x for each in lists for x in each]
            Operation.__init__(self, operands=flat, result_types=types, properties=given)
        else:
            super().__init__(operands=operands, result_types=types, properties=given)
        self._take_inferred_types()

    def _take_inferred_types(self) -> None:
        try:
            for result, type in zip(self.results, self._inferred_types(), strict=True):
                if result.type is not type:
                    Rewriter.replace_value_with_new_type(result, type)
        except VerifyException:
            self.drop_all_references()
            raise

    def _inferred_types(self) -> Sequence[TensorType]:
        """`checked_types`, cached for ops that have identical types and attributes."""
        if not _is_built_in(self) or not self.operands:
            return self.checked_types()
        parts = [*(x.type for x in (*self.operands, *self.results)), *self.properties.values()]
        parts += (x for name, x in self.attributes.items() if name not in NAME_ATTRIBUTES)
        key = type(self), *self.properties, *map(id, parts)
        if (known := _INFERRED.get(key)) is not None:
            return known[0]
        types = self.checked_types()
        # An entry keeps its parts alive, so that their ids stay theirs. None may hold an array.
        if ArrayData not in map(type, parts) and not any(map(quantization_of, (*parts, *types))):
            if len(_INFERRED) >= _MOST_INFERRED:
                _INFERRED.clear()
            _INFERRED[key] = types, parts
        return types

    @abstractmethod
    def infer_types(self) -> Sequence[TensorType]:
        """Check the operands and return the results' types, or raise `VerifyException`."""

    def checked_types(self) -> Sequence[TensorType]:
        """`infer_types` with a check for quantized operands, which that method may ignore."""
        if not self.TAKES_QUANTIZED and any(map(quantization_of, self.operands)):
            raise InvalidOp("it cannot take quantized numbers")
        return self.infer_types()

    def is_quantized(self) -> bool:
        return takes_or_gives_quantized(self)

    def rebuilt_on(self, operands: Sequence[SSAValue]) -> Self:
        """A new op like this one, on operands that may have other element types."""
        op = self.create(
            operands=operands,
            result_types=[tensor_type(shape_of(x), dtype_of(x)) for x in self.results],
            properties=dict(self.properties),
            attributes={
                key: value
                for key, value in self.attributes.items()
                if key in self.get_irdl_definition().attributes
            },
        )
        op._take_inferred_types()
        return op

    @abstractmethod
    def evaluate(self, *arrays: Array) -> Array | Sequence[Array]:
        """The op's meaning in numpy. It must not write to the arrays, and may return views."""

    def run(self, *arrays: Array) -> Array | Sequence[Array]:
        """`evaluate`, with each array in the type of its result."""
        made = as_list(self.evaluate(*self._protected(arrays)))
        require(len(made) == len(self.results), f"{self.name} must give an array for each result")
        stored = [*map(self._as_result, made, self.results)]
        return stored[0] if len(stored) == 1 else stored

    def _protected(self, arrays: Sequence[Array]) -> Sequence[Array]:
        """A plug-in gets read-only views, since a write would change what other ops read."""
        if _is_built_in(self):
            return arrays
        return [np.broadcast_to(array, np.shape(array)) for array in arrays]

    def _as_result(self, computed: Array, result: SSAValue) -> Array:
        if (array := np.asarray(computed)).shape != shape_of(result):
            raise InvalidOp(f"{self.name} computed {show_shape(array.shape)} for a {result.type}")
        return convert(array, storage_of(result))

    def prepared(self) -> Callable[..., Any]:
        return self.run

    def steps(self) -> int:
        """About how much work `evaluate` is."""
        return max(map(size_of, (*self.results, *self.operands)))

    def operand_gradient(
        self, operand: int, dys: Sequence[Tensor], ys: Sequence[Tensor], xs: Sequence[Tensor]
    ) -> Tensor | None:
        raise DescantError(f"{self.name} has no gradient")

    def has_gradient_rule(self) -> bool:
        return type(self).operand_gradient is not PureOp.operand_gradient

    def verify_(self) -> None:
        try:
            for value in (*self.operands, *self.results):
                check_type(value.type)
            for result, inferred in zip(self.results, self._inferred_types(), strict=True):
                if inferred is not result.type and inferred != result.type:
                    raise InvalidOp(f"the result must be {inferred}, not {result.type}")
        except VerifyException as error:
            raise InvalidOp(f"{describe(self)}: {error}") from None

    def literal(self) -> Array | None:
        """The op's value, if it is a constant that may be folded into others."""
        return None

    def fold(self) -> Sequence[SSAValue | Attribute] | None:
        arrays: list[Array] = []
        for operand in self.operands:
            if (array := literal_value(operand)) is None:
                return None
            arrays.append(array)
        if symbols_of(self) or self.steps() > FOLD_LIMIT or self.is_quantized():
            return None
        try:
            with np.errstate(all="ignore"):
                return [ArrayData.of(array) for array in as_list(self.run(*arrays))]
        except DescantError:
            # An index out of range is an error only if the op is ever run.
            return None

    def canonicalize(self, builder: Builder) -> Replacement:
        """A simpler way to compute the results."""
        return None

    @classmethod
    def get_canonicalization_patterns(cls) -> tuple[RewritePattern, ...]:
        return (_Canonicalize(),)

    def computation(self, *, may_commute: bool) -> Hashable:
        """Equal for two ops of one class and type that compute the same, which `cse` merges."""
        return tuple(self.operands), frozenset(self.properties.items())


class _Canonicalize(RewritePattern):
    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if isinstance(op, PureOp) and type(op).canonicalize is not PureOp.canonicalize:
            apply_rule(type(op).canonicalize, op, rewriter)


class TensorOp(PureOp, ABC):
    """The usual op: a pure function from tensors to one tensor."""

    result = result_def(TensorType)

    def __init__(
        self,
        operands: Sequence[SSAValue | Sequence[SSAValue]],
        result_type: TensorType | None = None,
        **properties: Property,
    ):
        super().__init__(operands, [result_type or _UNKNOWN], **properties)

    @property
    def shape(self) -> Shape:
        return shape_of(self.result)

    @property
    def dtype(self) -> DType:
        return dtype_of(self.result)

    @abstractmethod
    def infer_type(self) -> TensorType:
        """Check the operands and return the result's type, or raise `VerifyException`."""

    def infer_types(self) -> Sequence[TensorType]:
        return (self.infer_type(),)

    def applied_to(self, *operands: Tensor) -> Tensor:
        """Build the same op on operands of other element types."""
        return build(operands[0].builder, self.rebuilt_on([x.value for x in operands]))

    @abstractmethod
    def evaluate(self, *arrays: Array) -> Array:
        """The op's meaning in numpy. It must not write to the arrays, and may return a view."""

    def run(self, *arrays: Array) -> Array:
        return self._as_result(self.evaluate(*self._protected(arrays)), self.results[0])

    def gradient(self, operand: int, dy: Tensor, y: Tensor, *xs: Tensor) -> Tensor | None:
        """The gradient of one of the operands `xs`, from that of the result `y`. None is zero."""
        raise DescantError(f"{self.name} has no gradient")

    def operand_gradient(
        self, operand: int, dys: Sequence[Tensor], ys: Sequence[Tensor], xs: Sequence[Tensor]
    ) -> Tensor | None:
        return self.gradient(operand, dys[0], ys[0], *xs)

    def has_gradient_rule(self) -> bool:
        return type(self).gradient is not TensorOp.gradient

    def simplify(self) -> SSAValue | None:
        """An existing value that always equals the result."""
        return None

    def fold(self) -> Sequence[SSAValue | Attribute] | None:
        if (same := self.simplify()) is not None and same.type == self.result.type:
            return (same,)
        return super().fold()

    def only_moves(self) -> bool:
        """Whether each element of the result is an element of an operand."""
        return False


def literal_value(value: SSAValue) -> Array | None:
    """The array of a constant, unless that constant is a weight."""
    return op.literal() if isinstance(op := value.owner, PureOp) else None


def ops_defined_in(*modules: ModuleType) -> list[type[PureOp]]:
    """The concrete ops of these modules, so that defining an op is enough to register it."""
    return [
        member
        for module in modules
        for member in vars(module).values()
        if isinstance(member, type)
        and issubclass(member, PureOp)
        and member.__module__ == module.__name__
        and "name" in vars(member)
    ]
