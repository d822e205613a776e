"""The machine that Descant generates. The compiler, the simulator and the hardware all read this.

It has identical lanes in lockstep. Word n of a memory lies in lane `n % lanes`, so an operand is
either a row with one word for each lane, or a single word that all lanes get.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import asdict, dataclass, fields, replace
from enum import IntEnum, StrEnum, auto

from descant.support.errors import DescantError

WORD_BITS = 16
"""The width of the streams and of the weight memory."""
FACTOR_BITS = 18
"""The width of each of the multiplier's inputs. The difference of two words fits."""
WIDE_BITS = 32
"""The width of the accumulator and of the scratch memory."""
ADDRESS_BITS = 20
"""The width of an address, a loop's count, and a literal."""
LOOPS = 6
SHIFTS = range(-16, 32)
"""The supported amounts of a right shift. A negative amount shifts left."""
MOST_LANES = 256


def signed_range(bits: int) -> range:
    return range(-(1 << bits - 1), 1 << bits - 1)


WORDS, FACTORS, WIDE, LITERALS = map(
    signed_range, (WORD_BITS, FACTOR_BITS, WIDE_BITS, ADDRESS_BITS)
)


class Memory(StrEnum):
    SCRATCH = auto()
    """Wide words. All three operands can come from it at once."""
    WEIGHTS = auto()
    """The large memory, for one operand at a time."""
    INPUT = auto()
    """The sample, for one operand at a time. The next sample arrives in its other half."""
    OUTPUT = auto()
    """The queue of the outgoing stream."""
    LITERAL = auto()
    """The address itself is the operand."""


class Stage(IntEnum):
    """The cycle in which a step does each thing."""

    ADDRESS = 0
    FETCH = auto()
    GATHER = auto()
    SELECT = auto()
    FUNCTION = auto()
    MULTIPLY = auto()
    ACCUMULATE = auto()
    OFFSET = auto()
    """A result that is combined across the lanes goes through the tree before this."""
    SHIFT = auto()
    CLAMP = auto()
    JOIN = auto()
    WRITE = auto()


LATENCY = len(Stage)
"""The cycles from a step to the first step that can read its result."""
LEAST_GAP = 2
"""The cycles from an instruction's last step to the next one's first, with a fetch between."""

_GRAINS = {"weight_rows": 1024, "scratch_rows": 512, "instructions": 512}
"""These grow by the depth of a block RAM, and the other sizes by doubling."""
_LEAST_QUEUE = 64


@dataclass(frozen=True)
class Sizes:
    """The options of the passes and of the back end. One that is 0 is chosen to fit the model."""

    lanes: int = 16
    input_words: int = 0
    """In one transfer of the incoming stream; by default 16, or the lanes if those are fewer."""
    weight_rows: int = 0
    scratch_rows: int = 0
    input_rows: int = 0
    """For one sample."""
    output_words: int = 0
    """For one sample."""
    instructions: int = 0

    @property
    def machine(self) -> Machine:
        return Machine(*(getattr(self, each.name) for each in fields(Sizes)))


@dataclass(frozen=True)
class Machine(Sizes):
    def __post_init__(self) -> None:
        for name, size in asdict(self).items():
            if type(size) is not int or size < 0:
                raise DescantError(f"{name} must be a whole number, not {size!r}")
            if name not in _GRAINS and size & size - 1:
                raise DescantError(f"{name} must be a power of two, not {size}")
            if size > self._most(name):
                raise DescantError(f"{name} is at most {self._most(name):,}, not {size:,}")
        if self.lanes < 2 or 1 in (self.weight_rows, self.scratch_rows, self.input_rows):
            raise DescantError("the machine needs at least 2 lanes, and 2 rows in each memory")
        if 0 < self.output_words < 4 or self.instructions == 1:
            raise DescantError("the machine needs at least 4 output_words, and 2 instructions")
        object.__setattr__(self, "input_words", self.input_words or min(self.lanes, 16))

    def _most(self, name: str) -> int:
        rows = (1 << ADDRESS_BITS) // max(self.lanes, 1)
        others = {"lanes": MOST_LANES, "input_words": self.lanes, "instructions": 1 << 14}
        return others.get(name, 1 << 16 if name == "output_words" else rows)

    @staticmethod
    def of(sizes: Mapping[str, object]) -> Machine:
        if unknown := sizes.keys() - {each.name for each in fields(Machine)}:
            raise DescantError(f"the machine has no size {min(unknown)!r}")
        return Machine(**sizes)  # pyright: ignore[reportArgumentType]

    @property
    def lane_bits(self) -> int:
        return self.lanes.bit_length() - 1

    @property
    def tree_cycles(self) -> int:
        return self.lane_bits

    def rows(self, words: int) -> int:
        return -(-words // self.lanes)

    def words(self, memory: Memory) -> int:
        if memory is Memory.OUTPUT:
            return self.output_words
        rows = {Memory.SCRATCH: self.scratch_rows, Memory.WEIGHTS: self.weight_rows}
        return rows.get(memory, self.input_rows) * self.lanes

    def holding(self, **needs: int) -> Machine:
        """The machine with its open sizes chosen to meet the needs.

        Models of similar sizes get the same machine.
        """
        chosen: dict[str, int] = {}
        for name, need in needs.items():
            if need > (room := getattr(self, name) or self._most(name)):
                has = "has" if getattr(self, name) else "can have"
                raise DescantError(
                    f"the model does not fit: it needs {name}={need:,}, and a machine of "
                    f"{self.lanes} lanes {has} {room:,}"
                )
            grain = _GRAINS.get(name)
            doubled = max(1 << max(need - 1, 0).bit_length(), _LEAST_QUEUE)
            fitting = doubled if grain is None else -(-max(need, 1) // grain) * grain
            chosen[name] = getattr(self, name) or min(fitting, room)
        return replace(self, **chosen)

    def gap(self, *, is_read: bool, crosses: bool, next_crosses: bool) -> int:
        """The cycles from an instruction's last step until a later one may take its first.

        One that crosses the lanes is late by the tree, and must not be overtaken.
        """
        late = self.tree_cycles * crosses
        return LATENCY + late if is_read else max(LEAST_GAP, 1 + late * (not next_crosses))
