"""Cases that slide a window over an image or a signal, or sample it."""

from typing import Any

import numpy as np

from bench.operators.expressions import Cases, Result, Tensor, given, op, u8, uniform, w, x
from bench.operators.tensors import FEATURES, SEGMENTS

HEAT_MAP = x(1, 1, 240, 320)
COLORS = x(1, 3, 480, 640)
VIDEO = x(1, 32, 8, 28, 28)
CORNERS = uniform(0, 24, 100, 4).map(lambda boxes: boxes + np.array([0, 0, 28, 28], np.float32))


def conv(
    shape: list[int],
    channels: int,
    kernel: int,
    *,
    stride: int = 1,
    group: int = 1,
    dilation: int = 1,
) -> Result:
    rank = len(shape) - 2
    weights = w(channels, shape[1] // group, *[kernel] * rank)
    pads = [dilation * (kernel // 2) if kernel > stride else 0] * 2 * rank
    window = {"strides": [stride] * rank, "dilations": [dilation] * rank, "pads": pads}
    return op.Conv(x(*shape), weights, w(channels), group=group, **window)


def transposed(shape: list[int], channels: int, kernel: int, stride: int, group: int = 1) -> Result:
    rank = len(shape) - 2
    weights = w(shape[1], channels // group, *[kernel] * rank)
    window = {"strides": [stride] * rank, "pads": [(kernel - stride) // 2] * 2 * rank}
    return op.ConvTranspose(x(*shape), weights, w(channels), group=group, **window)


def pool(
    kind: str, image: Tensor, kernel: int, stride: int, rank: int = 2, **options: Any
) -> Result:
    window: dict[str, Any] = {"kernel_shape": [kernel] * rank, "strides": [stride] * rank}
    return op.apply(kind, image, pads=[(kernel - 1) // 2] * 2 * rank, **window, **options)


def resize(image: Tensor, mode: str, *sizes: int, **attributes: Any) -> Result:
    return op.Resize(image, None, None, sizes, mode=mode, **attributes)


def suppression(boxes: int, classes: int, threshold: float) -> Result:
    centered = uniform(0, 1, 1, boxes, 4).map(
        lambda box: box * np.array([640, 640, 200, 200], np.float32)
    )
    scores = uniform(0, 1, 1, classes, boxes)
    return op.NonMaxSuppression(centered, scores, [100], [0.5], [threshold], center_point_box=1)


CONVOLUTIONS = {
    "stem": conv([1, 3, 224, 224], 64, 7, stride=2),
    "patches": conv([1, 3, 224, 224], 192, 16, stride=16),
    "3x3": conv([1, 64, 56, 56], 64, 3),
    "3x3_strided": conv([1, 128, 28, 28], 256, 3, stride=2),
    "3x3_dilated": conv([1, 128, 33, 33], 128, 3, dilation=6),
    "3x3_atrous": conv([1, 256, 33, 33], 64, 3, dilation=24),
    "1x1": conv([1, 256, 28, 28], 128, 1),
    "depthwise": conv([1, 144, 56, 56], 144, 3, group=144),
    "depthwise_7x7": conv([1, 96, 56, 56], 96, 7, group=96),
    "depthwise_multiplier": conv([1, 32, 56, 56], 64, 3, group=32),
    "depthwise_1d": conv([1, 256, 250], 256, 31, group=256),
    "groups_of_4": conv([1, 128, 56, 56], 128, 3, group=32),
    "1d": conv([1, 80, 1000], 384, 3),
    "1d_dilated": conv([1, 32, 8192], 32, 3, dilation=5),
    "3d": conv([1, 16, 8, 28, 28], 32, 3),
    "transposed": transposed([1, 128, 28, 28], 64, 2, 2),
    "transposed_4x4": transposed([1, 64, 32, 32], 32, 4, 2),
    "transposed_1d": transposed([1, 128, 256], 64, 16, 8),
    "transposed_depthwise": transposed([1, 64, 32, 32], 64, 4, 2, group=64),
    "deformable": op.DeformConv(x(1, 64, 28, 28), w(64, 64, 3, 3), x(1, 18, 28, 28), pads=[1] * 4),
    "fold": op.Col2Im(x(1, 576, 784), [28, 28], [3, 3], pads=[1] * 4),
}

FEW_CHANNELS = {
    "max_pool_9x9": pool("MaxPool", HEAT_MAP, 9, 1),
    "average_pool": pool("AveragePool", COLORS, 2, 2),
    "blur": conv([1, 3, 256, 256], 3, 5, group=3),
    "edges": conv([1, 1, 240, 320], 2, 3),
    "3x3_to_three": conv([1, 64, 128, 128], 3, 3),
    "1x1_to_one": conv([1, 64, 128, 128], 1, 1),
    "1d_from_one": conv([1, 1, 16000], 32, 7),
    "1d_to_one": conv([1, 32, 16000], 1, 7),
    "transposed_to_one": transposed([1, 24, 160, 160], 1, 2, 2),
}

POOLS = {
    "max": pool("MaxPool", x(1, 64, 112, 112), 3, 2),
    "max_2x2": pool("MaxPool", FEATURES, 2, 2),
    "max_5x5": pool("MaxPool", x(1, 128, 20, 20), 5, 1),
    "max_indices": pool("MaxPool", FEATURES, 2, 2, outputs=2),
    "max_1d": pool("MaxPool", x(1, 64, 4000), 3, 3, rank=1),
    "max_3d": pool("MaxPool", VIDEO, 2, 2, rank=3),
    "max_uint8": pool("MaxPool", u8(1, 64, 56, 56), 3, 2),
    "max_unpool": op.MaxUnpool(
        x(1, 64, 28, 28),
        given((np.arange(64 * 28)[:, None] * 112 + np.arange(28) * 2).reshape(1, 64, 28, 28)),
        kernel_shape=[2, 2],
        strides=[2, 2],
    ),
    "average": pool("AveragePool", x(1, 192, 35, 35), 3, 1),
    "max_mask": pool("MaxPool", u8(1, 1, 240, 320), 3, 1),
    "average_tiles": op.AveragePool(x(1, 64, 60, 60), kernel_shape=[20, 20], strides=[20, 20]),
    "global_average": op.GlobalAveragePool(x(1, 2048, 7, 7)),
    "global_max": op.GlobalMaxPool(x(1, 1024, 256)),
}

RESIZE = {
    "nearest": resize(
        x(1, 128, 40, 40),
        "nearest",
        1,
        128,
        80,
        80,
        coordinate_transformation_mode="asymmetric",
        nearest_mode="floor",
    ),
    "linear": resize(FEATURES, "linear", 1, 64, 112, 112),
    "linear_corners": resize(
        SEGMENTS, "linear", 1, 21, 256, 256, coordinate_transformation_mode="align_corners"
    ),
    "linear_1d": resize(x(1, 128, 500), "linear", 1, 128, 2000),
    "linear_3d": resize(VIDEO, "linear", 1, 32, 16, 56, 56),
    "cubic": resize(x(1, 192, 14, 14), "cubic", 1, 192, 32, 32),
    "antialiased": resize(COLORS, "linear", 1, 3, 224, 224, antialias=1),
    # onnxruntime interpolates integers in fixed point, and truncates.
    "uint8_photo": resize(u8(1, 480, 640, 3), "linear", 1, 224, 224, 3).within(1),
}

DETECTION = {
    "grid_sample": op.GridSample(x(1, 32, 64, 64), uniform(-1, 1, 1, 64, 64, 2)),
    # In float32, a coordinate near 640 is only exact to 1e-4 of a pixel.
    "grid_sample_colors": op.GridSample(
        COLORS, uniform(-1, 1, 1, 256, 256, 2), padding_mode="border"
    ).within(1e-3),
    "affine_grid": op.AffineGrid(x(1, 2, 3), [1, 3, 256, 256]),
    "roi_align": op.RoiAlign(
        FEATURES, CORNERS, given([0] * 100), output_height=7, output_width=7, sampling_ratio=2
    ),
    "nms": suppression(8400, 1, 0.5),
    "nms_classes": suppression(1000, 80, 0.95),
}

SIGNALS = {
    "dft": op.DFT(x(100, 512, 1), onesided=1),
    "dft_inverse": op.DFT(x(100, 512, 2), inverse=1),
    "stft": op.STFT(x(1, 16000, 1), 160, op.HannWindow(400), 400).within(0.01),
}

KINDS: dict[str, Cases] = {
    "convolutions": CONVOLUTIONS,
    "few_channels": FEW_CHANNELS,
    "pools": POOLS,
    "resize": RESIZE,
    "detection": DETECTION,
    "signals": SIGNALS,
}
