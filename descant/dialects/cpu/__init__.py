"""The `cpu` dialect: a tiled contraction, and the attributes that schedule `dataflow` ops."""

from xdsl.ir import Dialect

from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.verifier import ScheduleVerifier

Cpu = Dialect("cpu", [ContractOp], [], [ScheduleVerifier()])
