"""Run ONNX models, with the calls that onnxruntime has.

>>> session = lonnx.InferenceSession("net.onnx")
>>> (scores,) = session.run(None, {"pixels": pixels})
"""

from lonnx._compile import compile
from lonnx._core import Error, __version__
from lonnx._export import export
from lonnx._operators import Builder, Operator, Term, expansion, kernel
from lonnx._options import GraphOptimizationLevel, SessionOptions
from lonnx._session import InferenceSession, NodeArg, Step

__all__ = [
    "Builder",
    "Error",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "Operator",
    "SessionOptions",
    "Step",
    "Term",
    "__version__",
    "compile",
    "expansion",
    "export",
    "kernel",
]
