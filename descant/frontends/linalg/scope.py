"""What each value of the file stands for, while one block is imported."""

from __future__ import annotations

from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from dataclasses import dataclass, field, replace

from xdsl.dialects.builtin import DYNAMIC_INDEX, ArrayAttr, DenseArrayBase, IntegerAttr, IntegerType
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.hints import isa

from descant.frontends.linalg.space import Space
from descant.frontends.linalg.terms import Term, as_size, integer
from descant.ir.array_attr import ArrayData
from descant.ir.builder import Builder
from descant.ir.sizes import may_equal, symbol
from descant.ir.tensor import Tensor, check_sizes, make
from descant.support.arrays import INT64, Shape
from descant.support.errors import InvalidOp, require

Value = Tensor | Term


@dataclass(frozen=True)
class Scope:
    space: Space
    run: Callable[[Scope, Block], list[Value]]
    """Imports a block's ops, and returns what it yields."""
    new_symbol: Callable[[], str]
    values: ChainMap[SSAValue, Value] = field(default_factory=ChainMap[SSAValue, Value])
    fillers: MutableMapping[SSAValue, Term] = field(default_factory=dict[SSAValue, Term])
    """The one scalar that fills a new tensor."""
    is_scalar_body: bool = False
    point: Sequence[Term] = ()
    """The indices of the `linalg` op around it, in that op's order."""

    @property
    def builder(self) -> Builder:
        return self.space.builder

    def over(self, domain: Shape) -> Space:
        return Space(self.builder, domain)

    def at(self, point: Sequence[Term]) -> Scope:
        return replace(self, point=point)

    def inside(
        self, block: Block, arguments: Sequence[Value], space: Space | None = None
    ) -> list[Value]:
        """What a block yields. With a `space`, it is the body of each point of that."""
        require(len(block.args) == len(arguments), f"its body must take {len(arguments)} arguments")
        values = self.values.new_child(dict(zip(block.args, arguments, strict=True)))
        if space is not None:
            return self.run(replace(self, space=space, values=values, is_scalar_body=True), block)
        # What is built inside a branch or a loop cannot be used after it.
        own = self.space if self.is_scalar_body else self.over(())
        return self.run(replace(self, space=own, values=values), block)

    def tensor(self, value: SSAValue) -> Tensor:
        if not isinstance(found := self.values[value], Tensor):
            raise InvalidOp(f"expected a tensor, not {value.type}")
        return found

    def scalar(self, value: SSAValue) -> Term:
        return as_term(self.values[value])

    def element(self, space: Space, tensor: Tensor, subscripts: Sequence[Term]) -> Term:
        return self.fillers.get(tensor.value) or space.element(tensor, subscripts)

    def filled(self, shape: Shape, filler: Term) -> Tensor:
        tensor = self.over(shape).tensor(filler)
        self.fillers[tensor.value] = filler
        return tensor

    def size(self, term: Term) -> int:
        """The term as a size. A size that depends on data gets a symbol of its own."""
        if (size := as_size(term := self.space.cast(term, INT64))) is not None:
            return size
        self.builder.insert(make("size.bind", self.space.tensor(term), name := self.new_symbol()))
        for value in [value for value, x in self.values.items() if x is term]:
            self.values[value] = integer(symbol(name))
        return symbol(name)

    def mixed(self, numbers: Sequence[int], dynamic: Iterator[SSAValue]) -> list[Term]:
        """A list such as the offsets of a slice, which takes an operand for each mark."""
        return [self.scalar(next(dynamic)) if n == DYNAMIC_INDEX else integer(n) for n in numbers]

    def agree(self, a: int, b: int) -> None:
        require(may_equal(a, b), f"the sizes {a} and {b} must agree")
        check_sizes(self.builder, "equal", a, b)

    def respelt(self, x: Tensor, shape: Sequence[int | None]) -> Tensor:
        """`x` reshaped to sizes that are checked to equal its own. None keeps a size as it is."""
        require(len(shape) == x.rank, f"expected {len(shape)} axes, not {x.rank}")
        sizes = tuple(old if new is None else new for old, new in zip(x.shape, shape, strict=True))
        for pair in zip(x.shape, sizes, strict=True):
            self.agree(*pair)
        return x if sizes == x.shape else x.apply("graph.reshape", sizes)


def as_term(value: Value) -> Term:
    if isinstance(value, Tensor):
        raise InvalidOp("expected a scalar, not a tensor")
    return value


def attribute(op: Operation, name: str) -> Attribute | None:
    return op.properties.get(name, op.attributes.get(name))


def numbers_in(op: Operation, name: str) -> list[int]:
    """An attribute of one integer or several, however it is spelt."""

    def unpacked(found: Attribute | None) -> list[int]:
        if isinstance(found, ArrayData):
            return found.array.reshape(-1).tolist()
        if isa(found, IntegerAttr):
            return [found.value.data]
        if isa(found, DenseArrayBase[IntegerType]):
            return [*found.get_values()]
        if isa(found, ArrayAttr):
            return [number for each in found for number in unpacked(each)]
        raise InvalidOp(f"its {name} must be given as integers")

    return unpacked(attribute(op, name))
