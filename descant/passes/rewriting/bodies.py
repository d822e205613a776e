"""Letting a pass that works on a function work on the body of a branch or a loop."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager

from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp, ReturnOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.rewriter import Rewriter

from descant.dialects.flow import YieldOp, yielded
from descant.ir.signature import main_function


@contextmanager
def as_function(region: Region) -> Generator[FuncOp]:
    """The body as the function of a module. Whatever function that has in the end is put back."""
    block = region.detach_block(0)
    *_, terminator = block.ops
    results = [*yielded(block)]
    Rewriter.replace_op(terminator, ReturnOp(*results))
    function = FuncOp("main", (block.arg_types, [x.type for x in results]), Region(block))
    module = ModuleOp([function])
    yield function
    block = main_function(module).body.detach_block(0)
    *_, terminator = block.ops
    Rewriter.replace_op(terminator, YieldOp(terminator.operands))
    region.add_block(block)


def values_in(block: Block) -> Iterator[SSAValue]:
    """Its arguments and results, with those of the bodies in it, in order."""
    yield from block.args
    for op in block.ops:
        for region in op.regions:
            for inner in region.blocks:
                yield from values_in(inner)
        yield from op.results
