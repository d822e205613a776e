"""`descant bench`."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import median

import click
import numpy as np

from descant.api.compiling import compile, configured
from descant.api.examples import with_made_up
from descant.api.model import Model, without_fixed_inputs
from descant.api.saving import save
from descant.backends.timing import Span, run_timed
from descant.support import progress
from descant.support.arrays import Array, kind_of, widen
from descant.support.errors import warn
from descant.support.trace import Trace
from descant.tools import paths
from descant.tools.options import (
    backend_options,
    inputs_option,
    load_with_inputs,
    model_argument,
    optimize_option,
    target_option,
)

_TURNS = 10
_TIMED_RUNS = 5


@click.command("bench")
@model_argument
@inputs_option("The model's inputs. Floats that are left out are random, and integers are 1.")
@backend_options("cpu")
@target_option
@optimize_option
@click.option(
    "--seconds", type=click.FloatRange(0, 3600), default=1.0, help="For each contender; 1."
)
@click.option(
    "--layers",
    type=click.IntRange(min=0),
    default=12,
    help="How many of the slowest layers to list; 12 by default.",
)
@click.option(
    "--trace",
    type=paths.OUTPUT,
    metavar="OUT.json",
    help="Write the layers of one run as a Chrome trace.",
)
@click.option("--peer/--no-peer", default=True, help="Time onnxruntime too, if it is installed.")
def command(
    load: Callable[..., Model],
    inputs: tuple[str, ...],
    backend: str,
    threads: int,
    target: str | None,
    optimize: int,
    seconds: float,
    layers: int,
    trace: str | None,
    peer: bool,
) -> None:
    """Time MODEL, as a whole and by layer.

    `descant bench recsys` times a recommendation system, with options of its own.

    \b
    Example:
      descant bench resnet18.onnx --shape image=1x3x224x224 --trace trace.json
    """
    model, given = load_with_inputs(load, inputs)
    given = with_made_up(model, given, np.random.default_rng(0), "fiub")
    keeps_flow = configured(backend).runs_any_model
    concrete = model.sized_for(given) if keeps_flow else model.specialize(given)
    start = time.perf_counter()
    run = compile(concrete, backend, threads, optimize=optimize, target=target)
    click.echo(f"{run.summary}; compiled in {time.perf_counter() - start:.2f} s")
    results = run(without_fixed_inputs(concrete, given))
    compiled = run.compiled_for({})
    arrays = compiled.bind(given)
    feed = {
        port.name: x
        for port, x in zip(concrete.inputs, arrays, strict=True)
        if port.name in given and not port.quantized
    }
    feed = {name: feed.get(name, np.asarray(x)) for name, x in given.items()}
    own = without_fixed_inputs(concrete, feed)
    contenders: dict[str, Callable[[], object]] = {backend: lambda: run(own)}
    if peer and (theirs := _onnxruntime(concrete, feed, threads, results)) is not None:
        contenders["onnxruntime"] = theirs
    times = _take_turns(contenders, seconds)
    for name, taken in times.items():
        ratio = (
            ""
            if name == backend
            else f"; {backend} is {min(taken) / min(times[backend]):.2f} times as fast"
        )
        best, usual = min(taken) * 1e3, median(taken) * 1e3
        click.echo(f"{name:12} {best:.4g} ms at best, {usual:.4g} ms median{ratio}")
    runs = [run_timed(compiled.kernel, arrays)[1] for _ in range(_TIMED_RUNS)]
    _show_layers(runs, layers)
    if trace is not None:
        record = Trace(str(model.source))
        for span in runs[-1]:
            record.add(
                span.name, "operator", backend, span.start, span.end, operators=span.operators
            )
        record.save(trace)


@progress.working("Timing")
def _take_turns(
    contenders: Mapping[str, Callable[[], object]], seconds: float
) -> dict[str, list[float]]:
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(_TURNS):
        for name, contender in contenders.items():
            now = time.perf_counter()
            end = now + seconds / _TURNS
            while not times[name] or now < end:
                contender()
                times[name].append(time.perf_counter() - now)
                now = time.perf_counter()
    return times


def _show_layers(runs: Sequence[Sequence[Span]], most: int) -> None:
    layers: dict[str, tuple[float, set[str]]] = {}
    for spans in zip(*runs, strict=True):
        taken, operators = layers.get(spans[0].name, (0, set[str]()))
        least = min(span.end - span.start for span in spans)
        layers[spans[0].name] = taken + least, operators.union(spans[0].operators.split("+"))
    total = sum(taken for taken, _ in layers.values())
    for name, (taken, operators) in sorted(layers.items(), key=lambda each: -each[1][0])[:most]:
        kinds = f"  ({', '.join(sorted(operators))})" if any(operators) else ""
        click.echo(f"{taken * 1e3:10.3f} ms {taken / total:6.1%}  {name}{kinds}")


def _onnxruntime(
    model: Model, feed: Mapping[str, Array], threads: int, ours: Mapping[str, Array]
) -> Callable[[], object] | None:
    """A call of the same model in onnxruntime, whose results are compared with ours."""
    try:
        import onnxruntime
    except ImportError:
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    try:
        with tempfile.TemporaryDirectory() as folder:
            if (path := Path(model.source or "")).suffix.lower() != ".onnx":
                save(model, path := Path(folder) / "model.onnx")
            session = onnxruntime.InferenceSession(path, options)
        theirs = session.run(None, dict(feed))
    except Exception as error:
        warn(f"onnxruntime is left out: {str(error).splitlines()[0][:200]}")
        return None
    for (name, x), y in zip(ours.items(), theirs, strict=False):
        if isinstance(y, np.ndarray) and x.shape == y.shape and kind_of(x.dtype) == "f" and x.size:
            with np.errstate(all="ignore"):
                gap, largest = np.abs(widen(x) - y).max(), np.abs(y).max()
            if gap > 1e-3 * largest:
                warn(f"{name!r} differs from onnxruntime's by {gap:.3g}, of at most {largest:.3g}")
    return lambda: session.run(None, dict(feed))
