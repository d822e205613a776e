"""`descant compile`."""

from collections import Counter
from collections.abc import Callable

import click

from descant.api.model import Model
from descant.api.saving import write_artefact, write_model
from descant.backends.tabla.graph.json_writer import DIALECTS, JsonDialect
from descant.backends.tabla.graph.table import FIRST_ID, NodeTable
from descant.passes.pipelines import Stage
from descant.support.errors import counted
from descant.support.tensor_files import read_tensors
from descant.tools import paths
from descant.tools.options import (
    BACKEND_HELP,
    divider_option,
    inputs_option,
    max_nodes_option,
    model_argument,
    optimize_option,
    stage_option,
)
from descant.tools.training_options import LOSS_CHOICE, Training, training_options


@click.command("compile")
@model_argument
@click.option(
    "-o",
    "--output",
    type=paths.NEW_MODEL,
    required=True,
    metavar="OUT",
    help="A .json, .mlir, .onnx or .srdfg file, or what the back end writes.",
)
@click.option("--backend", metavar="NAME", help=f"Have it write OUT. {BACKEND_HELP}")
@stage_option
@click.option("--train", "loss", type=LOSS_CHOICE, help="Write one step of training on this loss.")
@training_options
@inputs_option("Embed these example values, and the value of every node.")
@click.option(
    "--dialect",
    type=click.Choice(DIALECTS),
    default="current",
    help="The JSON dialect: VeriGOOD's (the default), or that of the first TABLA compiler.",
)
@max_nodes_option
@optimize_option
@divider_option
def command(
    load: Callable[..., Model],
    output: str,
    backend: str | None,
    stage: Stage | None,
    loss: str | None,
    training: Training,
    inputs: tuple[str, ...],
    dialect: JsonDialect,
    max_nodes: int,
    optimize: int,
    divider: bool,
) -> None:
    """Write MODEL as a TABLA graph (.json), as IR (.mlir), as .onnx or as .srdfg.

    MODEL is .onnx, .mlir, .json, .srdfg, or a .py program, which is run.

    \b
    Example:
      descant compile linear.onnx -o linear.json
      descant compile model.onnx --backend tabla,cpu -o parts
      descant compile program.py --size m=784 -O2 -o program.json
      descant compile forward.onnx --train regression -O2 -o step.json
    """
    if backend is not None and stage is not None:
        raise click.UsageError("a back end has a pipeline of its own, so it takes no --stage")
    values = read_tensors(inputs) if inputs else None
    model = load(examples=values, max_nodes=max_nodes)
    if loss is not None:
        from descant.api.differentiating import differentiate

        model = differentiate(
            model,
            loss,
            training.optimizer,
            wrt=training.wrt,
            freeze=training.freeze,
            output=training.output,
        )
    elif training.is_given:
        raise click.UsageError("the options of training need --train LOSS")
    if backend is not None:
        options = {"max_nodes": max_nodes, "optimize": optimize, "divider": divider}
        click.echo(
            f"{output}: {write_artefact(model, output, backend, values, dialect, **options)}"
        )
        return
    written = write_model(model, output, stage, values, dialect, max_nodes, optimize, divider)
    summary = _table_summary(written) if isinstance(written, NodeTable) else _ir_summary(written)
    click.echo(f"{output}: {summary}")


def _columns(counts: Counter[str]) -> str:
    width = max(map(len, counts), default=0)
    digits = len(f"{max(counts.values(), default=0):,}")
    return "".join(f"\n  {name:{width}}  {count:{digits},}" for name, count in counts.most_common())


def _table_summary(table: NodeTable) -> str:
    counts = table.operator_counts()
    counts["leaves"] = len(table) - FIRST_ID - counts.total()
    updates = "".join(
        f"\n  {port.name} updates {port.updates}" for port in table.results if port.updates
    )
    return f"{len(table):,} nodes, depth {table.depth()}{_columns(counts)}{updates}"


def _ir_summary(model: Model) -> str:
    counts = Counter(
        op.name for op in model.module.walk() if op.dialect_name() not in ("builtin", "func")
    )
    return f"{counted(counts.total(), 'op')}{_columns(counts)}"
