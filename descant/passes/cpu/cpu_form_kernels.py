"""Gather each op, and those that are fused into it, in a `cpu.kernel` that holds their schedule."""

from dataclasses import dataclass

import numpy as np
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, StringAttr, UnitAttr
from xdsl.dialects.func import CallOp
from xdsl.ir import Attribute, Block, Operation, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter

from descant.dialects import flow
from descant.dialects.cpu import schedule
from descant.dialects.cpu.kernel import KernelOp
from descant.dialects.cpu.targets import TargetName
from descant.ir.constants import ConstantBase
from descant.ir.indexed_op import IndexedOp
from descant.ir.origin import Origin
from descant.ir.types import size_of

_PROPERTIES = {"innermost": schedule.INNERMOST, "offset": schedule.OFFSET, "slot": schedule.SLOT}


def _is_root(op: Operation) -> bool:
    if schedule.is_view(op):
        # If the two size expressions differ, a kernel must compare them at run time.
        return size_of(op.results[0]) != size_of(op.operands[0])
    return not isinstance(op, ConstantBase | CallOp) and not schedule.is_fused(op)


def _lay_out_by_rows(constant: ConstantBase) -> None:
    """Only index notation can read a constant by any strides."""
    if not all(isinstance(use.operation, IndexedOp) for use in constant.result.uses):
        constant.value = type(constant.value).of(np.asarray(constant.value.array, order="C"))


def _properties(root: Operation) -> dict[str, Attribute]:
    found = {name: root.attributes[x] for name, x in _PROPERTIES.items() if x in root.attributes}
    if schedule.shared_buffer(root) is not None:
        found["in_place"] = UnitAttr()
    elif not schedule.is_compiled(root):
        found["interpreted"] = UnitAttr()
    return found


def _enclose(members: list[Operation], properties: dict[str, Attribute]) -> None:
    root, made = members[-1], {x for op in members for x in op.results}
    for op in members:
        for key in (schedule.FUSED, *_PROPERTIES.values()):
            op.attributes.pop(key, None)
    kernel = KernelOp.create(
        operands=[*dict.fromkeys(x for op in members for x in op.operands if x not in made)],
        result_types=root.result_types,
        properties=properties,
        regions=[Region(body := Block())],
    )
    kernel.location, kernel.attributes = root.location, {**Origin.of(root).node_attributes()}
    Rewriter.insert_op(kernel, InsertPoint.before(root))
    for inner, outer in zip(root.results, kernel.results, strict=True):
        inner.replace_all_uses_with(outer)
    for op in members:
        op.detach()
        body.add_op(op)
    body.add_op(flow.YieldOp(root.results))


def dissolve_kernels(module: ModuleOp) -> None:
    """The reverse of the pass, so that a scheduled module can be scheduled again."""
    for kernel in [op for op in module.walk() if isinstance(op, KernelOp)]:
        *fused, root = members = kernel.members
        for op in fused:
            op.attributes[schedule.FUSED] = UnitAttr()
        held = kernel.properties
        root.attributes |= {key: held[name] for name, key in _PROPERTIES.items() if name in held}
        for op in members:
            op.detach()
        Rewriter.replace_op(kernel, members, root.results)


@dataclass(frozen=True)
class CpuFormKernels(ModulePass):
    name = "cpu-form-kernels"

    target: TargetName = "avx2"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        dissolve_kernels(op)
        for function in schedule.functions_of(op):
            ops = [each for x in schedule.blocks_of(function) for each in schedule.ops_of(x)]
            for constant in (each for each in ops if isinstance(each, ConstantBase)):
                _lay_out_by_rows(constant)
            position = {each: n for n, each in enumerate(ops)}
            kernels = [
                (sorted(schedule.kernel_members(root), key=position.__getitem__), _properties(root))
                for root in filter(_is_root, ops)
            ]
            for members, properties in kernels:
                _enclose(members, properties)
            function.attributes[schedule.TARGET] = StringAttr(self.target)
