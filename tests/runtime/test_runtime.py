import os
import re
import signal
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import onnx
import pytest
import safetensors.numpy
from support import digits
from support.levels import assert_same, through_file
from support.random_graphs import RandomGraph

import descant
from descant import DescantError
from descant.builder import Graph
from descant.ir.origin import Origin
from descant.ir.quantized import FusedRows
from descant.ir.signature import main_function
from descant.models import RecSys
from descant.passes.partitioning.units import Units
from descant.runtime import Device, Host, QueueFull, partition, plan_of
from descant.runtime.devices import LocalExecutor

SMALL = RecSys(
    table_sizes=[900, 100, 300, 200],
    top_widths=[64],
    bottom_widths=[64],
    dense_dim=20,
    lengths=(0, 9),
)


def devices(count, memory="1GiB", **options):
    return [Device("interpreter", memory, **options)] * count


def served(model, inputs, where, weights=None, **options):
    with Host(where) as host:
        plan = host.add("m", model, weights, **options)
        return plan, host.run("m", inputs).result(60)


@pytest.mark.parametrize("seed", range(40))
def test_any_placement_of_a_random_graph_keeps_its_results(seed, tmp_path):
    source, rng = RandomGraph(seed), np.random.default_rng(seed)
    model = descant.load(source.model, guess_state=False)
    units = Units(main_function(model.module))
    assign = {Origin.of(unit.ops[0]).node: int(rng.integers(3)) for unit in units.in_order}
    expected, options = descant.compile(model)(source.inputs), {"join_lookups": seed % 2 == 0}
    assigned = through_file(
        partition(model, devices(3), assign=assign, **options), tmp_path / "cut.mlir"
    )
    for cut in (partition(model, devices(3), min_devices=3, **options), assigned):
        assert_same(served(cut, source.inputs, devices(3))[1], expected)
        assert_same(descant.compile(cut)(source.inputs), expected)


@pytest.mark.parametrize("strategy", ["memory", "balanced", "sparse-nn"])
@pytest.mark.parametrize(
    "switches",
    [
        {},
        {"fused_tables": True},
        {"deferred": True},
        {"deferred": True, "fused_tables": True, "quantized_mlps": True},
    ],
)
def test_a_table_that_fits_no_device_is_split(strategy, switches):
    options = RecSys(**vars(SMALL) | switches | {"table_sizes": [9000, 100, 300]})
    memory = (520 if options.fused_tables else 1200) << 10
    loader, inputs = options.tables() if options.deferred else None, options.inputs()
    inputs["indices0"][:2] = -1, -9000
    expected = descant.compile(
        RecSys(**vars(options) | {"deferred": False}).model(intermediates=True)
    )(inputs)
    with Host(devices(4, memory)) as host:
        plan = host.add("m", options.model(intermediates=True), loader, strategy=strategy)
        assert max(plan.memory.values()) <= memory
        assert sum("sls0" in each.nodes for each in plan.partitions) > 1
        assert_same(host.run("m", inputs).result(), expected)
        for bad in (9000, -9001):
            inputs["indices0"][0] = bad
            assert "is outside" in str(host.run("m", inputs).exception())


@pytest.mark.slow
def test_a_model_that_cannot_fit_is_told_the_sizes():
    pattern = r"needs [\d.]+ KiB, and the devices have 2 x 16 KiB free; .* node 'sls0'"
    with pytest.raises(DescantError, match=pattern):
        partition(SMALL.model(), devices(2, "16KiB"))


def test_balancing_shares_the_time_where_memory_would_not():
    g = Graph()
    x = g.input("x", (256, 64))
    for n in range(8):
        x = (x @ g.weight(f"w{n}", np.eye(64, dtype="f"))).relu()
    g.output("y", x)

    def weights(strategy):
        cut = partition(g.build(), devices(2, "230KiB"), strategy=strategy)
        return [each.weight_bytes >> 14 for each in plan_of(cut).partitions]

    assert (weights("memory"), weights("balanced")) == ([6, 2], [4, 4])


