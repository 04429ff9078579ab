"""Activations and gates: in a layer's epilogue, as one step of their own, and on bytes."""

import helpers
import numpy as np
import pytest
from graphs import Graph, f32

u8 = np.uint8


def relu6(g, x):
    return g.Clip(g.Add(x, 3.0), 0.0, 6.0)


# These give the bits of their separate steps.
EXACT = {
    "silu": lambda g, x: g.Mul(x, g.Sigmoid(x)),
    "quick gelu": lambda g, x: g.Mul(g.Sigmoid(g.Mul(1.702, x)), x),
    "hard swish": lambda g, x: g.HardSwish(x),
    "times hard sigmoid": lambda g, x: g.Mul(x, g.HardSigmoid(x, alpha=0.2)),
    "mish": lambda g, x: g.Mish(x),
    "elu": lambda g, x: g.Elu(x),
    "celu": lambda g, x: g.Celu(x, alpha=0.7),
    "selu": lambda g, x: g.Selu(x),
    "leaky": lambda g, x: g.LeakyRelu(x, alpha=0.1),
    "steep": lambda g, x: g.LeakyRelu(x, alpha=-2.0),
    "prelu": lambda g, x: g.PRelu(x, np.linspace(-1, 2, 18, dtype=f32).reshape(18, 1, 1)),
}
ALL = {
    **EXACT,
    "divided last": lambda g, x: g.Div(g.Mul(x, relu6(g, x)), 6.0),
    "divided first": lambda g, x: g.Mul(x, g.Div(relu6(g, x), 6.0)),
    "times a sixth": lambda g, x: g.Mul(g.Mul(relu6(g, x), x), 0.16667),
    "spelled mish": lambda g, x: g.Mul(x, g.Tanh(g.Softplus(x))),
    "hard sigmoid": lambda g, x: g.HardSigmoid(x),
}
UNARY = {
    "sigmoid": lambda g, x: g.Sigmoid(x),
    "tanh": lambda g, x: g.Tanh(x),
    "softplus": lambda g, x: g.Softplus(x),
}


