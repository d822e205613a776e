"""ONNX's own node tests. `onnx_node_tests.txt` records how far each gets, and none may slip."""

import numpy as np
import pytest
from support import conformance

import descant

pytestmark = pytest.mark.slow

RECORDED = conformance.recorded()
FALLBACKS = set(conformance.CPU_FALLBACKS.read_text().split())


@pytest.mark.parametrize("name", RECORDED)
def test_node(name):
    outcome, refusal = conformance.attempt(conformance.cases()[name])
    assert outcome == RECORDED[name], refusal


@pytest.mark.parametrize("name", [name for name in RECORDED if RECORDED[name].level != "refused"])
def test_node_on_cpu(name):
    assert conformance.run_on_cpu(conformance.cases()[name]) != (name in FALLBACKS)


def test_nine_in_ten_need_no_fallback_on_cpu():
    assert len(FALLBACKS) <= sum(each.level != "refused" for each in RECORDED.values()) / 10


def test_the_record_and_the_operator_table_are_current():
    assert RECORDED.keys() == conformance.cases().keys()
    assert conformance.TABLE.read_text() == conformance.operator_table(RECORDED)


def gradient_cases():
    """For each operator with float inputs and finite float outputs, its first test."""
    chosen = {"masked": "test_attention_23_boolmask_fullymasked_row_nan_robustness"}
    for name, case in sorted(conformance.cases().items()):
        nodes, (given, expected) = case.model.graph.node, case.data_sets[0]
        if RECORDED[name].level != "refused" and len(nodes) == 1 and nodes[0].op_type != "BitCast":
            given, expected = (
                [x for x in xs if x.__class__ is np.ndarray and x.dtype.kind == "f"]
                for xs in (given, expected)
            )
            if given and expected and all(np.isfinite(x).all() for x in expected):
                chosen.setdefault(nodes[0].op_type, name)
    return chosen.values()


@pytest.mark.parametrize("name", gradient_cases())
def test_the_gradient_of_an_operator(name):
    case = conformance.cases()[name]
    model = descant.load(case.model, guess_state=False)
    report = descant.gradcheck(model, conformance.inputs_of(case), elements=4)
    assert report.passed, report
