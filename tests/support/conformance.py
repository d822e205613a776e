"""ONNX's node tests, and how far down Descant takes each.

`make operators` runs this file, to record the results and rewrite the operator table.
"""

import sys
import tempfile
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import onnx
from onnx.backend.test.loader import load_model_tests
from support import oracles

import descant
from descant.api.profiling import in_best_form
from descant.api.sequences import as_tensors
from descant.frontends.containers import flattened
from descant.frontends.onnx.operators import OPERATORS
from descant.support.arrays import kind_of, widen

RECORD = Path(__file__).parents[1] / "frontends/onnx/onnx_node_tests.txt"
CPU_FALLBACKS = RECORD.with_name("onnx_cpu_fallbacks.txt")
TABLE = Path(__file__).parents[2] / "docs/reference/operators.md"
LEVELS = ["refused", "graph", "dataflow", "tabla"]
MAX_NODES = 300_000


@cache
def cases():
    with warnings.catch_warnings(action="ignore"):
        return {case.name: case for case in load_model_tests(kind="node")}


class Outcome(NamedTuple):
    level: str
    exported: bool = False
    """Whether onnxruntime ran its export."""
    fixed: bool = False
    """Whether every input was fixed at import, so that only constants went down to that level."""

    def __str__(self):
        return self.level + " exported" * self.exported + " fixed" * self.fixed


def recorded():
    rows = (line.split() for line in RECORD.read_text().splitlines())
    return {
        name: Outcome(level, "exported" in flags, "fixed" in flags) for name, level, *flags in rows
    }


def as_array(value):
    if isinstance(value, list):
        return [*map(as_array, value)]
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def tensors_of(values):
    """As the IR has them, where a sequence is several results."""
    return [x for value in values for _, x in flattened("", value, np.empty(0, "f"))]


def compare(case, actual, expected, floor=0.0):
    """Without a floor, this is the test's own tolerance."""
    actual, expected = tensors_of(actual), tensors_of(map(as_array, expected))
    for ours, theirs in zip(actual, map(np.asarray, expected), strict=True):
        if theirs.dtype.kind in "OU":
            assert (ours.shape, ours.tolist()) == (theirs.shape, theirs.tolist())
            continue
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


def is_fixed(model):
    return bool(model.fixed_inputs) and not model.inputs


def inputs_for(model, given):
    return {name: np.asarray(x) for name, x in given.items() if name not in model.fixed_inputs}


def form_for(model, given):
    """The most general form that can run these inputs."""

    def tried(form):
        descant.compile(form)(inputs_for(form, given))
        return form

    return in_best_form(model, given, tried)


def attempt(case):
    """The outcome, and the refusal that ended the way down. A wrong result or a crash raises."""
    given, expected = inputs_of(case), case.data_sets[0][1]
    try:
        whole = descant.load(case.model, guess_state=False)
        results = descant.compile(whole)(given)
    except descant.DescantError as error:
        return Outcome("refused"), str(error)
    if "random_state" in results:
        return Outcome("refused"), "its expected results are the draws of one generator"
    compare(case, [*results.values()], expected)
    assert [type(x) is list for x in results.values()] == [type(x) is list for x in expected]
    model = form_for(whole, given := as_tensors(whole.declared, given))
    inputs = inputs_for(model, given)
    flags = run_export(case, model, inputs, expected), is_fixed(model)
    try:
        lowered = model.lower("dataflow")
    except descant.DescantError as error:
        return Outcome("graph", *flags), str(error)
    compare(case, [*descant.compile(lowered)(inputs).values()], expected, 1e-6)
    try:
        if is_fixed(flat := whole.specialize(given)):
            raise descant.DescantError("only constants would be left for TABLA")
        lowered = lowered if flat is model else flat
        results = descant.compile(lowered, "tabla", max_nodes=MAX_NODES)(inputs_for(flat, given))
    except descant.DescantError as error:
        return Outcome("dataflow", *flags), str(error)
    compare(case, [*results.values()], expected, 1e-6)
    return Outcome("tabla", *flags), ""


def counts_of(outcomes):
    """All the tests, those that pass, those that reach each lower dialect, and the fixed ones."""
    levels = [LEVELS.index(each.level) for each in outcomes]
    lowered = [LEVELS.index(each.level) for each in outcomes if not each.fixed]
    reaching = [sum(level >= n for level in (lowered if n > 1 else levels)) for n in range(4)]
    return [*reaching, sum(each.fixed for each in outcomes)]


def operator_table(outcomes):
    tests = defaultdict(list)
    for name, case in cases().items():
        nodes = case.model.graph.node
        if len(nodes) == 1 and "_expanded" not in name:
            domain = f"{nodes[0].domain}." if nodes[0].domain else ""
            tests[domain + nodes[0].op_type].append(outcomes[name])
    known = {
        f"{schema.domain}.{schema.name}".lstrip("."): schema
        for schema in onnx.defs.get_all_schemas()
    }
    rows, missing = [], []
    for name in sorted(known):
        total, passed, dataflow, tabla, fixed = counts_of(tests[name])
        if name not in OPERATORS and not passed:
            missing.append(f"`{name}`")
            continue
        counts = [total, passed, dataflow, tabla, fixed or ""] if total else [""] * 5
        how = "directly" if name in OPERATORS else "as its function"
        rows.append(f"| `{name}` | {how} | " + " | ".join(map(str, counts)) + " |")
    total, passed, dataflow, tabla, fixed = counts_of(outcomes.values())
    return f"""# ONNX operators

<!-- Written by `make operators`. -->

Descant passes {passed:,} of the {total:,} node tests of ONNX {onnx.__version__.rpartition(".")[0]}, and refuses the rest by name.
Of those that pass, {dataflow:,} can be lowered to the `dataflow` dialect and {tabla:,} to `tabla`, with the expected
results at each level. A test stops above `tabla` because of its types, its attributes or
[an operation that TABLA lacks](tabla.md#what-is-rewritten), or because it needs over {MAX_NODES:,} nodes.

In {fixed:,} of the tests that pass, every input decides something that the IR cannot leave open, so the model is
[compiled for those values](../guides/onnx.md#what-needs-a-new-compilation) and has no input left. Lowering such a model shows nothing about
the operator. These tests are counted as "Fixed at import", and not under `dataflow` or `tabla`.

For each operator, the table counts the tests that use it alone. An operator without counts has no such test.

| Operator | Imported | Tests | `graph` | `dataflow` | `tabla` | Fixed at import |
|---|---|---|---|---|---|---|
{chr(10).join(rows)}

Not supported: {", ".join(missing)}.
"""  # noqa: E501


def examined(name):
    """The outcome, and whether the CPU needs the interpreter."""
    with warnings.catch_warnings(action="ignore", category=descant.DescantWarning):
        try:
            outcome = attempt(cases()[name])[0]
            return outcome, outcome.level != "refused" and not run_on_cpu(cases()[name])
        except Exception as error:
            return Outcome(f"FAILED: {error!r:.300}"), False


if __name__ == "__main__":
    names = sorted(cases())
    with ProcessPoolExecutor() as pool:
        found = dict(zip(names, pool.map(examined, names, chunksize=16), strict=True))
    outcomes = {name: outcome for name, (outcome, _) in found.items()}
    RECORD.write_text("".join(f"{name} {outcome}\n" for name, outcome in outcomes.items()))
    CPU_FALLBACKS.write_text("".join(f"{name}\n" for name in names if found[name][1]))
    if failed := [f"{name} {x}" for name, x in outcomes.items() if x.level not in LEVELS]:
        sys.exit("\n".join(failed))
    TABLE.write_text(operator_table(outcomes))
