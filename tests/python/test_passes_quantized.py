"""Every quantized form becomes integer layers. A fused layer may be off by one step."""

import ml_dtypes
import numpy as np
import pytest
from graphs import Graph, f32
from onnx import TensorProto

u8, s8 = np.uint8, np.int8
STEP = 0.05


def zero_point(dtype, unsigned):
    return dtype(unsigned + np.iinfo(dtype).min)


def dequantized(g, *shape, dtype=u8, scale=STEP, zero=120):
    return g.DequantizeLinear(g.input(g.integers(dtype, *shape)), scale, zero_point(dtype, zero))


def weights(g, shape, axis):
    """Return int8 weights with a scale for each index of the axis, and the scales."""
    scales = g.rng.uniform(1e-3, 2e-3, shape[axis]).astype(f32)
    return g.DequantizeLinear(g.integers(s8, *shape), scales, axis=axis), scales


def conv(g, x, bias_factor=1):
    w, scales = weights(g, (4, 4, 3, 3), 0)
    bias = g.rng.integers(-9999, 9999, 4, np.int32)
    step = scales * f32(STEP * bias_factor)
    return g.Conv(x, w, g.DequantizeLinear(bias, step, axis=0), pads=[1] * 4)


@pytest.mark.parametrize("dtype", [u8, s8])
def test_a_qdq_network_is_its_layers(dtype):
    g = Graph()

    def qdq(x, zero=128):
        return g.qdq(x, STEP, zero_point(dtype, zero))

    x = qdq(g.input(g.floats(2, 4, 6, 6), ["batch", 4, 6, 6]))
    x = qdq(g.MaxPool(qdq(g.Relu(qdq(conv(g, x)))), kernel_shape=[2, 2]))
    x = qdq(g.Relu(g.Add(x, qdq(conv(g, x), 100))), 3)
    x = qdq(g.Flatten(qdq(g.GlobalAveragePool(x))))
    y = qdq(g.Gemm(x, weights(g, (3, 4), 0)[0], g.floats(3), transB=1))
    steps = "quantize transpose qconv pool qconv qmean quantize qmatmul dequantize"
    assert g.steps(y, atol=STEP * 1.01) == steps


@pytest.mark.parametrize("bias_factor", [1, 3])
@pytest.mark.parametrize("scale", [STEP, -STEP, 0.0])
def test_an_integer_layer_with_a_float_result(bias_factor, scale):
    g = Graph()
    y = g.Relu(conv(g, dequantized(g, 1, 4, 5, 5, scale=scale), bias_factor))
    assert g.steps(y) == "transpose qconv transpose"


def test_a_bias_that_would_overflow_the_sum_is_added_as_a_float():
    g = Graph()
    x = g.DequantizeLinear(g.input(np.full((1, 8), 255, u8)), 1.0)
    y = g.MatMul(x, g.DequantizeLinear(np.full((8, 2), 127, s8), 1.0))
    assert g.steps(g.Add(y, g.DequantizeLinear(np.full(2, 2**31 - 1, np.int32), 1.0))) == "qmatmul"


@pytest.mark.parametrize(
    ("depth", "steps"), [(33025, "qmatmul"), (33026, "dequantize lowbit_matmul")]
)
def test_sums_that_could_overflow_stay_float(depth, steps):
    g = Graph()
    x = g.DequantizeLinear(g.input(np.full((1, depth), 255, u8)), 1 / 255)
    y = g.MatMul(x, g.DequantizeLinear(np.full((depth, 2), 255, u8), 1 / 255))
    assert g.steps(y) == steps


def test_weights_that_the_model_quantizes():
    g = Graph()
    w = g.Transpose(g.qdq(g.floats(160, 128), 0.03, s8(2)))
    assert g.steps(g.MatMul(dequantized(g, 2, 128), w), atol=1e-4) == "qmatmul"


