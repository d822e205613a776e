"""The Verilog that belongs to one program: three ROMs and two headers.

The names of modules, ports and macros are those that VeriGOOD's TABLA sources refer to.
"""

from collections.abc import Sequence
from dataclasses import replace

from descant.backends.tabla.hardware.config import (
    LANES,
    LEAST_BUILT_PES,
    MOST_MEMORY_INSTRUCTIONS,
    NM_WORDS,
    PORTS,
)
from descant.backends.tabla.hardware.instructions import Widths
from descant.backends.tabla.hardware.memory import MEMORY_WORD_BITS, Action, MemoryInstruction
from descant.backends.tabla.hardware.program import Images, Program
from descant.backends.tabla.hardware.timing import PIPELINE_STAGES
from descant.dialects.tabla.alu import RESULT_BITS, WORD_BITS
from descant.support.errors import DescantError

_NM_ADDRESS_BITS = (NM_WORDS - 1).bit_length()

# VeriGOOD's simulator reads this file too. It takes each line with `rdata = ` for a word, from
# the first letter b on, and each `(peId ==` for the start of a PE.
_INSTRUCTION_MEMORY = """\
`timescale 1ns/1ps
module instruction_memory #(parameter integer addrLen = 1, dataLen = 32, peId = 0) (
  input clk, rstn, stall, start, restart,
  output reg [dataLen-1:0] data_out
);
  // Has no effect, and is not the end word, which would report this PE as finished.
  localparam [dataLen-1:0] IDLE = {5'd16, {(dataLen-5){1'b0}}};
  reg [addrLen-1:0] next;
  reg [dataLen-1:0] rdata;
  reg running;
  // From the second sample on, the load starts two cycles late, since the memory ROM must loop.
  // The PEs wait as long, so that every sample has the timing of the first.
  reg [1:0] waiting;
  wire ended = ~|data_out[dataLen-1 -: 5];
  wire advance = running & ~stall & ~ended;

  always @(posedge clk or negedge rstn)
    if (!rstn) begin
      running <= 0;
      waiting <= 0;
      next <= 0;
      data_out <= IDLE;
    end else begin
      waiting <= {waiting[0], ended & start};
      running <= waiting[1] | ((start | running) & ~ended);
      next <= ended ? 0 : next + advance;
      if (advance) data_out <= rdata;
      else if (ended & start) data_out <= IDLE;
    end

  generate
%s
  endgenerate
endmodule
"""

_CONSTANT_MEMORY = """\
`timescale 1ns/1ps
// The ports are connected by position.
module bufferM #(parameter addrLen = 4, dataLen = 16, peId = 0) (
  input clk, reset,
  input [addrLen-1:0] rd_addr,
  output reg [dataLen-1:0] data_out
);
  reg [dataLen-1:0] rdata;
  always @(posedge clk or posedge reset) data_out <= reset ? 0 : rdata;

  generate
%s
  endgenerate
endmodule
"""

_MEMORY_ROM = """\
`timescale 1ns/1ps
module ROM_ASIC #(parameter DATA_WIDTH = 56, ADDR_WIDTH = 13, INIT = "", TYPE = "") (
  input CLK, RESET, ENABLE,
  input [ADDR_WIDTH-1:0] ADDRESS,
  output reg [DATA_WIDTH-1:0] DATA_OUT,
  output reg DATA_OUT_VALID
);
  reg [DATA_WIDTH-1:0] rdata;
  always @(posedge CLK) begin
    if (ENABLE) DATA_OUT <= rdata;
    if (RESET | ENABLE) DATA_OUT_VALID <= !RESET;
  end

%s
endmodule
"""


def _table(address: str, words: Sequence[int], width: int, default: int = 0) -> str:
    mask = (1 << width) - 1
    rows = (
        f"    {label}: rdata = {width}'b{word & mask:0{width}b};\n"
        for label, word in (*enumerate(words), ("default", default))
    )
    return f"  always @(*) case ({address})\n{''.join(rows)}  endcase"


def _table_for_each_pe(address: str, images: Images, width: int) -> str:
    return "\n".join(
        f"  if (peId == {pe}) begin\n{_table(address, image, width)}\n  end"
        for pe, image in enumerate(images)
    )


def _nd_address_bits(program: Program) -> int:
    """With a word to spare: a fill counter that wraps leaves the readers waiting for ever."""
    return max(1, *map(len, program.nd)).bit_length()


