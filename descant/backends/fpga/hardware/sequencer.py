"""Fetches instructions, runs their nested loops, and issues a step in each cycle."""

from amaranth import Cat, Module, Mux, Signal, Value, unsigned
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from descant.backends.fpga.encoding import ACCESSES, BUS_BITS, INSTRUCTION, PIECE_BITS, PIECES
from descant.backends.fpga.hardware.parts import block_ram, read
from descant.backends.fpga.hardware.steps import STEP, layout_of
from descant.dialects.simd.machine import ADDRESS_BITS, LOOPS, Machine


class Sequencer(wiring.Component):
    start: In(1)
    idle: Out(1, init=1)
    done: Out(1)
    """In the last cycle of a sample."""
    step: Out(STEP)
    store: In(1)
    store_address: In(ADDRESS_BITS)
    store_word: In(BUS_BITS)

    def __init__(self, machine: Machine):
        self.machine = machine
        super().__init__()

    def _fetched(self, m: Module, counter: Signal) -> data.View:
        """A memory for each piece that the host writes."""
        pieces: list[Value] = []
        for n in range(PIECES):
            writes = self.store & (self.store_address[:PIECE_BITS] == n)
            written = writes, self.store_address[PIECE_BITS:], self.store_word
            ram = block_ram(
                m, f"program{n}", unsigned(BUS_BITS), self.machine.instructions, *written
            )
            pieces.append(read(m, f"piece{n}", ram, counter))
        fetched = Signal(layout_of(INSTRUCTION))
        m.d.comb += fetched.eq(Cat(pieces))
        return fetched

    def elaborate(self, platform: object) -> Module:
        m = Module()
        counter = Signal(range(self.machine.instructions))
        fetched = self._fetched(m, counter)
        current = Signal(layout_of(INSTRUCTION), reset_less=True)
        fetching = Signal()
        running = Signal()
        waiting = Signal()
        begins = Signal()
        counts = Signal.like(current.counts, reset_less=True)
        is_last = Cat(count[-1] for count in counts)
        # The innermost loop that is not in its last turn goes on, and those inside it start again.
        moves = [is_last[:level].all() for level in range(LOOPS)]
        step, ends_result = self.step, (is_last | ~current.combined).all()
        is_last_row = (is_last | ~current.lane_loop).all()
        m.d.comb += [
            step.formula.eq(current.formula),
            step.lanes.eq(Mux(is_last_row, current.last_lanes, self.machine.lanes)),
            step.begins.eq(begins),
            step.writes.eq(running & ends_result),
            step.ends_output.eq(current.ends_output & is_last.all()),
        ]
        for name in ACCESSES:
            access, delta = current[name], 0
            for level in range(LOOPS):
                delta |= Mux(moves[level] & ~is_last[level], access.deltas[level], 0)
            m.d.sync += access.base.eq(access.base + delta)
            m.d.comb += step[name].eq(Cat(access.memory, access.spread, access.base))
        with m.If(running):
            m.d.sync += begins.eq(ends_result)
            for level, count in enumerate(counts):
                with m.If(moves[level]):
                    m.d.sync += count.eq(Mux(is_last[level], current.counts[level], count - 1))

        m.d.sync += fetching.eq(0)
        with m.If(self.idle & self.start):
            m.d.sync += [self.idle.eq(0), fetching.eq(1)]
        with m.If(running & is_last.all() | waiting):
            is_over = current.wait[-1]
            m.d.comb += self.done.eq(is_over & current.ends_sample)
            m.d.sync += [
                running.eq(0),
                waiting.eq(~is_over),
                current.wait.eq(current.wait - 1),
                self.idle.eq(self.done),
                fetching.eq(is_over & ~current.ends_sample),
            ]
        with m.If(fetching):
            m.d.sync += [
                current.eq(fetched),
                counts.eq(fetched.counts),
                running.eq(1),
                begins.eq(1),
            ]
            m.d.sync += counter.eq(Mux(fetched.ends_sample, 0, counter + 1))
        return m
