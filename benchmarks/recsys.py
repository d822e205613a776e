"""The recommendation system through the host on `cpu`, beside onnxruntime and PyTorch.

Each bag has exactly 100 rows, so that ONNX can say Gather and ReduceSum. The indices are random,
and differ from one call to the next. The int8 peers quantize dynamically.
"""

import itertools
import logging
import tempfile
import warnings
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import onnx
from measure import best_times, report, report_at_least, session_for
from onnxruntime.quantization import quantize_dynamic

import descant
from descant.ir.signature import main_function
from descant.models import RecSys
from descant.passes.autodiff.weights import named_tensors
from descant.runtime import Host

Arrays = dict[str, np.ndarray]
TABLES, BAG, ROTATION = 10, 100, 16
TARGETS = {(False, 8): 2.0, (False, 256): 1.3, (True, 8): 2.5, (True, 256): 2.0}


def as_onnx(weights: Arrays, batch: int, path: Path) -> Path:
    def mlp(name: str, x: str) -> str:
        layers = [f"{name}{n}" for n in range(5)]
        return " ".join(
            f"{y}p = MatMul({x}, {y}_weight) {y}s = Add({y}p, {y}_bias) {y} = Relu({y}s)"
            for x, y in itertools.pairwise([x, *layers])
        )

    bags = " ".join(
        f"r{n} = Gather(data{n}, indices{n}) e{n} = ReduceSum<keepdims=0>(r{n}, one)"
        for n in range(TABLES)
    )
    indices = ", ".join(f"int64[{batch},{BAG}] indices{n}" for n in range(TABLES))
    model = onnx.parser.parse_model(f"""<ir_version: 10, opset_import: ["": 18]>
        recsys (float[{batch},800] denseData, {indices}) => (float[{batch},1] top4)
        <int64[1] one = {{1}}, int64[3] stacked = {{0, -1, 64}}> {{
        {mlp("bottom", "denseData")} {bags}
        all = Concat<axis=1>({", ".join(f"e{n}" for n in range(TABLES))}, bottom4)
        z = Reshape(all, stacked)  zt = Transpose<perm=[0,2,1]>(z)  pairs = MatMul(z, zt)
        flat = Flatten(pairs)  features = Concat<axis=1>(flat, bottom4)
        {mlp("top", "features")} }}""")
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(x, name.replace(".", "_")) for name, x in weights.items()
    )
    onnx.save(model, path)
    return path


def in_pytorch(weights: Arrays, batch: int, is_int8: bool) -> Callable[[Arrays], np.ndarray]:
    import torch

    torch.set_num_threads(1)
    w = {name: torch.tensor(x) for name, x in weights.items()}
    offsets, quantized = torch.arange(batch) * BAG, torch.ops.quantized

    def layer(name: str) -> Callable[[torch.Tensor], torch.Tensor]:
        matrix, bias = w[f"{name}.weight"].T.contiguous(), w[f"{name}.bias"]
        if is_int8:
            codes = torch.quantize_per_tensor(
                matrix, float(matrix.abs().max()) / 127, 0, torch.qint8
            )
            packed = quantized.linear_prepack(codes, bias)
            return lambda x: quantized.linear_relu_dynamic(x, packed, True)
        packed = torch.ops.mkldnn._reorder_linear_weight(matrix, batch)
        return lambda x: torch.ops.mkldnn._linear_pointwise(x, packed, bias, "relu", [], "")

    bottom, top = ([layer(f"{name}{n}") for n in range(5)] for name in ("bottom", "top"))
    tables = [w[f"data{n}"] for n in range(TABLES)]
    tables = [*map(quantized.embedding_bag_byte_prepack, tables)] if is_int8 else tables

    def bag(table: torch.Tensor, rows: torch.Tensor) -> torch.Tensor:
        if is_int8:
            return quantized.embedding_bag_byte_rowwise_offsets(table, rows, offsets)
        return torch.nn.functional.embedding_bag(rows, table, offsets, mode="sum")

    @torch.inference_mode()
    def run(inputs: Arrays) -> np.ndarray:
        x = torch.from_numpy(inputs["denseData"])
        for each in bottom:
            x = each(x)
        sums = [
            bag(table, torch.from_numpy(inputs[f"indices{n}"])) for n, table in enumerate(tables)
        ]
        z = torch.stack([*sums, x], 1)
        x = torch.cat([(z @ z.mT).flatten(1), x], 1)
        for each in top:
            x = each(x)
        return x.numpy()

    return run


def rotating(feeds: list[Arrays], run: Callable[[Arrays], object]) -> Callable[[], object]:
    endless = itertools.cycle(feeds)
    return lambda: run(next(endless))


def measure(is_int8: bool, batch: int, folder: Path) -> None:
    plain = RecSys(batch=batch, lengths=(BAG, BAG + 1))
    exact = plain.model()
    model = (
        RecSys(batch=batch, lengths=plain.lengths, fused_tables=True, quantized_mlps=True).model()
        if is_int8
        else exact
    )
    weights = {
        p.name: p.default
        for p in named_tensors(main_function(exact.module)).values()
        if p.default is not None
    }
    random = np.random.default_rng(0)
    feeds = [
        plain.inputs()
        | {
            f"indices{n}": random.integers(0, rows, batch * BAG)
            for n, rows in enumerate(plain.table_sizes)
        }
        for _ in range(ROTATION)
    ]
    square = [{k: x.reshape(batch, -1) for k, x in feed.items() if k[:2] != "SL"} for feed in feeds]
    path = as_onnx(weights, batch, folder / "float.onnx")
    if is_int8:
        quantize_dynamic(path, path := folder / "int8.onnx")
    session, direct = session_for(path), descant.compile(model, "cpu")
    with Host() as host:
        host.add("recsys", model)
        contenders = {
            "host": (feeds, lambda feed: host.run("recsys", feed).result()["save"]),
            "direct": (feeds, lambda feed: direct(feed)["save"]),
            "onnxruntime": (square, lambda feed: session.run(None, feed)[0]),
        }
        if find_spec("torch"):
            contenders["PyTorch"] = feeds, in_pytorch(weights, batch, is_int8)
        expected = descant.compile(exact)(feeds[0])["save"]
        for name, (own, run) in contenders.items():
            gap = np.abs(run(own[0]) - expected).max()
            if not is_int8 or name in ("host", "direct"):
                assert gap < (0.02 if is_int8 else 1e-5), name
            elif gap > 0.02:
                print(
                    f"  {name} is off by {gap:.2f}, where the scores spread by {expected.std():.2f}"
                )
        turns = itertools.starmap(rotating, contenders.values())
        times = dict(
            zip(
                contenders,
                best_times(30, *turns, calls=ROTATION if batch < 100 else 3),
                strict=True,
            )
        )
    what = f"{'int8' if is_int8 else 'float32'}, batch {batch}"
    detail = ", ".join(f"{name} {seconds * 1e3:.3f} ms" for name, seconds in times.items())
    report_at_least(
        f"{what}, times as fast as onnxruntime",
        times["onnxruntime"] / times["host"],
        TARGETS[is_int8, batch],
        detail,
    )
    if (is_int8, batch) == (False, 8):
        report("  the host / a direct call", times["host"] / times["direct"], 1.15, what)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    for case in TARGETS:
        with tempfile.TemporaryDirectory() as scratch:
            measure(*case, Path(scratch))
