"""The simulator against recorded runs of the Verilog, and the scheduler against plain Python."""

import json
import random
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from support import digits, oracles

import descant
from descant import DescantError, models
from descant.api.scheduling import dfg_of, schedule
from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.dfg import Dfg, DfgNode
from descant.backends.tabla.hardware.instructions import Instruction, Kind, Source, Widths
from descant.backends.tabla.hardware.ports import named_results
from descant.backends.tabla.hardware.program import Program
from descant.backends.tabla.hardware.program_files import read_program
from descant.backends.tabla.schedule.scheduler import Schedule
from descant.backends.tabla.simulate.simulator import Simulator
from descant.dialects.tabla.alu import compute
from descant.dialects.tabla.opcodes import Opcode

ROOT = Path(__file__).parents[3]
RECORDED = ["linear_5", "linear_55", "logistic_54", "svm_54", "svm_wifi_10_5"]


@pytest.mark.parametrize("name", RECORDED)
def test_a_recorded_run(corpus, cli, name):
    folder = corpus / "tabla-programs" / name
    expected = json.loads((folder / "expected.json").read_text())
    result = cli("simulate", folder, "--phase", expected["rtl_arbiter_phase"], "--report", "r.json")
    report = json.loads(Path("r.json").read_text())
    assert result.exit_code == 0
    for key in ("cycles", "issue", "outputs"):
        assert report[key] == expected[f"rtl_{key}"]
    dfg = read_program(folder).dfg
    assert dfg.evaluate() == expected["dfg_outputs"]
    assert (
        Simulator(Schedule(dfg, Config()).program(dfg)).worst_run().outputs
        == expected["dfg_outputs"]
    )


def test_the_bits_of_an_instruction():
    instruction = Instruction(2, Source(Kind.NEIGHBOUR, 14), Source(Kind.ND, 1), ni=0, pegb=1)
    bits = "00010 110 1110 011 0001 10 00 0 0 1001 0000".replace(" ", "")
    assert f"{Widths(4, 1, 1, 4, 4).encode(instruction):033b}" == bits
    assert Widths(4, 1, 1, 4, 4).decode(int(bits, 2)) == instruction


def move(kind=Kind.NONE, place=0, **destinations):
    return Instruction(24, Source(kind, place), Source(), **destinations)


def add(*sources):
    return Instruction(1, *(Source(*each) for each in sources))


@pytest.mark.parametrize(
    ("pe", "stream", "cause"),
    [
        (8, [move(Kind.NM)], "0: a head has no ND"),
        (1, [move(punb=True)], "0: only a head"),
        (1, [add((Kind.NM, 0), (Kind.NM, 1))], "0: NM has one read port"),
        (3, [add((Kind.BUS, 0), (Kind.BUS, 2))], "0: it has two bus sources"),
        (1, [move(ni=0), move(Kind.NI, 0)], "1: the previous result must be read as ALU"),
        (1, [move(), move(Kind.NI, 1)], "1: it reads NI word 1, which nothing"),
        (1, [move(nw=0), move(), move(), move(Kind.NW, 0)], "3: NW word 0 is read 3 after"),
        (1, [move(pegb=2)], "0: a bus has no queue"),
        (1, [move(Kind.ND, 0)], "0: ND word 0 is never loaded"),
        (1, [Instruction(18, Source(), Source())], "0: the PE has no sqrt"),
        (5, [move(), move(Kind.NEIGHBOUR)], "1: deadlock: it waits for a word from PE 4"),
        (1, [move(penb=True)] * 200, "124: the PENB queue of PE 2 overflows"),
        (1, [move(pegb=5)] * 200, r"\d+: its queue for PEGB overflows"),
    ],
)
def test_a_broken_rule_names_its_instruction(pe, stream, cause):
    widths, nothing = Widths(4, 1, 1, 4, 4), [[]] * 64
    streams = [[*map(widths.encode, stream)] * (n == pe) for n in range(64)]
    nodes = [[0] * len(each) for each in streams]
    program = Program(
        Config(), widths, streams, nodes, *[nothing] * 3, [[]] * 4, [], Dfg({}, []), []
    )
    with pytest.raises(DescantError, match=f"PE {pe}, instruction {cause}"):
        Simulator(program).run(0)