def built_widths(program: Program) -> Widths:
    """The program's own, unless an address is wider than the operand index that it is cut from."""
    widths = program.widths
    needed = _nd_address_bits(program), widths.ni_index, widths.nw_index
    return replace(widths, operand_index=max(widths.operand_index, *needed))


def instruction_memory(program: Program) -> str:
    widths, streams = built_widths(program), program.streams
    if widths != program.widths:
        streams = [[widths.encode(program.widths.decode(x)) for x in each] for each in streams]
    return _INSTRUCTION_MEMORY % _table_for_each_pe("next", streams, widths.total)


def constant_memory(program: Program) -> str:
    return _CONSTANT_MEMORY % _table_for_each_pe("rd_addr", program.nm, WORD_BITS)


def memory_rom(program: Program) -> str:
    if (count := len(program.memory_instructions)) > MOST_MEMORY_INSTRUCTIONS:
        raise DescantError(
            f"loading the inputs takes {count} memory instructions, "
            f"and the machine has room for {MOST_MEMORY_INSTRUCTIONS}"
        )
    # With fewer than four PEs on a lane, the Verilog gives the slot one bit and not two.
    lane_bits = 3 if program.config.pes_per_lane == 4 else 2
    words = [each.encode(lane_bits) for each in program.memory_instructions]
    loop = MemoryInstruction(Action.LOOP).encode(lane_bits)
    width = MEMORY_WORD_BITS - (3 - lane_bits) * LANES
    return _MEMORY_ROM % _table("ADDRESS", words, width, loop)


def weight_counts(program: Program) -> str:
    """How many NW words each slot of each lane holds. The slot after the last has their sum."""
    images, lines = program.loaded_nw, ["`define WEIGHT_COUNT_MACRO(lanes,pe) ("]
    for lane in range(LANES):
        counts = [*map(len, images[lane::LANES])] or [0]
        lines += (
            f"(lanes == {lane} && pe == {slot}) ? 16'd{count} : "
            for slot, count in enumerate([*counts, sum(counts)])
        )
    return "\\\n".join([*lines, "16'd0)\n"])


def build_parameters(program: Program) -> str:
    config, widths = program.config, built_widths(program)
    # A queue's pointers wrap at a power of two, whatever its depth.
    depth = 1 << (config.queue_depth - 1).bit_length()
    groups: dict[str, dict[str, object]] = {
        "The array": {
            "NUM_PU": config.num_pus,
            "NUM_PE": config.pes_per_pu,
            "NUM_PE_VALID": config.num_pes,
            "LOG_NUM_PU": widths.pugb_field - 1,
            "LOG_NUM_PE": widths.pegb_field - 1,
            "NUM_AXI": PORTS,
            "BIT_WIDTH": WORD_BITS,
            "INTERNAL_BIT_WIDTH": RESULT_BITS,
            "SIGMOID": "",
            **({"DIV": ""} if config.divider else {}),
        },
        "Memories, in words, and their addresses, in bits": {
            "DATA_MEM_SIZE": 1 << _nd_address_bits(program),
            "WEIGHT_MEM_SIZE": 1 << widths.nw_index,
            "INTERIM_MEM_SIZE": 1 << widths.ni_index,
            "INDEX_IN_INST": widths.operand_index,
            "INDEX_META": min(_NM_ADDRESS_BITS, widths.operand_index),
            "INDEX_INST": (max(map(len, program.streams)) + 1).bit_length(),
            "LOG_MEM_NAME_SPACES": 2,
        },
        "Queues": dict.fromkeys(
            (
                "BUS_READ_DEPTH",
                "BUS_FIFO_DEPTH",
                "NEIGH_FIFO_DEPTH",
                "FIFO_DEPTH_MACRO(pe)",
                "FIFO_DEPTH_MACRO_PU(pe)",
            ),
            depth,
        ),
        "Pipeline registers. The cycle counts hold for these numbers": {**PIPELINE_STAGES},
        "Read only by a build that loads its ROM from a file": dict.fromkeys(
            ("MEM_INST_INIT", "MEM_INST_INIT_FPGA"), '"mem-inst/meminst.txt"'
        ),
    }
    lines = ["`timescale 1ns/1ps"]
    if config.num_pes < LEAST_BUILT_PES:
        lines.append(
            f"// With {PORTS} ports, the Verilog cannot load fewer than {LEAST_BUILT_PES} PEs."
        )
    for title, macros in groups.items():
        lines += ["", f"// {title}", *(f"`define {k} {v}".rstrip() for k, v in macros.items())]
    return "\n".join(lines) + "\n"
