"""Rewrite a convolutional network in QDQ form, with uint8 activations, into a vendor's dialect.

The results have the form that docs/dialects.md describes, but are not the vendors' own tools' work.
"""

import argparse
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.arrays import Array

CAFFE2 = "org.pytorch._caffe2"
DOMAINS = {"FakeQuantize": "org.openvinotoolkit", "Quant": "qonnx.custom_op.general"}


@dataclass(frozen=True)
class Grid:
    """How uint8 stands for a real number: (q - zero) * scale."""

    scale: float
    zero: int


@dataclass(frozen=True)
class Layer:
    """A float node. Its tensors are named as they are before they are quantized."""

    op: str
    inputs: list[str]
    output: str
    attributes: dict[str, Any]
    constants: list[Array]  # The weights, as [outputs, inputs, ...], and the bias, dequantized.


class Network:
    def __init__(self, path: Path) -> None:
        self.graph = onnx.load(path).graph
        self.input, self.output = self.graph.input[0].name, self.graph.output[0].name
        self.grids: dict[str, Grid] = {}
        self.layers = list(self._read_layers())

    def _read_layers(self) -> Iterator[Layer]:
        values = {t.name: numpy_helper.to_array(t) for t in self.graph.initializer}
        source: dict[str, str] = {}
        for node in self.graph.node:
            x, y = node.input[0], node.output[0]
            if node.op_type not in ("QuantizeLinear", "DequantizeLinear"):
                attributes = {a.name: helper.get_attribute_value(a) for a in node.attribute}
                inputs = [source[name] for name in node.input if name not in values]
                constants = [values[name] for name in node.input if name in values]
                if node.op_type == "Gemm" and not attributes.get("transB"):
                    constants[0] = constants[0].T
                yield Layer(node.op_type, inputs, y, attributes, constants)
            elif x in values:  # Weights and biases are symmetric, and scaled along axis 0.
                values[y] = (values[x].T * values[node.input[1]]).T
            else:
                source[y] = source.get(x, x)
                self.grids[source[y]] = Grid(*(values[name].item() for name in node.input[1:]))

    def has_relu(self, layer: Layer) -> bool:
        """A quantizer drops a Relu, and quantizes with zero point 0 in its place."""
        return layer.op in ("Add", "Conv", "Gemm") and self.grids[layer.output].zero == 0


class Writer:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def add(self, op: str, *inputs: str | Array, **attributes: Any) -> str:
        names = [x if isinstance(x, str) else self._constant(x) for x in inputs]
        output = f"{op}_{len(self.nodes)}"
        domain = CAFFE2 if op.startswith("Int8") else DOMAINS.get(op, "")
        self.nodes.append(helper.make_node(op, names, [output], domain=domain, **attributes))
        return output

    def _constant(self, value: Array) -> str:
        self.initializers.append(numpy_helper.from_array(value, f"c{len(self.initializers)}"))
        return self.initializers[-1].name

    def model(self, network: Network, opsets: dict[str, int]) -> onnx.ModelProto:
        self.nodes[-1].output[0] = network.output
        source = network.graph
        graph = helper.make_graph(
            self.nodes, source.name, source.input, source.output, self.initializers
        )
        imports = [helper.make_opsetid(*pair) for pair in opsets.items()]
        return helper.make_model(graph, opset_imports=imports, ir_version=7)


def quantize_layer(
    layer: Layer, x_scale: float, *, per_channel: bool
) -> tuple[Array, Array, Array]:
    """Return symmetric int8 weights, their scales, and the bias in the units of the sums."""
    weights, bias = layer.constants
    peaks = np.abs(weights).reshape(len(weights), -1).max(axis=1)
    least = np.maximum(peaks / 127, (np.abs(bias) + 1e-6) / (x_scale * 2**30))  # The bias must fit.
    scales = (least if per_channel else least.max(keepdims=True)).astype(np.float32)
    steps = np.rint(bias / (x_scale * scales.astype(np.float64)))
    return np.rint(weights.T / scales).T.astype(np.int8), scales, steps.astype(np.int32)


def to_ascend(path: Path) -> onnx.ModelProto:
    """Each Conv and Gemm becomes an integer island, and all between them is float."""
    network, w = Network(path), Writer()
    real, quantized = {network.input: network.input}, dict[str, str]()
    for layer in network.layers:
        if layer.constants:
            (x,), is_conv = layer.inputs, layer.op == "Conv"
            grid = network.grids[x]
            if x not in quantized:
                offset = float(grid.zero - 128)
                quantized[x] = w.add("AscendQuant", real[x], scale=1 / grid.scale, offset=offset)
            weights, scales, bias = quantize_layer(layer, grid.scale, per_channel=is_conv)
            attributes = layer.attributes if is_conv else {}
            y = w.add(layer.op, quantized[x], weights if is_conv else weights.T, bias, **attributes)
            words = (np.float32(grid.scale) * scales).view(np.uint32).astype(np.uint64)
            y = w.add("AscendDequant", y, words)
        else:
            y = w.add(layer.op, *(real[x] for x in layer.inputs), **layer.attributes)
        real[layer.output] = w.add("Relu", y) if network.has_relu(layer) else y
    return w.model(network, {"": 11})


