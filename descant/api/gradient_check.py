"""`descant.gradcheck`: the derived gradients against central differences, in float64."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.rewriter import Rewriter

from descant.api.differentiating import differentiate
from descant.api.examples import with_made_up
from descant.api.finite_differences import Comparison, compare
from descant.api.model import Inputs, Model, as_names, expect_model, without_fixed_inputs
from descant.backends.binding import bind_inputs
from descant.dialects.graph.elementwise import BitcastOp
from descant.ir.array_attr import ArrayData
from descant.ir.constants import ConstantBase
from descant.ir.evaluate import Evaluator
from descant.ir.op import takes_or_gives_quantized
from descant.ir.origin import describe
from descant.ir.signature import Port, Role, main_function, returned_values
from descant.ir.sizes import NeedsFixedSizes
from descant.ir.tensor import Tensor
from descant.ir.types import dtype_of, shape_of, tensor_type
from descant.passes.autodiff.backward import backpropagate
from descant.passes.autodiff.weights import named_tensors
from descant.passes.rewriting.rebuild import Rebuilder
from descant.support import progress
from descant.support.arguments import explains_arguments
from descant.support.arrays import FLOAT64, Array, DType, convert, kind_of
from descant.support.errors import DescantError, blaming, listing, warn


@dataclass(frozen=True)
class GradientReport:
    tensors: tuple[Comparison, ...]
    tolerance: float

    @property
    def worst(self) -> Comparison:
        return max(self.tensors, key=lambda each: (each.error, each.checked > 0))

    @property
    def passed(self) -> bool:
        return self.worst.error <= self.tolerance

    def __str__(self) -> str:
        width = max(6, *(len(each.name) for each in self.tensors))
        lines = [f"{'tensor':{width}}  {'error':>7}  elements"]
        for each in self.tensors:
            kinks = f", and {each.kinks:,} left out at a kink or for rounding" if each.kinks else ""
            counts = f"{each.checked:,} of {each.size:,}{kinks}"
            lines.append(f"{each.name:{width}}  {each.error:7.1e}  {counts}")
        verdict, worst = "agree within" if self.passed else "DIFFER by more than", self.worst
        lines.append(
            f"The gradients {verdict} {self.tolerance:g}. The worst is "
            f"{worst.name}{[*worst.index]}: derived {worst.derived:.9g}, "
            f"measured {worst.measured:.9g}."
        )
        return "\n".join(lines)


def _wide(dtype: DType) -> DType:
    return FLOAT64 if kind_of(dtype) == "f" else dtype


def _widen(array: Array) -> Array:
    return convert(array, _wide(array.dtype))


class _InDoubles(Rebuilder):
    """A copy of a function in float64, in which the sources are arguments."""

    def __init__(self, module: ModuleOp, is_source: Callable[[Port], bool]):
        function = main_function(module)
        named = named_tensors(function)
        wide = {x: Port(p.name, Role.INPUT, p.shape, _wide(p.dtype)) for x, p in named.items()}
        super().__init__(function, [wide[argument] for argument in function.args])
        self.weights: list[Array] = []
        sources = [x for x, port in named.items() if kind_of(port.dtype) == "f" and is_source(port)]
        for op in self.old_ops():
            if isinstance(op, ConstantBase) and op.result in sources:
                self.arguments.append(self.add_argument(wide[op.result]))
                self.copies[op.result] = self.arguments[-1]
                self.weights.append(op.value.array)
            else:
                self._copy_widened(op)
        self.sources = {named[x].name: self.copies[x].value for x in sources}

    def _copy_widened(self, op: Operation) -> None:
        for each in op.walk():
            is_exact = isinstance(each, BitcastOp) or each.dialect_name() == "tabla"
            if is_exact or takes_or_gives_quantized(each):
                raise DescantError(f"{describe(each)}: {each.name} has no gradient")
        self.copy(op, [self.copies[operand] for operand in op.operands])
        made = self.builder.ops[-1]
        for each in made.walk():
            if isinstance(each, ConstantBase):
                each.value = ArrayData.of(_widen(each.value.array))
            arguments = (x for region in each.regions for x in region.block.args)
            for value in [*arguments, *each.results]:
                type = tensor_type(shape_of(value), _wide(dtype_of(value)))
                Rewriter.replace_value_with_new_type(value, type)
        for old, new in zip(op.results, made.results, strict=True):
            self.copies[old] = Tensor(self.builder, new)


@explains_arguments
@progress.working("Checking gradients")
def gradcheck(
    model: Model,
    inputs: Inputs | None = None,
    wrt: Sequence[str] | None = None,
    *,
    loss: str | None = None,
    tolerance: float = 1e-6,
    elements: int | None = 100,
    seed: int = 0,
) -> GradientReport:
    """Check the gradient of each float input and weight, at up to `elements` places in each.

    What is differentiated is a random mix of all float outputs, or the `loss` as training sees it.
    Float inputs that are left out are random.
    """
    expect_model(model)
    if not tolerance >= 0 or seed < 0 or (elements is not None and elements < 1):
        raise DescantError(
            "the tolerance and seed cannot be negative, nor the elements fewer than 1"
        )
    random, names = np.random.default_rng(seed), as_names(wrt)
    subject = model if loss is None else differentiate(model, loss, record=True)
    given = with_made_up(subject, inputs or {}, random, "f")
    try:
        concrete = subject.specialize(given).whole()
    except NeedsFixedSizes:
        # IR keeps a branch that depends on data.
        concrete = subject.sized_for(given).whole()
        if any(port.is_open for port in concrete.outputs):
            raise
    with blaming(model.source):

        def is_source(port: Port) -> bool:
            return port.name in names if names else not (loss and port.name == "target")

        copy = _InDoubles(concrete.module, is_source)
        if unknown := set(names) - copy.sources.keys():
            raise DescantError(f"there is no float input or weight {listing(sorted(unknown))}")
        returned = [copy.copies[value] for value in returned_values(copy.function)]
        results = [y for y in returned[: 1 if loss else None] if y.dtype == FLOAT64]
        if not results or not copy.sources:
            raise DescantError("there is nothing to check: it needs float inputs and outputs")
        precise = [replace(port, dtype=_wide(port.dtype)) for port in concrete.inputs]
        rest = without_fixed_inputs(concrete, given)
        arrays = [np.array(_widen(x)) for x in (*bind_inputs(precise, rest), *copy.weights)]
        found = _check(copy, results, arrays, tolerance, elements, random)
        if not any(each.checked for each in found) and any(each.size for each in found):
            raise DescantError(
                "no gradient can be measured at these inputs: kinks or rounding hide all"
            )
    if not any(each.measured for each in found):
        warn("every measured gradient is zero, so this check shows little; try other inputs")
    return GradientReport(tuple(found), tolerance)


def _check(
    copy: _InDoubles,
    results: Sequence[Tensor],
    arrays: Sequence[Array],
    tolerance: float,
    elements: int | None,
    random: np.random.Generator,
) -> list[Comparison]:
    arguments, ops = [x.value for x in copy.arguments], copy.builder.ops
    forward = Evaluator(arguments, ops, [y.value for y in results])
    if not all(np.isfinite(y).all() for y in forward(*arrays)):
        raise DescantError("an output is not finite at these inputs; give others")
    # A plain sum would hide a fault in anything that sums to 1.
    mixes = [random.uniform(0.5, 1.5, y.shape) * random.choice([-1, 1], y.shape) for y in results]
    total = results[0].like(0)
    for y, mix in zip(results, mixes, strict=True):
        total += (y * y.like(mix)).sum()
    forward_ops, seeds = list(ops), [(total.value, total.like(1))]
    gradients = backpropagate(forward_ops, seeds, [*copy.sources.values()], copy.builder)
    values = Evaluator(arguments, ops, [each.value for each in gradients.values()])(*arrays)
    derived = dict(zip(gradients, values, strict=True))

    steepest = max((float(np.abs(np.nan_to_num(x)).max(initial=0)) for x in values), default=0)

    def terms() -> Array:
        return np.concatenate(
            [np.ravel(y * m) for y, m in zip(forward(*arrays), mixes, strict=True)]
        )

    found: list[Comparison] = []
    for name, source in copy.sources.items():
        x = arrays[arguments.index(source)]
        gradient = derived.get(source, np.zeros(x.shape))
        found.append(
            compare(name, x, gradient, terms, tolerance, steepest, elements or x.size, random)
        )
        progress.report("Checking", len(found), len(copy.sources))
    return found
