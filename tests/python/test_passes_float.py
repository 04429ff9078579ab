"""Layout and epilogues, in float32."""

import re

import helpers
import numpy as np
import pytest
from graphs import Graph, f32


def image(g, channels=4):
    return g.input(g.floats(2, channels, 5, 6), ["batch", channels, 5, 6])


def conv(g, x, channels=4, filters=4):
    return g.Conv(x, g.floats(filters, channels, 3, 3) / 6, g.floats(filters), pads=[1] * 4)


def batch_norm(g, x):
    return g.BatchNormalization(x, g.floats(4), g.floats(4), g.floats(4), g.floats(4) ** 2 + 1)


def shuffle(g, x, parts):
    return g.Reshape(g.Transpose(g.Reshape(x, parts), perm=[0, 2, 1, 3, 4]), [0, 6, 5, 6])


def test_a_residual_network_is_its_layers():
    g = Graph()
    x = g.MaxPool(g.Relu(batch_norm(g, conv(g, image(g)))), kernel_shape=[2, 2])
    y = batch_norm(g, conv(g, g.Clip(conv(g, x), 0.0, 6.0)))
    y = g.Flatten(g.GlobalAveragePool(g.Relu(g.Add(x, y))))
    y = g.Gemm(y, g.floats(3, 4), g.floats(3), transB=1, alpha=0.5, beta=2.0)
    assert g.steps(y) == "transpose conv pool conv conv reduce matmul"


@pytest.mark.parametrize(
    ("between", "steps"),
    [
        (lambda g, x: g.Mul(x, g.Erf(x)), "erf mul"),
        (lambda g, x: g.Add(g.Erf(x), g.floats(5, 6)), "erf add"),
        (lambda g, x: g.Where(g.Less(x, 0.0), g.floats(4, 1, 1), x), "less select"),
        (lambda g, x: g.Softmax(x, axis=1), "softmax"),
        (lambda g, x: g.Softmax(x, axis=-1), "softmax"),
        (lambda g, x: g.Concat(x, g.Neg(x), axis=2), "neg"),
        (
            lambda g, x: g.Concat(*g.Split(x, [1, 3], axis=1, outputs=2)[::-1], axis=1),
            "split concat",
        ),
        (lambda g, x: g.Slice(x, [1, -1], [4, -9], [-1, 1], [1, -1]), "slice"),
        (lambda g, x: g.Sub(x, g.ReduceMax(x, axes=[1, -1])), "reduce sub"),
        (
            lambda g, x: g.Mul(x, g.Sigmoid(conv(g, g.GlobalAveragePool(x)))),
            "reduce conv mul",
        ),
    ],
)
def test_no_transpose_stays_between_layers(between, steps):
    g = Graph()
    y = conv(g, between(g, conv(g, image(g))))
    assert g.steps(y) == f"transpose conv {steps} conv transpose"


@pytest.mark.parametrize(("axes", "last"), [([2, 3], ""), ([1], ""), ([2], " transpose")])
def test_a_reduction_that_drops_axes(axes, last):
    g = Graph()
    y = g.ReduceMean(conv(g, image(g)), axes=axes, keepdims=0)
    assert g.steps(y) == "transpose conv reduce" + last


@pytest.mark.parametrize(("parts", "transposes"), [([0, 2, 3, 5, 6], 1), ([0, 2, 9, 5, 2], 3)])
def test_only_a_true_channel_shuffle_goes_channels_last(parts, transposes):
    g = Graph()
    y = conv(g, shuffle(g, conv(g, image(g), filters=6), parts), channels=6)
    assert g.steps(y) == "transpose conv " + "transpose " * transposes + "conv transpose"


def test_reading_a_shape_keeps_no_transpose():
    g = Graph()
    y = conv(g, image(g))
    assert g.steps(conv(g, y), g.Shape(y)) == "transpose conv conv transpose"


def test_a_skip_from_the_input_shares_its_transpose():
    g = Graph()
    x = image(g)
    assert g.steps(conv(g, g.Add(conv(g, x), x))) == "transpose conv conv transpose"


def test_a_transposed_layout_does_not_spread_through_a_transformer():
    g = Graph()
    x = g.Transpose(g.input(g.floats(2, 4, 5)), perm=[0, 2, 1])
    for _ in range(2):
        x = g.Add(x, g.MatMul(x, g.floats(4, 4)))
    assert g.steps(x) == "transpose matmul matmul"


@pytest.mark.parametrize(
    ("after", "steps"),
    [
        (lambda g, y: g.Div(g.Sub(g.Mul(g.floats(3), y), g.floats(1, 3)), 8.0), ""),
        (lambda g, y: g.Mul(g.Add(y, g.floats(3)), 0.3), ""),
        (lambda g, y: g.Div(y, 3.0), " div"),
        (lambda g, y: g.Mul(g.Clip(g.Relu(y), -1.0, 2.0), 0.25), ""),
        (lambda g, y: g.Clip(y, 2.0, 1.0), ""),
        (lambda g, y: g.Add(g.Add(y, g.input(g.floats(3, 3))), g.floats(3)), ""),
        (lambda g, y: g.Add(g.Mul(y, g.input(g.floats(3))), g.input(g.floats(3))), ""),
        (lambda g, y: g.Mul(g.Relu(y), -2.0), " mul"),
        (lambda g, y: g.Add(g.Relu(y), g.floats(3)), " add"),
        (lambda g, y: g.Add(y, g.floats(3, 1)), " add"),
        (lambda g, y: g.Add(y, g.floats(1, 1, 3)), " add"),
        (lambda g, y: g.Add(y, g.input(g.floats(1, 3), ["rows", 3])), " add"),
        (lambda g, y: g.Mul(g.Add(y, g.floats(3, 3)), 2.0), " mul"),
        (lambda g, y: g.Mul(g.Add(y, g.floats(3)), f32(np.inf)), " mul"),
        (lambda g, y: g.Div(g.Add(y, g.floats(3)), 0.0), " div"),
        (lambda g, y: g.Sub(g.floats(3), y), " sub"),
        (lambda g, y: g.Clip(y, g.input(np.array(0.5, f32))), " clamp"),
        (lambda g, y: g.Add(y, y), " add"),
    ],
)
def test_what_an_epilogue_takes(after, steps):
    g = Graph()
    y = g.MatMul(g.input(g.floats(3, 4)), g.floats(4, 3))
    assert g.steps(after(g, y)) == "matmul" + steps


