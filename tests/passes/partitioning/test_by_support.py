import random
import re
from itertools import count, product

import numpy as np
import onnx
import pytest
from support import digits, oracles
from support.backends import Int8Products, only
from support.digits import with_weights
from support.levels import assert_same, through_file
from support.random_graphs import RandomGraph

import descant
from descant import DescantError
from descant.models import RecSys
from descant.runtime import Device, Host, partition, plan_of

TABLA_CPU = [Device("tabla"), Device("cpu")]
X = {"x": np.random.default_rng(0).normal(size=(3, 8)).astype(np.float32)}
W = np.random.default_rng(1).normal(size=(8, 8)) / 3


def served(model, inputs, devices, weights=None, **options):
    with Host(devices) as host:
        plan = host.add("m", model, weights, **options)
        return plan, host.run("m", inputs).result(60)


def layout(plan):
    return [(*each.devices, *sorted(each.nodes)) for each in plan.partitions]


def onnx_model(body):
    return with_weights(f"(float[3,8] x) => (float[3,8] y) {{ {body} }}", w=W, v=W.T * 2)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("[a] a = Neg(x) [y] y = Relu(a)", [(0, "a", "y")]),
        # Joining the ends of this diamond would make a cycle.
        (
            "[a] a = Neg(x) [b] b = Sin(a) [c] c = Relu(a) [y] y = Add(b, c)",
            [(0, "a", "c"), (1, "b"), (0, "y")],
        ),
        # Starting on the first device would take three.
        ("[b] b = Sin(x) [c] c = Relu(x) [y] y = Add(b, c)", [(1, "b"), (0, "c", "y")]),
        (
            "[a] a = MatMul(x, w) [b] b = Sin(a) [c] c = Cos(a) "
            "[d] d = Add(b, c) [y] y = MatMul(d, w)",
            [(0, "a"), (1, "b", "c"), (0, "d", "y")],
        ),
    ],
)
def test_diamonds(body, expected):
    source = onnx_model(body)
    plan, outputs = served(descant.load(source), X, TABLA_CPU)
    assert layout(plan) == expected
    assert_same(outputs, oracles.run_onnxruntime(source, X))
    # A weight is copied to each partition that reads it, and never passed.
    assert all(x.type.get_shape() == (3, 8) for p in plan.partitions for x in p.call.operands)


def least_partitions(nodes):
    """By trying every sequence of devices. Each node is a device and the nodes that it reads."""
    for length in count(1):
        for sequence in product({device for device, _ in nodes}, repeat=length):
            done = set()
            for current in sequence:
                for number, (device, reads) in enumerate(nodes):
                    if device == current and done.issuperset(reads):
                        done.add(number)
            if len(done) == len(nodes):
                return length


@pytest.mark.parametrize("seed", range(30))
def test_a_random_graph_takes_the_fewest_partitions(seed):
    rng, operators = random.Random(seed), ["Add", "Sub", "Max"][: 2 + seed % 2]
    nodes = [(rng.randrange(len(operators)), rng.choices(range(-2, n), k=2)) for n in range(12)]
    lines = (
        f"[n{n}] v{n} = {operators[device]}({', '.join(f'v{x}' if x >= 0 else 'x' for x in reads)})"
        for n, (device, reads) in enumerate(nodes)
    )
    results = ", ".join(f"float[3,8] v{n}" for n in range(12))
    source = oracles.parse_onnx(f"(float[3,8] x) => ({results}) {{ {' '.join(lines)} }}")
    # A later device supports all that the earlier ones do, so the order decides.
    names = ["graph.add", "graph.sub", "graph.max"]
    devices = [Device(only(f"b{n}", *names[: n + 1])) for n in range(len(operators))]
    plan, outputs = served(descant.load(source, guess_state=False), X, devices)
    assert {name: p.devices[0] for p in plan.partitions for name in p.nodes} == {
        f"n{n}": device for n, (device, _) in enumerate(nodes)
    }
    reading = [(device, [x for x in reads if x >= 0]) for device, reads in nodes]
    assert len(plan.partitions) == least_partitions(reading)
    assert_same(outputs, oracles.run_onnxruntime(source, X))


