"""From an ONNX graph to a function of `graph` ops.

The general import keeps open sizes, branches and loops. The specialised one is for given inputs:
whatever decides a shape, a branch or the length of a loop is computed, and the inputs that it came
from are built in. It serves the models that have no general form, and the back ends that need none.
"""

from collections import ChainMap
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

import numpy as np
import onnx
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, BlockArgument, SSAValue

from descant.dialects.graph.base import ConstantOp
from descant.frontends.containers import flattened, gathered
from descant.frontends.onnx import randomness
from descant.frontends.onnx.checks import check_model, check_node, in_order
from descant.frontends.onnx.custom import custom_operators
from descant.frontends.onnx.functions import (
    Opsets,
    full_name,
    local_functions,
    opsets_of,
    standard_function,
)
from descant.frontends.onnx.inputs import (
    TEXT,
    declared_inputs,
    declared_port,
    resizable_defaults,
    with_items,
    with_shapes,
    with_symbols,
)
from descant.frontends.onnx.known_values import KnownValues
from descant.frontends.onnx.metadata import metadata_of
from descant.frontends.onnx.node import Labels, Node, Subgraph, Value
from descant.frontends.onnx.operators import OPERATORS
from descant.frontends.onnx.protos import ModelFolder, attribute_value, to_array
from descant.frontends.onnx.unrolling import Unrolling
from descant.ir.builder import Builder
from descant.ir.origin import Origin, hint_name, name_tensor
from descant.ir.signature import Port, Role, Signature, make_module, require_static
from descant.ir.sizes import NeedsFixedSizes, symbols_in
from descant.ir.tensor import Tensor, constant
from descant.ir.types import tensor_type
from descant.support.arrays import INT64, Array, Shape
from descant.support.errors import DescantError

# What an operator's function runs into when ONNX's checker has let a malformed node through.
_MALFORMED = (ArithmeticError, AttributeError, LookupError, TypeError, ValueError)


@contextmanager
def _naming(what: object) -> Generator[None]:
    try:
        yield
    except DescantError as error:
        error.args = (f"{what}: {error}",)
        raise
    except _MALFORMED as error:
        raise DescantError(f"{what}: its inputs or attributes are not valid ({error})") from error


def _initialisers(graph: onnx.GraphProto, folder: ModelFolder | None) -> dict[str, Array]:
    arrays: dict[str, Array] = {}
    named = [(tensor.name, tensor) for tensor in graph.initializer]
    for name, tensor in [*named, *((t.values.name, t) for t in graph.sparse_initializer)]:
        with _naming(f"initialiser {name!r}"):
            arrays[name] = to_array(tensor, folder)
    return arrays


def _without_notes(node: onnx.NodeProto) -> onnx.NodeProto:
    """PyTorch notes a stack trace on each node, which would take megabytes to keep."""
    if not node.metadata_props:
        return node
    fields = {field.name: value for field, value in node.ListFields()}
    return onnx.NodeProto(**fields | {"metadata_props": None})


class OnnxModel:
    """A checked model with its weights read, which can be imported for many shapes."""

    def __init__(
        self, proto: onnx.ModelProto, folder: ModelFolder | None = None, drops: bool = False
    ):
        self.opsets, self.drops = check_model(proto), drops
        self.folder, self.ir_version = folder, proto.ir_version
        self.weights, self.metadata = _initialisers(proto.graph, folder), metadata_of(proto)
        self.inputs = declared_inputs(proto, self.weights)
        self.resizable = resizable_defaults(proto, self.inputs)
        self.outputs = [declared_port(output, Role.OUTPUT) for output in proto.graph.output]
        given = {*self.weights, *(port.name for port in self.inputs)}
        if len({port.name for port in self.inputs}) < len(self.inputs):
            raise DescantError("two inputs have one name")
        # Copies, so that the caller's message is free to change, and its weights to be freed.
        kept = onnx.ModelProto(
            graph=onnx.GraphProto(
                node=map(_without_notes, proto.graph.node), output=proto.graph.output
            ),
            functions=proto.functions,
        )
        self.functions, self.output_types = local_functions(kept), list(kept.graph.output)
        self.nodes = in_order(list(kept.graph.node), given, (port.name for port in self.outputs))
        if twice := given.intersection(name for node in self.nodes for name in node.output):
            raise DescantError(f"the tensor {min(twice)!r} is defined twice")

    def inputs_for(self, shapes: Mapping[str, Shape]) -> list[Port]:
        """An input that is not shaped like its initialiser goes without it."""
        ports = [
            port
            if shapes.get(port.name, port.shape) == port.shape
            else self.resizable.get(port.name, port)
            for port in with_items(self.inputs, shapes)
        ]
        return with_shapes(ports, shapes)

    def require_tensors(self) -> None:
        for port in (port for port in self.inputs if port.container):
            raise NeedsFixedSizes(f"the input {port.name!r} is not a tensor ({port.container})")

    def general(self, shapes: Mapping[str, Shape]) -> tuple[ModuleOp, list[str]]:
        """The module, and the inputs that it lacks because their defaults decided its shapes."""
        self.require_tensors()
        return _Importer(self, with_symbols(self.inputs_for(shapes)), {}, is_general=True).run()

    def specialize(
        self, shapes: Mapping[str, Shape], values: Mapping[str, Array] | None = None
    ) -> tuple[ModuleOp, list[str]]:
        """The module, and the inputs that it lacks because their values are built in."""
        require_static(ports := self.inputs_for(shapes))
        return _Importer(self, ports, values or {}, is_general=False).run()


