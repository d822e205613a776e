"""Checking a module before anything relies on it."""

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import VerifyException

from descant.ir.origin import describe
from descant.ir.signature import IR_VERSION, VERSION_KEY
from descant.support.errors import DescantError, check_version


def verify_module(module: ModuleOp) -> None:
    """xDSL's verification, and what it leaves out: the format version, and order in a block."""
    if (version := module.attributes.get(VERSION_KEY)) is not None:
        number = version.value.data if isinstance(version, IntegerAttr) else str(version)
        check_version(number, IR_VERSION, "Descant's IR")
    try:
        module.verify()
    except VerifyException as error:
        raise DescantError(str(error)) from None
    seen: set[Operation] = set()
    for op in module.walk():
        for operand in op.operands:
            owner = operand.owner
            if isinstance(owner, Operation) and owner.parent is op.parent and owner not in seen:
                raise DescantError(f"{describe(op)}: it uses {describe(owner)} before that is made")
        seen.add(op)
