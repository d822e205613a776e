"""Every reader, on odd files, on bad ones, and on randomly damaged ones.

DESCANT_FUZZ=5000 makes the random run longer.
"""

import codecs
import io
import json
import os
import re
import shutil
import zipfile
from contextlib import chdir
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
import onnx
import pytest
from click.testing import CliRunner
from onnx import helper
from support.mutations import mutate_bytes, mutate_json, mutate_srdfg, mutate_words, shuffled_srdfg

from descant.frontends import glow
from descant.frontends.dsl.srdfg_schema import NodeMessage
from descant.support.tensor_files import write_tensors
from descant.tools.main import main
from descant.tools.opt import DescantOpt

TRAIN = "train m.onnx --inputs samples.npz --loss regression --batch-size 1"
COMMANDS = {
    "m.onnx": "run {} --inputs x.npz",
    "m.zip": "run {} --inputs x.npz",
    "m.mlir": "run {} --inputs x.npz",
    "quantized.mlir": "run {} --inputs x.npz",
    "dataflow.mlir": "run {} --inputs x.npz",
    "tabla.mlir": "run {} --inputs x.npz",
    "wide.safetensors": "run wide.mlir --inputs x.npz",
    "m.json": "run {} --inputs x.npz",
    "quantized.json": "run {} --inputs x.npz",
    "m.srdfg": "run {} --inputs x.npz",
    "scalars.srdfg": "run {} --inputs x.npz",
    "x.npz": "run m.onnx --inputs {}",
    "x.npy": "run m.onnx --inputs x={}",
    "x.pb": "run m.onnx --inputs {}",
    "x.safetensors": "run m.onnx --inputs {}",
    "x.onnx": "run m.onnx --inputs {}",
    "profile.json": "quantize m.onnx --profile {} -o out.mlir",
    "profile.yaml": "quantize m.onnx --profile {} -o out.mlir",
    "checkpoint.safetensors": TRAIN + " --resume --checkpoint {}",
    "config.json": "schedule m.json --inputs x.npz --config {} -o out",
    "program/program.json": "simulate program",
    "program/memory.json": "simulate program",
    "program/dfg.json": "simulate program",
}
TEXTS = [name for name in COMMANDS if name.endswith((".mlir", ".json", ".yaml"))]
X = np.array([[1, 2, 3]], np.float32)


def onnx_model(nodes, weights=(), functions=(), width=3):
    x, y = (helper.make_tensor_value_info(n, 1, [1, s]) for n, s in (("x", 3), ("y", width)))
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("own", 1)]
    graph = helper.make_graph(nodes, "m", [x], [y], weights)
    return helper.make_model(graph, opset_imports=opsets, functions=functions)


def layer(width):
    weights = {"w": np.arange(3 * width).reshape(3, width), "b": np.arange(width) - 9}
    nodes = [
        helper.make_node("Gemm", ["x", "w"], ["p"], alpha=1.0),
        helper.make_node("Add", ["p", "b"], ["s"]),
        helper.make_node("Relu", ["s"], ["y"]),
    ]
    tensors = [onnx.numpy_helper.from_array(a.astype("f"), name) for name, a in weights.items()]
    return onnx_model(nodes, tensors, width=width)


def write_inputs(name, x):
    match Path(name).suffix:
        case ".npy":
            np.save(name, x)
        case ".pb":
            onnx.save_tensor(onnx.numpy_helper.from_array(x, "x"), name)
        case ".onnx":
            glow.write_inputs({"x": x}, name)
        case _:
            write_tensors(name, {"x": x})


def descant(command, path=""):
    words = [word.replace("{}", str(path)) for word in command.split()]
    return CliRunner().invoke(main, words, catch_exceptions=False)


def write_clean_files():
    onnx.save(layer(2), "m.onnx")
    onnx.save(layer(30), "wide.onnx")
    glow.write_archive(layer(2), {}, "m.zip")
    for name in COMMANDS:
        if name.startswith("x."):
            write_inputs(name, X)
    np.savez("samples.npz", x=X, target=X[:, :2])
    Path("config.json").write_text('{\n"num_pes": 4,\n"pes_per_pu": 2\n}\n')
    for command in (
        *(f"compile m.onnx -o m.{suffix}" for suffix in ("mlir", "json", "srdfg")),
        *(f"compile m.onnx --stage {stage} -o {stage}.mlir" for stage in ("dataflow", "tabla")),
        "compile m.onnx --stage tabla -o scalars.srdfg",
        "compile wide.onnx -o wide.mlir",
        *(f"profile m.onnx --inputs x.npz --bins 4 -o profile.{s}" for s in ("json", "yaml")),
        *(f"quantize m.onnx --inputs x.npz -o quantized.{s}" for s in ("mlir", "json")),
        TRAIN + " --checkpoint checkpoint.safetensors",
        "schedule m.json --inputs x.npz --config config.json -o program",
    ):
        assert (result := descant(command)).exit_code == 0, result.output


