"""Layers that absorb the transposes beside them."""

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
        (7, lambda g, x: g.AveragePool(x, kernel_shape=[7, 7])),
    ],
)
def test_heavy_layers_and_small_images_keep_their_transposes(side, layer):
    g = Graph()
    assert g.steps(layer(g, image(g, 20, side))).startswith("transpose")
