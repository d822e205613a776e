"""The operators of onnxruntime's optimiser and generation tools, and of detectors, against it."""

import numpy as np
import onnx
import pytest
from onnx import helper
from support.levels import assert_same
from support.oracles import run_onnxruntime

import descant
from descant.frontends.onnx.operators import OPERATORS

RNG = np.random.default_rng(0)


def normal(*shape):
    return RNG.standard_normal(shape, np.float32)


def case(operator, *arrays, outputs=1, **attributes):
    """A shape stands for random floats, and None for an input that is left out."""
    arrays = [normal(*x) if isinstance(x, tuple) else x for x in arrays]
    return pytest.param(operator, arrays, outputs, attributes, id=f"{operator} {attributes}")


def grouped(length, past, ends, longest, *rest, is_packed=False, **attributes):
    inputs = [(2, length, 128), None, None] if is_packed else [(2, length, n) for n in (64, 32, 32)]
    caches = [None if past is None else (2, 2, past, 16)] * 2
    sizes = np.int32(ends) - 1, np.array(longest, np.int32)
    return case(
        "GroupQueryAttention",
        *inputs,
        *caches,
        *sizes,
        *rest,
        outputs=3,
        num_heads=4,
        kv_num_heads=2,
        **attributes,
    )


ROWS, TABLES = [(2, 3, 8)] * 2, [(9, 8)] * 2
BOXES = np.float32([[0, 0, 9, 7], [2.5, 1, 3, 6.2], [-3, 4, 14, 11], [4, 4, 4, 4]])
CASES = [
    *(case(name, (2, 3, 8), (8,)) for name in ("BiasGelu", "FastGelu")),
    *(case(name, (2, 8)) for name in ("Gelu", "FastGelu", "QuickGelu")),
    case("SkipLayerNormalization", *ROWS, (8,), (8,), (8,), outputs=[0, 3]),
    case("SkipLayerNormalization", (2, 3, 8), (3, 8), (8,), epsilon=0.1),
    case("SkipSimplifiedLayerNormalization", *ROWS, (8,), outputs=[0, 3], epsilon=0.1),
    case("SimplifiedLayerNormalization", (2, 3, 8), (8,)),
    case("FusedMatMul", (3, 2, 4), (2, 5, 4), alpha=0.5, transB=1, transBatchA=1),
    case("FusedGemm", (3, 4), (4, 5), (5,), activation="LeakyRelu", activation_alpha=0.2),
    case(
        "FusedConv",
        (1, 2, 5, 5),
        (3, 2, 3, 3),
        (3,),
        (1, 3, 3, 3),
        activation="Clip",
        activation_params=[0.0, 1.0],
    ),
    case(
        "MultiHeadAttention", *ROWS, (2, 3, 8), (24,), np.int32([[1, 1, 0], [1, 0, 0]]), num_heads=2
    ),
    case(
        "MultiHeadAttention",
        *[(2, 1, 8)] * 3,
        None,
        None,
        (1, 2, 1, 5),
        *[(2, 2, 4, 4)] * 2,
        outputs=3,
        num_heads=2,
    ),
    case("MultiHeadAttention", *ROWS, (2, 3, 8), num_heads=4, unidirectional=1, scale=0.3),
    case("RotaryEmbedding", (2, 3, 32), np.int64([2]), *TABLES),
    case(
        "RotaryEmbedding",
        (2, 2, 3, 20),
        RNG.integers(9, size=(2, 3)),
        *TABLES,
        interleaved=1,
        num_heads=2,
        rotary_embedding_dim=16,
    ),
    grouped(5, None, [5, 5], 5),
    grouped(5, 0, [5, 5], 5, *TABLES, is_packed=True, do_rotary=1, local_window_size=2),
    grouped(1, 6, [7, 7], 7, *TABLES, do_rotary=1, rotary_interleaved=1, softcap=2.0),
    grouped(1, 8, [3, 6], 6, scale=0.2, smooth_softmax=1),
    grouped(1, 6, [7, 7], 7, None, None, None, (2, 1, 1, 7), (4,)),
    *(
        case(
            "RoiAlign",
            (2, 3, 8, 10),
            BOXES,
            np.int64([0, 1, 1, 0]),
            output_height=2,
            output_width=3,
            **options,
        )
        for options in (
            {},
            {"sampling_ratio": 2, "spatial_scale": 0.5},
            {"mode": "max", "coordinate_transformation_mode": "output_half_pixel"},
        )
    ),
    case(
        "DeformConv",
        (2, 4, 6, 5),
        (6, 2, 3, 2),
        (2, 24, 3, 4),
        (6,),
        (2, 12, 3, 4),
        group=2,
        offset_group=2,
        strides=[2, 1],
        pads=[1, 0, 1, 1],
        dilations=[1, 2],
    ),
    case("Det", (3, 5, 5)),
    case("Det", np.float32([[[0, 1], [1, 0]], [[0, 0], [0, 3]]])),
]


@pytest.mark.parametrize(("operator", "arrays", "outputs", "attributes"), CASES)
def test_an_operator(operator, arrays, outputs, attributes):
    inputs = {f"x{n}": x for n, x in enumerate(arrays) if x is not None}
    wanted = range(outputs) if isinstance(outputs, int) else outputs
    node = helper.make_node(
        operator,
        ["" if x is None else f"x{n}" for n, x in enumerate(arrays)],
        [f"y{n}" if n in wanted else "" for n in range(wanted[-1] + 1)],
        domain=""
        if operator in OPERATORS and f"com.microsoft.{operator}" not in OPERATORS
        else "com.microsoft",
        **attributes,
    )
    declared = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in inputs.items()
    ]
    graph = helper.make_graph(
        [node], "g", declared, [onnx.ValueInfoProto(name=f"y{n}") for n in wanted]
    )
    opsets = helper.make_opsetid("", 19), helper.make_opsetid("com.microsoft", 1)
    proto = helper.make_model(graph, opset_imports=opsets, ir_version=10)
    model, expected = descant.load(proto), run_onnxruntime(proto, inputs, optimize=False)
    assert model.has_general_form
    for backend in "interpreter", "cpu":
        assert_same(descant.compile(model, backend)(inputs), expected, backend, 2e-5)
