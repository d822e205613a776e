"""Large arrays inside IR text, in the resource trailer that MLIR puts after a module.

    %w = graph.constant "w" elided : tensor<784x128xf32> resource<descant_array_0>
    ...
    {-# dialect_resources: { builtin: { descant_array_0: "0x40000000..." } } #-}

A value is MLIR's blob: in hexadecimal, a 32-bit alignment and then the elements. The blobs are
filed under `builtin`, so that `mlir-opt` and `xdsl-opt` accept the trailer.
"""

import binascii
from collections.abc import Mapping
from typing import IO

import numpy as np
from xdsl.context import Context
from xdsl.dialect_interfaces.op_asm import OpAsmDialectInterface
from xdsl.dialects.builtin import ModuleOp, TensorType
from xdsl.parser import Parser
from xdsl.utils.lexer import Span
from xdsl.utils.mlir_lexer import MLIRTokenKind

from descant.ir.array_attr import Contents, Place, ResourceReader
from descant.ir.types import dtype_of, shape_of, size_of
from descant.support.arrays import Array, as_bits

KEY_PREFIX = "descant_array_"
_HEADER = "0x" + (16).to_bytes(4, "little").hex()
_BLOCK_BYTES = 1 << 20


def trailer_size(arrays: Mapping[str, Array]) -> int:
    """An upper bound, in bytes."""
    return sum(2 * array.nbytes + len(key) + 100 for key, array in arrays.items())


def write_trailer(arrays: Mapping[str, Array], stream: IO[bytes]) -> None:
    stream.write(b"{-#\n  dialect_resources: {\n    builtin: {")
    for position, (key, array) in enumerate(arrays.items()):
        stream.write(f'{"," if position else ""}\n      {key}: "{_HEADER}'.encode())
        data = np.ascontiguousarray(as_bits(array)).reshape(-1).view(np.uint8).data
        for start in range(0, len(data), _BLOCK_BYTES):
            stream.write(binascii.hexlify(data[start : start + _BLOCK_BYTES]).upper())
        stream.write(b'"')
    stream.write(b"\n    }\n  }\n#-}\n")


class ResourceParser(Parser, ResourceReader):
    """Keeps a text's arrays to itself. xDSL would keep them for as long as the process lives."""

    def __init__(self, ctx: Context, input: str, name: str):
        super().__init__(ctx, input, name)
        self._blobs: dict[str, bytes] = {}
        self._wanted: dict[tuple[str, TensorType], tuple[Contents, Span[str]]] = {}

    def resource(self, key: Span[str], type: TensorType, stored: Place | None) -> Contents:
        blobs, name = self._blobs, key.text

        def load() -> Array:
            return np.frombuffer(blobs[name], dtype_of(type)).reshape(shape_of(type))

        shared, _ = self._wanted.setdefault((name, type), (Contents(type, load), key))
        return shared if stored is None else Contents(type, load, stored)

    def parse_module(self, allow_implicit_module: bool = True) -> ModuleOp:
        module = super().parse_module(allow_implicit_module)
        for (name, type), (contents, use) in self._wanted.items():
            if name not in self._blobs:
                self.raise_error(f"the resource {name} is missing; is the text cut short?", use)
            found, needed = len(self._blobs[name]), size_of(type) * dtype_of(type).itemsize
            if found != needed:
                self.raise_error(f"{name} has {found:,} bytes, but a {type} has {needed:,}", use)
            contents.in_memory = True
        return module

    def _parse_resource(self, dialect_name: str, interface: OpAsmDialectInterface) -> None:
        key = self._current_token
        if dialect_name != "builtin" or not key.text.startswith(KEY_PREFIX):
            return super()._parse_resource(dialect_name, interface)
        if key.text in self._blobs:
            self.raise_error(f"the resource {key.text} is defined twice", key.span)
        self._consume_token()
        self.parse_punctuation(":")
        blob = self._parse_token(MLIRTokenKind.STRING_LIT, "expected a blob in quotes").span
        text, first = blob.input.content, blob.start + 1 + len(_HEADER)
        if first >= blob.end or not text.startswith('"0x', blob.start):
            self.raise_error("a blob starts with 0x and its alignment", key.span)
        try:
            self._blobs[key.text] = binascii.unhexlify(text[first : blob.end - 1])
        except ValueError:
            self.raise_error(f"the resource {key.text} is not in hexadecimal", key.span)
        return None

    def _parse_external_resources(self) -> None:
        self.raise_error("external resources are not supported")
