"""Which of a quantized model's multiply-adds stay in float, going by its graph."""

import math
from pathlib import Path

import onnx
import onnxruntime
from onnx import helper

from bench.arrays import Feed

INTEGER = {"MatMulInteger", "ConvInteger", "MatMulNBits"}
PRODUCTS = {"Conv", "Gemm", "MatMul"} | INTEGER
MOVES = {"Transpose", "Reshape", "Flatten", "Identity", "MaxPool"}


def float_share(path: Path, feed: Feed) -> float:
    """A product is quantized if it is an integer one, or if both its factors are dequantized."""
    model = onnx.load(path)
    dequantized = set()
    for node in model.graph.node:
        if node.op_type == "DequantizeLinear" or (
            node.op_type in MOVES and node.input[0] in dequantized
        ):
            dequantized.add(node.output[0])
    products = [node for node in model.graph.node if node.op_type in PRODUCTS]
    values = sorted({name for node in products for name in (*node.input[:2], node.output[0])})
    names = [f"{value} shape" for value in values]
    for value, name in zip(values, names, strict=True):
        model.graph.node.append(helper.make_node("Shape", [value], [name]))
        model.graph.output.append(helper.make_empty_tensor_value_info(name))
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    shapes = dict(zip(values, session.run(names, feed), strict=True))
    total = in_float = 0
    for node in products:
        first, second = (shapes[name] for name in node.input[:2])
        depth = math.prod(second[1:]) if node.op_type.startswith("Conv") else first[-1]
        work = int(depth * math.prod(shapes[node.output[0]]))
        total += work
        if node.op_type not in INTEGER and not dequantized.issuperset(node.input[:2]):
            in_float += work
    return in_float / total
