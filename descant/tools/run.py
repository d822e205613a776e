"""`descant run`."""

from collections.abc import Callable

import click

from descant.api.compiling import compile
from descant.api.model import Model
from descant.backends.executable import Executable
from descant.backends.partitioned import PartitionedKernel
from descant.passes.pipelines import Stage
from descant.support import progress
from descant.support.tensor_files import write_tensors
from descant.tools import paths
from descant.tools.console import show_arrays
from descant.tools.options import (
    backend_options,
    divider_option,
    inputs_option,
    load_with_inputs,
    max_nodes_option,
    model_argument,
    optimize_option,
    stage_option,
    target_option,
)


@click.command("run")
@model_argument
@inputs_option("The model's inputs, by name.")
@click.option(
    "-o",
    "--output",
    type=paths.OUTPUT,
    metavar="OUT",
    help="Save the results as .npz or .safetensors.",
)
@backend_options("interpreter")
@target_option
@stage_option
@max_nodes_option
@optimize_option
@divider_option
def command(
    load: Callable[..., Model],
    inputs: tuple[str, ...],
    output: str | None,
    backend: str,
    threads: int,
    target: str | None,
    stage: Stage | None,
    max_nodes: int,
    optimize: int,
    divider: bool,
) -> None:
    """Run MODEL, and show or save its results.

    \b
    Example:
      descant run linear.json --inputs sample.npz -o results.npz
    """
    model, arrays = load_with_inputs(load, inputs, max_nodes=max_nodes)
    lowered = model if stage is None else model.lower(stage, optimize)
    run = compile(
        lowered,
        backend,
        threads,
        target=target,
        max_nodes=max_nodes,
        optimize=optimize,
        divider=divider,
    )
    with progress.working("Running"):
        # Each tensor of a sequence is a result of its own.
        results = Executable.__call__(run, arrays)
    if run.latest is not None and isinstance(kernel := run.latest.kernel, PartitionedKernel):
        click.echo(f"{kernel.summary}; `descant partition` says what is where, and why", err=True)
    if output is not None:
        write_tensors(output, results)
    show_arrays(results)
