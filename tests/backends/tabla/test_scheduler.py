"""What the scheduler promises beyond right results: its cycles, and where the weights live."""

import random
from collections import Counter
from graphlib import TopologicalSorter
from itertools import product

import numpy as np
import pytest

import descant
from descant import models
from descant.api.scheduling import dfg_of
from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.dfg import Dfg, DfgNode
from descant.backends.tabla.hardware.instructions import Kind
from descant.backends.tabla.hardware.rules import sources_of
from descant.backends.tabla.hardware.timing import Link
from descant.backends.tabla.schedule.all_reduce import Partial, all_reduce
from descant.backends.tabla.schedule.scheduler import Schedule
from descant.backends.tabla.simulate.simulator import Simulator


class Builder:
    def __init__(self, seed=0):
        self.nodes, self.rng = {}, random.Random(seed)

    def add(self, node):
        self.nodes[len(self.nodes) + 2] = node
        return len(self.nodes) + 1

    def leaf(self, type):
        return self.add(DfgNode(f"v{len(self.nodes)}", type, (), self.rng.randrange(-99, 99)))

    def op(self, op, *args, type=None):
        return self.add(DfgNode(op, type, args))

    def dot(self, xs, ws):
        total, *others = (self.op("*", x, w) for x, w in zip(xs, ws, strict=True))
        for term in others:
            total = self.op("+", total, term)
        return total


def chained_step(features, links, rows=1):
    """A training step with a serial chain of 3 operations and 2 constants for each link."""
    b, results = Builder(), []
    xs = [b.leaf("input") for _ in range(features)]
    constants = [(b.leaf("constant"), b.leaf("constant")) for _ in range(links)]
    for _ in range(rows):
        ws = [b.leaf("state") for _ in xs]
        error = b.op("-", b.dot(xs, ws), b.leaf("input"))
        for edge, slope in constants:
            error = b.op("+", error, b.op("*", b.op(">", error, edge), slope))
        results += [
            b.op("-", w, b.op("*", error, x), type="state") for x, w in zip(xs, ws, strict=True)
        ]
    return Dfg(b.nodes, results)


def graph_of(program):
    model, rng = descant.load(program), random.Random(0)
    ports = [port for port in model.inputs if port.default is None]
    values = {x.name: np.reshape(rng.choices(range(-3, 4), k=x.size), x.shape) for x in ports}
    return dfg_of(model, values)


GRAPHS = {
    "linear": lambda: graph_of(models.linear(40)),
    "svm": lambda: graph_of(models.svm(120)),
    "svm_wifi": lambda: graph_of(models.svm_wifi(6, 9)),
    "backprop": lambda: graph_of(models.backprop(5, 8, 3)),
    "reco": lambda: graph_of(models.reco(9, 7, 4)),
    "conv": lambda: graph_of(models.conv(1, 1, 4, 4, 2, 3, 3, pad=1)),
    "chain": lambda: chained_step(20, 12, rows=2),
}
DEFAULT = Config()


def cycles_of(dfg, config=DEFAULT):
    run = Simulator(Schedule(dfg, config).program(dfg)).worst_run()
    assert run.outputs == dfg.evaluate()
    return run.cycles


def respelt(dfg, seed):
    """With other ids, names, orders of nodes, results and operands, and trees of additions."""
    b, rng, new = Builder(), random.Random(seed), {}
    uses = Counter([*dfg.results, *(x for node in dfg.nodes.values() for x in node.args)])

    def terms(id, is_root=False):
        node = dfg.nodes[id]
        if node.op == "+" and (is_root or uses[id] == 1):
            return [x for arg in node.args for x in terms(arg)]
        return [new[id]]

    for id, node in dfg.nodes.items():
        args = [new[x] for x in node.args]
        if not args:
            node = node._replace(op=f"n{rng.getrandbits(40)}")
        elif node.op == "+" and node.type is None:
            args = terms(id, is_root=True)
            while len(args) > 2:
                args.append(b.op("+", *(args.pop(rng.randrange(len(args))) for _ in range(2))))
        elif node.op == "*" and not any(dfg.nodes[x].args for x in node.args):
            rng.shuffle(args)
        elif node.op == ">" and rng.random() < 0.5:
            node, args = node._replace(op="<"), args[::-1]
        new[id] = b.add(node._replace(args=tuple(args)))

    live, pending = {}, [new[id] for id in dfg.results]
    while pending:
        if (id := pending.pop()) not in live:
            live[id] = b.nodes[id]
            pending += live[id].args
    ids = dict(zip(live, rng.sample(range(2, 2 + len(live)), len(live)), strict=True))
    nodes = {ids[id]: x._replace(args=tuple(map(ids.get, x.args))) for id, x in live.items()}
    order = TopologicalSorter({id: nodes[id].args for id in sorted(nodes)}).static_order()
    results = [ids[new[id]] for id in dfg.results]
    return Dfg({id: nodes[id] for id in order}, rng.sample(results, len(results)))


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.slow
def test_the_spelling_of_a_graph_changes_no_instruction(name):
    dfg = GRAPHS[name]()
    first = Schedule(dfg, DEFAULT).program(dfg)
    for seed in range(2):
        other = respelt(dfg, seed)
        assert sorted(other.evaluate()) == sorted(dfg.evaluate())
        program = Schedule(other, DEFAULT).program(other)
        assert program.streams == first.streams
        assert program.memory_instructions == first.memory_instructions
        assert Simulator(program).run(0).outputs == other.evaluate()


