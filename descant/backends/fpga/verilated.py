"""The Verilog itself as a `Device`. Verilator's program runs as a child, behind harness.cpp."""

import subprocess
from collections.abc import Generator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from enum import IntEnum, auto
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO

import numpy as np
from numpy.typing import ArrayLike

from descant.backends.fpga.design import Design
from descant.backends.fpga.encoding import BUS_BITS, PIECE_BITS, PIECES, Region, Register, encode
from descant.backends.fpga.simulator import Device
from descant.backends.fpga.verilator import build, first_fault
from descant.backends.streaming import Overflow
from descant.dialects.simd.machine import WORD_BITS, Memory
from descant.support import progress
from descant.support.arrays import INT64, Array
from descant.support.errors import DescantError
from descant.support.files import PathLike


class _Request(IntEnum):
    WRITE = 0
    READ = auto()
    STREAM = auto()


class _Reply(IntEnum):
    DONE = 0
    PROGRESS = auto()
    HUNG = auto()


def _numbers(*parts: ArrayLike) -> bytes:
    return b"".join(np.asarray(each, INT64).tobytes() for each in parts)


def _on_bus(region: Region, indices: ArrayLike) -> Array:
    return region.address() + BUS_BITS // 8 * np.asarray(indices, INT64)


class _Harness:
    """The host's end of the pipes to the harness process."""

    def __init__(self, requests: IO[bytes], replies: IO[bytes], log: Path, patience: int):
        self._requests, self._replies, self._log, self._patience = requests, replies, log, patience
        requests.write(_numbers(patience))

    def _receive(self, count: int) -> Array:
        size = count * np.dtype(INT64).itemsize
        if len(received := self._replies.read(size)) < size:
            fault = first_fault(self._log.read_text("utf-8", "replace"))
            raise DescantError(f"the Verilog stopped: {fault}")
        return np.frombuffer(received, INT64)

    def ask(self, request: bytes, task: str, total: int) -> Array:
        # If the child is gone, the missing reply says why.
        with suppress(BrokenPipeError):
            self._requests.write(request)
            self._requests.flush()
        try:
            while True:
                kind, count = self._receive(2).tolist()
                numbers = self._receive(count)
                if kind == _Reply.HUNG:
                    raise DescantError(
                        f"the Verilog hangs: it made no progress in {self._patience:,} cycles"
                    )
                if kind == _Reply.DONE:
                    return numbers
                progress.report(task, int(numbers[0]), total)
        finally:
            progress.report(task, total, total)


class _Verilated:
    overflows: Sequence[Overflow] = ()
    """The hardware reports none."""

    def __init__(self, design: Design, harness: _Harness):
        self.cycles, self._harness, self._input_words = 0, harness, design.machine.input_words
        sent = (x for x in design.instructions if x.result.memory is Memory.OUTPUT)
        self._output_words = max((x.result.span(x.extents).stop for x in sent), default=0)
        program = np.array(encode(design.instructions, design.machine), INT64)
        used = np.flatnonzero(np.arange(len(program)) % (1 << PIECE_BITS) < PIECES)
        self._write(Region.PROGRAM, used, program[used])

    def _write(self, region: Region, indices: ArrayLike, words: ArrayLike) -> None:
        addresses, words = np.broadcast_arrays(_on_bus(region, indices), words)
        request = _numbers(_Request.WRITE, addresses.size, addresses, words)
        self._harness.ask(request, "Loading the machine", addresses.size)

    def _read(self, region: Region, indices: ArrayLike) -> Array:
        addresses = _on_bus(region, indices)
        request = _numbers(_Request.READ, addresses.size, addresses)
        words = self._harness.ask(request, "Reading the machine", addresses.size)
        return words.reshape(addresses.shape).copy()

    def write(self, memory: Memory, addresses: Array, words: Array) -> None:
        self._write(Region[memory.name], addresses, words)

    def read(self, memory: Memory, addresses: Array) -> Array:
        return self._read(Region[memory.name], addresses)

    def stream(self, samples: Array, epochs: int) -> Array:
        count, words = samples.shape
        if not (total := count * epochs):
            return np.empty((0, self._output_words), INT64)
        self._write(Region.REGISTERS, Register.RUN, 1)
        watched = Region.REGISTERS.address(Register.SAMPLES), Region.SCRATCH.address()
        request = _numbers(_Request.STREAM, count, words // self._input_words, epochs, watched)
        request += samples.astype("<i2").tobytes()
        reply = self._harness.ask(request, "Running the Verilog", total)
        outputs, cycles = reply[:-1], int(reply[-1])
        counted = int(self._read(Region.REGISTERS, Register.CYCLES)) % (1 << BUS_BITS)
        if counted != cycles % (1 << BUS_BITS):
            raise DescantError(
                f"the Verilog took {cycles:,} cycles, but its register CYCLES says {counted:,}"
            )
        self.cycles += cycles
        ends = np.tile(np.arange(self._output_words) == self._output_words - 1, total)
        if not np.array_equal(outputs >> WORD_BITS, ends):
            raise DescantError(
                f"the Verilog did not send a packet of {self._output_words:,} words for each sample"
            )
        return outputs.astype(np.int16).astype(INT64).reshape(total, self._output_words)


@contextmanager
def verilated(design: Design, folder: PathLike) -> Generator[Device]:
    """The Verilog in the folder's `rtl`, with the design's program loaded.

    Verilog can call the system, so this trusts the folder as it would a script.
    """
    with ExitStack() as stack:
        try:
            scratch = Path(stack.enter_context(TemporaryDirectory(prefix="descant-")))
            program, log = build(Path(folder), design.machine, scratch), scratch / "log"
            with log.open("wb") as errors:
                pipe = subprocess.PIPE
                child = subprocess.Popen(
                    [program], cwd=scratch, stdin=pipe, stdout=pipe, stderr=errors
                )
        except OSError as error:
            raise DescantError(
                f"cannot build and run a program in the temporary folder: {error.strerror}; "
                "set TMPDIR to another"
            ) from None
        stack.callback(child.communicate)
        stack.callback(child.kill)
        assert child.stdin and child.stdout
        # Two samples can be in the machine when the last transfer is taken.
        patience = 4 * design.cycles_per_sample + 1000
        yield _Verilated(design, _Harness(child.stdin, child.stdout, log, patience))
