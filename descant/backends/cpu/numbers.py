"""Each element type in memory and in registers, and the conversions between them.

A 16-bit float is held as a `float` that has been rounded to it. A narrow integer is held in a byte.
"""

import numpy as np

from descant.backends.cpu.llvm import Function, Index, Value, constant
from descant.dialects.cpu.schedule import has_arithmetic
from descant.dialects.cpu.targets import Target
from descant.support.arrays import (
    BOOL,
    Array,
    DType,
    as_bits,
    bit_width,
    kind_of,
    widen,
)


def is_float(dtype: DType) -> bool:
    return kind_of(dtype) == "f" and has_arithmetic(dtype)


def is_signed(dtype: DType) -> bool:
    return kind_of(dtype) == "i"


def in_memory(dtype: DType) -> str:
    return (
        in_register(dtype) if is_float(dtype) and dtype.itemsize > 2 else f"i{8 * dtype.itemsize}"
    )


def in_register(dtype: DType) -> str:
    if is_float(dtype):
        return "double" if dtype.itemsize == 8 else "float"
    return "i1" if dtype == BOOL else f"i{8 * dtype.itemsize}"


def literal(array: Array) -> Value:
    number = widen(array) if has_arithmetic(array.dtype) else as_bits(array)
    return constant(number.item(), in_register(array.dtype))


class Numbers(Function):
    def __init__(self, target: Target):
        super().__init__()
        self.target = target

    def _has_halves(self, x: Value) -> bool:
        """Any other conversion would call the C compiler's runtime, which may not be there."""
        return "f16c" in self.target.features and (x.lanes == 1 or x.lanes % 8 == 0)

    def decode(self, stored: Value, dtype: DType) -> Value:
        if dtype == BOOL:
            return self.compare("ne", stored, 0)
        if not is_float(dtype):
            return self.wrapped(stored, dtype)
        if dtype.itemsize > 2:
            return stored
        if dtype == np.float16 and self._has_halves(stored):
            return self.cast("fpext", self.cast("bitcast", stored, "half"), "float")
        bits = self.op("shl", self.cast("zext", stored, "i32"), 16)
        if dtype == np.float16:
            size = self.op("lshr", self.op("and", bits, 0x7FFF0000), 3)
            scaled = self.cast(
                "bitcast", self.mul(self.cast("bitcast", size, "float"), 2.0**112), "i32"
            )
            size = self.select(
                self.compare("uge", size, 31 << 23), self.op("or", size, 255 << 23), scaled
            )
            bits = self.op("or", size, self.op("and", bits, 1 << 31))
        return self.cast("bitcast", bits, "float")

    def encode(self, x: Value, dtype: DType) -> Value:
        if dtype == BOOL:
            return self.cast("zext", x, "i8")
        if not is_float(dtype):
            is_narrow = has_arithmetic(dtype) and bit_width(dtype) < 8
            return self.op("and", x, 2 ** bit_width(dtype) - 1) if is_narrow else x
        if dtype.itemsize > 2:
            return x
        if dtype == np.float16 and self._has_halves(x):
            return self.cast("bitcast", self.cast("fptrunc", x, "half"), "i16")
        bits = self.cast("bitcast", x, "i32")
        if dtype == np.float16:
            # The sum has just the ten bits of a half below its leading one.
            size = self.intrinsic("fabs", x)
            size = self.select(self.compare("olt", size, 65536), size, 65536)
            power = self.op("and", self.cast("bitcast", size, "i32"), 255 << 23)
            bias = self.add(self.intrinsic("umax", power, 113 << 23), 13 << 23)
            total = self.cast("bitcast", self.add(size, self.cast("bitcast", bias, "float")), "i32")
            exponent = self.op("lshr", self.sub(bias, 126 << 23), 13)
            sign = self.op("and", self.op("lshr", bits, 16), 0x8000)
            code = self.op("or", self.add(self.sub(total, bias), exponent), sign)
        else:
            is_odd = self.op("and", self.op("lshr", bits, 16), 1)
            code = self.op("lshr", self.add(self.add(bits, 0x7FFF), is_odd), 16)
        return self.cast("trunc", self.select(self.compare("uno", x, x), 0x7FFF, code), "i16")

    def wrapped(self, x: Value, dtype: DType) -> Value:
        """Rounded or cut to a type that is narrower than its register."""
        if is_float(dtype):
            return self.decode(self.encode(x, dtype), dtype) if dtype.itemsize == 2 else x
        if not has_arithmetic(dtype) or not (spare := max(8 - bit_width(dtype), 0)):
            return x
        return self.op("ashr" if is_signed(dtype) else "lshr", self.op("shl", x, spare), spare)

    def read(
        self, pointer: Value, dtype: DType, at: Index, lanes: int = 1, stride: int = 1
    ) -> Value:
        element = in_memory(dtype)
        if stride == 1 or lanes == 1:
            return self.decode(self.load(pointer, element, lanes, at), dtype)
        first = self.offset(pointer, element, at)
        scalars = [self.load(first, element, 1, n * stride) for n in range(lanes)]
        return self.decode(self.from_lanes(scalars), dtype)

    def write(self, pointer: Value, dtype: DType, at: Index, x: Value, stride: int = 1) -> None:
        stored = self.encode(x, dtype)
        if stride == 1 or x.lanes == 1:
            return self.store(pointer, stored, at)
        first = self.offset(pointer, stored.element, at)
        for n in range(x.lanes):
            self.store(first, self.lane(stored, n), n * stride)

    def resize_integer(self, x: Value, signed: bool, element: str) -> Value:
        grows = int(element[1:]) > x.bits
        return self.cast(("sext" if signed else "zext") if grows else "trunc", x, element)

    def convert(self, x: Value, source: DType, dtype: DType) -> Value:
        """As numpy's `astype`, before the result is `wrapped`."""
        element = in_register(dtype)
        if dtype == BOOL:
            return self.compare("une" if x.is_float else "ne", x, 0)
        if not x.is_float:
            if is_float(dtype):
                return self.cast("sitofp" if is_signed(source) else "uitofp", x, element)
            return self.resize_integer(x, is_signed(source), element)
        if is_float(dtype):
            if x.element == "double" and dtype == np.float16:
                return self._rounded_to_odd(x)
            return self.cast("fpext" if element == "double" else "fptrunc", x, element)
        wide = "i64" if dtype.itemsize == 8 or dtype == np.uint32 else "i32"
        whole = self.cast("fptosi", x, wide)
        if dtype == np.uint64:
            whole = self.select(self.compare("olt", x, 0), whole, self.cast("fptoui", x, wide))
        # What does not fit is some number, as in numpy, and not LLVM's poison.
        return self.resize_integer(self.emit(f"freeze {whole}", *whole[1:]), True, element)

    def _rounded_to_odd(self, x: Value) -> Value:
        """Round a double to a float by round-to-odd, so a later rounding to half stays correct."""
        bits, lost = self.cast("bitcast", x, "i64"), (1 << 29) - 1
        sticky = self.op("or", bits, self.add(self.op("and", bits, lost), lost))
        return self.cast(
            "fptrunc", self.cast("bitcast", self.op("and", sticky, ~lost), "double"), "float"
        )
