"""Drives the hardware in Amaranth's own simulator, through its ports alone."""

import numpy as np
from amaranth.sim import Simulator

from descant.backends.fpga.encoding import PIECE_BITS, PIECES, Region, Register, encode
from descant.backends.fpga.hardware.accelerator import Accelerator


def run_in_amaranth(instructions, machine, images, samples):
    """The output packets, the memories as far as their images go, and the cycles."""
    top, packets, found = Accelerator(machine), [[]], {}

    async def offer(ctx, channel, **values):
        for name, value in {**values, channel + "valid": 1}.items():
            ctx.set(getattr(top, name), value)
        await ctx.tick().until(getattr(top, channel + "ready"))
        ctx.set(getattr(top, channel + "valid"), 0)

    async def write(ctx, address, word):
        await offer(ctx, "s_axil_aw", s_axil_awaddr=address, s_axil_wdata=word, s_axil_wvalid=1)
        await ctx.tick().until(top.s_axil_bvalid)

    async def read(ctx, address):
        await offer(ctx, "s_axil_ar", s_axil_araddr=address)
        return (await ctx.tick().sample(top.s_axil_rdata.as_signed()).until(top.s_axil_rvalid))[0]

    async def host(ctx):
        for ready in (top.s_axil_bready, top.s_axil_rready, top.m_axis_tready):
            ctx.set(ready, 1)
        for n, word in enumerate(encode(instructions, machine)):
            if n % (1 << PIECE_BITS) < PIECES:
                await write(ctx, Region.PROGRAM.address(n), word)
        for memory, image in images.items():
            for n in np.flatnonzero(image).tolist():
                await write(ctx, Region[memory.name].address(n), int(image[n]))
        await write(ctx, Region.REGISTERS.address(Register.RUN), 1)
        await ctx.tick().repeat(16)
        for sample in samples:
            transfers = sample.astype("<i2").reshape(-1, machine.input_words)
            for n, words in enumerate(transfers, 1):
                bits = int.from_bytes(words.tobytes(), "little")
                await offer(ctx, "s_axis_t", s_axis_tdata=bits, s_axis_tlast=n == len(transfers))
        while await read(ctx, Region.REGISTERS.address(Register.BUSY)):
            pass
        found["cycles"] = await read(ctx, Region.REGISTERS.address(Register.CYCLES))
        for memory, image in images.items():
            found[memory] = [
                await read(ctx, Region[memory.name].address(n)) for n in range(len(image))
            ]

    async def sink(ctx):
        signals = top.m_axis_tvalid, top.m_axis_tdata.as_signed(), top.m_axis_tlast
        async for _, _, is_valid, word, is_last in ctx.tick().sample(*signals):
            if is_valid:
                packets[-1].append(word)
                packets.extend([[]] * is_last)

    simulator = Simulator(top)
    simulator.add_clock(1e-8)
    simulator.add_testbench(host)
    simulator.add_testbench(sink, background=True)
    simulator.run()
    return packets[:-1], {memory: found[memory] for memory in images}, found["cycles"]
