from dataclasses import replace

import pytest

import descant
from descant.backends.cpu import dots, jit, products
from descant.dialects.cpu.targets import TARGETS


def plain_dot_product(k, total, lhs, rhs):
    group = lhs.lanes // total.lanes
    terms = k.mul(k.cast("zext" if group == 4 else "sext", lhs, "i32"), k.cast("sext", rhs, "i32"))
    for n in range(group):
        total = k.add(total, k.shuffle(terms, range(n, terms.lanes, group)))
    return total


@pytest.fixture(params=["avx512", "avx2", "portable"])
def cpu(request, monkeypatch):
    """Compiles for a target. One that the host lacks keeps its tiles and types, in plain code."""
    if request.param not in jit.host_targets():
        host = TARGETS[jit.host_targets()[0]]
        stand_in = replace(
            TARGETS[request.param],
            processor=host.processor,
            features=host.features,
            architecture=host.architecture,
        )
        monkeypatch.setattr("descant.backends.cpu.backend.choose_target", lambda name: stand_in)
        for module in dots, products:
            monkeypatch.setattr(module, "dot_product", plain_dot_product)
    return lambda model, **options: descant.compile(model, "cpu", target=request.param, **options)
