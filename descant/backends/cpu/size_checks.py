"""What a kernel checks before it starts, because with open sizes the verifier could not."""

from collections.abc import Iterator
from math import prod

from xdsl.ir import Operation

from descant.backends.cpu.kernel import Kernel
from descant.backends.cpu.llvm import Value, index
from descant.dialects import dataflow, size
from descant.dialects.cpu import schedule
from descant.dialects.cpu.kernel import KernelOp
from descant.ir.binding import symbols_of, values_in
from descant.ir.indexed_op import IndexedOp
from descant.ir.origin import describe
from descant.ir.sizes import Binding, SizeMismatch, at_most, is_open, symbol
from descant.ir.subscripts import Read, value_range
from descant.ir.types import shape_of, size_of
from descant.support.errors import DescantError


def _refuse_if(k: Kernel, is_bad: Value, op: Operation, cause: str) -> None:
    def fault(_: int, binding: Binding) -> DescantError:
        values = values_in(map(symbol, symbols_of(op)), binding)
        return SizeMismatch(f"{describe(op)}: {cause}{values}")

    k.size_causes.add(cause)
    k.check_for(is_bad, index(0), fault, cause)


def _is(k: Kernel, predicate: str, a: int, b: int) -> Value:
    return k.compare(predicate, index(k.known(a)), b)


def _margins(op: IndexedOp) -> Iterator[tuple[int, int]]:
    """How far each subscript stays inside its axis at each end, and how many values it takes."""
    for read in (part for whole in op.reads for part in whole.walk()):
        for subscript, length in zip(read.subscripts, shape_of(read.tensor), strict=True):
            if not isinstance(subscript, Read):
                low, high = value_range(subscript, op.domain)
                count = prod(op.domain[n] for n in subscript.used_dims())
                yield from ((low, count), (length - 1 - high, count))


def check_sizes(k: Kernel, kernel: KernelOp) -> None:
    """Ends the kernel with a fault if its sizes do not suit it, or quietly if it has no work."""
    root, members = kernel.root, [op for op in kernel.members if symbols_of(op)]
    if not members and not isinstance(root, size.CheckOp):
        return None
    lengths = {x: op for op in members for value in op.results for x in shape_of(value)}
    lengths |= {x: op for op in members if isinstance(op, IndexedOp) for x in op.domain}
    for length, op in lengths.items():
        if not at_most(0, length):
            _refuse_if(k, _is(k, "slt", length, 0), op, f"the size {length} is negative")
    if isinstance(root, size.CheckOp):
        predicate = "ne" if root.relation.data == "equal" else "sgt"
        return _refuse_if(k, _is(k, predicate, *root.sizes.get_values()), root, root.rule)
    if schedule.is_view(root):
        counts = size_of(root.operands[0]), size_of(root.results[0])
        return _refuse_if(k, _is(k, "ne", *counts), root, "the numbers of elements differ")
    if root.regions:
        return None
    work = prod(root.domain) if isinstance(root, dataflow.WriteOp) else size_of(root.results[0])
    if is_open(work):
        k.return_if(_is(k, "eq", work, 0))
    for op in (op for op in members if isinstance(op, IndexedOp)):
        for margin, count in dict.fromkeys(_margins(op)):
            if count and not at_most(0, margin):
                is_bad = k.op("and", _is(k, "slt", margin, 0), _is(k, "ne", count, 0))
                _refuse_if(k, is_bad, op, "it reads outside a tensor")
        if isinstance(op, dataflow.ReduceOp) and op.combiner.data in ("argmax", "argmin"):
            _refuse_if(k, _is(k, "eq", prod(op.domain), 0), op, "there is no element to choose")
    return None
