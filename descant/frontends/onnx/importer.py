"""From an ONNX graph to a function of `graph` ops."""

from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

import onnx
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, Operation, SSAValue
from xdsl.utils.exceptions import VerifyException

from descant.dialects.core.builder import Builder
from descant.dialects.core.evaluate import Evaluator
from descant.dialects.core.origin import Origin, hint_name
from descant.dialects.core.signature import Port, Role, Signature, make_module
from descant.dialects.core.types import tensor_type
from descant.dialects.graph.base import ConstantOp
from descant.dialects.graph.tensor import Tensor
from descant.frontends.onnx.checks import check_model, check_node, in_order
from descant.frontends.onnx.inputs import input_ports
from descant.frontends.onnx.node import Node
from descant.frontends.onnx.operators import OPERATORS
from descant.frontends.onnx.protos import attribute_value, to_array
from descant.support.arrays import Array, Shape
from descant.support.errors import DescantError


@contextmanager
def _naming(what: object) -> Generator[None]:
    try:
        yield
    except (DescantError, VerifyException) as error:
        raise DescantError(f"{what}: {error}") from None


def import_model(model: onnx.ModelProto, shapes: Mapping[str, Shape]) -> ModuleOp:
    return _Importer(model, shapes).run()


class _Importer:
    def __init__(self, model: onnx.ModelProto, shapes: Mapping[str, Shape]):
        self.model = model
        self.opsets = check_model(model)
        self.builder = Builder()
        self.block = Block()
        self.values: dict[str, Tensor] = {}
        self.ports: dict[SSAValue, Port] = {}
        self.baked: set[SSAValue] = set()
        """Arguments whose default decided a shape, and which therefore become constants."""

        weights: dict[str, Array] = {}
        for tensor in model.graph.initializer:
            with _naming(f"initialiser {tensor.name!r}"):
                weights[tensor.name] = to_array(tensor)
        for port in input_ports(model, weights, shapes):
            with _naming(f"input {port.name!r}"):
                type = tensor_type(port.shape, port.dtype)
            argument = self.block.insert_arg(type, len(self.ports))
            self.ports[argument] = port
            self.values[port.name] = Tensor(self.builder, argument)
        for name, array in weights.items():
            if name not in self.values:
                weight = _weight(name, array)
                self.builder.location = weight.location
                self.values[name] = Tensor(self.builder, self.builder.emit(weight))

    def run(self) -> ModuleOp:
        graph = self.model.graph
        for node in in_order(graph, self.values.keys()):
            origin = Origin(node.name or next(iter(node.output), ""), node.op_type)
            with _naming(origin):
                self.import_node(node, origin)
        results = [self.values[output.name] for output in graph.output]
        ports = [
            Port(output.name, Role.OUTPUT, result.shape, result.dtype)
            for output, result in zip(graph.output, results, strict=True)
        ]
        return self.finish(ports, [result.value for result in results])

    def import_node(self, proto: onnx.NodeProto, origin: Origin) -> None:
        check_node(proto, self.opsets)
        self.builder.location = origin.location()
        first_new = len(self.builder.ops)
        inputs = [self.values[name] if name else None for name in proto.input]
        while inputs and inputs[-1] is None:
            inputs.pop()
        attributes = {attribute.name: attribute_value(attribute) for attribute in proto.attribute}
        node = Node(self.builder, self.opsets[""], len(proto.output), self.value_of)
        results = OPERATORS[proto.op_type](node, inputs, attributes)
        new_ops = self.builder.ops[first_new:]
        for name, result in zip(proto.output, results, strict=False):
            self.values[name] = result
            if isinstance(op := result.value.owner, Operation) and op in new_ops:
                op.location = replace(origin, tensor=name).location()
                hint_name(result.value, name)

    def value_of(self, tensor: Tensor) -> Array:
        """Compute a tensor now, from the constants and defaults that it depends on."""
        needed, pending = {tensor.value}, [tensor.value]
        while pending:
            if isinstance(op := pending.pop().owner, Operation):
                pending += set(op.operands) - needed
                needed.update(op.operands)
        arguments = [value for value in needed if isinstance(value, BlockArgument)]
        arrays: list[Array] = []
        for argument in arguments:
            port = self.ports[argument]
            if port.default is None:
                raise DescantError(f"a shape depends on the value of the input {port.name!r}")
            arrays.append(port.default)
        self.baked.update(arguments)
        ops = [op for op in self.builder.ops if op.result in needed]
        return Evaluator(arguments, ops, [tensor.value])(*arrays)[0]

    def finish(self, ports: Sequence[Port], results: Sequence[SSAValue]) -> ModuleOp:
        for argument in [argument for argument in self.block.args if argument in self.baked]:
            port = self.ports.pop(argument)
            assert port.default is not None
            self.block.add_op(weight := _weight(port.name, port.default))
            argument.replace_all_uses_with(weight.result)
            results = [weight.result if result is argument else result for result in results]
            self.block.erase_arg(argument)
        self.block.add_ops(self.builder.ops)
        return make_module(self.block, Signature((*self.ports.values(),), (*ports,)), results)


def _weight(name: str, array: Array) -> ConstantOp:
    op = ConstantOp(array, name)
    op.location = Origin(name, "initialiser").location()
    hint_name(op.result, name)
    return op
