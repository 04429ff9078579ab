"""The enumerations of the quantizer's settings."""

from enum import Enum
from typing import Self

from lonnx._absent import absent_names


class _Setting(Enum):
    def __str__(self) -> str:
        return self.name

    @classmethod
    def from_string(cls, name: str) -> Self:
        if name not in cls.__members__:
            raise ValueError(f"{name!r} is no {cls.__name__}")
        return cls[name]


class QuantizationMode(_Setting):
    IntegerOps = 0
    QLinearOps = 1


class QuantFormat(_Setting):
    QOperator = 0
    QDQ = 1


class QuantType(_Setting):
    QInt8 = 0
    QUInt8 = 1
    QFLOAT8E4M3FN = 2
    QInt16 = 3
    QUInt16 = 4
    QInt4 = 5
    QUInt4 = 6

    @property
    def tensor_type(self) -> int:
        """The number of ONNX's element type."""
        return (3, 2, 17, 5, 4, 22, 21)[self.value]


__getattr__ = absent_names(__name__)
