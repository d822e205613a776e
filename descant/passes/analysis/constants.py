"""The constant behind a value, seen through rearrangements and quantization casts."""

from xdsl.ir import SSAValue

from descant.dialects import quant
from descant.ir.binding import symbols_of
from descant.ir.constants import ConstantBase, known_value
from descant.ir.movement import is_rearrangement
from descant.ir.op import TensorOp
from descant.support.arrays import Array

_CASTS = quant.DequantizeOp, quant.QuantizeOp, quant.RescaleOp, quant.StorageCastOp


def weight_name(value: SSAValue) -> str | None:
    while isinstance(op := value.owner, TensorOp) and op.operands:
        value = op.operands[0]
    return op.weight.data if isinstance(op, ConstantBase) and op.weight else None


def constant_value(value: SSAValue) -> Array | None:
    """The array of a constant, or None. That of a quantized value holds its stored integers."""
    op = value.owner
    if (isinstance(op, _CASTS) or is_rearrangement(op)) and not symbols_of(op):
        return None if (array := constant_value(op.operands[0])) is None else op.run(array)
    return known_value(value)
