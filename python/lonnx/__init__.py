"""Run ONNX models, with the calls that onnxruntime has.

>>> session = lonnx.InferenceSession("net.onnx")
>>> (scores,) = session.run(None, {"pixels": pixels})
"""

from lonnx._compile import compile
from lonnx._core import Error, __version__
from lonnx._export import export
from lonnx._language import LanguageModel, TokenSequence
from lonnx._operators import Builder, Operator, Term, expansion, kernel
from lonnx._options import ExecutionMode, GraphOptimizationLevel, RunOptions, SessionOptions
from lonnx._providers import (
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from lonnx._session import InferenceSession, ModelMetadata, NodeArg, Step
from lonnx._tools import Diff, LayerDiff, Summary, diff, inspect, ir

__all__ = [
    "Builder",
    "Diff",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "InferenceSession",
    "LanguageModel",
    "LayerDiff",
    "ModelMetadata",
    "NodeArg",
    "Operator",
    "RunOptions",
    "SessionOptions",
    "Step",
    "Summary",
    "Term",
    "TokenSequence",
    "__version__",
    "compile",
    "diff",
    "disable_telemetry_events",
    "expansion",
    "export",
    "get_available_providers",
    "get_device",
    "inspect",
    "ir",
    "kernel",
    "set_default_logger_severity",
]
