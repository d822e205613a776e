"""What a back end is. The built-in ones and the plug-ins are all subclasses of `Backend`."""

from collections.abc import Hashable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar
from warnings import catch_warnings

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.utils.arg_spec import ArgSpecConvertible

from descant.backends.executable import Compiled, Kernel
from descant.backends.guarding import guarded, guarded_kernel
from descant.backends.single_ops import alone, first_cause, kind_of_op
from descant.backends.streaming import Streamer
from descant.ir.context import new_context
from descant.ir.evaluate import Evaluator
from descant.ir.origin import describe
from descant.ir.signature import Signature, main_function
from descant.ir.verification import verify_module
from descant.passes.checking import Passes, pass_instances
from descant.passes.fixed_point.machines import FixedPointMachine
from descant.passes.partitioning.by_support import DeviceKind, needs_no_support
from descant.passes.partitioning.plan import backend_of
from descant.passes.partitioning.units import computing_ops
from descant.passes.pipelines import after_passes
from descant.passes.pipelines.steps import inlining
from descant.passes.rewriting.patterns import Refusal, check_legal
from descant.passes.rewriting.pipeline import flattened
from descant.support.errors import DescantError, DescantWarning, PlugInFailed, blaming


@dataclass(frozen=True)
class Backend(ArgSpecConvertible):
    """A way to run a model, or to write it for a machine.

    A subclass needs only a `name`, and overrides what differs from the defaults. As with a pass,
    its dataclass fields are its options, so `--backend "npu{rows=16}"` sets `rows`.
    """

    name: ClassVar[str]
    fallback: ClassVar[str | None] = None
    """The back end for the ops that this one does not support. Without one they are errors."""
    suffix: ClassVar[str] = ""
    """The suffix of the file that it writes for a partition, such as `.json`."""
    runs_any_model: ClassVar[bool] = False
    """Whether it takes open sizes, branches and loops. If not, it gets the model for each input."""
    fixed_point: ClassVar[FixedPointMachine | None] = None
    """With this, a float model that it writes or trains is first converted, on the user's data."""

    def preparation(self) -> Passes:
        """Passes for the whole model, before `supports` is asked. They must keep its ports."""
        return ()

    def supports(self, op: Operation) -> bool:
        """Whether it can run this op, with these operands. Raise `Refusal` to say why not.

        By default that is whether `pipeline` lowers the op alone, and `verify` accepts the result.
        """
        return self._trial(op) is None

    def pipeline(self) -> Passes:
        """The passes that lower a model, or the partition of one that this back end is given."""
        return ()

    def verify(self, lowered: ModuleOp) -> None:
        """Raise `DescantError` for what `compile` would refuse, without the work of compiling."""

    def compile(self, lowered: ModuleOp) -> Kernel:
        """A function from an array for each argument to a list with an array for each result.

        By default the lowered ops are interpreted. The function's `summary`, if it has one, is a
        line for the user.
        """
        return Evaluator.of(main_function(lowered))

    def write(self, lowered: ModuleOp, path: Path) -> str | None:
        """Make a file or a folder at `path`, and perhaps files beside it. Returns a line to print.

        The path is in a scratch folder, and what is written there is put in place once it is whole.
        """
        raise DescantError(f"the back end {self.name!r} runs models, and has nothing to write")

    # The rest is how Descant drives a back end.

    def streamer(self, lowered: ModuleOp) -> Streamer:
        """For training in fixed point: a machine that keeps its states from sample to sample."""
        raise DescantError(f"the back end {self.name!r} cannot train in fixed point")

    @property
    def writes(self) -> bool:
        return type(self).write is not Backend.write

    @property
    def writes_partitions(self) -> bool:
        """Whether its partitions get files of their own, beside the model's IR."""
        return self.writes

    def refusal(self, op: Operation) -> str | None:
        """Why it does not support the op, or None if it does."""
        with self.guard():
            try:
                if isinstance(answer := self.supports(op), str):  # pyright: ignore[reportUnnecessaryIsInstance]
                    raise PlugInFailed(
                        f"`supports` of {self._title} must return a bool; "
                        "raise Refusal to give a reason"
                    )
                if answer:
                    return None
            except Refusal as refusal:
                return str(refusal) or f"it does not support {op.name}"
        tried = self._trials.get(kind_of_op(op)) if self._trials else None
        return tried or f"it does not support {op.name}"

    def kind(self, devices: Sequence[int]) -> DeviceKind:
        return DeviceKind(self.name, tuple(devices), self.refusal)

    def steps(self, module: ModuleOp) -> list[ModulePass]:
        """All the passes for a module. A partition for this back end is prepared already."""
        steps: list[ModulePass] = []
        with self.guard():
            if backend_of(main_function(module)) != self.name:
                steps += [*inlining(module), *pass_instances(self.preparation())]
                # By default it is the pipeline that refuses an op, and it need not run twice.
                if type(self).supports is not Backend.supports:
                    steps.append(_CheckSupport(self))
            return [*steps, *self._pipeline_passes()]

    def lower(self, module: ModuleOp) -> ModuleOp:
        """The module is left as it is."""
        steps = self.steps(module)
        if self._is_built_in:
            return after_passes(module, *steps) if steps else module
        lowered, context = module.clone(), new_context()
        with self.guard(), blaming(None):
            for step in flattened(steps, lowered):
                step.apply(context, lowered)
                try:
                    verify_module(lowered)
                except DescantError as error:
                    raise PlugInFailed(f"{step.name} left bad IR: {error}") from None
            self.verify(lowered)
        return lowered

    def build(self, module: ModuleOp) -> Compiled:
        """Lower and compile. The ports are those of the lowered module."""
        lowered = self.lower(module)
        signature = Signature.of(main_function(lowered))
        with self.guard():
            kernel = self.compile(lowered)
        summary = str(getattr(kernel, "summary", self.name))
        if not self._is_built_in:
            kernel = guarded_kernel(self._title, kernel, signature.results)
        is_new = getattr(kernel, "makes_new_arrays", False)
        return Compiled(signature, kernel, makes_new_arrays=is_new, summary=summary)

    def save(self, lowered: ModuleOp, path: Path) -> str | None:
        """`write`, and a check that it did."""
        with self.guard():
            line = self.write(lowered, path)
        if not path.exists():
            raise PlugInFailed(f"{self._title} did not write the file that it was asked for")
        return line

    def guard(self) -> AbstractContextManager[None]:
        """A context that reports exceptions from a plug-in's own code as its fault."""
        return nullcontext() if self._is_built_in else guarded(self._title)

    @property
    def _is_built_in(self) -> bool:
        return type(self).__module__.startswith("descant.")

    @property
    def _title(self) -> str:
        return f"the back end {self.name!r}"

    def _pipeline_passes(self) -> Sequence[ModulePass]:
        passes = self.pipeline()
        try:
            return pass_instances(passes)
        except DescantError as error:
            # As a plain error it would count against each op, and all would go to the fallback.
            raise PlugInFailed(f"the pipeline of {self._title}: {error}") from None

    @cached_property
    def _trials(self) -> dict[Hashable, str | None]:
        return {}

    def _trial(self, op: Operation) -> str | None:
        """Why the op cannot be lowered as a partition of its own, with its constant operands."""
        if (kind := kind_of_op(op)) not in self._trials:
            function = main_function(module := alone(op, self.name))
            try:
                with catch_warnings(action="ignore", category=DescantWarning):
                    self.verify(lowered := self.lower(module))
                is_done = main_function(lowered).function_type == function.function_type
                self._trials[kind] = None if is_done else "lowering it changes its types"
            except PlugInFailed:
                raise
            except DescantError as error:
                self._trials[kind] = first_cause(str(error), describe(op))
        return self._trials[kind]


@dataclass(frozen=True)
class _CheckSupport(ModulePass):
    name = "check-support"

    backend: Backend

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        asked = (each for each in computing_ops(main_function(op)) if not needs_no_support(each))
        name = self.backend.name
        refusals = {x: f"not on {name}: {why}" for x in asked if (why := self.backend.refusal(x))}
        check_legal(op, f"the back end {name!r}", lambda each: each not in refusals, refusals)
