"""Add the backward pass to a function, and either return the gradients or apply them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Literal

from xdsl.context import Context
from xdsl.dialects.builtin import BoolAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from descant.dialects import graph
from descant.dialects.size import CheckOp
from descant.ir.builder import Builder
from descant.ir.origin import describe
from descant.ir.signature import Port, Role, Signature, main_function
from descant.ir.sizes import NeedsFixedSizes, at_most, is_open
from descant.ir.verification import OpError, check_symbols
from descant.passes.autodiff.backward import depending_on
from descant.passes.autodiff.gradient_builder import GradientBuilder, is_float
from descant.passes.autodiff.optimizers import Optimizer, optimizer_of
from descant.passes.autodiff.weights import STATISTICS, named_tensors, separate_statistics
from descant.passes.partitioning.merging import merged_main
from descant.support.errors import DescantError, listing, warn


@dataclass(frozen=True)
class Differentiate(ModulePass):
    """Without a loss, the results are the gradients of the output's sum."""

    name = "differentiate"

    loss: str | None = None
    wrt: tuple[str, ...] = ()
    output: str | None = None
    record: bool = False
    optimizer: Literal["sgd", "adam"] = "sgd"
    learning_rate: int | float | None = None
    momentum: int | float | None = None
    l1: int | float | None = None
    l2: int | float | None = None
    batch_size: int | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if self.loss is None:
            return add_gradients(op, self.wrt, self.output)
        optimizer = None if self.record else optimizer_of(self.optimizer, **vars(self))
        add_training(op, self.loss, optimizer, self.wrt, self.output)


def add_gradients(module: ModuleOp, wrt: Sequence[str] | None, output: str | None) -> None:
    function = merged_main(module, Differentiate.name)
    sources = _sources(function, wrt, lambda port: port.role is Role.INPUT and port.default is None)
    step = GradientBuilder(function, sources, output, trains=False)
    step.record(step.gradients_of(step.prediction))
    step.close()


def add_training(
    module: ModuleOp,
    loss: str,
    optimizer: Optimizer | None,
    wrt: Sequence[str] | None,
    output: str | None,
    target: Port | None = None,
    freeze: Sequence[str] = (),
) -> None:
    """Without an optimiser, the gradients are recorded."""
    function = merged_main(module, Differentiate.name)
    separate_statistics(function)
    named, norms = named_tensors(function), _batch_norms(function)
    kept = {named[x].name for op in norms for n in STATISTICS if (x := op.operands[n]) in named}
    kept |= {port.updates for port in Signature.of(function).results if port.updates}
    if optimizer is not None and (clashes := kept.intersection(wrt or ())):
        raise DescantError(f"{listing(sorted(clashes))} cannot be trained: the model updates it")

    if unknown := set(freeze).difference(port.name for port in named.values()):
        raise DescantError(f"there is no weight {listing(sorted(unknown))} to freeze")
    kept.update(freeze)

    def is_usual(port: Port) -> bool:
        is_data = port.role is Role.INPUT and port.default is None
        return port.role is not Role.PARAM and port.name not in kept and not (optimizer and is_data)

    sources = _sources(function, [name for name in wrt or () if name not in freeze], is_usual)
    scalars = [
        port.name for x, port in sources.items() if not port.shape and x not in function.args
    ]
    if scalars and optimizer is not None and not wrt:
        warn(f"the scalar weights {listing(scalars)} are trained too; --freeze any constants")
    active = depending_on(sources, function.body.ops)
    # A batch norm that depends on no trained tensor stays in inference mode.
    norms = [op for op in norms if op.result in active or op.training.value.data]
    for op in norms:
        count = prod((op.shape[0], *op.shape[2:]))
        rule = "to train, it needs a batch of more than one"
        if count == 1:
            raise DescantError(f"{describe(op)}: {rule}")
        if is_open(count) and not at_most(2, count):
            check = Builder.in_place_of(op).insert(CheckOp("at_most", 2, count, rule))
            Rewriter.insert_op(check, InsertPoint.before(op))
        op.training = BoolAttr.from_bool(True)

    statistics = {x: named[x] for op in norms for n in STATISTICS if (x := op.operands[n]) in named}
    step = GradientBuilder(function, sources, output, trains=optimizer is not None, also=statistics)
    gradients = step.gradients_of(step.add_loss(loss, target))
    if optimizer is None:
        step.record(gradients)
    else:
        step.descend(gradients, optimizer)
        for op in norms:
            step.keep_statistics(op, statistics)
    step.close()
    try:
        check_symbols(main_function(module))
    except OpError:
        raise NeedsFixedSizes("the shape of the target cannot be told from the inputs") from None


def _batch_norms(function: FuncOp) -> list[graph.BatchNormOp]:
    return [op for op in function.body.ops if isinstance(op, graph.BatchNormOp)]


def _sources(
    function: FuncOp, wrt: Sequence[str] | None, is_usual: Callable[[Port], bool]
) -> dict[SSAValue, Port]:
    if any(op.dialect_name() == "tabla" for op in function.walk()):
        raise DescantError("a TABLA graph cannot be differentiated; give the model it came from")
    floats = {p.name: (x, p) for x, p in named_tensors(function).items() if is_float(p)}
    if unknown := [name for name in wrt or () if name not in floats]:
        raise DescantError(
            f"there is no float input or weight {listing(unknown)}; there are {listing(floats)}"
        )
    usual = [name for name, (x, port) in floats.items() if is_usual(port) and x.first_use]
    if not (chosen := dict(floats[name] for name in wrt or usual)):
        raise DescantError(
            f"there is nothing to differentiate by; name some of {listing(floats)} with --wrt"
        )
    return chosen
