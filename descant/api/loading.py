"""`descant.load`."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import ModuleOp

from descant.api.model import Model
from descant.frontends.roles import assign_roles
from descant.support.arrays import Shape, show_shape
from descant.support.errors import DescantError, blaming
from descant.support.files import PathLike, reading

if TYPE_CHECKING:
    import onnx


def load(
    source: PathLike | onnx.ModelProto,
    shapes: Mapping[str, Sequence[int]] | None = None,
    *,
    state: Sequence[str] = (),
    param: Sequence[str] = (),
    guess_state: bool = True,
) -> Model:
    """Read a model from an `.onnx`, `.mlir` or TABLA `.json` file, or from an ONNX message.

    `shapes` gives the shapes of inputs whose sizes are symbolic. `state` and `param` name the
    inputs or weights that have those roles; a state may be `"NAME=OUTPUT"`, to name its update.
    Unless `guess_state` is false, an ONNX output `input - step` is taken to update that input.
    """
    path = os.fspath(source) if isinstance(source, str | os.PathLike) else None
    sizes = {name: tuple(map(int, shape)) for name, shape in (shapes or {}).items()}
    state, param = ([names] if isinstance(names, str) else names for names in (state, param))
    with blaming(path):
        is_onnx = path is None or Path(path).suffix.lower() == ".onnx"
        module = _import_onnx(source, sizes) if is_onnx else _read(Path(path or ""))
        if is_onnx or state or param:
            assign_roles(module, guess=is_onnx and guess_state, state=state, param=param)
        model = Model(module, path)
        _check_shapes(model, sizes)
        return model


def _import_onnx(source: PathLike | onnx.ModelProto, shapes: Mapping[str, Shape]) -> ModuleOp:
    import onnx

    from descant.frontends.onnx.importer import import_model
    from descant.frontends.onnx.protos import read_model

    if isinstance(source, str | os.PathLike):
        return import_model(read_model(source), shapes)
    if not isinstance(source, onnx.ModelProto):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise DescantError(f"a model is a path or an onnx.ModelProto, not {type(source).__name__}")
    return import_model(source, shapes)


def _read(path: Path) -> ModuleOp:
    match path.suffix.lower():
        case ".mlir":
            from descant.dialects.core.text import read_ir

            return read_ir(path)
        case ".json":
            from descant.backends.tabla.json_reader import read_json

            return read_json(path)
        case _:
            with reading(path):
                raise DescantError("a model's name must end in .onnx, .mlir or .json")


def _check_shapes(model: Model, shapes: Mapping[str, Shape]) -> None:
    actual = {port.name: port.shape for port in model.inputs}
    for name, shape in shapes.items():
        if actual.get(name) != shape:
            raise DescantError(f"the model has no input {name!r} of shape {show_shape(shape)}")
