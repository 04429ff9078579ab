"""ONNX's element types in NumPy, and arrays in the form that the extension takes."""

import functools
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lonnx._core import Error
from lonnx._errors import InvalidArgument, MissingInput

STRING, SEQUENCE, OPTIONAL, MAP = 8, 64, 65, 66
_FIRST_OF_ML_DTYPES = 16
PACKED_BITS = {21: 4, 22: 4, 23: 4, 25: 2, 26: 2, 27: 6, 28: 6}  # An array gives each a byte.
_NOT_PLAIN = (STRING, *PACKED_BITS)

Type: TypeAlias = tuple[int, list["Type"]]
"""An element type, and the types of a container's items."""

Description: TypeAlias = tuple[int, tuple[int, ...], Any]
"""A value's type, shape and elements, as _core.pyi has them."""

ElementType: TypeAlias = int | str | type | np.dtype[Any]
"""ONNX's number for an element type, or anything that names one in NumPy."""

# By TensorProto.DataType: ONNX's name and NumPy's.
ELEMENT_TYPES: dict[int, tuple[str, str]] = {
    1: ("float", "float32"),
    2: ("uint8", "uint8"),
    3: ("int8", "int8"),
    4: ("uint16", "uint16"),
    5: ("int16", "int16"),
    6: ("int32", "int32"),
    7: ("int64", "int64"),
    STRING: ("string", "object"),
    9: ("bool", "bool"),
    10: ("float16", "float16"),
    11: ("double", "float64"),
    12: ("uint32", "uint32"),
    13: ("uint64", "uint64"),
    14: ("complex64", "complex64"),
    15: ("complex128", "complex128"),
    16: ("bfloat16", "bfloat16"),
    17: ("float8e4m3fn", "float8_e4m3fn"),
    18: ("float8e4m3fnuz", "float8_e4m3fnuz"),
    19: ("float8e5m2", "float8_e5m2"),
    20: ("float8e5m2fnuz", "float8_e5m2fnuz"),
    21: ("uint4", "uint4"),
    22: ("int4", "int4"),
    23: ("float4e2m1", "float4_e2m1fn"),
    24: ("float8e8m0", "float8_e8m0fnu"),
    25: ("uint2", "uint2"),
    26: ("int2", "int2"),
    27: ("float6e2m3", "float6_e2m3fn"),
    28: ("float6e3m2", "float6_e3m2fn"),
}
_CODES = {name: code for code, (_, name) in ELEMENT_TYPES.items()}


def type_name(declared: Type) -> str:
    code, items = declared
    if code == MAP:
        return f"map({ELEMENT_TYPES[items[0][0]][0]},{type_name(items[1])})"
    if items:
        return f"{'seq' if code == SEQUENCE else 'optional'}({type_name(items[0])})"
    return f"tensor({ELEMENT_TYPES[code][0]})"


@functools.cache
def dtype_of(code: int) -> np.dtype[Any]:
    name = ELEMENT_TYPES[code][1]
    if code < _FIRST_OF_ML_DTYPES:
        return np.dtype(name)
    import ml_dtypes  # noqa: PLC0415 (It takes 8 MB, and few models need it.)

    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


@functools.cache
def _code_of(dtype: np.dtype[Any]) -> int | None:
    """NumPy takes microseconds to spell a name."""
    return _CODES.get(dtype.name)


@functools.cache
def element_code(element_type: ElementType) -> int:
    code = element_type if isinstance(element_type, int) else _code_of(np.dtype(element_type))
    if code is None or code not in ELEMENT_TYPES:
        raise InvalidArgument(f"{element_type!r} is none of ONNX's element types")
    return int(code)


def plain_dtype(code: int) -> np.dtype[Any]:
    """Refuses a type whose elements C and NumPy lay out differently."""
    if code in _NOT_PLAIN:
        raise Error(f"an operator in Python cannot take or give a {type_name((code, []))}")
    return dtype_of(code)


def plain_code(dtype: np.dtype[Any]) -> int:
    if not dtype.isnative or _CODES.get(dtype.name, STRING) in _NOT_PLAIN:
        raise Error(f"an operator in Python cannot give an array of {dtype}")
    return _CODES[dtype.name]


def allocate(code: int, shape: tuple[int, ...]) -> NDArray[Any]:
    return np.empty(shape, dtype_of(code))


def _encode(name: str, element: object, wants_text: bool) -> bytes:
    """Where text is wanted any object gives its own, as in onnxruntime."""
    if isinstance(element, bytes):
        return element
    if isinstance(element, str):
        return element.encode(errors="surrogateescape")
    if wants_text:
        return str(element).encode(errors="surrogateescape")
    raise InvalidArgument(
        f"input {name!r} holds a {type(element).__name__}, where a string must be"
    )


