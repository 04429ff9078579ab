"""OrtValue: a value that runs and bindings share with the caller."""

import math
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from lonnx import _arrays, _dlpack
from lonnx._absent import refuse
from lonnx._arrays import (
    PACKED_BITS,
    STRING,
    Description,
    ElementType,
    Type,
    dtype_of,
    element_code,
)
from lonnx._devices import OrtMemoryInfo, check_device
from lonnx._errors import Misuse

SPARSE_ADVICE = "feed dense tensors"


def _size(code: int, shape: Sequence[int]) -> int:
    bits = PACKED_BITS.get(code) or 8 * dtype_of(code).itemsize
    return (math.prod(shape) * bits + 7) // 8


def _pack(array: NDArray[Any], bits: int) -> NDArray[np.uint8]:
    rows = np.unpackbits(array.reshape(-1, 1).view(np.uint8), 1, bits, "little")
    return np.packbits(rows, bitorder="little")


def _unpack(packed: NDArray[np.uint8], count: int, bits: int) -> NDArray[np.uint8]:
    rows = np.unpackbits(packed, count=count * bits, bitorder="little").reshape(count, bits)
    return np.packbits(rows, 1, "little")


class OrtValue(_arrays.Held):
    """A tensor, or a run's sequence, map or empty optional. Its class methods make one.

    A tensor of numbers lies in memory as C has it, so types below 8 bits are packed.
    """

    __slots__ = ("__weakref__", "_objects", "_type")

    def __init__(
        self, description: Description | None, kind: Type | None = None, objects: Any = None
    ) -> None:
        """Take a tensor of numbers, or else the type and the Python form of any other value."""
        self._description = description
        self._type = kind
        self._objects = objects

    @classmethod
    def _of(cls, value: Any, kind: Type | None = None) -> Self:
        """Take a value as a run gives it. Only a container needs its type."""
        if kind and kind[0] == _arrays.OPTIONAL and value is not None:
            kind = kind[1][0]
        if not isinstance(value, np.ndarray):
            return cls(None, kind, value)
        if value.dtype.kind in "OSTU":
            return cls(None, (STRING, []), value)
        code, shape, array = _arrays.describe_array("of an OrtValue", value)
        bits = PACKED_BITS.get(code)
        return cls((code, shape, _pack(array, bits).data if bits else array))

    @classmethod
    def _over(cls, code: int, shape: Sequence[int], memory: NDArray[np.uint8]) -> Self:
        if code == STRING:
            raise Misuse("a tensor of strings can only be made from an array of them")
        elements = memory.data if code in PACKED_BITS else memory.view(dtype_of(code))
        return cls((code, tuple(shape), elements))

    @classmethod
    def ortvalue_from_numpy(
        cls,
        numpy_obj: NDArray[Any],
        /,
        device_type: str = "cpu",
        device_id: int = 0,  # noqa: ARG003
        vendor_id: int = -1,  # noqa: ARG003
    ) -> Self:
        """Share the memory of an array, if it is contiguous and aligned."""
        check_device(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise Misuse(f"an OrtValue needs an array, not a {type(numpy_obj).__name__}")
        return cls._of(numpy_obj)

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(
        cls, data: NDArray[Any], /, onnx_element_type: int
    ) -> Self:
        """Read an array's bytes as that type. A packed tensor lies at the start of them."""
        code = element_code(onnx_element_type)
        if data.dtype == dtype_of(code):
            return cls._of(data)
        if data.itemsize != dtype_of(code).itemsize:
            raise Misuse(f"an array of {data.dtype} cannot be read as {dtype_of(code)}")
        memory = np.require(data, requirements=["C", "A"]).reshape(-1).view(np.uint8)
        return cls._over(code, data.shape, memory[: _size(code, data.shape)])

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: ElementType,
        device_type: str = "cpu",
        device_id: int = 0,  # noqa: ARG003
        vendor_id: int = -1,  # noqa: ARG003
        memory_info: OrtMemoryInfo | None = None,
    ) -> Self:
        """Make a tensor of zeros."""
        check_device(memory_info.name if memory_info else device_type)
        code, shape = element_code(element_type), [int(size) for size in shape]
        if min(shape, default=0) < 0:
            raise Misuse(f"the shape {shape} has a negative size")
        return cls._over(code, shape, np.zeros(_size(code, shape), np.uint8))

    @classmethod
    def from_dlpack(cls, data: object, /) -> Self:
        """Share the memory of a DLPack capsule, or of an object with __dlpack__."""
        return cls._of(_dlpack.from_dlpack(data))

    def __reduce__(self) -> tuple[Any, ...]:
        return self._of, (self._content(), self._type)

    def _numbers(self) -> Description:
        if not self._description:
            raise Misuse(f"this needs a tensor of numbers, but the value is a {self.data_type()}")
        return self._description

    def _bytes(self) -> NDArray[np.uint8]:
        code, shape, elements = self._numbers()
        if isinstance(elements, int):
            return _dlpack.bytes_at(elements, _size(code, shape))
        return np.asarray(elements).reshape(-1).view(np.uint8)

    def _content(self) -> Any:
        if not self._description:
            return self._objects
        code, shape, elements = self._description
        if not isinstance(elements, np.ndarray):
            elements = self._bytes()
            if bits := PACKED_BITS.get(code):
                elements = _unpack(elements, math.prod(shape), bits)
        return elements.view(dtype_of(code)).reshape(shape)

    def _kind(self) -> Type:
        return self._type or (self._description[0] if self._description else 0, [])

    def numpy(self) -> NDArray[Any]:
        """Return a view of the tensor, or a copy if its type is packed."""
        array = self._content()
        if not isinstance(array, np.ndarray):
            raise Misuse("only a tensor has an array and a shape: get other values from run()")
        return array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **keywords: Any) -> object:
        if self._numbers()[0] in PACKED_BITS:
            raise Misuse(f"DLPack cannot share a {self.data_type()}: use numpy()")
        return _dlpack.to_capsule(self.numpy(), **keywords)

    to_dlpack = __dlpack__

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CPU

    def _get_c_value(self) -> Self:
        """PyTorch calls this for the object that has __dlpack__."""
        return self

    def update_inplace(self, data: "NDArray[Any] | OrtValue") -> None:
        """Copy the elements of a tensor that has as many, of the same type."""
        if not isinstance(data, np.ndarray | OrtValue):
            raise TypeError(f"data must be an array or an OrtValue, not a {type(data).__name__}")
        source = data if isinstance(data, OrtValue) else self._of(data)
        (code, shape, _), (given_code, given_shape, _) = self._numbers(), source._numbers()
        # Unsigned integers stand for the types that NumPy lacks.
        is_raw = dtype_of(given_code).kind == "u" and dtype_of(code).type.__module__ != "numpy"
        is_alike = given_code == code and math.prod(given_shape) == math.prod(shape)
        if not (is_alike or is_raw) or _size(code, shape) != _size(given_code, given_shape):
            raise Misuse(f"a {self._spelled()} cannot be updated from a {source._spelled()}")
        self._bytes()[:] = source._bytes()

    def _spelled(self) -> str:
        return f"{self.data_type()} of shape {self.shape()}"

    def data_ptr(self) -> int:
        elements = self._numbers()[2]
        return elements if isinstance(elements, int) else int(np.asarray(elements).ctypes.data)

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self._description[1] if self._description else self.numpy().shape)

    def data_type(self) -> str:
        """Return a name such as "tensor(float)"."""
        kind = self._kind()
        if not kind[0]:
            raise Misuse("the output has no value until the binding has been run")
        return _arrays.type_name(kind)

    def element_type(self) -> int:
        """Return ONNX's number for the type of the innermost elements."""
        code, items = self._kind()
        while items:
            code, items = items[-1]
        return code

    def tensor_size_in_bytes(self) -> int:
        return _size(*self._numbers()[:2])

    def has_value(self) -> bool:
        return self._description is not None or self._objects is not None

    def is_tensor(self) -> bool:
        return self._description is not None or isinstance(self._objects, np.ndarray)

    def is_tensor_sequence(self) -> bool:
        code, items = self._kind()
        return code == _arrays.SEQUENCE and not items[0][1]

    def is_sparse_tensor(self) -> bool:
        return False

    def as_sparse_tensor(self) -> None:
        refuse("sparse tensors", SPARSE_ADVICE)

    @classmethod
    def ort_value_from_sparse_tensor(cls, _sparse_tensor: object) -> None:
        refuse("sparse tensors", SPARSE_ADVICE)


class OrtValueVector(list[OrtValue]):
    """A list, with the methods that onnxruntime's has."""

    def push_back(self, value: object) -> None:
        self.append(value if isinstance(value, OrtValue) else OrtValue.from_dlpack(value))

    def reserve(self, _count: int) -> None:
        """A list grows by itself."""

    def shrink_to_fit(self) -> None:
        """A list shrinks by itself."""

    def element_type_at(self, index: int) -> int:
        return self[index].element_type()

    def dlpack_at(self, index: int) -> object:
        return self[index].to_dlpack()

    def to_dlpacks(self, to_tensor: Any = None) -> list[Any]:
        capsules = [value.to_dlpack() for value in self]
        return list(map(to_tensor, capsules)) if to_tensor else capsules


def copy_tensors(
    src: Sequence[OrtValue],
    dst: Sequence[OrtValue],
    stream: object = None,  # noqa: ARG001
) -> None:
    for source, target in zip(src, dst, strict=True):
        target.update_inplace(source)
