"""CANN's quantization and float operators, against the formulas in docs/vendors.md."""

import math

import helpers
import numpy as np
import pytest
from dialects import exported
from vendor_nodes import VendorGraph, bf16, f16, f32

ABSENT = np.zeros(0, f32)
CLOSE = {"rtol": 1e-5, "atol": 1e-5}


@pytest.fixture
def g():
    return VendorGraph("npu", opset=14)


def sat(v, dtype="i1"):
    limits = np.iinfo(dtype)
    return np.clip(np.rint(np.float64(v)), limits.min, limits.max).astype(dtype)


def halves(g, *shape):
    """Multiples of a half, so that many results are ties."""
    return np.rint(200 * g.floats(*shape)) / 2


@pytest.mark.parametrize(("number", "dtype"), [(2, "i1"), (4, "u1"), (3, "i4")])
def test_quantize(g, number, dtype):
    x, s, z = halves(g, 3, 3, 3, 3), f32([1, 0.3, 2]), np.int8([1, -4, 7])
    x.flat[:2] = 1e12, -1e12
    name, column = g.free(x), (slice(None), None)
    cases = [
        ((s, z), {}, x / s[:, None, None] + z[:, None, None]),
        ((s, ABSENT), {"axis": -1}, x / s),
        ((s[1:2], z[:1]), {"axis": 0}, x / s[1] + z[0]),
        ((s, z), {"div_mode": 0}, x * s + z),
        ((s,), {"div_mode": 0, "axis": -2}, x * s[column]),
    ]
    g.matches({g.NPUQuantize(name, *p, dtype=number, **a): sat(v, dtype) for p, a, v in cases})


def test_ascend_quant_v2_and_anti_quant(g):
    x, q = f16(halves(g, 4, 4)), g.integers("i1", 2, 4)
    s, offset = f16([1, 0.3, 2, 0.011]), f16([1, -0.5, 7, 0])
    real = (q + f32(offset)) * f32(s)
    g.matches(
        {
            g.NPUAscendQuantV2(g.free(x), s, offset): sat(f32(x) * s + offset),
            g.NPUAscendQuantV2(g.free(x), s, axis=0): sat(f32(x) * s[:, None]),
            g.NPUAntiQuant(g.free(q), s, offset): f16(real),
            g.NPUAntiQuant(g.free(q), s[1:2], ABSENT): f16(q * f32(s[1])),
            g.Cast(g.NPUAntiQuant(g.free(q), s, offset, dst_dtype=27), to=1): f32(bf16(real)),
        }
    )


@pytest.mark.parametrize("ends", [None, [6], [2, 2, 5, 6]])
def test_dynamic_quant(g, ends):
    x = f16(g.floats(2, 3, 16))
    x[1, 0] = 0
    smooth = f16(g.floats(len(ends), 16) if ends else g.floats(16))
    rows = np.repeat(smooth, np.diff([0, *ends]), 0).reshape(x.shape) if ends else smooth
    v, inputs = f32(x) * rows, (g.free(x), smooth, np.int32(ends or []))
    peak, top, span = abs(v).max(-1), v.max(-1), np.ptp(v, axis=-1)
    with np.errstate(invalid="ignore"):
        q = sat(np.nan_to_num(v / (peak / 127)[..., None]))
        offset = np.nan_to_num(127 - top / (span / 255))
        shifted = sat(np.nan_to_num(v / (span / 255)[..., None] + offset[..., None]))
    outputs = g.NPUDynamicQuant(*inputs, outputs=2) + g.NPUDynamicQuantV2(*inputs, outputs=3)
    g.matches(dict(zip(outputs, [q, peak / 127, shifted, span / 255, offset], strict=True)))


def test_group_quant(g):
    x, s, ends = halves(g, 5, 4), f32(np.rint(4 * g.floats(3, 4)) / 2), np.int64([1, 1, 5])
    v = x * s[[0, 2, 2, 2, 2]]
    g.matches(
        {
            g.NPUGroupQuant(g.free(x), s, g.input(ends), f32([3])): sat(v + 3),
            g.NPUGroupQuant(g.free(x), s, ends, ABSENT, dst_type=2): sat(v),
        }
    )


@pytest.mark.parametrize(
    ("group", "shape", "offset_shape"),
    [
        (0, (1,), (1,)),
        (0, (6,), None),
        (0, (1,), (1, 6)),
        (32, (3, 6), (3, 6)),
        (32, (3, 6), None),
        (128, (1, 6), (1, 6)),
        (12, (7, 6), (7, 6)),
    ],
)
def test_weight_quant_matmul(g, group, shape, offset_shape):
    x, w, bias = g.floats(3, 80), g.integers("i1", 80, 6), g.floats(6)
    s, offset = g.floats(*shape) / 100, 9 * g.floats(*offset_shape) if offset_shape else ABSENT

    def by_row(p):
        return np.repeat(p, group, 0)[:80] if group else p

    y = x @ ((w + (by_row(offset) if offset_shape else 0)) * by_row(s)) + bias
    inputs = g.input(x, [None, 80]), w, s, offset, ABSENT, ABSENT, bias
    out = g.NPUWeightQuantBatchMatmulV2(*inputs, antiquant_group_size=group, dtype=1)
    assert (g.matches({out: y}, atol=1e-4) == ["lowbit_matmul"]) == (group % 8 == 0)
    assert (
        max(exported(g.model(out)).graph.initializer, key=lambda t: math.prod(t.dims)).data_type
        == 3
    )


