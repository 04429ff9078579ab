"""Declares small models as expressions, such as op.Relu(op.MatMul(x(8, 64), w(64, 64)) + 1.0).

A tensor's elements are drawn only when its model is built. A Python number or list is a constant,
of int64 or float32, and None is an absent operand.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import onnx
from numpy.typing import DTypeLike
from onnx import helper, numpy_helper

from bench.arrays import Array, Feed

OPSET = 21


class Value:
    def __add__(self, other: object) -> "Result":
        return op.Add(self, other)

    def __sub__(self, other: object) -> "Result":
        return op.Sub(self, other)

    def __mul__(self, other: object) -> "Result":
        return op.Mul(self, other)

    def __truediv__(self, other: object) -> "Result":
        return op.Div(self, other)

    def __matmul__(self, other: object) -> "Result":
        return op.MatMul(self, other)


@dataclass(frozen=True, eq=False)
class Tensor(Value):
    """An input, or an initializer if it is fixed. An input that is free declares no sizes."""

    draw: Callable[[np.random.Generator], Array]
    fixed: bool = False
    free: bool = False

    def map(self, function: Callable[[Array], Array]) -> "Tensor":
        return replace(self, draw=lambda rng: function(self.draw(rng)))

    def to(self, dtype: DTypeLike) -> "Tensor":
        return self.map(lambda array: array.astype(dtype))


@dataclass(frozen=True, eq=False)
class Node:
    domain: str
    op_type: str
    operands: tuple[object, ...]
    attributes: dict[str, Any]
    outputs: int
    opset: int


@dataclass(frozen=True, eq=False)
class Result(Value):
    """An output of a node. `atol` is the error that it may have beyond float rounding."""

    node: Node
    index: int = 0
    atol: float = 0

    def __getitem__(self, index: int) -> "Result":
        return Result(self.node, index)

    def within(self, atol: float) -> "Result":
        return replace(self, atol=atol)


class Domain:
    """Each attribute is a function that applies the operator of that name."""

    def __init__(self, name: str) -> None:
        self.name = name

    def apply(
        self,
        op_type: str,
        *operands: object,
        outputs: int = 1,
        opset: int = OPSET,
        **attributes: Any,
    ) -> Result:
        return Result(Node(self.name, op_type, operands, attributes, outputs, opset))

    def __getattr__(self, op_type: str) -> Callable[..., Result]:
        return partial(self.apply, op_type)


op, ml, ms = Domain(""), Domain("ai.onnx.ml"), Domain("com.microsoft")
Cases = dict[str, Result]


def x(*shape: int) -> Tensor:
    """An input of normally distributed float32."""
    return Tensor(lambda rng: rng.standard_normal(shape, np.float32))


def uniform(low: float, high: float, *shape: int) -> Tensor:
    return Tensor(lambda rng: rng.uniform(low, high, shape)).to(np.float32)


def indices(limit: int, *shape: int) -> Tensor:
    return Tensor(lambda rng: rng.integers(limit, size=shape))


def u8(*shape: int) -> Tensor:
    return indices(256, *shape).to(np.uint8)


def mask(*shape: int) -> Tensor:
    return indices(2, *shape).to(bool)


def given(value: object) -> Tensor:
    """An input with these elements."""
    return Tensor(lambda _: as_array(value))


def fixed(tensor: Tensor) -> Tensor:
    return replace(tensor, fixed=True)


def free(tensor: Tensor) -> Tensor:
    return replace(tensor, free=True)


def w(*shape: int) -> Tensor:
    """Weights, small enough that sums of products stay near 1."""
    deviation = 1 / math.sqrt(math.prod(shape[1:]))
    return fixed(x(*shape).map(lambda array: array * deviation))


def s8(*shape: int) -> Tensor:
    """Weights of 7 bits, with which onnxruntime's kernels do not saturate on any processor."""
    return fixed(indices(127, *shape).map(lambda array: array - 63).to(np.int8))


def as_array(value: object) -> Array:
    array = np.asarray(value)
    is_python_float = array.dtype == np.float64 and not hasattr(value, "dtype")
    return array.astype(np.float32) if is_python_float else array


class Builder:
    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.graph = onnx.GraphProto(name="case")
        self.feed: Feed = {}
        self.names: dict[Node | Tensor, str] = {}
        self.opset = OPSET

    def add_tensor(self, tensor: Tensor) -> None:
        name = self.names[tensor] = f"t{len(self.names)}"
        array = np.asarray(tensor.draw(self.rng), order="C")
        if tensor.fixed:
            self.graph.initializer.append(numpy_helper.from_array(array, name))
            return
        self.feed[name] = array
        shape = [None] * array.ndim if tensor.free else array.shape
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.graph.input.append(helper.make_tensor_value_info(name, element, shape))

    def add_node(self, node: Node) -> list[str]:
        inputs = [self.name_of(operand) for operand in node.operands]
        name = self.names[node] = f"n{len(self.names)}"
        outputs = [f"{name}_{index}" for index in range(node.outputs)]
        proto = helper.make_node(
            node.op_type, inputs, outputs, name, domain=node.domain, **node.attributes
        )
        self.graph.node.append(proto)
        self.opset = max(self.opset, node.opset)
        return outputs

    def name_of(self, operand: object) -> str:
        if operand is None:
            return ""
        if isinstance(operand, Result):
            if operand.node not in self.names:
                self.add_node(operand.node)
            return f"{self.names[operand.node]}_{operand.index}"
        tensor = operand if isinstance(operand, Tensor) else fixed(given(operand))
        if tensor not in self.names:
            self.add_tensor(tensor)
        return self.names[tensor]


def build(result: Result) -> tuple[onnx.ModelProto, Feed]:
    """Return a model with every output of the result's node, and its inputs."""
    builder = Builder()
    outputs = builder.add_node(result.node)
    builder.graph.output.extend(map(helper.make_empty_tensor_value_info, outputs))
    versions = {op.name: builder.opset, ml.name: 3, ms.name: 1}
    opsets = [helper.make_opsetid(*pair) for pair in versions.items()]
    return helper.make_model(builder.graph, opset_imports=opsets, ir_version=10), builder.feed
