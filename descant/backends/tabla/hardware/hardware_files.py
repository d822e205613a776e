"""The files that a build of TABLA's Verilog, its testbench and VeriGOOD's simulator read."""

import re
from collections.abc import Iterable
from pathlib import Path

from descant.backends.tabla.hardware import verilog
from descant.backends.tabla.hardware.memory import MEMORY_WORD_BITS, weight_streams
from descant.backends.tabla.hardware.program import Images, Program
from descant.dialects.tabla.alu import as_word

_LONGEST_NAME = 100


def write_hardware_files(program: Program, name: str, final_nw: Images, folder: Path) -> None:
    """Into a folder that is not in use yet. `final_nw` is each PE's NW after the run."""
    stem = re.sub(r"[^A-Za-z0-9_]+", "_", name)[:_LONGEST_NAME].strip("_") or "graph"
    results = sorted((index, pe) for _, pe, index in program.outputs)
    files = {
        "config.vh": verilog.build_parameters(program),
        "summary.txt": _summary(program),
        "compute-inst/instruction_memory.v": verilog.instruction_memory(program),
        "mem-inst/ROM_ASIC.v": verilog.memory_rom(program),
        "mem-inst/bufferM.v": verilog.constant_memory(program),
        "mem-inst/weight_insts.vh": verilog.weight_counts(program),
        "mem-inst/meminst.txt": _lines(
            f"{each.encode():0{MEMORY_WORD_BITS}b}" for each in program.memory_instructions
        ),
        f"{stem}_input_data.txt": _lines(_leaves(program, "input")),
        f"{stem}_input_weights.txt": _lines(_leaves(program, "state")),
        f"{stem}_output_weights.txt": _lines(final_nw[pe][index] for index, pe in results),
    }
    for port, (read, written) in enumerate(
        zip(program.axi_streams, weight_streams(final_nw), strict=True)
    ):
        files[f"mem-inst/axi/axi_{port}.txt"] = _lines(read)
        files[f"mem-inst/axi/output_weights/axi_{port}.txt"] = _lines(written)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())


def _lines(values: Iterable[object]) -> str:
    return "".join(f"{value}\n" for value in values)


def _leaves(program: Program, type: str) -> list[int]:
    nodes = program.dfg.nodes.values()
    return [as_word(node.value or 0) for node in nodes if not node.args and node.type == type]


def _summary(program: Program) -> str:
    """VeriGOOD's simulator finds the five widths by their labels, so no other may contain one."""
    widths = verilog.built_widths(program)
    figures = {
        "Compute instructions": sum(map(len, program.streams)),
        "Most instructions on one PE": max(map(len, program.streams)),
        "Memory instructions": len(program.memory_instructions),
        "Most ND words": max(map(len, program.nd)),
        "Most NW words": max(map(len, program.loaded_nw)),
        "Most NM words": max(map(len, program.nm)),
        "Instruction bits": widths.total,
        "Op1 index": widths.operand_index,
        "NI index": widths.ni_index,
        "NS Index": widths.nw_index,
        "PEGB": widths.pegb_field,
        "PUGB": widths.pugb_field,
    }
    return _lines(f"{label}: {value}" for label, value in figures.items())
