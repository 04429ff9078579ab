"""Image classifiers as ONNX graphs, with BatchNormalization kept and a free batch size."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bench.arrays import Array

# Gives a parameter from its name and shape. ResNet's names are those of timm's checkpoints.
Weights = Callable[[str, tuple[int, ...]], Array]

INPUT = "pixels"
OUTPUT = "logits"
CLASSES = 1000
OPSET = 17

# Channels, blocks, first stride.
RESNET50_STAGES = [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]
# Expansion, channels, blocks, first stride.
MOBILENETV2_STAGES = [
    (1, 16, 1, 1),
    (6, 24, 2, 2),
    (6, 32, 3, 2),
    (6, 64, 4, 2),
    (6, 96, 3, 1),
    (6, 160, 3, 2),
    (6, 320, 1, 1),
]
# Expansion, channels, blocks, first stride, kernel.
EFFICIENTNET_B0_STAGES = [
    (1, 16, 1, 1, 3),
    (6, 24, 2, 2, 3),
    (6, 40, 2, 2, 5),
    (6, 80, 3, 2, 3),
    (6, 112, 3, 1, 5),
    (6, 192, 4, 2, 5),
    (6, 320, 1, 1, 3),
]


class Network:
    """A graph under construction. Each layer takes and returns the name of a value."""

    def __init__(self, weights: Weights) -> None:
        self.weights = weights
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: dict[str, Array] = {}
        self.channels = {INPUT: 3}

    def constant(self, name: str, value: Array | float) -> str:
        self.initializers[name] = np.asarray(value, np.float32)
        return name

    def integers(self, *values: int) -> str:
        self.initializers[str(values)] = np.array(values, np.int64)
        return str(values)

    def parameter(self, name: str, *shape: int) -> str:
        return self.constant(name, self.weights(name, shape).reshape(shape))

    def node(self, op: str, name: str, *inputs: str, **attributes: Any) -> str:
        self.nodes.append(helper.make_node(op, inputs, [name], name, **attributes))
        self.channels[name] = next(self.channels[x] for x in inputs if x in self.channels)
        return name

    def conv(
        self,
        name: str,
        x: str,
        channels: int,
        *,
        kernel: int = 1,
        stride: int = 1,
        group: int = 1,
        bias: bool = False,
    ) -> str:
        w = self.parameter(f"{name}.weight", channels, self.channels[x] // group, kernel, kernel)
        window = {"kernel_shape": [kernel] * 2, "strides": [stride] * 2, "pads": [kernel // 2] * 4}
        b = [self.parameter(f"{name}.bias", channels)] if bias else []
        y = self.node("Conv", name, x, w, *b, group=group, **window)
        self.channels[y] = channels
        return y

    def batch_norm(self, name: str, x: str) -> str:
        roles = ("weight", "bias", "running_mean", "running_var")
        parameters = [self.parameter(f"{name}.{role}", self.channels[x]) for role in roles]
        return self.node("BatchNormalization", name, x, *parameters)

    def relu(self, x: str) -> str:
        return self.node("Relu", f"{x}.relu", x)

    def relu6(self, x: str) -> str:
        return self.node("Clip", f"{x}.relu6", x, self.constant("zero", 0), self.constant("six", 6))

    def silu(self, x: str) -> str:
        return self.node("Mul", f"{x}.silu", x, self.node("Sigmoid", f"{x}.sigmoid", x))

    def reshape(self, name: str, x: str, *shape: int) -> str:
        return self.node("Reshape", name, x, self.integers(*shape))

    def concat(self, name: str, *parts: str) -> str:
        y = self.node("Concat", name, *parts, axis=1)
        self.channels[y] = sum(self.channels[part] for part in parts)
        return y

    def split(self, name: str, x: str, *sizes: int) -> list[str]:
        parts = [f"{name}.{index}" for index in range(len(sizes))]
        self.nodes.append(
            helper.make_node("Split", [x, self.integers(*sizes)], parts, name, axis=1)
        )
        self.channels.update(zip(parts, sizes, strict=True))
        return parts

    def classifier(self, x: str) -> None:
        features = self.node("Flatten", "flatten", self.node("GlobalAveragePool", "pool", x))
        w = self.parameter("fc.weight", CLASSES, self.channels[x])
        self.node("Gemm", OUTPUT, features, w, self.parameter("fc.bias", CLASSES), transB=1)

    def model(
        self, name: str, image_size: int, output: str = OUTPUT, shape: Sequence[int] = (CLASSES,)
    ) -> onnx.ModelProto:
        float32 = onnx.TensorProto.FLOAT
        graph = helper.make_graph(
            self.nodes,
            name,
            [helper.make_tensor_value_info(INPUT, float32, ["batch", 3, image_size, image_size])],
            [helper.make_tensor_value_info(output, float32, ["batch", *shape])],
            [numpy_helper.from_array(value, key) for key, value in self.initializers.items()],
        )
        return helper.make_model_gen_version(graph, opset_imports=[helper.make_opsetid("", OPSET)])


def scaled(channels: int, width: float, multiple: int) -> int:
    """Multiply a channel count, to the nearest multiple."""
    return max(multiple, int(channels * width + multiple / 2) // multiple * multiple)


def bottleneck(net: Network, name: str, x: str, channels: int, stride: int) -> str:
    y = net.relu(net.batch_norm(f"{name}.bn1", net.conv(f"{name}.conv1", x, channels)))
    y = net.conv(f"{name}.conv2", y, channels, kernel=3, stride=stride)
    y = net.relu(net.batch_norm(f"{name}.bn2", y))
    y = net.batch_norm(f"{name}.bn3", net.conv(f"{name}.conv3", y, 4 * channels))
    if stride != 1 or net.channels[x] != net.channels[y]:
        x = net.conv(f"{name}.downsample.0", x, net.channels[y], stride=stride)
        x = net.batch_norm(f"{name}.downsample.1", x)
    return net.relu(net.node("Add", f"{name}.add", y, x))


def resnet50(
    weights: Weights, *, width: float = 1, depth: int = 0, multiple: int = 8, image_size: int = 224
) -> onnx.ModelProto:
    """depth, if given, is the blocks in every stage."""
    net = Network(weights)
    x = net.conv("conv1", INPUT, scaled(64, width, multiple), kernel=7, stride=2)
    x = net.relu(net.batch_norm("bn1", x))
    x = net.node("MaxPool", "maxpool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    for stage, (channels, blocks, first_stride) in enumerate(RESNET50_STAGES, start=1):
        for block in range(depth or blocks):
            stride = first_stride if block == 0 else 1
            x = bottleneck(
                net, f"layer{stage}.{block}", x, scaled(channels, width, multiple), stride
            )
    net.classifier(x)
    return net.model("resnet50", image_size)


def squeeze_excite(net: Network, name: str, x: str, hidden: int) -> str:
    y = net.node("GlobalAveragePool", f"{name}.pool", x)
    y = net.silu(net.conv(f"{name}.fc1", y, hidden, bias=True))
    y = net.node("Sigmoid", f"{name}.gate", net.conv(f"{name}.fc2", y, net.channels[x], bias=True))
    return net.node("Mul", f"{name}.scale", y, x)


def inverted_residual(
    net: Network,
    name: str,
    x: str,
    *,
    expansion: int,
    channels: int,
    kernel: int,
    stride: int,
    activate: Callable[[str], str],
    gated: bool = False,
) -> str:
    hidden = net.channels[x] * expansion
    y = x
    if expansion != 1:
        y = activate(net.batch_norm(f"{name}.bn1", net.conv(f"{name}.expand", y, hidden)))
    y = net.conv(f"{name}.depthwise", y, hidden, kernel=kernel, stride=stride, group=hidden)
    y = activate(net.batch_norm(f"{name}.bn2", y))
    if gated:
        y = squeeze_excite(net, f"{name}.se", y, net.channels[x] // 4)
    y = net.batch_norm(f"{name}.bn3", net.conv(f"{name}.project", y, channels))
    if stride == 1 and net.channels[x] == channels:
        y = net.node("Add", f"{name}.add", y, x)
    return y


def mobilenetv2(
    weights: Weights, *, width: float = 1, kernel: int = 3, multiple: int = 8, image_size: int = 224
) -> onnx.ModelProto:
    net = Network(weights)
    x = net.conv("stem", INPUT, scaled(32, width, multiple), kernel=3, stride=2)
    x = net.relu6(net.batch_norm("stem.bn", x))
    for stage, (expansion, channels, blocks, first_stride) in enumerate(MOBILENETV2_STAGES):
        for block in range(blocks):
            x = inverted_residual(
                net,
                f"blocks.{stage}.{block}",
                x,
                expansion=expansion,
                channels=scaled(channels, width, multiple),
                kernel=kernel,
                stride=first_stride if block == 0 else 1,
                activate=net.relu6,
            )
    x = net.conv("head", x, scaled(1280, max(width, 1), multiple))
    net.classifier(net.relu6(net.batch_norm("head.bn", x)))
    return net.model("mobilenetv2", image_size)


def efficientnet_b0(weights: Weights, *, image_size: int = 224) -> onnx.ModelProto:
    net = Network(weights)
    x = net.silu(net.batch_norm("stem.bn", net.conv("stem", INPUT, 32, kernel=3, stride=2)))
    for stage, (expansion, channels, blocks, first_stride, kernel) in enumerate(
        EFFICIENTNET_B0_STAGES
    ):
        for block in range(blocks):
            x = inverted_residual(
                net,
                f"blocks.{stage}.{block}",
                x,
                expansion=expansion,
                channels=channels,
                kernel=kernel,
                stride=first_stride if block == 0 else 1,
                activate=net.silu,
                gated=True,
            )
    net.classifier(net.silu(net.batch_norm("head.bn", net.conv("head", x, 1280))))
    return net.model("efficientnet_b0", image_size)
