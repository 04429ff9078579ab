"""Layers in a row run through the cache together, and give the bytes that they give alone.

The inner results here are larger than half of any second-level cache, for each of three threads."""

import helpers
import numpy as np
import pytest
from graphs import Graph

import lonnx

f32 = np.float32
INNER_BYTES = 3.3e6


class Chain(Graph):
    """Builds float or quantized layers. An inner result that is an output too ends its chain."""

    def __init__(self, quantized):
        super().__init__()
        self.quantized, self.channels, self.inner = quantized, {}, []

    def made(self, y, channels):
        if self.quantized:
            y = self.qdq(y, f32(0.04), np.uint8(self.rng.integers(100, 130)))
        self.channels[y] = channels
        return y

    def image(self, channels, width, widest, batch=1):
        """Its height is such that a result with the widest channels has INNER_BYTES."""
        height = int(INNER_BYTES / (batch * width * widest * (1 if self.quantized else 4))) | 1
        x = self.input(self.floats(batch, channels, height, width), ["n", channels, "h", "w"])
        return self.made(x, channels)

    def weights(self, depth, *shape):
        w = self.floats(*shape) / f32(depth**0.5)
        if not self.quantized:
            return w
        return self.DequantizeLinear(np.round(w * 32).astype(np.int8), f32(1 / 32))

    def conv(self, x, filters, size=1, group=1, **window):
        depth = self.channels[x] // group
        w = self.weights(depth * size * size, filters, depth, size, size)
        y = self.Conv(x, w, group=group, **{"pads": [size // 2] * 4, **window})
        self.inner.append(self.made(self.Clip(y, -1.5, 3.0), filters))
        return self.inner[-1]

    def depthwise(self, x, size, **window):
        return self.conv(x, self.channels[x], size, self.channels[x], **window)

    def matmul(self, x, columns):
        y = self.MatMul(x, self.weights(self.channels[x], self.channels[x], columns))
        self.inner.append(self.made(self.Relu(y), columns))
        return self.inner[-1]

    def model(self, *outputs):
        return helpers.make_model(self.nodes, self.inputs, outputs, self.constants, self.opset)


def inverted_residual(g):
    x = g.conv(g.image(5, 61, 67), 5, 3)
    y = g.conv(g.depthwise(g.conv(x, 67), 3), 5)
    del g.inner[0], g.inner[-1]
    return g.made(g.Add(x, y), 5)


def strided_in_a_batch(g):
    x = g.conv(g.image(8, 37, 80, batch=2), 80)
    return g.conv(g.depthwise(x, 5, strides=[2, 2], pads=[1, 1, 2, 2]), 12)


def stem_and_two_depthwise(g):
    x = g.conv(g.image(3, 270, 9), 36, 3, strides=[2, 2])
    return g.conv(g.depthwise(g.conv(g.depthwise(x, 3), 40), 3, strides=[2, 1]), 9)


def dilated_with_lines_of_padding(g):
    x = g.conv(g.image(4, 90, 48), 48)
    return g.conv(g.depthwise(x, 3, dilations=[3, 2], pads=[40, 0, 50, 3]), 9)


def stride_beyond_the_window(g):
    return g.depthwise(g.conv(g.image(4, 50, 64), 64), 2, strides=[3, 3])


def strided_pointwise_ends_it(g):
    return g.conv(g.depthwise(g.conv(g.image(4, 64, 72), 72), 3), 16, strides=[2, 2])


def into_a_concat(g):
    x = g.conv(g.image(3, 70, 96), 16)
    y = g.conv(g.depthwise(g.conv(x, 96), 3), 16)
    del g.inner[0], g.inner[-1]
    return g.conv(g.made(g.Concat(x, y, axis=1), 32), 9)


def feed_forward(g):
    rows = int(INNER_BYTES / (3 * 210 * (1 if g.quantized else 4)))
    x = g.made(g.input(g.floats(3, rows, 10), ["n", "rows", 10]), 10)
    return g.matmul(g.matmul(x, 210), 10)


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize(
    "build",
    [
        inverted_residual,
        strided_in_a_batch,
        stem_and_two_depthwise,
        dilated_with_lines_of_padding,
        stride_beyond_the_window,
        strided_pointwise_ends_it,
        into_a_concat,
        feed_forward,
    ],
)
def test_a_chain_gives_the_bytes_of_its_layers(build, quantized):
    g = Chain(quantized)
    y = build(g)
    apart = helpers.open_lonnx(g.model(y, *(x for x in g.inner if x != y)))
    small = {name: x[:1, :9] if x.ndim == 3 else x[:1, :, :9] for name, x in g.feed.items()}
    feeds = [g.feed, small]
    expected = [apart.run(None, feed)[0] for feed in feeds]
    assert np.unique(expected[1]).size > 9
    for threads in (1, 2, 3):
        session = helpers.open_lonnx(g.model(y), threads=threads)
        for feed, wanted in zip(feeds, expected, strict=True):
            assert np.array_equal(session.run(None, feed)[0], wanted), f"{threads} threads"


@pytest.mark.parametrize("quantized", [False, True])
def test_inner_results_are_never_stored_whole(quantized):
    g = Chain(quantized)
    x = g.made(g.input(g.floats(1, 2, 400, 100 if quantized else 25)), 2)
    y = g.conv(g.depthwise(g.conv(x, 320), 3, strides=[2, 2]), 9)
    options = lonnx.SessionOptions(intra_op_num_threads=1, memory_limit=10e6)
    lonnx.InferenceSession(g.model(y).SerializeToString(), options).run(None, g.feed)
    apart = lonnx.InferenceSession(g.model(y, g.inner[0]).SerializeToString(), options)
    with pytest.raises(lonnx.Error, match="memory limit"):
        apart.run(None, g.feed)