@pytest.fixture(scope="module")
def clean_files(tmp_path_factory):
    with chdir(folder := tmp_path_factory.mktemp("clean")):
        write_clean_files()
    return folder


@pytest.fixture(autouse=True)
def among_clean_files(clean_files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(clean_files, tmp_path / "mes modèles 模型"))


def replace(name, data):
    # A new file, since the old one may still be mapped.
    Path(name).unlink()
    Path(name).write_bytes(data)


def result_of(name, path=None):
    result = descant(COMMANDS[name], path or name)
    assert result.exit_code == 0, result.output
    return result.stdout.replace(str(path or name), "")


def assert_refused(name, cause):
    result = descant(COMMANDS[name], name)
    assert result.exit_code == 2, result.output
    assert Path(name).name in result.stderr
    assert re.search(cause, result.stderr), result.stderr
    assert len(result.stderr) < 400


@pytest.mark.parametrize("name", TEXTS)
def test_text_as_windows_saves_it(name):
    expected, text = result_of(name), Path(name).read_text("utf-8").replace("\n", "\r\n")
    for encoding in ("utf-8", "utf-16-le", "utf-16-be"):
        replace(name, f"\ufeff{text}".encode(encoding))
        assert result_of(name) == expected


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_ir_piped_to_descant_opt(encoding, monkeypatch):
    piped = io.BytesIO(Path("m.mlir").read_text("utf-8").encode(encoding))
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(piped))
    DescantOpt(["-o", "copy.mlir"]).run()
    assert result_of("m.mlir", "copy.mlir") == result_of("m.mlir")


@pytest.mark.parametrize("name", [name for name in COMMANDS if "{}" in COMMANDS[name]])
def test_an_odd_path(name):
    odd = shutil.copy(name, Path(f"Größe 模型 (1){Path(name).suffix.upper()}").resolve())
    assert result_of(name, odd) == result_of(name)


@pytest.mark.parametrize("name", [name for name in COMMANDS if name.startswith("x.")])
def test_other_number_types_for_a_float32_input(name):
    expected = result_of(name)
    for dtype in ("float64", "int64", "uint8", *([">f4"] if name == "x.npy" else [])):
        write_inputs(name, X.astype(dtype))
        assert result_of(name) == expected


def in_json(change):
    def changed(data):
        change(whole := json.loads(data))
        return json.dumps(whole).encode()

    return changed


def in_onnx(change):
    def changed(data):
        change(model := onnx.ModelProto.FromString(data))
        return model.SerializeToString()

    return changed


def reversed_ops(data):
    ops = re.findall(rb"(?m)^ +%.*\n", data)
    assert len(ops) > 3
    return data.replace(b"".join(ops), b"".join(reversed(ops)))


@pytest.mark.parametrize(
    ("name", "reverse"),
    [
        *((name, reversed_ops) for name in COMMANDS if name.endswith(".mlir")),
        *((name, shuffled_srdfg) for name in COMMANDS if name.endswith(".srdfg")),
        ("m.onnx", in_onnx(lambda model: model.graph.node.reverse())),
        ("m.json", in_json(list.reverse)),
        ("quantized.json", in_json(list.reverse)),
        ("program/dfg.json", in_json(lambda whole: whole["nodes"].reverse())),
    ],
)
def test_nodes_in_any_order(name, reverse):
    expected = result_of(name)
    replace(name, reverse(Path(name).read_bytes()))
    assert result_of(name) == expected


def test_an_srdfg_with_names_that_differ_by_a_digit():
    names = ["x", "y", "y0"]
    nodes = [helper.make_node("Add", [a, "x"], [b]) for a, b in pairwise(names)]
    model = onnx_model(nodes)
    model.graph.output[0].name = names[-1]
    onnx.save(model, "m.onnx")
    assert descant("compile m.onnx -o m.srdfg").exit_code == 0
    assert re.search(r"y0: 1x3 \w+ \[3. 6. 9.\]", result_of("m.srdfg"))


