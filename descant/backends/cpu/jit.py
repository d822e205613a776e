"""Compiles LLVM IR to machine code in memory, with a cache of object files on disk."""

import hashlib
import os
import sys
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from threading import Lock

import llvmlite.binding as llvm

from descant.dialects.cpu.targets import TARGETS, Target
from descant.support.errors import DescantError, listing
from descant.support.files import writing

_FORMAT = b"descant-cpu-1\n"
_CACHE_BYTES = 256 << 20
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


def cache_folder() -> Path | None:
    if (chosen := os.environ.get("DESCANT_CACHE")) is not None:
        return Path(chosen) if chosen else None
    with suppress(RuntimeError):
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "descant"
    return None


def _seal(key: str, code: bytes) -> bytes:
    return _FORMAT + hashlib.sha256(key.encode() + code).digest()


def _cached(path: Path) -> bytes | None:
    """The entry, if it is whole, and was written by this user."""
    with suppress(OSError):
        if sys.platform != "win32" and path.stat().st_uid != os.geteuid():
            return None
        entry, start = path.read_bytes(), len(_seal("", b""))
        if entry[:start] == _seal(path.stem, entry[start:]):
            with suppress(OSError):
                path.touch()
            return entry[start:]
    return None


def _store(path: Path, code: bytes) -> None:
    """A cache that cannot be written only costs time. The least recently used entries go."""
    with suppress(OSError, DescantError):
        path.parent.mkdir(0o700, parents=True, exist_ok=True)
        with writing(path) as stream:
            stream.write(_seal(path.stem, code) + code)
        entries, total = {each: each.stat() for each in path.parent.glob("*.descant-code")}, 0
        for each, status in sorted(entries.items(), key=lambda entry: -entry[1].st_mtime):
            if (total := total + status.st_size) > _CACHE_BYTES:
                each.unlink()


@cache
def _versions() -> str:
    return f"{version('descant')} {llvm.llvm_version_info} {llvm.get_process_triple()}"


class Code:
    """The functions of a module, ready to be called for as long as this lives."""

    def __init__(self, text: str, target: Target):
        about = f"{_versions()} {target.processor} {target.features}\n"
        key, folder = hashlib.sha256((about + text).encode()).hexdigest(), cache_folder()
        path = None if folder is None else folder / f"{key}.descant-code"
        code = None if path is None else _cached(path)
        self.was_cached = code is not None
        with _lock:
            machine = machine_for(target)
            if code is None:
                code = machine.emit_object(_parsed(text, machine))
            self._engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
            self._engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            self._engine.finalize_object()
        if path is not None and not self.was_cached:
            _store(path, code)

    def address(self, name: str) -> int:
        with _lock:
            return self._engine.get_function_address(name)