def _encode_all(name: str, elements: list[Any], wants_text: bool) -> tuple[str | bytes, ...]:
    """The extension reads ordinary text in place, and one test tells whether all of it is that."""
    try:
        "".join(elements).encode()
    except (TypeError, UnicodeEncodeError):
        return tuple(_encode(name, element, wants_text) for element in elements)
    return tuple(elements)


def describe_array(name: str, value: ArrayLike, wants_text: bool = False) -> Description:
    array = np.asarray(value)
    if array.dtype.kind in "OSTU":
        return STRING, array.shape, _encode_all(name, array.ravel().tolist(), wants_text)
    dtype = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    if not (code := _code_of(dtype)):
        raise InvalidArgument(f"input {name!r} has type {dtype}, which ONNX lacks")
    if not (array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative):
        array = array.astype(dtype, order="C")
    return code, array.shape, array


def _convert(name: str, value: Any, declared: Type) -> NDArray[Any]:
    """Python's own numbers take the model's type, unless that would cut off a fraction."""
    dtype = dtype_of(declared[0])
    try:
        array = np.array(value, dtype)
        if dtype.kind in "biu" and not np.array_equal(array, value):
            raise ValueError("the values would change")
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidArgument(f"input {name!r} must be a {type_name(declared)}: {error}") from None
    return array


class Held:
    """The base of OrtValue: a value that has been described already, unless it is a container."""

    __slots__ = ("_description",)
    _description: Description | None

    def _content(self) -> Any:
        """The value as a run would give it."""
        raise NotImplementedError


def describe(name: str, value: Any, declared: Type) -> Description:
    """Return an input as the extension takes it. Copies only what C cannot read in place."""
    code, types = declared
    if isinstance(value, Held):
        if value._description and not types:
            return value._description
        value = value._content()
    if value is None and code != OPTIONAL:
        raise InvalidArgument(f"input {name!r} must be a {type_name(declared)}, but is None")
    if not types:
        is_plain = type(value) in (list, tuple, bool, int, float)
        array = _convert(name, value, declared) if is_plain else value
        return describe_array(name, array, code == STRING)
    if code == OPTIONAL:
        items = [] if value is None else [describe(name, value, types[0])]
    elif code == SEQUENCE and isinstance(value, list | tuple):
        items = [describe(name, item, types[0]) for item in value]
    elif code == MAP and isinstance(value, Mapping):
        columns = (list(value), list(value.values()))
        try:
            items = [
                describe_array(name, np.array(column, dtype_of(element)))
                for column, (element, _) in zip(columns, types, strict=True)
            ]
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgument(
                f"input {name!r} must be a {type_name(declared)}: {error}"
            ) from None
    else:
        wanted = "dict" if code == MAP else "list"
        raise InvalidArgument(f"input {name!r} must be a {wanted}, but is a {type(value).__name__}")
    return code, (len(items),), tuple(items)


class Inputs:
    """A model's inputs, by name."""

    def __init__(self, types: Iterable[tuple[str, Type]]) -> None:
        self._types = dict(types)
        codes = {code for code, items in self._types.values() if not items and code != STRING}
        dtypes = {code: dtype_of(code) for code in codes}
        self._rows = [(name, kind, dtypes.get(kind[0])) for name, kind in self._types.items()]

    def lacks(self, name: str) -> str:
        return f"the model has no input {name!r}; its inputs are {list(self._types)}"

    def _check_names(self, feed: Mapping[str, object]) -> None:
        for name, value in feed.items():
            if name not in self._types and value is not None:
                raise InvalidArgument(self.lacks(name))
        self.check_complete(feed)

    def check_complete(self, feed: Mapping[str, object]) -> None:
        missing = [n for n, kind in self._types.items() if n not in feed and kind[0] != OPTIONAL]
        if missing:
            raise MissingInput(f"missing inputs: {missing}; those that came are {list(feed)}")

    def describe(self, feed: Mapping[str, Any]) -> tuple[Description, ...]:
        """Return them in the model's order. An array that C can read costs only a few tests."""
        if feed.keys() != self._types.keys():
            self._check_names(feed)
        described: list[Description] = []
        for name, declared, dtype in self._rows:
            value = feed.get(name)
            if type(value) is np.ndarray and value.dtype is dtype and value.flags.carray:
                described.append((declared[0], value.shape, value))
            else:
                described.append(describe(name, value, declared))
        return tuple(described)
