"""PolyMath's passes over the nodes of a program. To rewrite IR, see `descant.passes`."""

import inspect
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping
from typing import Any

from descant.dsl.lowered import LoweredGraph
from descant.dsl.scalar_graph import ScalarGraph
from descant.frontends.dsl.node import Node
from descant.frontends.dsl.program import normalize


class Pass:
    """Calling a pass works on a deep copy of the graph, and returns that. Hooks edit in place."""

    ctx: Any = None
    debug = False

    def __init__(self, ctx: Any = None, debug: bool = False):
        self.ctx = ctx
        self.debug = debug

    def __call__(self, graph: Node, ctx: Any = None, debug: bool = False) -> Node:
        if self.ctx is None or (not self.ctx and ctx is not None):
            self.ctx = {} if ctx is None else ctx
        graph = graph.copy()
        graph = self.initialize_pass(graph, self.ctx) or graph
        for hook in (self.apply_pass, self.finalize_pass):
            _visit(graph, hook, self.ctx)
        return self.package_pass(graph, self.ctx) or graph

    def initialize_pass(self, node: Node, ctx: Any) -> Node | None:
        """First, on the root."""
        return node

    def apply_pass(self, node: Node, ctx: Any) -> Node | None:
        """On every node: the root first, and then in program order."""
        return node

    def finalize_pass(self, node: Node, ctx: Any) -> Node | None:
        """On every node again."""
        return node

    def package_pass(self, node: Node, ctx: Any) -> Node | None:
        """Last, on the root."""
        return node


def _visit(node: Node, hook: Callable[[Node, Any], Node | None], ctx: Any) -> None:
    returned = hook(node, ctx)
    if returned is not None and returned is not node:
        raise node.fault(f"a hook must edit {node.name!r} in place, not return another node")
    for child in list(node.nodes.values()):
        if node.nodes.get(child.name) is child:
            _visit(child, hook, ctx)


def register_pass(target: Any = None, analysis: bool = False) -> Any:
    """Mark a `Pass` subclass, or make a pass whose `apply_pass` is the function `(node, ctx)`."""
    if target is None:
        return register_pass
    if inspect.isclass(target):
        return target
    return type(target.__name__, (Pass,), {"apply_pass": staticmethod(target)})()


class NormalizeGraph(Pass):
    """Binds sizes. Names that the graph does not have are ignored."""

    def __init__(self, sizes: Mapping[str, Any], debug: bool = False):
        super().__init__(dict(sizes), debug)

    def __call__(self, graph: Node, ctx: Any = None, debug: bool = False) -> Node:
        return graph if isinstance(graph, ScalarGraph) else normalize(graph, self.ctx)


class Lower(Pass):
    """Flattens to scalars, but for the operations and templates named in `supported_ops`."""

    def __init__(self, supported_ops: Collection[str] = (), debug: bool = False):
        super().__init__({}, debug)
        self.supported_ops = frozenset(supported_ops)

    def __call__(self, graph: Node, ctx: Any = None, debug: bool = False) -> Node:
        if isinstance(graph, ScalarGraph):
            return graph
        return LoweredGraph.of_program(normalize(graph, {}), self.supported_ops)


class CountNodes(Pass):
    """Fills `ctx` with `count`, `global` for the root, and a count under each graph's name."""

    def __init__(self) -> None:
        super().__init__({"count": 0, "global": 0})

    def apply_pass(self, node: Node, ctx: Any) -> Node:
        for key in ("count", "global" if node.graph is None else node.graph.name):
            ctx[key] = ctx.get(key, 0) + 1
        return node


class CountOpTypes(Pass):
    """Fills `op_types` with a count for each `op_name` that is not in `skip`."""

    def __init__(self, skip: Collection[str] | None = None):
        super().__init__({})
        self.skip = skip or ()
        self.op_types: dict[str, int] = defaultdict(int)

    def apply_pass(self, node: Node, ctx: Any) -> Node:
        if node.op_name not in self.skip:
            self.op_types[node.op_name] += 1
        return node
