"""Small models, and their results on `cpu` against the interpreter's."""

import numpy as np
from support.levels import assert_same

import descant
from descant.builder import Graph


def built(function, *arrays):
    g = Graph()
    results = function(g, *(g.input(f"x{n}", x.shape, x.dtype) for n, x in enumerate(arrays)))
    for n, y in enumerate(results if isinstance(results, list) else [results]):
        g.output(f"y{n}", y)
    return g.build(), {f"x{n}": x for n, x in enumerate(arrays)}


def check(cpu, model, inputs, tolerance=1e-5, **options):
    expected, run = descant.compile(model)(inputs), cpu(model, **options)
    assert "interpreter" not in run.summary
    for _ in range(2):
        actual = run(inputs)
        assert [x.dtype for x in actual.values()] == [x.dtype for x in expected.values()]
        wide = [
            {n: x.astype(float) if x.dtype.kind == "V" else x for n, x in each.items()}
            for each in (actual, expected)
        ]
        assert_same(*wide, tolerance=tolerance)


def normal(rng, *shape):
    return rng.standard_normal(shape, np.float32)
