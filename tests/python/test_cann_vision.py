"""CANN's vision operators, against the formulas in docs/vendors.md."""

import numpy as np
import pytest
import vision_formulas as formulas
from vision_formulas import VisionGraph, f32

NPU_WINDOW = {"strides": [1, 1, 2, 1], "dilations": [1, 1, 1, 2], "paddings": [2, 0, 1, 3]}


@pytest.fixture
def g():
    return VisionGraph()


@pytest.mark.parametrize(
    ("attributes", "size", "window"),
    [
        ({"strides": 2, "pads": [1]}, (3, 3), [(2, 2), (1, 1), (1, 1)]),
        (
            {"strides": [2, 1], "pads": [1, 2], "dilations": [1, 2]},
            (3, 6),
            [(2, 1), (1, 2), (1, 2)],
        ),
        (NPU_WINDOW, (3, 6), [(2, 1), (1, 2), (2, 1)]),
    ],
)
def test_deformable_convolutions(g, attributes, size, window):
    x, w, offsets = g.floats(2, 4, 5, 4), g.floats(6, 2, 3, 2), g.floats(2, 36, *size)
    is_npu = attributes is NPU_WINDOW
    bias = g.floats(0 if is_npu else 6)
    operands = g.free(x, 0), w, g.free(offsets, 0), bias
    attributes = attributes | {"groups": 2, "deformable_groups": 2, "data_format": "NHWC"}
    if is_npu:
        y, _ = g.NPUDeformableConv2d(*operands, outputs=2, domain="npu", **attributes)
    else:
        y = g.DeformableConv2D(*operands, **attributes)
    dx, dy, mask = np.split(offsets, 3, 1)
    g.gives(y, formulas.deform_conv(x, w, dy, dx, mask, 0 if is_npu else bias, *window))


@pytest.mark.parametrize("is_read", [False, True])
def test_the_second_output_of_a_deformable_convolution_is_refused(g, is_read):
    operands = g.input(g.floats(1, 1, 5, 4)), g.floats(1, 1, 3, 2), g.floats(1, 18, 3, 6)
    _, samples = g.NPUDeformableConv2d(*operands, outputs=2, **NPU_WINDOW)
    g.refuses(g.Relu(samples) if is_read else samples, "second output of NPUDeformableConv2d")