@dataclass
class _Scope:
    """The names that a graph or function body can see."""

    values: ChainMap[str, Value]
    opsets: Opsets
    attributes: Mapping[str, Any] = field(default_factory=dict[str, Any])
    """The attributes of the enclosing function call, for attributes that refer to them."""
    depth: int = 0
    place: str = ""
    """The first outputs of the function calls that lead here."""


class _Importer:
    def __init__(
        self,
        model: OnnxModel,
        ports: Sequence[Port],
        given: Mapping[str, Array],
        *,
        is_general: bool,
    ):
        self.model = model
        self.builder = Builder()
        self.block = Block()
        self._checked: set[tuple[object, ...]] = set()
        self.unrolling = Unrolling(self.builder)
        self.ports: dict[SSAValue, Port] = {}
        symbols = symbols_in(size for port in ports for size in port.shape)
        self.values = KnownValues(self.ports, given, symbols, is_general=is_general)
        self.scope = _Scope(ChainMap(), model.opsets)
        self.random = randomness.Randomness(self._add_random_state, drops=model.drops)
        self.texts = [port.name for port in ports if port.dtype == TEXT]
        for name in self.texts:
            if name not in given:
                raise NeedsFixedSizes(
                    f"the input {name!r} holds strings, which the IR does not have"
                )
            self.scope.values[name] = given[name]
        for port in (port for port in ports if port.dtype != TEXT):
            with _naming(f"input {port.name!r}"):
                type = tensor_type(port.shape, port.dtype)
            argument = self.block.insert_arg(type, len(self.ports))
            self.ports[argument] = port
            self.scope.values[port.name] = Tensor(self.builder, argument)
        for name in (port.name for port in model.inputs if port.container):
            self.scope.values[name] = gathered(name, self.scope.values)
        for name, array in model.weights.items():
            if name not in self.scope.values:
                self.builder.set_origin(Origin(name, "initialiser"))
                self.scope.values[name] = self._constant(array, name)

    def _add_random_state(self) -> Tensor:
        if randomness.STATE.name in (
            port.name for port in (*self.model.inputs, *self.model.outputs)
        ):
            raise DescantError(f"it needs the name {randomness.STATE.name!r}, which the model uses")
        argument = self.block.insert_arg(tensor_type((), INT64), len(self.ports))
        self.ports[argument] = randomness.STATE
        return Tensor(self.builder, argument)

    def _constant(self, array: Array, name: str | None = None) -> Value:
        if array.dtype.kind == "O":
            return array
        value = self.builder.emit(ConstantOp(array, name))
        hint_name(value, name or "")
        return Tensor(self.builder, value)

    def run(self) -> tuple[ModuleOp, list[str]]:
        for proto in self.model.nodes:
            self._import_named(proto, self.scope)
        return self._finish(), [*self.texts, *(self.ports[x].name for x in self.values.built_in)]

    def _import_named(self, proto: onnx.NodeProto, scope: _Scope) -> None:
        """Import a node whose ops and results get its own names."""
        origin = Origin(proto.name or next(filter(None, proto.output), ""), proto.op_type)
        self.builder.set_origin(origin)
        first_new = len(self.builder.ops)
        with _naming(origin):
            self.import_node(proto, scope)
        unnamed: set[SSAValue] = {x for op in self.builder.ops[first_new:] for x in op.results}
        for name in proto.output:
            result = scope.values.maps[0].get(name)
            if isinstance(result, Tensor) and result.value in unnamed:
                unnamed.remove(result.value)
                name_tensor(result.value, name)
                hint_name(result.value, name)

    def import_node(self, proto: onnx.NodeProto, scope: _Scope) -> None:
        self.unrolling.count_node(scope.depth)
        own, read, written = scope.values.maps[0], proto.input[:], proto.output[:]
        inputs = [own.get(name) if name in own or not name else scope.values[name] for name in read]
        attributes = self._attributes(proto, scope)
        function = self.model.functions.get((proto.domain, proto.op_type, proto.overload))
        place = f"{scope.place}/{next(filter(None, written), '')}"
        custom = custom_operators().get(name := full_name(proto))
        if function is None and custom is None:
            # Without attributes, a node passes or fails as the last of its form did.
            form = (
                name,
                scope.opsets.get(proto.domain),
                *map(bool, read),
                None,
                *map(bool, written),
            )
            if attributes or form not in self._checked:
                check_node(proto, scope.opsets)
                self._checked |= set() if attributes else {form}
        if custom is not None:
            results = [*custom(inputs, attributes)]
        elif function is None and (operator := OPERATORS.get(name)):
            while inputs and inputs[-1] is None and operator.tensors_only:
                inputs.pop()
            opset = scope.opsets.get("", 0)
            node = Node(
                self.builder, opset, written, self.values, self.unrolling, self.random, place
            )
            results = operator(node, inputs, attributes)
        else:
            function = function or standard_function(
                _resolved(proto, attributes), inputs, scope.opsets
            )
            results = self._call(function, inputs, attributes, replace(scope, place=place))
        if self.unrolling.varies(*inputs, *(x for x in attributes.values() if type(x) is Subgraph)):
            self.unrolling.let_vary(*results)
        if any(written[len(results) :]):
            raise DescantError(f"only {len(results)} of its outputs are supported")
        own.update((name, x) for name, x in zip(written, results, strict=False) if name)

    def _attributes(self, proto: onnx.NodeProto, scope: _Scope) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for attribute in proto.attribute:
            if attribute.ref_attr_name:
                if attribute.ref_attr_name in scope.attributes:
                    found[attribute.name] = scope.attributes[attribute.ref_attr_name]
            elif attribute.type == onnx.AttributeProto.GRAPH:
                found[attribute.name] = Subgraph(
                    attribute.g, scope.values, partial(self._subgraph, attribute.g, scope)
                )
            else:
                found[attribute.name] = attribute_value(attribute, self.model.folder)
        return found

    def _body(
        self,
        nodes: Sequence[onnx.NodeProto],
        outputs: Sequence[str],
        scope: _Scope,
        *,
        is_named: bool = False,
    ) -> list[Value]:
        for proto in in_order(nodes, scope.values, outputs):
            if is_named:
                self._import_named(proto, scope)
                continue
            with _naming(f"its inner {proto.op_type}"):
                self.import_node(proto, scope)
        return [scope.values[name] for name in outputs]

    def _subgraph(
        self, graph: onnx.GraphProto, outer: _Scope, *inputs: Value, is_region: bool
    ) -> list[Value]:
        self.unrolling.let_vary(*inputs)
        arrays = _initialisers(graph, self.model.folder)
        values = {name: self._constant(array) for name, array in arrays.items()}
        values.update(zip((value.name for value in graph.input), inputs, strict=False))
        scope = replace(outer, values=outer.values.new_child(values), depth=outer.depth + 1)
        return self._body(
            list(graph.node), [output.name for output in graph.output], scope, is_named=is_region
        )

    def _call(
        self,
        function: onnx.FunctionProto,
        inputs: Sequence[Value],
        attributes: Mapping[str, Any],
        outer: _Scope,
    ) -> list[Value]:
        values: dict[str, Value] = dict.fromkeys(function.input)
        values.update(zip(function.input, inputs, strict=False))
        defaults = {a.name: attribute_value(a, self.model.folder) for a in function.attribute_proto}
        opsets = {**outer.opsets, **opsets_of(function)}
        scope = _Scope(
            ChainMap(values), opsets, {**defaults, **attributes}, outer.depth + 1, outer.place
        )
        # A standard function leaves out the optional outputs that the node does not ask for.
        made = {name for node in function.node for name in node.output} | values.keys()
        values.update(dict.fromkeys(set(function.output) - made))
        return self._body(list(function.node), function.output, scope)

    def _finish(self) -> ModuleOp:
        ports: list[Port] = []
        results: list[SSAValue] = []
        names, empty = (port.name for port in self.model.outputs), constant(self.builder, [], "f")
        for name, result in (
            x for each in names for x in flattened(each, self.scope.values[each], empty)
        ):
            if isinstance(result, np.ndarray):
                texts, codes = np.unique(result.astype(str), return_inverse=True)
                result = Labels(
                    constant(self.builder, codes.reshape(result.shape), INT64), (*texts.tolist(),)
                )
            labels = result.texts if isinstance(result, Labels) else None
            result = result.codes if isinstance(result, Labels) else result
            if not isinstance(result, Tensor):
                raise DescantError(f"the output {name!r} is not a tensor of numbers")
            ports.append(Port(name, Role.OUTPUT, result.shape, result.dtype, labels=labels))
            results.append(result.value)
        if self.random.state is not None:
            self.builder.set_origin(Origin(randomness.STATE.name, "state"))
            ports.append(randomness.UPDATE)
            results.append(randomness.advanced(self.random.state).value)
        for argument, array in self.values.built_in.items():
            self.block.add_op(weight := ConstantOp(array, self.ports[argument].name))
            argument.replace_all_uses_with(weight.result)
            results = [weight.result if result is argument else result for result in results]
            self.block.erase_arg(cast(BlockArgument, argument))
        self.block.add_ops(self.builder.ops)
        arguments = tuple(self.ports[argument] for argument in self.block.args)
        module = make_module(self.block, Signature(arguments, tuple(ports)), results)
        module.attributes |= self.model.metadata
        return module


def _resolved(proto: onnx.NodeProto, attributes: Mapping[str, Any]) -> onnx.NodeProto:
    """The node, with values in place of references to its caller's attributes."""
    if not any(attribute.ref_attr_name for attribute in proto.attribute):
        return proto
    return onnx.helper.make_node(
        proto.op_type, proto.input, proto.output, domain=proto.domain, **attributes
    )
