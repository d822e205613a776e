"""From Amaranth to Verilog. The lane and the memory are written once, and used many times."""

from amaranth import ClockSignal, Elaboratable, Instance, Module, ResetSignal, Shape
from amaranth.back import verilog
from amaranth.lib.memory import Memory

from descant.backends.fpga.hardware.accelerator import Accelerator
from descant.backends.fpga.hardware.lane import Lane, WiredLane, lane_ports
from descant.backends.fpga.hardware.tidying import tidied
from descant.dialects.simd.machine import Machine

# Amaranth would spell out each word's first value, which takes a third of its time.
_RAM = """\
// No read is used while its word is being written, so that case needs no logic.
module descant_ram #(parameter WIDTH = 16, ROWS = 1024) (
  input clk,
  input writes,
  input [$clog2(ROWS)-1:0] write_row,
  input [WIDTH-1:0] write_word,
  input reads,
  input [$clog2(ROWS)-1:0] read_row,
  output reg [WIDTH-1:0] read_word
);
  (* ram_style = "block", no_rw_check *)
  reg [WIDTH-1:0] words [0:ROWS-1];
`ifndef SYNTHESIS
  integer row;
  initial begin
    read_word = 0;
    for (row = 0; row < ROWS; row = row + 1) words[row] = 0;
  end
`endif
  always @(posedge clk) begin
    if (writes) words[write_row] <= write_word;
    if (reads) read_word <= words[read_row];
  end
endmodule

"""


class _Instances:
    """The platform, which Amaranth asks for each memory and `WiredLane` for each lane."""

    def __init__(self, machine: Machine, lane: str):
        self.lane = lane
        self.widths = {name: Shape.cast(x.shape).width for name, x in lane_ports(machine).items()}

    def get_lane(self, lane: WiredLane) -> Elaboratable:
        return Instance(
            self.lane,
            *(("i", name, x[: self.widths[name]]) for name, x in lane.inputs.items()),
            *(("o", name, x) for name, x in lane.outputs.items()),
            i_clk=ClockSignal(),
            i_rst=ResetSignal(),
        )

    def get_memory(self, memory: Memory) -> Elaboratable:
        """A copy for each read port."""
        (writer,) = memory.write_ports
        copies = [
            Instance(
                "descant_ram",
                p_WIDTH=len(writer.data),
                p_ROWS=memory.depth,
                i_clk=ClockSignal(),
                i_writes=writer.en,
                i_write_row=writer.addr,
                i_write_word=writer.data,
                i_reads=reader.en,
                i_read_row=reader.addr,
                o_read_word=reader.data,
            )
            for reader in memory.read_ports
        ]
        if len(copies) == 1:
            return copies[0]
        m = Module()
        for n, copy in enumerate(copies):
            m.submodules[f"copy{n}"] = copy
        return m


def convert(machine: Machine, top: str, lane: str) -> dict[str, str]:
    platform = _Instances(machine, lane)

    def text_of(part: Elaboratable, name: str) -> str:
        return tidied(
            verilog.convert(part, name, platform, emit_src=False, strip_internal_attrs=True)
        )

    return {top: text_of(Accelerator(machine), top), lane: _RAM + text_of(Lane(machine), lane)}
