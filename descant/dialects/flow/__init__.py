"""The `flow` dialect: branches and loops, around the ops of any level."""

from xdsl.ir import Dialect

from descant.dialects.flow.building import branch, inline, repeat, scan
from descant.dialects.flow.ops import FlowOp, IfOp, ScanOp, WhileOp, YieldOp, yielded

__all__ = [
    "Flow",
    "FlowOp",
    "IfOp",
    "ScanOp",
    "WhileOp",
    "YieldOp",
    "branch",
    "inline",
    "repeat",
    "scan",
    "yielded",
]

Flow = Dialect("flow", [IfOp, ScanOp, WhileOp, YieldOp])
