"""Train a small convolutional network on handwritten digits, and quantize it to int8.

Writes digits_int8.onnx beside this script, with held-out samples in images.npy and labels.npy.
Needs the packages in requirements/bench.txt. digits_ascend.onnx is made from the result by

    python -m bench.dialects examples/digits/digits_int8.onnx ascend OUT.onnx

The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits", by E. Alpaydin and
C. Kaynak (1998), from the UCI Machine Learning Repository.
"""

import math
import os
import tempfile
from pathlib import Path
from typing import Any

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import numpy as np
import onnx
import onnxruntime
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from onnxruntime.quantization import QuantFormat, QuantType, quant_pre_process, quantize_static
from sklearn.datasets import load_digits

Array = NDArray[Any]
Parameters = dict[str, Array]

HERE = Path(__file__).parent
WEIGHT_SHAPES = {"conv1": (16, 1, 3, 3), "conv2": (32, 16, 3, 3), "dense": (10, 32 * 4 * 4)}
STRIDES = {"conv1": 1, "conv2": 2}
HELD_OUT = 360
SAMPLES = 8
EPOCHS = 30
BATCH_SIZE = 32
LEARNING_RATE = 0.05
MOMENTUM = 0.9


def windows(x: Array, stride: int) -> Array:
    """Return the zero-padded 3x3 windows of an NCHW batch, as [N, C, H, W, 3, 3]."""
    padded = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)])
    return sliding_window_view(padded, (3, 3), axis=(2, 3))[:, :, ::stride, ::stride]


def forward(parameters: Parameters, images: Array) -> tuple[list[Array], Array]:
    """Return each layer's input, and the logits."""
    inputs = [images]
    for layer, stride in STRIDES.items():
        weight, bias = parameters[f"{layer}.weight"], parameters[f"{layer}.bias"]
        y = np.einsum("nchwij,ocij->nohw", windows(inputs[-1], stride), weight, optimize=True)
        inputs.append(np.maximum(y + bias[:, None, None], 0))
    features = inputs[-1].reshape(len(images), -1)
    return inputs, features @ parameters["dense.weight"].T + parameters["dense.bias"]


def gradients(parameters: Parameters, images: Array, labels: Array) -> Parameters:
    """Return the gradients of the mean cross-entropy."""
    inputs, logits = forward(parameters, images)
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    delta = (odds / odds.sum(axis=1, keepdims=True) - np.eye(10)[labels]) / len(labels)
    result = {
        "dense.weight": delta.T @ inputs[-1].reshape(len(images), -1),
        "dense.bias": delta.sum(axis=0),
    }
    delta = (delta @ parameters["dense.weight"]).reshape(inputs[-1].shape)
    for index, (layer, stride) in reversed(list(enumerate(STRIDES.items()))):
        x = inputs[index]
        delta = delta * (inputs[index + 1] > 0)
        result[f"{layer}.bias"] = delta.sum(axis=(0, 2, 3))
        result[f"{layer}.weight"] = np.einsum(
            "nchwij,nohw->ocij", windows(x, stride), delta, optimize=True
        )
        # The input's gradient convolves the output's, spread out by the stride, with the flipped
        # weights.
        spread = np.zeros((*delta.shape[:2], *x.shape[2:]))
        spread[:, :, ::stride, ::stride] = delta
        flipped = parameters[f"{layer}.weight"][:, :, ::-1, ::-1]
        delta = np.einsum("nohwij,ocij->nchw", windows(spread, 1), flipped, optimize=True)
    return result


def train(images: Array, labels: Array, rng: np.random.Generator) -> Parameters:
    parameters: Parameters = {}
    for layer, shape in WEIGHT_SHAPES.items():
        parameters[f"{layer}.weight"] = rng.normal(0, math.sqrt(2 / math.prod(shape[1:])), shape)
        parameters[f"{layer}.bias"] = np.zeros(shape[0])
    velocity = {name: np.zeros_like(value) for name, value in parameters.items()}
    for epoch in range(EPOCHS):
        rate = LEARNING_RATE * (1 - epoch / EPOCHS)
        for batch in np.array_split(rng.permutation(len(images)), len(images) // BATCH_SIZE):
            for name, gradient in gradients(parameters, images[batch], labels[batch]).items():
                velocity[name] = MOMENTUM * velocity[name] + gradient
                parameters[name] -= rate * velocity[name]
    return parameters


def to_onnx(parameters: Parameters) -> onnx.ModelProto:
    nodes = []
    x = "images"
    for layer, stride in STRIDES.items():
        operands = [x, f"{layer}.weight", f"{layer}.bias"]
        x = f"{layer}.relu"
        nodes += [
            helper.make_node("Conv", operands, [layer], layer, strides=[stride] * 2, pads=[1] * 4),
            helper.make_node("Relu", [layer], [x], x),
        ]
    operands = ["features", "dense.weight", "dense.bias"]
    nodes += [
        helper.make_node("Flatten", [x], ["features"], "flatten"),
        helper.make_node("Gemm", operands, ["logits"], "dense", transB=1),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("images", onnx.TensorProto.FLOAT, ["batch", 1, 8, 8])],
        [helper.make_tensor_value_info("logits", onnx.TensorProto.FLOAT, ["batch", 10])],
        [numpy_helper.from_array(v.astype(np.float32), name) for name, v in parameters.items()],
    )
    return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", 17)])


class CalibrationReader:
    def __init__(self, images: Array) -> None:
        self.feeds = iter([{"images": images}])

    def get_next(self) -> dict[str, Array] | None:
        return next(self.feeds, None)


def quantize(model: onnx.ModelProto, calibration: Array, target: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        prepared = Path(scratch, "prepared.onnx")
        quant_pre_process(model, prepared, skip_symbolic_shape=True, skip_optimization=True)
        quantize_static(
            prepared,
            target,
            CalibrationReader(calibration),
            quant_format=QuantFormat.QDQ,
            per_channel=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
        )


def accuracy(model: Path, images: Array, labels: Array) -> float:
    # Optimized, onnxruntime's int8 kernels saturate on processors without VNNI.
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    (logits,) = onnxruntime.InferenceSession(model, options).run(None, {"images": images})
    return float(np.mean(logits.argmax(axis=1) == labels))


def main() -> None:
    rng = np.random.default_rng(0)
    digits = load_digits()
    images = (digits.images[:, None] / 16).astype(np.float32)
    labels = digits.target.astype(np.int64)
    held_out, training = np.split(rng.permutation(len(images)), [HELD_OUT])

    model = HERE / "digits_int8.onnx"
    quantize(to_onnx(train(images[training], labels[training], rng)), images[training], model)
    score = accuracy(model, images[held_out], labels[held_out])
    print(f"{model.name}: {model.stat().st_size} bytes, {score:.1%} of {HELD_OUT} held-out digits")

    # The first held-out sample of each of several digits, whatever the model makes of it.
    firsts = np.sort(np.unique(labels[held_out], return_index=True)[1])
    samples = held_out[firsts[:SAMPLES]]
    np.save(HERE / "images.npy", images[samples])
    np.save(HERE / "labels.npy", labels[samples])


if __name__ == "__main__":
    main()
