"""Pad, Resize, ConvTranspose and pools, beyond ONNX's own cases."""

import math
from fractions import Fraction

import helpers
import numpy as np
import pytest
from graphs import Graph
from onnx.reference import ReferenceEvaluator
from single import Fixed, build, check, floats, integers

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


HALF = Fraction(1, 2)
COORDINATES = {
    "half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF,
    "half_pixel_symmetric": lambda i, n, m: (i + HALF) * n / m - HALF,
    "pytorch_half_pixel": lambda i, n, m: (i + HALF) * n / m - HALF if m > 1 else 0,
    "tf_half_pixel_for_nn": lambda i, n, m: (i + HALF) * n / m,
    "asymmetric": lambda i, n, m: Fraction(i * n, m),
    "align_corners": lambda i, n, m: Fraction(i * (n - 1), max(m - 1, 1)),
    "tf_crop_and_resize": lambda i, n, m: (
        (n - 1) * (HALF / 2 + (HALF * i / (m - 1) if m > 1 else HALF / 2))
    ),
}
ROUNDINGS = {
    "round_prefer_floor": lambda at: math.ceil(at - HALF),
    "round_prefer_ceil": lambda at: math.floor(at + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}


@pytest.mark.parametrize("rounding", ROUNDINGS)
@pytest.mark.parametrize("coordinates", COORDINATES)
def test_nearest_to_sizes_follows_exact_fractions(coordinates, rounding):
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    model, _ = build(
        "Resize", f32([0]), Fixed(f32([0.25, 0.75])), None, np.int64([1]), free=1, **attributes
    )
    session = helpers.open_lonnx(model)
    for n in (1, 7, 10, 20, 28, 40):
        for m in (1, 2, 6, 8, 12, 19, 26, 39):
            (y,) = session.run(None, {"x0": np.arange(n, dtype=f32), "x3": np.int64([m])})
            exact = [ROUNDINGS[rounding](COORDINATES[coordinates](i, n, m)) for i in range(m)]
            assert y.tolist() == np.clip(exact, 0, n - 1).tolist(), (n, m)


@pytest.mark.parametrize("scale", [0.3, 0.6, 0.7, 1.1, 1.2, 4 / 3, 1.5, 3])
def test_nearest_by_a_rounded_scale(scale):
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    check("Resize", floats(1, 1, 30, 23), None, Fixed(f32([1, 1, scale, scale])), **attributes)


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("coordinates", ["align_corners", "tf_crop_and_resize"])
def test_corners_stay_when_scales_give_a_fractional_length(mode, coordinates):
    roi, scales = f32([0, 0, 0.125, -0.25, 1, 1, 1.125, 0.75]), f32([1, 1, 0.5, 1.5])
    attributes = {"mode": mode, "coordinate_transformation_mode": coordinates}
    model, feeds = build("Resize", floats(1, 2, 7, 9), roi, scales, **attributes)
    expected = ReferenceEvaluator(model).run(None, feeds)
    helpers.assert_same(helpers.run_lonnx(model, feeds), expected, atol=1e-5)


def test_a_kept_aspect_rounds_an_exact_half_up():
    model, feeds = build(
        "Resize",
        floats(14, 21),
        None,
        None,
        np.int64([9, 99]),
        keep_aspect_ratio_policy="not_larger",
    )
    assert helpers.run_lonnx(model, feeds)[0].shape == (9, 14)


@pytest.mark.parametrize("opset", [13, 19])
@pytest.mark.parametrize("ceil_mode", [0, 1])
@pytest.mark.parametrize(
    "window",
    [
        {"kernel_shape": [3, 2], "strides": [2, 2]},
        {"kernel_shape": [5, 4], "strides": [3, 2], "pads": [1, 0, 0, 1]},
        {"kernel_shape": [4, 2], "strides": [2, 1]},
        {"kernel_shape": [4, 4], "strides": [3, 3], "auto_pad": "VALID"},
    ],
)
def test_a_pool_that_is_larger_than_its_input(opset, ceil_mode, window):
    x, options = floats(2, 3, 2, 3), {"opset": opset, "ceil_mode": ceil_mode, **window}
    check("MaxPool", x, outputs=2, **options)
    check("MaxPool", integers(np.uint8, *x.shape), **options)
    check("AveragePool", x, **options)
    check("AveragePool", x, count_include_pad=1, **options)
    if opset > 13:
        check("LpPool", x, dilations=[1, 1], **options)
        check("MaxPool", floats(2, 3, 6, 3), dilations=[2, 1], **options)


@pytest.mark.parametrize("shape", [(2, 3, 5, 7), (1, 2, 4, 5)])
def test_unpooling_puts_each_maximum_back(shape):
    g = Graph()
    x, window = g.input(g.floats(*shape), [None] * 4), {"kernel_shape": [2, 2], "strides": [2, 2]}
    g.kernels(g.MaxUnpool(*g.MaxPool(x, outputs=2, **window), g.Shape(x), **window))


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
    assert "conv.planar" in g.kernels(g.ConvTranspose(x, g.floats(4, 3, 3, 3), bias, **attributes))


@pytest.mark.parametrize("shape", [(2, 3, 4), (2, 3, 4, 5), (1, 2, 3, 4, 5), (1, 2, 2, 2, 2, 2)])
def test_global_max_pool_at_any_rank(rng, shape):
    x = rng.standard_normal(shape, f32)
    model = helpers.make_model(
        [helpers.node("GlobalMaxPool", ["x"], ["y"])], {"x": (f32, None)}, ["y"]
    )
    expected = x.max(axis=tuple(range(2, x.ndim)), keepdims=True)
    helpers.assert_same(helpers.run_lonnx(model, {"x": x}), [expected])


@pytest.mark.parametrize(
    ("apply", "complaint"),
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
def test_refusals(apply, complaint):
    g = Graph()
    y = apply(g, g.input(g.floats(1, 2, 4)))
    with pytest.raises(lonnx.Error, match=complaint):
        helpers.open_lonnx(helpers.make_model(g.nodes, g.inputs, [y], g.constants))
