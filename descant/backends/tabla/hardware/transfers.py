"""The cycles that the Verilog spends outside `Run.cycles`, and the rows that it moves in them.

A job loads the weights, runs its samples one after another, and writes all of NW back once. None
of these overlap. The figures were measured with a memory that is never late: it answers a read in
the next cycle, takes a write at once, and is asked for the first sample along with the weights.
"""

from descant.backends.tabla.hardware.config import PORTS
from descant.backends.tabla.hardware.memory import PORT_LANES, Action, weight_streams
from descant.backends.tabla.hardware.program import Program

STOCK_TX_SIZE_WIDTH = 9
"""The bits for the rows of one request to the memory: for the weights, or for one sample."""

_LOAD_LATENCY = 10
BETWEEN_SAMPLES = 3
"""The cycles from the end of one sample's `Run.cycles` to cycle 0 of the next.

The controller waits for a cycle, and its ROM takes two to loop. The arbiters go on rotating,
so the next sample's phase is `(run.phase + run.cycles + BETWEEN_SAMPLES) % PHASES`.
"""
_BURST_ROWS = 16
_BURST_GAP = 3
_FLUSH_LATENCY = 6
_FULL_BURST_LATENCY = 18


def weight_rows(program: Program) -> list[int]:
    """For each port, the rows of four words that fill NW, and that are written back."""
    return [len(words) // PORT_LANES for words in weight_streams(program.loaded_nw)]


def sample_rows(program: Program) -> list[int]:
    """For each port, the rows of four words in one sample."""
    reads = [each.argument for each in program.memory_instructions if each.action == Action.READ]
    return [sum(ports >> port & 1 for ports in reads) for port in range(PORTS)]


def load_cycles(program: Program) -> int:
    """From the host's start signal to cycle 0 of the first sample. A row takes a cycle."""
    return max(weight_rows(program)) + _LOAD_LATENCY


def write_back_cycles(program: Program) -> int:
    """From the end of the last sample's `Run.cycles` until the memory has taken the last row."""
    rows = max(weight_rows(program))
    if rows < _BURST_ROWS:
        # A short burst is sent only after all of its rows have been read from NW.
        return 2 * rows + _FLUSH_LATENCY
    bursts = -(-rows // _BURST_ROWS)
    return _FULL_BURST_LATENCY + rows + bursts * _BURST_GAP