def test_a_product_of_two_activations():
    g = Graph()
    y = g.MatMul(dequantized(g, 2, 3, 4, dtype=s8), dequantized(g, 2, 4, 5, zero=7))
    assert g.steps(g.QuantizeLinear(y, 1.0, u8(128)), atol=1) == "flip_sign qmatmul"


@pytest.mark.parametrize(("axis", "scale"), [(0, STEP), (1, np.nan), (1, np.inf)])
def test_scales_that_do_not_factor_out_stay_float(axis, scale):
    g = Graph()
    y = g.MatMul(dequantized(g, 2, 4, scale=scale), weights(g, (4, 4), axis)[0])
    assert g.steps(y) == f"dequantize {'lowbit_' * axis}matmul"


def test_a_second_consumer_sees_the_layer_before_its_rounding():
    g = Graph()
    y = g.MatMul(dequantized(g, 2, 4), weights(g, (4, 3), 1)[0])
    assert g.steps(y, g.QuantizeLinear(y, 0.25, u8(9))) == "qmatmul quantize"


def test_a_residual_keeps_the_inner_rounding():
    g = Graph()
    coarse = g.qdq(g.MatMul(dequantized(g, 5, 4), weights(g, (4, 3), 1)[0]), 0.5, u8(128))
    y = g.QuantizeLinear(g.Sub(dequantized(g, 5, 3, scale=0.01), coarse), 0.02, u8(128))
    assert g.steps(y, atol=1) == "qmatmul"


@pytest.mark.parametrize("dtype", [u8, s8])
def test_qlinear_operators(dtype):
    g = Graph()
    q = (STEP, zero_point(dtype, 120))
    x = g.QuantizeLinear(g.input(g.floats(1, 4, 5, 5)), *q)
    bias = g.rng.integers(-999, 999, 2, np.int32)
    x = g.QLinearConv(x, *q, g.integers(s8, 2, 4, 3, 3), 0.002, s8(0), *q, bias)
    x = g.Flatten(g.Clip(x, zero_point(dtype, 110), zero_point(dtype, 140)))
    y = g.QLinearMatMul(x, *q, g.integers(s8, 18, 3), 0.002, s8(0), *q)
    steps = g.steps(g.DequantizeLinear(y, *q), atol=STEP * 1.01)
    assert steps == "quantize transpose qconv transpose qmatmul dequantize"


def test_a_bound_made_from_the_same_byte_is_not_tabulated():
    g = Graph()
    x = dequantized(g)
    y = g.QuantizeLinear(g.Clip(x, g.Neg(x)), STEP, u8(120))
    assert g.steps(y) == "dequantize neg clamp quantize"


def test_a_lone_int8_conversion_is_one_step():
    g = Graph()
    y = g.Add(dequantized(g, 2, 3, dtype=s8), g.floats(2, 3))
    assert g.steps(g.QuantizeLinear(y, 0.1, s8(3))) == "dequantize add quantize"


def test_dynamic_quantization():
    g = Graph()
    x = g.input(g.floats(2, 3, 8), ["batch", "tokens", 8])
    q, scale, zero = g.DynamicQuantizeLinear(x, outputs=3)
    y = g.Cast(g.MatMulInteger(q, g.integers(u8, 8, 8), zero, u8(3)), to=TensorProto.FLOAT)
    y = g.Add(g.Add(g.floats(8), g.Mul(y, g.Mul(scale, 0.01))), x)
    assert g.steps(y) == "choose_qparams quantize mul qmatmul"


def test_integer_islands_between_float_layers():
    g = Graph()
    x = g.input(g.floats(1, 4, 5, 5))
    for _ in range(2):
        q = g.QuantizeLinear(g.Mul(x, 20.0), 1.0, s8(-5))
        sums = g.ConvInteger(q, g.integers(s8, 4, 4, 1, 1), s8(-5))
        sums = g.Add(sums, g.rng.integers(-999, 999, (4, 1, 1), np.int32))
        x = g.Relu(g.Mul(g.Cast(sums, to=TensorProto.FLOAT), g.floats(4, 1, 1) * 3e-4))
    assert g.steps(x) == "quantize transpose qconv qconv transpose"


