import json
import re
import warnings
from dataclasses import replace

import numpy as np
import pytest

from descant.backends.tabla.hardware import transfers
from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.dfg import Dfg, DfgNode
from descant.backends.tabla.hardware.hardware_files import write_hardware_files
from descant.backends.tabla.hardware.instructions import Instruction, Kind, Source, Widths
from descant.backends.tabla.hardware.memory import Action, MemoryInstruction, weight_streams
from descant.backends.tabla.hardware.program import Output, Program
from descant.backends.tabla.hardware.program_files import read_program
from descant.backends.tabla.hardware.timing import PHASES
from descant.backends.tabla.simulate.simulator import Simulator
from descant.support.errors import DescantError, DescantWarning

ADD = Instruction(1, Source(Kind.ND, 0), Source(Kind.NW, 0), nw=1)


def sum_on_pe_17(config):
    """An input of 5 plus a weight of -2, into a word of its own. NM holds a spare -1."""

    def only(*words):
        return [[*words] if pe == 17 else [] for pe in range(config.num_pes)]

    widths = Widths(4, 1, 1, config.pes_per_pu.bit_length(), config.num_pus.bit_length())
    axi = weight_streams(only(-2, 0))
    axi[0] += [0, 5, 0, 0]
    loads = [
        MemoryInstruction(Action.READ, 1),
        MemoryInstruction(Action.SHIFT, 0, {1: 1}),
        MemoryInstruction(Action.WAIT),
        MemoryInstruction(Action.LOOP),
    ]
    nodes = {
        2: DfgNode("x", "input", value=5),
        3: DfgNode("w", "state", value=-2),
        4: DfgNode("+", "output", (2, 3)),
    }
    images = only(widths.encode(ADD)), only(4), only(5), only(-2), only(-1)
    return Program(config, widths, *images, axi, loads, Dfg(nodes, [4]), [Output(4, 17, 1)])


SUM = sum_on_pe_17(Config())


def with_rows(weights=(2, 0, 0, 0), sample=(1, 0, 0, 0)):
    """A program that moves so many rows on each port."""
    nw = [[] for _ in SUM.nw]
    nw[17:32:4] = [[7] * rows for rows in weights]
    reads = [
        MemoryInstruction(Action.READ, sum((row < rows) << n for n, rows in enumerate(sample)))
        for row in range(max(sample))
    ]
    loads = [*reads, *SUM.memory_instructions[1:]]
    return replace(SUM, nw=nw, memory_instructions=loads, outputs=[Output(4, 17, 0)])


def blank_samples(count, sizes=(4, 0, 0, 0)):
    return [np.zeros((count, size), int) for size in sizes]


def written(folder, program, name="sum", final_nw=None, samples=None):
    write_hardware_files(program, name, final_nw or program.loaded_nw, folder, samples)
    paths = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text() for path in paths}


def numbers(text):
    return [*map(int, text.split())]


def tables(text):
    """Each PE's words and then its default, found by line as VeriGOOD's simulator does."""
    found = [] if "(peId ==" in text else [[]]
    for line in text.splitlines():
        if "(peId ==" in line:
            assert f"(peId == {len(found)})" in line
            found.append([])
        elif "rdata = " in line:
            assert line.split(":")[0].strip() in (str(len(found[-1])), "default")
            found[-1].append(line[line.index("b") + 1 : line.index(";")])
    return found


def macros(files):
    return dict(re.findall(r"^`define (\S+) ?(.*)", files["config.vh"], re.MULTILINE))


def weight_counts(files):
    rows = re.findall(r"== (\d+) && pe == (\d+)\) \? 16'd(\d+)", files["mem-inst/weight_insts.vh"])
    return {(int(lane), int(slot)): int(count) for lane, slot, count in rows if count != "0"}


