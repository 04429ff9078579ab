"""Pad, Resize, ConvTranspose and global pools, beyond ONNX's own cases."""

import helpers
import numpy as np
import pytest
from graphs import Graph

import lonnx

f32 = np.float32


@pytest.mark.parametrize("mode", ["constant", "reflect", "edge", "wrap"])
def test_pad_crops_and_then_fills(mode):
    g = Graph(19)
    x = g.floats(3, 5, 4)
    y = g.Pad(g.input(x), [9, -1, 2, 7], None, [-1, 1], mode=mode)
    model = helpers.make_model(g.nodes, g.inputs, [y], g.constants, 19)
    expected = np.pad(x[:, 1:], [(0, 0), (0, 7), (9, 2)], mode)
    helpers.assert_same(helpers.run_lonnx(model, g.feed), [expected])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "coordinates",
    ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric"],
)
def test_resize_to_sizes(mode, coordinates):
    g = Graph(19)
    x = g.input(g.floats(2, 3, 7, 10), ["n", 3, "h", "w"])
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    g.kernels(g.Resize(x, None, None, [2, 3, 16, 7], **attributes))


@pytest.mark.parametrize("rounding", ["round_prefer_floor", "round_prefer_ceil", "floor", "ceil"])
def test_nearest_by_fractional_scales(rounding):
    g = Graph(13)
    x = g.input(g.integers(np.uint8, 1, 2, 10, 9))
    g.kernels(g.Resize(x, None, f32([1, 1, 0.7, 2.5]), nearest_mode=rounding))


@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_in_opset_10(mode):
    g = Graph(10)
    g.kernels(g.Resize(g.input(g.floats(1, 2, 10, 9)), f32([1, 1, 0.6, 1.5]), mode=mode))


@pytest.mark.parametrize(
    "attributes",
    [
        {"strides": [2, 3], "pads": [1, 0, 2, 1], "output_padding": [1, 2]},
        {"group": 2, "dilations": [2, 1]},
        {"strides": [2, 2], "auto_pad": "SAME_UPPER"},
        {"strides": [2, 2], "auto_pad": "SAME_LOWER"},
        {"strides": [2, 2], "output_shape": [10, 11]},
    ],
)
def test_conv_transpose_multiplies_on_a_vector_kernel(attributes):
    g = Graph()
    x = g.input(g.floats(2, 4, 5, 6), ["n", 4, "h", "w"])
    bias = g.floats(3 * attributes.get("group", 1))
    assert "conv.gemm" in g.kernels(g.ConvTranspose(x, g.floats(4, 3, 3, 3), bias, **attributes))


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 3, 4, 5), (1, 2, 3, 4, 5), (1, 2, 2, 2, 2, 2)])
def test_global_max_pool_at_any_rank(rng, shape):
    x = rng.standard_normal(shape, f32)
    model = helpers.make_model(
        [helpers.node("GlobalMaxPool", ["x"], ["y"])], {"x": (f32, None)}, ["y"]
    )
    expected = x.max(axis=tuple(range(2, x.ndim)), keepdims=True)
    helpers.assert_same(helpers.run_lonnx(model, {"x": x}), [expected])


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda g, x: g.Pad(x, [0, 1]), "pads has 2 entries, but needs 6"),
        (lambda g, x: g.Pad(x, [0, 0, -9, 0, 0, 0]), "removes more"),
        (lambda g, x: g.Resize(x), "either scales or sizes"),
        (lambda g, x: g.Resize(x, None, f32([1, 1, -2])), "must be positive"),
        (lambda g, x: g.Conv(x, g.floats(1, 2, 1), strides=[0]), "strides has the entry 0"),
        (lambda g, x: g.Conv(x, g.floats(1, 2, 1), g.floats(3)), "bias"),
        (lambda g, x: g.ConvTranspose(x, g.floats(2, 1, 1), pads=[3, 3]), "output's shape"),
    ],
)
def test_refusals(build, complaint):
    g = Graph()
    y = build(g, g.input(g.floats(1, 2, 4)))
    with pytest.raises(lonnx.Error, match=complaint):
        helpers.open_lonnx(helpers.make_model(g.nodes, g.inputs, [y], g.constants))
