"""The `tabla` dialect: the operations of the TABLA accelerator's graph format.

It keeps the index notation of `dataflow`, so one op stands for a whole array of scalar nodes.
"""

from xdsl.ir import Dialect

from descant.dialects.tabla import nodes, wiring
from descant.dialects.tabla.nodes import *  # noqa: F403
from descant.dialects.tabla.wiring import *  # noqa: F403
from descant.ir.constants import Materializer
from descant.ir.op import ops_defined_in

OPS = ops_defined_in(nodes, wiring)

Tabla = Dialect("tabla", [*OPS], [], [Materializer(wiring.ConstantOp)])
