"""ONNX's node tests, and how far down Descant takes each.

`make operators` runs this file, to record the results and rewrite the operator table.
"""

import tempfile
import warnings
from collections import defaultdict
from functools import cache
from pathlib import Path

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from support import oracles

import descant
from descant.frontends.onnx.operators import OPERATORS
from descant.support.arrays import kind_of, widen

RECORD = Path(__file__).parents[1] / "frontends/onnx/onnx_node_tests.txt"
CPU_FALLBACKS = RECORD.with_name("onnx_cpu_fallbacks.txt")
TABLE = Path(__file__).parents[2] / "docs/operators.md"
LEVELS = ["refused", "graph", "dataflow", "tabla"]
MAX_NODES = 300_000


@cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in load_model_tests(kind="node")}


def recorded():
    """For each test, its level, and whether onnxruntime ran its export."""
    rows = (line.split() for line in RECORD.read_text().splitlines())
    return {name: (level, bool(exported)) for name, level, *exported in rows}


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def compare(case, actual, expected, floor=0.0):
    """Without a floor, this is the test's own tolerance."""
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, map(np.asarray, map(as_array, expected)), strict=True):
        assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
        if kind_of(ours.dtype) == "f":
            # As ONNX's own runner does, allow bfloat16 two steps.
            rtol = max(case.rtol, 2**-6 if ours.dtype.name == "bfloat16" else 0, floor)
            # Other forms of the model may round a float16 once more, or once less.
            rtol = max(rtol, 2**-9 if floor and ours.dtype.name == "float16" else 0)
            np.testing.assert_allclose(widen(ours), widen(theirs), rtol, max(case.atol, floor))
        else:
            np.testing.assert_array_equal(widen(ours), widen(theirs))


def run_export(case, model, inputs, expected):
    """The export is valid. Returns whether onnxruntime has the kernels and types to run it."""
    with tempfile.TemporaryDirectory() as folder:
        descant.save(model, Path(folder) / "m.onnx")
        exported = onnx.load(Path(folder) / "m.onnx")
    onnx.checker.check_model(exported, full_check=True)
    compare(case, [*descant.compile(descant.load(exported))(inputs).values()], expected, 1e-6)
    if any(port.dtype.isbuiltin != 1 for port in (*model.inputs, *model.outputs)):
        return False
    try:
        results = oracles.run_onnxruntime(exported, inputs)
    except Exception as error:
        if "NOT_IMPLEMENTED" in str(error) or exported.opset_import[0].version > 27:
            return False
        raise
    compare(case, [*results.values()], expected, 1e-5)
    return True


def inputs_of(case):
    names = (value.name for value in case.model.graph.input)
    return dict(zip(names, map(as_array, case.data_sets[0][0]), strict=False))


def run_on_cpu(case):
    """Returns whether it ran with no help from the interpreter."""
    run = descant.compile(descant.load(case.model, guess_state=False), "cpu")
    compare(case, [*run(inputs_of(case)).values()], case.data_sets[0][1])
    return "interpreter" not in run.summary


def attempt(case):
    """A wrong result or a traceback raises. A refusal ends the way down."""
    inputs, expected = inputs_of(case), case.data_sets[0][1]
    try:
        model = descant.load(case.model, guess_state=False)
        results = descant.compile(model)(inputs)
    except descant.DescantError as error:
        return "refused", False, str(error)
    compare(case, [*results.values()], expected)
    model = model.specialize(inputs)
    inputs = {name: np.asarray(x) for name, x in inputs.items() if name not in model.fixed_inputs}
    exported = run_export(case, model, inputs, expected)
    try:
        lowered = model.lower("dataflow")
    except descant.DescantError as error:
        return "graph", exported, str(error)
    compare(case, [*descant.compile(lowered)(inputs).values()], expected, 1e-6)
    try:
        with warnings.catch_warnings(record=True) as doubts:
            warnings.simplefilter("always")
            results = descant.compile(lowered, "tabla", max_nodes=MAX_NODES)(inputs)
    except descant.DescantError as error:
        return "dataflow", exported, str(error)
    if not doubts:
        compare(case, [*results.values()], expected, 1e-6)
    return "tabla", exported, ""


def operator_table(levels):
    tests = defaultdict(list)
    for name, case in cases().items():
        nodes = case.model.graph.node
        if len(nodes) == 1 and "_expanded" not in name:
            domain = f"{nodes[0].domain}." if nodes[0].domain else ""
            tests[domain + nodes[0].op_type].append(LEVELS.index(levels[name]))
    known = {
        f"{schema.domain}.{schema.name}".lstrip("."): schema
        for schema in onnx.defs.get_all_schemas()
    }
    rows, missing = [], []
    for name in sorted(known):
        reached = tests[name]
        if name not in OPERATORS and not any(reached):
            missing.append(f"`{name}`")
            continue
        counts = [sum(level >= n for level in reached) if reached else "" for n in range(4)]
        how = "directly" if name in OPERATORS else "as its function"
        rows.append(f"| `{name}` | {how} | " + " | ".join(map(str, counts)) + " |")
    passed = sum(level != "refused" for level in levels.values())
    return f"""# ONNX operators

<!-- Written by `make operators`. -->

Descant passes {passed:,} of the {len(levels):,} node tests of ONNX {onnx.__version__.rpartition(".")[0]}, and refuses the rest by name.
For each operator, the table counts its own tests, and those of them that reach each dialect. A test
stops above `tabla` for its types, its attributes or [what TABLA lacks](tabla.md#what-is-rewritten), or
for needing over {MAX_NODES:,} nodes. An operator with no counts has no node test of its own.

| Operator | Imported | Tests | `graph` | `dataflow` | `tabla` |
|---|---|---|---|---|---|
{chr(10).join(rows)}

Not supported: {", ".join(missing)}.
"""  # noqa: E501


if __name__ == "__main__":
    warnings.simplefilter("ignore", descant.DescantWarning)
    outcomes = {name: attempt(case) for name, case in sorted(cases().items())}
    lines = (f"{name} {level}{' exported' * ran}\n" for name, (level, ran, _) in outcomes.items())
    RECORD.write_text("".join(lines))
    passed = (name for name, outcome in outcomes.items() if outcome[0] != "refused")
    CPU_FALLBACKS.write_text(
        "".join(f"{name}\n" for name in passed if not run_on_cpu(cases()[name]))
    )
    TABLE.write_text(operator_table({name: outcome[0] for name, outcome in outcomes.items()}))
