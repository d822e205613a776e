import pytest
from support.levels import after, assert_same, check_every_level
from support.oracles import run_onnxruntime
from support.random_graphs import RandomGraph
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