def random_graph(seed):
    """Any mix of sums, shared values, leaves and updates, with numbers that overflow."""
    rng, nodes = random.Random(seed), {}

    def node(op, type=None, *args, value=None):
        nodes[len(nodes) + 2] = DfgNode(op, type, args, value)
        return len(nodes) + 1

    def pick():
        return rng.choice([*nodes][-rng.choice([2, 8, 999]) :])

    size, reach = rng.choice([3, 20, 90]), rng.choice([3, 2**15])
    for n in range(size):
        node(
            f"v({n},)",
            rng.choice(["input", "state", "state", "constant"]),
            value=rng.randrange(-reach, reach),
        )
    weights = [id for id, each in nodes.items() if each.type == "state"]
    for _ in range(rng.choice([1, 10, 80])):
        if rng.random() < 0.2:
            shared, total = pick(), pick()
            for _ in range(rng.choice([2, 5, 40])):
                term = rng.choice(
                    [
                        pick(),
                        node("*", None, rng.choice([shared, pick()]), rng.randrange(2, size + 2)),
                    ]
                )
                total = node(rng.choice("+-"), None, *rng.sample([total, term], 2))
        elif rng.random() < 0.2:
            node(rng.choice(["pass", "square", "sigmoid"]), None, pick())
        else:
            node(rng.choice([*"+-***/<>", "<=", ">=", "==", "!="]), None, pick(), pick())
    results = [node(rng.choice("-+*"), "state", w, pick()) for w in weights if rng.random() < 0.7]
    results += [node("pass", "output", pick()) for _ in range(rng.randint(1, 6))]
    return Dfg(nodes, rng.sample(results, len(results)))


def in_numpy(dfg):
    values = {}
    with np.errstate(all="ignore"):
        for id, (op, _, args, value) in dfg.nodes.items():
            a, b = (values[args[0]], values[args[-1]]) if args else (None, None)
            special = {
                "*": lambda a, b: a.astype("i2") * b,
                "square": lambda a, b: a.astype("i2") * b,
                "/": lambda a, b: a.astype("u4") // b.astype("u4"),
                "sigmoid": lambda a, b: a.astype("i2") >= 1024,
                "pass": lambda a, b: a,
            }
            values[id] = np.array(
                (special.get(op) or oracles.OPERATORS[op])(a, b) if args else value
            ).astype("i4")
    return [int(values[id].astype("i2")) for id in dfg.results]


@pytest.mark.parametrize("seed", range(150))
def test_a_random_graph(seed):
    dfg, (pus, size) = (
        random_graph(seed),
        [(8, 8), (8, 8), (2, 2), (4, 8), (8, 2), (2, 4)][seed % 6],
    )
    plan = Schedule(
        dfg, Config(pus * size, size, queue_depth=[128, 16][seed % 4 == 0], divider=True)
    )
    run = Simulator(plan.program(dfg)).worst_run()
    assert run.outputs == in_numpy(dfg)
    assert plan.lower_bound <= run.cycles


