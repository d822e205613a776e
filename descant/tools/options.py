"""Arguments that several commands share."""

from collections.abc import Callable, Sequence
from functools import partial, wraps
from typing import TYPE_CHECKING, Any

import click

from descant.api.input_files import BatchFiles, InputFiles
from descant.api.loading import load_for
from descant.api.model import Model
from descant.dialects.cpu.targets import TARGETS
from descant.dialects.tabla.limits import MAX_NODES
from descant.passes.pipelines import STAGES
from descant.support.arrays import Array
from descant.tools import paths
from descant.tools.bindings import parse_shapes, parse_sizes

if TYPE_CHECKING:
    from descant.api.plug_ins import BackendLike


def model_argument(command: Callable[..., None]) -> Callable[..., None]:
    """Take MODEL and the options that say how to read it, and pass on a function that loads it."""

    @click.argument("source", type=paths.MODEL, metavar="MODEL")
    @click.option(
        "--shape",
        "shapes",
        multiple=True,
        metavar="NAME=8x784",
        callback=lambda _context, _option, given: parse_shapes(given),
        help="The shape of an input whose sizes are symbolic.",
    )
    @click.option(
        "--size",
        "sizes",
        multiple=True,
        metavar="NAME=784",
        callback=lambda _context, _option, given: parse_sizes(given),
        help="The value of a parameter of a .py or .srdfg program.",
    )
    @click.option(
        "--state",
        multiple=True,
        metavar="NAME[=OUTPUT]",
        help="Treat an input or weight as a state, and OUTPUT as its new value.",
    )
    @click.option(
        "--param", multiple=True, metavar="NAME", help="Treat an input or weight as a parameter."
    )
    @click.option(
        "--guess-state/--no-guess-state",
        default=True,
        help="Take an ONNX output `input - step` as the update of that input (the default).",
    )
    @wraps(command)
    def with_model(source: str, **options: Any) -> None:
        reading = {
            key: options.pop(key) for key in ("shapes", "sizes", "state", "param", "guess_state")
        }
        command(partial(load_for, source, **reading), **options)

    return with_model


def inputs_option(help: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    formats = (
        "FILE is .npz, .safetensors, .npy, .pb, .csv or a folder of .pb files. NAME=FILE names its "
        "tensor. Repeat the option for several."
    )
    return click.option(
        "--inputs", type=paths.TENSORS, multiple=True, metavar="FILE", help=f"{help} {formats}"
    )


def batches_option(command: Callable[..., None]) -> Callable[..., None]:
    """`--inputs FILE...`, so that a shell's `*.npz` works."""

    @inputs_option("Sample data; each file is a batch, and more files may follow the first.")
    @click.argument("more", type=paths.TENSORS, nargs=-1, metavar="")
    @wraps(command)
    def with_batches(
        *load: Any, inputs: tuple[str, ...], more: tuple[str, ...], **rest: Any
    ) -> None:
        command(*load, batches=BatchFiles([*inputs, *more]), **rest)

    return with_batches


BACKEND_HELP = (
    "It is interpreter, cpu, tabla, fpga, a plug-in, an onnx.backend module or a .py file. With "
    "several, as in tabla,cpu, each op goes to the first that supports it."
)


def backend_options(default: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    backend = click.option(
        "--backend",
        metavar="NAME",
        default=default,
        help=f"{default} by default. {BACKEND_HELP}",
    )
    threads = click.option("--threads", type=click.IntRange(min=1), default=1, help="1 by default.")
    return lambda command: backend(threads(command))


target_option = click.option(
    "--target",
    type=click.Choice([*TARGETS]),
    help="For cpu; by default the best that the host has.",
)

divider_option = click.option(
    "--divider", is_flag=True, help="The machine has a divider, which a quantized graph may use."
)

opset_option = click.option(
    "--opset",
    type=int,
    metavar="N",
    help="For .onnx: the opset; by default the oldest that will do.",
)

stage_option = click.option(
    "--stage", type=click.Choice(STAGES), help="Lower the IR to this dialect first."
)

optimize_option = click.option(
    "-O",
    "optimize",
    type=click.IntRange(0, 2),
    default=1,
    metavar="LEVEL",
    help="0 keeps the program as written, 1 (the default) drops needless work, and 2 also "
    "regroups sums and products, which may round differently.",
)

max_nodes_option = click.option(
    "--max-nodes",
    type=click.IntRange(min=1),
    default=MAX_NODES,
    metavar="N",
    help=f"Refuse a TABLA graph of more nodes than this (default: {MAX_NODES:,}).",
)


lanes_option = click.option(
    "--lanes", type=click.IntRange(min=2), help="For fpga: its multipliers, a power of two; 16."
)


def with_lanes(backend: str, lanes: int | None) -> "BackendLike":
    if lanes is None:
        return backend
    from descant.api.plug_ins import has_option, resolve

    if not has_option(chosen := resolve(backend, lanes=lanes), "lanes"):
        raise click.UsageError(f"the back end {backend!r} has no lanes")
    return chosen


def load_with_inputs(
    load: Callable[..., Model], inputs: Sequence[str], **options: Any
) -> tuple[Model, dict[str, Array]]:
    files = InputFiles(inputs)
    model = load(**{"examples": files.named or None} | options)
    return model, files.for_model(model)
