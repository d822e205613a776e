"""The `cpu` dialect: kernels, a tiled contraction, and the attributes that kernels come from."""

from xdsl.ir import Dialect

from descant.dialects.cpu.block_product import BlockProductOp
from descant.dialects.cpu.contract import ContractOp
from descant.dialects.cpu.kernel import KernelOp
from descant.dialects.cpu.verifier import ScheduleVerifier

Cpu = Dialect("cpu", [BlockProductOp, ContractOp, KernelOp], [], [ScheduleVerifier()])
