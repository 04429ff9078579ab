"""The quantized and fused operators of com.microsoft."""

import helpers
import ml_dtypes
import numpy as np
import pytest
from single import Fixed, build, check, floats, integers, rng, run

import lonnx

BYTES = [np.uint8, np.int8]


def qparams(dtype, scale=0.02):
    return Fixed(np.float32(scale)), Fixed(dtype(120 if dtype == np.uint8 else -5))


def quantized(dtype, *shape, scale=0.02):
    return integers(dtype, *shape), *qparams(dtype, scale)


@pytest.mark.parametrize("dtype", BYTES)
@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("Sigmoid", {}),
        ("LeakyRelu", {"alpha": 0.2}),
        ("Softmax", {"opset": 13, "axis": 1}),
        ("Softmax", {"opset": 11, "axis": 2}),
        ("GlobalAveragePool", {"channels_last": 1}),
        ("AveragePool", {"kernel_shape": [3, 2], "pads": [1, 0, 1, 1], "strides": [2, 1]}),
        ("AveragePool", {"kernel_shape": [2, 2], "channels_last": 1}),
    ],
)
def test_qlinear_unary(op, attributes, dtype):
    result = qparams(dtype, 0.011)
    if op == "Softmax":
        result = Fixed(np.float32(1 / 256)), Fixed(dtype(np.iinfo(dtype).min))
    model, feeds = build(f"ms.QLinear{op}", *quantized(dtype, 2, 3, 5, 4), *result)
    model.graph.node[0].attribute.extend(helpers.node(op, [], [], **attributes).attribute)
    helpers.assert_matches_onnxruntime(model, feeds, atol=1)


def test_qlinear_reduce_mean():
    x, scale, zero = quantized(np.uint8, 2, 3, 4)
    got = run("ms.QLinearReduceMean", x, scale, zero, scale, zero, axes=[0, 2], keepdims=0)
    helpers.assert_same(got, [x.mean((0, 2)).round().astype(np.uint8)], atol=1)


@pytest.mark.parametrize("dtype", BYTES)
def test_qlinear_of_several(dtype):
    a, b, result = quantized(dtype, 2, 9), quantized(dtype, 1, 9, scale=0.03), qparams(dtype, 0.05)
    check("ms.QLinearMul", *a, *b, *result, atol=1)
    check("ms.QLinearConcat", *result, *a, *b, axis=0, atol=1)
    check("ms.QLinearWhere", floats(2, 9) > 0, *a, *b, *result, atol=1)


def test_qlinear_conv_channels_last():
    w = Fixed(integers(np.int8, 4, 3, 2, 2) // 2), Fixed(np.float32(0.01)), Fixed(np.int8(0))
    inputs = *quantized(np.uint8, 1, 5, 6, 3), *w, *qparams(np.uint8, 0.05)
    check("ms.QLinearConv", *inputs, channels_last=1, pads=[1, 0, 0, 1], atol=1)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16])
def test_conversions(dtype):
    parameters = Fixed(np.float32([0.1, 0.02])), Fixed(np.array([3, 7], dtype))
    check("ms.QuantizeLinear", floats(2, 5), *parameters, axis=0)
    check("ms.DequantizeLinear", integers(dtype, 2, 5), *parameters, axis=0)


@pytest.mark.parametrize("columns", [(), (5,)])
def test_dynamic_matmuls(columns):
    w, bias = Fixed(integers(np.uint8, 8, 5)), Fixed(floats(5))
    scale, zero = Fixed(np.abs(floats(*columns)) / 99), Fixed(integers(np.uint8, *columns))
    check("ms.DynamicQuantizeMatMul", floats(2, 3, 8), w, scale, zero, bias)
    a = integers(np.uint8, 2, 3, 8)
    check("ms.MatMulIntegerToFloat", a, w, np.float32(0.02), scale, np.uint8(99), zero, bias)


