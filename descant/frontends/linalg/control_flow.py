"""`scf` as `flow`, and `cf.assert` as checks of sizes."""

from collections.abc import Callable, Sequence
from typing import Any

from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import TensorType
from xdsl.ir import Attribute, Block

from descant.dialects.flow.building import branch, repeat, scan
from descant.frontends.linalg.scope import Scope, Value, as_term
from descant.frontends.linalg.terms import Call, Known, Term, as_size
from descant.ir.tensor import Tensor, iota, make
from descant.support.arrays import INT64
from descant.support.errors import require


def as_tensor(scope: Scope, value: Value) -> Tensor:
    """A scalar goes in and out of a body as a tensor without axes."""
    return value if isinstance(value, Tensor) else scope.over(()).tensor(value)


def as_values(scope: Scope, tensors: Sequence[Tensor], types: Sequence[Attribute]) -> list[Value]:
    return [
        x if isinstance(type, TensorType) else scope.space.element(x, [])
        for x, type in zip(tensors, types, strict=True)
    ]


def _through(scope: Scope, block: Block, *arguments: Tensor) -> list[Tensor]:
    made = scope.inside(block, as_values(scope, arguments, block.arg_types))
    return [as_tensor(scope, x) for x in made]


def _if(scope: Scope, op: scf.IfOp) -> Sequence[Value]:
    condition = scope.scalar(op.cond)
    then, otherwise = (region.first_block or Block() for region in op.regions)
    if isinstance(condition, Known):
        return scope.inside(then if condition.array else otherwise, [])
    if scope.is_scalar_body:
        pairs = zip(*(scope.inside(x, []) for x in (then, otherwise)), strict=True)
        return [scope.space.call("select", condition, *map(as_term, pair)) for pair in pairs]
    results = branch(
        as_tensor(scope, condition),
        lambda: _through(scope, then),
        lambda: _through(scope, otherwise),
        new_symbol=scope.new_symbol,
    )
    return as_values(scope, results, op.result_types)


def _for(scope: Scope, op: scf.ForOp) -> Sequence[Value]:
    require(not scope.is_scalar_body, "index notation has no loop within an element")
    space, (first, end, step) = scope.space, map(scope.scalar, (op.lb, op.ub, op.step))
    distance = space.call("add", space.call("sub", end, first), space.call("sub", step, 1))
    count = scope.size(space.call("max", space.call("floordiv", distance, step), 0))
    turns = iota(scope.builder, count).cast(first.dtype) * as_tensor(scope, step) + as_tensor(
        scope, first
    )
    states = [as_tensor(scope, scope.values[x]) for x in op.iter_args]
    results = scan(states, [turns], lambda *xs: _through(scope, op.body.block, xs[-1], *xs[:-1]))
    return as_values(scope, results, op.result_types)


def _while(scope: Scope, op: scf.WhileOp) -> Sequence[Value]:
    """The test comes once before the loop, and then at the end of each turn."""
    require(not scope.is_scalar_body, "index notation has no loop within an element")
    test, step = op.before_region.block, op.after_region.block
    states = _through(scope, test, *(as_tensor(scope, scope.values[x]) for x in op.arguments))
    results = repeat(states, lambda _, *xs: _through(scope, test, *_through(scope, step, *xs)))
    return as_values(scope, results[1:], op.result_types)


def _check(scope: Scope, holds: Term, message: str) -> None:
    match holds:
        case Known() if holds.array:
            return
        case Call("and", both):
            for each in both:
                _check(scope, each, message)
            return
        case Call("eq" | "le" | "lt" | "ge" | "gt" as relation, (p, q)):
            a, b = map(as_size, (q, p) if relation[0] == "g" else (p, q))
            if a is not None and b is not None:
                checked = (
                    "equal" if relation == "eq" else "at_most",
                    a + int(relation[1] == "t"),
                    b,
                )
                if checked not in scope.builder.checked:
                    scope.builder.checked.add(checked)
                    scope.builder.insert(make("size.check", *checked, message))
                return
        case _:
            require(
                scope.builder.is_nested or not isinstance(holds, Known),
                f"it never holds: {message}",
            )
    failures = scope.size(scope.space.cast(scope.space.call("not", holds), INT64))
    scope.builder.insert(make("size.check", "equal", failures, 0, message))


def _assert(scope: Scope, op: cf.AssertOp) -> Sequence[Value]:
    # Assertions in a scalar body guard subscripts, which `dataflow` checks by itself.
    if not scope.is_scalar_body:
        _check(scope, scope.scalar(op.arg), op.msg.data)
    return []


FLOW_OPS: dict[str, Callable[[Scope, Any], Sequence[Value]]] = {
    "scf.if": _if,
    "scf.for": _for,
    "scf.while": _while,
    "cf.assert": _assert,
}
