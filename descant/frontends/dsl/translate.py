"""From the nodes of a program to `dataflow` ops, for given sizes."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from xdsl.ir import Block, Operation
from xdsl.ir.affine import AffineExpr
from xdsl.utils.exceptions import VerifyException

from descant.dialects.dataflow import FUNCTIONS
from descant.frontends.dsl.declarations import destination_of, placeholder
from descant.frontends.dsl.functions import REDUCTIONS
from descant.frontends.dsl.node import Node, nodes_in
from descant.frontends.dsl.terms import Affine, Term, Terms, Value, axes_of
from descant.ir.origin import Origin, hint_name, name_tensor
from descant.ir.signature import Port, Role
from descant.ir.types import DTYPES, dtype_of, tensor_type
from descant.support.arrays import BOOL, FLOAT64, Array, Shape, show_shape
from descant.support.errors import DescantError

FUNCTION_OF = {"truediv": "div", "and_": "and", "or_": "or", "invert": "not"}
FUNCTION_OF |= {"maximum": "max", "minimum": "min", "where": "select"}
"""The `dataflow` function, for the operations that it spells differently."""

_SHIFTS = {"lshift": "mul", "rshift": "floordiv"}
"""What a shift does with its power of two."""
_LONGEST_SHIFT = 62


def _is_negative(value: Value) -> bool:
    """TABLA divides only by positive numbers, so the sign of such a divisor is moved."""
    return not isinstance(value, Affine | Term) and value < 0


def _floor_quotient(terms: Terms, a: Value, b: Any) -> Value:
    a, b = (terms.apply("neg", a), -b) if _is_negative(b) else (a, b)
    return terms.apply("floor", terms.apply("div", a, b))


def _remainder(terms: Terms, a: Value, b: Any) -> Value:
    if _is_negative(b):
        return terms.apply("neg", terms.apply("mod", terms.apply("neg", a), -b))
    return terms.apply("mod", a, b)


_RECIPES: dict[str, Callable[..., Value]] = {
    "pos": lambda terms, x: x,
    "constant": lambda terms, x: x,
    "floordiv": _floor_quotient,
    "mod": _remainder,
    "rsqrt": lambda terms, x: terms.apply("div", 1, terms.apply("sqrt", x)),
    "log2": lambda terms, x: terms.apply("div", terms.apply("log", x), math.log(2)),
    "log10": lambda terms, x: terms.apply("div", terms.apply("log", x), math.log(10)),
}
_ON_SIZES: dict[str, Callable[..., float]] = {
    **{name: getattr(operator, name) for name in ("add", "sub", "mul", "neg", "pos", "abs")},
    **{name: getattr(operator, name) for name in ("truediv", "floordiv", "mod")},
    **{name: getattr(math, name) for name in ("floor", "ceil", "sqrt", "log2", "pow")},
}


def dependencies(node: Node) -> Iterator[Node]:
    yield from nodes_in(node.args)
    yield from nodes_in([node.kwargs.get(key) for key in ("stride", "minval", "maxval")])
    if isinstance(node, placeholder):
        yield from nodes_in(node.shape)


def in_order(wanted: Iterable[Node]) -> list[Node]:
    """The nodes and all that they depend on, each after its dependencies."""
    done: dict[Node, None] = {}
    for start in wanted:
        path = {start: dependencies(start)} if start not in done else {}
        while path:
            node = next(reversed(path))
            following = next((other for other in path[node] if other not in done), None)
            if following is None:
                done[path.popitem()[0]] = None
            elif following in path:
                raise node.fault(f"{node.name!r} depends on itself")
            else:
                path[following] = dependencies(following)
    return list(done)


def size_parameters(graph: Node) -> set[Node]:
    """The scalars on which a shape, a range, a subscript or the count of a shift depends."""
    shapes: list[Any] = []
    positions: list[Any] = []
    for node in graph.walk():
        if isinstance(node, placeholder) or node.op_name == "index":
            shapes += dependencies(node)
        elif node.op_name in ("var_index", "write"):
            positions += node.args[1]
        elif node.op_name.removeprefix("slice_") in _SHIFTS:
            positions += node.args[1:]
    sizes = {node for node in in_order(nodes_in(shapes)) if isinstance(node, placeholder)}
    # A reduction or a write gives data, so a learning rate behind an argmin is not a size.
    reached, pending = set[Node](), [*nodes_in(positions)]
    while pending:
        if (node := pending.pop()) not in reached and node.op_name not in (*REDUCTIONS, "write"):
            reached.add(node)
            pending += dependencies(node)
    return sizes | {node for node in reached if node.op_name == "parameter"}


def _is_integer(value: Value) -> bool:
    return not isinstance(value, Affine | Term) and value % 1 == 0


def _is_numeric(value: Any) -> bool:
    try:
        return np.asarray(value).dtype.kind in "fiub"
    except (TypeError, ValueError):
        return False


def _affine(op_name: str, values: list[Value]) -> Affine | None:
    """The operation on indices, if that is affine."""
    if not all(isinstance(value, Affine) or _is_integer(value) for value in values):
        return None
    parts: list[Any] = [
        value.expression if isinstance(value, Affine) else AffineExpr.constant(int(value))  # pyright: ignore[reportArgumentType]
        for value in values
    ]
    scales = op_name == "mul" and any(map(_is_integer, values))
    divides = op_name in ("floordiv", "mod") and _is_integer(values[1]) and parts[1].value > 0
    if scales or divides or op_name in ("add", "sub", "neg", "pos"):
        expression = parts[0] if op_name == "pos" else getattr(operator, op_name)(*parts)
        return Affine(expression, axes_of(values))
    return None


class Translation:
    """The ops for some nodes of a program, and the arguments that those read."""

    def __init__(self, graph: Node, sizes: Mapping[Node, Any]):
        self.sizes = sizes
        self.size_parameters = size_parameters(graph)
        self.terms = Terms()
        self.block = Block()
        self.arguments: dict[placeholder, Port] = {}
        self.values: dict[Node, Value] = {}
        self._position = {node: position for position, node in enumerate(graph.walk())}

    def __call__(self, wanted: Iterable[Node]) -> None:
        needed = sorted(in_order(wanted), key=lambda node: self._position.get(node, 0))
        for node in in_order(needed):
            if node not in self.values:
                self._translate(node)

    def _translate(self, node: Node) -> None:
        builder = self.terms.builder
        builder.set_origin(Origin(node.name, file=node.place[0], line=node.place[1]))
        first_new = len(builder.ops)
        try:
            value = self.values[node] = self._value(node)
        except (DescantError, VerifyException) as error:
            raise error if getattr(error, "names_file", False) else node.fault(str(error)) from None
        made = value.read.tensor.owner if isinstance(value, Term) else None
        if isinstance(made, Operation) and made in builder.ops[first_new:]:
            name_tensor(made.results[0], node.name)
            hint_name(made.results[0], node.name)

    def _of(self, item: Any) -> Value:
        if isinstance(item, Node):
            return self.values[item]
        if isinstance(item, np.ndarray):
            return self.terms.whole(self.terms.constant(item))
        if not isinstance(item, int | float):
            raise DescantError(f"{item!r} is not a node or a number")
        return item + 0

    def integer(self, item: Any, rounding: Callable[[float], int] = math.floor) -> int:
        value = self._of(item)
        if isinstance(value, Affine | Term) or not abs(value) < 2**62:
            raise DescantError("sizes and ranges must be numbers that depend on parameters alone")
        return rounding(value)

    def shape_of(self, node: Node) -> Shape:
        for size in node.shape:
            if isinstance(size, placeholder) and self.integer(size) != self.values[size]:
                raise size.fault(f"the size {size.name!r} is {self.values[size]}, not an integer")
        return tuple(self.integer(size) for size in node.shape) if node.has_shape else ()

    def _value(self, node: Node) -> Value:
        op_name, terms = node.op_name.removeprefix("slice_"), self.terms
        if isinstance(node, placeholder):
            return self._operand(node)
        if op_name == "index":
            stride = self.integer(node.kwargs.get("stride", 1))
            if stride < 1:
                raise DescantError(f"the stride of {node.name!r} must be positive, not {stride}")
            first, last = self.integer(node.args[0], math.ceil), self.integer(node.args[1])
            extent = len(range(first, last + 1, stride))
            axis = terms.new_axis(extent, name=node.name, first=first, stride=stride)
            return Affine(axis.steps * stride + first, (axis,))
        if op_name == "var_index":
            tensor, subscripts = node.args
            what = repr(destination_of(tensor).name)
            return terms.subscript(what, self._of(tensor), [*map(self._of, subscripts)])
        if op_name == "write":
            return self._write(node)
        if op_name in REDUCTIONS:
            over = axes_of([self.values[index] for index in node.args[0]])
            return terms.reduce(op_name, over, self._of(node.args[1]))
        return self._elementwise(node, op_name, [self._of(arg) for arg in node.args])

    def _operand(self, node: placeholder) -> Value:
        given = self.sizes.get(node, node.default)
        if given is not None and not _is_numeric(given):
            raise DescantError(f"the value of {node.name!r} is not made of real numbers")
        if node in self.size_parameters:
            if given is not None and np.size(given) != 1:
                raise DescantError(f"the size {node.name!r} must be one number")
            if given is None:
                raise DescantError(
                    f"the size {node.name!r} is unbound; give it a value, as in "
                    f"{{{node.name!r}: 10}} or --size {node.name}=10"
                )
            return np.asarray(given).item()
        shape = self.shape_of(node)
        if node.type_modifier in ("output", "temp"):
            tensor_type(shape, FLOAT64)
            return self.terms.whole(self.terms.constant(np.broadcast_to(0.0, shape)))
        default: Array | None = None
        if given is not None:
            default = np.asarray(given, FLOAT64)
            if default.size != 1 and default.shape != shape:
                raise DescantError(
                    f"the initial value of {node.name!r} is {show_shape(default.shape)}, "
                    f"but its shape is {show_shape(shape)}"
                )
            default = np.broadcast_to(default.reshape(()) if default.size == 1 else default, shape)
        self.arguments[node] = Port(node.name, Role(node.type_modifier), shape, FLOAT64, default)
        argument = self.block.insert_arg(tensor_type(shape, FLOAT64), len(self.block.args))
        return self.terms.whole(argument)

    def _write(self, node: Node) -> Value:
        value, subscripts = self._of(node.args[0]), [self._of(each) for each in node.args[1]]
        previous, terms = node.args[2], self.terms
        old = terms.term(self.values[previous])
        if previous.op_name in ("output", "temp") and not previous.has_shape:
            # The first write decides the shape.
            shape = terms.reach(subscripts) or tuple(
                axis.extent for axis in axes_of([value]) if axis.name is None
            )
            old = terms.whole(terms.constant(np.broadcast_to(0.0, shape)))
        return terms.write(repr(destination_of(node).name), old, subscripts, value)

    def _power_of_two(self, count: Value) -> Value:
        term = self.terms.term(count) if isinstance(count, Affine | Term) else None
        known = np.asarray(count) if term is None else self.terms.known(term)
        if known is None:
            raise DescantError("the count of a shift cannot depend on data; use 2 ** count")
        if (wrong := known[~np.isin(known, range(_LONGEST_SHIFT + 1))]).size:
            raise DescantError(
                f"the count of a shift is a whole number from 0 to {_LONGEST_SHIFT}, "
                f"not {wrong[0]:g}"
            )
        if term is None:
            return 1 << int(known)
        return self.terms.whole(self.terms.constant(np.exp2(known, dtype=FLOAT64)), term.axes)

    def _elementwise(self, node: Node, op_name: str, values: list[Value]) -> Value:
        terms = self.terms
        if op_name in _SHIFTS:
            op_name, values = _SHIFTS[op_name], [values[0], self._power_of_two(values[1])]
        if not any(isinstance(value, Term) for value in values):
            if any(isinstance(value, Affine) for value in values):
                if (affine := _affine(op_name, values)) is not None:
                    return affine
            elif op_name in _ON_SIZES:
                try:
                    return _ON_SIZES[op_name](*values)
                except (ArithmeticError, ValueError) as error:
                    raise DescantError(f"{node.name!r}: {error}") from None
        if op_name == "cast":
            if (dtype := DTYPES.get(node.kwargs.get("np_dtype", ""))) is None:
                raise DescantError(f"cannot cast to {node.kwargs.get('np_dtype')}")
            return terms.term(values[0], dtype)
        if op_name == "clip":
            lower, upper = (self._of(node.kwargs.get(key)) for key in ("minval", "maxval"))
            return terms.apply("min", terms.apply("max", values[0], lower), upper)
        if op_name in _RECIPES:
            return _RECIPES[op_name](terms, *values)
        function = FUNCTION_OF.get(op_name, op_name)
        if function not in FUNCTIONS or not values:
            raise DescantError(f"{node.name!r} is a {op_name}, which has no value")
        if function in ("and", "or", "xor", "not") and not all(
            isinstance(value, Term) and dtype_of(value.read.tensor) == BOOL for value in values
        ):
            raise DescantError("&, |, ^ and ~ take comparisons")
        return terms.apply(function, *values)
