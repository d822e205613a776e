"""The targets `llvm` and `asm` of `descant-opt`, which print the code that the CPU would run."""

from dataclasses import dataclass
from typing import IO

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.target import Target

from descant.backends.cpu import jit
from descant.backends.cpu.emit import Emitter
from descant.dialects.cpu.schedule import TARGET
from descant.dialects.cpu.targets import TARGETS
from descant.ir.origin import describe, text_of
from descant.ir.signature import main_function
from descant.passes.pipelines import after_passes
from descant.passes.pipelines.lower_to_cpu import LowerToCpu
from descant.support.errors import warn


def _emitted(module: ModuleOp) -> Emitter:
    """For the target that the module was scheduled for, or else for the best that the host has."""
    name = text_of(main_function(module).attributes.get(TARGET))
    target = jit.choose_target(None) if name is None else TARGETS[name]
    function = main_function(after_passes(module, LowerToCpu(target=target.name)))
    emitter = Emitter(function, target)
    for step in (step for step in emitter.steps if step.kernel is None):
        warn(f"{describe(step.op.root)}: it is interpreted, so it has no code")
    return emitter


@dataclass(frozen=True)
class LlvmTarget(Target):
    name = "llvm"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        print(_emitted(module).text, file=output)


@dataclass(frozen=True)
class AssemblyTarget(Target):
    name = "asm"

    def emit(self, ctx: Context, module: ModuleOp, output: IO[str]) -> None:
        emitter = _emitted(module)
        output.write(jit.assembly_of(emitter.text, emitter.target))
