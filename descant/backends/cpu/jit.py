"""Compiles LLVM IR to machine code in memory, with a cache of object files on disk."""

from functools import cache
from importlib.metadata import version
from threading import Lock

import llvmlite.binding as llvm

from descant.dialects.cpu.targets import TARGETS, Target
from descant.support.cache import cached, store
from descant.support.errors import DescantError, listing

_lock = Lock()
"""LLVM's one context is not safe to use from several threads."""


@cache
def host_targets() -> list[str]:
    """The targets that this processor can run, the best first."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:
        features = {}
    return [name for name, target in TARGETS.items() if all(map(features.get, target.features))]


def choose_target(name: str | None) -> Target:
    runnable = host_targets()
    if name is not None and name not in runnable:
        why = "this processor cannot run" if name in TARGETS else "there is no target"
        raise DescantError(f"{why} {name!r}; choose from {listing(runnable)}")
    return TARGETS[name or runnable[0]]


def machine_for(target: Target) -> llvm.TargetMachine:
    host_targets()
    features = ",".join(f"+{feature}" for feature in target.features)
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        target.processor, features, opt=2, codemodel="jitdefault", jit=True
    )


def _parsed(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return module


def assembly_of(text: str, target: Target) -> str:
    with _lock:
        machine = machine_for(target)
        return machine.emit_assembly(_parsed(text, machine))


@cache
def _versions() -> str:
    return f"{version('descant')} {llvm.llvm_version_info} {llvm.get_process_triple()}"


class Code:
    """The functions of a module, ready to be called for as long as this lives."""

    def __init__(self, text: str, target: Target):
        about = f"{_versions()} {target.processor} {target.features}\n"
        code = cached(about + text)
        self.was_cached = code is not None
        with _lock:
            machine = machine_for(target)
            if code is None:
                code = machine.emit_object(_parsed(text, machine))
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
        if not self.was_cached:
            store(about + text, code)

    def address(self, name: str) -> int:
        with _lock:
            return self._engine.get_function_address(name)
