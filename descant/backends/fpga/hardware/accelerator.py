"""The whole machine, with its two AXI-Stream ports and its AXI4-Lite port for the host."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import fifo, wiring
from amaranth.lib.wiring import In, Out

from descant.backends.fpga.encoding import BUS_BITS, MEMORY_CODES, TO_HOST, Region, Register
from descant.backends.fpga.hardware.datapath import Datapath
from descant.backends.fpga.hardware.sequencer import Sequencer
from descant.backends.fpga.hardware.steps import STEP
from descant.dialects.simd.machine import (
    ADDRESS_BITS,
    LATENCY,
    SHIFTS,
    WIDE,
    WORD_BITS,
    Machine,
    Memory,
)

_HOST_ADDRESS_BITS = Region.SCRATCH.address().bit_length()


def _ports(machine: Machine) -> dict[str, wiring.Member]:
    def channel(prefix: str, flow: wiring.Flow, **widths: int) -> dict[str, wiring.Member]:
        members = {name: flow(width) for name, width in widths.items()}
        members |= {"valid": flow(1), "ready": flow.flip()(1)}
        return {prefix + name: each for name, each in members.items()}

    return (
        channel("s_axis_t", In, data=WORD_BITS * machine.input_words, last=1)
        | channel("m_axis_t", Out, data=WORD_BITS, last=1)
        | channel("s_axil_aw", In, addr=_HOST_ADDRESS_BITS)
        | channel("s_axil_w", In, data=BUS_BITS)
        | channel("s_axil_b", Out, resp=2)
        | channel("s_axil_ar", In, addr=_HOST_ADDRESS_BITS)
        | channel("s_axil_r", Out, data=BUS_BITS, resp=2)
    )


class Accelerator(wiring.Component):
    def __init__(self, machine: Machine):
        self.machine = machine
        self.sequencer, self.datapath = Sequencer(machine), Datapath(machine)
        self.registers = [Signal(BUS_BITS, name=each.name.lower()) for each in Register]
        super().__init__(_ports(machine))

    def _receive(self, m: Module) -> Signal:
        """Fills one half of the input memory while the other is read. Returns which are full."""
        machine, datapath = self.machine, self.datapath
        groups = machine.lanes // machine.input_words
        full = Signal(2)
        filling = Signal()
        transfer = Signal(range(groups * machine.input_rows))
        m.d.comb += self.s_axis_tready.eq(
            self.registers[Register.RUN][0] & ~full.bit_select(filling, 1)
        )
        takes, group_bits = self.s_axis_tvalid & self.s_axis_tready, groups.bit_length() - 1
        m.d.sync += [
            datapath.arrives.eq(Cat(takes & (transfer[:group_bits] == n) for n in range(groups))),
            datapath.arrival_row.eq(Cat(transfer[group_bits:], filling)),
            datapath.arrival.eq(self.s_axis_tdata),
        ]
        with m.If(takes):
            m.d.sync += transfer.eq(transfer + 1)
            with m.If(self.s_axis_tlast):
                m.d.sync += [
                    full.bit_select(filling, 1).eq(1),
                    filling.eq(~filling),
                    transfer.eq(0),
                ]
        samples, cycles = self.registers[Register.SAMPLES], self.registers[Register.CYCLES]
        with m.If(self.sequencer.done):
            m.d.sync += [full.bit_select(datapath.half, 1).eq(0), datapath.half.eq(~datapath.half)]
            m.d.sync += samples.eq(samples + 1)
        m.d.comb += self.registers[Register.BUSY].eq(transfer.any() | full.any())
        with m.If(takes | self.registers[Register.BUSY][0]):
            m.d.sync += cycles.eq(cycles + 1)
        return full

    def _send(self, m: Module) -> Signal:
        """A sample starts only if all its results have room, so the pipeline never stalls."""
        written, words = self.datapath.written, self.machine.output_words
        m.submodules.queue = queue = fifo.SyncFIFOBuffered(width=WORD_BITS + 1, depth=2 * words + 1)
        m.d.comb += [
            queue.w_en.eq(written.writes & (written.result.memory == MEMORY_CODES[Memory.OUTPUT])),
            queue.w_data.eq(Cat(self.datapath.result[:WORD_BITS], written.ends_output)),
            Cat(self.m_axis_tdata, self.m_axis_tlast).eq(queue.r_data),
            self.m_axis_tvalid.eq(queue.r_rdy),
            queue.r_en.eq(self.m_axis_tready),
        ]
        has_room = Signal()
        # This is a cycle old, and so may lack one word, for which the queue has an extra place.
        m.d.sync += has_room.eq(queue.level <= words)
        return has_room

    def _serve_host(self, m: Module) -> Signal:
        """The host reaches a memory by a step of its own, between two samples.

        Returns whether it is keeping the next sample from starting.
        """
        sequencer, written = self.sequencer, self.datapath.written
        address = Signal(_HOST_ADDRESS_BITS)
        word = Signal(BUS_BITS)
        is_write = Signal()
        settling = Signal(LATENCY)
        step = Signal(STEP)
        # Icarus would never set the constant fields of a step that was assigned under a condition.
        takes_step = Signal()
        holds = Signal()
        index, region = address[2:][:ADDRESS_BITS], address[2:][ADDRESS_BITS:]
        codes = (MEMORY_CODES[x] for x in (Memory.WEIGHTS, Memory.SCRATCH))
        memory = Mux(region == Region.WEIGHTS, *codes)
        m.d.comb += [
            step.a.memory.eq(Mux(is_write, MEMORY_CODES[Memory.LITERAL], memory)),
            step.a.address.eq(Mux(is_write, 0, index)),
            step.formula.offset.eq(Mux(is_write, word, 0)),
            step.formula.shift.eq(-SHIFTS.start),
            Cat(step.formula.low, step.formula.high).eq(WIDE[-1] << BUS_BITS | -WIDE[0]),
            step.result.memory.eq(Mux(is_write, memory, TO_HOST)),
            step.result.address.eq(index),
            step.lanes.eq(self.machine.lanes),
            step.begins.eq(1),
            step.writes.eq(takes_step),
            self.datapath.step.eq(Mux(sequencer.idle, step, sequencer.step)),
            sequencer.store_address.eq(index),
            sequencer.store_word.eq(word),
            holds.eq(settling[0]),
        ]
        m.d.sync += settling.eq(settling >> 1)
        with m.FSM():
            with m.State("free"):
                with m.If(self.s_axil_awvalid & self.s_axil_wvalid):
                    m.d.comb += [self.s_axil_awready.eq(1), self.s_axil_wready.eq(1)]
                    m.d.sync += [address.eq(self.s_axil_awaddr), word.eq(self.s_axil_wdata)]
                    m.d.sync += is_write.eq(1)
                    m.next = "asked"
                with m.Elif(self.s_axil_arvalid):
                    m.d.comb += self.s_axil_arready.eq(1)
                    m.d.sync += [address.eq(self.s_axil_araddr), is_write.eq(0)]
                    m.next = "asked"
            with m.State("asked"):
                m.d.comb += holds.eq(settling[0] | (region != Region.REGISTERS))
                with m.If(region == Region.REGISTERS):
                    self._access_register(m, index, is_write, word)
                    m.next = "answered"
                with m.Elif(sequencer.idle & is_write):
                    m.d.comb += sequencer.store.eq(region == Region.PROGRAM)
                    m.d.comb += takes_step.eq(region != Region.PROGRAM)
                    m.d.sync += settling.eq(-1)
                    m.next = "answered"
                with m.Elif(region == Region.PROGRAM), m.If(~is_write):
                    m.d.sync += word.eq(0)
                    m.next = "answered"
                with m.Elif(sequencer.idle & ~settling[0]):
                    m.d.comb += takes_step.eq(1)
                    m.next = "reading"
            with m.State("reading"), m.If(written.writes & (written.result.memory == TO_HOST)):
                m.d.sync += word.eq(self.datapath.result)
                m.next = "answered"
            with m.State("answered"):
                m.d.comb += [self.s_axil_bvalid.eq(is_write), self.s_axil_rvalid.eq(~is_write)]
                with m.If(Mux(is_write, self.s_axil_bready, self.s_axil_rready)):
                    m.next = "free"
        m.d.comb += self.s_axil_rdata.eq(word)
        return holds

    def _access_register(self, m: Module, index: Signal, is_write: Signal, word: Signal) -> None:
        m.d.sync += word.eq(Cat(self.registers).word_select(index[:2], BUS_BITS))
        with m.If(is_write & (index[:2] == Register.RUN)):
            m.d.sync += self.registers[Register.RUN].eq(word[0])
            m.d.sync += [self.registers[x].eq(0) for x in (Register.SAMPLES, Register.CYCLES)]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.sequencer, m.submodules.datapath = self.sequencer, self.datapath
        has_sample = self._receive(m).bit_select(self.datapath.half, 1)
        m.d.comb += self.sequencer.start.eq(has_sample & self._send(m) & ~self._serve_host(m))
        return m
