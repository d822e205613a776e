"""From a `simd` function whose buffers are placed to a `Design`."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue

from descant.backends.fpga.design import Design, Placed
from descant.backends.fpga.instructions import Access, Instruction
from descant.dialects.simd import ConstantOp, WriteOp, placement
from descant.dialects.simd.formula import Formula
from descant.dialects.simd.machine import Machine, Memory
from descant.ir.origin import describe
from descant.ir.signature import Role, Signature, returned_values
from descant.ir.subscripts import Read, linear_form
from descant.ir.types import shape_of
from descant.support.arrays import INT32, Array, Shape
from descant.support.errors import DescantError, InvalidOp

_WRITES = {None: "copy", "sum": "add", "max": "max", "min": "min"}


def _access(read: Read, domain: Shape) -> Access:
    memory, base = placement.memory_of(read.tensor), placement.needed(read.tensor, "address")
    strides = [0] * len(domain)
    of_axes = () if memory is Memory.LITERAL else placement.needed(read.tensor, "strides")
    for subscript, stride in zip(read.affine_subscripts, of_axes, strict=False):
        form = linear_form(subscript)
        assert form is not None
        base += form.offset * stride
        for index, factor in form.factors:
            strides[index] += factor * stride * (domain[index] > 1)
    return Access(memory, base, (*strides,))


def _whole(value: SSAValue) -> Access:
    return _access(Read.whole(value), shape_of(value))


def _loops(op: placement.Working, accesses: Sequence[Access]) -> list[tuple[int, int]]:
    """The innermost index of each loop, and its extent. Loops that run on as one are merged."""
    loops, lanes, kept = (
        list[tuple[int, int]](),
        placement.noted(op, "lanes"),
        placement.kept_indices(op),
    )
    for index, extent in ((n, x) for n, x in enumerate(op.domain) if x != 1):
        outer, outer_extent = loops[-1] if loops else (lanes, 0)
        if outer is not None and lanes not in (outer, index) and (outer < kept) == (index < kept):
            runs_on = all(x.strides[outer] == x.strides[index] * extent for x in accesses)
            if runs_on:
                loops[-1] = index, outer_extent * extent
                continue
        loops.append((index, extent))
    return loops


def _instruction(op: placement.Working, machine: Machine) -> Instruction:
    formula = Formula(_WRITES[op.combine]) if isinstance(op, WriteOp) else op.formula
    accesses = [_access(x, op.domain) for x in (*placement.sources(op), placement.destination(op))]
    loops = dict(_loops(op, accesses))
    *operands, result = (replace(x, strides=tuple(x.strides[n] for n in loops)) for x in accesses)
    made = Instruction(
        formula,
        (*loops.values(),),
        sum(index < placement.kept_indices(op) for index in loops),
        next((n for n, index in enumerate(loops) if index == placement.noted(op, "lanes")), None),
        dict(zip(formula.operands, operands, strict=True)),
        result,
        describe(op),
    )
    try:
        made.check(machine)
    except InvalidOp as error:
        raise DescantError(f"{made.origin}: {error}") from None
    return made


def _images(contents: Sequence[tuple[SSAValue, Array]]) -> dict[Memory, Array]:
    images: dict[Memory, Array] = {}
    for memory in (Memory.WEIGHTS, Memory.SCRATCH):
        own = [(_whole(x), array) for x, array in contents if placement.memory_of(x) is memory]
        size = max((access.span(array.shape).stop for access, array in own), default=1)
        images[memory] = np.zeros(size, INT32)
        for access, array in own:
            images[memory][access.addresses(array.shape)] = array
    return images


def assemble(function: FuncOp) -> Design:
    machine, signature = placement.machine_of(function), Signature.of(function)
    if not (
        instructions := [_instruction(x, machine) for x in placement.instructions_of(function)]
    ):
        raise DescantError("the model has no results")
    arguments = dict(zip(signature.arguments, function.args, strict=True))
    results = dict(zip(signature.results, returned_values(function), strict=True))
    contents = [
        (op.result, op.value.array) for op in function.body.ops if isinstance(op, ConstantOp)
    ]
    contents += [(x, port.default) for port, x in arguments.items() if port.default is not None]
    return Design(
        machine,
        instructions,
        [Placed(port, _whole(x)) for port, x in arguments.items()],
        [Placed(port, _whole(x)) for port, x in results.items()],
        _images(contents),
        [port.name for port in arguments if port.default is None and port.role is not Role.INPUT],
    )
