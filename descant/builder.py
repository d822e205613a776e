"""Building a model of `graph` ops in Python. See `docs/guides/builder.md`."""

from collections.abc import Sequence
from numbers import Integral

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from xdsl.ir import Block, Operation, SSAValue

from descant.api.model import Model
from descant.dialects.graph.base import ConstantOp
from descant.ir.builder import Builder, OpT
from descant.ir.origin import Origin, hint_name
from descant.ir.signature import Port, Role, Signature, make_module
from descant.ir.tensor import Tensor, concat
from descant.ir.types import tensor_type
from descant.support.arrays import Array
from descant.support.callers import first_outside
from descant.support.errors import DescantError

__all__ = ["Graph", "Tensor", "concat"]


class _LineBuilder(Builder):
    """Gives each op the file and line of the call that made it."""

    def insert(self, op: OpT) -> OpT:
        frame, _ = first_outside()
        self.set_origin(Origin(file=frame.f_code.co_filename, line=frame.f_lineno))
        return super().insert(op)


def _array(value: ArrayLike, dtype: DTypeLike | None) -> Array:
    """A copy. Python's floats become float32, as most models want."""
    try:
        array = np.array(value, dtype)
    except ValueError:
        raise DescantError("the value is not a rectangular array of numbers") from None
    is_plain = dtype is None and not isinstance(value, np.ndarray | np.generic)
    return array.astype(np.float32) if is_plain and array.dtype.kind == "f" else array


class Graph:
    """A model under construction. Its tensors are combined as numpy arrays are."""

    def __init__(self) -> None:
        self._builder = _LineBuilder()
        self._block = Block()
        self._arguments: dict[SSAValue, Port] = {}
        self._results: list[tuple[Port, SSAValue]] = []
        self._names: set[str] = set()

    def _claim(self, name: str) -> None:
        if name in self._names:
            raise DescantError(f"the graph has a tensor called {name!r} already")
        self._names.add(name)

    def _argument(self, port: Port) -> Tensor:
        if not all(isinstance(size, Integral) for size in port.shape):
            raise DescantError(f"the sizes of {port.name!r} must be integers, not {port.shape}")
        type = tensor_type(port.shape, port.dtype)
        self._claim(port.name)
        argument = self._block.insert_arg(type, len(self._arguments))
        self._arguments[argument] = port
        return Tensor(self._builder, argument)

    def input(self, name: str, shape: Sequence[int], dtype: DTypeLike = np.float32) -> Tensor:
        """Data that is given with each call."""
        return self._argument(Port(name, Role.INPUT, tuple(shape), np.dtype(dtype)))

    def param(self, name: str, default: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A hyperparameter, which a call may override."""
        array = _array(default, dtype)
        return self._argument(Port(name, Role.PARAM, array.shape, array.dtype, array))

    def state(self, name: str, initial: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A tensor that `update` changes, and that lives in the executable between calls."""
        array = _array(initial, dtype)
        return self._argument(Port(name, Role.STATE, array.shape, array.dtype, array))

    def deferred(self, name: str, shape: Sequence[int], dtype: DTypeLike = np.float32) -> Tensor:
        """A weight whose value a host loads after compiling: a state with no initial value."""
        return self._argument(Port(name, Role.STATE, tuple(shape), np.dtype(dtype)))

    def weight(self, name: str, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A named constant, as an ONNX initialiser is."""
        op = ConstantOp(_array(value, dtype), name)
        self._claim(name)
        hint_name(op.result, name)
        return Tensor(self._builder, self._builder.emit(op))

    def constant(self, value: ArrayLike, dtype: DTypeLike | None = None) -> Tensor:
        """A literal, which may be folded away."""
        return Tensor(self._builder, self._builder.emit(ConstantOp(_array(value, dtype))))

    def output(self, name: str, tensor: Tensor) -> None:
        """Return a tensor under a name."""
        if type(tensor) is not Tensor:
            raise DescantError(f"the output {name!r} must be a tensor, not {tensor!r:.40}")
        self._result(Port(name, Role.OUTPUT, tensor.shape, tensor.dtype), tensor)

    def update(self, state: Tensor, value: Tensor) -> None:
        """Give a state its next value, which is also returned under the state's name."""
        if (port := self._arguments.get(state.value)) is None or port.role is not Role.STATE:
            raise DescantError("only a tensor from this graph's state() can be updated")
        self._result(
            Port(port.name, Role.STATE, value.shape, value.dtype, updates=port.name), value
        )

    def _result(self, port: Port, tensor: Tensor) -> None:
        Signature(tuple(self._arguments.values()), (*(each for each, _ in self._results), port))
        self._results.append((port, tensor.value))

    def build(self) -> Model:
        """The model so far. The graph can still be added to."""
        if not self._results:
            raise DescantError("the graph has no output or update")
        block = Block(arg_types=self._block.arg_types)
        copies: dict[SSAValue, SSAValue] = dict(zip(self._block.args, block.args, strict=True))
        ports, results = zip(*self._results, strict=True)
        ops: list[Operation] = []
        for op in self._builder.ops:
            self._check_own(op.operands, copies)
            ops.append(op.clone(copies))
        self._check_own(results, copies)
        block.add_ops(ops)
        signature = Signature(tuple(self._arguments.values()), ports)
        return Model(make_module(block, signature, [copies[result] for result in results]))

    @staticmethod
    def _check_own(values: Sequence[SSAValue], own: dict[SSAValue, SSAValue]) -> None:
        if not all(value in own for value in values):
            raise DescantError("the graph uses a tensor of another graph")
