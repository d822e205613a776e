import json
import re
from dataclasses import replace

import pytest

from descant.backends.tabla.hardware.config import Config
from descant.backends.tabla.hardware.dfg import Dfg, DfgNode
from descant.backends.tabla.hardware.hardware_files import write_hardware_files
from descant.backends.tabla.hardware.instructions import Instruction, Kind, Source, Widths
from descant.backends.tabla.hardware.memory import Action, MemoryInstruction, weight_streams
from descant.backends.tabla.hardware.program import Output, Program
from descant.backends.tabla.hardware.program_files import read_program
from descant.support.errors import DescantError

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


def written(folder, program, name="sum", final_nw=None):
    write_hardware_files(program, name, final_nw or program.loaded_nw, folder)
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
    lines = written(tmp_path, SUM)["summary.txt"].splitlines()
    for label, width in {
        "Op1 index": 4,
        "NI index": 1,
        "NS Index": 1,
        "PEGB": 4,
        "PUGB": 4,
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
