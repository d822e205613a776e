"""Whenever writing stops, the output is the old one or the new one, whole."""

import itertools
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from support.oracles import parse_onnx, run_onnxruntime

import descant
from descant.backends.onnx import files
from descant.support import folders

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals and limits")

X = {"x": np.arange(3, dtype=np.float32)}
DESCANT = Path(sys.executable).with_name("descant")


def weights(seed, columns=30):
    return np.random.default_rng(seed).integers(-9, 9, (3, columns)).astype(np.float32)


def product(w):
    model = parse_onnx(f"(float[3] x) => (float[{w.shape[1]}] y) {{ y = MatMul(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(w, "w"))
    return model


@pytest.fixture
def cli(cli):
    np.savez("x.npz", **X)
    for seed, name in enumerate(("old.onnx", "new.onnx")):
        onnx.save(product(weights(seed)), name)
    Path("out").mkdir()
    return cli


@pytest.fixture
def moments(monkeypatch, tmp_path):
    """Copies of `out` as a kill would leave it: after each call that changes a visible name."""
    copies, numbers = [], itertools.count()

    def watch(owner, name):
        def watched(*arguments, real=getattr(owner, name), **options):  # noqa: B008
            result = real(*arguments, **options)
            copies.append(shutil.copytree("out", tmp_path / f"moment{next(numbers)}"))
            return result

        monkeypatch.setattr(owner, name, watched)

    for name in ("replace", "rename", "unlink"):
        watch(Path, name)
    watch(folders, "_swap_atomically")
    return copies


def version_of(y, columns=30):
    return [np.array_equal(y, X["x"] @ weights(seed, columns)) for seed in (0, 1)].index(True)


def contents(folder):
    found = (each for each in Path(folder).rglob("*") if each.is_file())
    return {str(each.relative_to(folder)): each.read_bytes() for each in found}


def test_a_kill_between_ir_and_its_weights(cli, moments):
    cli("compile", "old.onnx", "-o", "out/m.mlir")
    size = Path("out/m.safetensors").stat().st_size
    moments.clear()
    cli("compile", "new.onnx", "-o", "out/m.mlir")
    found = (descant.compile(descant.load(each / "m.mlir"))(X)["y"] for each in moments)
    assert {version_of(y) for y in found} == {0, 1}
    assert Path("out/m.safetensors").stat().st_size == size


def test_a_kill_between_onnx_and_its_data(cli, moments, monkeypatch):
    monkeypatch.setattr(files, "_LARGEST_MESSAGE", 0)
    for seed in (0, 1):
        moments.clear()
        descant.save(descant.load(product(weights(seed, 400))), "out/m.onnx")
    found = (run_onnxruntime(each / "m.onnx", X)["y"] for each in moments)
    assert {version_of(y, 400) for y in found} == {0, 1}
    assert sorted(contents("out")) == ["m.onnx", "m.onnx.data"]


@pytest.mark.skipif(sys.platform not in ("linux", "darwin"), reason="needs an atomic swap")
def test_a_kill_while_a_folder_is_replaced(cli, moments):
    cli(*"schedule old.onnx --inputs x.npz -o out/p".split())
    Path("out/p/notes.txt").write_text("mine")
    old = contents("out/p")
    moments.clear()
    cli(*"schedule new.onnx --inputs x.npz -o out/p".split())
    new = contents("out/p")
    assert new["notes.txt"] == b"mine" and new["memory.json"] != old["memory.json"]
    assert moments and all(contents(each / "p") in (old, new) for each in moments)


def test_a_folder_is_replaced_where_there_is_no_swap(cli, monkeypatch):
    monkeypatch.setattr(folders, "_swap_atomically", lambda *_: False)
    for text in ("old", "new"):
        with folders.writing_folder("out/p") as draft:
            (draft / "a").write_text(text)
    assert contents("out") == {"p/a": b"new"}


@pytest.mark.parametrize(
    "command",
    [
        *(f"compile {{}} -o out/m.{suffix}" for suffix in ("json", "mlir", "onnx", "srdfg")),
        "run {} --inputs x.npz -o out/y.npz",
        "profile {} --inputs x.npz -o out/p.json",
        "schedule {} --inputs x.npz -o out/p",
    ],
)
def test_a_full_disk(command, cli):
    import resource

    assert cli(*command.format("old.onnx").split()).exit_code == 0
    before, limits = contents("out"), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (max(map(len, before.values())) // 2, limits[1]))
    try:
        result = cli(*command.format("new.onnx").split())
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert result.exit_code == 2 and "cannot write it" in result.stderr
    assert contents("out") == before


def test_ctrl_c_is_quiet(cli):
    os.mkfifo("slow.onnx")
    with (
        subprocess.Popen(
            [DESCANT, "compile", "slow.onnx", "-o", "out/m.json"],
            stderr=subprocess.PIPE,
            # A shell's background job inherits an ignored SIGINT.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        ) as process,
        Path("slow.onnx").open("wb"),
    ):
        process.send_signal(signal.SIGINT)
        assert (process.communicate()[1], process.returncode) == (b"", 130)
    assert not contents("out")


@pytest.mark.parametrize("command", ["descant run old.onnx --inputs x.npz", "descant-opt old.onnx"])
def test_a_closed_pipe_is_quiet(command, cli):
    program, *arguments = command.split()
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [DESCANT.with_name(program), *arguments], stdout=writer, stderr=subprocess.PIPE
    )
    os.close(writer)
    assert (done.stderr, done.returncode) == (b"", 141)
