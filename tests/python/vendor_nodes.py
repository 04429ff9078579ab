"""Graphs of vendors' quantizers and fused operators, and the roundings that they use."""

import helpers
import ml_dtypes
import numpy as np
from dialects import DialectGraph, exported
from onnx import defs

f32, f16, bf16 = np.float32, np.float16, ml_dtypes.bfloat16

# In float64, adding a half to a float32 is exact.
ROUNDINGS = {
    "ROUND": np.rint,
    "HALF_EVEN": np.rint,
    "CEIL": np.ceil,
    "FLOOR": np.floor,
    "UP": lambda v: np.sign(v) * np.ceil(abs(v)),
    "DOWN": np.trunc,
    "HALF_UP": lambda v: f32(np.sign(v) * np.floor(abs(np.float64(v)) + 0.5)),
    "HALF_DOWN": lambda v: f32(np.sign(v) * np.ceil(abs(np.float64(v)) - 0.5)),
}


def with_neighbours(values):
    """Three rows: the values, and the float32 on either side of each."""
    values = f32(values)
    return np.stack([values, np.nextafter(values, f32(np.inf)), np.nextafter(values, -f32(np.inf))])


def floor_log2(v):
    return np.frexp(v)[1] - 1


class VendorGraph(DialectGraph):
    """Operators that ONNX lacks go into the domain, which the model does not import."""

    def __init__(self, domain, opset=13):
        super().__init__(opset, domain)

    def model(self, *outputs):
        for node in self.nodes:
            if not defs.has(node.op_type, self.opset):
                node.domain = self.domain
        return helpers.make_model(self.nodes, self.inputs, outputs, self.constants, self.opset)

    def matches(self, expected, rtol=0, atol=0):
        """Compare both evaluators, and onnxruntime on the export, with arrays by their outputs'
        names. Return the operators of the optimized steps."""
        model, wanted = self.model(*expected), list(expected.values())
        for results in (
            helpers.run_lonnx(model, self.feed, reference=True),
            helpers.run_lonnx(model, self.feed),
            helpers.run_onnxruntime(exported(model), self.feed),
        ):
            helpers.assert_same(results, wanted, rtol, atol)
        return [kernel.split(".")[0] for kernel in helpers.kernels(model)]
