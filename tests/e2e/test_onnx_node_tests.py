"""ONNX's own node tests. `onnx_node_tests.txt` records how far each gets, and none may slip."""

import pytest
from support import conformance

RECORDED = conformance.recorded()


@pytest.mark.parametrize("name", RECORDED)
def test_node(name):
    level, exported, refusal = conformance.attempt(conformance.cases()[name])
    assert (level, exported) == RECORDED[name], refusal


def test_the_record_and_the_operator_table_are_current():
    assert RECORDED.keys() == conformance.cases().keys()
    levels = {name: level for name, (level, _) in RECORDED.items()}
    assert conformance.TABLE.read_text() == conformance.operator_table(levels)
