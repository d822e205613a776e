"""Operands, indices and templates."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from descant.frontends.dsl.node import Expression, Node, operand, subscripts_of

_OP_NAMES = {role: role for role in ("input", "state", "output", "temp")} | {"param": "parameter"}


class placeholder(Node):
    """A named tensor. `type_modifier` is its role: input, state, param, output or temp."""

    ROLE: ClassVar[str] = "input"

    def __init__(
        self,
        name: str | None = None,
        *,
        type_modifier: str | None = None,
        shape: Any = None,
        **kwargs: Any,
    ):
        role = type_modifier or self.ROLE
        role = {"parameter": "param", "declaration": "input"}.get(role, role)
        op_name = _OP_NAMES.get(role, role)
        super().__init__(name=name, shape=shape, op_name=op_name, type_modifier=role, **kwargs)
        if role not in _OP_NAMES:
            raise self.fault(f"{role!r} is not one of the roles {', '.join(_OP_NAMES)}")
        self.shape = self.shape or (1,)
        self.write_count = 0
        self._written: Node = self
        for key in ("default", "init_value"):
            if isinstance(self.kwargs.get(key), np.ndarray | list):
                self.kwargs[key] = np.array(self.kwargs[key])

    @property
    def type_modifier(self) -> str:
        return self.kwargs["type_modifier"]

    @property
    def default(self) -> Any:
        return self.kwargs.get("default", self.kwargs.get("init_value"))

    def current_value(self) -> Node:
        return self._written

    def __setitem__(self, key: Any, value: Any) -> None:
        self.record(Expression(operand(value), subscripts_of(key), self._written, op_name="write"))

    def write(self, value: Any) -> None:
        """Write the whole tensor."""
        self[()] = value

    def record(self, write: Node) -> None:
        if self.type_modifier in ("input", "param"):
            if write.graph is not None:
                del write.graph.nodes[write.name]
            raise write.fault(
                f"cannot write to the {self.op_name} {self.name!r}; "
                "only a state, output or temp can be written"
            )
        write.kwargs["alias"] = self.name
        write.shape = self.shape
        if write.name.startswith("write_"):
            write.suggest_name(f"{self.name}{self.write_count}")
        self.write_count += 1
        self._written = write


def destination_of(node: Node) -> Node:
    """The declared tensor, for any of its versions."""
    while node.op_name == "write":
        node = node.args[2]
    return node


class input(placeholder):
    """Data that differs with each sample."""


class output(placeholder):
    """A result. Elements that are never written are 0."""

    ROLE: ClassVar = "output"


class temp(placeholder):
    """Room for intermediate values. Elements that are never written are 0."""

    ROLE: ClassVar = "temp"


class state(placeholder):
    """Weights, which the program may update."""

    ROLE: ClassVar = "state"

    def __init__(self, name: str | None = None, init_value: Any = None, **kwargs: Any):
        super().__init__(
            name, **kwargs, **({} if init_value is None else {"init_value": init_value})
        )


class parameter(placeholder):
    """A scalar: a size, or a constant such as a learning rate."""

    ROLE: ClassVar = "param"

    def __init__(self, name: str | None = None, default: Any = None, **kwargs: Any):
        super().__init__(name, **kwargs, **({} if default is None else {"default": default}))


class index(Node):
    """Runs from `lower` to `upper`, both included."""

    def __init__(
        self, lower: Any, upper: Any, name: str | None = None, stride: Any = 1, **kwargs: Any
    ):
        bounds = operand(lower), operand(upper)
        super().__init__(*bounds, name=name, op_name="index", stride=operand(stride), **kwargs)


class Template(Node):
    """A reusable piece of program. `define_graph` gets the arguments, and writes to some."""

    def __init__(
        self, *args: Any, name: str | None = None, graph: Node | None = None, **kwargs: Any
    ):
        super().__init__(*args, name=name, graph=graph, op_name=type(self).__name__)
        self.kwargs = kwargs
        with self:
            self.define_graph(*args, **kwargs)

    def define_graph(self, *args: Any, **kwargs: Any) -> None:
        raise self.fault(f"the template {self.op_name} must define `define_graph`")
