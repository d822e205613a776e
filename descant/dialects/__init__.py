"""The dialects `graph`, `quant`, `dataflow`, `cpu`, `simd`, `tabla`, `flow` and `size`."""

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from descant.ir.binding import has_open_sizes
from descant.ir.interfaces import Sizing
from descant.ir.quantized import FusedRows, Uniform
from descant.ir.types import quantization_of


def is_quantized(module: ModuleOp) -> bool:
    """Whether it computes in integers. Weights that are only stored in blocks do not count."""
    casts = (op for op in module.walk() if op.dialect_name() == "quant")
    types = (quantization_of(x) for op in casts for x in op.results)
    return any(isinstance(each, Uniform | FusedRows) for each in types)


def is_flat(module: ModuleOp) -> bool:
    """Whether it is one straight run of ops on fixed sizes, as TABLA and the partitioner need."""
    has_flow = any(op.dialect_name() in ("flow", "size") for op in module.walk())
    return not has_flow and not has_open_sizes(module)


def depends_on_data(op: Operation) -> bool:
    """Whether data decides a size here, or what runs."""
    defines_size = isinstance(op, Sizing) and bool(op.defined_symbols())
    return defines_size or op.name in ("flow.if", "flow.while")
