"""The `cpu` dialect: a packed product, and the attributes that schedule `dataflow` ops."""

from xdsl.ir import Dialect

from descant.dialects.cpu.contract import ContractOp

Cpu = Dialect("cpu", [ContractOp], [])