def nbits(bits, depth, zeros=None):
    blocks = -(-depth // 32)
    points = {
        None: None,
        "packed": Fixed(integers(np.uint8, 6, -(-blocks * bits // 8))),
        "real": Fixed(floats(6, blocks) + 8),
    }
    weights = Fixed(integers(np.uint8, 6, blocks, 4 * bits))
    inputs = [floats(2, 3, depth), weights, Fixed(floats(6 * blocks) / 2**bits), points[zeros]]
    return inputs, {"K": depth, "N": 6, "bits": bits, "block_size": 32}


@pytest.mark.parametrize("depth", [128, 80])
@pytest.mark.parametrize("zeros", [None, "packed"])
@pytest.mark.parametrize("bits", [2, 4, 8])
def test_matmul_nbits(bits, zeros, depth):
    inputs, attributes = nbits(bits, depth, zeros)
    check("ms.MatMulNBits", *inputs, None, Fixed(floats(6)), **attributes)


def test_matmul_nbits_rare_forms():
    inputs, attributes = nbits(4, 96, "real")
    check("ms.MatMulNBits", *inputs, **attributes)
    inputs, attributes = nbits(4, 96, "packed")
    check("ms.MatMulNBits", inputs[0], *(x.array for x in inputs[1:]), **attributes)
    with pytest.raises(lonnx.Error, match="cannot be reshaped"):
        run("ms.MatMulNBits", *inputs, **{**attributes, "N": 7})


def test_matmul_nbits_groups():
    (a, w, scales, zeros), attributes = nbits(4, 96, "packed")
    groups = Fixed(rng.permutation(96).astype(np.int32) // 32)
    check("ms.MatMulNBits", a, w, scales, None, groups, **attributes)
    # onnxruntime misreads packed zero points beside g_idx, so it gets them unpacked.
    real = Fixed(
        np.stack([zeros.array & 15, zeros.array >> 4], -1).reshape(6, 4)[:, :3].astype("f")
    )
    model, feeds = build("ms.MatMulNBits", a, w, scales, real, groups, **attributes)
    got = run("ms.MatMulNBits", a, w, scales, zeros, groups, **attributes)
    helpers.assert_same(got, helpers.run_onnxruntime(model, feeds), atol=1e-5)


@pytest.mark.parametrize("depth", [128, 80])
def test_matmul_nbits_stays_packed(depth):
    inputs, attributes = nbits(4, depth)
    model, _ = build("ms.MatMulNBits", *inputs, **attributes)
    assert helpers.kernels(model) == ["lowbit_matmul.packed"]


@pytest.mark.parametrize("quant_type", [0, 1])
def test_matmul_bnb4(quant_type):
    inputs = floats(2, 27), Fixed(integers(np.uint8, 68)), Fixed(floats(9))
    check("ms.MatMulBnb4", *inputs, K=27, N=5, block_size=16, quant_type=quant_type)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("bits", [4, 8])
@pytest.mark.parametrize("length", [48, 38])
def test_gather_block_quantized_bytes(length, bits, has_zeros):
    zeros = Fixed(integers(np.uint8, 7, -(-3 * bits // 8))) if has_zeros else None
    table, indices = Fixed(integers(np.uint8, 7, length * bits // 8)), np.int64([[6, 0], [-2, 3]])
    inputs = table, indices, Fixed(floats(7, 3)), zeros
    check("ms.GatherBlockQuantized", *inputs, bits=bits, block_size=16)


@pytest.mark.parametrize("has_zeros", [False, True])
@pytest.mark.parametrize("axes", [(0, 1), (1, 0), (1, 1)])
@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint4])
def test_gather_block_quantized_nibbles(dtype, axes, has_zeros):
    shape = (2, 40) if axes[1] == 0 else (20, 3)
    zeros = Fixed(integers(np.int8, *shape).astype(dtype)) if has_zeros else None
    table = Fixed(integers(np.int8, 20, 40).astype(dtype))
    inputs = table, np.int32([[6, 0], [19, 3]]), Fixed(floats(*shape)), zeros
    options = {"gather_axis": axes[0], "quantize_axis": axes[1], "block_size": 16}
    check("ms.GatherBlockQuantized", *inputs, **options)


@pytest.mark.parametrize(
    ("activation", "parameters"),
    [("Relu", None), ("LeakyRelu", [0.2]), ("Clip", [-1.0, 0.5]), ("HardSigmoid", [0.3, 0.4])],
)
def test_fused_conv(activation, parameters):
    inputs = floats(1, 3, 5, 5), Fixed(floats(4, 3, 3, 3)), Fixed(floats(4)), floats(1, 4, 3, 3)
    check("ms.FusedConv", *inputs, activation=activation, activation_params=parameters)


def test_fused_products():
    inputs = floats(3, 4), Fixed(floats(5, 4)), Fixed(floats(5))
    check("ms.FusedGemm", *inputs, transB=1, activation="LeakyRelu", activation_alpha=0.3)
    check("ms.FusedMatMul", floats(2, 4, 3), floats(5, 4), transA=1, transB=1, alpha=0.5)
    a, b = floats(3, 2, 6, 4), floats(5, 2, 6, 4)
    check("ms.FusedMatMul", a, b, transBatchA=1, transBatchB=1, transB=1)


def test_gelu_family():
    x, bias = floats(2, 3, 8), Fixed(floats(8))
    check("ms.Gelu", x)
    check("ms.BiasGelu", x, bias)
    check("ms.FastGelu", x, bias)
    check("ms.QuickGelu", x)


def test_layer_normalizations():
    x, scale, shift, bias = floats(2, 3, 8), *(Fixed(floats(8)) for _ in range(3))
    outputs = ["y", "", "", "sum"]
    check("ms.SkipLayerNormalization", x, floats(3, 8), scale, shift, bias, outputs=outputs)
    check("ms.SkipSimplifiedLayerNormalization", x, floats(2, 3, 8), scale, bias, outputs=outputs)
    check("LayerNormalization", x, scale, shift, outputs=3, opset=12)
    check("SimplifiedLayerNormalization", x, Fixed(floats(3, 8)), axis=1, outputs=2, opset=14)


def test_float16_sums_are_made_in_float32():
    x, ones = np.float16([[[60000, -60000, 2049, 1]]]), Fixed(np.ones(4, np.float16))
    table, close = Fixed(x[0]), {"rtol": 2e-3, "atol": 1e-6}
    check("ms.SkipLayerNormalization", x, x, ones, ones, ones, outputs=4, **close)
    check("ms.SkipSimplifiedLayerNormalization", x, x, ones, outputs=4, **close)
    inputs = np.int32([[0]]), None, table, table, None, ones, ones
    check("ms.EmbedLayerNormalization", *inputs, outputs=3, **close)
    check("ms.BiasGelu", x, Fixed(x[0, 0]), **close)
    check("ms.FastGelu", x, Fixed(x[0, 0]), **close)
    check("ms.FusedMatMul", x[0], x[0].T.copy(), alpha=1e-6, **close)
    check("Gemm", x[0], x[0], transB=1, alpha=1e-6, **close)


@pytest.mark.parametrize("types", ["ef", "fe", "df", "fd"])
def test_an_old_layer_normalization_has_the_type_of_its_scale(types):
    x, scale = floats(3, 8, dtype=types[0]), Fixed(floats(8, dtype=types[1]))
    check("LayerNormalization", x, scale, scale, outputs=3, opset=14, rtol=1e-3)


@pytest.mark.parametrize("is_full", [False, True])
def test_embed_layer_normalization(is_full):
    ids, mask = np.int32([[1, 4, 2], [0, 3, 3]]), np.int32([[1, 1, 1], [1, 0, 0]])
    words, positions, segments = (Fixed(floats(5, 8)) for _ in range(3))
    inputs = [ids, None, words, positions, None, Fixed(floats(8)), Fixed(floats(8))]
    if is_full:
        inputs[1], inputs[4] = mask, segments
        inputs += [mask, np.int32([[2, 0, 1]])]
    check("ms.EmbedLayerNormalization", *inputs, outputs=3)


def test_matmul_nbits_in_half_precision():
    (a, w, scales, zeros), attributes = nbits(4, 80, "packed")
    inputs = a.astype(np.float16), w, Fixed(scales.array.astype(np.float16)), zeros
    check("ms.MatMulNBits", *inputs, rtol=2e-3, atol=1e-2, **attributes)
    assert "lowbit_matmul.packed" in helpers.kernels(
        build("ms.MatMulNBits", *inputs, **attributes)[0]
    )
