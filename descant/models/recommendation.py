"""Glow's recommendation system: two MLPs around sums over embedding tables."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import cycle, islice, pairwise
from typing import Any

import numpy as np
from xdsl.ir import Block

from descant.api.model import Model
from descant.api.quantizing import to_fp16
from descant.dialects import graph, quant
from descant.ir.builder import Builder
from descant.ir.origin import Origin, hint_name
from descant.ir.quantized import FusedRows, Uniform
from descant.ir.signature import Port, Role, Signature, make_module
from descant.ir.tensor import Tensor, concat, constant
from descant.ir.types import quantization_of, tensor_type, uniform_of
from descant.support.arrays import FLOAT32, INT32, INT64, Array, DType, Shape
from descant.support.errors import DescantError, listing

_HALF = np.dtype(np.float16)
_DENSE_RANGE, _TABLE_RANGE = 0.001, 0.1
_SAMPLES = 256
"""Made-up samples go through the MLPs as they are built, to scale them."""
_OUTPUT_MEAN, _OUTPUT_SPREAD = 0.25, 0.05
_GATHERED_WEIGHTS = 1000

_SWITCHES = {
    "Q": "fused_tables",
    "F": "quantized_mlps",
    "S": "fp16_tails",
    "A": "fp16_sums",
    "H": "fp16",
    "C": "narrow_tails",
    "W": "widen_tails",
    "L": "deferred",
    "G": "gathered_weights",
    "O": "sls_only",
}


@dataclass(frozen=True)
class Case:
    """One of the configurations of Glow's test."""

    name: str
    switches: str
    device_mib: int | None = None
    """The memory of each of two devices, if the model is partitioned."""

    @property
    def is_sparse_nn(self) -> bool:
        return self.name.endswith("SNN_Partitioning")


_PLAIN, _CUT, _HALF_SUMS = "RWQuantized_SLWS", "Partitioned_RWQuantized", "FP16AccumFP16_SLWS"
CASES = {
    f"RecSys_{case.name}": case
    for case in [
        Case("FP32", ""),
        Case("FP32_Deferred", "HWL"),
        Case(f"{_PLAIN}_FC", "QF"),
        Case(f"{_PLAIN}_FC_Deferred", "QFHWL"),
        Case(_PLAIN, "Q"),
        Case(f"{_PLAIN}_Deferred", "QHWL"),
        Case(f"{_PLAIN}_FC_FP16", "QFHC"),
        Case(f"{_PLAIN}_FP16", "QHC"),
        Case(f"{_PLAIN}_FP16_Deferred", "QHWL"),
        Case("RWQuantizedFP16_SLWS", "QS"),
        Case(f"RWQuantized{_HALF_SUMS}", "QSA"),
        Case("RWQuantizedFP16_SLWS_FP16", "QSHC"),
        Case(f"RWQuantized{_HALF_SUMS}_FP16", "QSAHC"),
        Case("FP32_Partitioned", "", 64),
        Case("FP32_Partitioned_Deferred", "HWL", 64),
        Case(f"{_CUT}_SLWS", "Q", 64),
        Case(f"{_CUT}_SLWS_Deferred", "QHWL", 64),
        Case(f"{_CUT}_SLWS_FC", "QF", 32),
        Case(f"{_CUT}_SLWS_FC_Deferred", "QFHWL", 32),
        Case(f"{_CUT}_SLWS_FP16", "QHC", 32),
        Case(f"{_CUT}_SLWS_FP16_Deferred", "QHWL", 32),
        Case(f"{_CUT}_SLWS_FC_FP16", "QFHC", 32),
        Case(f"{_CUT}FP16_SLWS", "QS", 64),
        Case(f"{_CUT}FP16_SLWS_Deferred", "QSHWL", 64),
        Case(f"{_CUT}{_HALF_SUMS}", "QSA", 32),
        Case(f"{_CUT}FP16_SLWS_FP16", "QSHC", 32),
        Case(f"{_CUT}{_HALF_SUMS}_FP16", "QSAHC", 32),
        Case(f"{_CUT}{_HALF_SUMS}_FP16_SNN_Partitioning", "QSAHC", 32),
        Case("SLS_Only", "QO"),
        Case("SLS_Only_Deferred", "QWLO"),
        Case("FP32_Gather_Weights", "G"),
    ]
}


