"""Run ONNX models, with the calls that onnxruntime has.

>>> session = lonnx.InferenceSession("net.onnx")
>>> (scores,) = session.run(None, {"pixels": pixels})
"""

from lonnx._core import Error, __version__
from lonnx._options import GraphOptimizationLevel, SessionOptions
from lonnx._session import InferenceSession, NodeArg, Step

__all__ = [
    "Error",
    "GraphOptimizationLevel",
    "InferenceSession",
    "NodeArg",
    "SessionOptions",
    "Step",
    "__version__",
]
