"""The back end `cpu`, which generates machine code for the host, or writes a bundle."""

from dataclasses import dataclass
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp

from descant.backends.backend import Backend
from descant.backends.cpu.growing import GrowingProgram
from descant.backends.cpu.jit import choose_target, target_named
from descant.backends.cpu.program import Program
from descant.backends.executable import Compiled
from descant.ir.evaluate import Evaluator
from descant.ir.signature import Signature, main_function
from descant.passes.cpu.cpu_grow_in_place import CpuGrowInPlace, appended_states
from descant.passes.pipelines import after_passes
from descant.passes.pipelines.lower_to_cpu import LowerToCpu
from descant.support.errors import DescantError, warn


@dataclass(frozen=True)
class CpuBackend(Backend):
    name = "cpu"
    runs_any_model = True

    threads: int = 1
    optimize: int = 1
    target: str | None = None
    """By default the best that the host has."""

    def __post_init__(self) -> None:
        if not 1 <= self.threads <= 1024:
            raise DescantError(f"threads must be from 1 to 1,024, not {self.threads}")

    def pipeline(self) -> LowerToCpu:
        return LowerToCpu(self.optimize, target_named(self.target).name)

    def verify(self, lowered: ModuleOp) -> None:
        # An op that has no kernel is interpreted.
        Evaluator.of(main_function(lowered))

    def compile(self, lowered: ModuleOp) -> Program:
        program = Program(lowered, choose_target(self.target), self.threads)
        if program.fallbacks:
            warn(program.fallback_note)
        return program

    def write(self, lowered: ModuleOp, path: Path) -> str:
        from descant.backends.cpu.bundle.writer import write_bundle

        return write_bundle(lowered, path, target_named(self.target))

    @property
    def writes_partitions(self) -> bool:
        # A bundle has no interpreter, and no ports with a scale.
        return False

    def build(self, module: ModuleOp) -> Compiled:
        choose_target(self.target)
        if not (appended := appended_states(function := main_function(module))):
            return super().build(module)
        signature = Signature.of(function)
        program = self.compile(after_passes(module, CpuGrowInPlace(), *self.steps(module)))
        kernel = GrowingProgram(program, signature, appended)
        return Compiled(signature, kernel, makes_new_arrays=True, summary=kernel.summary)
