"""Between the arrays that a caller gives and gets, and those that a kernel takes and makes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from descant.ir.binding import bind_shapes
from descant.ir.signature import Port
from descant.ir.sizes import SizeMismatch
from descant.support.arrays import FLOAT32, Array, kind_of, show_shape, widen
from descant.support.errors import DescantError, listing, warn


def as_array(name: str, given: ArrayLike) -> Array:
    try:
        return np.asarray(given)
    except ValueError:
        raise DescantError(f"the input {name!r} is not a rectangular array") from None


def sizes_of_inputs(ports: Sequence[Port], inputs: Mapping[str, ArrayLike]) -> dict[str, int]:
    """The values of the open sizes, once the inputs are found to agree on them."""
    shapes = (
        (f"the input {port.name!r}", port.shape, as_array(port.name, inputs[port.name]).shape)
        for port in ports
        if port.name in inputs and port.is_open
    )
    bind_shapes(shapes, binding := dict[str, int]())
    return binding


def convert_input(port: Port, given: ArrayLike) -> Array:
    """The array in the port's type, provided that nothing but float rounding is lost."""
    array = as_array(port.name, given)
    if port.is_open:
        port = replace(port, shape=array.shape)
    if array.size == port.size == 1:
        array = array.reshape(port.shape)
    if array.shape != port.shape:
        raise SizeMismatch(
            f"the input {port.name!r} must have shape {show_shape(port.shape)}, "
            f"not {show_shape(array.shape)}"
        )
    if port.quantized is not None:
        real = convert_input(replace(port, dtype=FLOAT32, quantized=None), array)
        if np.isnan(real).any():
            raise DescantError(f"the input {port.name!r} holds NaN, which has no quantized value")
        return port.quantized.quantize(real).astype(port.dtype)
    if port.dtype == object:
        if not all(isinstance(each, str) for each in array.flat):
            raise DescantError(f"the input {port.name!r} must hold strings")
        return array.astype(object)
    if array.dtype == port.dtype:
        return array
    wanted = kind_of(port.dtype)
    if kind_of(array.dtype) not in ("fiub" if wanted == "b" else "fiu"):
        raise DescantError(f"the input {port.name!r} must hold {port.dtype}, not {array.dtype}")
    source = widen(array)
    with np.errstate(all="ignore"):
        converted = source.astype(port.dtype)
    kept = widen(converted)
    if not np.all(np.isfinite(kept) == np.isfinite(source) if wanted == "f" else kept == source):
        raise DescantError(f"the input {port.name!r} has values that do not fit in {port.dtype}")
    return converted


def check_names(ports: Sequence[Port], inputs: Mapping[str, ArrayLike]) -> list[Port]:
    """Refuse unknown and missing inputs, and return those that only have an example."""
    names = [port.name for port in ports]
    if unknown := set(inputs).difference(names):
        raise DescantError(
            f"the model has no input {listing(sorted(unknown, key=str))}; "
            f"its inputs are {listing(names)}"
        )
    absent = [port for port in ports if port.name not in inputs and port.default is None]
    if missing := [port.name for port in absent if port.example is None]:
        what = "input" if len(missing) == 1 else "inputs"
        raise DescantError(f"no value is given for the {what} {listing(missing)}")
    return absent


def bind_inputs(ports: Sequence[Port], inputs: Mapping[str, ArrayLike]) -> list[Array]:
    """An array for each port: the one given, its default, or the example from a TABLA file."""
    absent = check_names(ports, inputs)
    sizes_of_inputs(ports, inputs)
    if absent and inputs:
        warn(f"the embedded example is used for {listing(port.name for port in absent)}")
    arrays: list[Array] = []
    for port in ports:
        fallback = port.example if port.default is None else port.default
        if port.name in inputs or fallback is None:
            arrays.append(convert_input(port, inputs[port.name]))
        else:
            arrays.append(fallback)
    return arrays


def result_for(port: Port, array: Array, is_new: bool) -> Array:
    if port.quantized is not None:
        return port.quantized.dequantize(array)
    if port.labels is None:
        return array if is_new else np.array(array, order="C")
    if kind_of(array.dtype) != "i" or ((array < 0) | (array >= len(port.labels))).any():
        raise DescantError(f"the result {port.name!r} is not one of its {len(port.labels)} labels")
    return np.asarray(np.array(port.labels, str)[array])
