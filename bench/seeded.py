"""Untrained weights that keep a deep network's activations in a healthy range."""

import math

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from bench.arrays import Array, Feed
from bench.convnets import Weights

EPSILON = 1e-5  # BatchNormalization's default.


def seeded_weights(seed: int) -> Weights:
    """Return random parameters. Follow with `fit_batch_norms`.

    A random network with centred activations is chaotic: it doubles a rounding error every few
    layers, which no trained network does. Positive shifts and mostly positive depthwise filters
    keep errors near their first size.
    """
    rng = np.random.default_rng(seed)

    def draw(name: str, shape: tuple[int, ...]) -> Array:
        if len(shape) > 1:
            mean = 1 if name.endswith("depthwise.weight") else 0
            return rng.normal(mean, 1, shape) / math.sqrt(math.prod(shape[1:]))
        if name.endswith(".bias"):
            return rng.normal(0 if name.endswith(("bn3.bias", "fc.bias")) else 1.5, 0.2, shape)
        return rng.uniform(0.7, 1.3, shape)

    return draw


def fit_batch_norms(model: onnx.ModelProto, feed: Feed) -> None:
    """Set each BatchNormalization's mean and variance to those that it meets on this feed."""
    probe = onnx.ModelProto()
    probe.CopyFrom(model)
    statistics = []
    for node in probe.graph.node:
        if node.op_type == "BatchNormalization":
            node.attribute.append(helper.make_attribute("training_mode", 1))
            node.attribute.append(helper.make_attribute("momentum", 0.0))
            node.output.extend(f"{name}.fitted" for name in node.input[3:])
            statistics += node.input[3:]
    outputs = [f"{name}.fitted" for name in statistics]
    probe.graph.output.extend(helper.make_empty_tensor_value_info(name) for name in outputs)

    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(probe.SerializeToString(), options)
    initializers = {tensor.name: tensor for tensor in model.graph.initializer}
    for name, value in zip(statistics, session.run(outputs, feed), strict=True):
        initializers[name].CopyFrom(numpy_helper.from_array(value, name))


def fold_batch_norms(model: onnx.ModelProto) -> None:
    """Fold each BatchNormalization into the Conv before it, as PyTorch's exporter does."""
    graph = model.graph
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    producers = {node.output[0]: node for node in graph.node}
    for norm in [node for node in graph.node if node.op_type == "BatchNormalization"]:
        conv = producers[norm.input[0]]
        scale, shift, mean, variance = (values.pop(name) for name in norm.input[1:])
        factor = scale / np.sqrt(variance + EPSILON)
        values[conv.input[1]] = values[conv.input[1]] * factor.reshape(-1, 1, 1, 1)
        conv.input.append(f"{conv.name}.bias")
        values[conv.input[2]] = shift - mean * factor
        conv.output[0] = norm.output[0]
        graph.node.remove(norm)
    del graph.initializer[:]
    graph.initializer.extend(numpy_helper.from_array(value, name) for name, value in values.items())