@dataclass(frozen=True, kw_only=True)
class RecSys:
    """The model's options. `docs/guides/recsys.md` describes them."""

    batch: int = 8
    embedding_dim: int = 64
    dense_dim: int = 800
    bottom_layers: int = 3
    top_layers: int = 3
    bottom_widths: Sequence[int] = (1024,)
    top_widths: Sequence[int] = (1024,)
    table_sizes: Sequence[int] = (8000, 6000, 7000, 9000, 12000) * 2
    lengths: Sequence[int] = (90, 111)
    content_seed: int = 2001
    lengths_seed: int = 2001
    fused_tables: bool = False
    quantized_mlps: bool = False
    fp16_tails: bool = False
    fp16_sums: bool = False
    fp16: bool = False
    narrow_tails: bool = False
    widen_tails: bool = False
    deferred: bool = False
    gathered_weights: bool = False
    sls_only: bool = False

    def __post_init__(self) -> None:
        for name in (
            "batch",
            "embedding_dim",
            "dense_dim",
            "bottom_layers",
            "top_layers",
            "bottom_widths",
            "top_widths",
            "table_sizes",
        ):
            sizes = np.ravel(getattr(self, name))
            if not sizes.size or sizes.dtype.kind not in "iu" or sizes.min() < 1:
                raise DescantError(
                    f"{name} must be of positive integers, not {getattr(self, name)!r}"
                )
        if not all(0 <= seed < 1 << 32 for seed in (self.content_seed, self.lengths_seed)):
            raise DescantError("a seed must be from 0 to 2^32 - 1")
        if len(self.lengths) != 2 or not 0 <= self.lengths[0] < self.lengths[1]:
            raise DescantError(
                f"lengths is a least length and one past the greatest, not {self.lengths}"
            )
        if (self.fp16_sums and not self.fp16_tails) or (self.fp16_tails and not self.fused_tables):
            raise DescantError("fp16_sums needs fp16_tails, and that needs fused_tables")

    @staticmethod
    def case(name: str, **options: Any) -> RecSys:
        """One of Glow's configurations, such as "RecSys_FP32"."""
        if name not in CASES:
            raise DescantError(f"there is no case {name!r}; there are {listing(CASES, 3)}")
        return RecSys(**{**{_SWITCHES[letter]: True for letter in CASES[name].switches}, **options})  # pyright: ignore[reportArgumentType]

    @property
    def _sizes(self) -> Sequence[int]:
        return self.table_sizes[: 1 if self.sls_only else None]

    def _lengths(self) -> Array:
        low, high = self.lengths
        return (low + _sequence(self.batch, self.lengths_seed) % (high - low)).astype(INT32)

    def inputs(self, request: int = 0) -> dict[str, Array]:
        """Glow's data, or for a later `request` other data of the same shapes."""
        seed, lengths, made = self.content_seed + request, self._lengths(), dict[str, Array]()
        if not self.sls_only:
            steps = _sequence(self.batch * self.dense_dim, seed).reshape(self.batch, -1) % 100
            made["denseData"] = (_DENSE_RANGE * (steps - 50) / 50).astype(FLOAT32)
        numbers = _sequence(int(lengths.sum()), seed)
        for n, rows in enumerate(self._sizes):
            made |= {f"SL{n}": lengths.copy(), f"indices{n}": numbers % rows}
            if self.gathered_weights:
                made[f"weight_indices{n}"] = (numbers % (_GATHERED_WEIGHTS - 1)).astype(INT32)
        return made

    def tables(self) -> Iterator[tuple[str, Array]]:
        """Each table in float32, made when it is asked for: a loader of deferred weights."""
        for n, rows in enumerate(self._sizes):
            yield f"data{n}", _uniform(f"data{n}", (rows, self.embedding_dim), _TABLE_RANGE)

    def model(self, *, intermediates: bool = False) -> Model:
        """Its output is `save`. The intermediates are `bottom`, `embeddings` and `interaction`."""
        model = _Builder(self).build(intermediates)
        sums = [f"sls{n}" for n in range(len(self._sizes))] if self.fused_tables else []
        return to_fp16(model, skip=sums) if self.fp16 else model