def conv(g, x, group=1):
    return g.Conv(x, g.floats(18, 18 // group, 3, 3) / 4, g.floats(18), pads=[1] * 4, group=group)


def image(g):
    return g.input(g.floats(2, 18, 5, 7))


@pytest.mark.parametrize("group", [1, 2, 18])
@pytest.mark.parametrize("name", [*ALL, *UNARY])
def test_a_layer_takes_an_activation(name, group):
    g = Graph(18)
    assert g.steps((ALL | UNARY)[name](g, conv(g, image(g), group))) == "transpose conv transpose"


@pytest.mark.parametrize("name", ALL)
def test_an_activation_alone_is_one_step(name):
    g = Graph(18)
    assert g.steps(ALL[name](g, image(g))) == "activate"


@pytest.mark.parametrize("name", [*EXACT, *UNARY])
def test_fusion_keeps_the_bits(name):
    """A value that is also an output is not fused away."""
    g = Graph()
    y = (EXACT | UNARY)[name](g, conv(g, image(g)))
    fused, apart = (
        helpers.run_lonnx(helpers.make_model(g.nodes, g.inputs, names, g.constants, 18), g.feed)
        for names in ([y], [y, *(node.output[0] for node in g.nodes[:-1])])
    )
    assert fused[0].tobytes() == apart[0].tobytes()


def test_a_residual_goes_before_or_after_the_activation():
    g, silu = Graph(), EXACT["silu"]
    x = conv(g, image(g))
    after = g.Relu(g.Add(x, silu(g, conv(g, x))))
    before = silu(g, g.Add(conv(g, after), after))
    assert g.steps(before, atol=1e-4) == "transpose conv conv conv transpose"


@pytest.mark.parametrize("high", [None, 0.5])
def test_a_residual_follows_a_clamp(high):
    g = Graph()
    x = conv(g, image(g))
    y = g.Relu(g.Add(g.Clip(conv(g, x), -0.25, high), x))
    assert g.steps(y, atol=1e-4) == "transpose conv conv transpose"


@pytest.mark.parametrize(
    ("rest", "steps"),
    [
        (lambda g, y, _: g.Add(g.Tanh(y), g.floats(4)), "matmul add"),
        (lambda g, y, _: g.Mul(g.Tanh(y), 2.0), "matmul mul"),
        (lambda g, y, _: g.Tanh(g.Relu(y)), "matmul tanh"),
        (lambda g, y, _: g.Tanh(g.Sigmoid(y)), "matmul tanh"),
        (lambda g, y, x: g.Add(g.Tanh(g.Add(y, x)), x), "matmul add"),
        (lambda g, y, _: g.PRelu(y, g.floats(3, 1)), "matmul activate"),
        (lambda g, y, x: g.Mul(x, g.Sigmoid(y)), "matmul mul"),
        (lambda g, y, _: g.Max(y, g.Mul(y, 2.0)), "matmul mul max"),
        (lambda g, y, _: g.Log(g.Sigmoid(y)), "matmul sigmoid log"),
        (lambda g, _, x: g.Floor(g.Div(relu6(g, x), 6.0)), "activate div floor"),
    ],
)
def test_what_does_not_fit_stays_a_step(rest, steps):
    g = Graph()
    x = g.input(g.floats(3, 4))
    assert g.steps(rest(g, g.MatMul(x, g.floats(4, 4)), x)) == steps


def integer_conv(g, x):
    w = g.DequantizeLinear(g.integers(np.int8, 18, 18, 1, 1) // 2, 2.0**-7, np.int8(0))
    return g.qdq(g.Conv(x, w), 2.0**-4, u8(120))


def byte_image(g):
    return g.DequantizeLinear(g.input(g.integers(u8, 2, 18, 4, 8)), 2.0**-5, u8(100))


def test_an_integer_layer_takes_a_table_and_then_a_residual():
    g = Graph()
    x = integer_conv(g, byte_image(g))
    y = g.qdq(g.HardSwish(integer_conv(g, x)), 0.031, u8(12))
    y = g.QuantizeLinear(g.Add(x, y), 0.0713, u8(90))
    assert g.steps(y) == "transpose qconv qconv transpose"


def test_an_integer_layer_takes_a_residual_and_then_a_table():
    g = Graph()
    x = integer_conv(g, byte_image(g))
    y = g.qdq(g.Add(x, integer_conv(g, x)), 0.0713, u8(90))
    y = g.QuantizeLinear(g.HardSwish(y), 0.031, u8(12))
    assert g.steps(y) == "transpose qconv qconv transpose"
    assert g.steps(g.Clip(y, u8(20), u8(99))) == "transpose qconv qconv clamp transpose"


def test_bytes_are_looked_up_and_then_enlarged():
    g = Graph()
    y = g.Resize(byte_image(g), None, f32([1, 1, 2, 3]))
    assert g.steps(g.QuantizeLinear(y, 0.043, u8(7))) == "lut resize"


def test_a_quantized_gate_stays_in_integers():
    g = Graph()
    x = integer_conv(g, byte_image(g))
    mean = g.qdq(g.GlobalAveragePool(x), 2.0**-6, u8(128))
    gate = g.qdq(g.Sigmoid(integer_conv(g, mean)), 2.0**-8, u8(0))
    y = g.QuantizeLinear(g.Mul(x, gate), 0.0417, u8(110))
    assert g.steps(y) == "transpose qconv qmean quantize qconv qmul transpose"


@pytest.mark.parametrize(
    ("axes", "steps"),
    [([1, 2], "qmean"), ([1], "dequantize reduce"), ([2, 3], "dequantize reduce")],
)
@pytest.mark.parametrize("keepdims", [0, 1])
def test_only_a_mean_over_the_middle_axes_sums_bytes(axes, steps, keepdims):
    g = Graph()
    assert g.steps(g.ReduceMean(byte_image(g), axes=axes, keepdims=keepdims)) == steps
