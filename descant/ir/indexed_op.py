"""The base of the ops written in index notation, in both `dataflow` and `tabla`."""

from __future__ import annotations

from abc import ABC
from collections.abc import Sequence
from functools import lru_cache
from math import prod
from typing import Self

import numpy as np
from xdsl.dialects.builtin import (
    AffineMapAttr,
    ArrayAttr,
    StringAttr,
    TensorType,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap, AffineSymExpr
from xdsl.irdl import opt_prop_def, prop_def, var_operand_def
from xdsl.parser import Parser
from xdsl.printer import Printer

from descant.ir.builder import Builder, Replacement
from descant.ir.constants import is_filled_with
from descant.ir.index_syntax import (
    IndexParser,
    ParsedRead,
    print_optional_indices,
    print_read,
    print_types,
    spell,
)
from descant.ir.movement import MovesElements
from descant.ir.op import TensorOp
from descant.ir.properties import Property, SizeList, size_list, sizes_in
from descant.ir.sizes import at_most, below
from descant.ir.subscripts import (
    UPDATES,
    Read,
    Subscripts,
    linear_form,
    scatter,
    shifted,
    split_open_offset,
    value_range,
)
from descant.ir.types import MAX_RANK, dtype_of, shape_of, type_of
from descant.support.arrays import Array, Shape, kind_of
from descant.support.errors import InvalidOp, counted, require


@lru_cache(maxsize=4096)
def _maps(rank: int, *maps: tuple[int, Subscripts]) -> Attribute:
    return ArrayAttr(AffineMapAttr(AffineMap(rank, *each)) for each in maps)


def _encode(reads: Sequence[Read], rank: int) -> tuple[list[SSAValue], dict[str, Attribute]]:
    """An operand and a map per read, in written order. Symbol n is the element of operand n.

    A map cannot hold an open size, so if a subscript adds one, `offsets` lists what each adds.
    """
    flat = [part for read in reads for part in read.walk()]
    maps: list[tuple[int, Subscripts]] = []
    offsets: list[int] = []
    for position, read in enumerate(flat):
        results: list[AffineExpr] = []
        following = position + 1
        for subscript in read.subscripts:
            if isinstance(subscript, Read):
                results.append(AffineSymExpr(following))
                following += sum(1 for _ in subscript.walk())
                offsets.append(0)
            else:
                fixed, offset = split_open_offset(subscript)
                results.append(fixed)
                offsets.append(offset)
        maps.append((0 if read.is_affine else len(flat), (*results,)))
    properties = {"maps": _maps(rank, *maps)} | (
        {"offsets": size_list(offsets)} if any(offsets) else {}
    )
    return [read.tensor for read in flat], {**properties}


class IndexedOp(TensorOp, ABC):
    """An op that visits every point of a rectangular index space, and reads its operands there."""

    inputs = var_operand_def(TensorType)
    extents = prop_def(SizeList)
    maps = prop_def(ArrayAttr[AffineMapAttr])
    offsets = opt_prop_def(SizeList)

    def __init__(
        self, domain: Shape, reads: Sequence[Read], result_type: TensorType, **properties: Property
    ):
        operands, encoded = _encode(reads, len(domain))
        super().__init__([operands], result_type, extents=domain, **encoded, **properties)

    @property
    def domain(self) -> Shape:
        """How many values each index takes."""
        return sizes_in(self.properties["extents"])

    @property
    def reads(self) -> list[Read]:
        require(len(self.maps) == len(self.operands), "there must be one map for each operand")
        remaining = iter(enumerate(zip(self.operands, self._subscripts(), strict=True)))

        def decode(tensor: SSAValue, results: Sequence[AffineExpr]) -> Read:
            subscripts: list[AffineExpr | Read] = []
            for result in results:
                if isinstance(result, AffineSymExpr):
                    position, entry = next(remaining, (None, None))
                    if entry is None or position != result.position:
                        raise InvalidOp("symbols must name the following operands in order")
                    subscripts.append(decode(*entry))
                else:
                    subscripts.append(result)
            return Read(tensor, tuple(subscripts))

        return [decode(*entry) for _, entry in remaining]

    def _subscripts(self) -> list[Sequence[AffineExpr]]:
        lists: list[Sequence[AffineExpr]] = [each.data.results for each in self.maps]
        if "offsets" not in self.properties or self.offsets is None:
            return lists
        require(len(self.offsets.get_values()) == sum(map(len, lists)), "it lacks an offset")
        offsets = iter(self.offsets.get_values())
        return [[shifted(x, next(offsets)) for x in results] for results in lists]

    def checked_reads(self, count: int | None = None) -> list[Read]:
        """The reads, after verifying that none is provably out of bounds."""
        reads, domain = self.reads, self.domain
        require(
            count in (None, len(reads)),
            f"it takes {counted(count or 0, 'operand')}, not {len(reads)}",
        )
        require(
            len(domain) <= MAX_RANK and not any(below(x, 0) for x in domain), "bad index ranges"
        )
        for read in (part for whole in reads for part in whole.walk()):
            shape = shape_of(read.tensor)
            if len(shape) != len(read.subscripts):
                raise InvalidOp(
                    f"{read.tensor.type} takes {len(shape)} subscripts, not {len(read.subscripts)}"
                )
            for axis, (subscript, size) in enumerate(zip(read.subscripts, shape, strict=True)):
                if isinstance(subscript, Read):
                    is_integer = kind_of(dtype_of(subscript.tensor)) in "iu"
                    require(is_integer, "a subscript that is read from a tensor must be an integer")
                    continue
                low, high = value_range(subscript, tuple(extent or 1 for extent in domain))
                if (below(low, 0) or at_most(size, high)) and 0 not in domain:
                    reach = low if below(low, 0) else high
                    raise InvalidOp(
                        f"the subscript {spell(subscript)} reaches {reach}, "
                        f"outside axis {axis} of {read.tensor.type}"
                    )
        return reads

    def gather(self, arrays: Sequence[Array]) -> list[Array]:
        """What each read yields, given an array for each operand."""
        array_of, domain = dict(zip(self.operands, arrays, strict=True)).__getitem__, self.domain
        return [read.gather(array_of, domain) for read in self.reads]

    def steps(self) -> int:
        return max(prod(self.domain), prod(self.shape))

    def with_reads(self, reads: Sequence[Read]) -> Self:
        """A copy of the op that reads something else."""
        operands, encoded = _encode(reads, len(self.domain))
        kept = {name: x for name, x in self.properties.items() if name != "offsets"}
        return self.create(
            operands=operands, result_types=self.result_types, properties=kept | encoded
        )

    def as_copy(self) -> Read | None:
        """The op's read, if the op only copies what it reads."""
        return None

    def read_through_copies(self, read: Read) -> Read:
        source = read.tensor.owner
        inner = source.as_copy() if isinstance(source, IndexedOp) else None
        return (inner and inner.through(read)) or read

    def canonicalize(self, builder: Builder) -> Replacement:
        reads = self.reads
        direct = [self.read_through_copies(read) for read in reads]
        return None if direct == reads else self.with_reads(direct)

    def other_of_identity(self, identity: float, commutes: bool, **kinds: bool) -> Read | None:
        """For `x * 1` and the like, the read of x."""
        reads = self.reads
        for other, neutral in (reads, reads[::-1]) if commutes else (reads,):
            if is_filled_with(neutral.tensor, identity, **kinds):
                return other
        return None

    @classmethod
    def finish_parsing(
        cls, syntax: IndexParser, parsed: Sequence[ParsedRead], **names: str | None
    ) -> Self:
        attributes = syntax.parser.parse_optional_attr_dict()
        syntax.parser.parse_punctuation(":")
        types = syntax.parser.parse_function_type()
        operands, encoded = _encode(syntax.resolve(parsed, types.inputs.data), len(syntax.domain))
        properties: dict[str, Attribute] = {
            "extents": size_list(syntax.domain),
            **encoded,
            **{key: StringAttr(name) for key, name in names.items() if name is not None},
        }
        return cls.create(
            operands=operands,
            result_types=types.outputs.data,
            properties=properties,
            attributes=attributes,
        )


class WriteBase(IndexedOp, MovesElements, ABC):
    """A copy of a tensor with some elements replaced. Of two writes to one, the later wins.

    %padded = dataflow.write (i < 3) %zeros[i + 1] = %x[i] : ...
    """

    combiner = opt_prop_def(StringAttr)

    def __init__(self, domain: Shape, destination: Read, source: Read, combiner: str | None = None):
        type = type_of(destination.tensor)
        super().__init__(domain, [destination, source], type, combiner=combiner)

    @property
    def combine(self) -> str | None:
        return None if self.combiner is None else self.combiner.data

    def only_moves(self) -> bool:
        return self.combiner is None

    def infer_type(self) -> TensorType:
        destination, source = self.checked_reads(2)
        written, held = dtype_of(source.tensor), dtype_of(destination.tensor)
        require(self.combine in (None, *UPDATES), f"the combiner is one of {', '.join(UPDATES)}")
        require(written == held, f"cannot write {written} into a tensor of {held}")
        return type_of(destination.tensor)

    def move(self, *arrays: Array) -> Array:
        array_of = dict(zip(self.operands, arrays, strict=True)).__getitem__
        (destination, source), domain = self.reads, self.domain
        if 0 in domain:
            return arrays[0]
        values = np.broadcast_to(source.gather(array_of, domain), domain)
        if self.combiner is None and self.writes_each_once():
            result = np.array(arrays[0], order="C")
            view = destination.strided_view(result, domain)
            assert view is not None
            view[...] = values
            return result
        positions = destination.positions(array_of, domain)
        flat = np.ravel_multi_index(positions, self.shape) if positions else 0
        places = (np.broadcast_to(flat, domain).reshape(-1),)
        written = scatter(arrays[0].reshape(-1), places, values.reshape(-1), self.combine)
        return written.reshape(self.shape)

    def writes_each_once(self) -> bool:
        """Whether the subscripts prove that no two points write to the same element."""
        destination = self.reads[0]
        forms = [linear_form(subscript) for subscript in destination.affine_subscripts]
        varying = {index for index, extent in enumerate(self.domain) if extent not in (0, 1)}
        used = ([n for n, factor in f.factors if factor and n in varying] for f in forms if f)
        alone = {each[0] for each in used if len(each) == 1}
        return destination.is_affine and None not in forms and varying <= alone

    def simplify(self) -> SSAValue | None:
        (destination, source), domain = self.reads, self.domain
        if 0 in domain:
            return destination.tensor
        replaces = self.combiner is None and destination.covers(domain) and source.covers(domain)
        return source.tensor if replaces else None

    def canonicalize(self, builder: Builder) -> Replacement:
        destination, source = self.reads
        direct = self.read_through_copies(source)
        return None if direct == source else self.with_reads([destination, direct])

    def print(self, printer: Printer) -> None:
        destination, source = self.reads
        print_optional_indices(printer, self.domain)
        printer.print_string(" ")
        print_read(printer, destination)
        printer.print_string(f" = {self.combine} " if self.combine else " = ")
        print_read(printer, source)
        print_types(printer, self)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        syntax = IndexParser(parser)
        syntax.optional_indices()
        destination = syntax.read()
        parser.parse_punctuation("=")
        combiner = parser.parse_optional_identifier()
        return cls.finish_parsing(syntax, [destination, syntax.read()], combiner=combiner)
