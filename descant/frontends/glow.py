"""Glow's model archives, and its files of inputs.

An archive is a zip of one folder: `model` has the ONNX graph, `weights` a count, and `weight_0` and
so on a tensor each. A file of inputs is a GraphProto, of which only the initialisers count.
"""

import zipfile
from collections.abc import Mapping
from pathlib import Path

import onnx
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from descant.frontends.onnx.glow_nodes import fields_of, quantization_in, respell
from descant.frontends.onnx.protos import parse_model
from descant.support.archives import ZIP_FAULTS, check_unpacked_size
from descant.support.arrays import Array
from descant.support.errors import DescantError
from descant.support.files import MAX_OPS, MAX_PARSED_BYTES, PathLike, check_nodes, reading, writing
from descant.support.protobufs import parse

_MOST_GROWTH = 100
"""Glow does not compress, and no real model shrinks by more."""


def read_archive(path: Path) -> onnx.ModelProto:
    with reading(path) as stream:
        try:
            with zipfile.ZipFile(stream) as archive:
                model = _unpacked(archive, path.stat().st_size)
        except (*ZIP_FAULTS, DecodeError):
            raise DescantError("this is not a whole model archive of Glow's") from None
        respell(model)
        return model


def _unpacked(archive: zipfile.ZipFile, size: int) -> onnx.ModelProto:
    check_unpacked_size(archive, min(MAX_PARSED_BYTES, (1 << 20) + _MOST_GROWTH * size))
    graphs = [name for name in archive.namelist() if name.rpartition("/")[2] == "model"]
    if len(graphs) != 1:
        raise DescantError("a model archive has one entry called 'model'")

    def entry(name: str) -> bytes:
        try:
            return archive.read(graphs[0].removesuffix("model") + name)
        except KeyError:
            raise DescantError(f"its entry {name!r} is missing") from None

    if (model := parse_model(entry("model"))) is None:
        check_nodes(entry("model").count(b"op_type:"), MAX_OPS)
        try:
            model = text_format.Parse(entry("model"), onnx.ModelProto())
        except text_format.ParseError:
            raise DescantError("its entry 'model' is not an ONNX model") from None
    for number in range(int(entry("weights"))):
        model.graph.initializer.append(onnx.TensorProto.FromString(entry(f"weight_{number}")))
    return model


def read_inputs(path: Path) -> list[onnx.TensorProto]:
    with reading(path) as stream:
        graph = parse(onnx.GraphProto, stream.read())
        if not (tensors := [] if graph is None else list(graph.initializer)):
            raise DescantError(
                "as inputs, an .onnx file is a GraphProto with initialisers, as Glow writes it"
            )
        for tensor in tensors:
            quantization_in(tensor.name, fields_of(tensor.name, tensor.doc_string))
        return tensors


def write_archive(model: onnx.ModelProto, weights: Mapping[str, Array], path: PathLike) -> None:
    for node in model.graph.node:
        if node.op_type == "ScatterND" and [each.s for each in node.attribute] == [b"add"]:
            # Glow's loader would ignore the reduction.
            node.op_type = "ScatterData"
            node.attribute[0].CopyFrom(onnx.helper.make_attribute("cumulative", 1))
    with writing(path) as stream, zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("main/weights", f"{len(weights)}\n")
        for number, (name, array) in enumerate(weights.items()):
            archive.writestr(
                f"main/weight_{number}",
                onnx.numpy_helper.from_array(array, name).SerializeToString(),
            )
        archive.writestr("main/model", model.SerializeToString())


def write_inputs(tensors: Mapping[str, Array], path: PathLike) -> None:
    protos = [onnx.numpy_helper.from_array(array, name) for name, array in tensors.items()]
    with writing(path) as stream:
        stream.write(onnx.GraphProto(initializer=protos).SerializeToString())