@pytest.mark.parametrize("spelling", [*"+-*/<>", "<=", ">=", "==", "!="])
def test_the_alu_on_arrays(spelling):
    edges = np.int32([0, 1, -1, 7, 2**15 - 1, 2**15, -(2**15) - 1, 2**31 - 1, -(2**31)])
    a, b = (each.ravel() for each in np.meshgrid(edges, edges))
    with np.errstate(all="ignore"):
        special = {"*": a.astype("i2") * b, "/": a.astype("u4") // b.astype("u4")}
        expected = special[spelling] if spelling in special else oracles.OPERATORS[spelling](a, b)
    opcode = next(each for each in Opcode if each.spelling == spelling)
    np.testing.assert_array_equal(compute("divider", opcode, a, b), expected.astype("i4"))


def small_integers(model, seed=0):
    rng = np.random.default_rng(seed)
    return {
        port.name: rng.integers(-2, 3, port.shape) for port in model.inputs if port.default is None
    }


@pytest.mark.parametrize(
    ("program", "most"),
    [
        (models.linear(784), 300),
        (models.svm(200), 559),
        (models.svm_wifi(30, 20), 1185),
        (models.reco(138, 130, 10), 4707),
        (models.svm_wifi_inference(9, 70), 1000),
        (models.conv(1, 2, 6, 6, 3, 3, 3, pad=1), 1000),
    ],
)
def test_a_model_gives_the_interpreters_results_within_its_cycles(program, most):
    model = descant.load(program)
    done = schedule(model, inputs := small_integers(model), Config())
    found = named_results(done.program.dfg, done.run.outputs)
    for name, expected in descant.compile(model)(inputs).items():
        np.testing.assert_array_equal(found[name], expected)
    assert done.lower_bound <= done.run.cycles <= most


def test_the_instructions_ignore_the_values_and_the_images_hold_only_leaves():
    model = descant.load(models.svm(20))
    large = {"x": np.arange(100, 120), "w": np.arange(200, 220), "y": 300}
    first, second = (
        schedule(model, each, Config()).program for each in (small_integers(model), large)
    )
    assert (first.streams, first.memory_instructions) == (
        second.streams,
        second.memory_instructions,
    )
    assert {x for each in second.nd for x in each} == {*large["x"], 300}
    assert sorted(x for each in second.nw for x in each) == [*large["w"]]


@pytest.mark.parametrize("name", ["linear_55", "svm_54", "svm_wifi_10_5", "logistic_54"])
def test_polymaths_json_keeps_its_ids_and_its_order(corpus, cli, name):
    source = corpus / f"dfg-verigood/{name}.json"
    assert cli("schedule", source, "-o", "p").exit_code == 0
    sink = next(node for node in oracles.read_nodes(source) if node["id"] == 1)
    assert [each.node for each in read_program(Path("p")).outputs] == sink["parents"]
    assert cli("simulate", "p", "--report", "r.json", "--trace", "t.json").exit_code == 0
    recorded = corpus / "tabla-programs" / name
    expected = json.loads((recorded / "expected.json").read_text())
    by_node = dict(zip(read_program(recorded).dfg.results, expected["dfg_outputs"], strict=True))
    report = json.loads(Path("r.json").read_text())
    assert report["outputs"] == [by_node[id] for id in sink["parents"]]
    assert report["cycles"] <= (140 if name == "linear_55" else expected["rtl_cycles"] / 3)
    spans = [e for e in json.loads(Path("t.json").read_text()) if e["cat"] == "compute"]
    assert len(spans) == sum(map(len, report["issue"]))


@pytest.mark.parametrize(
    ("program", "config", "values", "cause"),
    [
        ("linear(200)", {"namespace_size": 2}, {}, "needs 201 words of ND, and there are 56 x 2"),
        ("linear(4)", {}, {"y": 0.5}, "y is 0.5, and the machine holds only integers"),
        ("linear(4)", {}, {"y": 40000}, "integers of 16 bits"),
        ("fft(1)", {}, {}, "1 node of 'sqrt', which the machine lacks"),
        ("linear(4)", {"num_pes": 48}, {}, "c.json: the Verilog's rings work with 2, 4 or 8"),
        ("linear(4)", {"num_lanes": 8}, {}, "num_lanes must be 16"),
    ],
)
def test_what_does_not_suit_the_machine_is_refused(cli, program, config, values, cause):
    Path("m.py").write_text(f"from descant.models import *\ngraph = {program}")
    Path("c.json").write_text(json.dumps(config))
    np.savez("x.npz", **small_integers(descant.load("m.py")) | values)
    result = cli(*"schedule m.py --inputs x.npz --config c.json -o p".split())
    assert result.exit_code == 2 and cause in result.stderr and not Path("p").exists()


def test_verigoods_configurations_are_read(corpus):
    for name in ("config", "simulator_config"):
        assert (
            Config.of(json.loads((corpus / f"tabla-programs/{name}.json").read_text())).num_pus == 8
        )


def test_arithmetic_that_changes_a_result_is_warned_of():
    model = descant.load(models.logistic(3))
    with pytest.warns(descant.DescantWarning, match="sigmoid of 0 is 0.5, and the machine's is 0"):
        schedule(model, {"x": [1, 1, 1], "w": [0, 0, 0], "y": 1}, Config())


@pytest.mark.parametrize(
    ("first_role", "sink", "expected"),
    [
        ("state", [6, 7], {"w": [7, 8, 6], "output": [9]}),
        ("state", [7, 5], {"output": [9]}),
        ("temp", [6], {"w": [7, 8, 6]}),
    ],
    ids=["a partial update", "a temporary leaf in the sink", "a weight that was copied"],
)
def test_a_bare_graphs_results_are_those_of_run(cli, first_role, sink, expected):
    rows = [
        ("source", None, [], None),
        ("sink", None, sink, None),
        ("x", "input", [0], 1),
        ("w(0,)", first_role, [0], 1),
        ("w(2,)", "state", [0], 1),
        ("2", "temp", [0], 2),
        ("-", "state", [4, 2], None),
        ("+", None, [3, 5], None),
    ]
    keys = "operation", "dataType", "parents", "computed"
    nodes = [{"id": id, **dict(zip(keys, row, strict=True))} for id, row in enumerate(rows)]
    Path("g.json").write_text(json.dumps(nodes))
    np.savez("x.npz", x=3, w=[7, 8, 9])
    result = cli(*"schedule g.json --inputs x.npz -o p".split())
    assert result.exit_code == 0 and not result.stderr
    assert cli(*"run g.json --inputs x.npz -o run.npz".split()).exit_code == 0
    assert cli(*"simulate p -o machine.npz".split()).exit_code == 0
    # The program holds nothing of w[1], which has no node.
    on_machine = expected | ({"w": [7, 0, 6]} if "w" in expected else {})
    for file, wanted in ("run.npz", expected), ("machine.npz", on_machine):
        with np.load(file) as found:
            assert {name: x.tolist() for name, x in found.items()} == wanted


def test_a_wrong_schedule_is_never_written(cli, monkeypatch):
    program = Schedule.program
    monkeypatch.setattr(
        Schedule, "program", lambda *x: replace(p := program(*x), outputs=p.outputs[::-1])
    )
    with pytest.raises(DescantError, match="a fault in Descant"):
        schedule(descant.load(models.linear(2)), {"x": [1, 2], "w": [3, 4], "y": 1}, Config())


@pytest.mark.slow
def test_the_manuals_digits_classify_as_on_the_tabla_back_end(cli):
    images, labels = digits.data()[1], digits.data()[3]
    onnx.save(digits.mlp(), "mlp.onnx")
    np.savez("samples.npz", x=digits.data()[0])
    np.savez("image.npz", x=images[:1])
    page = (ROOT / "docs/reference/machine.md").read_text("utf-8")
    for line in page.split("```sh\n")[1].split("```")[0].splitlines():
        result = cli(*shlex.split(line)[1:])
        assert result.exit_code == 0, result.stderr
    model = descant.load("mlp.json")
    run = descant.compile(model, "tabla")
    with np.load("scores.npz") as scores:
        np.testing.assert_array_equal(scores["y"], run({"x": images[:1]})["y"])
    plan, right = Schedule(dfg_of(model, {"x": images[:1]}), Config()), 0
    for image, label in zip(images[:6, None], labels, strict=False):
        dfg = dfg_of(model, {"x": image})
        scores = named_results(dfg, Simulator(plan.program(dfg)).run(0).outputs)["y"]
        np.testing.assert_array_equal(scores, run({"x": image})["y"])
        right += scores.argmax() == label
    assert right >= 5
