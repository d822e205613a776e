"""Branches and loops. A body sees only its arguments, so a flat pass can treat the op as one."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, TensorType
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.irdl import (
    IRDLOperation,
    ParsePropInAttrDict,
    irdl_op_definition,
    prop_def,
    region_def,
    traits_def,
    var_operand_def,
    var_result_def,
)
from xdsl.traits import IsolatedFromAbove, IsTerminator, Pure
from xdsl.utils.exceptions import VerifyException

from descant.ir.evaluate import Evaluator
from descant.ir.interfaces import Run, RunsWithSizes
from descant.ir.origin import describe
from descant.ir.properties import to_attribute
from descant.ir.sizes import shape_at
from descant.ir.types import check_type, shape_of, shaped, storage_of, tensor_type, type_of
from descant.support.arrays import BOOL, Array
from descant.support.errors import InvalidOp, require

_FORMAT = "$inputs attr-dict-with-keyword `:` functional-type($inputs, $outputs)"
_CONDITION = tensor_type((), BOOL)


@irdl_op_definition
class YieldOp(IRDLOperation):
    """Ends a body, and gives its results."""

    name = "flow.yield"
    assembly_format = "attr-dict ($values^ `:` type($values))?"
    traits = traits_def(IsTerminator(), Pure())

    values = var_operand_def(TensorType)

    def __init__(self, values: Sequence[SSAValue]):
        super().__init__(operands=[values])


def yielded(block: Block) -> Sequence[SSAValue]:
    if not isinstance(block.last_op, YieldOp):
        raise InvalidOp("its body must end in flow.yield")
    return block.last_op.values


class FlowOp(IRDLOperation, RunsWithSizes, ABC):
    irdl_options = (ParsePropInAttrDict(),)
    traits = traits_def(Pure(), IsolatedFromAbove())

    inputs = var_operand_def(TensorType)
    outputs = var_result_def(TensorType)

    def __init__(self, inputs: Sequence[SSAValue], bodies: Sequence[Block], **properties: int):
        numbers = {name: to_attribute(number) for name, number in properties.items()}
        types = self.result_types_for(inputs, bodies[0], **properties)
        regions = [*map(Region, bodies)]
        super().__init__(
            operands=[inputs], result_types=[types], regions=regions, properties=numbers
        )

    @staticmethod
    def result_types_for(inputs: Sequence[SSAValue], body: Block, **_: int) -> Sequence[Attribute]:
        return [value.type for value in yielded(body)]

    @property
    def bodies(self) -> list[Block]:
        return [region.block for region in self.regions]

    @property
    @abstractmethod
    def captured(self) -> Sequence[SSAValue]:
        """The last operands, which are also the last arguments of each body, and never change."""

    @abstractmethod
    def body_types(self) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        """What a body must take before the captured values, and what it must yield."""

    def verify_(self) -> None:
        try:
            for type in (*self.operand_types, *self.result_types):
                check_type(type)
            leading, given = self.body_types()
            for body in self.bodies:
                taken = [*leading, *(value.type for value in self.captured)]
                _expect("take", body.arg_types, taken)
                _expect("yield", [value.type for value in yielded(body)], given)
        except VerifyException as error:
            raise InvalidOp(f"{describe(self)}: {error}") from None


def _expect(verb: str, found: Sequence[Attribute], wanted: Sequence[Attribute]) -> None:
    if [*found] != [*wanted]:
        have, need = (", ".join(map(str, types)) for types in (found, wanted))
        raise InvalidOp(f"its body must {verb} ({need}), not ({have})")


def _runner(body: Block) -> Callable[..., list[Array]]:
    evaluator = Evaluator.of_block(body)

    def run(context: Run, *arrays: Array) -> list[Array]:
        for argument, array in zip(body.args, arrays, strict=True) if context.observe else ():
            context.observe(argument, array)  # pyright: ignore[reportOptionalCall]
        return evaluator(*arrays, observe=context.observe, binding=context.binding)

    return run


@irdl_op_definition
class IfOp(FlowOp):
    """Runs its first body on the other operands if the first is true, and else its second body."""

    name = "flow.if"
    assembly_format = f"{_FORMAT} $then_body `else` $else_body"

    then_body = region_def("single_block")
    else_body = region_def("single_block")

    @property
    def captured(self) -> Sequence[SSAValue]:
        return self.inputs[1:]

    def body_types(self) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        require(self.operand_types[:1] == (_CONDITION,), f"the condition must be a {_CONDITION}")
        return (), self.result_types

    def prepared_with_sizes(self) -> Callable[..., Sequence[Array]]:
        then, otherwise = map(_runner, self.bodies)
        return lambda run, condition, *rest: (then if condition else otherwise)(run, *rest)


@irdl_op_definition
class WhileOp(FlowOp):
    """Repeats its body on its first operands, the states, for as long as the first state is true.

    The body yields the next states, and the results are the last ones.
    """

    name = "flow.while"
    assembly_format = f"{_FORMAT} $body"

    body = region_def("single_block")

    @property
    def captured(self) -> Sequence[SSAValue]:
        return self.inputs[len(self.outputs) :]

    def body_types(self) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        states = self.operand_types[: len(self.outputs)]
        require(states[:1] == (_CONDITION,), f"the first state must be a {_CONDITION}")
        require(states == self.result_types, "the results must have the types of the states")
        return states, states

    def prepared_with_sizes(self) -> Callable[..., Sequence[Array]]:
        body, count = _runner(self.body.block), len(self.outputs)

        def run(context: Run, *arrays: Array) -> Sequence[Array]:
            states = arrays[:count]
            while states[0]:
                states = body(context, *states, *arrays[count:])
            return states

        return run


def _item_type(sequence: SSAValue) -> Attribute:
    return shaped(type_of(sequence).element_type, shape_of(sequence)[1:])


@irdl_op_definition
class ScanOp(FlowOp):
    """A counted loop: it runs its body once for each row of its sequences.

    The operands are states, sequences and then captured values; `states` and `sequences` count the
    first two. The body takes a row of each sequence. It yields the next states, and a row of each
    further result.
    """

    name = "flow.scan"
    assembly_format = f"{_FORMAT} $body"

    states = prop_def(IntegerAttr[I64])
    sequences = prop_def(IntegerAttr[I64])
    body = region_def("single_block")

    @staticmethod
    def result_types_for(
        inputs: Sequence[SSAValue], body: Block, **counts: int
    ) -> Sequence[Attribute]:
        given, states = yielded(body), counts["states"]
        turns = shape_of(inputs[states])[0]
        stacked = (shaped(type_of(x).element_type, (turns, *shape_of(x))) for x in given[states:])
        return [*(x.type for x in given[:states]), *stacked]

    @property
    def initial(self) -> Sequence[SSAValue]:
        return self.inputs[: self.states.value.data]

    @property
    def scanned(self) -> Sequence[SSAValue]:
        return self.inputs[len(self.initial) :][: self.sequences.value.data]

    @property
    def captured(self) -> Sequence[SSAValue]:
        return self.inputs[len(self.initial) + len(self.scanned) :]

    @property
    def stacked(self) -> Sequence[SSAValue]:
        return self.outputs[len(self.initial) :]

    @property
    def turns(self) -> int:
        return shape_of(self.scanned[0])[0]

    def body_types(self) -> tuple[Sequence[Attribute], Sequence[Attribute]]:
        counts, states = (self.states.value.data, self.sequences.value.data), self.initial
        require(
            counts == (len(states), len(self.scanned)) and self.scanned,
            "it needs as many operands as it counts, and at least one sequence",
        )
        lengths = {shape_of(x)[:1] for x in (*self.scanned, *self.stacked)}
        require(len(lengths) == 1 and () not in lengths, "its sequences must have one length")
        types = [x.type for x in states]
        require(types == [*self.result_types[: len(states)]], "a state must keep its type")
        return [*types, *map(_item_type, self.scanned)], [*types, *map(_item_type, self.stacked)]

    def prepared_with_sizes(self) -> Callable[..., Sequence[Array]]:
        body, first, end = _runner(self.body.block), len(self.initial), self.sequences.value.data

        def run(context: Run, *arrays: Array) -> Sequence[Array]:
            states, rest = arrays[:first], arrays[first:]
            stacks = [
                np.empty(shape_at(shape_of(x), context.binding), storage_of(x))
                for x in self.stacked
            ]
            for turn in range(len(rest[0])):
                made = body(context, *states, *(x[turn, ...] for x in rest[:end]), *rest[end:])
                states = made[:first]
                for stack, row in zip(stacks, made[first:], strict=True):
                    stack[turn] = row
            return [*states, *stacks]

        return run
