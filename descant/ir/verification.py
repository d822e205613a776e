"""Checking a module before anything relies on it."""

from typing import Self

from xdsl.dialects.builtin import IntegerAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Block, Operation
from xdsl.traits import IsolatedFromAbove
from xdsl.utils.exceptions import VerifyException

from descant.ir.binding import symbols_of
from descant.ir.dialect_attributes import verify_dialect_attributes
from descant.ir.interfaces import Sizing
from descant.ir.origin import describe
from descant.ir.signature import IR_VERSION, VERSION_KEY
from descant.ir.sizes import is_open, symbols_in
from descant.ir.types import has_open_type, shape_of
from descant.support.errors import DescantError, check_version


class OpError(DescantError):
    """A fault of one op, which whoever parsed that op can point to in the text."""

    op: Operation

    @classmethod
    def at(cls, op: Operation, message: object) -> Self:
        error = cls(str(message))
        error.op = op
        return error

    def __reduce__(self) -> tuple[type[DescantError], tuple[str]]:
        # Another process has no use for the op, which would take its whole module along.
        return DescantError, (str(self),)


def verify_module(module: ModuleOp) -> None:
    """xDSL's verification, and what it leaves out: the format version, and order in a block."""
    _check_ir_version(module)
    if _fault_in(module) is not None:
        # xDSL's error does not say which op it is about: that is the first one to fail alone.
        for op in module.walk(region_first=True):
            if (fault := _fault_in(op)) is not None:
                raise OpError.at(op, fault)
    seen: set[Operation] = set()
    for op in module.walk():
        _check_dialect_attributes(op)
        for operand in op.operands:
            owner = operand.owner
            if isinstance(owner, Operation) and owner not in seen and not _may_follow(owner, op):
                raise OpError.at(
                    op, f"{describe(op)}: it uses {describe(owner)} before that is made"
                )
        seen.add(op)
    for function in (op for op in module.ops if isinstance(op, FuncOp)):
        check_symbols(function)


def check_symbols(function: FuncOp) -> None:
    """Each symbol is a size of an argument, or is defined once, before it is used."""
    shapes = (shape_of(x) for x in function.function_type.inputs if has_open_type(x))
    sizes = [size for shape in shapes for size in shape if is_open(size)]
    defined = {size.name for size in sizes if size.name is not None}
    if unknown := symbols_in(sizes) - defined:
        raise OpError.at(function, f"no argument has the size {min(unknown)} by itself")
    for block in function.body.blocks:
        _check_symbols_in(block, defined)


def _check_symbols_in(block: Block, outer: set[str]) -> set[str]:
    defined = set(outer)
    for op in block.ops:
        new = op.defined_symbols() if isinstance(op, Sizing) else ()
        if twice := defined.intersection(new):
            raise OpError.at(op, f"{describe(op)}: the size {min(twice)} is defined already")
        defined.update(new)
        for body in (body for region in op.regions for body in region.blocks):
            # Unless it is isolated, what a body defines also holds after it.
            is_isolated = op.has_trait(IsolatedFromAbove)
            inner = _check_symbols_in(body, defined)
            defined |= set() if is_isolated else inner
        if unknown := symbols_of(op) - defined:
            raise OpError.at(op, f"{describe(op)}: nothing defines the size {min(unknown)}")
    return defined


def _check_ir_version(module: ModuleOp) -> None:
    if (version := module.attributes.get(VERSION_KEY)) is not None:
        number = version.value.data if isinstance(version, IntegerAttr) else str(version)
        try:
            check_version(number, IR_VERSION, "Descant's IR")
        except DescantError as error:
            raise OpError.at(module, error) from None


def _check_dialect_attributes(op: Operation) -> None:
    try:
        verify_dialect_attributes(op)
    except VerifyException as error:
        raise OpError.at(op, f"{describe(op)}: {error}") from None


def _fault_in(op: Operation) -> str | None:
    try:
        op.verify()
    except VerifyException as error:
        return str(error)
    return None


def _may_follow(maker: Operation, user: Operation) -> bool:
    """Whether the two ops are in different blocks of a region, which may come in any order."""
    around: Operation | None = user
    while around is not None and around.parent_region() is not maker.parent_region():
        around = around.parent_op()
    return around is not None and around.parent not in (None, maker.parent)
