"""The arithmetic of TABLA's hardware, and the mark on a function that is made for it."""

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.dialects.func import FuncOp

from descant.dialects.tabla.opcodes import Opcode
from descant.support.arrays import INT32, Array
from descant.support.errors import DescantError, listing

MACHINES = ("stock", "divider")
_KEY = "descant.machine"


def machine_of(function: FuncOp) -> str | None:
    """Such a function is lowered as it is written, since its operands' order matters."""
    if (mark := function.attributes.get(_KEY)) is None:
        return None
    if not isinstance(mark, StringAttr) or mark.data not in MACHINES:
        raise DescantError(f"the machine is one of {listing(MACHINES)}, not {mark}")
    return mark.data


def set_machine(function: FuncOp, machine: str) -> None:
    function.attributes[_KEY] = StringAttr(machine)


def in_memory(values: Array) -> Array:
    return values.astype(np.int16).astype(INT32)


def compute(machine: str, opcode: Opcode, *operands: Array) -> Array:
    if opcode is Opcode.MUL:
        return in_memory(operands[0]) * operands[1]
    if opcode is Opcode.DIV and machine == "divider":
        return operands[0].astype(np.uint32) // operands[1].astype(np.uint32)
    if opcode.needs_reals or opcode is Opcode.SQUARE:
        raise DescantError(f"the {machine} machine has no {opcode.name.lower()}")
    return opcode.compute(*operands)
