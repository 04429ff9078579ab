"""Normalizations, pools, sampling and the parts of detectors."""

import helpers
import numpy as np
import pytest
from graphs import Graph
from onnx.reference import ReferenceEvaluator
from single import Fixed, build, check, floats, run

import lonnx


def test_normalizations():
    x, scale, bias = floats(2, 6, 3, 5), Fixed(floats(6)), Fixed(floats(6))
    check("InstanceNormalization", x, scale, bias)
    check("GroupNormalization", x, scale, bias, num_groups=3)
    check("MeanVarianceNormalization", x, axes=[1, 3])
    check("LpNormalization", x * (x > 0), axis=2, p=1)
    check("LRN", x, size=3, alpha=0.5, beta=0.6)


def test_group_normalization_by_group():
    x, scale, bias = floats(2, 6, 5), floats(3), floats(3)
    expected = run("GroupNormalization", x, scale.repeat(2), bias.repeat(2), num_groups=3)
    helpers.assert_same(run("GroupNormalization", x, scale, bias, num_groups=3, opset=18), expected)


@pytest.mark.parametrize("divides", [False, True])
def test_spelled_out_rms_normalization_is_fused(divides):
    g = Graph()
    x = g.input(g.floats(2, 3, 40))
    root = g.Sqrt(g.Add(g.ReduceMean(g.Pow(x, 2.0), axes=[-1]), 1e-5))
    y = g.Div(x, root) if divides else g.Mul(x, g.Div(1.0, root))
    assert g.kernels(g.Mul(g.floats(40), y)) == ["norm.vector"]


@pytest.mark.parametrize("p", [1, 2, 3])
def test_lp_pools(p):
    x = floats(2, 3, 6, 7)
    check("GlobalLpPool", x, p=p)
    check("LpPool", x, p=p, kernel_shape=[3, 2], strides=[2, 2], pads=[1, 0, 0, 0], ceil_mode=1)


@pytest.mark.parametrize("align_corners", [0, 1])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_grid_sample(mode, padding_mode, align_corners):
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    check("GridSample", floats(2, 3, 4, 5), floats(2, 6, 7, 2) * 2, **options)


def test_grid_sample_survives_any_coordinate():
    grid = np.float32([np.nan, np.inf, -np.inf, 1e30]).repeat(2).reshape(1, 1, 4, 2)
    assert not run("GridSample", floats(1, 1, 3, 3), grid)[0].any()


BOXES = np.float32([[0, 0, 9, 7], [2.3, 1.6, 4.2, 9.9], [-6, -5, 30, 40], [5, 5, 5, 5]])


@pytest.mark.parametrize("opset", [10, 16])
@pytest.mark.parametrize("sampling_ratio", [0, 2])
@pytest.mark.parametrize("mode", ["avg", "max"])
def test_roi_align(mode, sampling_ratio, opset):
    options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.7, "opset": opset}
    inputs = floats(2, 3, 6, 8), BOXES, np.int64([0, 1, 1, 0])
    check("RoiAlign", *inputs, mode=mode, sampling_ratio=sampling_ratio, **options)


def test_max_roi_pool():
    x, rois = floats(2, 3, 6, 8), np.column_stack([np.float32([0, 1, 1, 0]), BOXES])
    check("MaxRoiPool", x, rois, pooled_shape=[2, 3], spatial_scale=0.7)
    with pytest.raises(lonnx.Error, match="names image 1"):
        run("MaxRoiPool", x[:1], rois, pooled_shape=[2, 3])


def test_deform_conv():
    inputs = floats(2, 4, 5, 6), Fixed(floats(6, 2, 2, 3)), floats(2, 24, 3, 3), Fixed(floats(6))
    options = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    model, feeds = build(
        "DeformConv", *inputs, floats(2, 12, 3, 3), group=2, offset_group=2, free=4, **options
    )
    expected = ReferenceEvaluator(model).run(None, feeds)
    helpers.assert_same(helpers.run_lonnx(model, feeds), expected, atol=1e-5)


@pytest.mark.parametrize("center_point_box", [0, 1])
@pytest.mark.parametrize("most", [0, 4, 2**62])
def test_non_max_suppression(most, center_point_box):
    limits = np.int64([most]), np.float32([0.2]), np.float32([-0.5])
    inputs = np.abs(floats(2, 30, 4)), floats(2, 3, 30).round(1), *limits
    check("NonMaxSuppression", *inputs, center_point_box=center_point_box)
