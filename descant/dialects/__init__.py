"""The dialects `graph`, `quant`, `dataflow`, `cpu` and `tabla`. They build on `descant.ir`."""

from xdsl.dialects.builtin import ModuleOp


def is_quantized(module: ModuleOp) -> bool:
    return any(op.dialect_name() == "quant" for op in module.walk())
