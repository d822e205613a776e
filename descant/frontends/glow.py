"""Glow's model archives, and its files of inputs.

An archive is a zip of one folder: `model` has the ONNX graph, `weights` a count, and `weight_0` and
so on a tensor each. A file of inputs is a GraphProto, of which only the initialisers count.
"""

import re
import zipfile
from collections.abc import Mapping
from pathlib import Path

import onnx
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from descant.frontends.onnx.protos import parse_model
from descant.support.archives import ZIP_FAULTS, check_unpacked_size
from descant.support.arrays import Array
from descant.support.errors import DescantError, listing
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
        if own := [node.op_type for node in model.graph.node if node.op_type.startswith("Glow_")]:
            raise DescantError(
                f"it has operators of Glow's own, which are not ONNX: {listing(dict.fromkeys(own))}"
            )
        for each in (*model.graph.initializer, *model.graph.input):
            _check_plain(each.name, each.doc_string)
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


def _check_plain(name: str | bytes, description: str | bytes) -> None:
    """Glow's quantized kinds and its strides ride in a tensor's doc string."""
    # protobuf hands over as bytes what is not UTF-8.
    if isinstance(name, bytes) or isinstance(description, bytes):
        raise DescantError("it is damaged: a tensor's name or doc string is not text")
    fields = dict(re.findall(r"\$(\w+):([^$]*)", description))
    short = re.fullmatch(r"(u?i\d+\w*):[-+.\deE]+:-?\d+", description)
    kind = short[1] if short else fields.get("elemKind", "")
    if re.match(r"u?i\d", kind):
        raise DescantError(
            f"{name!r} is of Glow's quantized kind {kind}, which ONNX's operators do not take"
        )
    if "strides" in fields:
        raise DescantError(f"{name!r} has strides of its own, which are not supported")


def read_inputs(path: Path) -> list[onnx.TensorProto]:
    with reading(path) as stream:
        graph = parse(onnx.GraphProto, stream.read())
        if not (tensors := [] if graph is None else list(graph.initializer)):
            raise DescantError(
                "as inputs, an .onnx file is a GraphProto with initialisers, as Glow writes it"
            )
        for tensor in tensors:
            _check_plain(tensor.name, tensor.doc_string)
        return tensors


def write_archive(model: onnx.ModelProto, weights: Mapping[str, Array], path: PathLike) -> None:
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