@pytest.mark.parametrize("name", ["linear_5", "linear_55", "svm_wifi_10_5"])
def test_the_files_hold_a_recorded_program(corpus, tmp_path, name):
    source = corpus / "tabla-programs" / name
    streams, memory = (
        json.loads((source / "program.json").read_text())["streams"],
        json.loads((source / "memory.json").read_text()),
    )
    program = read_program(source)
    files = written(tmp_path, program)

    end = "0" * program.widths.total
    assert tables(files["compute-inst/instruction_memory.v"]) == [[*x, end] for x in streams]
    assert tables(files["mem-inst/bufferM.v"]) == [
        [f"{word % 65536:016b}" for word in [*image, 0]] for image in memory["NM"]
    ]
    assert files["mem-inst/meminst.txt"].split() == memory["memory_instructions"]
    assert tables(files["mem-inst/ROM_ASIC.v"])[0][:-1] == memory["memory_instructions"]
    counts = weight_counts(files)
    for pe, image in enumerate(memory["NW"]):
        assert counts.get((pe % 16, pe // 16), 0) == len(image)
    for port, stream in enumerate(memory["axi_streams"]):
        assert numbers(files[f"mem-inst/axi/axi_{port}.txt"]) == stream
        weights = numbers(files[f"mem-inst/axi/output_weights/axi_{port}.txt"])
        assert len(weights) == 4 * max(counts.get((4 * port + n, 4), 0) for n in range(4))
        assert weights == stream[: len(weights)]
    assert int(macros(files)["DATA_MEM_SIZE"]) > max(map(len, memory["ND"]))


def test_an_outputs_own_word_is_counted_and_written_back(tmp_path):
    final_nw = [[-2, 3] if image else [] for image in SUM.nw]
    files = written(tmp_path, SUM, final_nw=final_nw)
    assert weight_counts(files) == {(1, 1): 2, (1, 4): 2}
    assert numbers(files["mem-inst/axi/output_weights/axi_0.txt"]) == [0, -2, 0, 0, 0, 3, 0, 0]
    kinds = "input_data", "input_weights", "output_weights"
    assert [files[f"sum_{kind}.txt"] for kind in kinds] == ["5\n", "-2\n", "3\n"]
    assert tables(files["mem-inst/bufferM.v"])[17] == ["1" * 16, "0" * 16]


def test_the_summary_has_each_label_of_verigoods_simulator_once(tmp_path):
    lines = written(tmp_path, SUM, samples=blank_samples(3))["summary.txt"].splitlines()
    for label, width in {
        "Op1 index": 4,
        "NI index": 1,
        "NS Index": 1,
        "PEGB": 4,
        "PUGB": 4,
        "Samples": 3,
    }.items():
        assert [line for line in lines if label in line] == [f"{label}: {width}"]


def test_the_build_follows_the_configuration(tmp_path):
    assert "DIV" not in macros(written(tmp_path / "default", SUM))
    files = written(tmp_path, sum_on_pe_17(Config(32, 8, queue_depth=100, divider=True)))
    expected = {"NUM_PU": "4", "NUM_PE": "8", "DIV": "", "BUS_FIFO_DEPTH": "128"}
    assert expected.items() <= macros(files).items()
    assert weight_counts(files) == {(1, 1): 2, (1, 2): 2}
    assert tables(files["mem-inst/ROM_ASIC.v"])[0][1] == f"{0b11_00_01_01_0000:040b}"


def test_the_operand_index_is_widened_to_address_the_spare_word_of_nd(tmp_path):
    files = written(tmp_path, replace(SUM, nd=[[*image] * 16 for image in SUM.nd]))
    assert {"DATA_MEM_SIZE": "32", "INDEX_IN_INST": "5"}.items() <= macros(files).items()
    word = tables(files["compute-inst/instruction_memory.v"])[17][0]
    assert replace(SUM.widths, operand_index=5).decode(int(word, 2)) == ADD


def test_more_memory_instructions_than_the_rom_has_addresses_are_refused(tmp_path):
    program = replace(SUM, memory_instructions=[MemoryInstruction(Action.READ, 1)] * 8193)
    with pytest.raises(DescantError, match=r"8193 memory instructions.*room for 8192"):
        written(tmp_path, program)


@pytest.mark.parametrize(
    ("name", "stem"), [("../a b/*/\n`c", "a_b_c"), ("..", "graph"), ("n" * 300, "n" * 100)]
)
def test_a_name_reaches_only_three_file_names(tmp_path, name, stem):
    plain = written(tmp_path / "plain", SUM)
    assert written(tmp_path / "odd", SUM, name) == {
        path.replace("sum_", f"{stem}_"): text for path, text in plain.items()
    }


def test_the_rom_restarts_on_a_word_that_does_nothing(tmp_path):
    """On its first instruction, it would run that twice."""
    rom = written(tmp_path, SUM)["compute-inst/instruction_memory.v"]
    loads = re.findall(r"if \((.*)\) data_out <= (\w+);", rom)
    assert loads == [("advance", "rdata"), ("ended & start", "IDLE")]


def test_a_port_carries_its_own_weight_rows_and_then_each_sample_unpadded(tmp_path):
    samples = blank_samples(2, (8, 0, 4, 0))
    samples[0].flat, samples[2].flat = range(16), [-32768, 32767, *range(6)]
    files = written(tmp_path, with_rows((2, 1, 0, 0), (2, 0, 1, 0)), samples=samples)
    assert [numbers(files[f"mem-inst/axi/axi_{port}.txt"]) for port in range(4)] == [
        [0, 7, 0, 0, 0, 7, 0, 0, *range(16)],
        [0, 7, 0, 0],
        [-32768, 32767, *range(6)],
        [],
    ]


def test_the_programs_own_sample_given_as_a_data_set_only_adds_its_count(tmp_path):
    plain = written(tmp_path / "plain", SUM)
    plain["summary.txt"] += "Samples: 1\n"
    samples = [np.array([[0, 5, 0, 0]]), *blank_samples(1)[1:]]
    assert written(tmp_path / "given", SUM, samples=samples) == plain


@pytest.mark.parametrize(
    ("samples", "message"),
    [
        ([], "one or more samples"),
        (blank_samples(0), "one or more samples"),
        (blank_samples(2, (8, 0, 0, 0)), r"of \[4, 0, 0, 0\] words, not .*\(2, 8\)"),
        (blank_samples(2)[:1] + blank_samples(3)[1:], r"\(2, 4\), \(3, 0\)"),
        ([each + 32768 for each in blank_samples(1)], "port 0 are not integers of 16 bits"),
        ([each + 0.5 for each in blank_samples(1)], "port 0 are not integers of 16 bits"),
    ],
)
def test_samples_that_the_ports_cannot_carry_are_refused(tmp_path, samples, message):
    with pytest.raises(DescantError, match=message):
        written(tmp_path, SUM, samples=samples)
    assert not [*tmp_path.iterdir()]


@pytest.mark.parametrize(
    ("weights", "sample", "message"),
    [
        (512, 1, "the weights take 512 rows.* at most 511 .*TX_SIZE_WIDTH.* to 10$"),
        (2, 512, "one sample takes 512 rows.* to 10$"),
        (600, 1024, "one sample takes 1024 rows.* to 11$"),
    ],
)
def test_a_request_of_over_511_rows_draws_one_warning(tmp_path, weights, sample, message):
    with pytest.warns(DescantWarning, match=message) as caught:
        written(tmp_path, with_rows((1, 0, weights, 0), (1, sample, 0, 0)))
    assert len(caught) == 1


def test_the_length_of_the_whole_stream_draws_no_warning(tmp_path):
    program = with_rows((511, 511, 0, 0), (511, 3, 0, 0))
    with warnings.catch_warnings(action="error"):
        written(tmp_path, program, samples=blank_samples(3, (2044, 12, 0, 0)))


@pytest.mark.parametrize(
    ("rows", "load", "write_back"),
    [
        ((1, 0, 0, 0), 11, 8),
        ((2, 2, 2, 0), 12, 10),
        ((4, 4, 6, 6), 16, 18),
        ((10, 10, 0, 0), 20, 26),
        ((15, 0, 3, 1), 25, 36),
        ((16, 15, 0, 0), 26, 37),
        ((1, 17, 16, 15), 27, 41),
        ((22, 14, 22, 14), 32, 46),
        ((32, 31, 0, 0), 42, 56),
        ((33, 0, 0, 0), 43, 60),
        ((100, 47, 5, 96), 110, 139),
        ((512, 3, 0, 0), 522, 626),
    ],
)
def test_the_weights_move_in_the_cycles_recorded_on_the_verilog(rows, load, write_back):
    program = with_rows(rows)
    assert transfers.weight_rows(program) == [*rows]
    assert transfers.load_cycles(program) == load
    assert transfers.write_back_cycles(program) == write_back


def test_a_stream_takes_the_cycles_recorded_on_the_verilog(corpus):
    """Its first sample began in phase 2. The last figure is when write-back began."""
    program = read_program(corpus / "tabla-programs" / "svm_54")
    simulator, between = Simulator(program), transfers.BETWEEN_SAMPLES
    starts = [0]
    for _ in range(4):
        starts.append(starts[-1] + simulator.run((2 + starts[-1]) % PHASES).cycles + between)
    starts[-1] -= between
    assert starts == [0, 625, 1254, 1880, 2502]
    assert transfers.sample_rows(program) == [14, 0, 0, 0]
    assert (transfers.load_cycles(program), transfers.write_back_cycles(program)) == (14, 14)
