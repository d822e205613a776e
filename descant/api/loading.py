"""`descant.load`."""

from __future__ import annotations

import operator
import os
from collections.abc import Mapping, Sequence
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING, Any

from xdsl.dialects.builtin import ModuleOp

from descant.api.model import Model
from descant.dialects.tabla.limits import MAX_NODES
from descant.frontends.roles import assign_roles
from descant.ir.binding import bind_shapes, has_open_sizes
from descant.passes.pipelines import after_passes
from descant.passes.pipelines.steps import named
from descant.support import progress
from descant.support.arguments import explains_arguments
from descant.support.arrays import Array, Shape, show_shape
from descant.support.errors import DescantError, blaming
from descant.support.files import PathLike, at_home, reading, within_resources
from descant.support.memory import collector_paused

if TYPE_CHECKING:
    import onnx

    from descant.frontends.dsl.node import Node

_SUFFIXES = (".onnx", ".zip", ".mlir", ".json", ".srdfg", ".py")


@explains_arguments
def load(
    source: PathLike | bytes | onnx.ModelProto | Node,
    shapes: Mapping[str, Sequence[int]] | None = None,
    *,
    sizes: Mapping[str, float] | None = None,
    state: Sequence[str] = (),
    param: Sequence[str] = (),
    guess_state: bool = True,
    max_nodes: int = MAX_NODES,
    dropout: bool = False,
) -> Model:
    """Make a model of an ONNX message or its bytes, a `descant.dsl` graph, or a file.

    The file is `.onnx`, `.mlir`, TABLA `.json`, `.srdfg`, Glow's `.zip`, or a `.py` program,
    which is run.
    `shapes` gives the shapes of inputs whose sizes are symbolic, and `sizes` binds the parameters
    of a program. `state` and `param` name the inputs or weights that have those roles; a state may
    be `"NAME=OUTPUT"`, to name its update. Unless `guess_state` is false, an ONNX output
    `input - step` is taken to update that input. `max_nodes` limits a TABLA graph. With
    `dropout`, each Dropout node of an ONNX model drops, as in training.
    """
    return load_for(source, None, shapes, sizes, state, param, guess_state, max_nodes, dropout)


def load_for(
    source: PathLike | bytes | onnx.ModelProto | Node,
    examples: Mapping[str, Array] | None,
    shapes: Mapping[str, Sequence[int]] | None,
    sizes: Mapping[str, float] | None,
    state: Sequence[str],
    param: Sequence[str],
    guess_state: bool,
    max_nodes: int = MAX_NODES,
    dropout: bool = False,
) -> Model:
    """Load a model. A program takes the sizes that are still open from example inputs."""
    if isinstance(source, str | os.PathLike):
        source = at_home(source)
    source = bytes(source) if isinstance(source, bytearray | memoryview) else source
    path = source if isinstance(source, str) else None
    try:
        known = {name: tuple(map(operator.index, shape)) for name, shape in (shapes or {}).items()}
    except (TypeError, AttributeError):
        raise DescantError('shapes must be like {"x": (8, 784)}') from None
    if not isinstance(max_nodes, Integral) or max_nodes < 1:
        raise DescantError(f"max_nodes must be a positive integer, not {max_nodes!r}")
    state, param = ([names] if isinstance(names, str) else names or () for names in (state, param))
    with blaming(path), within_resources(), progress.working("Loading"), collector_paused():
        kind = _kind_of(source)
        if sizes and kind not in (".py", ".srdfg"):
            raise DescantError("sizes are for programs in index notation; give shapes instead")
        given: Any = Path(path) if path else source
        finish = partial(
            assign_roles, guess=kind == ".onnx" and guess_state, state=state, param=param
        )
        if kind == ".onnx":
            from descant.api.onnx_models import load_onnx

            return load_onnx(given, known, finish, dropout)
        if dropout:
            raise DescantError("only the Dropout nodes of an ONNX model can be made to drop")
        implied = {name: array.shape for name, array in (examples or {}).items()}
        module = _read(kind, given, implied | known, sizes or {}, max_nodes)
        if state or param:
            finish(module)
        model = Model(module, path)
        if known and has_open_sizes(module):
            model = _with_shapes(model, known)
        _check_shapes(model, known)
        return model


def _kind_of(source: object) -> str:
    """The suffix of the source, or of the file that it would come from."""
    if isinstance(source, str | os.PathLike):
        if (suffix := Path(source).suffix.lower()) not in _SUFFIXES:
            with reading(source, most_bytes=None):
                if suffix in (".so", ".o", ".weights"):
                    raise DescantError(
                        "a bundle is machine code, and is never loaded as a model; "
                        "if you trust it, run it with descant.bundle.load"
                    )
                raise DescantError(f"a model's name must end in one of {', '.join(_SUFFIXES)}")
        return ".onnx" if suffix == ".zip" else suffix
    if isinstance(source, bytes) or type(source).__name__ == "ModelProto":
        return ".onnx"
    if any(base.__module__ == "torch.nn.modules.module" for base in type(source).__mro__):
        raise DescantError(
            "a PyTorch module must be exported first, for an example of its input:\n"
            '  torch.onnx.export(module.eval(), (example,), "model.onnx")\n'
            '  model = descant.load("model.onnx")'
        )
    from descant.frontends.dsl.node import Node

    if not isinstance(source, Node):
        given = type(source).__name__
        raise DescantError(
            f"a model is a path, an onnx.ModelProto, its bytes or a graph, not {given}"
        )
    return ".py"


def _read(
    kind: str, source: Any, shapes: Mapping[str, Shape], sizes: Mapping[str, float], max_nodes: int
) -> ModuleOp:
    if kind == ".mlir":
        from descant.api.ir_files import read_mlir

        return read_mlir(source)
    if kind == ".json":
        from descant.backends.tabla.graph.json_reader import read_json

        return read_json(source, max_nodes)
    from descant.api.programs import program_module, read_program

    graph = read_program(source) if isinstance(source, Path) else source
    return program_module(graph, sizes, shapes)


def _with_shapes(model: Model, shapes: Mapping[str, Shape]) -> Model:
    """The sizes of these inputs hold for the others too."""
    ports = (port for port in model.inputs if port.name in shapes)
    described = ((f"the input {port.name!r}", port.shape, shapes[port.name]) for port in ports)
    bind_shapes(described, binding := dict[str, int]())
    sizes = named("specialize-shapes", sizes=tuple(f"{name}={n}" for name, n in binding.items()))
    return model.with_module(after_passes(model.module, sizes))


def _check_shapes(model: Model, shapes: Mapping[str, Shape]) -> None:
    actual = {port.name: port.shape for port in model.inputs}
    for name, shape in shapes.items():
        if actual.get(name) != shape:
            raise DescantError(f"the model has no input {name!r} of shape {show_shape(shape)}")
