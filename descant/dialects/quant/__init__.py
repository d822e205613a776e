"""The `quant` dialect: quantized types, and the ops that convert to, from and between them."""

from xdsl.ir import Dialect

from descant.dialects.graph.base import ConstantOp
from descant.dialects.quant import casts, tables
from descant.dialects.quant.casts import DequantizeOp, QuantizeOp, RescaleOp, StorageCastOp
from descant.dialects.quant.tables import DecodeRowsOp, EncodeRowsOp, LookupOp
from descant.ir.constants import Materializer
from descant.ir.op import ops_defined_in
from descant.ir.quantized import FusedRowsType, UniformType

__all__ = [
    "DecodeRowsOp",
    "DequantizeOp",
    "EncodeRowsOp",
    "LookupOp",
    "QuantizeOp",
    "RescaleOp",
    "StorageCastOp",
]

Quant = Dialect(
    "quant",
    [*ops_defined_in(casts, tables)],
    [UniformType, FusedRowsType],
    [Materializer(ConstantOp)],
)