def caffe2_layer(w: Writer, layer: Layer, inputs: list[str], x: Grid, y: Grid, suffix: str) -> str:
    def add(op: str, grid: Grid, *operands: str, **attributes: Any) -> str:
        return w.add(op, *operands, Y_scale=grid.scale, Y_zero_point=grid.zero, **attributes)

    if layer.constants:
        weights, (scale,), bias = quantize_layer(layer, x.scale, per_channel=False)
        data = (np.moveaxis(weights, 1, -1).astype(np.int16) + 128).astype(np.uint8)
        inputs += [
            add("Int8GivenTensorFill", Grid(scale, 128), shape=data.shape, values=data.tobytes()),
            add("Int8GivenIntTensorFill", Grid(x.scale * scale, 0), shape=bias.shape, values=bias),
        ]
    if layer.op in ("Add", "Flatten", "Gemm"):
        op = "Int8FC" if layer.op == "Gemm" else f"Int8{layer.op}{suffix}"
        return add(op, y, *inputs)
    names = {"kernel_shape": "kernels", "strides": "strides", "pads": "pads", "group": "group"}
    window = {new: layer.attributes[old] for old, new in names.items() if old in layer.attributes}
    if layer.op == "Conv":
        window["kernels"] = layer.constants[0].shape[2:]
    elif layer.op == "GlobalAveragePool":
        window["global_pooling"] = 1
    inputs[0] = add("Int8Transpose", x, inputs[0], axes=[0, 2, 3, 1])
    image = add(
        f"Int8{layer.op.removeprefix('Global')}{suffix}", y, *inputs, order="NHWC", **window
    )
    return add("Int8Transpose", y, image, axes=[0, 3, 1, 2])


def to_caffe2(path: Path) -> onnx.ModelProto:
    """All is uint8, with transposes around each convolution and pool, and one scale for weights."""
    network, w = Network(path), Writer()
    first = network.grids[network.input]
    last = w.add("Int8Quantize", network.input, Y_scale=first.scale, Y_zero_point=first.zero)
    names = {network.input: last}
    for layer in network.layers:
        x, y = network.grids[layer.inputs[0]], network.grids[layer.output]
        suffix = "Relu" if network.has_relu(layer) else ""
        inputs = [names[name] for name in layer.inputs]
        last = names[layer.output] = caffe2_layer(w, layer, inputs, x, y, suffix)
    w.add("Int8Dequantize", last)
    return w.model(network, {"": 9, CAFFE2: 1})


def fake_quantized(
    path: Path,
    op: str,
    activation: Callable[[Writer, str, Grid], tuple[str, float]],
    parameters: Callable[[Writer, Layer, float], list[str | Array]],
) -> onnx.ModelProto:
    """All is float, with a quantizer after each layer. `activation` also returns its step."""
    network, w = Network(path), Writer()
    quantized = {network.input: activation(w, network.input, network.grids[network.input])}
    for layer in network.layers:
        inputs, steps = zip(*(quantized[name] for name in layer.inputs), strict=True)
        constants = parameters(w, layer, steps[0]) if layer.constants else []
        attributes = {"transB": 1} if layer.op == "Gemm" else layer.attributes
        y = w.add(layer.op, *inputs, *constants, **attributes)
        y = w.add("Relu", y) if network.has_relu(layer) else y
        quantized[layer.output] = activation(w, y, network.grids[layer.output])
    return w.model(network, {"": 13, DOMAINS[op]: 1})


def floats(*values: float | Array) -> list[Array]:
    return [np.asarray(value, np.float32) for value in values]


def weight_steps(layer: Layer, x_scale: float) -> Array:
    """The step of each output channel, shaped to broadcast to the weights."""
    scales = quantize_layer(layer, x_scale, per_channel=True)[1]
    return scales.reshape(-1, *[1] * (layer.constants[0].ndim - 1))


def to_qonnx(path: Path) -> onnx.ModelProto:
    """As from Brevitas: no zero points, narrow weights for each channel, and 32-bit biases."""

    def activation(w: Writer, x: str, grid: Grid) -> tuple[str, float]:
        is_signed = grid.zero > 0
        step = grid.scale * (max(grid.zero, 255 - grid.zero) / 127 if is_signed else 1)
        return w.add("Quant", x, *floats(step, 0, 8), signed=int(is_signed), narrow=0), step

    def parameters(w: Writer, layer: Layer, x_scale: float) -> list[str | Array]:
        (weights, bias), steps = layer.constants, weight_steps(layer, x_scale)
        return [
            w.add("Quant", *floats(weights, steps, 0, 8), signed=1, narrow=1),
            w.add("Quant", *floats(bias, x_scale * steps.ravel(), 0, 32), signed=1, narrow=0),
        ]

    return fake_quantized(path, "Quant", activation, parameters)


def to_fake_quantize(path: Path) -> onnx.ModelProto:
    """As from NNCF: asymmetric activations, 255 levels for each channel, and float biases."""

    def quantizer(w: Writer, x: str | Array, bounds: list[Array], levels: int) -> str:
        return w.add("FakeQuantize", x, *bounds, *bounds, levels=levels)

    def activation(w: Writer, x: str, grid: Grid) -> tuple[str, float]:
        bounds = floats(-grid.zero * grid.scale, (255 - grid.zero) * grid.scale)
        return quantizer(w, x, bounds, 256), grid.scale

    def parameters(w: Writer, layer: Layer, x_scale: float) -> list[str | Array]:
        (weights, bias), peaks = floats(*layer.constants), 127 * weight_steps(layer, x_scale)
        return [quantizer(w, weights, [-peaks, peaks], 255), bias]

    return fake_quantized(path, "FakeQuantize", activation, parameters)


DIALECTS = {
    "ascend": to_ascend,
    "caffe2": to_caffe2,
    "qonnx": to_qonnx,
    "fake_quantize": to_fake_quantize,
}


def rewrite(source: Path, dialect: str, target: Path) -> None:
    onnx.save(DIALECTS[dialect](source), target)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", type=Path)
    parser.add_argument("dialect", choices=DIALECTS)
    parser.add_argument("target", type=Path)
    args = parser.parse_args()
    rewrite(args.source, args.dialect, args.target)


if __name__ == "__main__":
    main()
