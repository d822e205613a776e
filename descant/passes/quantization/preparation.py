"""What the passes that change a model's precision do first, and check last."""

from collections.abc import Callable

from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation
from xdsl.rewriter import InsertPoint, Rewriter

from descant.dialects.graph.base import ConstantOp
from descant.ir.builder import Builder, Replacement
from descant.ir.context import new_context
from descant.ir.interfaces import Decomposable
from descant.ir.origin import describe
from descant.ir.signature import Port, Role, Signature
from descant.passes.optimization.graph_fold_affine import GraphFoldAffine
from descant.passes.partitioning.merging import merged_main
from descant.passes.quantization.widening import Widening, has_half_products
from descant.passes.rewriting.finite import drop_widest_clip
from descant.passes.rewriting.patterns import apply_patterns, check_legal, pattern
from descant.passes.specialization.sink_constants import SinkConstants
from descant.support.arrays import kind_of
from descant.support.errors import DescantError


def _is_graph_level(op: Operation) -> bool:
    return op.dialect_name() not in ("dataflow", "tabla", "cpu", "simd")


def _goes_by_parts(op: Operation) -> bool:
    return isinstance(op, Decomposable) and not op.changes_precision_whole()


@pattern
def _expand(op: Decomposable, builder: Builder) -> Replacement:
    return op.expand(builder) if _goes_by_parts(op) else None


def expect_graph(module: ModuleOp) -> None:
    if lowered := next((op for op in module.walk() if not _is_graph_level(op)), None):
        raise DescantError(
            f"{describe(lowered)}: only graph IR can change its precision, "
            f"and this is {lowered.dialect_name()}"
        )


def prepare(module: ModuleOp, pass_name: str) -> FuncOp:
    """The model as one function, in which batch norms and plug-ins' composites are expanded.

    Each branch or loop gets its own copy of the weights that it uses.
    """
    expect_graph(module)
    function = merged_main(module, pass_name)
    SinkConstants().apply(new_context(), module)
    if any(map(_goes_by_parts, function.walk())):
        apply_patterns(module, [_expand])
    return function


def is_weight(port: Port, signature: Signature) -> bool:
    """Whether an argument has a default such as a weight's, and nothing updates it."""
    is_updated = any(each.updates == port.name for each in signature.results)
    is_tensor = port.default is not None and port.default.ndim and kind_of(port.dtype) == "f"
    return bool(is_tensor) and not (is_updated or port.role is Role.PARAM)


def _build_in_weights(function: FuncOp, stays_input: Callable[[str], bool]) -> None:
    signature, block = Signature.of(function), function.body.block
    kept = [x for x in signature.arguments if not is_weight(x, signature) or stays_input(x.name)]
    for argument, port in [*zip(block.args, signature.arguments, strict=True)]:
        if port not in kept:
            assert port.default is not None
            Rewriter.insert_op(
                weight := ConstantOp(port.default, port.name), InsertPoint.at_start(block)
            )
            argument.replace_all_uses_with(weight.result)
            block.erase_arg(argument)
    if len(kept) < len(signature.arguments):
        function.update_function_type()
        function.arg_attrs = ArrayAttr(port.encode() for port in kept) if kept else None


def normalize(
    module: ModuleOp, pass_name: str, stays_input: Callable[[str], bool], *, widens: bool = True
) -> FuncOp:
    """The model as it is profiled and quantized: in float32, with its batch norms folded.

    An input that has a weight as its default becomes that weight, unless it `stays_input`.
    """
    expect_graph(module)
    _build_in_weights(merged_main(module, pass_name), stays_input)
    if has_half_products(function := prepare(module, pass_name)) and widens:
        function = Widening(function).run()
    apply_patterns(module, [drop_widest_clip])
    GraphFoldAffine().apply(new_context(), module)
    return function


def check_graph_level(module: ModuleOp, pass_name: str) -> None:
    check_legal(module, pass_name, _is_graph_level)
