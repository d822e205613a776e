"""The files that a build of TABLA's Verilog, its testbench and VeriGOOD's simulator read."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from descant.backends.tabla.hardware import transfers, verilog
from descant.backends.tabla.hardware.memory import MEMORY_WORD_BITS, PORT_LANES, weight_streams
from descant.backends.tabla.hardware.program import Images, Program
from descant.dialects.tabla.alu import WORD_BITS, WORDS, as_word
from descant.support.arrays import Array
from descant.support.errors import DescantError, warn

_LONGEST_NAME = 100


def write_hardware_files(
    program: Program,
    name: str,
    final_nw: Images,
    folder: Path,
    samples: Sequence[Array] | None = None,
) -> None:
    """Write the files into a new folder. `final_nw` is each PE's NW after the last sample.

    `samples` replaces the program's one sample. It has an array for each port, with a row for each
    sample, whose words are those of `program.leaves.ports`.
    """
    streams = program.axi_streams if samples is None else _streams_of(program, samples)
    stem = re.sub(r"[^A-Za-z0-9_]+", "_", name)[:_LONGEST_NAME].strip("_") or "graph"
    results = sorted((index, pe) for _, pe, index in program.outputs)
    files = {
        "config.vh": verilog.build_parameters(program),
        "summary.txt": _summary(program, None if samples is None else len(samples[0])),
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
    for port, (read, written) in enumerate(zip(streams, weight_streams(final_nw), strict=True)):
        files[f"mem-inst/axi/axi_{port}.txt"] = _lines(read)
        files[f"mem-inst/axi/output_weights/axi_{port}.txt"] = _lines(written)
    _warn_of_long_requests(program)
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(text.encode())


def _streams_of(program: Program, samples: Sequence[Array]) -> list[list[int]]:
    """With no padding between samples: what a port has read ahead stays in its queue."""
    sizes = [rows * PORT_LANES for rows in transfers.sample_rows(program)]
    shapes = [words.shape for words in samples]
    count = len(samples[0]) if samples and samples[0].ndim else 0
    if not count or shapes != [(count, size) for size in sizes]:
        raise DescantError(
            f"the ports take one or more samples of {sizes} words, not arrays of shapes {shapes}"
        )
    streams = weight_streams(program.loaded_nw)
    for port, words in enumerate(samples):
        if words.size and (
            words.dtype.kind not in "iu" or words.min() < WORDS[0] or words.max() > WORDS[-1]
        ):
            raise DescantError(f"the samples of port {port} are not integers of {WORD_BITS} bits")
        streams[port] += words.ravel().tolist()
    return streams


def _warn_of_long_requests(program: Program) -> None:
    """The weights are one request, and each sample is another, so their number does not count."""
    rows, what = max(
        (max(transfers.weight_rows(program)), "the weights take"),
        (max(transfers.sample_rows(program)), "one sample takes"),
    )
    if rows > (most := (1 << transfers.STOCK_TX_SIZE_WIDTH) - 1):
        warn(
            f"{what} {rows} rows of an AXI port, and VeriGOOD's Verilog asks for at most {most} "
            f"at a time; raise TX_SIZE_WIDTH in its tabla_wrapper.v to {rows.bit_length()}"
        )


def _lines(values: Iterable[object]) -> str:
    return "".join(f"{value}\n" for value in values)


def _leaves(program: Program, type: str) -> list[int]:
    nodes = program.dfg.nodes.values()
    return [as_word(node.value or 0) for node in nodes if not node.args and node.type == type]


def _summary(program: Program, samples: int | None) -> str:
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
        **({} if samples is None else {"Samples": samples}),
    }
    return _lines(f"{label}: {value}" for label, value in figures.items())
