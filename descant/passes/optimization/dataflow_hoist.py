"""Loop-invariant code motion: compute once what does not depend on an index, and broadcast it."""

from descant.dialects.dataflow import MapOp, ReduceOp
from descant.ir.builder import Builder, Replacement
from descant.ir.indexed_op import IndexedOp
from descant.ir.subscripts import Read, narrow
from descant.passes.rewriting.patterns import make_pass, pattern


@pattern
def read_through_copies(op: IndexedOp, builder: Builder) -> Replacement:
    """A broadcast is a copy, and reading through it shows what its users can hoist in turn."""
    return op.canonicalize(builder)


@pattern
def hoist_map(op: MapOp, builder: Builder) -> Replacement:
    shape, reads, subscripts = narrow(op.domain, op.reads)
    if op.function is None or shape == op.shape:
        return None
    once = builder.emit(MapOp(shape, op.function, reads, op.dtype))
    return MapOp(op.shape, None, [Read(once, subscripts)])


@pattern
def hoist_reduce(op: ReduceOp, builder: Builder) -> Replacement:
    domain, reads, subscripts = narrow(op.domain, op.reads, keep_from=len(op.shape))
    if domain == op.domain:
        return None
    rank = len(domain) - len(op.over)
    once = builder.emit(ReduceOp(domain[:rank], op.combiner.data, op.over, op.function, reads))
    return MapOp(op.shape, None, [Read(once, subscripts[:rank])])


DataflowHoist = make_pass("dataflow-hoist", read_through_copies, hoist_map, hoist_reduce)
