import os

import pytest
from support.levels import after, assert_same, check_every_level, through_file
from support.oracles import ONNXRUNTIME_ERRORS, run_onnxruntime
from support.random_graphs import RandomGraph
from support.random_open_graphs import RandomOpenGraph
from xdsl.transforms.canonicalize import CanonicalizePass

import descant
from descant.passes.conversion.convert_dataflow_to_tabla import ConvertDataflowToTabla
from descant.passes.conversion.convert_graph_to_dataflow import ConvertGraphToDataflow


@pytest.mark.parametrize("seed", range(120))
def test_every_level_matches_onnxruntime(seed, tmp_path):
    graph = RandomGraph(seed)
    expected = run_onnxruntime(graph.model, graph.inputs)
    model = descant.load(graph.model)
    check_every_level(model, graph.inputs, expected, tmp_path, tolerance=1e-4)

    for each in (CanonicalizePass(), ConvertGraphToDataflow(), ConvertDataflowToTabla()):
        model = after(model, each)
        for variant in (model, after(model, CanonicalizePass())):
            assert_same(descant.compile(variant)(graph.inputs), expected, each.name, 1e-4)


@pytest.mark.parametrize("seed", range(int(os.environ.get("DESCANT_FUZZ", 60))))
def test_one_compilation_serves_every_shape(seed, tmp_path):
    graph = RandomOpenGraph(seed)
    model = through_file(descant.load(graph.model), tmp_path / "open.mlir")
    descant.save(model, tmp_path / "open.onnx")
    runs = {
        "graph": descant.compile(model),
        "dataflow": descant.compile(model.lower("dataflow")),
        "cpu": descant.compile(model, "cpu"),
        "export": descant.compile(descant.load(tmp_path / "open.onnx")),
    }
    compiled = [run.latest for run in runs.values()]
    for shape in (2, 3), (1, 1), (9, 2), (3, 17), (0, 3), (3, 0):
        inputs = graph.inputs(*shape)
        try:
            expected = run_onnxruntime(graph.model, inputs, optimize=False)
        except ONNXRUNTIME_ERRORS:
            # It refuses some empty tensors, and there our own levels still have to agree.
            expected = runs["graph"](inputs)
        for what, run in runs.items():
            assert_same(run(inputs), expected, f"{what} at {shape}", 1e-3)
        assert_same(descant.compile(model.sized_for(inputs))(inputs), expected, "sized", 1e-3)
    assert [run.latest for run in runs.values()] == compiled
