"""Rebuilding a function, for passes that need a value in several types or change the signature."""

from collections import Counter
from collections.abc import Iterator, Sequence

from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import Rewriter
from xdsl.traits import IsolatedFromAbove

from descant.dialects.graph.base import ConstantOp
from descant.ir.builder import Builder
from descant.ir.constants import ConstantBase
from descant.ir.origin import describe, hint_name, name_tensor, tensor_name
from descant.ir.signature import Port, Signature, body_ops, main_function, make_module
from descant.ir.tensor import Tensor
from descant.ir.types import tensor_type
from descant.support.arrays import Array
from descant.support.errors import DescantError


def names_in_use(function: FuncOp) -> set[str]:
    """The names of the function's arguments and weights."""
    weights = (op.weight for op in function.walk() if isinstance(op, ConstantBase))
    ports = Signature.of(function).arguments
    return {port.name for port in ports} | {weight.data for weight in weights if weight}


class WeightNames:
    """Distinct names for the weights that a pass makes."""

    def __init__(self, function: FuncOp):
        self._taken = names_in_use(function)
        self._suffixes = Counter[str]()

    def fresh(self, base: str) -> str:
        name = base
        while name in self._taken:
            self._suffixes[base] += 1
            name = f"{base}.{self._suffixes[base]}"
        self._taken.add(name)
        return name


class Rebuilder:
    """Builds a new function beside the old, which stays as it is until `finish`."""

    def __init__(self, function: FuncOp, arguments: Sequence[Port] | None = None):
        self.function = function
        self.ports = tuple(Signature.of(function).arguments if arguments is None else arguments)
        self.builder = Builder()
        self.names = WeightNames(function)
        self._block = Block(arg_types=[tensor_type(port.shape, port.dtype) for port in self.ports])
        self.arguments = [Tensor(self.builder, argument) for argument in self._block.args]
        self.copies: dict[SSAValue, Tensor] = dict(zip(function.args, self.arguments, strict=True))
        """What stands for each old value in the new function."""

    def old_ops(self) -> Iterator[Operation]:
        """What is built while an op is visited has that op's origin."""
        for op in body_ops(self.function):
            if op.regions and not op.has_trait(IsolatedFromAbove):
                raise DescantError(f"{describe(op)}: this pass cannot look into its regions")
            self.builder.inherit_from(op)
            yield op

    def copy(self, op: Operation, operands: Sequence[Tensor]) -> list[Tensor]:
        """Add the op as it is, on new operands. Its results then stand for the old ones."""
        clone = op.clone(dict(zip(op.operands, (x.value for x in operands), strict=True)))
        made = [Tensor(self.builder, result) for result in self.builder.insert(clone).results]
        for old, new in zip(op.results, made, strict=True):
            self.copies[old] = self.named_after(old, new)
        return made

    def copy_all(self) -> None:
        for op in self.old_ops():
            self.copy(op, [self.copies[x] for x in op.operands])

    def named_after(self, old: SSAValue, new: Tensor) -> Tensor:
        """Pass the user's name for a tensor on, if the op that was just built yields it."""
        if self.builder.ops and new.value.owner is self.builder.ops[-1]:
            name_tensor(new.value, tensor_name(new.value) or tensor_name(old))
            hint_name(new.value, old.name_hint or "")
        return new

    def weight(self, array: Array, name: str) -> Tensor:
        value = self.builder.emit(ConstantOp(array, self.names.fresh(name)))
        hint_name(value, name)
        return Tensor(self.builder, value)

    def add_argument(self, port: Port) -> Tensor:
        argument = self._block.insert_arg(tensor_type(port.shape, port.dtype), len(self.ports))
        self.ports += (port,)
        return Tensor(self.builder, argument)

    def finish(self, results: Sequence[Tensor], ports: Sequence[Port] | None = None) -> FuncOp:
        """Put the new function in place of the old."""
        old = self.function
        signature = Signature(self.ports, tuple(ports or Signature.of(old).results))
        self._block.add_ops(self.builder.ops)
        new = main_function(make_module(self._block, signature, [x.value for x in results]))
        new.detach()
        new.sym_name, new.sym_visibility = old.sym_name, old.sym_visibility
        new.attributes, new.location = dict(old.attributes), old.location
        Rewriter.replace_op(old, new)
        return new