@pytest.mark.parametrize("seed", range(25))
def test_any_split_of_the_ops_matches_onnxruntime(seed, tmp_path):
    source = RandomGraph(seed)
    model = descant.load(source.model, guess_state=False)
    names = sorted({op.name for op in model.module.walk()})
    some = only("some", *random.Random(seed).sample(names, len(names) // 2))
    devices = [Device(some), Device("tabla"), Device("interpreter")]
    cut = through_file(partition(model, devices, join_lookups=seed % 2 == 0), tmp_path / "m.mlir")
    expected = oracles.run_onnxruntime(source.model, source.inputs)
    assert_same(served(cut, source.inputs, devices)[1], expected, tolerance=1e-4)
    assert_same(descant.compile(cut, [some, "tabla"])(source.inputs), expected, tolerance=1e-4)


@pytest.mark.parametrize("first", ["tabla", Int8Products])
@pytest.mark.parametrize("network", [digits.mlp, digits.cnn])
def test_cuts_across_quantized_values_change_no_bit(network, first):
    inputs = {"x": digits.data()[1][:2]}
    small = descant.quantize(descant.load(network()).specialize(inputs), inputs)
    plan, outputs = served(small, inputs, [Device(first), Device("cpu")])
    products = {each.devices for each in plan.partitions if "graph.matmul" in str(each.function)}
    assert products == {(0,)}
    assert_same(outputs, descant.compile(small)(inputs), tolerance=0)


def test_a_device_is_not_given_ops_on_constants_that_it_lacks():
    source = onnx_model("[fc] y = Gemm<transB=1>(x, w)")
    devices = [Device(only("products", "graph.matmul")), Device("cpu")]
    plan, outputs = served(descant.load(source), X, devices)
    assert layout(plan) == [(0, "fc")]
    assert_same(outputs, oracles.run_onnxruntime(source, X))


def test_an_op_that_no_device_supports_is_refused_by_name():
    model = descant.load(onnx_model("a = Neg(x) [wave] y = Sin(a)"))
    cause = r"node 'wave' \(Sin\): no device supports it \(tabla: TABLA has no sin.*; adder: it"
    with pytest.raises(DescantError, match=cause):
        partition(model, [Device("tabla"), Device(only("adder", "graph.add"))])


CHAIN = onnx_model("[a] a = MatMul(x, w) [b] b = MatMul(a, v) [y] y = Sin(b)")


def test_what_has_no_room_goes_to_the_next_device():
    model, expected = descant.load(CHAIN), oracles.run_onnxruntime(CHAIN, X)
    small = Device("tabla", 500)
    plan, outputs = served(model, X, [small, small, Device("cpu")])
    assert layout(plan) == [(0, "a"), (1, "b"), (2, "y")]
    assert_same(outputs, expected)
    plan, outputs = served(model, X, [small, Device("cpu")])
    assert plan.memory[
        0
    ] == 448 and "(MatMul): graph.matmul is not on tabla: there is no room" in str(plan)
    assert_same(outputs, expected)
    with pytest.raises(DescantError, match="on tabla, the model does not fit"):
        partition(model, [small, Device(only("sine", "graph.sin"))])


def test_the_other_options_keep_to_what_devices_support():
    model = descant.load(CHAIN)

    def planned(devices=TABLA_CPU, **options):
        return layout(plan_of(partition(model, devices, **options)))

    assert planned(assign={"a": 1, "b": 0}) == [(1, "a"), (0, "b"), (1, "y")]
    assert planned(TABLA_CPU * 2, min_devices=2) == [(0, "a"), (2, "b"), (1, "y")]
    assert planned([*TABLA_CPU, *TABLA_CPU[::-1]], saturate=True) == [(0, 3, "a", "b"), (1, 2, "y")]
    both = [Device("cpu"), Device("interpreter")]
    assert planned(both, min_devices=2) == [(0, "a"), (1, "b", "y")]
    with pytest.raises(
        DescantError, match=r"'y'.*assigned to device 0, and tabla does not support"
    ):
        planned(assign={"y": 0})


@pytest.mark.parametrize("strategy", ["memory", "balanced", "sparse-nn"])
def test_deferred_tables_are_split_among_the_devices_that_look_up(strategy):
    sizes = {"table_sizes": [9000, 100], "top_widths": [16], "bottom_widths": [16], "dense_dim": 9}
    options = RecSys(**sizes, deferred=True)
    devices = [Device(only("products", "graph.matmul")), *[Device("interpreter", "1500KiB")] * 3]
    plan, outputs = served(
        options.model(), options.inputs(), devices, options.tables(), strategy=strategy
    )
    assert plan.memory[0] and sum("sls0" in each.nodes for each in plan.partitions) > 1
    assert_same(outputs, descant.compile(RecSys(**sizes).model())(options.inputs()))


def test_the_commands_say_what_went_where_and_why(cli):
    onnx.save(CHAIN, "m.onnx")
    np.savez("x.npz", **X)
    ran = cli(*"run m.onnx --inputs x.npz --backend tabla,cpu -o y.npz".split())
    assert "1 partition on tabla, 1 partition on cpu" in ran.stderr
    text = cli(*"partition m.onnx --backend tabla,cpu".split()).stdout
    assert re.search(r"part1 +0 \(tabla\) .* a b\npart2 +1 \(cpu\) .* y\n", text)
    assert "part2: node 'y' (Sin): graph.sin is not on tabla: TABLA has no sin" in text
    with np.load("y.npz") as saved:
        assert_same(dict(saved), oracles.run_onnxruntime(CHAIN, X))
    refused = cli(*"partition m.onnx --backend tabla".split())
    assert refused.exit_code == 2 and "node 'y' (Sin): TABLA has no sin" in refused.stderr
    assert "give --devices and --memory" in cli(*"partition m.onnx --devices 2".split()).stderr