def test_weight_quant_matmul_of_transposed_weights_in_float16(g):
    x, w, s = f16(g.floats(2, 256)), g.integers("i1", 96, 256), f16(g.floats(96) / 100)
    y = g.WeightQuantBatchMatmulV2(g.input(x), g.Transpose(w), s)
    g.matches({y: f16(f32(x) @ (w.T * f32(s)))}, rtol=1e-3, atol=1e-4)
    assert helpers.kernels(g.model(y)) == ["cast.typed", "lowbit_matmul.packed", "cast.typed"]


def test_weight_quant_matmul_to_int8_with_weights_that_are_fed(g):
    x, w, s = (
        np.rint(g.floats(3, 20)),
        g.integers("i1", 20, 4),
        f32(2 ** np.arange(-5, 3.0)).reshape(2, 4),
    )
    inputs = g.free(x), g.free(w), g.free(s), None, f32([0.25]), f32([1, 2, 3, 4])
    y = g.NPUWeightQuantBatchMatmulV2(*inputs, antiquant_group_size=16)
    g.matches({y: sat(x @ (w * np.repeat(s, 16, 0)[:20]) / 4 + [1, 2, 3, 4])})


def test_quant_batch_matmul():
    g = VendorGraph("")
    a, b = g.integers("i1", 2, 3, 40), g.integers("i1", 40, 5)
    s, tokens, shift = abs(g.floats(5)) / 300, g.floats(3), g.floats(5)
    bias, offset = np.int32(1000 * g.floats(5)), f32([0.5, 1.5, -140, 200, 9])
    sums, bits = np.int32(a) @ b, s.view(np.uint32)
    cut, zeros = (bits >> 13 << 13).view(f32), np.int64([0, 255, -256, -1, 9])
    words = bits | (zeros & 511) << 37 | 1 << 46

    def to_int8(y, zero):
        return sat(np.clip(np.rint(y), -256, 255) + np.rint(zero))

    x, flipped = g.input(a, [None, None, 40]), g.input(a.swapaxes(1, 2).copy())
    rounded = g.QuantBatchMatMul(x, b, s[:1], ABSENT, shift, g.input(tokens), dtype=27)
    steps = g.matches(
        {
            g.QuantBatchMatMul(x, b, np.uint64(words), None, bias): f16(f32(sums + bias) * cut),
            g.Cast(rounded, to=1): f32(bf16(f32(sums) * s[0] * tokens[:, None] + shift)),
            g.QuantBatchMatMul(flipped, b.T, s, transpose_x1=1, transpose_x2=1): f16(f32(sums) * s),
            g.QuantBatchMatMul(x, b, s, offset, dtype=2): to_int8(f32(sums) * s, offset),
            g.QuantBatchMatMul(x, b, words, dtype=2): to_int8(f32(sums) * cut, zeros),
            g.QuantBatchMatMul(x, g.input(b), s, dtype=2): to_int8(f32(sums) * s, 0),
        }
    )
    assert {step for step in steps if "matmul" in step} == {"qmatmul"}
    assert "qmatmul.gemm" in helpers.kernels(g.model(rounded))


def rms_norm(x, gamma, epsilon=1e-6):
    r = 1 / np.sqrt((x * x).mean(tuple(range(-gamma.ndim, 0)), keepdims=True) + f32(epsilon))
    return x * r * gamma, r


@pytest.mark.parametrize(("dtype", "rtol"), [(f32, 1e-5), (f16, 1e-3)])
def test_rms_norms(g, dtype, rtol):
    a, b, gamma = (dtype(v) for v in (300 * g.floats(2, 3, 8), g.floats(2, 3, 8), g.floats(3, 8)))
    x, skip, expected = g.free(a), g.free(b), {}
    for outputs, total, weights, epsilon in [
        (g.NPURmsNorm(x, gamma, outputs=2, epsilon=9e3), f32(a), gamma, 9e3),
        (g.NPURmsNorm(x, skip, gamma[0], outputs=3), f32(a) + b, gamma[0], 1e-6),
        (g.NPUAddRmsNorm(x, skip, gamma, outputs=3), f32(a) + b, gamma, 1e-6),
        (g.NPUFusedAddRmsNorm(x, skip, gamma, outputs=3, scale=0.5), f32(a) / 2 + b, gamma, 1e-6),
    ]:
        y, r = rms_norm(total, weights, epsilon)
        expected |= zip(outputs, [dtype(y), r, dtype(total)], strict=False)
    assert "norm" in g.matches(expected, rtol=rtol)


