"""Writes an image classifier, in float or QDQ form, as the LiteRT model of the same arithmetic."""

from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from onnx import helper, numpy_helper

from bench import seeded
from bench.arrays import Array

CHANNELS_LAST = (0, 2, 3, 1)
OPERATORS = {
    *("Add", "BatchNormalization", "Clip", "Conv", "DequantizeLinear", "Flatten", "Gemm"),
    *("GlobalAveragePool", "MaxPool", "Mul", "QuantizeLinear", "Relu", "Sigmoid"),
}

Quantization = tuple[Array, Array]  # Scales, and zero points for int8.


class Writer:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []
        self.graph.tensors, self.graph.operators = [], []
        self.constants = {each.name: numpy_helper.to_array(each) for each in graph.initializer}
        self.shapes = {
            value.name: [dim.dim_value for dim in value.type.tensor_type.shape.dim]
            for value in (*graph.input, *graph.value_info, *graph.output)
        }
        self.quantizers = {n.input[0]: n for n in graph.node if n.op_type == "QuantizeLinear"}
        self.dequantizers = {n.output[0]: n for n in graph.node if n.op_type == "DequantizeLinear"}
        self.tensors: dict[str, int] = {}

    def tensor(self, shape: Any, dtype: Any, q: Quantization | None, data: Any = None) -> int:
        tensor = schema.TensorT()
        tensor.shape = [*shape]
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if q:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = (np.ravel(x) for x in q)
        if data is not None:
            tensor.buffer = len(self.model.buffers)
            self.model.buffers.append(schema.BufferT())
            self.model.buffers[-1].data = np.frombuffer(data.tobytes(), np.uint8)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def integers(self, values: Any) -> int:
        array = np.array(values, np.int32)
        return self.tensor(array.shape, np.int32, None, array)

    def quantization(self, node: onnx.NodeProto | None) -> Quantization | None:
        if not node:
            return None
        scale = self.constants[node.input[1]]
        zero = self.constants[node.input[2]] if len(node.input) > 2 else np.zeros(scale.shape)
        return scale, zero.astype(np.int64) - (128 if zero.dtype == np.uint8 else 0)

    def weights(self, name: str, order: tuple[int, ...] | None = None) -> int:
        """The filters are the first axis before the axes are put in that order."""
        node = self.dequantizers.get(name)
        array = self.constants[node.input[0] if node else name]
        array = array.transpose(order) if order else array
        index = self.tensor(array.shape, array.dtype, self.quantization(node), array)
        if node and order:
            self.graph.tensors[index].quantization.quantizedDimension = order.index(0)
        return index

    def result(self, name: str, *, is_float: bool = False) -> int:
        shape = self.shapes[name]
        q = None if is_float else self.quantization(self.quantizers.get(name))
        shape = [shape[axis] for axis in CHANNELS_LAST] if len(shape) == 4 else shape
        self.tensors[name] = self.tensor(shape, np.int8 if q else np.float32, q)
        return self.tensors[name]

    def apply(self, op: str, inputs: list[int], y: int, options: str = "", **fields: int) -> int:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, op)
        operator.opcodeIndex = len(self.model.operatorCodes)
        operator.inputs, operator.outputs = inputs, [y]
        if options:
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            operator.builtinOptions = getattr(schema, f"{options}OptionsT")()
            vars(operator.builtinOptions).update(fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return y

    def window(self, node: onnx.NodeProto) -> tuple[int, dict[str, int]]:
        """Return the input and the options. SAME pads as ONNX does only at a stride of 1."""
        attributes = {each.name: helper.get_attribute_value(each) for each in node.attribute}
        stride, pad = attributes.get("strides", [1])[0], attributes.get("pads", [0])[0]
        x, padding = self.tensors[node.input[0]], schema.Padding.SAME
        if stride > 1:
            padding, like = schema.Padding.VALID, self.graph.tensors[x]
            if pad:
                y = self.tensor(np.add(like.shape, [0, 2 * pad, 2 * pad, 0]), np.float32, None)
                self.graph.tensors[y].type = like.type
                self.graph.tensors[y].quantization = like.quantization
                x = self.apply("PAD", [x, self.integers([[n, n] for n in (0, pad, pad, 0)])], y)
        options = {"strideH": stride, "strideW": stride, "padding": padding}
        if node.op_type == "MaxPool":
            options["filterHeight"], options["filterWidth"] = attributes["kernel_shape"]
        return x, options

    def write_conv(self, node: onnx.NodeProto) -> None:
        x, options = self.window(node)
        is_depthwise = any(each.name == "group" and each.i > 1 for each in node.attribute)
        w = self.weights(node.input[1], (1, 2, 3, 0) if is_depthwise else CHANNELS_LAST)
        operands, y = [x, w, self.weights(node.input[2])], self.result(node.output[0])
        if is_depthwise:
            op = "DEPTHWISE_CONV_2D"
            self.apply(op, operands, y, "DepthwiseConv2D", depthMultiplier=1, **options)
        else:
            self.apply("CONV_2D", operands, y, "Conv2D", **options)

    def write_node(self, node: onnx.NodeProto) -> None:
        op, name, x = node.op_type, node.output[0], self.tensors[node.input[0]]
        if op in ("Relu", "Clip"):  # It follows its layer, and Clip is ReLU6.
            kind = getattr(schema.ActivationFunctionType, "RELU" if op == "Relu" else "RELU6")
            self.graph.operators[-1].builtinOptions.fusedActivationFunction = kind
            self.tensors[name] = x
        elif op in ("QuantizeLinear", "DequantizeLinear"):
            self.tensors[name] = x
        elif op == "Conv":
            self.write_conv(node)
        elif op == "MaxPool":  # It follows a Relu, so padding with 0 changes nothing.
            x, options = self.window(node)
            self.apply("MAX_POOL_2D", [x], self.result(name), "Pool2D", **options)
        elif op in ("Add", "Mul"):
            self.apply(op.upper(), [x, self.tensors[node.input[1]]], self.result(name), op)
        elif op == "Sigmoid":
            self.apply("LOGISTIC", [x], self.result(name))
        elif op == "GlobalAveragePool":
            self.apply("MEAN", [x, self.integers([1, 2])], self.result(name), "Reducer", keepDims=1)
        elif op == "Flatten":
            self.apply("RESHAPE", [x, self.integers(self.shapes[name])], self.result(name))
        else:
            operands = [x, *map(self.weights, node.input[1:])]
            self.apply("FULLY_CONNECTED", operands, self.result(name), "FullyConnected")


def can_write(path: Path) -> bool:
    """LiteRT's int8 sigmoid has a fixed scale, so it cannot take a QDQ model's."""
    used = {node.op_type for node in onnx.load(path).graph.node}
    return used <= OPERATORS and not {"Sigmoid", "QuantizeLinear"} <= used


def write(source: Path, batch: int, target: Path) -> None:
    """The input stays channels-first and float, as the other engines get it."""
    model = onnx.load(source)
    seeded.fold_batch_norms(model)
    model.graph.input[0].type.tensor_type.shape.dim[0].dim_value = batch
    model.graph.output[0].type.tensor_type.ClearField("shape")
    del model.graph.value_info[:]
    graph = onnx.shape_inference.infer_shapes(model).graph
    w, first, last = Writer(graph), graph.input[0].name, graph.output[0].name
    w.graph.inputs = [w.tensor(w.shapes[first], np.float32, None)]
    operands = [*w.graph.inputs, w.integers(CHANNELS_LAST)]
    pixels = w.apply("TRANSPOSE", operands, w.result(first, is_float=True))
    if first in w.quantizers:
        w.apply("QUANTIZE", [pixels], w.result(first))
    for node in graph.node:
        if node.input[0] not in w.constants:
            w.write_node(node)
    if last in w.dequantizers:
        w.apply("DEQUANTIZE", [w.tensors[last]], w.result(last))
    w.graph.outputs = [w.tensors[last]]
    builder = flatbuffers.Builder()
    builder.Finish(w.model.Pack(builder), b"TFL3")
    target.write_bytes(builder.Output())
