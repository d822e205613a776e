"""The record of a program: nodes that name an operation and its arguments.

Nodes hold no meaning of their own. `translate` turns them into IR once the sizes are known.
"""

from __future__ import annotations

import copy
import hashlib
from collections.abc import Callable, Generator, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np

from descant.support.callers import first_outside
from descant.support.errors import DescantError, listing

_open_graphs: ContextVar[tuple[Node, ...]] = ContextVar("open_graphs", default=())
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")


def _callers_line() -> tuple[str, int]:
    frame, _ = first_outside("frontends", "dsl", "api")
    return frame.f_code.co_filename, frame.f_lineno


def fault(place: tuple[str, int], cause: str) -> DescantError:
    file, line = place
    error = DescantError(f"{file}:{line}: {cause}" if line else f"{file}: {cause}")
    error.names_file = True
    return error


@contextmanager
def no_open_graph() -> Generator[None]:
    """Build nodes apart from any `with` block that the caller is in."""
    token = _open_graphs.set(())
    try:
        yield
    finally:
        _open_graphs.reset(token)


def nodes_in(item: Any) -> Iterator[Node]:
    """The nodes in an argument, which may be a list."""
    if isinstance(item, Node):
        yield item
    elif isinstance(item, list | tuple):
        for part in item:
            yield from nodes_in(part)


def operand(item: Any) -> Any:
    """What an expression reads: a number, an array, or a node as it was last written."""
    if isinstance(item, Node):
        return item.current_value()
    if isinstance(item, np.generic):
        item = item.item()
    if isinstance(item, Real) or (isinstance(item, np.ndarray) and item.dtype.kind in "fiub"):
        return item.copy() if isinstance(item, np.ndarray) else item
    raise fault(_callers_line(), f"an operand is a node or a number, not {type(item).__name__}")


def subscripts_of(key: Any) -> list[Any]:
    return [operand(part) for part in (key if isinstance(key, list | tuple) else [key])]


def _operator(name: str, *, reflected: bool = False) -> Callable[..., Node]:
    def method(self: Node, *others: Any) -> Node:
        return apply(name, *((*others, self) if reflected else (self, *others)))

    return method


