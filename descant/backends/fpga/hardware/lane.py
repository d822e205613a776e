"""One lane: its share of each memory, and its arithmetic. Each `Stage` ends in a register."""

from typing import Any

from amaranth import Cat, Const, Elaboratable, Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from descant.backends.fpga.encoding import (
    COMBINER_CODES,
    FORMULA,
    FUNCTION_CODES,
    JOIN_CODES,
    MEMORY_CODES,
)
from descant.backends.fpga.hardware.parts import (
    NUMBER,
    added,
    block_ram,
    combined,
    control,
    less,
    read,
    register,
)
from descant.dialects.simd.machine import (
    FACTOR_BITS,
    SHIFTS,
    WIDE,
    WORD_BITS,
    Machine,
    Memory,
    Stage,
)

LANE_OUTPUTS = ("a_fetched", "b_fetched", "c_fetched", "total", "result")


def lane_ports(machine: Machine) -> dict[str, wiring.Member]:
    """A row, a word or the offset comes in the stage that uses it, and a control one ahead."""
    rows = {"scratch": machine.scratch_rows, "weights": machine.weight_rows}
    of_operands = {
        f"{x}_{name}": member
        for x in "abc"
        for name, member in {
            "row": In(range(machine.scratch_rows)),
            "memory": In(2),
            "spread": In(1),
            "word": In(NUMBER),
        }.items()
    }
    return of_operands | {
        "weights_row": In(range(machine.weight_rows)),
        "input_row": In(range(2 * machine.input_rows)),
        "arrives": In(1),
        "arrival_row": In(range(2 * machine.input_rows)),
        "arrival": In(WORD_BITS),
        **{f"formula_{name}": In(width) for name, width in FORMULA.items()},
        "is_active": In(1),
        "takes_plus": In(1),
        "begins": In(1),
        "early_function": In(FORMULA["function"]),
        "tree": In(NUMBER),
        "result_row": In(range(max(rows.values()))),
        **{f"writes_{name}": In(1) for name in rows},
        **dict.fromkeys(LANE_OUTPUTS, Out(NUMBER)),
    }


