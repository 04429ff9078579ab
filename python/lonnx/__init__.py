"""Run ONNX models, with the calls that onnxruntime has.

>>> session = lonnx.InferenceSession("net.onnx")
>>> (scores,) = session.run(None, {"pixels": pixels})
"""

from lonnx._binding import IOBinding
from lonnx._compile import compile
from lonnx._core import Error, __version__
from lonnx._export import export
from lonnx._language import LanguageModel, TokenSequence
from lonnx._operators import Builder, Operator, Term, expansion, kernel
from lonnx._options import (
    ExecutionMode,
    GraphOptimizationLevel,
    RunOptions,
    SessionOptions,
    set_seed,
)
from lonnx._patch import patch_onnxruntime
from lonnx._providers import (
    disable_telemetry_events,
    get_available_providers,
    get_device,
    set_default_logger_severity,
)
from lonnx._quantize import Quantization, QuantizedLayer, quantize
from lonnx._session import InferenceSession, ModelMetadata, NodeArg, Step
from lonnx._tools import Diff, LayerDiff, Summary, diff, inspect, ir
from lonnx._values import OrtValue

__all__ = [
    "Builder",
    "Diff",
    "Error",
    "ExecutionMode",
    "GraphOptimizationLevel",
    "IOBinding",
    "InferenceSession",
    "LanguageModel",
    "LayerDiff",
    "ModelMetadata",
    "NodeArg",
    "Operator",
    "OrtValue",
    "Quantization",
    "QuantizedLayer",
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
    "patch_onnxruntime",
    "quantize",
    "set_default_logger_severity",
    "set_seed",
]
