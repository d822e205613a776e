"""`descant.compile`."""

from functools import lru_cache

from descant.api.model import CACHED_SPECIALISATIONS, Model, expect_model
from descant.api.plug_ins import BUILT_IN, Backend, compile_with, resolve
from descant.backends import interpreter
from descant.backends.executable import Compiled, Executable
from descant.backends.tabla import driver
from descant.backends.tabla.graph.expand import build_table
from descant.dialects.tabla.limits import MAX_NODES
from descant.ir.signature import Signature, main_function
from descant.passes.pipelines import after_passes, lower
from descant.passes.pipelines.lower_to_cpu import LowerToCpu
from descant.support.errors import DescantError, blaming, warn


def compile(
    model: Model,
    backend: Backend = "interpreter",
    threads: int = 1,
    *,
    max_nodes: int = MAX_NODES,
    optimize: int = 1,
    divider: bool = False,
    target: str | None = None,
) -> Executable:
    """Make a model callable with a dict of arrays.

    The "interpreter" runs the IR as it is, with numpy. "cpu" generates machine code for `threads`
    threads, and for the best `target` that the host has unless one is named. "tabla" lowers it to
    a graph of at most `max_nodes` scalar nodes, at the level `optimize`, and evaluates those. A
    quantized model runs there with the hardware's arithmetic, and a `divider` if that has one. Any
    other back end is a plug-in.
    """
    expect_model(model)
    backend = resolve(backend)
    if not 1 <= threads <= 1024:
        raise DescantError(f"threads must be from 1 to 1,024, not {threads}")

    if target is not None and backend != "cpu":
        raise DescantError("only the back end 'cpu' has a target")

    @lru_cache(CACHED_SPECIALISATIONS)
    def compiled(concrete: Model) -> Compiled:
        summary, concrete = str(backend), concrete.whole()
        with blaming(model.source):
            if backend not in BUILT_IN:
                return compile_with(concrete, backend)
            if backend == "tabla":
                concrete = concrete.with_module(lower(concrete.module, "tabla", optimize, divider))
                function = main_function(concrete.module)
                kernel = driver.kernel_of(build_table(function, max_nodes, simplify=optimize > 0))
            elif backend == "cpu":
                from descant.backends.cpu import jit, program

                chosen = jit.choose_target(target)
                lowered = after_passes(concrete.module, LowerToCpu(optimize, chosen.name))
                kernel = program.Program(lowered, chosen, threads)
                summary = kernel.summary
                if kernel.fallbacks:
                    warn(kernel.fallback_note)
            else:
                kernel = interpreter.compile_kernel(concrete.module)
        signature = Signature(concrete.inputs, concrete.outputs)
        return Compiled(signature, kernel, concrete.baked, backend == "cpu", summary)

    run = Executable(model.inputs, lambda given: compiled(model.specialize(given)), model.source)
    if model.usual is model or (isinstance(model.usual, Model) and not model.baked):
        run.latest = compiled(model.usual)
    return run
