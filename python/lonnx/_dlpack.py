"""DLPack by way of NumPy. The types that NumPy lacks pass through it as unsigned integers."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lonnx._arrays import dtype_of, element_code
from lonnx._errors import Misuse

CPU = (1, 0)
_UNSIGNED = 1
_KINDS = {16: 4, 17: 10, 18: 11, 19: 12, 20: 13, 24: 14}  # DLDataTypeCode by ONNX's element type.
_CODES = {kind: code for code, kind in _KINDS.items()}

_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


class _Head(ctypes.Structure):
    """The start of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("rank", ctypes.c_int32),
        ("kind", ctypes.c_uint8),
    )


def _head_of(capsule: object) -> _Head:
    try:
        return _Head.from_address(_get_pointer(capsule, b"dltensor"))
    except ValueError:
        raise Misuse(f"{capsule!r} has no __dlpack__, and is no unused DLPack capsule") from None


class _Exporter:
    def __init__(self, capsule: object) -> None:
        self._capsule = capsule

    def __dlpack__(self, **_: object) -> Any:
        return self._capsule


class _Memory:
    def __init__(self, address: int, size: int, owner: object) -> None:
        self._owner = owner
        self.__array_interface__ = {
            "data": (address, False),
            "shape": (size,),
            "typestr": "|u1",
            "version": 3,
        }


def bytes_at(address: int, size: int, owner: object = None) -> NDArray[np.uint8]:
    """Return a writable array over that memory, which keeps its owner alive."""
    return np.asarray(_Memory(address, size, owner)) if size else np.empty(0, np.uint8)


def _view(array: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """A capsule without a version cannot say that it is read-only, so NumPy takes none for one."""
    return bytes_at(array.ctypes.data, array.nbytes, array).view(dtype).reshape(array.shape)


def to_capsule(array: NDArray[Any], **keywords: Any) -> object:
    """Export a contiguous array. The keywords are those of __dlpack__."""
    if not (kind := _KINDS.get(element_code(array.dtype))):
        return _view(array, array.dtype).__dlpack__(**keywords)
    unsigned = _view(array, np.dtype(f"u{array.itemsize}"))
    capsule = unsigned.__dlpack__(**keywords | {"max_version": None})
    _head_of(capsule).kind = kind
    return capsule


def from_dlpack(source: Any) -> NDArray[Any]:
    """Return an array that shares the memory of a capsule, or of an object with __dlpack__."""
    if isinstance(source, np.ndarray):
        array, code = source, None
    else:
        capsule = source.__dlpack__() if hasattr(source, "__dlpack__") else source
        head = _head_of(capsule)
        if code := _CODES.get(head.kind):
            head.kind = _UNSIGNED
        array = np.from_dlpack(_Exporter(capsule))
    if not array.flags.c_contiguous:
        raise Misuse("an OrtValue can only share the memory of a contiguous tensor")
    return array if array is source else _view(array, dtype_of(code) if code else array.dtype)