class Lane(wiring.Component):
    def __init__(self, machine: Machine):
        self.machine = machine
        super().__init__(lane_ports(machine))

    def _operands(self, m: Module) -> list[Value]:
        machine, result, word = self.machine, (self.result_row, self.result), signed(WORD_BITS)
        to_scratch = control(m, "writes_scratch", self.writes_scratch)
        to_weights = control(m, "writes_weights", self.writes_weights)
        arrival = self.arrives, self.arrival_row, self.arrival
        scratch = block_ram(m, "scratch", NUMBER, machine.scratch_rows, to_scratch, *result)
        weights = block_ram(m, "weights", word, machine.weight_rows, to_weights, *result)
        samples = block_ram(m, "samples", word, 2 * machine.input_rows, *arrival)
        weight = read(m, "weight", weights, self.weights_row)
        sample = read(m, "sample", samples, self.input_row)
        operands: list[Value] = []
        for x in "abc":
            row, fetched, shared = (getattr(self, f"{x}_{n}") for n in ("row", "fetched", "word"))
            code, spread = (
                control(m, name, getattr(self, name)) for name in (f"{x}_memory", f"{x}_spread")
            )
            narrow = Mux(code == MEMORY_CODES[Memory.WEIGHTS], weight, sample)
            wide = read(m, f"{x}_scratch", scratch, row)
            own = Mux(code == MEMORY_CODES[Memory.SCRATCH], wide, narrow)
            m.d.comb += fetched.eq(register(m, f"{x}_own", own))
            operands.append(Mux(spread, register(m, f"{x}_held", fetched), shared))
        return operands

    def _applied(self, m: Module, a: Signal, b: Signal, c: Signal, inverts: Signal) -> Value:
        """One adder serves every function, as `b` comes inverted unless it is added or joined."""
        is_ = {
            name: control(m, f"is_{name}", self.formula_function == code)
            for name, code in FUNCTION_CODES.items()
        }
        total = added(a, b, inverts)
        is_less, is_equal, holds = total[-1], (a ^ b).all(), c.any()
        takes_total = is_["add"] | is_["sub"] | is_["ramp"] & ~is_less
        takes_a = is_["copy"] | Mux(is_less, is_["min"], is_["max"]) | is_["select"] & holds
        takes_b = Mux(is_less, is_["max"], is_["min"]) | is_["select"] & ~holds
        truth = is_less & (is_["lt"] | is_["le"]) | Mux(is_equal, is_["le"] | is_["eq"], is_["ne"])
        return Mux(takes_total, total, 0) | Mux(takes_a, a, 0) | Mux(takes_b, ~b, 0) | truth

    def _accumulated(self, m: Module, x: Signal, b: Signal, c: Signal) -> Signal:
        multiplies = control(m, "multiplies", self.formula_multiplies)
        combiner = control(m, "combiner", self.formula_combiner)
        is_active, takes_plus, begins = (
            control(m, name, getattr(self, name)) for name in ("is_active", "takes_plus", "begins")
        )
        # The combiner arrives in the stage that multiplies, where only its identity is needed.
        is_max, is_min = (self.formula_combiner == COMBINER_CODES[name] for name in ("max", "min"))
        identity = Mux(is_max, WIDE[0], Mux(is_min, WIDE[-1], 0))
        product = x[:FACTOR_BITS].as_signed() * c[:FACTOR_BITS].as_signed()
        term = register(m, "term", Mux(is_active, Mux(multiplies, product, x), identity))
        start = register(m, "start", Mux(takes_plus, b, identity))
        so_far = Signal(NUMBER, reset_less=True)
        m.d.sync += so_far.eq(combined(combiner, Mux(begins, start, so_far), term))
        return so_far

    def _finished(self, m: Module, b: Signal) -> Signal:
        crosses, shift = (
            control(m, "crosses", self.formula_crosses),
            control(m, "shift", self.formula_shift),
        )
        x = register(m, "offset_added", Mux(crosses, self.tree, self.total) + self.formula_offset)
        x = Cat(Const(0, -SHIFTS.start), x).as_signed()
        # The long shifts come first, so that the later ones have fewer bits to move.
        for n in reversed(range(len(shift))):
            x = Mux(shift[n], x.shift_right(1 << n), x)
        x = register(m, "shifted", x)
        low, high = register(m, "low", self.formula_low), register(m, "high", self.formula_high)
        x = register(m, "clamped", Mux(less(x, low), low, Mux(less(high, x), high, x)))
        subtracts = self.formula_join == JOIN_CODES["taken_from"]
        joins = subtracts | (self.formula_join == JOIN_CODES["added_to"])
        b = register(m, "b_waiting", b, Stage.CLAMP - Stage.MULTIPLY)
        b, subtracts = register(m, "b_joined", Mux(joins, b, 0)), control(m, "minus", subtracts)
        return register(m, "joined", added(b, Mux(subtracts, ~x, x), subtracts))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        a, b, c = self._operands(m)
        is_kept = self.early_function.matches(FUNCTION_CODES["copy"], FUNCTION_CODES["add"])
        inverts = control(m, "inverts", ~is_kept)
        a, b, c = register(m, "a", a), register(m, "b", Mux(inverts, ~b, b)), register(m, "c", c)
        x = register(m, "applied", self._applied(m, a, b, c, control(m, "carry", inverts)))
        b, c = register(m, "b_later", b), register(m, "factor", c)
        m.d.comb += self.total.eq(self._accumulated(m, x, b, c))
        m.d.comb += self.result.eq(self._finished(m, b))
        return m


class WiredLane(Elaboratable):
    """A lane with its connections. As with a memory, the platform may put its own in place."""

    def __init__(self, machine: Machine, inputs: dict[str, Value], outputs: dict[str, Signal]):
        self.machine, self.inputs, self.outputs = machine, inputs, outputs

    def elaborate(self, platform: Any) -> Elaboratable:
        if hasattr(platform, "get_lane"):
            return platform.get_lane(self)
        m = Module()
        m.submodules.lane = lane = Lane(self.machine)
        m.d.comb += [getattr(lane, name).eq(x) for name, x in self.inputs.items()]
        m.d.comb += [x.eq(getattr(lane, name)) for name, x in self.outputs.items()]
        return m
