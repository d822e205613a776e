"""The `tabla` dialect: only what the accelerator's graph format can say.

It keeps the index notation of `dataflow`, so one op stands for a whole array of scalar nodes.
"""

from xdsl.ir import Dialect

from descant.dialects.core.op import Materializer, ops_defined_in
from descant.dialects.tabla import nodes, wiring

Tabla = Dialect(
    "tabla",
    [*nodes.ALU_OPS.values(), *ops_defined_in(nodes, wiring)],
    [],
    [Materializer(wiring.ConstantOp)],
)