def test_a_product_that_needs_its_32_bits_keeps_its_operands_in_order():
    b = Builder()
    x, y = (b.add(DfgNode(name, "input", (), 300)) for name in "xy")
    large, zero = b.op("*", x, y), b.op("-", x, x)
    products = b.op("*", large, y), b.op("*", y, large)
    dfg = Dfg(b.nodes, [b.op("==", *products), b.op(">", products[1], zero)])
    assert dfg.evaluate() == [0, 1]
    cycles_of(dfg)


def closes_a_ring_early(simulator, larger):
    """Whether the program uses a link from last to first that the larger machine lacks."""
    config = simulator.program.config
    size, streams = config.pes_per_pu, simulator.instructions
    if size < larger.pes_per_pu and any(x.penb for each in streams[size - 1 :: size] for x in each):
        return True
    return config.num_pus < larger.num_pus and any(x.punb for x in streams[-size])


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.slow
def test_a_larger_machine_is_slower_only_for_its_longer_rings(name):
    dfg, shapes = GRAPHS[name](), [(2, 2), (2, 4), (4, 4), (2, 8), (4, 8), (8, 4), (8, 8)]
    configs = {(pus, size): Config(pus * size, size) for pus, size in shapes}
    simulators = {x: Simulator(Schedule(dfg, each).program(dfg)) for x, each in configs.items()}
    cycles = {shape: each.worst_run().cycles for shape, each in simulators.items()}
    detour = Link.PUGB.latency - Link.PUNB.latency
    for small, large in product(shapes, shapes):
        if small[0] <= large[0] and small[1] <= large[1]:
            allowed = 2 * detour * closes_a_ring_early(simulators[small], configs[large])
            assert cycles[large] <= cycles[small] + allowed, (small, large)


@pytest.mark.slow
def test_verigoods_svm_wifi_gains_from_each_doubling(corpus):
    dfg = dfg_of(descant.load(corpus / "dfg-verigood/svm_wifi_30_20.json"), None)
    small, middle, large = (cycles_of(dfg, Config(pes)) for pes in (16, 32, 64))
    assert small > middle > large
    assert large <= 306


@pytest.mark.parametrize("features", [4, 30, 150])
def test_a_serial_chain_takes_a_cycle_for_each_operation(features):
    links = 30
    assert (
        cycles_of(chained_step(features, links))
        <= cycles_of(chained_step(features, 0)) + 3 * links + 5
    )


@pytest.mark.parametrize("name", ["svm", "svm_wifi", "backprop", "reco", "chain"])
def test_only_the_one_word_of_an_updated_weight_is_overwritten_after_its_reads(name):
    dfg = GRAPHS[name]()
    program = Schedule(dfg, DEFAULT).program(dfg)
    loaded = {
        (pe, place): id for pe, ids in enumerate(program.leaves.nw) for place, id in enumerate(ids)
    }
    copies, written = Counter(loaded.values()), set()
    for pe, stream in enumerate(Simulator(program).instructions):
        for each in stream:
            assert not written & {(pe, x.place) for x in sources_of(each) if x.kind is Kind.NW}
            if each.nw is not None:
                written.add((pe, each.nw))
    assert written == {(pe, place) for _, pe, place in program.outputs}
    for node, pe, place in program.outputs:
        weight = loaded[pe, place]
        assert weight in dfg.nodes[node].args and dfg.nodes[weight].type == "state"
        assert copies[weight] == 1


def test_an_all_reduce_adds_each_term_once_over_links_that_exist():
    rng = random.Random(0)
    for size in [2, 4, 8] * 20:
        members, wanted = (frozenset(rng.sample(range(size), rng.randint(1, size))) for _ in "mw")
        known = {Partial(n, frozenset([n])) for n in members}
        for result, local, remote, link in all_reduce(size, members, wanted, Link.PENB, Link.PEGB):
            assert remote in known and (local in known or not local.members)
            assert sorted([*local.members, *remote.members]) == sorted(result.members)
            assert local.position == result.position != remote.position
            assert link.is_bus == ((result.position - remote.position) % size > 1)
            known.add(result)
        assert {Partial(n, members) for n in wanted} <= known
