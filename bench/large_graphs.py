"""Graphs of any number of nodes, in the forms that could make a compiler take quadratic time."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.arrays import Array

FEED = {"x": np.linspace(-1, 1, 16, dtype=np.float32).reshape(4, 4)}


class Graph:
    def __init__(self, size: int) -> None:
        self.size = size
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.rng = np.random.default_rng(0)

    def is_full(self) -> bool:
        return len(self.nodes) >= self.size

    def add(self, op: str, *inputs: str, **attributes: Any) -> str:
        name = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, value: Array) -> str:
        self.constants.append(numpy_helper.from_array(value, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def weight(self, *shape: int) -> str:
        return self.constant(self.rng.uniform(-0.5, 0.5, shape).astype(np.float32))

    def model(self, outputs: Iterable[str]) -> onnx.ModelProto:
        def port(name: str, shape: list[str | int] | None) -> onnx.ValueInfoProto:
            return helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)

        ports = [port("x", ["n", 4])], [port(name, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "large", *ports, self.constants)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 21)], ir_version=10)


def repeated(step: Callable[[Graph, str], str]) -> Callable[[Graph], list[str]]:
    def build(g: Graph) -> list[str]:
        x = "x"
        while not g.is_full():
            x = step(g, x)
        return [x]

    return build


def elementwise(g: Graph, x: str) -> str:
    return g.add("Relu", g.add("Add", x, g.weight(4)))


def residual_layer(g: Graph, x: str) -> str:
    product = g.add("MatMul", x, g.weight(4, 4))
    return g.add("Add", g.add("Tanh", g.add("Add", product, g.weight(4))), x)


def quantized_layer(g: Graph, x: str) -> str:
    scale, zero = g.constant(np.array(0.01, np.float32)), g.constant(np.array(128, np.uint8))
    x = g.add("DequantizeLinear", g.add("QuantizeLinear", x, scale, zero), scale, zero)
    weight = g.constant(g.rng.integers(-50, 50, (4, 4), np.int8))
    return g.add("MatMul", x, g.add("DequantizeLinear", weight, scale))


def reshaping(g: Graph, x: str) -> str:
    flat = g.add("Flatten", g.add("Transpose", x), axis=0)
    return g.add("Sigmoid", g.add("Reshape", flat, g.add("Shape", x)))


def backward(g: Graph) -> list[str]:
    outputs = repeated(elementwise)(g)
    g.nodes.reverse()
    return outputs


def branches(g: Graph) -> list[str]:
    return [g.add("Mul", "x", g.weight(4)) for _ in range(g.size)]


GRAPHS: dict[str, Callable[[Graph], list[str]]] = {
    "chain": repeated(elementwise),
    "chain, listed backward": backward,
    "residual layers": repeated(residual_layer),
    "QDQ layers": repeated(quantized_layer),
    "reshapes": repeated(reshaping),
    "all alive at once": lambda g: [g.add("Concat", *branches(g), axis=0)],
}
