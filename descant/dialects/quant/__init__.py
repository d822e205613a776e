"""The `quant` dialect: quantized types, and the ops that convert to, from and between them."""

from xdsl.ir import Dialect

from descant.dialects.graph.base import ConstantOp
from descant.dialects.quant import blocks, casts, tables
from descant.dialects.quant.blocks import RoundBlocksOp, UnpackOp
from descant.dialects.quant.casts import DequantizeOp, QuantizeOp, RescaleOp, StorageCastOp
from descant.dialects.quant.tables import DecodeRowsOp, EncodeRowsOp, LookupOp
from descant.ir.constants import Materializer
from descant.ir.op import ops_defined_in
from descant.ir.quantized_types import FusedRowsType, UniformType

__all__ = [
    "DecodeRowsOp",
    "DequantizeOp",
    "EncodeRowsOp",
    "LookupOp",
    "QuantizeOp",
    "RescaleOp",
    "RoundBlocksOp",
    "StorageCastOp",
    "UnpackOp",
]

Quant = Dialect(
    "quant",
    [*ops_defined_in(blocks, casts, tables)],
    [UniformType, FusedRowsType],
    [Materializer(ConstantOp)],
)
