"""Runs a node table in the machine's arithmetic, with no schedule, and warns where that differs."""

from itertools import islice

import numpy as np

from descant.backends.executable import Kernel
from descant.backends.streaming import (
    MOST_OVERFLOWS,
    warn_of_overflows,
)
from descant.backends.tabla.graph.table import NodeTable
from descant.backends.tabla.hardware.fitting import fitted
from descant.backends.tabla.schedule.from_graphs import structure_of
from descant.backends.tabla.simulate.overflows import GraphChecker
from descant.dialects.tabla.alu import WORD_BITS, WORDS, as_word
from descant.dialects.tabla.opcodes import Opcode
from descant.support.arrays import INT32, Array
from descant.support.errors import DescantError


def _refusal(name: str, value: object) -> DescantError:
    return DescantError(
        f"{name} is {value}, and the machine holds only integers of {WORD_BITS} bits; "
        "scale it, or quantize the model"
    )


def machine_kernel(table: NodeTable, has_divider: bool) -> Kernel:
    dfg = fitted(structure_of(table))
    for id, node in dfg.nodes.items():
        if node.type == "constant" and node.value is None:
            raise _refusal("a literal", node.op)
        if node.args and node.op == Opcode.DIV.spelling and not has_divider:
            raise DescantError(
                f"{dfg.describe(id)}: the machine has no /; give --divider if it has"
            )
    checker = GraphChecker(dfg)
    literals = {id: node.value for id, node in dfg.nodes.items() if node.type == "constant"}
    segments = [each for each in table.segments if each.operand is not None]
    ids = [*(id for each in segments for id in range(each.start, each.stop)), *literals]
    wires = np.array([checker.wires[id] for id in ids], np.intp)
    ends = np.cumsum([port.size for port in table.results])[:-1]

    def kernel(*arrays: Array) -> list[Array]:
        given = [np.asarray(table.leaf_values(each, arrays)) for each in segments]
        words = np.concatenate([*given, np.array([*literals.values()])], dtype=float)
        is_bad = (words != np.rint(words)) | (words < WORDS.start) | (words >= WORDS.stop)
        for n in np.flatnonzero(is_bad)[:1]:
            raise _refusal(dfg.nodes[ids[n]].op, f"{words[n]:.7g}")
        values = checker.values(wires, words.astype(INT32)[:, None])
        warn_of_overflows([*islice(checker.overflows(values, 0), MOST_OVERFLOWS)])
        results = np.split(as_word(values[checker.results, 0]), ends)
        return [
            x.reshape(p.shape).astype(p.dtype) for p, x in zip(table.results, results, strict=True)
        ]

    return kernel
