"""Compiles LLVM IR to machine code in memory, with a cache of object files on disk."""

import os
from functools import cache

import llvmlite.binding as llvm
from llvmlite.binding import ffi

from descant.dialects.cpu.targets import TARGETS, Target
from descant.support.cache import cached, store
from descant.support.errors import DescantError, listing

_lock = ffi.lib._lock  # pyright: ignore[reportPrivateUsage]
"""LLVM's one context is not safe to use from several threads.

This is llvmlite's own lock, since that also guards the finalizers that free old code.
"""
if hasattr(os, "register_at_fork"):
    # Nor can a forked process use LLVM if it was forked in the middle of a call.
    os.register_at_fork(
        before=_lock.__enter__, after_in_parent=_lock.__exit__, after_in_child=_lock.__exit__
    )


@cache
def host_targets() -> list[str]:
    """The targets that this processor can run, the best first."""
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:
        features = {}
    return [name for name, target in TARGETS.items() if all(map(features.get, target.features))]


def target_named(name: str | None) -> Target:
    """By default the best that the host has."""
    if name is not None and name not in TARGETS:
        raise DescantError(f"there is no target {name!r}; choose from {listing(TARGETS)}")
    return TARGETS[name or host_targets()[0]]


def choose_target(name: str | None) -> Target:
    """Like `target_named`, but it refuses a target that this processor cannot run."""
    if (target := target_named(name)).name not in (runnable := host_targets()):
        raise DescantError(f"this processor cannot run {name!r}; choose from {listing(runnable)}")
    return target


def host_architecture() -> str:
    return llvm.get_process_triple().partition("-")[0].replace("arm64", "aarch64")


def _machine_for(target: Target, *, is_jit: bool) -> llvm.TargetMachine:
    """Code that is not run here is for Linux, and may be loaded at any address."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    llvm.initialize_native_asmparser()
    linux = f"{target.architecture or host_architecture()}-unknown-linux-gnu"
    features = ",".join(f"+{feature}" for feature in target.features)
    model = (
        {"codemodel": "jitdefault", "jit": True}
        if is_jit
        else {"codemodel": "small", "reloc": "pic"}
    )
    found = llvm.Target.from_triple(llvm.get_process_triple() if is_jit else linux)
    return found.create_target_machine(target.processor, features, opt=2, **model)  # pyright: ignore[reportArgumentType]


def _parsed(text: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    return module


def assembly_of(text: str, target: Target) -> str:
    with _lock:
        machine = _machine_for(target, is_jit=target.name in host_targets())
        return machine.emit_assembly(_parsed(text, machine))


def object_of(text: str, target: Target) -> bytes:
    with _lock:
        machine = _machine_for(target, is_jit=False)
        return machine.emit_object(_parsed(text, machine))


@cache
def _versions() -> str:
    return f"{llvm.llvm_version_info} {llvm.get_process_triple()}"


class Code:
    """The functions of a module, ready to be called for as long as this lives."""

    def __init__(self, text: str, target: Target):
        about = f"{_versions()} {target.processor} {target.features}\n"
        code = cached(about + text)
        self.was_cached = code is not None
        with _lock:
            machine = _machine_for(target, is_jit=True)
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
