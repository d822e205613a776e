"""The `graph` dialect: whole-tensor ops, with a file for each family."""

from xdsl.ir import Dialect

from descant.dialects.graph import (
    base,
    elementwise,
    embedding,
    forest,
    functions,
    indexing,
    layers,
    linear_algebra,
    losses,
    movement,
    reduction,
    sampling,
    sorting,
    windows,
)
from descant.dialects.graph.base import *  # noqa: F403
from descant.dialects.graph.elementwise import *  # noqa: F403
from descant.dialects.graph.embedding import *  # noqa: F403
from descant.dialects.graph.forest import *  # noqa: F403
from descant.dialects.graph.functions import *  # noqa: F403
from descant.dialects.graph.indexing import *  # noqa: F403
from descant.dialects.graph.layers import *  # noqa: F403
from descant.dialects.graph.linear_algebra import *  # noqa: F403
from descant.dialects.graph.losses import *  # noqa: F403
from descant.dialects.graph.movement import *  # noqa: F403
from descant.dialects.graph.reduction import *  # noqa: F403
from descant.dialects.graph.sampling import *  # noqa: F403
from descant.dialects.graph.sorting import *  # noqa: F403
from descant.dialects.graph.windows import *  # noqa: F403
from descant.ir.constants import Materializer
from descant.ir.op import ops_defined_in

OPS = ops_defined_in(
    base,
    elementwise,
    embedding,
    forest,
    functions,
    indexing,
    layers,
    linear_algebra,
    losses,
    movement,
    reduction,
    sampling,
    sorting,
    windows,
)

Graph = Dialect("graph", [*OPS], [], [Materializer(base.ConstantOp)])
