"""The structs of lonnx/plugin.h, and their contents as Python values."""

import ctypes
from collections.abc import Sequence
from ctypes import CFUNCTYPE, POINTER, Structure, c_char_p, c_int, c_int64, c_size_t, c_void_p
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lonnx import _arrays

Shape = tuple[int | None, ...] | None
"""None stands for a size, or a rank, that is not known yet."""


class Array(Structure):
    _fields_ = (("dtype", c_int), ("rank", c_int), ("dims", c_int64 * 12), ("data", c_void_p))

    def shape(self) -> Shape:
        sizes = self.dims[: self.rank]
        return None if self.rank < 0 else tuple(None if size < 0 else size for size in sizes)

    def describe(self, dtype: np.dtype[Any], shape: Sequence[int | None] | None) -> None:
        self.dtype = _arrays.plain_code(dtype)
        self.rank = -1 if shape is None else len(shape)
        self.dims[: len(shape or ())] = [-1 if size is None else size for size in shape or ()]

    def view(self) -> NDArray[Any]:
        """The elements in place, which last only as long as the call that they were given to."""
        dtype, shape = _arrays.plain_dtype(self.dtype), self.dims[: self.rank]
        size = dtype.itemsize * int(np.prod(shape))
        memory: Any = (ctypes.c_char * size).from_address(self.data) if size else bytearray()
        return np.frombuffer(memory, dtype).reshape(shape)


def to_array(value: object) -> Array:
    elements = np.asarray(value, order="C")
    array = Array(data=elements.ctypes.data)
    array.describe(elements.dtype, elements.shape)
    array.owner = elements
    return array


class String(Structure):
    _fields_ = (("data", POINTER(ctypes.c_char)), ("size", c_size_t))


class Attribute(Structure):
    _fields_ = (
        ("name", c_char_p),
        ("type", ctypes.c_char),
        ("count", c_size_t),
        ("floats", POINTER(ctypes.c_float)),
        ("ints", POINTER(c_int64)),
        ("strings", POINTER(String)),
        ("tensor", POINTER(Array)),
    )

    def value(self) -> object:
        kind = self.type.lower()
        if kind == b"t":
            return self.tensor[0].view().copy()
        if kind == b"s":
            texts = self.strings[: self.count]
            items = [text.data[: text.size].decode(errors="surrogateescape") for text in texts]
        else:
            items = (self.floats if kind == b"f" else self.ints)[: self.count]
        return items if self.type.isupper() else items[0]


def to_attribute(name: str, value: object) -> Attribute:
    if isinstance(value, np.ndarray):
        return Attribute(name.encode(), b"t", 1, tensor=ctypes.pointer(to_array(value)))
    items: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    attribute = Attribute(name.encode(), count=len(items))
    if all(isinstance(item, int | np.integer) for item in items):
        kind, attribute.ints = b"i", (c_int64 * len(items))(*items)
    elif all(isinstance(item, str) for item in items):
        buffers = [ctypes.create_string_buffer(item.encode()) for item in items]
        strings = [String(buffer, len(buffer) - 1) for buffer in buffers]
        kind, attribute.strings = b"s", (String * len(items))(*strings)
    else:
        kind, attribute.floats = b"f", (ctypes.c_float * len(items))(*items)
    attribute.type = kind.upper() if isinstance(value, list | tuple) else kind
    return attribute


class Host(Structure):
    pass


class Invocation(Structure):
    _fields_ = (
        ("host", POINTER(Host)),
        ("user", c_void_p),
        ("opset", c_int),
        ("input_count", c_size_t),
        ("output_count", c_size_t),
        ("attribute_count", c_size_t),
        ("attributes", POINTER(Attribute)),
        ("inputs", POINTER(Array)),
        ("outputs", POINTER(Array)),
        ("arguments", POINTER(c_void_p)),
        ("results", POINTER(c_void_p)),
    )

    def keywords(self) -> dict[str, object]:
        return {a.name.decode(): a.value() for a in self.attributes[: self.attribute_count]}


_Call, _Terms = POINTER(Invocation), POINTER(c_void_p)
InvocationFunction = CFUNCTYPE(None, _Call)
PluginFunction = CFUNCTYPE(None, POINTER(Host), c_void_p)


class Definition(Structure):
    _fields_ = (
        ("size", c_size_t),
        ("domain", c_char_p),
        ("name", c_char_p),
        ("first_opset", c_int),
        ("last_opset", c_int),
        ("min_inputs", c_int),
        ("max_inputs", c_int),
        ("min_outputs", c_int),
        ("max_outputs", c_int),
        ("attributes", c_char_p),
        ("expand", InvocationFunction),
        ("shape", InvocationFunction),
        ("run", InvocationFunction),
        ("shape_inputs", ctypes.c_uint32),
        ("user", c_void_p),
    )


_APPLY = (_Call, c_char_p, c_int, POINTER(Attribute), c_size_t, _Terms, c_size_t, _Terms, c_size_t)
Host._fields_ = (
    ("size", c_size_t),
    ("add_operator", CFUNCTYPE(None, c_void_p, POINTER(Definition))),
    ("attribute", c_void_p),
    ("fail", CFUNCTYPE(None, _Call, c_char_p)),
    ("apply", CFUNCTYPE(None, *_APPLY)),
    ("constant", CFUNCTYPE(c_void_p, _Call, POINTER(Array))),
    ("scalar", c_void_p),
    ("describe", CFUNCTYPE(None, _Call, c_void_p, POINTER(Array))),
)
