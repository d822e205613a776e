"""Index notation in PolyMath's style: its nodes, their way to `dataflow` IR, and `.srdfg` files."""

from descant.frontends.dsl.node import Node
from descant.frontends.dsl.program import evaluate

Node.evaluator = evaluate
