"""`descant.compile`."""

from functools import lru_cache

from descant.api.adapters import build
from descant.api.model import CACHED_SPECIALISATIONS, Model, expect_model
from descant.api.plug_ins import BackendLike, has_option, resolve
from descant.backends.backend import Backend
from descant.backends.executable import Compiled, Executable
from descant.dialects.tabla.limits import MAX_NODES
from descant.support.errors import DescantError, blaming

_DEFAULTS = {"threads": 1, "max_nodes": MAX_NODES, "optimize": 1, "divider": False, "target": None}


def compile(
    model: Model,
    backend: BackendLike = "interpreter",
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
    other back end is a plug-in. With several, as in "tabla,cpu", each op goes to the first that
    supports it.
    """
    expect_model(model)
    chosen = configured(
        backend, threads, max_nodes=max_nodes, optimize=optimize, divider=divider, target=target
    )

    @lru_cache(CACHED_SPECIALISATIONS)
    def compiled(concrete: Model) -> Compiled:
        with blaming(model.source):
            return build(chosen, concrete)

    run = Executable(model.inputs, lambda given: compiled(model.specialize(given)), model.source)
    if (default := model.default_specialization) and (default is model or not model.fixed_inputs):
        run.latest = compiled(default)
    return run


def configured(backend: BackendLike, threads: int = 1, **options: object) -> Backend:
    """An option that is left at its default does not override the back end's own."""
    if not 1 <= threads <= 1024:
        raise DescantError(f"threads must be from 1 to 1,024, not {threads}")
    options["threads"] = threads
    given = {name: x for name, x in options.items() if x != _DEFAULTS[name]}
    chosen = resolve(backend, **given)
    if "target" in given and not has_option(chosen, "target"):
        raise DescantError("only the back end 'cpu' has a target")
    return chosen
