"""`descant bench recsys`. Its options have the names that Glow's test gives them."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import click
import numpy as np

from descant.api.drawing import draw_function
from descant.models import recommendation_check as checking
from descant.models.recommendation import CASES, RecSys
from descant.passes.partitioning.partition import Strategy
from descant.passes.partitioning.plan import Plan
from descant.runtime import Device, Host
from descant.runtime.executors import require_ray
from descant.support.arrays import Array
from descant.support.files import writing
from descant.support.folders import make_folder
from descant.tools.console import DIFFERENCE
from descant.tools.options import backend_options

_COUNT = click.IntRange(min=1)
_TEST = "RecommendationSystemTest"


def _numbers(
    _context: click.Context, _option: click.Parameter, text: str | None
) -> tuple[int, ...] | None:
    if text is not None and not all(part.strip().isdecimal() for part in text.split(",")):
        raise click.BadParameter(f"{text!r} is not like 512,256")
    return None if text is None else tuple(map(int, text.split(",")))


def _size(flag: str, field: str, help: str) -> Callable[[Callable[..., None]], Any]:
    if isinstance(default := getattr(RecSys, field, ()), int):
        return click.option(flag, field, type=int, help=f"{help}; {default} by default.")
    return click.option(flag, field, metavar="N,N...", callback=_numbers, help=f"{help}.")


@click.command("recsys")
@click.option("--list", "lists", is_flag=True, help="Name the cases.")
@click.option(
    "--case", "names", multiple=True, metavar="NAME", help="RecSys_FP32 by default, or `all`."
)
@backend_options("cpu")
@click.option(
    "--check", is_flag=True, help="Compare with the interpreter; exit with 1 if it differs."
)
@_size("--mini-batch", "batch", "Samples in a request")
@_size("--embedding-dim", "embedding_dim", "Columns of a table")
@_size("--dense-dim", "dense_dim", "Dense features")
@_size("--num-hidden-bottom-mlp-layers", "bottom_layers", "Hidden layers")
@_size("--num-hidden-top-mlp-layers", "top_layers", "Hidden layers")
@_size("--bottom-mlp-intermediate-dims", "bottom_widths", "The widths to cycle through")
@_size("--top-mlp-intermediate-dims", "top_widths", "The widths to cycle through")
@_size("--lengths-min-max", "lengths", "The least lookups in a bag, and one past the most")
@_size("--embedding-table-sizes", "table_sizes", "Rows of each table")
@_size("--embedding-table-counts", "counts", "How many tables there are of each size")
@_size("--content-seed", "content_seed", "Starts the dense data and the indices")
@_size("--lengths-seed", "lengths_seed", "Starts the lengths")
@click.option("--widen-tails", is_flag=True, help="Under fp16, give fused tables float32 tails.")
@click.option(
    "--num-devices", type=click.IntRange(1, 1024), help="2 for a partitioned case, and else 1."
)
@click.option(
    "--device-mem-capacity", type=_COUNT, metavar="KIB", help="By default, the case's own."
)
@click.option("--partitioning-num-devices", type=_COUNT, help="Use at least this many devices.")
@click.option(
    "--strategy", type=click.Choice(get_args(Strategy)), help="By default, the case's own."
)
@click.option("--saturate-host", is_flag=True, help="Copy the model onto the idle devices.")
@click.option("--ray", is_flag=True, help="Each device is a Ray actor, locally or at $RAY_ADDRESS.")
@click.option(
    "--concurrent-count", type=_COUNT, default=1, help="Requests in a round; 1 by default."
)
@click.option("--reps", type=_COUNT, default=1, help="Rounds; 1 by default.")
@click.option(
    "--trace-dir", type=Path, metavar="DIR", help="Write a Chrome trace of each case here."
)
@click.option(
    "--dump-dir", type=Path, metavar="DIR", default=".", help="Has a folder for each case's dumps."
)
@click.option("--dump-model-inputs", is_flag=True, help="main.zip, input_0.onnx and output_0.onnx.")
@click.option("--dump-binary-results", is_flag=True, help="The output's bytes, as result.bin.")
@click.option(
    "--dump-final-graph", is_flag=True, help="Graphviz of the plan, and of each partition."
)
def command(
    lists: bool, names: tuple[str, ...], counts: Sequence[int] | None, ray: bool, **flags: Any
) -> None:
    """Time Glow's recommendation system on a host.

    \b
    Example:
      descant bench recsys --case RecSys_FP32_Partitioned --concurrent-count 8 --reps 5 --check
    """
    if lists:
        return click.echo("\n".join(CASES))
    sizes = {
        name: x
        for name in RecSys.__dataclass_fields__
        if (x := flags.get(name)) is not None and x is not False
    }
    if counts is not None:
        if len(counts) != len(sizes.get("table_sizes", ())):
            raise click.UsageError("--embedding-table-counts needs as many --embedding-table-sizes")
        sizes["table_sizes"] = (
            np.random.RandomState(0).permutation(np.repeat(sizes["table_sizes"], counts)).tolist()
        )
    chosen = {
        name: RecSys.case(name, **sizes)
        for name in (CASES if "all" in names else names or ["RecSys_FP32"])
    }
    with ExitStack() as stack:
        if ray:
            require_ray()
            from descant.runtime.ray_devices import connected_to_ray

            stack.enter_context(connected_to_ray())
        faults = [
            f"{name}: {fault}"
            for name, options in chosen.items()
            for fault in _run_case(name, options, ray, flags)
        ]
    for fault in faults:
        click.echo(fault, err=True)
    sys.exit(DIFFERENCE if faults else 0)


def _run_case(name: str, options: RecSys, ray: bool, flags: Mapping[str, Any]) -> list[str]:
    case, inputs, count = CASES[name], options.inputs(), flags["concurrent_count"]
    is_cut, capacity = case.device_mib is not None, flags["device_mem_capacity"]
    memory = capacity << 10 if capacity else (case.device_mib or 1 << 16) << 20
    # On one machine there may be more devices than processors.
    device = Device(flags["backend"], memory, flags["threads"], ray and {"num_cpus": 0})
    devices = [device] * (flags["num_devices"] or (2 if is_cut else 1))
    least = min(len(devices), 2 if is_cut and not case.is_sparse_nn else 1)
    placing = {
        "strategy": flags["strategy"] or ("sparse-nn" if case.is_sparse_nn else "balanced"),
        "min_devices": flags["partitioning_num_devices"] or least,
        "join_lookups": case.is_sparse_nn,
        "saturate": flags["saturate_host"],
    }
    with Host(devices, max_queued=count, trace=flags["trace_dir"] is not None) as host:

        def add(intermediates: bool) -> Plan:
            return host.add(
                name,
                options.model(intermediates=intermediates),
                options.tables() if options.deferred else None,
                **placing,
            )

        click.echo(f"{name}\n{(plan := add(False))}", err=True)
        times: list[float] = []
        answers: list[dict[str, Array]] = []
        for _ in range(flags["reps"]):
            start = time.perf_counter()
            answers = [each.result() for each in [host.run(name, inputs) for _ in range(count)]]
            times.append((time.perf_counter() - start) / count)
        _report(times, count, options.batch)
        if flags["trace_dir"] is not None:
            host.save_trace(make_folder(flags["trace_dir"]) / f"{name}-{_TEST}.json")
        _dump(flags["dump_dir"] / name, options, plan, answers[0], flags)
        host.remove(name)
        if not flags["check"]:
            return []
        add(True)
        answers.append(host.run(name, inputs).result())
    faults = (
        ["it was not split"] if is_cut and len(devices) > 1 and len(plan.partitions) < 2 else []
    )
    references = {"interpreter": checking.TOLERANCE}
    if is_cut:
        references[flags["backend"]] = checking.PARTITION_TOLERANCE
    for backend, tolerance in references.items():
        expected = checking.expected_of(options, backend)
        faults += [
            f"against {backend}, {x}"
            for each in answers
            for x in checking.differences(each, expected, tolerance)
        ]
    click.echo(f"{name}: {'FAILED' if faults else 'passed'}", err=True)
    return [*dict.fromkeys(faults)]


def _report(times: Sequence[float], count: int, batch: int) -> None:
    click.echo("_,benchName,concurrent-count,runtime,QPS")
    for seconds in times:
        click.echo(f"BenchResult,{_TEST},{count},{seconds:.6f},{batch / seconds:.6f}")
    middle, least = sorted(times)[len(times) // 2], min(times)
    click.echo("_,benchName,reps,concurrent-count,medianRuntime,minRuntime,medianQPS,maxQPS")
    figures = ",".join(f"{x:.6f}" for x in (middle, least, batch / middle, batch / least))
    click.echo(f"BenchSummary,{_TEST},{len(times)},{count},{figures}")


def _dump(
    folder: Path,
    options: RecSys,
    plan: Plan,
    outputs: Mapping[str, Array],
    flags: Mapping[str, Any],
) -> None:
    files: dict[str, bytes] = {}
    if flags["dump_binary_results"]:
        files["result.bin"] = outputs["save"].tobytes()
    if flags["dump_final_graph"]:
        files["plan.dot"] = plan.dot().encode()
        files |= {
            f"{each.name}.dot": draw_function(each.function).encode() for each in plan.partitions
        }
    for name, contents in files.items():
        with writing(make_folder(folder) / name) as stream:
            stream.write(contents)
        click.echo(f"wrote {folder / name}", err=True)
    if flags["dump_model_inputs"]:
        from descant.backends.onnx.exporter import to_onnx
        from descant.frontends import glow

        glow.write_archive(
            *to_onnx(replace(options, deferred=False).model().module),
            make_folder(folder) / "main.zip",
        )
        glow.write_inputs(
            {**options.inputs(), "save": np.zeros_like(outputs["save"])}, folder / "input_0.onnx"
        )
        glow.write_inputs(outputs, folder / "output_0.onnx")
        click.echo(f"wrote the model and its data to {folder}", err=True)
