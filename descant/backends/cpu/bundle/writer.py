"""Writing the three files of a bundle."""

import hashlib
import os
import shlex
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.dialects.func import FuncOp

from descant.backends.cpu import jit
from descant.backends.cpu.buffers import Buffers
from descant.backends.cpu.bundle.c_function import Globals
from descant.backends.cpu.bundle.interface import Interface
from descant.backends.cpu.bundle.loading import emit_loading
from descant.backends.cpu.bundle.running import FINDS_SIZES, Runner
from descant.backends.cpu.bundle.weights import WeightsFile
from descant.backends.cpu.emit import Emitter
from descant.dialects import graph
from descant.dialects.cpu import schedule
from descant.dialects.cpu.kernel import KernelOp
from descant.dialects.cpu.targets import Target
from descant.ir.builder import Builder, Replacement
from descant.ir.constants import ConstantBase
from descant.ir.context import new_context
from descant.ir.origin import describe
from descant.ir.signature import Port, Signature, main_function
from descant.ir.sizes import is_open, spelt_shape
from descant.ir.tensor import Tensor
from descant.passes.cpu.cpu_form_kernels import dissolve_kernels
from descant.passes.pipelines.lower_to_cpu import LowerToCpu
from descant.passes.rewriting.patterns import apply_patterns, pattern
from descant.support.errors import DescantError, counted

_MOST_FOURIER_POINTS = 2048
_MOST_LISTED = 8


@pattern
def _sort_by_top_k(op: graph.ArgSortOp, builder: Builder) -> Replacement:
    length = op.shape[-1]
    return (
        None if is_open(length) else Tensor(builder, op.operands[0]).top_k(length, largest=False)[1]
    )


@pattern
def _transform_by_matrix(op: graph.FourierOp, builder: Builder) -> Replacement:
    """Expand a short Fourier transform to a matmul, since a bundle cannot call numpy's FFT."""
    is_short = not is_open(op.shape[-2]) and op.shape[-2] <= _MOST_FOURIER_POINTS
    return op.expand(builder) if is_short else None


def _without_the_interpreter(lowered: ModuleOp, target: Target) -> FuncOp:
    if any(isinstance(op, graph.ArgSortOp | graph.FourierOp) for op in lowered.walk()):
        dissolve_kernels(lowered := lowered.clone())
        apply_patterns(lowered, [_sort_by_top_k, _transform_by_matrix])
        LowerToCpu(target=target.name).apply(new_context(), lowered)
    roots = (op.root for op in lowered.walk() if isinstance(op, KernelOp) and op.interpreted)
    ops = (each for op in roots if not isinstance(op, FINDS_SIZES) for each in op.walk())
    ops = (
        x for x in ops if not (x.regions or x.name == "flow.yield" or isinstance(x, ConstantBase))
    )
    left = (x for x in ops if not (schedule.is_compiled(x) or schedule.is_view(x)))
    if lines := [
        *dict.fromkeys(f"{describe(op)}: there is no kernel for this {op.name}" for op in left)
    ]:
        raise DescantError(
            "\n  ".join(
                ["a bundle has no interpreter, which these would need:", *lines[:_MOST_LISTED]]
            )
        )
    return main_function(lowered)


def _described(port: Port) -> dict[str, Any]:
    if port.quantized is not None:
        raise DescantError(
            f"{port.name!r} has a scale; bundle the quantized model before lowering it"
        )
    return {
        "name": port.name,
        "dtype": port.dtype.name,
        "shape": spelt_shape(port.shape),
        "has_default": port.default is not None,
        "updates": port.updates,
        "labels": port.labels,
    }


def _linked(code: bytes, target: Target) -> bytes:
    is_foreign = target.architecture not in (None, jit.host_architecture())
    usual = f"{target.architecture}-linux-gnu-gcc" if is_foreign else "cc"
    command = shlex.split(os.environ.get("CC") or usual)
    with TemporaryDirectory(prefix="descant-") as folder:
        Path(folder, "m.o").write_bytes(code)
        arguments = "-shared -Wl,-z,defs -o m.so m.o -lm -lpthread".split()
        try:
            done = subprocess.run([*command, *arguments], cwd=folder, capture_output=True)
        except OSError:
            raise DescantError(
                f"a .so is linked by {command[0]}, which cannot be run; "
                "install it, set CC, or write a .o"
            ) from None
        if done.returncode:
            cause = next(iter(done.stderr.decode(errors="replace").splitlines()), "it says nothing")
            raise DescantError(f"{command[0]} cannot link the bundle: {cause}")
        return Path(folder, "m.so").read_bytes()


def write_bundle(lowered: ModuleOp, path: Path, target: Target) -> str:
    if (suffix := path.suffix.lower()) not in (".so", ".o"):
        raise DescantError(f"a bundle's name must end in .so or .o, and this is {path.name}")
    function = _without_the_interpreter(lowered, target)
    interface = Interface.of(path, signature := Signature.of(function))
    emitter, buffers, module = Emitter(function, target), Buffers(function), Globals()
    kernels, declarations = emitter.module(is_private=True)
    runner = Runner(module, interface, function, emitter, buffers)
    growing = {signature.arguments[each.argument].name: each.axis for each in signature.growing}
    weights = WeightsFile(
        {
            "prefix": interface.prefix,
            "code": hashlib.sha256(
                repr([kernels, runner.plan.tables.tolist()]).encode()
            ).hexdigest(),
            "inputs": [*map(_described, signature.arguments)],
            "outputs": [*map(_described, signature.results)],
            "growing": growing,
        }
    )
    ports = enumerate(signature.arguments)
    defaults = {
        n: weights.add(np.asarray(x.default, order="C")) for n, x in ports if x.default is not None
    }
    runner.emit(defaults)
    runner.session.emit(
        interface.prefix, {base: weights.add(x) for base, x in buffers.constants.items()}
    )
    emit_loading(module, interface.prefix, target, weights)
    text = "\n".join([*sorted(declarations | module.declarations), *kernels, *module.definitions])
    code = jit.object_of(text, target)
    path.write_bytes(_linked(code, target) if suffix == ".so" else code)
    path.with_suffix(".h").write_text(interface.header(target.name), "ascii")
    with path.with_suffix(".weights").open("wb") as stream:
        stream.writelines(weights.pieces())
    names = " and ".join(path.with_suffix(each).name for each in (".h", ".weights"))
    return f"{counted(len(emitter.steps), 'kernel')} for {target.name}, with {names}"
