"""Giving open sizes their values: reading those from arrays, and putting them into ops."""

from collections.abc import Iterable, Iterator, MutableMapping, Sequence

from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from descant.ir.properties import size_list
from descant.ir.size_attr import SizesAttr
from descant.ir.sizes import Binding, SizeMismatch, any_open, is_open, shape_at, symbols_in
from descant.ir.types import has_open_type, shape_of, shaped, type_of
from descant.support.arrays import Array, Shape, show_shape


def sizes_of_op(op: Operation) -> Iterator[int]:
    """The sizes in those of the op's types and properties that have an open size."""
    for value in (*op.operands, *op.results):
        if has_open_type(value):
            yield from shape_of(value)
    for attribute in op.properties.values():
        if type(attribute) is SizesAttr:
            yield from attribute.data


def symbols_of(op: Operation) -> frozenset[str]:
    return symbols_in(sizes_of_op(op))


def has_open_sizes(root: Operation) -> bool:
    arguments = (x for block in root.walk_blocks() for x in block.args)
    # Any other open size is defined by an op of the `size` dialect.
    return any(map(has_open_type, arguments))


def bind_shapes(
    shapes: Iterable[tuple[str, Shape, Shape]], binding: MutableMapping[str, int]
) -> None:
    """Learn symbols from tensors, each given as its description, declared shape and real shape."""
    distinct, sources = dict[tuple[Shape, Shape], str](), dict[str, str]()
    for what, declared, real in shapes:
        distinct.setdefault((declared, real), what)
    for (declared, real), what in distinct.items():
        for size, number in zip(declared, real, strict=False):
            if is_open(size) and size.name is not None and size.name not in binding:
                binding[size.name], sources[size.name] = number, what
    for (declared, real), what in distinct.items():
        if (wanted := shape_at(declared, binding)) == real:
            continue
        if len(real) != len(declared) or any(
            not is_open(size) and size != number
            for size, number in zip(declared, real, strict=True)
        ):
            raise SizeMismatch(
                f"{what} must have shape {show_shape(declared)}, not {show_shape(real)}"
            )
        for size, expected, number in zip(declared, wanted, real, strict=True):
            if expected != number:
                others = " and ".join(sorted({sources.get(x, "the model") for x in size.symbols}))  # pyright: ignore[reportAttributeAccessIssue]
                raise SizeMismatch(
                    f"the size {size} is {expected} in {others}, but {number} in {what}"
                )


class ShapeBinder:
    """`bind_shapes` for repeated calls, which reuses its result while the shapes stay the same."""

    def __init__(self, arguments: Iterable[tuple[str, Shape]]):
        self._open = {n: each for n, each in enumerate(arguments) if any_open(each[1])}
        self._latest: tuple[list[Shape], dict[str, int]] = [], {}

    def __call__(self, arrays: Sequence[Array]) -> dict[str, int]:
        if not self._open:
            return {}
        shapes, binding = self._latest
        if (given := [arrays[n].shape for n in self._open]) != shapes:
            described = zip(self._open.values(), given, strict=True)
            bind_shapes(((*declared, shape) for declared, shape in described), binding := {})
            self._latest = given, binding
        return binding.copy()


def type_at(value: SSAValue | Attribute, binding: Binding) -> Attribute:
    if not has_open_type(value):
        return type_of(value)
    if min((x for x in shape_at(shape_of(value), binding) if not is_open(x)), default=0) < 0:
        shape = shape_of(value)
        raise SizeMismatch(f"a size of {show_shape(shape)} is negative{values_in(shape, binding)}")
    return shaped(type_of(value).element_type, shape_at(shape_of(value), binding))


def properties_at(op: Operation, binding: Binding) -> dict[str, Attribute]:
    return {
        name: size_list(shape_at(x.data, binding)) if type(x) is SizesAttr else x
        for name, x in op.properties.items()
    }


def op_at(op: Operation, binding: Binding) -> Operation:
    """A verified copy of an op without regions for these sizes, on arguments of its own."""
    distinct = [*dict.fromkeys(op.operands)]
    arguments = Block(arg_types=[type_at(x, binding) for x in distinct]).args
    copy = op.create(
        operands=[arguments[distinct.index(x)] for x in op.operands],
        result_types=[type_at(x, binding) for x in op.results],
        properties=properties_at(op, binding),
        attributes=dict(op.attributes),
    )
    copy.location = op.location
    try:
        copy.verify_()
    except VerifyException as error:
        raise SizeMismatch(str(error)) from None
    return copy


def values_in(sizes: Iterable[int], binding: Binding) -> str:
    """For the end of a message: the value of each symbol of these sizes."""
    known = sorted(symbols_in(sizes) & binding.keys())
    return (
        ", where " + " and ".join(f"{name} is {binding[name]}" for name in known) if known else ""
    )