def test_sparse_nn_copies_the_dense_part_and_saturating_copies_all():
    options = {"strategy": "sparse-nn", "min_devices": 2, "join_lookups": True, "saturate": True}
    plan, outputs = served(SMALL.model(), SMALL.inputs(), devices(5), **options)
    assert {p.name: p.devices for p in plan.partitions} in (
        {"tables0": (0, a), "tables1": (1, 5 - a), "dense": (0, 1, 2, 3)} for a in (2, 3)
    )
    assert [len(each.call.results) for each in plan.partitions] == [1, 1, 1]
    assert_same(outputs, descant.compile(SMALL.model())(SMALL.inputs()))


def test_the_command_prints_and_draws_a_plan(cli):
    source = onnx.ModelProto.FromString(digits.mlp().SerializeToString())
    source.graph.output[0].name = source.graph.node[-1].output[0] = 'y"\\ <b>'
    onnx.save(source, "m.onnx")
    result = cli(*"partition m.onnx --shape x=1x64 --devices 2 --memory 9KiB -o plan.dot".split())
    assert re.search(r"part1 +0 .* fc1 act\npart2 +1 .* fc2", result.stdout)
    assert r'n1 [label="y\"\\ <b>"]' in Path("plan.dot").read_text()
    result = cli(*"partition m.onnx --shape x=1x64 --devices 2 --memory 1MB --assign fc2=2".split())
    assert result.exit_code == 2 and "needs device 2, and there are only 2" in result.stderr


DEFERRED = RecSys(**vars(SMALL) | {"deferred": True, "fused_tables": True})
TABLES = dict(DEFERRED.tables())


def test_each_weight_is_converted_once_and_let_go(tmp_path, monkeypatch):
    expected = descant.compile(RecSys(**vars(SMALL) | {"fused_tables": True}).model())(
        SMALL.inputs()
    )
    encode, encoded, alive = FusedRows.encode, [], []
    fused = {name: encode(FusedRows(8, np.dtype("f")), x) for name, x in TABLES.items()}
    monkeypatch.setattr(FusedRows, "encode", lambda *x: encoded.append(0) or encode(*x))

    def one_at_a_time():
        for name, table in TABLES.items():
            assert not any(reference() is not None for reference in alive)
            holder = [table.astype(float)]
            alive.append(weakref.ref(holder[0]))
            yield name, holder.pop()

    safetensors.numpy.save_file(TABLES, tmp_path / "t.safetensors")
    for loader in (one_at_a_time(), tmp_path / "t.safetensors", fused):
        with Host(devices(2)) as host:
            host.add("m", DEFERRED.model(), loader, saturate=True)
            for _ in range(3):
                assert_same(host.run("m", SMALL.inputs()).result(), expected)
    assert len(encoded) == 2 * len(TABLES)


def failing():
    yield "data0", TABLES["data0"]
    raise OSError("the disk is gone")


@pytest.mark.parametrize(
    ("loader", "cause"),
    [
        (None, "'data3' are deferred, so give a loader"),
        ({"other": 1}, "gives 'other', and the deferred weights are 'data0'"),
        ([("data1", TABLES["data1"])] * 2, "gives 'data1', twice"),
        (failing(), "the loader failed after 'data0': OSError: the disk is gone"),
        ({"data0": TABLES["data0"]}, "never gave 'data1', 'data2', 'data3'"),
        ({"data0": TABLES["data1"]}, "'data0' must have shape \\[900, 64\\], not \\[100, 64\\]"),
    ],
)
def test_a_loader_at_fault_leaves_the_host_as_it_was(loader, cause):
    with Host(devices(1, "400KiB")) as host:
        with pytest.raises(DescantError, match=cause):
            host.add("m", DEFERRED.model(), loader)
        host.add("m", DEFERRED.model(), TABLES)
        with pytest.raises(DescantError, match="does not fit"):
            host.add("second", DEFERRED.model(), TABLES)


def adder(amount):
    """Two partitions, if it is asked for them."""
    g = Graph()
    g.output(
        "y", g.input("x", (1, 1)) @ g.weight("one", [[1.0]]) @ g.weight("again", [[1.0]]) + amount
    )
    return g.build()


