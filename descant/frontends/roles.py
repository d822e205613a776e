"""Deciding which of a model's inputs are states and parameters, which ONNX does not record."""

import re
from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import BlockArgument, Operation, SSAValue

from descant.dialects import dataflow, tabla
from descant.dialects.graph.elementwise import SubOp
from descant.ir.constants import ConstantBase
from descant.ir.signature import Port, Role, Signature, main_function, returned_values
from descant.ir.sizes import is_open
from descant.support.arrays import kind_of, splat_value
from descant.support.errors import DescantError, listing, warn


def assign_roles(
    module: ModuleOp,
    declared: Sequence[Port] = (),
    *,
    guess: bool,
    state: Sequence[str] = (),
    param: Sequence[str] = (),
) -> None:
    """The guess is that an output `input - step` updates that input, unless it is inference.

    Each of `state` is a name, or `NAME=OUTPUT` to say which output is its new value. A weight that
    is named becomes an argument, with its value as the default. `declared` has the inputs as they
    were before their sizes were fixed.
    """
    function = main_function(module)
    signature = Signature.of(function)
    arguments = {port.name: port for port in signature.arguments}
    weights = {
        op.weight.data: op
        for op in function.body.ops
        if isinstance(op, ConstantBase) and op.weight is not None
    }
    known = [*arguments, *weights]
    roles = dict.fromkeys(param, Role.PARAM)
    updates: dict[str, str] = {}
    for entry in (x for each in state for x in _expanded(each, known)):
        name, _, output = (entry, "", "") if entry in known else entry.partition("=")
        if roles.setdefault(name, Role.STATE) is not Role.STATE:
            raise DescantError(f"{name!r} cannot be both a state and a parameter")
        if output:
            updates[name] = output
    for name in roles:
        if name not in known:
            raise DescantError(f"there is no input or weight {name!r}; there are {listing(known)}")
        if name not in arguments:
            arguments[name] = _make_argument(function, name, weights[name])

    outputs = [port.name for port in signature.results]
    results = dict(zip(outputs, returned_values(function), strict=True))
    if unknown := set(updates.values()).difference(outputs):
        raise DescantError(f"there is no output {listing(unknown)}; there are {listing(outputs)}")
    for argument, port in zip(function.args, arguments.values(), strict=True):
        steps = [
            output
            for output, value in results.items()
            if _is_step_from(argument, value) and output not in updates.values()
        ]
        if (
            guess
            and port.role is not Role.PARAM
            and len(steps) == 1
            and (port.default is not None or _learns(argument, results[steps[0]]))
        ):
            if port.name not in roles and port.default is not None:
                warn(
                    f"{steps[0]!r} is taken as the new value of {port.name!r}, which each call "
                    "then keeps; name it with --state to say so, or give --no-guess-state"
                )
            roles.setdefault(port.name, Role.STATE)
        if roles.get(port.name) is Role.STATE and len(steps) == 1:
            updates.setdefault(port.name, steps[0])

    def with_role(result: Port) -> Port:
        states = [name for name, output in updates.items() if output == result.name]
        if len(states) > 1:
            raise DescantError(f"{result.name!r} cannot update both {listing(states)}")
        if states and not _has_stopped_growing(arguments[states[0]], result, declared):
            return replace(result, role=Role.STATE, updates=states[0])
        if result.updates in updates or roles.get(result.updates or "") is Role.PARAM:
            return replace(result, role=Role.OUTPUT, updates=None)
        return result

    changed = Signature(
        tuple(replace(port, role=roles.get(name, port.role)) for name, port in arguments.items()),
        tuple(map(with_role, signature.results)),
    )
    function.update_function_type()
    function.arg_attrs = ArrayAttr(port.encode() for port in changed.arguments)
    function.res_attrs = ArrayAttr(port.encode() for port in changed.results)


def _has_stopped_growing(state: Port, update: Port, declared: Sequence[Port]) -> bool:
    """A state of a fixed length cannot take its longer update, so that stays a plain output."""
    shape = next((port.shape for port in declared if port.name == state.name), ())
    if not len(shape) == len(state.shape) == len(update.shape):
        return False
    axes = zip(shape, state.shape, update.shape, strict=True)
    return [type(was) is not int and not is_open(old) for was, old, new in axes if old != new] == [
        True
    ]


def _expanded(entry: str, known: Sequence[str]) -> list[str]:
    """In `past.*=present.*`, the second star is whatever the first one matches."""
    name, equals, output = entry.partition("=")
    if entry in known or name in known or name.count("*") != 1:
        return [entry]
    pattern = re.compile("(.*)".join(map(re.escape, name.split("*"))))
    found = filter(None, map(pattern.fullmatch, known))
    return [f"{x[0]}{equals}{output.replace('*', x[1])}" for x in found] or [entry]


def _is_step_from(argument: SSAValue, value: SSAValue) -> bool:
    """Whether the value is `argument - step`, in any dialect."""
    op = value.owner
    if isinstance(op, tabla.SubOp) or (isinstance(op, dataflow.MapOp) and op.function == "sub"):
        return op.reads[0].tensor is argument and op.reads[0].covers(op.domain)
    return isinstance(op, SubOp) and op.lhs is argument and value.type == argument.type


def _learns(argument: SSAValue, update: SSAValue) -> bool:
    """A step of training reads a sample too. `x - net(x)` instead reads the network's weights."""
    pending, seen = [update], {update}
    while pending:
        if isinstance(op := pending.pop().owner, Operation):
            if (
                isinstance(op, ConstantBase)
                and op.weight is not None
                and kind_of(op.dtype) == "f"
                and splat_value(op.value.array) is None
            ):
                return False
            pending += set(op.operands) - seen
            seen.update(op.operands)
    return any(x is not argument and isinstance(x, BlockArgument) for x in seen)


def _make_argument(function: FuncOp, name: str, weight: ConstantBase) -> Port:
    block = function.body.block
    weight.result.replace_all_uses_with(block.insert_arg(weight.result.type, len(block.args)))
    port = Port(name, Role.INPUT, weight.shape, weight.dtype, weight.value.array)
    block.erase_op(weight)
    return port