class Node:
    """A node of a program, or a graph of them: nodes made inside `with Node(...)` belong to it."""

    evaluator: ClassVar[Callable[[Node, Sequence[str | Node], Mapping[str, Any]], list[Any]]]
    """Set by this package, because evaluation needs every kind of node that builds on this one."""

    __array_ufunc__ = None
    __iter__ = None

    def __init__(
        self,
        *args: Any,
        name: str | None = None,
        shape: Any = None,
        graph: Node | None = None,
        op_name: str | None = None,
        **kwargs: Any,
    ):
        self.args: tuple[Any, ...] = args
        self.kwargs: dict[str, Any] = kwargs
        self.nodes: MutableMapping[str, Node] = {}
        self.op_name = op_name or name or "graph"
        self.place = _callers_line()
        self.has_shape = False
        self.shape: tuple[Any, ...] = ()
        if shape is not None:
            self.set_shape(shape)
        self.graph = graph or next(reversed(_open_graphs.get()), None)
        if self.graph is None:
            self.graph = next((node.graph for node in nodes_in(args) if node.graph), None)
        self._count = 0
        self._reads: dict[tuple[Any, ...], Node] = {}
        self._is_named = name is not None
        self._name = self.op_name if name is None else name
        if self.graph is not None:
            self._enter(self.graph, name)

    def _enter(self, graph: Node, name: str | None) -> None:
        if name is not None and (holder := graph.nodes.get(name)) is not None:
            if holder._is_named:
                raise fault(_callers_line(), f"{graph.name!r} has a node called {name!r} already")
            holder._rename(None)
        if name is None:
            root = self.root()
            while name is None or name in graph.nodes:
                root._count += 1
                name = f"{self.op_name}_{root._count}"
        self._name = name
        graph.nodes[name] = self

    def _rename(self, name: str | None) -> None:
        if self.graph is None or self.graph.nodes.get(self._name) is not self:
            self._name = name or self._name
            return
        nodes, later = self.graph.nodes, list[Node]()
        assert isinstance(nodes, dict)
        if name is not None and name in nodes and not nodes[name]._is_named:
            nodes[name]._rename(None)
        elif name in nodes:
            raise fault(_callers_line(), f"{self.graph.name!r} has a node called {name!r} already")
        # Keep the program's order. The node is nearly always the last.
        while (last := nodes.popitem()[1]) is not self:
            later.append(last)
        self._enter(self.graph, name)
        nodes.update((node._name, node) for node in reversed(later))

    @property
    def name(self) -> str:
        return self._name

    @name.setter
    def name(self, name: str) -> None:
        self.set_name(name)

    def set_name(self, name: str) -> Self:
        """Rename the node, and return it."""
        if name != self._name:
            self._rename(name)
        self._is_named = True
        return self

    def suggest_name(self, name: str) -> Self:
        """Take a telling name if it is free; the user may still claim it for another node."""
        if self.graph is not None and name not in self.graph.nodes:
            self._rename(name)
        return self

    def set_shape(self, shape: Any) -> None:
        self.shape = tuple(subscripts_of(shape)) or (1,)
        self.has_shape = not (isinstance(shape, list | tuple) and not shape)

    def current_value(self) -> Node:
        return self

    def root(self) -> Node:
        return self if self.graph is None else self.graph.root()

    def walk(self) -> Iterator[Node]:
        """This node, and all inside it, in program order."""
        yield self
        for node in list(self.nodes.values()):
            yield from node.walk()

    def by_name(self) -> dict[str, Node]:
        """Every node inside, by name. An outer node hides an inner one."""
        found: dict[str, Node] = {}
        level = [self]
        while level := [child for node in level for child in node.nodes.values()]:
            found = {node.name: node for node in reversed(level)} | found
        return found

    def func_hash(self) -> str:
        """A digest of the operations and how they are joined, whatever their names."""
        order = {node.name: position for position, node in enumerate(self.walk())}
        spelt = [
            (
                node.op_name,
                [order.get(arg.name) for arg in nodes_in(node.args)],
                [
                    np.asarray(arg, float).tolist()
                    for arg in node.args
                    if isinstance(arg, int | float | np.ndarray)
                ],
            )
            for node in self.walk()
        ]
        return hashlib.sha256(repr(spelt).encode()).hexdigest()

    def fault(self, cause: str) -> DescantError:
        return fault(self.place, cause)

    def copy(self) -> Self:
        """A deep copy. It does not recurse, as programs can be long chains."""
        copies: dict[int, Node] = {}
        pending: list[Node] = []

        def copied(item: Any) -> Any:
            if isinstance(item, Node):
                if id(item) not in copies:
                    copies[id(item)] = object.__new__(type(item))
                    pending.append(item)
                return copies[id(item)]
            if isinstance(item, list | tuple):
                return (list if isinstance(item, list) else tuple)(map(copied, item))
            if isinstance(item, dict):
                return {key: copied(value) for key, value in item.items()}
            return copy.copy(item) if isinstance(item, np.ndarray) else item

        result = copied(self)
        while pending:
            original = pending.pop()
            vars(copies[id(original)]).update(copied(vars(original) | {"_reads": {}}))
        return result

    def __deepcopy__(self, _memo: object) -> Self:
        return self.copy()

    def __enter__(self) -> Self:
        _open_graphs.set((*_open_graphs.get(), self))
        return self

    def __exit__(self, *_: object) -> None:
        _open_graphs.set(_open_graphs.get()[:-1])

    def __call__(
        self,
        keys: str | Node | Sequence[str | Node],
        values: Mapping[Any, Any] | None = None,
        /,
        **named: Any,
    ) -> Any:
        """The value of one node, or a tuple for a list of them. No argument is changed."""
        given = {getattr(key, "name", key): value for key, value in (values or {}).items()} | named
        wanted = [keys] if isinstance(keys, str | Node) else list(keys)
        results = self.evaluate(wanted, given)
        return results[0] if isinstance(keys, str | Node) else tuple(results)

    def evaluate(self, keys: Sequence[str | Node], values: Mapping[str, Any]) -> list[Any]:
        return Node.evaluator(self, keys, values)

    def __getitem__(self, key: Any) -> Node:
        if isinstance(key, str):
            if (found := self.nodes[key] if key in self.nodes else self.by_name().get(key)) is None:
                raise DescantError(f"there is no node {key!r}; there are {listing(self.nodes)}")
            return found
        tensor, subscripts = self.current_value(), subscripts_of(key)
        memo = tuple((id(s),) if isinstance(s, Node | np.ndarray) else s for s in subscripts)
        read = tensor._reads.get(memo)
        if read is None or read._is_named:
            spelt = ", ".join(getattr(s, "name", None) or str(s) for s in subscripts)
            read = tensor._reads[memo] = Expression(tensor, subscripts, op_name="var_index")
            read.suggest_name(f"{tensor.name}({spelt}{',' * (len(subscripts) == 1)})")
        return read

    def __setitem__(self, key: Any, value: Any) -> None:
        raise fault(_callers_line(), f"cannot write to {self.name!r}: declare a temp to write to")

    def __bool__(self) -> bool:
        if self.op_name.removeprefix("slice_") in _COMPARISONS and len(self.args) == 2:
            lhs, rhs = self.args
            if self.op_name.endswith(("eq", "ne")) and isinstance(rhs, Node):
                # So that `node in some_list` works.
                return (lhs is rhs) == self.op_name.endswith("eq")
            raise fault(_callers_line(), "a comparison has no value yet; choose by it with `where`")
        return True

    def __eq__(self, other: object) -> Any:
        return self._compare("eq", other)

    def __ne__(self, other: object) -> Any:
        return self._compare("ne", other)

    def _compare(self, name: str, other: object) -> Any:
        if not isinstance(other, Node | Real | np.ndarray):
            return NotImplemented
        if not _open_graphs.get():
            return (self is other) == (name == "eq")
        return apply(name, self, other)

    def __hash__(self) -> int:
        return id(self)

    def __repr__(self) -> str:
        return f"<{self.op_name} {self.name!r}>"

    __add__, __radd__ = _operator("add"), _operator("add", reflected=True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", reflected=True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", reflected=True)
    __truediv__, __rtruediv__ = _operator("truediv"), _operator("truediv", reflected=True)
    __floordiv__, __rfloordiv__ = _operator("floordiv"), _operator("floordiv", reflected=True)
    __mod__, __rmod__ = _operator("mod"), _operator("mod", reflected=True)
    __pow__, __rpow__ = _operator("pow"), _operator("pow", reflected=True)
    __lshift__, __rlshift__ = _operator("lshift"), _operator("lshift", reflected=True)
    __rshift__, __rrshift__ = _operator("rshift"), _operator("rshift", reflected=True)
    __and__, __rand__ = _operator("and_"), _operator("and_", reflected=True)
    __or__, __ror__ = _operator("or_"), _operator("or_", reflected=True)
    __xor__, __rxor__ = _operator("xor"), _operator("xor", reflected=True)
    __lt__, __le__ = _operator("lt"), _operator("le")
    __gt__, __ge__ = _operator("gt"), _operator("ge")
    __neg__, __pos__ = _operator("neg"), _operator("pos")
    __abs__, __invert__ = _operator("abs"), _operator("invert")


class Expression(Node):
    """Python would turn `h > y` into `y < h` if the class of y were derived from that of h."""


def apply(op_name: str, *operands: Any, name: str | None = None, **kwargs: Any) -> Node:
    """An elementwise operation. As in PolyMath, an operator on slices is called `slice_mul`."""
    args = tuple(map(operand, operands))
    sliced = (node.op_name.startswith(("var_index", "slice_")) for node in nodes_in(args))
    prefix = "slice_" if len(args) == 2 and any(sliced) else ""
    node = Expression(*args, name=name, op_name=prefix + op_name, **kwargs)
    node.shape = max(
        (arg.shape for arg in nodes_in(args) if arg.shape != (1,)), key=len, default=()
    )
    return node
