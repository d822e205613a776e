"""Back ends as a plug-in would write them."""

from dataclasses import dataclass

import numpy as np

from descant.backends.backend import Backend
from descant.ir.types import quantization_of
from descant.passes import Refusal, graph


@dataclass(frozen=True)
class Int8Products(Backend):
    """It computes by itself, with numpy, and knows no op but the product and what crosses a cut."""

    name = "int8-products"
    suffix = ".txt"

    depth: int = 1024

    def preparation(self):
        return "convert-graph-to-quant"

    def supports(self, op):
        if not isinstance(op, graph.MatMulOp):
            return False
        found = [quantization_of(x) for x in op.operands]
        if not all(each and each.storage.itemsize == 1 for each in found):
            raise Refusal("it multiplies only int8")
        return op.terms() <= self.depth

    def compile(self, lowered):
        (function,) = lowered.ops
        *ops, end = function.body.ops

        def run(*arrays):
            values = dict(zip(function.args, arrays, strict=True))
            for op in ops:
                if op.name == "graph.matmul":
                    a, b = (
                        values[x].astype(np.int32) - quantization_of(x).zero_point(values[x].ndim)
                        for x in op.operands
                    )
                    values[op.result] = (a @ b).astype(np.int32)
                elif op.name == "graph.constant":
                    values[op.result] = op.value.array
                else:
                    assert op.name == "quant.scast"
                    values[op.result] = values[op.input]
            return [values[x] for x in end.operands]

        return run

    def write(self, lowered, path):
        path.write_text(" ".join(op.name for op in lowered.walk()))


class WithFallback(Int8Products):
    name = "with-fallback"
    fallback = "cpu"


def only(name, *op_names):
    """A back end that interprets these ops, and insists on getting no others."""

    def compile(self, lowered):
        free = {"builtin.module", "func.func", "func.return", "graph.constant"}
        assert {op.name for op in lowered.walk()} <= {*op_names, *free}
        return Backend.compile(self, lowered)

    members = {"name": name, "supports": lambda _, op: op.name in op_names, "compile": compile}
    return type(name, (Backend,), members)
