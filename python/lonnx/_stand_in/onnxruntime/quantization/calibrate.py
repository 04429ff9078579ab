"""The source of the data to calibrate on."""

from abc import ABC, abstractmethod
from enum import Enum
from typing import Any, Self

from lonnx._absent import absent_names

CalibrationMethod = Enum("CalibrationMethod", "MinMax Entropy Percentile Distribution", start=0)


class CalibrationDataReader(ABC):
    """Any object that has get_next counts as one."""

    @classmethod
    def __subclasshook__(cls, other: type) -> Any:
        return (cls is CalibrationDataReader and hasattr(other, "get_next")) or NotImplemented

    @abstractmethod
    def get_next(self) -> dict[str, Any] | None:
        """Return the next feed, or None after the last."""

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> dict[str, Any]:
        if feed := self.get_next():
            return feed
        raise StopIteration


__getattr__ = absent_names(__name__)