def test_a_second_consumer_sees_the_layer_before_its_activation():
    g = Graph()
    y = g.MatMul(g.input(g.floats(3, 4)), g.floats(4, 3))
    assert g.steps(y, g.Relu(y)) == "matmul clamp"


@pytest.mark.parametrize(
    ("pads", "options", "fuses"),
    [
        ([0, 0, 1, 0, 0, 0, 2, 3], {}, True),
        ([0, 0, 1, -1, 0, 0, 1, 1], {}, False),
        ([1, 0, 1, 1, 0, 0, 1, 1], {}, False),
        ([0, 0, 1, 1, 0, 0, 1, 1], {"mode": "reflect"}, False),
    ],
)
def test_pad_between_convolutions(pads, options, fuses):
    g = Graph()
    x = g.Conv(g.input(g.floats(1, 3, 5, 6)), g.floats(4, 3, 1, 1))
    y = g.Conv(g.Pad(x, pads, **options), g.floats(2, 4, 3, 3), pads=[1, 0, 0, 1])
    assert g.steps(y) == f"transpose conv {'' if fuses else 'pad '}conv transpose"


def test_resize_between_convolutions():
    g = Graph()
    x = g.Conv(g.input(g.floats(1, 3, 5, 6)), g.floats(4, 3, 1, 1))
    x = g.Resize(x, None, np.array([1, 1, 2, 3], np.float32), mode="linear")
    assert g.steps(g.Conv(x, g.floats(2, 4, 3, 3))) == "transpose conv resize conv transpose"


def test_a_fused_step_names_its_sources():
    g = Graph()
    x = g.Conv(g.input(g.floats(1, 3, 5, 6)), g.floats(4, 3, 1, 1))
    y = g.Conv(g.Relu(g.Mul(x, 2.0)), g.floats(2, 4, 1, 1))
    steps = helpers.open_lonnx(helpers.make_model(g.nodes, g.inputs, [y], g.constants)).get_steps()
    sources = [re.findall(r"\((\w+),", step.source) for step in steps if "conv" in step.kernel]
    assert sources == [["Conv", "Mul", "Relu"], ["Conv"]]


@pytest.mark.parametrize(("padding", "fuses"), [(1, True), (0, False)])
def test_residual_of_a_free_size(padding, fuses):
    """Without padding the window leaves one pixel, which is broadcast."""
    g = Graph()
    x = g.input(g.floats(1, 3, 4, 4), ["batch", 3, "height", "width"])
    y = g.Conv(x, g.floats(4, 3, 3, 3), strides=[2, 2], pads=[padding] * 4)
    y = g.Add(y, g.Conv(x, g.floats(4, 3, 1, 1), strides=[2, 2]))
    y = g.Add(g.Conv(y, g.floats(4, 4, 1, 1)), y)
    assert ("add" not in g.steps(y)) == fuses


def test_gemm_between_reshapes():
    g = Graph()
    x = g.input(g.floats(2, 3, 4), ["batch", "tokens", 4])
    y = g.Gemm(g.Reshape(x, [-1, 4]), g.floats(4, 4), g.floats(4))
    assert g.steps(g.Add(g.Reshape(y, g.Shape(x)), x)) == "matmul"


def test_transposed_convolution_with_a_channels_last_result():
    g = Graph()
    x, w = g.input(g.floats(2, 30, 9, 40)), g.floats(30, 37, 3, 5) / 5
    x = g.Conv(x, g.floats(30, 30, 3, 3) / 20)  # Layers on both sides keep it channels-last.
    y = g.ConvTranspose(x, w, strides=[4, 2], pads=[1, 0, 0, 3], dilations=[1, 2])
    y = g.MaxPool(y, kernel_shape=[1, 2])
    model = helpers.make_model(g.nodes, g.inputs, [y], g.constants)
    assert "col2im.vector" in g.kernels(y)
    helpers.assert_same(*(helpers.run_lonnx(model, g.feed, threads=n) for n in (1, 3)))


@pytest.mark.parametrize("op", ["Softmax", "Sigmoid", "Softplus"])
def test_the_logarithm_of_a_subnormal_result_is_finite(op):
    g = Graph()
    x = np.float32([[-95, -90, 0], [-88, 0, -85]])
    y = g.Log(g.Mul(getattr(g, op)(g.input(x)), np.float32(2)))
    (got,) = helpers.run_lonnx(helpers.make_model(g.nodes, g.inputs, [y], g.constants), g.feed)
    np.testing.assert_allclose(got[x < 0], x[x < 0] + np.log(2), rtol=1e-5)
