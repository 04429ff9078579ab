"""The YOLOv8n detector as an ONNX graph, with BatchNormalization kept and a free batch size."""

import numpy as np
import onnx

from bench.arrays import Array
from bench.convnets import INPUT, Network, Weights

IMAGE_SIZE = 640
OUTPUT = "detections"
CLASSES = 80
BINS = 16  # Each side of a box is a distribution over this many distances, in cells.
STRIDES = (8, 16, 32)
# Channels and bottlenecks.
BACKBONE_STAGES = [(32, 1), (64, 2), (128, 2), (256, 1)]
# Starts the names of the nodes that mix pixels with probabilities, which no 8-bit scale can hold.
DECODER = "decode."


def conv_silu(
    net: Network, name: str, x: str, channels: int, *, kernel: int = 1, stride: int = 1
) -> str:
    y = net.conv(f"{name}.conv", x, channels, kernel=kernel, stride=stride)
    return net.silu(net.batch_norm(f"{name}.bn", y))


def c2f(net: Network, name: str, x: str, channels: int, *, blocks: int, shortcut: bool) -> str:
    half = channels // 2
    parts = net.split(f"{name}.split", conv_silu(net, f"{name}.cv1", x, channels), half, half)
    for block in range(blocks):
        y = conv_silu(net, f"{name}.m.{block}.cv1", parts[-1], half, kernel=3)
        y = conv_silu(net, f"{name}.m.{block}.cv2", y, half, kernel=3)
        parts.append(net.node("Add", f"{name}.m.{block}.add", parts[-1], y) if shortcut else y)
    return conv_silu(net, f"{name}.cv2", net.concat(f"{name}.concat", *parts), channels)


def sppf(net: Network, x: str) -> str:
    parts = [conv_silu(net, "sppf.cv1", x, net.channels[x] // 2)]
    for index in range(3):
        window = {"kernel_shape": [5, 5], "strides": [1, 1], "pads": [2] * 4}
        parts.append(net.node("MaxPool", f"sppf.pool{index}", parts[-1], **window))
    return conv_silu(net, "sppf.cv2", net.concat("sppf.concat", *parts), net.channels[x])


def neck(net: Network, fine: str, middle: str, coarse: str) -> list[str]:
    def merge(name: str, x: str, skip: str) -> str:
        both = net.concat(f"{name}.merge", x, skip)
        return c2f(net, name, both, net.channels[skip], blocks=1, shortcut=False)

    def up(x: str) -> str:
        scales = net.constant("double", np.array([1, 1, 2, 2]))
        modes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
        return net.node("Resize", f"{x}.up", x, "", scales, mode="nearest", **modes)

    def down(x: str) -> str:
        return conv_silu(net, f"{x}.down", x, net.channels[x], kernel=3, stride=2)

    middle = merge("neck.0", up(coarse), middle)
    fine = merge("neck.1", up(middle), fine)
    middle = merge("neck.2", down(fine), middle)
    return [fine, middle, merge("neck.3", down(middle), coarse)]


def branch(net: Network, name: str, x: str, hidden: int, channels: int) -> str:
    x = conv_silu(net, f"{name}.0", x, hidden, kernel=3)
    return net.conv(
        f"{name}.2", conv_silu(net, f"{name}.1", x, hidden, kernel=3), channels, bias=True
    )


def anchors() -> tuple[Array, Array]:
    """Return the centre of each cell of every level, as rows of x and y, and its stride."""
    grids = [np.indices((IMAGE_SIZE // stride,) * 2)[::-1].reshape(2, -1) for stride in STRIDES]
    strides = np.repeat(STRIDES, [grid.shape[1] for grid in grids])
    return np.concatenate(grids, axis=1)[None] + 0.5, strides[None]


def expected_distances(net: Network, logits: str) -> str:
    """The layer of the distribution focal loss (DFL)."""
    x = net.reshape("dfl.bins", logits, 0, 4, BINS, -1)
    x = net.node("Transpose", "dfl.transpose", x, perm=[0, 2, 1, 3])
    x = net.node("Softmax", "dfl.softmax", x, axis=1)
    w = net.constant("dfl.weight", np.arange(BINS).reshape(1, BINS, 1, 1))
    return net.reshape(
        "dfl.sides", net.node("Conv", "dfl.conv", x, w, kernel_shape=[1, 1]), 0, 4, -1
    )


def decode(net: Network, distances: str, logits: str) -> None:
    def node(op: str, name: str, *inputs: str) -> str:
        return net.node(op, DECODER + name, *inputs)

    cells, strides = anchors()
    centres = net.constant("centres", cells)
    near, far = (
        node("Slice", f"slice{i}", distances, net.integers(i), net.integers(i + 2), net.integers(1))
        for i in (0, 2)
    )
    low, high = node("Sub", "low", centres, near), node("Add", "high", centres, far)
    middle = node("Div", "middle", node("Add", "sum", low, high), net.constant("two", 2))
    boxes = net.concat(DECODER + "boxes", middle, node("Sub", "size", high, low))
    pixels = node("Mul", "pixels", boxes, net.constant("strides", strides))
    net.concat(DECODER + OUTPUT, pixels, node("Sigmoid", "scores", logits))


def undecoded(detections: Array) -> Array:
    """Return the boxes' offsets from the mean box of their cell, and the classes' logits.

    The output itself is mostly the grid of anchors, which even a wrong network gets right.
    """
    cells, strides = anchors()
    boxes, scores = detections[:, :4] / strides, detections[:, 4:].astype(np.float64)
    logits = np.log(scores / (1 - scores))
    return np.concatenate([boxes[:, :2] - cells, boxes[:, 2:] - (BINS - 1), logits], axis=1)


def yolov8n(weights: Weights) -> onnx.ModelProto:
    net = Network(weights)
    x = conv_silu(net, "stem", INPUT, 16, kernel=3, stride=2)
    stages = []
    for stage, (channels, blocks) in enumerate(BACKBONE_STAGES):
        x = conv_silu(net, f"stage{stage}.down", x, channels, kernel=3, stride=2)
        x = c2f(net, f"stage{stage}", x, channels, blocks=blocks, shortcut=True)
        stages.append(x)
    levels = []
    for level, x in enumerate(neck(net, stages[1], stages[2], sppf(net, stages[3]))):
        box = branch(net, f"head.box.{level}", x, 4 * BINS, 4 * BINS)
        both = net.concat(
            f"head.{level}", box, branch(net, f"head.class.{level}", x, CLASSES, CLASSES)
        )
        levels.append(net.reshape(f"head.{level}.flat", both, 0, 4 * BINS + CLASSES, -1))
    joined = net.node("Concat", "head.levels", *levels, axis=2)
    sides, logits = net.split("head.split", joined, 4 * BINS, CLASSES)
    decode(net, expected_distances(net, sides), logits)
    return net.model("yolov8n", IMAGE_SIZE, DECODER + OUTPUT, [4 + CLASSES, anchors()[1].size])
