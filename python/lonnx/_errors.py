"""onnxruntime's exception classes, each of which is also a lonnx.Error."""

import re
from typing import NoReturn

from lonnx._core import Error

__all__ = [
    "DeviceReset",
    "EPFail",
    "EngineError",
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "ModelLoadCanceled",
    "ModelLoaded",
    "ModelRequiresCompilation",
    "NoModel",
    "NoSuchFile",
    "NotFound",
    "NotImplemented",
    "RuntimeException",
]


# fmt: off
class DeviceReset(Error): ...
class EPFail(Error): ...
class EngineError(Error): ...
class Fail(Error): ...
class InvalidArgument(Error): ...
class InvalidGraph(Error): ...
class InvalidProtobuf(Error): ...
class ModelLoadCanceled(Error): ...
class ModelLoaded(Error): ...
class ModelRequiresCompilation(Error): ...
class NoModel(Error): ...
class NoSuchFile(Error): ...
class NotFound(Error): ...
class NotImplemented(Error): ...
class RuntimeException(Error): ...
# fmt: on


# onnxruntime's class for each of these depends on which of its checks meets the fault first, so
# they derive from all that it uses.


class InvalidModel(InvalidGraph, InvalidArgument, Fail):
    """The file can be read, but breaks the ONNX specification."""


class Unsupported(NotImplemented, InvalidGraph, Fail):
    """The model needs something that lonnx lacks."""


class NodeFailure(Fail, InvalidArgument, RuntimeException):
    """A node cannot take the values that reach it."""


class OutOfMemory(Fail, RuntimeException):
    """The system's memory or the memory limit is used up."""


# For these, onnxruntime raises one of Python's own classes.


class MissingInput(InvalidArgument, ValueError):
    """A feed leaves out an input."""


class Misuse(InvalidArgument, RuntimeError):
    """A call on an OrtValue, an IOBinding or options cannot be met."""


_INVALID_ARGUMENT, _INVALID_MODEL, _INVALID_INPUT, _UNSUPPORTED, _IO, _OUT_OF_MEMORY = range(1, 7)

# An lnx_status, a pattern in the message where onnxruntime tells more apart, and the class.
_CLASSES: list[tuple[int, str, type[Error]]] = [
    (_INVALID_ARGUMENT, "", InvalidArgument),
    (_INVALID_MODEL, ": not an ONNX model but an empty file", InvalidArgument),
    (_INVALID_MODEL, r": not an ONNX model|\bis (truncated|corrupt|incomplete)", InvalidProtobuf),
    (_INVALID_MODEL, "", InvalidModel),
    (_INVALID_INPUT, r"\bnode \d+ ", NodeFailure),
    (_INVALID_INPUT, "", InvalidArgument),
    (_UNSUPPORTED, "", Unsupported),
    (_IO, ": cannot open", NoSuchFile),
    (_OUT_OF_MEMORY, "", OutOfMemory),
]


def raise_for(status: int, message: bytes) -> NoReturn:
    """The extension calls this for each failure of the library."""
    text = message.decode(errors="backslashreplace")
    kinds = (kind for code, words, kind in _CLASSES if code == status and re.search(words, text))
    raise next(kinds, Fail)(text)
