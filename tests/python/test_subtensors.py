"""The parts of a Concat, a Split or a Slice lie in the memory of the whole."""

import helpers
import numpy as np
import pytest
from graphs import Graph

f32 = np.float32


class Images(Graph):
    """Builds float or quantized layers, and knows each value's channels."""

    def __init__(self, quantized=False):
        super().__init__()
        self.quantized, self.channels = quantized, {}

    def made(self, y, channels):
        if self.quantized:
            y = self.qdq(y, f32(self.rng.choice([0.05, 0.08])), np.uint8(120))
        self.channels[y] = channels
        return y

    def image(self, channels, *sizes, batch=1):
        x = self.input(self.floats(batch, channels, *sizes), ["n", channels, "h", "w"])
        return self.made(x, channels)

    def conv(self, x, filters, size=1, group=1, stride=1):
        shape = (filters, self.channels[x] // group, size, size)
        w = self.floats(*shape) / f32(np.prod(shape[1:]) ** 0.5)
        if self.quantized:
            w = self.DequantizeLinear(np.round(w * 32).astype(np.int8), f32(1 / 32))
        y = self.Conv(x, w, group=group, pads=[size // 2] * 4, strides=[stride] * 2)
        return self.made(y, filters)

    def silu(self, x):
        return self.made(self.Mul(x, self.Sigmoid(x)), self.channels[x])

    def add(self, a, b):
        return self.made(self.Add(a, b), self.channels[a])

    def pool(self, x):
        y = self.MaxPool(x, kernel_shape=[3, 3], pads=[1] * 4)
        return self.made(y, self.channels[x])

    def split(self, x, *sizes):
        parts = self.Split(x, list(sizes), axis=1, outputs=len(sizes))
        return [self.made(part, size) for part, size in zip(parts, sizes, strict=True)]

    def slice(self, x, start, end):
        return self.made(self.Slice(x, [start], [end], [1]), end - start)

    def concat(self, *parts):
        return self.made(self.Concat(*parts, axis=1), sum(self.channels[x] for x in parts))

    def copies(self, *outputs):
        kernels = self.kernels(*outputs)
        return [k for k in kernels if k in ("concat.copy", "split.copy", "slice.copy")]


def c2f(g, x, by_slices=False):
    y = g.silu(g.conv(x, 40))
    parts = [g.slice(y, 0, 20), g.slice(y, 20, 40)] if by_slices else g.split(y, 20, 20)
    for _ in range(2):
        parts.append(g.add(parts[-1], g.silu(g.conv(g.conv(parts[-1], 9, 3), 20, 3))))
    return g.concat(*parts)


def sppf(g, x):
    parts = [g.conv(x, 17)]
    for _ in range(3):
        parts.append(g.pool(parts[-1]))
    return g.concat(*parts)


def u_net(g, x):
    skip = g.conv(x, 32, 3)
    up = g.Resize(g.conv(skip, 24, 3, stride=2), None, f32([1, 1, 2, 2]))
    return g.concat(g.made(up, 24), skip)


def dense_net(g, x):
    parts = [g.conv(x, 64)]
    for _ in range(3):
        y = g.concat(*parts) if len(parts) > 1 else parts[0]
        channels = g.channels[y]
        y = g.Relu(g.BatchNormalization(y, *np.abs(g.floats(4, channels)) + 1))
        parts.append(g.conv(g.made(y, channels), 16, 3))
    return g.concat(*parts)


def inception(g, x):
    return g.concat(g.conv(x, 16), g.conv(g.conv(x, 18), 18, 3, 18), g.conv(x, 36, 3, 2))


@pytest.mark.parametrize(
    "block", [c2f, lambda g, x: c2f(g, x, True), sppf, u_net, dense_net, inception]
)
def test_blocks_copy_nothing(block):
    g = Images()
    assert not g.copies(g.conv(block(g, g.image(8, 14, 18, batch=2)), 5))


def test_parts_on_an_outer_axis_need_no_stride():
    g = Graph()
    x = g.Cos(g.input(g.floats(1, 6, 5), [1, 6, "n"]))
    a, b = g.Split(x, [2, 4], axis=1, outputs=2)
    kernels = g.kernels(g.Concat(g.Softmax(b), g.CumSum(a, np.int64(2)), axis=1))
    assert {"split.view", "concat.view"} <= set(kernels)


def test_a_detection_head_copies_only_for_a_batch():
    g = Images()
    x = g.input(g.floats(1, 8, 4, 6), ["n", 8, 4, 6])
    g.channels[x] = 8
    levels = [g.Reshape(g.conv(x, 20, 3, stride=stride), [0, 20, -1]) for stride in (1, 2)]
    boxes, scores = g.Split(g.Concat(*levels, axis=2), [8, 12], axis=1, outputs=2)
    near, far = (g.Softmax(g.Slice(boxes, [i], [i + 4], [1])) for i in (0, 4))
    y = g.Concat(g.Sub(far, near), g.Sigmoid(scores), axis=1)
    assert not g.copies(y)
    model = helpers.make_model(g.nodes, g.inputs, [y], g.constants, 17)
    session = helpers.open_lonnx(model)
    for batch in (1, 3, 1, 2):
        feed = {x: g.floats(batch, 8, 4, 6)}
        helpers.assert_same(session.run(None, feed), helpers.run_lonnx(model, feed, reference=True))


@pytest.mark.parametrize("rows", [4, 5, 37])
def test_a_transpose_writes_into_a_concat(rows):
    g = Graph()
    x = g.input(g.floats(rows, 37))
    y = g.Concat(g.Transpose(x), g.Transpose(g.Neg(x)), axis=1)
    assert ("concat.view" in g.kernels(y)) == (rows > 4)


@pytest.mark.parametrize("width", [19, 64, 300])
def test_elementwise_steps_take_strides(width):
    g = Graph()
    a, b = g.Split(g.input(g.floats(3, 90, 2 * width)), [width] * 2, axis=2, outputs=2)
    parts = g.Sub(a, b), g.Mul(a, g.floats(width)), g.Div(g.floats(90, 1), b), g.Tanh(b)
    y = g.Concat(*parts, g.PRelu(a, g.floats(width)), axis=2)
    assert ({"split.view", "concat.view"} <= set(g.kernels(y))) == (width >= 64)


def test_patches_need_no_transpose():
    g = Graph()
    patches = g.Conv(g.input(g.floats(2, 3, 8, 12)), g.floats(20, 3, 4, 4), strides=[4, 4])
    assert g.steps(g.Transpose(g.Reshape(patches, [0, 20, -1]), perm=[0, 2, 1])) == "transpose conv"


def test_a_part_is_copied_for_a_reader_without_strides():
    g = Graph()
    x = g.input(g.floats(3, 8))
    a, b = g.Cos(x), g.Sin(x)
    assert "concat.copy" in g.kernels(g.Concat(a, b, b, axis=1), g.Softmax(a))


def test_a_part_is_not_overwritten():
    g = Graph()
    a, b = g.Split(g.Cos(g.input(g.floats(4, 8))), [2, 2], axis=0, outputs=2)
    assert "split.view" in g.kernels(g.Cos(g.Sin(g.Reshape(b, [16]))), g.Exp(g.Neg(a)))


def test_parts_that_do_not_fit_are_refused_by_the_concat():
    g = Graph()
    a, b = (g.input(g.floats(2, 8), [name, 8]) for name in "ab")
    y = g.Concat(g.Cos(a), g.Sin(b), axis=1)
    session = helpers.open_lonnx(helpers.make_model(g.nodes, g.inputs, [y]))
    for rows in ((1, 5000), (5000, 1), (0, 3)):
        with pytest.raises(Exception, match=r"Concat.*cannot be joined"):
            session.run(None, {a: g.floats(rows[0], 8), b: g.floats(rows[1], 8)})
        expected = np.concatenate([np.cos(g.feed[a]), np.sin(g.feed[b])], axis=1)
        helpers.assert_same(session.run(None, g.feed), [expected])


def random_block(g, rng):
    values = [g.conv(g.image(8, 5, 7), 48)]
    for _ in range(12):
        x = values[-1 - rng.integers(min(len(values), 4))]
        channels = g.channels[x]
        cut = int(rng.integers(1, channels)) if channels > 1 else 0
        kind = rng.integers(8)
        if kind == 0 and cut:
            values += g.split(x, cut, channels - cut)
        elif kind == 1 and cut:
            values.append(g.slice(x, cut // 2, channels - cut // 3))
        elif kind in (2, 3) and channels < 150:
            values.append(g.concat(*values[-rng.integers(2, 5) :][:: rng.choice([1, 1, -1])]))
        elif kind == 4:
            y = g.conv(x, channels, int(rng.choice([1, 3])), int(rng.choice([1, channels])))
            values.append(g.add(x, g.silu(y) if rng.integers(2) else y))
        elif kind == 5:
            values.append(rng.choice([g.pool, g.silu])(x))
        else:
            values.append(g.conv(x, int(rng.choice([16, 19, 32, 64])), int(rng.choice([1, 3]))))
    return values


@pytest.mark.parametrize("quantized", [False, True])
@pytest.mark.parametrize("seed", range(6))
def test_random_blocks_give_the_bytes_of_dense_ones(seed, quantized):
    """With each value read by an operator that takes no stride, all parts are copied."""
    g = Images(quantized)
    values = random_block(g, np.random.default_rng(seed))
    ends = [g.conv(x, 3) for x in values]
    dense = [g.ArgMax(x, axis=1) for x in values]
    sessions = [
        helpers.open_lonnx(
            helpers.make_model(g.nodes, g.inputs, outputs, g.constants, 17), threads=2
        )
        for outputs in (ends, ends + dense)
    ]
    for shape in ((1, 8, 5, 7), (2, 8, 17, 20), (1, 8, 1, 1), (0, 8, 3, 3), (1, 8, 5, 7)):
        feed = {"x0": g.floats(*shape)}
        shared, copied = (session.run(None, feed) for session in sessions)
        helpers.assert_same(shared, copied[: len(ends)], rtol=0, atol=0)
