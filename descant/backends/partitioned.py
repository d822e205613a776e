"""Several back ends as one: each op goes to the first that supports it."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from descant.backends.backend import Backend
from descant.backends.binding import convert_input
from descant.backends.executable import Kernel
from descant.backends.guarding import checked_results
from descant.backends.timing import Span, run_timed
from descant.ir.evaluate import Evaluator
from descant.ir.signature import Signature, main_function, returned_values
from descant.ir.text import write_ir
from descant.passes.checking import Passes, pass_instances
from descant.passes.partitioning.by_support import PartitionBySupport
from descant.passes.partitioning.inline_partitions import in_one_piece
from descant.passes.partitioning.plan import Partition, Plan
from descant.passes.pipelines import after_passes
from descant.support.arrays import Array
from descant.support.errors import PlugInFailed, counted

_UNLIMITED = 1 << 62


def prepared(module: ModuleOp, backends: Sequence[Backend]) -> ModuleOp:
    """A copy of the module, after the preparation of each back end."""
    for backend in backends:
        with backend.guard():
            before = main_function(module).function_type
            module = after_passes(module, *pass_instances(backend.preparation()))
            if main_function(module).function_type != before:
                raise PlugInFailed(f"the preparation of {backend.name!r} changed the model's ports")
    return module


def partition_kernel(backend: Backend, module: ModuleOp) -> Kernel:
    """Compile a partition to a kernel on its own port types, even if the pipeline changed them."""
    ports, compiled = Signature.of(main_function(module)), backend.build(module)
    arguments, results = compiled.signature.arguments, compiled.signature.results
    is_exact = not any(port.quantized for port in (*arguments, *results)) and all(
        [(x.shape, x.dtype) for x in new] == [(x.shape, x.dtype) for x in old]
        for new, old in ((arguments, ports.arguments), (results, ports.results))
    )
    if is_exact and not compiled.is_unchecked:
        return compiled.kernel

    def kernel(*arrays: Array) -> Sequence[Array]:
        found = compiled.kernel(*map(convert_input, arguments, arrays))
        pairs = zip(results, found, strict=True)
        reals = [port.quantized.dequantize(x) if port.quantized else x for port, x in pairs]
        return checked_results(f"the back end {backend.name!r}", reals, ports.results)

    return kernel


class PartitionedKernel:
    """Runs the partitions in turn, in the caller's thread."""

    def __init__(self, plan: Plan, kernels: Sequence[Kernel]):
        self.plan = plan
        by_call: dict[Operation, Kernel] = {
            each.call: kernel for each, kernel in zip(plan.partitions, kernels, strict=True)
        }
        self._results = returned_values(plan.main)
        self._steps: list[tuple[Operation, Kernel, set[SSAValue]]] = []
        needed = set(self._results)
        for op in list(plan.main.body.ops)[-2::-1]:
            kernel = by_call.get(op) or Evaluator(op.operands, [op], op.results)
            self._steps.append((op, kernel, set(op.operands) - needed))
            needed.update(op.operands)
        self._steps.reverse()

    @property
    def summary(self) -> str:
        counts = Counter(each.backend for each in self.plan.partitions)
        parts = (f"{counted(count, 'partition')} on {name}" for name, count in counts.items())
        return ", ".join(parts) or "no partitions"

    def values(self, arrays: Sequence[Array]) -> dict[SSAValue, Array]:
        """All that passes between the partitions."""
        found: dict[SSAValue, Array] = {}

        def call(op: Operation, kernel: Kernel, operands: list[Array]) -> Sequence[Array]:
            found.update(zip(op.operands, operands, strict=True))
            return kernel(*operands)

        self._run(arrays, call)
        return found

    def _run(
        self,
        arrays: Sequence[Array],
        call: Callable[[Operation, Kernel, list[Array]], Sequence[Array]],
    ) -> list[Array]:
        values: dict[SSAValue, Array] = dict(zip(self.plan.main.args, arrays, strict=True))
        for op, kernel, last_uses in self._steps:
            found = call(op, kernel, [values[x] for x in op.operands])
            values.update(zip(op.results, found, strict=True))
            for operand in last_uses:
                del values[operand]
        return [values[result] for result in self._results]

    def __call__(self, *arrays: Array) -> list[Array]:
        return self._run(arrays, lambda _, kernel, operands: kernel(*operands))

    def timed(self, arrays: Sequence[Array]) -> tuple[list[Array], list[Span]]:
        spans: list[Span] = []
        names: dict[Operation, str] = {
            x.call: f"{x.name}, on {x.backend}" for x in self.plan.partitions
        }

        def call(op: Operation, kernel: Kernel, operands: list[Array]) -> Sequence[Array]:
            results, own = run_timed(kernel, operands, names.get(op, op.name))
            spans.extend(own)
            return results

        return self._run(arrays, call), spans


@dataclass(frozen=True)
class PartitionedBackend(Backend):
    """What `tabla,cpu` means, and a back end with its fallback. Device n has the nth back end."""

    backends: tuple[Backend, ...]

    @property
    def name(self) -> str:  # pyright: ignore[reportIncompatibleVariableOverride]
        return ",".join(each.name for each in self.backends)

    def preparation(self) -> Passes:
        found: list[Passes] = []
        for each in self.backends:
            with each.guard():
                found.append(each.preparation())
        return found

    def refusal(self, op: Operation) -> str | None:
        causes: list[str] = []
        for each in self.backends:
            if (cause := each.refusal(op)) is None:
                return None
            causes.append(f"{each.name}: {cause}")
        return "; ".join(causes)

    def pipeline(self) -> PartitionBySupport:
        kinds = tuple(each.kind([device]) for device, each in enumerate(self.backends))
        return PartitionBySupport((_UNLIMITED,) * len(kinds), "memory", kinds=kinds)

    def lower(self, module: ModuleOp) -> ModuleOp:
        return after_passes(prepared(in_one_piece(module), self.backends), self.pipeline())

    def parts(self, plan: Plan) -> list[tuple[Partition, Backend, ModuleOp]]:
        return [
            (each, self.backends[each.devices[0]], ModuleOp([each.function.clone()]))
            for each in plan.partitions
        ]

    def compile(self, lowered: ModuleOp) -> PartitionedKernel:
        plan = Plan(lowered)
        kernels = [partition_kernel(backend, part) for _, backend, part in self.parts(plan)]
        return PartitionedKernel(plan, kernels)

    @property
    def writes(self) -> bool:
        return any(backend.writes_partitions for backend in self.backends)

    def write(self, lowered: ModuleOp, path: Path) -> str:
        """A folder, with the partitioned model and what each back end writes for its parts."""
        path.mkdir()
        write_ir(lowered, path / "model.mlir")
        lines = ["model.mlir: the partitioned model"]
        for partition, backend, part in self.parts(plan := Plan(lowered)):
            if backend.writes_partitions:
                name = partition.name + backend.suffix
                line = backend.save(backend.lower(part), path / name)
                lines.append(f"{name}: {line or f'for {backend.name}'}")
        return "\n  ".join(["a folder", *lines]) + f"\n\n{plan}"