@pytest.fixture
def gate(monkeypatch):
    """Holds the devices until it is opened."""
    opened, run = threading.Event(), LocalExecutor.run

    def held(self, key, *rest):
        assert opened.wait(60)
        return run(self, key, *rest)

    monkeypatch.setattr(LocalExecutor, "run", held)
    yield opened
    opened.set()


def test_priorities_a_full_queue_and_a_busy_network(gate):
    order = []
    with Host(devices(1), max_active=1, max_queued=4) as host:
        host.add("m", adder(0))
        requests = [
            host.run("m", {"x": 0}, priority=p, callback=order.append) for p in (9, 5, 1, 5, 0, 0)
        ]
        assert order == [requests[5]] and isinstance(requests[5].exception(0), QueueFull)
        assert requests[4].cancel()
        with pytest.raises(DescantError, match="'m' is busy"):
            host.remove("m")
        with pytest.raises(DescantError, match="has a network 'm' already"):
            host.add("m", adder(0))
        gate.set()
        requests[3].result(60)
        host.remove("m")
        host.remove("m")
        assert "has no network 'm'" in str(host.run("m", {}).exception(0))
    assert [each.id for each in order] == [5, 4, 0, 2, 1, 3]
    assert "closed" in str(host.run("m", {}).exception(0))


def test_partitions_of_different_requests_overlap(monkeypatch):
    both, run = threading.Barrier(2), LocalExecutor.run

    def meeting(self, key, arrays, timed):
        # The first request's second partition meets the second request's first.
        if (key[1], arrays[0].item()) in ((1, 1), (0, 2)):
            both.wait(60)
        return run(self, key, arrays, timed)

    monkeypatch.setattr(LocalExecutor, "run", meeting)
    with Host(devices(2)) as host:
        host.add("m", adder(10), min_devices=2)
        requests = [host.run("m", {"x": x}) for x in (1, 2)]
        assert [each.result()["y"].item() for each in requests] == [11, 12]


def test_10000_requests_each_get_their_own_answer_once():
    answers, is_over = [], threading.Event()
    with Host([Device()] * 3, max_queued=10_000) as host:
        for n in range(2):
            host.add(f"steady{n}", adder(n / 4), min_devices=2)

        def churn():
            rounds = 0
            while not is_over.is_set() or rounds < 2:
                host.add("passing", adder(0.5), min_devices=2)
                assert host.run("passing", {"x": 1}).result(60)["y"].item() == 1.5
                while True:
                    with suppress(DescantError):
                        host.remove("passing")
                        break
                rounds += 1

        def client(first):
            x = np.zeros((1, 1), np.float32)
            for number in range(first, 10_000, 8):
                x[...] = number
                name = "passing" if number % 3 == 2 else f"steady{number % 3}"
                request = host.run(
                    name,
                    {"x": x},
                    priority=number % 5,
                    callback=lambda r, n=number: answers.append((n, r)),
                )
                if number % 50 == 0:
                    request.exception(60)

        with ThreadPoolExecutor(9) as pool:
            churning = pool.submit(churn)
            [*pool.map(client, range(8))]
            is_over.set()
            churning.result()
    assert sorted(number for number, _ in answers) == [*range(10_000)]
    assert len({request.id for _, request in answers}) == 10_000
    for number, request in answers:
        if number % 3 == 2 and request.exception():
            assert re.search("no network|replaced", str(request.exception()))
        else:
            assert request.result()["y"].item() == number + number % 3 / 4