def adaptive(x, cells):
    """The mean, the maximum and its index."""
    results = [np.zeros((*x.shape[:-2], *cells), dtype) for dtype in (f32, f32, np.int64)]
    for *outer, i, j in np.ndindex(results[0].shape):
        rows, columns = (
            np.arange(k * n // o, -(-(k + 1) * n // o))
            for k, n, o in zip((i, j), x.shape[-2:], cells, strict=True)
        )
        places = (rows[:, None] * x.shape[-1] + columns).ravel()
        window = x[*outer].ravel()[places]
        found = window.mean(), window.max(), places[window.argmax()]
        for result, value in zip(results, found, strict=True):
            result[*outer, i, j] = value
    return results


@pytest.mark.parametrize("cells", [(1, 1), (3, 5), (4, 3), (7, 13)])
@pytest.mark.parametrize("is_free", [False, True])
def test_adaptive_pools(g, cells, is_free):
    x = f32(g.rng.integers(-4, 1, (2, 6, 10) if is_free else (1, 2, 6, 10)))
    name, size = (g.free(x), g.input(np.int64(cells))) if is_free else (g.input(x), list(cells))
    outputs = [
        g.AdaptiveAvgPool2d(name, output_size=cells),
        g.AdaptiveAvgPool2d(name, size, domain="mmdeploy"),
        g.AdaptiveMaxPool2d(name, output_size=cells),
        *g.AdaptiveMaxPool2d(name, output_size=cells, outputs=2),
    ]
    mean, most, places = adaptive(x, cells)
    g.gives(outputs, mean, mean, most, most, places)


@pytest.mark.parametrize("sets", [1, 3])
def test_multi_class_nms(g, sets):
    boxes, scores = g.corners(2, 30, sets), g.uniform(0, 1, 2, 30, 3) * f32([1, 0.9, 0.5])
    scores[1, 2:] = 0
    outputs = g.BatchMultiClassNMS(
        g.free(boxes),
        g.free(scores),
        outputs=4,
        score_threshold=0.2,
        iou_threshold=0.1,
        max_size_per_class=3,
        max_total_size=8,
    )
    select = formulas.by_class(0.2, 0.1, after=3)
    count, kept, best, labels, _ = formulas.detections(boxes, scores, 8, select)
    g.gives(outputs, kept, best, f32(np.maximum(labels, 0)), count)


def test_roi_extractor_has_defaults(g):
    maps = [g.floats(1, 2, 32 >> level, 32 >> level) for level in range(4)]
    rois = f32([[0, 0, 0, 450, 450], [0, 9, 9, 40, 50], [0, 1, 1, 113, 113], [0, 0, 0, 300, 200]])
    scales = [1 / 4, 1 / 8, 1 / 16, 1 / 32]
    y = g.RoiExtractor(*map(g.input, maps), g.free(rois, 0))
    g.gives(y, formulas.pyramid_align(maps, rois, scales, 56, 0, (7, 7), 0, 1, np.mean))


def test_roi_extractor(g):
    maps, rois = [g.floats(2, 2, 9, 9), g.floats(2, 2, 5, 5)], g.rois(2, g.corners(6))
    y = g.RoiExtractor(
        *map(g.input, [*maps, rois]),
        finest_scale=3,
        roi_scale_factor=1.25,
        spatial_scale=[0.5, 0.25],
        pooled_height=2,
        pooled_width=1,
        sample_num=3,
        pool_mode="max",
        aligned=0,
    )
    g.gives(y, formulas.pyramid_align(maps, rois, [0.5, 0.25], 3, 1.25, (2, 1), 3, 0, np.max))


NPU_ROI = {"spatial_scale": 0.5, "pooled_height": 3, "pooled_width": 2}


@pytest.mark.parametrize("mode", [0, 2])
def test_npu_roi_align(g, mode):
    x, rois = g.floats(2, 3, 8, 9), g.rois(2, g.corners(4))
    y = g.NPURoiAlign(g.input(x), g.free(rois, 0), domain="npu", roi_end_mode=mode, **NPU_ROI)
    g.gives(y, formulas.roi_align(x, rois, (3, 2), 0.5, 2, mode // 2))


def test_group_norm_relu(g):
    x, gamma, beta = g.floats(2, 6, 3, 4), g.floats(6), g.floats(6)
    rows = x.reshape(2, 3, -1)
    rows = (rows - rows.mean(2, keepdims=True)) / np.sqrt(rows.var(2, keepdims=True) + 0.25)
    y = g.GroupNormRelu(g.free(x, 0), gamma, beta, num_groups=3, eps=0.25)
    g.gives(y, np.maximum(rows.reshape(x.shape) * gamma[:, None, None] + beta[:, None, None], 0))


def test_batch_matmul(g):
    a, b = g.floats(2, 3, 4), g.floats(2, 4, 5)
    g.gives(g.BatchMatMul(g.input(a), g.input(b)), a @ b)


LIMITS = {
    "score_threshold": 0.0,
    "iou_threshold": 0.5,
    "max_size_per_class": 1,
    "max_total_size": 1,
}


@pytest.mark.parametrize(
    ("op", "count", "attributes", "complaint"),
    [
        ("DeformableConv2D", 3, {"strides": [1, 1], "pads": [0] * 4}, "four pads.*OpenVINO"),
        ("DeformableConv2D", 3, {"strides": 1, "pads": 0, "modulated": 0}, "modulated is 0"),
        ("DeformableConv2D", 3, {"strides": 1}, "strides and pads are required"),
        ("NPUDeformableConv2d", 3, NPU_WINDOW | {"modulated": 0}, "modulated is 0"),
        ("BatchMultiClassNMS", 3, LIMITS, "third input"),
        ("NPURoiAlign", 2, NPU_ROI, "roi_end_mode is 1.*export"),
        ("AdaptiveAvgPool2d", 1, {}, "output_size is missing"),
        ("AdaptiveMaxPool2d", 1, {"output_size": [0, 2]}, "a size"),
    ],
)
def test_refusals(g, op, count, attributes, complaint):
    g.refuses(getattr(g, op)(*[g.input(g.floats(1, 3, 1, 1))] * count, **attributes), complaint)
