"""Transposed convolutions, whose conv sums the taps that overlap."""

import helpers
import numpy as np
import pytest
from graphs import Graph


@pytest.mark.parametrize("free", [False, True])
@pytest.mark.parametrize("group", [1, 3])
@pytest.mark.parametrize(
    ("kernel", "attributes"),
    [
        ([4, 4], {"strides": [2, 2], "pads": [1] * 4}),
        ([4, 3], {"strides": [2, 2], "pads": [3, 0, 0, 1], "output_padding": [1, 1]}),
        ([6, 2], {"strides": [2, 1], "pads": [7, 0, 5, 2], "dilations": [1, 3]}),
        ([3, 2], {"auto_pad": "SAME_LOWER"}),
        ([16], {"strides": [4], "pads": [6, 9]}),
        ([2, 4, 3], {"strides": [1, 2, 3]}),
    ],
)
def test_overlapping_taps(kernel, attributes, group, free):
    g = Graph()
    sizes = [9, 13, 17][-len(kernel) :]
    x = g.input(g.floats(2, 6, *sizes), ["n", 6, *"dhw"[: len(sizes)]] if free else None)
    weights = g.floats(6, 9 // group, *kernel) / 8
    steps = g.steps(g.ConvTranspose(x, weights, g.floats(9), group=group, **attributes))
    assert "conv" in steps
    assert "add" not in steps


def test_a_stride_of_1_leaves_a_plain_convolution():
    g = Graph()
    y = g.ConvTranspose(g.input(g.floats(1, 3, 20, 20)), g.floats(3, 4, 3, 3), pads=[1] * 4)
    assert g.steps(g.Relu(y)) == "conv"


def test_an_infinite_weight_reaches_only_its_own_pixels():
    g = Graph()
    weights = np.float32([[[np.inf, 1, 1, 1]]])
    y = g.ConvTranspose(g.input(np.ones((1, 1, 40), np.float32)), weights, strides=[2])
    (result,) = helpers.run_lonnx(helpers.make_model(g.nodes, g.inputs, [y], g.constants), g.feed)
    assert result[0, 0, -3:].tolist() == [2, 1, 1]
