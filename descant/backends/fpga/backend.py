"""The back end `fpga`, which simulates the generated machine, or writes it with its program."""

from dataclasses import asdict, dataclass
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from descant.backends.backend import Backend
from descant.backends.executable import Kernel
from descant.backends.fpga.assemble import assemble
from descant.backends.fpga.design_files import write_design
from descant.backends.fpga.host import Host
from descant.backends.streaming import warn_of_overflows
from descant.dialects.simd.machine import WORDS, Memory, Sizes
from descant.ir.signature import main_function
from descant.passes.fixed_point.machines import MACHINES
from descant.passes.pipelines.lower_to_simd import LowerToSimd
from descant.support.arrays import Array
from descant.support.errors import DescantError


@dataclass(frozen=True)
class FpgaBackend(Sizes, Backend):
    name = "fpga"
    fixed_point = MACHINES["fpga"]

    def pipeline(self) -> LowerToSimd:
        return LowerToSimd(**asdict(self))

    def verify(self, lowered: ModuleOp) -> None:
        assemble(main_function(lowered))

    def streamer(self, lowered: ModuleOp) -> Host:
        return Host(assemble(main_function(lowered)))

    def compile(self, lowered: ModuleOp) -> Kernel:
        design = assemble(main_function(lowered))

        def kernel(*arrays: Array) -> list[Array]:
            host = Host(design)
            for each, words in zip(design.arguments, arrays, strict=True):
                if int(words.min()) not in WORDS or int(words.max()) not in WORDS:
                    raise DescantError(f"{each.port.name!r} does not fit in the machine's words")
                if each.access.memory is not Memory.INPUT:
                    host.store(each, words)
            sample = host.packed({x.name: y for x, y in zip(host.ports, arrays, strict=True)}, 1)
            outputs = host.device.stream(sample, 1)
            warn_of_overflows(host.device.overflows)
            return [
                host.words_of_result(x, outputs).reshape(x.port.shape).astype(x.port.dtype)
                for x in design.results
            ]

        return kernel

    def write(self, lowered: ModuleOp, path: Path) -> str:
        write_design(design := assemble(main_function(lowered)), path)
        return str(design)
