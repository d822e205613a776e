"""The `size` dialect: the ops that use, check or find open sizes. They serve every level."""

from xdsl.ir import Dialect

from descant.dialects.size.ops import BindOp, CheckOp, IotaOp, ValuesOp
from descant.dialects.size.searches import NonMaxSuppressionOp, NonZeroOp, UniqueOp

__all__ = [
    "BindOp",
    "CheckOp",
    "IotaOp",
    "NonMaxSuppressionOp",
    "NonZeroOp",
    "Size",
    "UniqueOp",
    "ValuesOp",
]

Size = Dialect(
    "size", [BindOp, CheckOp, IotaOp, NonMaxSuppressionOp, NonZeroOp, UniqueOp, ValuesOp]
)