def test_a_yaml_profile_with_aliases():
    expected = result_of("profile.yaml")
    text = Path("profile.yaml").read_bytes().replace(b"Min:", b"Min: &low", 1)
    replace("profile.yaml", re.sub(rb"(&low \S+)", rb"\1\n  Min: *low", text))
    assert result_of("profile.yaml") == expected


PAGE = "<!DOCTYPE html>\n<html><body>Sign in</body></html>"


@pytest.mark.parametrize("name", COMMANDS)
def test_what_a_failed_download_leaves(name):
    whole = Path(name).read_bytes()
    for data, cause in (
        (b"", "empty"),
        (whole[: len(whole) // 2], "cut short|not a whole|line|as Glow writes"),
        (PAGE.encode(), "HTML"),
        (codecs.BOM_UTF8 + b"\n" * 100 + PAGE.encode(), "HTML"),
        (PAGE.encode("utf-16"), "HTML"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n", "git lfs pull"),
    ):
        replace(name, data)
        assert_refused(name, cause)


def sub(pattern, new):
    return lambda data: re.sub(pattern, new, data, count=1)


def zeros_in_zip(entry, declared):
    """A small archive whose directory says that it unpacks to `declared` bytes."""
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(entry, bytes(1000))
        archive.getinfo(entry).file_size = declared
    return lambda _: data.getvalue()


def safetensors_of(shape):
    header = json.dumps({"x": {"dtype": "F32", "shape": shape, "data_offsets": [0, 0]}}).encode()
    return lambda _: len(header).to_bytes(8, "little") + header


def calling(callees):
    """A model whose function `f{n}` calls in turn those that `callees[n]` lists."""

    def call(number, source, result):
        return helper.make_node(f"f{number}", [source], [result], domain="own")

    def function(number, called):
        nodes = [call(each, f"v{step}", f"v{step + 1}") for step, each in enumerate(called)]
        nodes.append(helper.make_node("Identity", [f"v{len(called)}"], ["out"]))
        return helper.make_function("own", f"f{number}", ["v0"], ["out"], nodes, [])

    functions = [function(*each) for each in enumerate(callees)]
    return lambda _: onnx_model([call(0, "x", "y")], functions=functions).SerializeToString()


def in_srdfg(change):
    def changed(data):
        change(message := NodeMessage.FromString(data))
        return message.SerializeToString()

    return changed


def first_reader_reads(name):
    def change(message):
        node = next(node for node in message.nodes if node.args and node.args[0].s)
        node.args[0].s = (name or node.name).encode()

    return in_srdfg(change)


def reads(name):
    return in_onnx(lambda model: model.graph.node[0].input.__setitem__(0, name))


def last_reads(parent):
    def change(nodes):
        last = max(nodes, key=lambda node: node["id"])
        last["parents"][0] = parent or last["id"]

    return in_json(change)


def with_attribute(text):
    return sub(rb"attributes \{", b"attributes {a = " + text + b", ")


def deep(levels):
    return b"[" * levels + b"]" * levels


ALIASES = b"a0: &a0 [1, 1]\n" + b"".join(
    b"a%d: &a%d [*a%d, *a%d]\n" % (n + 1, n + 1, n, n) for n in range(40)
)
IR_ALIASES = b"#a0 = 1\n" + b"".join(b"#a%d = [#a%d, #a%d]\n" % (n + 1, n, n) for n in range(40))
BAD = [
    ("m.onnx", reads("y"), "cycle"),
    ("m.onnx", reads("nowhere"), "'nowhere', which nothing computes"),
    ("m.onnx", in_onnx(lambda m: setattr(m.opset_import[0], "version", 99)), "opset 99"),
    ("m.onnx", in_onnx(lambda m: m.graph.initializer[0].dims.append(2**40)), "does not fill"),
    ("m.onnx", calling([[1], [0]]), "levels deep"),
    ("m.onnx", calling([*([n + 1] * 2 for n in range(35)), []]), "expands to over"),
    ("m.onnx", in_onnx(lambda m: setattr(m, "ir_version", 99)), "version 99 .* upgrade onnx"),
    ("m.onnx", in_onnx(lambda m: m.graph.ClearField("output")), "has no outputs"),
    ("m.srdfg", first_reader_reads(None), "cycle"),
    ("m.srdfg", first_reader_reads("nowhere"), "'nowhere', which no node is called"),
    ("m.mlir", sub(rb"(%\w+)( = graph.add )%\w+", rb"\1\2\1"), "cycle"),
    ("m.json", sub(rb'"id": ?0', b'"id":"0"'), "an integer `id`"),
    ("profile.yaml", lambda _: b"&a [*a]", "not defined"),
    ("m.json", last_reads(None), "cycle"),
    ("m.json", last_reads(9999), "9999 .* does not exist"),
    ("m.json", sub(rb'"version": ?1', b'"version":2'), "upgrade"),
    ("m.mlir", sub(rb"version = 2", b"version = 3"), "upgrade"),
    ("m.mlir", sub(rb"return %\w+", b"return %nowhere"), "column 17: .*nowhere"),
    ("m.mlir", with_attribute(deep(50_000)), "nested too deeply"),
    ("m.mlir", with_attribute(b"dense<1.0> : tensor<99999999999999xf32>"), "at most .* elements"),
    ("m.mlir", with_attribute(b"1 : i99999999999999"), "at most .* bits"),
    ("m.mlir", lambda data: data[: data.index(b'"')] + b'"' + b"x" * 200, "closing string"),
    ("m.mlir", lambda _: b'"' + b"x" * 200, "closing string"),
    ("m.mlir", lambda _: b'"\\' * 500_000, "closing string"),
    ("m.mlir", lambda data: IR_ALIASES + with_attribute(b"#a40")(data), "alias expands"),
    ("m.json", sub(rb'"shape": ?\[1', b'"shape":[true'), "header .* damaged"),
    ("x.onnx", sub(rb"B\x01x", b"B\x01\xff"), "not text"),
    ("wide.safetensors", sub(rb'weights":"1', b'weights":"2'), "upgrade"),
    ("m.srdfg", sub(rb"(?s)(descant_version.{2,6}?)\x01", b"\\1\x02"), "upgrade"),
    ("checkpoint.safetensors", sub(rb'(version\\": )2', rb"\g<1>3"), "upgrade"),
    ("profile.json", sub(rb'profile":2', b'profile":3'), "upgrade"),
    ("program/program.json", sub(rb'"version":2', b'"version":3'), "upgrade"),
    ("profile.yaml", lambda _: ALIASES, "aliases"),
    ("profile.yaml", lambda _: deep(500), "nested too deeply"),
    ("m.zip", zeros_in_zip("main/model", 2**40), "unpacks to"),
    ("x.npz", zeros_in_zip("x.npy", 2**40), "unpacks to"),
    ("x.npy", sub(rb"\(1, 3\), \} {13}", b"(1, 39999999999999), }"), "not a whole|memory"),
    ("x.safetensors", safetensors_of([0, 2**62, 2**62]), "shape|not a whole"),
    ("x.safetensors", safetensors_of([0] * 100), "shape"),
    *(
        (name, lambda _, levels=levels: deep(levels), ".")
        for name in COMMANDS
        if name.endswith(".json")
        for levels in (1000, 100_000)
    ),
]


@pytest.mark.parametrize(("name", "damage", "cause"), BAD)
def test_a_bad_file(name, damage, cause):
    replace(name, damage(Path(name).read_bytes()))
    assert_refused(name, cause)


@pytest.mark.parametrize(
    "name",
    [
        "m.onnx",
        "m.mlir",
        "m.srdfg",
        "x.pb",
        "x.onnx",
        "profile.json",
        "profile.yaml",
        "config.json",
    ],
)
def test_a_file_past_the_size_limit_is_not_read(name):
    os.truncate(name, 3 << 30)
    assert_refused(name, "the limit")
    Path(name).unlink()


def test_early_damage_in_a_long_graph_is_found_before_the_rest_is_read(monkeypatch):
    monkeypatch.setattr("descant.backends.tabla.graph.json_reader._BLOCK_CHARACTERS", 64)
    expected = result_of("m.mlir")
    assert result_of("m.json") == expected
    not_text = b" " * 100_000 + b"\xff"
    replace("m.json", Path("m.json").read_bytes().replace(b":", b";", 1) + not_text)
    assert_refused("m.json", "line . *: the JSON is cut short or damaged")


@pytest.mark.parametrize("name", COMMANDS)
def test_random_damage_never_gives_a_traceback(name):
    whole, mutations = Path(name).read_bytes(), [mutate_bytes]
    mutations += [mutate_words] * 3 if name in TEXTS else []
    mutations += [mutate_json] * 8 if name.endswith(".json") else []
    mutations += [mutate_srdfg] * 3 if name.endswith(".srdfg") else []
    for seed in range(int(os.environ.get("DESCANT_FUZZ", "25"))):
        random = Random(seed)
        replace(name, random.choice(mutations)(whole, random))
        assert descant(COMMANDS[name], name).exit_code in (0, 2), seed
