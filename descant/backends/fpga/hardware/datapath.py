"""The lanes, and what joins them: the pipeline of steps, the broadcast and the tree."""

from operator import or_

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from descant.backends.fpga.encoding import JOIN_CODES, MEMORY_CODES
from descant.backends.fpga.hardware.lane import LANE_OUTPUTS, WiredLane
from descant.backends.fpga.hardware.parts import NUMBER, combined, control, register
from descant.backends.fpga.hardware.steps import STEP, delayed
from descant.dialects.simd.machine import WORD_BITS, Machine, Memory, Stage


class Datapath(wiring.Component):
    def __init__(self, machine: Machine):
        self.machine = machine
        # What comes out of each lane.
        self.lanes = [
            {name: Signal(NUMBER, name=f"lane{n}_{name}") for name in LANE_OUTPUTS}
            for n in range(machine.lanes)
        ]
        ports = {
            "step": In(STEP),
            "half": In(1),  # Of the input memory, in which the current sample is.
            "arrives": In(machine.lanes // machine.input_words),  # For each group of lanes.
            "arrival_row": In(range(2 * machine.input_rows)),
            "arrival": In(data.ArrayLayout(WORD_BITS, machine.input_words)),
            "written": Out(STEP),
            "result": Out(NUMBER),  # Of that step, if it is a single word.
        }
        super().__init__(ports)

    def _pipeline(self, m: Module) -> tuple[list[data.View], list[data.View]]:
        """The step in each stage, and in each level of the tree."""
        steps = [delayed(m, self.step, Stage.ADDRESS.name.lower())]
        for stage in Stage.__members__.values():
            if Stage.ADDRESS < stage < Stage.OFFSET:
                steps.append(delayed(m, steps[-1], stage.name.lower()))
        direct, levels, merged = steps[-1], [steps[-1]], Signal(STEP)
        for level in range(self.machine.tree_cycles):
            levels.append(delayed(m, levels[-1], f"tree{level}"))
        with m.If(levels[-1].writes & levels[-1].formula.crosses):
            m.d.comb += merged.eq(levels[-1])
        with m.Else():
            m.d.comb += [
                merged.eq(direct),
                merged.writes.eq(direct.writes & ~direct.formula.crosses),
            ]
        for stage in [*Stage][Stage.OFFSET :]:
            steps.append(merged := delayed(m, merged, stage.name.lower()))
        return steps, levels[1:]

    def _tree(self, m: Module, levels: list[data.View]) -> Value:
        totals = [lane["total"] for lane in self.lanes]
        for level, step in enumerate(levels):
            pairs = zip(totals[::2], totals[1::2], strict=True)
            totals = [
                register(m, f"tree{level}_{n}", combined(step.formula.combiner, *pair))
                for n, pair in enumerate(pairs)
            ]
        return totals[0]

    def _gathered(self, m: Module, x: str, steps: list[data.View]) -> Value:
        """The one word that all lanes get. Each lane is told a cycle ahead if it has that word."""
        early, now = steps[Stage.GATHER - 1][x], steps[Stage.GATHER][x]
        is_fetched = early.memory != MEMORY_CODES[Memory.LITERAL]
        source, words = early.address[: self.machine.lane_bits], list[Value]()
        for n, lane in enumerate(self.lanes):
            has_it = control(m, f"lane{n}_has_{x}", is_fetched & (source == n))
            words.append(Mux(has_it, lane[f"{x}_fetched"], 0))
        while len(words) > 1:
            words = [*map(or_, words[::2], words[1::2])]
        return Mux(control(m, f"{x}_is_fetched", is_fetched), words[0], now.address.as_signed())

    def _reading(self, m: Module, steps: list[data.View]) -> dict[str, Value]:
        machine, bits, shared = self.machine, self.machine.lane_bits, dict[str, Value]()
        for memory in (Memory.WEIGHTS, Memory.INPUT):
            address = self.step.c.address
            for access in (self.step.a, self.step.b):
                address = Mux(access.memory == MEMORY_CODES[memory], access.address, address)
            shared[f"{memory}_row"] = register(m, f"{memory}_address", address)[bits:]
        row = shared["input_row"][: machine.input_rows.bit_length() - 1]
        shared["input_row"] = Cat(row, self.half)
        for x in "abc":
            word = register(m, f"{x}_word", self._gathered(m, x, steps))
            shared |= {
                f"{x}_row": steps[Stage.ADDRESS][x].address[bits:],
                f"{x}_memory": steps[Stage.FETCH - 1][x].memory,
                f"{x}_word": word,
                f"{x}_spread": steps[Stage.SELECT - 1][x].spread,
            }
        return shared

    def elaborate(self, platform: object) -> Module:
        m, bits = Module(), self.machine.lane_bits
        steps, levels = self._pipeline(m)
        controls = {
            "function": Stage.FUNCTION,
            "multiplies": Stage.MULTIPLY,
            "combiner": Stage.ACCUMULATE,
            "shift": Stage.SHIFT,
            "join": Stage.JOIN,
            "low": Stage.CLAMP,
            "high": Stage.CLAMP,
        }
        shared = self._reading(m, steps) | {
            **{f"formula_{x}": steps[stage - 1].formula[x] for x, stage in controls.items()},
            "formula_offset": steps[Stage.OFFSET].formula.offset,
            "early_function": steps[Stage.SELECT - 1].formula.function,
            "formula_crosses": levels[-1].writes & levels[-1].formula.crosses,
            "arrival_row": self.arrival_row,
            "begins": steps[Stage.ACCUMULATE - 1].begins,
            "tree": self._tree(m, levels),
            "result_row": steps[Stage.WRITE].result.address[bits:],
        }
        early, late = steps[Stage.MULTIPLY - 1], steps[Stage.WRITE - 1]
        has_plus = early.formula.join == JOIN_CODES["plus"]
        plus_in_all, lane_written = has_plus & ~early.formula.crosses, late.result.address[:bits]
        writes = {
            f"writes_{memory}": late.writes & (late.result.memory == MEMORY_CODES[memory])
            for memory in (Memory.SCRATCH, Memory.WEIGHTS)
        }
        for n, lane in enumerate(self.lanes):
            group, word = divmod(n, self.machine.input_words)
            is_chosen = Mux(late.result.spread, late.lanes > n, lane_written == n)
            own = {
                "arrives": self.arrives[group],
                "arrival": self.arrival[word],
                "is_active": early.lanes > n,
                "takes_plus": plus_in_all if n else has_plus,
                **{name: each & is_chosen for name, each in writes.items()},
            }
            m.submodules[f"lane{n}"] = WiredLane(self.machine, shared | own, lane)
        m.d.comb += [self.written.eq(steps[Stage.WRITE]), self.result.eq(self.lanes[0]["result"])]
        return m