def _sequence(count: int, start: int) -> Array:
    return 1921 * np.arange(count, dtype=INT64) + start


def _uniform(name: str, shape: Shape, bound: float) -> Array:
    array = np.random.default_rng([*name.encode()]).random(shape, np.float32)
    array -= 0.5
    array *= 2 * bound
    return array


def _covering(samples: Array) -> Uniform:
    """An int8 type that covers the samples' range, with headroom for unseen values."""
    low, high = 1.25 * min(float(samples.min()), 0), 1.25 * max(float(samples.max()), 1e-9)
    # Fewer digits keep the model the same wherever numpy's sums round differently.
    scale = float(f"{(high - low) / 255:.2g}")
    return Uniform.of(np.int8, scale, min(round(-low / scale) - 128, 127))


class _Builder:
    def __init__(self, options: RecSys):
        self.options, self.builder, self.block = options, Builder(), Block()
        self.ports: list[Port] = []

    def node(self, name: str, operator: str) -> None:
        self.builder.set_origin(Origin(name, operator))

    def argument(self, name: str, shape: Shape, dtype: DType, role: Role = Role.INPUT) -> Tensor:
        self.ports.append(Port(name, role, shape, dtype))
        return Tensor(
            self.builder, self.block.insert_arg(tensor_type(shape, dtype), len(self.block.args))
        )

    def weight(self, name: str, array: Array) -> Tensor:
        hint_name(value := self.builder.emit(graph.ConstantOp(array, name)), name)
        return Tensor(self.builder, value)

    def mlp(
        self, name: str, x: Tensor, samples: Array, hidden: int, widths: Sequence[int], last: int
    ) -> tuple[Tensor, Array]:
        """Each layer is scaled to pass on a signal of the size that it gets."""
        sizes = [x.shape[1], *islice(cycle(widths), hidden + 1), last]
        for n, shape in enumerate(pairwise(sizes)):
            self.node(layer := f"{name}{n}", "FullyConnected")
            w, bias = (
                _uniform(f"{layer}.weight", shape, 1),
                _uniform(f"{layer}.bias", shape[1:], 0.1),
            )
            products = samples @ w
            if name == "top" and n == hidden + 1:
                # The last relu must let the output through.
                gain = float(f"{_OUTPUT_SPREAD / (products.std() or 1):.2g}")
                bias = np.full(1, round(_OUTPUT_MEAN - gain * float(products.mean()), 2), FLOAT32)
            else:
                gain = float(f"{np.square(products).mean() ** -0.5 if products.any() else 1:.2g}")
            w *= gain
            x = self.fully_connected(layer, x, w, bias, samples).relu()
            samples = np.maximum(products * gain + bias, 0)
        return x.apply(quant.DequantizeOp) if self.options.quantized_mlps else x, samples

    def fully_connected(
        self, name: str, x: Tensor, w: Array, bias: Array, samples: Array
    ) -> Tensor:
        if not self.options.quantized_mlps:
            return x @ self.weight(f"{name}.weight", w) + self.weight(f"{name}.bias", bias)
        is_float = quantization_of(x.value) is None
        x = x.apply(quant.QuantizeOp if is_float else quant.RescaleOp, _covering(samples))

        def quantized(suffix: str, array: Array, uniform: Uniform) -> Tensor:
            return self.weight(f"{name}.{suffix}", uniform.quantize(array)).apply(
                quant.StorageCastOp, uniform
            )

        product = x @ quantized("weight", w, Uniform.of(np.int8, np.abs(w).max(0) / 127, 0, 1))
        return product + quantized("bias", bias[None], uniform_of(product.value))

    def table(self, name: str, rows: int, values: Array | None) -> Tensor:
        options = self.options
        is_narrow = options.fp16_tails or (options.fp16 and options.narrow_tails)
        fused = FusedRows(
            8, _HALF if is_narrow and not (options.fp16 and options.widen_tails) else FLOAT32
        )
        if values is None:
            table = self.argument(name, (rows, options.embedding_dim), FLOAT32, Role.STATE)
            return table.apply(quant.EncodeRowsOp, fused) if options.fused_tables else table
        if options.fused_tables:
            return self.weight(name, fused.encode(values)).apply(quant.StorageCastOp, fused)
        return self.weight(name, values)

    def sums(self, inputs: dict[str, Tensor]) -> Iterator[Tensor]:
        options, tables = self.options, self.options.tables()
        for n, rows in enumerate(options.table_sizes[: 1 if options.sls_only else None]):
            self.node(f"sls{n}", "SparseLengthsSum")
            table = self.table(f"data{n}", rows, None if options.deferred else next(tables)[1])
            indices, weights = inputs[f"indices{n}"], self.weight_of_lookups(n, inputs)
            weights = weights.cast(_HALF if options.fp16_tails else FLOAT32).broadcast(
                indices.shape
            )
            total = table.apply(
                graph.SparseLengthsSumOp, indices, inputs[f"SL{n}"], weights, options.fp16_sums
            )
            yield total.cast(FLOAT32)

    def weight_of_lookups(self, n: int, inputs: dict[str, Tensor]) -> Tensor:
        if not self.options.gathered_weights:
            return constant(self.builder, 1, FLOAT32)
        choices = self.weight(f"weights{n}", _uniform(f"weights{n}", (_GATHERED_WEIGHTS,), 3**0.5))
        return choices.gather(inputs[f"weight_indices{n}"])

    def build(self, intermediates: bool) -> Model:
        options = self.options
        inputs = {
            name: self.argument(name, x.shape, x.dtype) for name, x in options.inputs().items()
        }
        sums = [*self.sums(inputs)]
        outputs = {"save": sums[0]}
        if not options.sls_only:
            width, dense = (
                options.embedding_dim,
                _uniform("dense", (_SAMPLES, options.dense_dim), _DENSE_RANGE),
            )
            bottom, samples = self.mlp(
                "bottom",
                inputs["denseData"],
                dense,
                options.bottom_layers,
                options.bottom_widths,
                width,
            )
            self.node("interaction", "BatchMatMul")
            embeddings = concat(sums, 1)
            z = concat([embeddings, bottom], 1).reshape([options.batch, -1, width])
            interaction = concat([(z @ z.move_axis(1, 2)).reshape([options.batch, -1]), bottom], 1)

            spread = _TABLE_RANGE * ((sum(options.lengths) - 1) / 6) ** 0.5
            bags = np.random.default_rng(0).normal(0, spread, (_SAMPLES, len(sums), width))
            stacked = np.concatenate([bags, samples[:, None]], 1, dtype=FLOAT32)
            samples = np.hstack([(stacked @ stacked.mT).reshape(_SAMPLES, -1), samples])
            outputs["save"], _ = self.mlp(
                "top", interaction, samples, options.top_layers, options.top_widths, 1
            )
            if intermediates:
                outputs |= {"bottom": bottom, "embeddings": embeddings, "interaction": interaction}
        self.block.add_ops(self.builder.ops)
        results = tuple(Port(name, Role.OUTPUT, y.shape, y.dtype) for name, y in outputs.items())
        module = make_module(
            self.block, Signature((*self.ports,), results), [y.value for y in outputs.values()]
        )
        return Model(module)
