"""Small circuits that the lanes, the datapath and the sequencer share."""

from amaranth import Cat, Module, Mux, Shape, Signal, Value, signed
from amaranth.lib import memory

from descant.backends.fpga.encoding import COMBINER_CODES
from descant.dialects.simd.machine import WIDE_BITS

NUMBER = signed(WIDE_BITS)


def register(m: Module, name: str, value: Value, cycles: int = 1, shape: Shape = NUMBER) -> Signal:
    for cycle in range(cycles):
        later = Signal(shape, name=f"{name}{cycle or ''}", reset_less=True)
        m.d.sync += later.eq(value)
        value = later
    return value


def control(m: Module, name: str, value: Value) -> Signal:
    """Register a control signal near its use.

    One cycle is too short to cross the chip and then fan out.
    """
    return register(m, f"{name}_now", value, shape=value.shape())


def block_ram(
    m: Module, name: str, shape: Shape, rows: int, writes: Value, row: Value, word: Value
) -> memory.Memory:
    m.submodules[name] = ram = memory.Memory(shape=shape, depth=rows, init=[])
    port = ram.write_port()
    m.d.comb += [port.en.eq(writes), port.addr.eq(row), port.data.eq(word)]
    for part in ("en", "addr", "data"):
        getattr(port, part).name = f"{name}_write_{part}"
    return ram


def read(m: Module, name: str, ram: memory.Memory, row: Value) -> Value:
    port = ram.read_port()
    port.addr.name, port.data.name = f"{name}_addr", f"{name}_data"
    m.d.comb += port.addr.eq(row)
    return port.data


def less(x: Value, y: Value) -> Value:
    """One carry chain. For `<`, Yosys may add a test of equality."""
    return (x - y)[-1]


def added(x: Value, y: Value, carry: Value) -> Value:
    """One carry chain, where a sum of three would take two."""
    return (Cat(carry, x).as_signed() + Cat(carry, y).as_signed())[1:].as_signed()


def combined(combiner: Value, x: Value, y: Value) -> Value:
    keeps_x = less(x, y) == (combiner == COMBINER_CODES["min"])
    return Mux(combiner == COMBINER_CODES["sum"], x + y, Mux(keeps_x, x, y))
