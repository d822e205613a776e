"""`descant.compile`."""

from functools import lru_cache

from descant.api.model import CACHED_SPECIALISATIONS, Model, expect_model
from descant.backends import interpreter
from descant.backends.executable import Compiled, Executable
from descant.backends.tabla import driver
from descant.dialects.core.signature import Signature
from descant.dialects.tabla.limits import MAX_NODES
from descant.passes.pipelines import fitted_to
from descant.support.errors import DescantError, blaming, listing

BACKENDS = ("interpreter", "cpu", "tabla")


def compile(
    model: Model,
    backend: str = "interpreter",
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
    quantized model runs there with the hardware's arithmetic, and a `divider` if that has one.
    """
    expect_model(model)
    if backend not in BACKENDS:
        raise DescantError(f"there is no back end {backend!r}; there are {listing(BACKENDS)}")
    if threads < 1:
        raise DescantError(f"threads must be at least 1, not {threads}")

    if target is not None and backend != "cpu":
        raise DescantError("only the back end 'cpu' has a target")

    @lru_cache(CACHED_SPECIALISATIONS)
    def compiled(concrete: Model) -> Compiled:
        with blaming(model.source):
            if backend == "tabla":
                concrete = concrete.with_module(fitted_to(concrete.module, "tabla", divider))
                kernel = driver.compile_kernel(concrete.module, max_nodes, optimize)
            elif backend == "cpu":
                from descant.backends.cpu.jit import choose_target
                from descant.backends.cpu.program import Program

                kernel = Program(concrete.module, choose_target(target), threads)
            else:
                kernel = interpreter.compile_kernel(concrete.module)
        return Compiled(
            Signature(concrete.inputs, concrete.outputs), kernel, concrete.baked, backend == "cpu"
        )

    if isinstance(model.usual, Model) and not model.baked:
        compiled(model.usual)
    return Executable(model.inputs, lambda given: compiled(model.specialize(given)), model.source)
