"""ONNX's element types in NumPy, and arrays in the form that the extension takes."""

from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import ArrayLike, NDArray

from lonnx._core import Error

_STRING = 8

# By TensorProto.DataType: ONNX's name and NumPy's type.
_ELEMENT_TYPES: dict[int, tuple[str, type]] = {
    1: ("float", np.float32),
    2: ("uint8", np.uint8),
    3: ("int8", np.int8),
    4: ("uint16", np.uint16),
    5: ("int16", np.int16),
    6: ("int32", np.int32),
    7: ("int64", np.int64),
    _STRING: ("string", np.object_),
    9: ("bool", np.bool_),
    10: ("float16", np.float16),
    11: ("double", np.float64),
    12: ("uint32", np.uint32),
    13: ("uint64", np.uint64),
    14: ("complex64", np.complex64),
    15: ("complex128", np.complex128),
    16: ("bfloat16", ml_dtypes.bfloat16),
    17: ("float8e4m3fn", ml_dtypes.float8_e4m3fn),
    18: ("float8e4m3fnuz", ml_dtypes.float8_e4m3fnuz),
    19: ("float8e5m2", ml_dtypes.float8_e5m2),
    20: ("float8e5m2fnuz", ml_dtypes.float8_e5m2fnuz),
    21: ("uint4", ml_dtypes.uint4),
    22: ("int4", ml_dtypes.int4),
    23: ("float4e2m1", ml_dtypes.float4_e2m1fn),
    24: ("float8e8m0", ml_dtypes.float8_e8m0fnu),
    25: ("uint2", ml_dtypes.uint2),
    26: ("int2", ml_dtypes.int2),
}
_CODES = {np.dtype(scalar): code for code, (_, scalar) in _ELEMENT_TYPES.items()}


def type_name(code: int) -> str:
    name = _ELEMENT_TYPES[code][0] if code in _ELEMENT_TYPES else "undefined"
    return f"tensor({name})"


def allocate(code: int, shape: tuple[int, ...]) -> NDArray[Any]:
    return np.empty(shape, _ELEMENT_TYPES[code][1])


def _encode(name: str, element: object) -> bytes:
    if isinstance(element, str):
        return element.encode(errors="surrogateescape")
    if isinstance(element, bytes):
        return element
    raise Error(f"input {name!r} holds a {type(element).__name__}, where a string must be")


def describe(
    name: str, value: ArrayLike
) -> tuple[int, tuple[int, ...], NDArray[Any] | tuple[bytes, ...]]:
    """Return an input's type, shape and elements. Copies only what C cannot read in place."""
    array = np.asarray(value)
    if array.dtype.kind in "OSTU":
        return _STRING, array.shape, tuple(_encode(name, element) for element in array.flat)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if dtype not in _CODES:
        raise Error(f"input {name!r} has type {dtype}, which ONNX lacks")
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = array.astype(dtype, order="C")
    return _CODES[dtype], array.shape, array
