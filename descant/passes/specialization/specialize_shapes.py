"""Give open sizes these values, and compute ahead what then depends on no input."""

from dataclasses import dataclass, replace

from xdsl.context import Context
from xdsl.dialects.builtin import ArrayAttr, ModuleOp
from xdsl.dialects.func import FuncOp
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.transforms.canonicalize import CanonicalizePass

from descant.dialects import dataflow, flow, graph, size
from descant.ir.binding import properties_at, symbols_of, type_at
from descant.ir.builder import Builder
from descant.ir.constants import known_value
from descant.ir.evaluate import Evaluator
from descant.ir.indexed_op import IndexedOp
from descant.ir.op import TensorOp, takes_or_gives_quantized
from descant.ir.origin import describe
from descant.ir.signature import Role, Signature
from descant.ir.sizes import Binding, SizeMismatch, symbols_in
from descant.ir.types import has_open_type, holds_floats, shape_of, size_of
from descant.ir.verification import verify_module
from descant.support.errors import DescantError, listing

_MOST_FOLDED = 1 << 20


def _retype(value: SSAValue, binding: Binding) -> None:
    if has_open_type(value):
        Rewriter.replace_value_with_new_type(value, type_at(value, binding))


class _Specializer:
    def __init__(self, module: ModuleOp, binding: Binding):
        self.binding = dict(binding)
        is_lowered = any(op.dialect_name() == "dataflow" for op in module.walk())
        self.constant = dataflow.ConstantOp if is_lowered else graph.ConstantOp
        self.from_sizes: set[SSAValue] = set()
        """The constants that were computed from sizes."""
        self._dropped: set[Operation] = set()

    def visit(self, op: Operation) -> None:
        if op in self._dropped:
            return None
        if isinstance(op, flow.IfOp) and op.inputs[0] in self.from_sizes:
            return self._take_branch(op)
        if isinstance(op, size.CheckOp) and symbols_of(op) <= self.binding.keys():
            try:
                op.run_with(self.binding)
                return Rewriter.erase_op(op)
            except SizeMismatch:
                # Inside a branch it is an error only if that is taken.
                if isinstance(op.parent_op(), FuncOp):
                    raise
        if isinstance(op, size.BindOp) and (array := known_value(op.input)) is not None:
            op.run_with(self.binding, array)
            return Rewriter.erase_op(op)
        op.properties = properties_at(op, self.binding)
        arguments = (x for region in op.regions for block in region.blocks for x in block.args)
        for value in [*arguments, *op.results]:
            _retype(value, self.binding)
        if isinstance(op, IndexedOp) and op.offsets is not None:
            op.properties = (same := op.with_reads(op.reads)).properties
            same.drop_all_references()
        if isinstance(op, TensorOp) and not symbols_of(op):
            self._fold(op)

    def _take_branch(self, op: flow.IfOp) -> None:
        """The branch that the sizes rule out may not even be valid for them."""
        taken, other = op.bodies if known_value(op.inputs[0]) else op.bodies[::-1]
        *_, terminator = taken.ops
        self._dropped.update((terminator, *other.walk()))
        Rewriter.inline_block(taken, InsertPoint.before(op), op.captured)
        Rewriter.replace_op(op, [], [*terminator.operands])
        Rewriter.erase_op(terminator)

    def _fold(self, op: TensorOp) -> None:
        """Positions and masks that were made from sizes become constants, as TABLA needs them."""
        is_of_sizes = op.dialect_name() == "size" or not self.from_sizes.isdisjoint(op.operands)
        if not is_of_sizes or size_of(op.result) > _MOST_FOLDED or takes_or_gives_quantized(op):
            return
        arrays = {x: array for x in op.operands if (array := known_value(x)) is not None}
        is_weight = any(holds_floats(x) and size_of(x) > 1 for x in arrays.keys() - self.from_sizes)
        if arrays.keys() == {*op.operands} and not is_weight:
            op.verify_()
            (array,) = Evaluator([*arrays], [op], op.results)(*arrays.values())
            Rewriter.replace_op(op, new := Builder.in_place_of(op).insert(self.constant(array)))
            self.from_sizes.add(new.result)


def _stop_growing(function: FuncOp, binding: Binding) -> None:
    """A state of a fixed length cannot take its longer update, so that becomes a plain output."""
    signature = Signature.of(function)
    results = [*signature.results]
    for argument, result, axis in signature.growing:
        if symbols_in([signature.arguments[argument].shape[axis]]) <= binding.keys():
            results[result] = replace(results[result], role=Role.OUTPUT, updates=None)
    if results != [*signature.results]:
        function.res_attrs = ArrayAttr(port.encode() for port in results)


def specialize_shapes(module: ModuleOp, binding: Binding, context: Context) -> None:
    specializer = _Specializer(module, binding)
    functions = [op for op in module.ops if isinstance(op, FuncOp) and not op.is_declaration]
    for function in functions:
        _stop_growing(function, binding)
    for op in [*module.body.walk()]:
        try:
            specializer.visit(op)
        except DescantError as error:
            cause = str(error).removeprefix(f"{describe(op)}: ")
            raise SizeMismatch(f"{describe(op)}: {cause}") from None
    for function in functions:
        function.update_function_type()
    verify_module(module)
    CanonicalizePass().apply(context, module)


@dataclass(frozen=True)
class SpecializeShapes(ModulePass):
    name = "specialize-shapes"

    sizes: tuple[str, ...] = ()
    """Each is like "batch=8"."""

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        arguments = (x for each in op.ops if isinstance(each, FuncOp) for x in each.args)
        known = symbols_in(n for x in arguments if has_open_type(x) for n in shape_of(x))
        binding: dict[str, int] = {}
        for name, _, number in (entry.rpartition("=") for entry in self.sizes):
            if not (name and number.isascii() and number.isdigit()):
                raise DescantError('each size must be like "batch=8"')
            if name not in known:
                raise DescantError(f"there is no size {name!r}; there are {listing(sorted(known))}")
            binding[name] = int(number)
        specialize_shapes(op, binding, ctx)
