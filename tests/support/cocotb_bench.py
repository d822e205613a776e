"""The Verilog under cocotbext-axi's drivers, against the fast simulator. cocotb imports this."""

import itertools
import logging
import random

import cocotb
import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles
from cocotbext.axi import AxiLiteBus, AxiLiteMaster, AxiStreamBus, AxiStreamSink, AxiStreamSource
from support.random_instructions import small_machine
from support.verilog import random_design

from descant.backends.fpga.encoding import PIECE_BITS, PIECES, Region, Register, encode
from descant.backends.fpga.host import Host
from descant.dialects.simd.machine import WORD_BITS, Machine, Memory

# A short queue is soon full.
MACHINE = Machine(**vars(small_machine(4, 2)) | {"output_words": 8})
# This program sends four words for each sample, and changes a weight with each.
SEED, LENGTH, SAMPLES = 22, 6, 16


def _stalls(seed, share):
    rng = random.Random(seed)
    return (rng.random() < share for _ in itertools.count())


class Bench:
    def __init__(self, dut):
        self.dut = dut
        self.design, self.samples = random_design(SEED, MACHINE, LENGTH, SAMPLES)
        logging.getLogger(f"cocotb.{dut._name}").setLevel(logging.ERROR)
        timing = dut.clk, dut.rst
        self.host = AxiLiteMaster(AxiLiteBus.from_prefix(dut, "s_axil"), *timing)
        self.source, self.sink = (
            kind(AxiStreamBus.from_prefix(dut, prefix), *timing, byte_size=WORD_BITS)
            for kind, prefix in ((AxiStreamSource, "s_axis"), (AxiStreamSink, "m_axis"))
        )
        simulator, self.outputs = Host(self.design).device, []
        self.states = [self._state_of(simulator)]
        for sample in self.samples:
            self.outputs += simulator.stream(sample[None], 1).tolist()
            self.states.append(self._state_of(simulator))

    def _state_of(self, device):
        return {x: device.read(x, np.arange(len(y))) for x, y in self.design.images.items()}

    async def start(self):
        self.dut.rst.value = 1
        Clock(self.dut.clk, 10, "ns").start(start_high=False)
        await self.reset()
        writes, reads = self.host.write_if, self.host.read_if
        channels = writes.aw_channel, writes.w_channel, writes.b_channel, reads.r_channel
        for seed, each in enumerate((self.source, self.sink, *channels)):
            each.set_pause_generator(_stalls(seed, 0.4))
        words = encode(self.design.instructions, MACHINE)
        for n in range(0, len(words), 1 << PIECE_BITS):
            await self.host.write_dwords(Region.PROGRAM.address(n), words[n : n + PIECES])

    async def reset(self):
        self.dut.rst.value = 1
        await ClockCycles(self.dut.clk, 1)
        self.dut.rst.value = 0
        self.source.clear()
        self.sink.clear()
        await ClockCycles(self.dut.clk, 1)

    async def load_and_stream(self):
        for memory, image in self.design.images.items():
            await self.host.write(Region[memory.name].address(), image.astype("<i4").tobytes())
        await self.host.write_dword(Region.REGISTERS.address(Register.RUN), 1)
        for sample in self.samples:
            self.source.send_nowait(sample.astype(np.uint16).tolist())

    async def register(self, which):
        return await self.host.read_dword(Region.REGISTERS.address(which))

    async def words(self, memory, first, count):
        reply = await self.host.read(Region[memory.name].address(first), 4 * count)
        return np.frombuffer(reply.data, "<i4").tolist()

    async def check_the_end(self):
        for expected in self.outputs:
            packet = await self.sink.recv()
            assert np.uint16(packet.tdata).astype(np.int16).tolist() == expected
        while await self.register(Register.BUSY):
            pass
        assert await self.register(Register.SAMPLES) == SAMPLES
        for memory, expected in self.states[-1].items():
            assert await self.words(memory, 0, len(expected)) == expected.tolist()
        assert self.sink.empty()


@cocotb.test(timeout_time=500, timeout_unit="us")
async def stalls_and_reads_in_mid_stream(dut):
    bench = Bench(dut)
    await bench.start()
    bench.sink.set_pause_generator(None)
    bench.sink.pause = True
    await bench.load_and_stream()

    # With its queue full, the machine must stop, and hold the source back.
    await ClockCycles(dut.clk, SAMPLES * bench.design.cycles_per_sample)
    done = await bench.register(Register.SAMPLES)
    assert done == MACHINE.output_words // len(bench.outputs[0]) + 1 < SAMPLES // 2
    assert dut.s_axis_tvalid.value and not dut.s_axis_tready.value
    bench.sink.set_pause_generator(_stalls(9, 0.7))

    # A read must see the weight as it is between two samples.
    history = np.array([each[Memory.WEIGHTS] for each in bench.states])
    address = max(range(history.shape[1]), key=lambda n: len({*history[:, n]}))
    seen = set()
    while (before := done) < SAMPLES - 2:
        [weight] = await bench.words(Memory.WEIGHTS, address, 1)
        done = await bench.register(Register.SAMPLES)
        assert weight in history[before : done + 1, address]
        seen.add(weight)
    assert len(seen) > 2
    await bench.check_the_end()


@cocotb.test(timeout_time=500, timeout_unit="us")
async def reset_in_mid_run(dut):
    bench = Bench(dut)
    await bench.start()
    bench.sink.set_pause_generator(None)
    bench.sink.pause = True
    await bench.load_and_stream()
    while not await bench.register(Register.SAMPLES):
        pass
    await ClockCycles(dut.clk, bench.design.cycles_per_sample // 2)
    assert dut.m_axis_tvalid.value and await bench.register(Register.BUSY)

    await bench.reset()
    assert not dut.m_axis_tvalid.value and not dut.s_axis_tready.value
    assert [await bench.register(each) for each in Register] == [0] * len(Register)
    # The program outlives the reset.
    bench.sink.set_pause_generator(_stalls(9, 0.4))
    await bench.load_and_stream()
    await bench.check_the_end()
