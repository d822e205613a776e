"""`descant compile`."""

from collections import Counter
from collections.abc import Callable

import click

from descant.api.model import Model
from descant.api.plug_ins import resolve
from descant.api.saving import write_artefact, write_model
from descant.backends.tabla.graph.json_writer import DIALECTS, JsonDialect
from descant.backends.tabla.graph.table import FIRST_ID, NodeTable
from descant.passes.pipelines import Stage
from descant.support.errors import counted
from descant.tools import paths
from descant.tools.options import (
    BACKEND_HELP,
    divider_option,
    inputs_option,
    lanes_option,
    load_with_inputs,
    max_nodes_option,
    model_argument,
    opset_option,
    optimize_option,
    stage_option,
    target_option,
    with_lanes,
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
@lanes_option
@target_option
@stage_option
@click.option("--train", "loss", type=LOSS_CHOICE, help="Write one step of training on this loss.")
@training_options
@inputs_option("Example values to embed with every node's; for fpga, the data for its formats.")
@click.option(
    "--epochs",
    type=click.IntRange(min=1),
    default=1,
    help="For fpga: choose formats for this many epochs.",
)
@click.option(
    "--dialect",
    type=click.Choice(DIALECTS),
    default="current",
    help="The JSON dialect: VeriGOOD's (the default), or that of the first TABLA compiler.",
)
@max_nodes_option
@optimize_option
@divider_option
@opset_option
def command(
    load: Callable[..., Model],
    output: str,
    backend: str | None,
    lanes: int | None,
    target: str | None,
    stage: Stage | None,
    loss: str | None,
    training: Training,
    inputs: tuple[str, ...],
    epochs: int,
    dialect: JsonDialect,
    max_nodes: int,
    optimize: int,
    divider: bool,
    opset: int | None,
) -> None:
    """Write MODEL as a TABLA graph (.json), as IR (.mlir), as .onnx or as .srdfg.

    MODEL is .onnx, .mlir, .json, .srdfg, or a .py program, which is run.

    \b
    Example:
      descant compile linear.onnx -o linear.json
      descant compile model.onnx --backend tabla,cpu -o parts
      descant compile model.onnx --backend fpga --lanes 64 --inputs data.npz -o accelerator
      descant compile model.onnx --backend cpu -o model.so
      descant compile model.onnx --stage linalg -o model.mlir
      descant compile program.py --size m=784 -O2 -o program.json
      descant compile forward.onnx --train regression -O2 -o step.json
    """
    if backend is not None and (stage, opset) != (None, None):
        raise click.UsageError(
            "a back end has a pipeline of its own, so it takes no --stage or --opset"
        )
    if backend is None and target is not None:
        raise click.UsageError("--target is for --backend cpu")
    model, given = load_with_inputs(load, inputs, max_nodes=max_nodes)
    values = given if inputs else None
    chosen = None if backend is None else resolve(with_lanes(backend, lanes))
    if (chosen is None or chosen.fixed_point is None) and (epochs > 1 or (lanes and not chosen)):
        raise click.UsageError("--lanes and --epochs are for --backend fpga")
    if loss is None and training.is_given:
        raise click.UsageError("the options of training need --train LOSS")
    if chosen is not None and chosen.fixed_point is not None and values is not None:
        from descant.api.training.train import fixed_for

        recipe = None if loss is None else training.recipe(loss)
        model, values = fixed_for(chosen, model, values, recipe, epochs), None
        click.echo(model.report or "", nl=model.report is not None)
    elif loss is not None:
        from descant.api.differentiating import differentiate

        model = differentiate(
            model,
            loss,
            training.optimizer,
            wrt=training.wrt,
            freeze=training.freeze,
            output=training.output,
        )
    if chosen is not None:
        options = {
            "max_nodes": max_nodes,
            "optimize": optimize,
            "divider": divider,
            "target": target,
        }
        click.echo(f"{output}: {write_artefact(model, output, chosen, values, dialect, **options)}")
        return
    written = write_model(
        model, output, stage, values, dialect, max_nodes, optimize, divider, opset
    )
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