def test_rotary_mul(g):
    x, cos, sin = g.floats(2, 3, 2, 6), g.floats(1, 3, 1, 6), g.floats(1, 3, 1, 6)
    half = x[..., [3, 4, 5, 0, 1, 2]] * f32([-1, -1, -1, 1, 1, 1])
    pairs = x[..., [1, 0, 3, 2, 5, 4]] * f32([-1, 1] * 3)
    g.matches(
        {
            g.NPURotaryMul(g.free(x), cos, sin): x * cos + half * sin,
            g.NPURotaryMul(g.free(x), cos, sin, rotary_mode="interleave"): x * cos + pairs * sin,
        }
    )


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def gelu(x, approximate):
    if approximate:
        return f32(x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3))))
    return f32(x / 2 * (1 + np.vectorize(math.erf)(x / math.sqrt(2))))


def test_activations(g):
    x = 3 * g.floats(4, 6)
    name = g.free(x)
    expected = {
        g.NPUFastGelu(name): x * sigmoid(1.702 * x),
        g.NPUGeluV2(name): gelu(x, 0),
        g.NPUGeluV2(name, approximate="tanh"): gelu(x, 1),
        g.NPUMish(name): x * np.tanh(np.log1p(np.exp(x))),
    }
    for (y, gate), other, activated in [
        (g.NPUGeGlu(name, outputs=2), x[:, :3], gelu(x[:, 3:], 1)),
        (g.NPUGeglu(name, outputs=2, dim=0, approximate=0, activate_left=1), x[2:], gelu(x[:2], 0)),
    ]:
        expected |= {y: other * activated, gate: activated}
    g.matches(expected, **CLOSE)


@pytest.mark.parametrize("attribute", ["group", "num_groups"])
def test_group_norm_silu(g, attribute):
    x, gamma, beta = g.floats(2, 6, 2, 3) + 2, g.floats(6, 1, 1), g.floats(6, 1, 1)
    rows = x.reshape(2, 3, -1)
    mean, r = rows.mean(-1), 1 / np.sqrt(rows.var(-1) + f32(0.1))
    plain = ((rows - mean[..., None]) * r[..., None]).reshape(x.shape)
    y, attributes = plain * gamma + beta, {attribute: 3, "eps": 0.1}
    outputs = g.NPUGroupNormSilu(g.free(x), gamma.ravel(), beta.ravel(), outputs=3, **attributes)
    expected = dict(zip(outputs, [y * sigmoid(y), mean, r], strict=True))
    expected[g.NPUGroupNormSilu(g.input(x), ABSENT, ABSENT, **attributes)] = plain * sigmoid(plain)
    g.matches(expected, **CLOSE)


def test_scaled_masked_softmax(g):
    x, mask = g.floats(2, 2, 3, 5), g.floats(2, 1, 3, 5) > 0
    mask[0, 0, 0] = True
    x[1, 1, 1] -= 30000  # Below the mask's value.
    logits = np.where(mask, f32(-10000), x / 2)
    e = np.exp(logits - logits.max(-1, keepdims=True))
    y = g.NPUScaledMaskedSoftmax(g.free(x), g.free(mask), scale=0.5, fixed_triu_mask=0)
    g.matches({y: e / e.sum(-1, keepdims=True)}, **CLOSE)


def test_refusals(g):
    x, q, s = g.input(g.floats(2, 4)), g.input(g.integers("i1", 2, 4)), g.floats(4)
    packed = g.integers("i4", 4, 1)
    for y, complaint in [
        (lambda: g.NPUQuantize(x, s, dtype=29), "4-bit"),
        (lambda: g.NPUQuantize(x, s, axis=0), "does not suit axis 0"),
        (lambda: g.NPUAntiQuant(packed, s), "4-bit"),
        (lambda: g.NPUAntiQuant(q, s, src_dtype=29), "4-bit"),
        (lambda: g.NPUDynamicQuant(x, dst_type=3), "dst_type is 3"),
        (lambda: g.NPUGroupQuant(x, g.floats(2, 4), [1, 1, 2]), "the list of lengths"),
        (lambda: g.NPUWeightQuantBatchMatmulV2(x, packed, s), "4-bit"),
        (lambda: g.NPUWeightQuantBatchMatmulV2(x, g.integers("i1", 4, 3), s), "do not suit"),
        (lambda: g.QuantBatchMatMul(q, q, g.input(np.uint64([1])), transpose_x2=1), "constant"),
        (lambda: g.NPUScaledMaskedSoftmax(x, s > 0, fixed_triu_mask=1), "fixed_triu_mask"),
    ]:
        g.nodes.clear()
        g.refuses(y(), complaint)
