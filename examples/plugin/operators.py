"""Adds two operators from Python, and runs a model that uses them."""

import numpy as np
import onnx.parser
from numpy.typing import NDArray

import lonnx


@lonnx.expansion("com.example", "Swish")
def swish(op: lonnx.Builder, x: lonnx.Term, *, beta: float = 1.0) -> lonnx.Term:
    return op("Mul", x, op("Sigmoid", op("Mul", x, beta)))


@lonnx.kernel("com.example", "RunningMax")
def running_max(x: NDArray[np.float32], *, axis: int = -1) -> NDArray[np.float32]:
    return np.maximum.accumulate(x, axis)


MODEL = """
<ir_version: 8, opset_import: ["": 13, "com.example": 1]>
example (float[n] x) => (float[n] y) {
    gated = com.example.Swish<beta = 2.0>(x)
    y = com.example.RunningMax(gated)
}
"""

if __name__ == "__main__":
    options = lonnx.SessionOptions(plugins=[swish, running_max])
    session = lonnx.InferenceSession(onnx.parser.parse_model(MODEL).SerializeToString(), options)
    print(*session.run(None, {"x": np.array([-1, 2, 0, 3], np.float32)}))
