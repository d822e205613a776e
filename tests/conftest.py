import gc
import os
import warnings
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner

from descant.tools.main import main

QUICK_SEEDS = 3

os.environ["DESCANT_CACHE"] = ""
# For the workers, each of which has one core.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """`make test` runs the first seeds of each random test, and `make test-slow` the others."""
    for item in items:
        seed = item.callspec.params.get("seed") if hasattr(item, "callspec") else None
        if isinstance(seed, int) and seed >= QUICK_SEEDS:
            item.add_marker(pytest.mark.slow)


def pytest_collection_finish():
    # The collector would otherwise walk all the libraries and cases again and again.
    gc.freeze()


@pytest.fixture
def corpus():
    """The public TABLA benchmark files; CONTRIBUTING.md says where they come from."""
    if not (folder := os.environ.get("DESCANT_CORPUS")):
        pytest.skip("DESCANT_CORPUS is not set")
    return Path(folder)


@pytest.fixture
def cli(tmp_path, monkeypatch):
    """Run `descant` in a scratch folder. An exception that would be a traceback fails the test."""
    monkeypatch.chdir(tmp_path)
    return lambda *words: CliRunner().invoke(main, [*map(str, words)], catch_exceptions=False)


@pytest.fixture(scope="session")
def local_ray():
    """A Ray of our own on loopback, with its usage reports off."""
    os.environ.pop("RAY_ADDRESS", None)
    # Ray leaves files open and processes unwaited for, and warns of its own plans.
    with warnings.catch_warnings(action="ignore"):
        import ray

        from descant.runtime.ray_devices import connected_to_ray

        stack = ExitStack()
        stack.enter_context(connected_to_ray())
    yield ray
    with warnings.catch_warnings(action="ignore"):
        stack.close()
        gc.collect()