@pytest.mark.xdist_group("ray")
def test_a_dead_actor_fails_its_requests_and_hangs_nothing(local_ray):
    with Host(devices(2, ray={"num_cpus": 0})) as host:
        host.add("cut", adder(1), min_devices=2)
        host.add("copied", adder(2), saturate=True)
        assert host.run("cut", {"x": 1}).result(60)["y"].item() == 2
        actor = host._executors[1].actor
        local_ray.kill(actor)
        with pytest.raises(local_ray.exceptions.RayActorError):
            while True:
                local_ray.get(actor.ready.remote())
        for request in [host.run("cut", {"x": 1}) for _ in range(20)]:
            assert "cut: device 1, a Ray actor, has died" in str(request.exception(60))
        for request in [host.run("copied", {"x": 1}) for _ in range(20)]:
            assert request.result(60)["y"].item() == 3
        host.remove("cut")
    assert local_ray.nodes()[0]["NodeManagerAddress"] == "127.0.0.1"


@pytest.mark.xdist_group("ray")
def test_a_hung_actor_is_stopped(local_ray):
    with Host([Device("interpreter", ray={"num_cpus": 0})]) as host:
        host.add("m", adder(1))
        executor = host._executors[0]
        process = local_ray.get(executor.actor.__ray_call__.remote(lambda _: os.getpid()))
        executor._timeout = 1
        os.kill(process, signal.SIGSTOP)
        try:
            request = host.run("m", {"x": 1})
            host.close()
        finally:
            with suppress(ProcessLookupError):
                os.kill(process, signal.SIGKILL)
    assert "gave no answer in 1 s, and was stopped" in str(request.exception(0))


@pytest.mark.xdist_group("ray")
def test_a_restarted_actor_gets_its_networks_again(local_ray):
    g = Graph()
    g.output("y", g.input("x", ()) + g.deferred("w", ()) + g.weight("v", np.arange(99, dtype="f")))
    free = local_ray.available_resources()["memory"]
    with Host([Device("interpreter", "64MiB", ray={"num_cpus": 0, "max_restarts": 1})]) as host:
        host.add("m", g.build(), {"w": np.float32(5)})
        assert host.run("m", {"x": 1}).result(60)["y"][2] == 8
        local_ray.kill(host._executors[0].actor, no_restart=False)
        process = None
        while process is None:
            with suppress(local_ray.exceptions.RayActorError):
                actor = host._executors[0].actor
                process = local_ray.get(
                    actor.__ray_call__.remote(lambda x: None if x._loaded else 1)
                )
        assert host.run("m", {"x": 2}).result(60)["y"][2] == 9
        assert local_ray.available_resources()["memory"] < free


def test_the_address_local_goes_through_the_guard(monkeypatch):
    from descant.runtime import ray_devices

    started = []
    monkeypatch.setenv("RAY_ADDRESS", "local")
    monkeypatch.setattr(ray_devices, "ray", Mock(is_initialized=lambda: False))
    monkeypatch.setattr(ray_devices, "_start_locally", started.append)
    with ray_devices.connected_to_ray():
        assert started and not ray_devices.ray.init.called


def test_a_square_weight_in_half_precision_is_still_transposed():
    g = Graph()
    g.output("y", g.input("x", (1, 2), "f2") @ g.deferred("w", (2, 2)).transpose().cast("f2"))
    weights = {"w": np.float16([[1, 2], [3, 4]])}
    assert served(g.build(), {"x": [[1, 0]]}, devices(1), weights)[1]["y"].tolist() == [[1, 3]]


def test_two_lookups_share_the_pieces_of_a_table():
    g = Graph()
    table = g.weight("t", np.arange(64000, dtype="f").reshape(1000, 64))
    g.output("y", table.gather(g.input("a", (), int)) + table.gather(g.input("b", (), int)))
    _, outputs = served(g.build(), {"a": 1, "b": 999}, devices(2, "200KiB"))
    assert outputs["y"][0] == 64000


def test_a_cancelled_request_frees_its_place_and_a_callback_cannot_stop_a_device(gate):
    with Host(devices(1), max_active=1, max_queued=1) as host:
        host.add("m", adder(0))
        host.run("m", {"x": 0}, callback=lambda _: sys.exit())
        assert host.run("m", {"x": 1}).cancel()
        last = host.run("m", {"x": 2})
        assert "takes a dict" in str(host.run("m", None).exception(0))
        gate.set()
        assert last.result(60)["y"].item() == 2
