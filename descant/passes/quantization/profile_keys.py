"""The key under which a profile keeps each tensor.

A tensor goes by the model's name for it, or else by its node and op, as in `fc1/matmul`. Where
several have one name, as in an unrolled loop, each gets a digest of how it is computed:
`lstm/sigmoid@5f0c1a9e37d2`. That digest leaves out shapes, so that a key holds at any batch size.
"""

import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from xdsl.dialects.func import FuncOp
from xdsl.ir import OpResult, SSAValue

from descant.ir.binding import symbols_of
from descant.ir.constants import ConstantBase, known_value
from descant.ir.digests import Digester, digest_of, in_operand_order
from descant.ir.movement import is_rearrangement
from descant.ir.op import FOLD_LIMIT, TensorOp
from descant.ir.origin import Origin, tensor_name
from descant.ir.signature import Signature
from descant.ir.sizes import estimate
from descant.ir.types import dtype_of, quantization_of, size_of
from descant.support.arrays import FLOAT32, Array, widen, without_repeats
from descant.support.errors import DescantError


@dataclass(frozen=True)
class Keys:
    """What one tensor is called in each kind of profile."""

    current: str
    numbered: str
    """In version 1, which numbers the tensors of one name in the order of their ops."""
    glow: str
    """Glow's, which is made from the node's name and is numbered likewise."""


def glow_name(node: str) -> str:
    return re.sub(r"^(?=\d|$)", "A", re.sub(r"[^A-Za-z0-9_]", "_", node))


class TensorKeys(dict[SSAValue, Keys]):
    """The keys of each float32 input, and of each float32 result that is not a constant."""

    def __init__(self, function: FuncOp):
        super().__init__()
        self._function = function
        self._digests: dict[SSAValue, str] = {}
        self._names = _names(function)
        groups: dict[str, list[SSAValue]] = defaultdict(list)
        for value, (name, _) in self._names.items():
            groups[name].append(value)
        self._alone = {group[0]: name for name, group in groups.items() if len(group) == 1}
        # Repeats of one computation hold the same numbers, and so may share the plain name.
        ambiguous = {
            name
            for name, group in groups.items()
            if len(group) > 1 and len({*map(self.qualified, group)}) > 1
        }
        ours, theirs = Counter[str](), Counter[str]()
        for value, (name, node) in self._names.items():
            node = glow_name(node)
            index = value.index if isinstance(value, OpResult) else 0
            count = theirs[f"{node}:{index}"]
            self[value] = Keys(
                self.qualified(value) if name in ambiguous else name,
                f"{name}#{ours[name]}" if ours[name] else name,
                f"{node}__{count}:{index}" if count else f"{node}:{index}",
            )
            ours[name] += 1
            theirs[f"{node}:{index}"] += 1

    def qualified(self, value: SSAValue) -> str:
        """The key that a tensor has where others share its name."""
        self._digests = self._digests or _shapeless_digests(self._function, self._named_leaves())
        return f"{self._names[value][0]}@{self._digests[value][:12]}"

    def _named_leaves(self) -> dict[SSAValue, str]:
        ports = Signature.of(self._function).arguments
        inputs = {x: port.name for x, port in zip(self._function.args, ports, strict=True)}
        return {x: name for x, name in self._alone.items() if tensor_name(x)} | inputs


def _names(function: FuncOp) -> dict[SSAValue, tuple[str, str]]:
    """The name of each tensor to profile, and that of its node.

    Rearrangements that the model does not name are left out, as some vanish at a batch size of 1.
    """
    ports = Signature.of(function).arguments
    names: dict[SSAValue, tuple[str, str]] = {
        argument: (port.name, port.name)
        for argument, port in zip(function.args, ports, strict=True)
    }
    for op in function.body.walk():
        node = Origin.of(op).node
        for number, region in enumerate(op.regions):
            own = {x: f"{node}/body{number}:{x.index}" for x in region.block.args}
            names |= {x: (name, name) for x, name in own.items()}
        for result in op.results:
            if known_value(result) is not None:
                continue
            if name := tensor_name(result):
                names[result] = name, node or name
            elif not is_rearrangement(op):
                inner = f"{node}/{op.name.partition('.')[2]}"
                names[result] = f"{inner}:{result.index}" if result.index else inner, inner
    return {
        value: pair
        for value, pair in names.items()
        if dtype_of(value) == FLOAT32 and quantization_of(value) is None and size_of(value)
    }


def _shapeless_digests(function: FuncOp, leaves: dict[SSAValue, str]) -> dict[SSAValue, str]:
    """For each value, a digest of the ops that lead to it from the named tensors before it.

    It sees through what `canonicalize` or a batch size of 1 may remove. Two values that it cannot
    tell apart share a key, and their histogram then covers both.
    """
    digester = Digester()
    digests: dict[SSAValue, str] = {
        argument: digest_of(leaves[argument]) for argument in function.args
    }
    constants: dict[SSAValue, Array] = {}
    for op in function.body.walk():
        for argument in (x for region in op.regions for x in region.block.args):
            digests[argument] = digest_of(leaves.get(argument), Origin.of(op).node, argument.index)
        if isinstance(op, TensorOp) and (array := _folded(op, constants)) is not None:
            constants[op.result] = array
        if isinstance(op, TensorOp) and (source := _same_numbers(op)) is not None:
            digests[op.result] = digests[source]
        elif isinstance(op, TensorOp) and op.result in constants:
            digests[op.result] = _summary(constants[op.result])
        else:
            operands = in_operand_order(op, (digests[operand] for operand in op.operands))
            recipe = op.name, digester.of_properties(op), operands
            for result in op.results:
                name = leaves.get(result)
                digests[result] = digest_of(name) if name else digest_of(recipe, result.index)
    return digests


def _folded(op: TensorOp, constants: dict[SSAValue, Array]) -> Array | None:
    if symbols_of(op):
        return None
    is_cheap = isinstance(op, ConstantBase) or is_rearrangement(op) or op.steps() <= FOLD_LIMIT
    if is_cheap and all(operand in constants for operand in op.operands):
        with np.errstate(all="ignore"), suppress(DescantError):
            return op.run(*(constants[operand] for operand in op.operands))
    return None


def _same_numbers(op: TensorOp) -> SSAValue | None:
    """An earlier value whose elements the result holds, all of them and no others."""
    if is_rearrangement(op) and estimate(size_of(op.result)) >= estimate(size_of(op.operands[0])):
        return op.operands[0]
    same = op.simplify()
    return same if same is not None and same.type == op.result.type else None


def _summary(array: Array) -> str:
    """What tells constants apart, and stays the same when one is broadcast or rearranged."""
    numbers = widen(without_repeats(array))
    if not numbers.size:
        return ""
    with np.errstate(all="ignore"):
        figures = numbers.min(), numbers.max(), numbers.mean(dtype=np.float64)
    # Fewer digits than a float32 has, since machines round a folded function differently.
    return digest_of([f"{float(figure):.5g}" for figure in figures])
