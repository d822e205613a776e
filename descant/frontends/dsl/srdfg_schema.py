"""The protocol-buffer messages of an `.srdfg` file, declared here so that nothing is generated."""

from enum import IntEnum
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

VERSION = 1
"""The version of our additions: the kwargs `writes`, `root_shape`, `has_shape`; mixed lists."""

PREFIX = "polymath.srdfg."
BINARY = {"add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and_", "or_", "xor"}
BINARY |= {"lt", "le", "gt", "ge", "eq", "ne", "lshift", "rshift"}
DERIVED = ("domain", "target", "axes", "write_graph", "init_extras", "uid", "root_name", "layout")
"""The kwargs that follow from the rest, and are not read."""

_Field = descriptor_pb2.FieldDescriptorProto

# Fields as "number name type"; `*` marks a repeated one. A map is a list of entries on the wire.
_MESSAGES = {
    "Node": "1 nodes Node*, 2 name string, 3 op_name string, 4 shape Shape*, "
    "5 dependencies string*, 6 args Attribute*, 7 kwargs Entry*, 8 module string, "
    "9 uuid int64, 10 graph_id int64",
    "Shape": "1 shape_const int32, 2 shape_id string",
    "Entry": "1 key string, 2 value Attribute",
    "Attribute": "3 i32 int32, 6 s bytes, 7 d double, 9 b bool, 11 nda NDArray, 12 dom Domain, "
    "14 i32s int32*, 16 ss bytes*, 17 ds double*, 21 ndas NDArray*, 23 mapping Entry*, "
    "24 type int32",
    "Domain": "1 domains Attribute*",
    "NDArray": "1 ndarray bytes",
}


class Kind(IntEnum):
    """Which field of an `Attribute` is meant."""

    INTEGER = 6
    STRING = 8
    BOOL = 9
    DOUBLE = 11
    ARRAY = 16
    NODE = 17
    INTEGERS = 23
    STRINGS = 25
    DOUBLES = 28
    ARRAYS = 33
    NODES = 34
    DOMAIN = 35
    MAP = 37


def _node_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="srdfg.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for number, field_name, type in map(str.split, fields.split(",")):
            label = _Field.LABEL_REPEATED if type.endswith("*") else _Field.LABEL_OPTIONAL
            field = message.field.add(name=field_name, number=int(number), label=label)
            if type[0].isupper():
                field.type, field.type_name = _Field.TYPE_MESSAGE, type.rstrip("*")
            else:
                field.type = getattr(_Field, f"TYPE_{type.rstrip('*').upper()}")
        if name == "Shape":
            message.oneof_decl.add(name="value")
            for field in message.field:
                field.oneof_index = 0
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName("Node"))


NodeMessage = _node_class()
