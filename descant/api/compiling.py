"""`descant.compile`."""

from collections.abc import Generator
from functools import lru_cache

import numpy as np

from descant.api.adapters import build
from descant.api.model import CACHED_SPECIALISATIONS, Inputs, Model, OpenModel, expect_model
from descant.api.plug_ins import BackendLike, has_option, resolve
from descant.api.sequences import NestedExecutable, has_containers
from descant.backends.backend import Backend
from descant.backends.executable import Compiled, Executable
from descant.dialects.tabla.limits import MAX_NODES
from descant.ir.sizes import NeedsFixedSizes, SizeMismatch
from descant.support.arguments import explains_arguments
from descant.support.errors import DescantError, blaming, listing, warn
from descant.support.forking import OwnLock

_DEFAULTS = {"threads": 1, "max_nodes": MAX_NODES, "optimize": 1, "divider": False, "target": None}


@explains_arguments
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

    return _executable(model, chosen)


def _executable(model: Model, backend: Backend) -> Executable:
    forms = _Forms(model, backend)
    prepared = forms.prepare()
    kind = NestedExecutable if has_containers(model) else Executable
    run = kind(model.inputs, forms.candidates, model.source, forms.general)
    if isinstance(run, NestedExecutable):
        run.model = model
    run.latest, run.recipe = prepared, (_executable, (model, backend))
    return run


class _Forms:
    """The compiled forms of a model. The most general one that suits a call serves it."""

    def __init__(self, model: Model, backend: Backend):
        self._model, self._backend = model, backend
        self._cached, self._lock = lru_cache(CACHED_SPECIALISATIONS)(self._build), OwnLock()
        self.general: Compiled | None = None
        self._defaults = {port.name: port.default for port in model.declared}
        self._is_general = backend.runs_any_model
        self._obstacle = ""
        """Why there is no general form."""
        self._has_warned = False

    def _build(self, concrete: Model) -> Compiled | NeedsFixedSizes:
        try:
            with blaming(self._model.source):
                return build(self._backend, concrete)
        except NeedsFixedSizes as obstacle:
            return obstacle

    def _compiled(self, concrete: Model) -> Compiled:
        # Callers that meet one uncompiled model wait for one compilation.
        with self._lock.held:
            if isinstance(made := self._cached(concrete), NeedsFixedSizes):
                raise made
            return made

    def prepare(self) -> Compiled | None:
        """Compile what needs no inputs."""
        model = self._model
        if self._is_general or model.is_flat:
            try:
                general = model.general()
            except DescantError as error:
                self._obstacle = str(error)
            else:
                try:
                    self.general = self._compiled(general)
                    return self.general
                except NeedsFixedSizes as error:
                    self._obstacle = str(error)
        default = None if model.fixed_inputs else model.default_specialization
        return default and self._compiled(default)

    def candidates(self, given: Inputs) -> Generator[Compiled, SizeMismatch, None]:
        """Yield compiled forms, the most general first.

        The caller sends back a `SizeMismatch` to get the next.
        """
        model, cause, general = self._model, self._obstacle, self.general
        if general is not None and self._has_defaults(general, given):
            cause = str(mismatch := (yield general))
            if not isinstance(model, OpenModel):
                raise mismatch
        else:
            mismatch = None
        try:
            for specialize in (model.sized_for, model.specialize)[not self._is_general :]:
                try:
                    compiled = self._compiled(concrete := specialize(given))
                except NeedsFixedSizes:
                    if specialize == model.specialize:
                        raise
                    continue
                if compiled is not general:
                    self._explain(cause, concrete, given)
                    mismatch = yield compiled
                    cause = str(mismatch)
        except DescantError:
            if mismatch is None:
                raise
        assert mismatch is not None
        raise mismatch

    def _has_defaults(self, general: Compiled, given: Inputs) -> bool:
        """Whether the call leaves unchanged every default that was compiled in as a constant."""
        names = given.keys() & self._defaults.keys() & {*general.fixed_inputs}
        return all(np.array_equal(given[name], self._defaults[name]) for name in names)  # pyright: ignore[reportArgumentType]

    def _explain(self, cause: str, concrete: Model, given: Inputs) -> None:
        fixed = [name for name in concrete.fixed_inputs if name in given]
        is_usual = self.general is not None and self._model.general().is_flat
        has_one_shape = all(type(n) is int for port in self._model.declared for n in port.shape)
        if self._has_warned or not (fixed or (cause and not is_usual and not has_one_shape)):
            return
        self._has_warned = True
        what = f"each value of {listing(fixed)}" if fixed else "each shape of its inputs"
        cause = cause.removeprefix(f"{self._model.source}: ") or "that decides a shape or a branch"
        warn(f"the model is compiled again for {what}: {cause}")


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
