"""Independent answers: onnxruntime, and TABLA's JSON read with plain Python."""

import json
import math
import operator
from collections import Counter
from graphlib import TopologicalSorter

import numpy as np
import onnx
import onnxruntime

OPERATORS = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "==": operator.eq,
    "!=": operator.ne,
    "sigmoid": lambda x: (1 + math.tanh(x / 2)) / 2,
    "sqrt": math.sqrt,
    "log": math.log,
    "square": lambda x: x * x,
    "pass": lambda x: x,
}
_STATE = onnxruntime.capi.onnxruntime_pybind11_state
ONNXRUNTIME_ERRORS = _STATE.Fail, _STATE.InvalidArgument, _STATE.RuntimeException
WEIGHT_ROLES = ("state", "model")


def parse_onnx(text, opset=18):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> model {text}')


def run_onnxruntime(model, inputs, optimize=True):
    """By default as users run it, with its graph optimiser on.

    Without the optimiser it computes each node as written, which is what ONNX defines. Without
    VNNI, its fused product of uint8 and int8 saturates, so its switch against that is set. It fails
    with that switch on some graphs, such as one that shares a weight, and those go without.
    """
    try:
        return _run_onnxruntime(model, inputs, optimize, avoids_saturation=True)
    except _STATE.Fail:
        return _run_onnxruntime(model, inputs, optimize, avoids_saturation=False)


def _run_onnxruntime(model, inputs, optimize, avoids_saturation):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = 1
    options.add_session_config_entry("session.x64quantprecision", str(int(avoids_saturation)))
    if not optimize:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else str(model)
    session = onnxruntime.InferenceSession(source, options)
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, inputs), strict=True))


def read_nodes(path):
    return json.loads(path.read_text(encoding="utf-8"))


def operator_counts(nodes):
    return Counter(n["operation"] for n in nodes if n["id"] > 1 and n["parents"] != [0])


def check_back_end_rules(nodes, result_elements):
    """What VeriGOOD's TABLA back end needs of a graph."""
    by_id = {node["id"]: node for node in nodes}
    assert len(by_id) == len(nodes)
    assert (by_id[0]["operation"], by_id[1]["operation"]) == ("source", "sink")
    down = Counter((node["id"], child) for node in nodes for child in node["children"])
    assert down == Counter((parent, node["id"]) for node in nodes for parent in node["parents"])
    for node in nodes[2:]:
        assert node["children"]
        assert max(node["parents"]) < node["id"]
        if node["parents"] == [0]:
            assert node["dataType"] in ("input", "model_input", "param", "constant", *WEIGHT_ROLES)
        else:
            assert node["operation"] in OPERATORS
            assert len(node["parents"]) == (1 if node["operation"].isalpha() else 2)
            assert (node["dataType"] is None) == (1 not in node["children"])
    results = by_id[1]["parents"]
    assert len(results) == len(set(results)) == result_elements
    for node in map(by_id.get, results):
        assert node["parents"] != [0]
        assert node["dataType"] in ("output", *WEIGHT_ROLES)
        assert node["children"] == [1]
        if node["dataType"] != "output":
            weight = by_id[node["parents"][0]]
            assert weight["parents"] == [0] and weight["dataType"] in WEIGHT_ROLES


def evaluate_nodes(nodes, inputs):
    """The value of every node, by id, one scalar at a time."""
    leaves = {}
    for name, array in inputs.items():
        array = np.asarray(array)
        for index in np.ndindex(array.shape):
            leaves[f"{name}{index}"] = array[index].item()
            leaves[name + "".join(f"[{i}]" for i in index)] = array[index].item()
        if array.size == 1:
            leaves[name] = array.item()
    by_id, values = {node["id"]: node for node in nodes}, {}
    for id in TopologicalSorter({n["id"]: n["parents"] for n in nodes}).static_order():
        node = by_id[id]
        text = node["operation"]
        if node["parents"] == [0]:
            values[id] = leaves[text] if text in leaves else float(node.get("value", text))
        elif id > 1:
            function = OPERATORS["pass" if text == "cast" else text]
            values[id] = function(*map(values.get, node["parents"])) + 0
    return values


def sink_values(nodes, inputs):
    values = evaluate_nodes(nodes, inputs)
    return [values[id] for node in nodes if node["id"] == 1 for id in node["parents"]]