@pytest.mark.parametrize(
    ("function", "steps"),
    [
        (lambda g, x: g.Sigmoid(x), "lut"),
        (lambda g, x: g.Mul(x, g.qdq(g.Sigmoid(x), 1 / 256, u8(0))), "lut"),
        (lambda g, x: g.Where(g.Less(x, 0.0), g.Mul(x, 0.25), x), "lut"),
        (lambda g, x: g.Transpose(g.Reshape(x, [2, 128])), "transpose"),
        (lambda g, x: g.Concat(x, dequantized(g, 1, 256, scale=0.1), axis=0), "lut concat"),
        (lambda g, x: g.Mul(x, g.floats(256)), "dequantize mul quantize"),
        (lambda g, x: g.Mul(x, dequantized(g, 1, 256)), "qmul"),
    ],
)
def test_functions_of_bytes_are_exact(function, steps):
    g = Graph()
    x = g.DequantizeLinear(g.input(np.arange(256, dtype=u8).reshape(1, 256)), STEP, u8(120))
    assert g.steps(g.QuantizeLinear(function(g, x), STEP, u8(120)), atol=0) == steps


@pytest.mark.parametrize(("is_constant", "shape"), [(False, (3, 8)), (False, (3, 1)), (True, (8,))])
def test_a_quantized_sum(is_constant, shape):
    g = Graph()
    other = g.integers(s8, *shape)
    other = g.DequantizeLinear(other if is_constant else g.input(other), 0.02)
    y = g.Clip(g.Add(dequantized(g, 3, 8), other), -1.0, 4.0)
    assert (
        g.steps(g.QuantizeLinear(y, 0.03, u8(100)), atol=1)
        == "flip_sign " * (not is_constant) + "qadd"
    )


@pytest.mark.parametrize(("scale", "pools_bytes"), [(STEP, True), (-STEP, False)])
def test_a_max_pool_takes_bytes_if_their_order_holds(scale, pools_bytes):
    g = Graph()
    steps = g.steps(g.MaxPool(dequantized(g, 1, 2, 4, 4, scale=scale), kernel_shape=[2, 2]))
    assert (steps.index("pool") < steps.index("dequantize")) == pools_bytes


@pytest.mark.parametrize(
    ("scales", "attributes", "steps"),
    [
        ((), {}, "gather dequantize"),
        ((8,), {"axis": 1}, "gather dequantize"),
        ((9,), {"axis": 0}, "gather gather gather dequantize"),
        ((9, 2), {"axis": 1, "block_size": 4}, "gather gather gather dequantize"),
    ],
)
def test_an_embedding_table_stays_quantized(scales, attributes, steps):
    g = Graph(opset=21)
    parameters = g.floats(*scales), g.integers(u8, *scales)
    table = g.DequantizeLinear(g.integers(u8, 9, 8), *parameters, **attributes)
    assert g.steps(g.Gather(table, g.input(np.array([[8, 0, 3], [-1, 2, 2]])))) == steps


@pytest.mark.parametrize("columns", [2, 512])
def test_blocked_weights_stay_quantized(columns):
    g = Graph(opset=21)
    w = g.rng.integers(-8, 8, (256, columns)).astype(ml_dtypes.int4)
    w = g.DequantizeLinear(w, g.floats(8, columns) / 64, axis=0, block_size=32)
    assert g.steps(g.MatMul(g.input(g.floats(1, 256)), w)) == "lowbit_matmul"


def test_a_product_with_a_vector_has_no_channels_for_a_bias():
    g = Graph()
    y = g.MatMul(dequantized(g, 3, 8, scale=0.5), g.DequantizeLinear(g.integers(s8, 8), 0.25))
    bias = g.DequantizeLinear(np.int32([100, -200, 300]), 0.125)
    assert g.steps(g.Add(y, bias)) == "qmatmul add"
