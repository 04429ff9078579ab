"""Layers that absorb the transposes beside them."""

import helpers
import numpy as np
import pytest
from graphs import Graph

PADS = {"pads": [1] * 4}


def image(g, channels, side=24, free=False):
    dims = ["n", channels, "h", "w"] if free else None
    return g.input(g.floats(2, channels, side, side + 3), dims)


def conv(g, x, filters, depth, **attributes):
    weights = g.floats(filters, depth, 3, 3) / (3 * depth)
    return g.Conv(x, weights, g.floats(filters), **PADS, **attributes)


def enlarge(g, x, channels, filters, group=1):
    weights, bias = g.floats(channels, filters // group, 4, 4) / 8, g.floats(filters)
    return g.ConvTranspose(x, weights, bias, strides=[2, 2], group=group, **PADS)


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize(
    ("layer", "steps"),
    [
        (lambda g, x: g.MaxPool(x, kernel_shape=[3, 3], **PADS), "pool"),
        (lambda g, x: g.Tanh(g.AveragePool(x, kernel_shape=[3, 2])), "pool tanh"),
        (lambda g, x: g.Relu(conv(g, x, 3, 20)), "conv"),
        (lambda g, x: g.PRelu(conv(g, x, 3, 20), g.floats(3, 1, 1)), "conv"),
        (lambda g, x: conv(g, x, 20, 1, group=20), "conv"),
        (lambda g, x: conv(g, x, 40, 1, group=20), "conv"),
        (lambda g, x: g.Add(conv(g, x, 20, 4, group=5), x), "conv add"),
        (lambda g, x: conv(g, x, 30, 20, dilations=[1, 2]), "conv"),
        (lambda g, x: enlarge(g, x, 20, 3), "conv col2im"),
        (lambda g, x: g.Sigmoid(enlarge(g, x, 20, 20, 20)), "conv col2im sigmoid"),
    ],
)
def test_a_light_layer_needs_no_transpose(layer, steps, free):
    g = Graph()
    assert g.steps(layer(g, image(g, 20, free=free))) == steps


@pytest.mark.parametrize("kernel", [[24, 27], [8, 9], [1, 27]])
def test_an_average_over_large_tiles_is_a_mean(kernel):
    g = Graph()
    assert g.steps(g.AveragePool(image(g, 20), kernel_shape=kernel, strides=kernel)) == "reduce"


def test_float16_needs_no_transpose():
    g = Graph()
    y = g.MaxPool(g.input(g.floats(1, 20, 24, 27).astype(np.float16)), kernel_shape=[3, 3])
    assert g.steps(y) == "cast pool cast"


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_max_pool_of_few_bytes_runs_along_the_width(dtype):
    g = Graph()
    x = g.input((g.floats(1, 3, 24, 27) * 30).astype(np.int64).astype(dtype))
    y = g.MaxPool(x, kernel_shape=[3, 3], **PADS)
    assert "transpose" not in g.steps(y)


def test_a_max_pool_of_int8_has_a_kernel():
    g = Graph()
    x = g.input((g.floats(1, 20, 9, 9) * 30).astype(np.int64).astype(np.int8))
    assert "pool.vector" in g.kernels(g.MaxPool(x, kernel_shape=[3, 3], **PADS))


def test_the_first_of_equal_zeros_is_the_maximum():
    g = Graph()
    x = g.input(np.tile(np.float32([[-1, -0.0], [0, -1]]), (1, 1, 20, 20)))
    y = g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2])
    (result,) = helpers.run_lonnx(helpers.make_model(g.nodes, g.inputs, [y], g.constants), g.feed)
    assert np.signbit(result).all()


def test_indices_need_no_transpose():
    g = Graph()
    results = g.MaxPool(image(g, 20, 26), kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    assert g.steps(*results) == "pool pool"


def test_narrow_layers_take_the_transposes_at_the_ends_of_a_network():
    g = Graph()
    y = conv(g, conv(g, conv(g, image(g, 3), 8, 3), 20, 8), 3, 20)
    assert g.kernels(y) == ["conv.planar", "conv.gemm", "conv.planar"]


def test_a_shared_result_stays_channels_last():
    g = Graph()
    x = conv(g, image(g, 3), 4, 3)
    assert g.steps(x, conv(g, x, 2, 4)) == "conv transpose conv"


@pytest.mark.parametrize(
    ("side", "layer"),
    [
        (14, lambda g, x: conv(g, x, 20, 20)),
        (14, lambda g, x: conv(g, x, 20, 1, group=20)),
        (7, lambda g, x: g.MaxPool(x, kernel_shape=[7, 7])),
    ],
)
def test_heavy_layers_and_small_images_keep_their_transposes(side, layer):
    g = Graph()
    assert g.steps(layer(g, image(g, 20, side))).startswith("transpose")
