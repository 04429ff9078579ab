"""The Ascend dialect, against the formulas in docs/dialects.md."""

import helpers
import numpy as np
import onnx
import pytest
from dialects import DialectGraph, in_float

f32 = np.float32
SCALE, OFFSET = 40.0, -37.0


@pytest.fixture
def g():
    return DialectGraph()


def words(scales, shifts=0):
    return np.atleast_1d(f32(scales)).view(np.uint32) | np.uint64(shifts) << np.uint64(32)


def quantized(g, *shape, offset=OFFSET, **attributes):
    """An AscendQuant, and the numbers that a layer after it computes on."""
    x = g.floats(*shape)
    y = g.AscendQuant(g.input(x), scale=SCALE, offset=offset, **attributes)
    return y, np.clip(np.rint(x * f32(SCALE)) + offset, -128, 127) - offset


def bias(g, count):
    return g.rng.integers(-5000, 5000, count, np.int32)


@pytest.mark.parametrize(
    ("mode", "rounded"),
    [
        ("Round", lambda v: np.rint(v) + 5),
        ("Floor", lambda v: np.floor(v + 5)),
        ("Ceil", lambda v: np.ceil(v + 5)),
        ("Trunc", lambda v: np.trunc(v + 5)),
    ],
)
@pytest.mark.parametrize(
    ("name", "dtype", "top"), [("INT8", "i1", 127), ("INT4  ", "i1", 7), ("INT16", "i2", 32767)]
)
def test_quant_rounds_and_saturates(g, mode, rounded, name, dtype, top):
    x = f32([*np.arange(-80, 80) / 8, -1e6, 1e6])
    y = g.AscendQuant(
        g.input(x), scale=2.0, sqrt_mode=1, offset=5.0, round_mode=mode, dst_type=name
    )
    g.check(y, np.clip(rounded(x * 4), -top - 1, top).astype(dtype))


def test_quant_multiplies_in_one_step(g):
    scale = f32(3.7)
    x = f32(np.arange(-120, 120) + 0.5) / scale
    assert (np.rint(x * scale) != np.rint(x / (1 / scale))).any()
    y = g.AscendQuant(g.input(x), scale=float(scale), offset=0.0)
    assert g.check(y, np.rint(x * scale).astype(np.int8)) == ["quantize.vector"]


@pytest.mark.parametrize("offset", [-19.0, 200.0])
@pytest.mark.parametrize(("code", "dtype"), [(0, np.float32), (1, np.float16)])
def test_anti_quant_subtracts(g, offset, code, dtype):
    q = g.integers(np.int8, 3, 11)
    y = g.AscendAntiQuant(g.input(q), scale=0.5, sqrt_mode=1, offset=offset, dtype=code)
    g.check(y, ((q - offset) / 4).astype(dtype))


@pytest.mark.parametrize("shifts", [[0, 0, 0], [0, 3, 40]])
def test_dequant_runs_along_axis_one(g, shifts):
    sums, scales = g.integers(np.int32, 2, 3, 4) >> 12, f32([0.5, 0.01, 3])
    y = g.AscendDequant(g.input(sums), words(scales, shifts), relu_flag=1)
    step = 2.0 ** np.array(shifts)[:, None]
    kept = np.clip(np.floor(sums / step), -32768, 32767) * step if any(shifts) else sums
    g.check(y, f32(np.maximum(kept * scales[:, None], 0)))


def test_dequant_by_float16(g):
    sums, scales = g.integers(np.int32, 2, 3, 4) >> 16, np.float16([0.5, 0.25, 3])
    y = g.AscendDequant(g.input(sums), scales, sqrt_mode=1)
    g.check(y, f32(sums * scales[:, None] ** 2))


def test_requant(g):
    sums, offset = g.integers(np.int32, 2, 2, 9) >> 20, -7
    packed = words([0.125, 0.0625]) | np.uint64((offset & 0x1FF) << 37 | 1 << 46)
    y = g.AscendAntiQuant(g.AscendRequant(g.input(sums), packed), scale=1.0, offset=0.0)
    g.check(y, f32(np.clip(np.rint(sums * [[0.125], [0.0625]]) + offset, -128, 127)))


@pytest.mark.parametrize(
    ("op", "x_shape", "w_shape", "attributes"),
    [
        ("Conv", (2, 4, 6, 5), (6, 4, 3, 3), {"pads": [1, 2, 0, 1]}),
        ("Conv", (1, 4, 9), (6, 2, 3), {"pads": [2, 2], "group": 2, "dilations": [2]}),
        ("Conv", (1, 2, 3, 4, 5), (6, 2, 2, 2, 2), {"auto_pad": "SAME_UPPER"}),
        ("ConvTranspose", (2, 3, 4, 5), (3, 6, 3, 2), {"strides": [2, 3], "pads": [1, 0, 3, 1]}),
        ("ConvTranspose", (1, 4, 5), (4, 3, 3), {"group": 2, "dilations": [2]}),
        ("ConvTranspose", (1, 3, 5), (3, 6, 3), {"strides": [2], "output_padding": [1]}),
        ("ConvTranspose", (1, 3, 5), (3, 6, 3), {"strides": [2], "auto_pad": "SAME_LOWER"}),
        ("ConvTranspose", (1, 3, 5), (3, 6, 4), {"strides": [2], "output_shape": [9]}),
    ],
)
def test_convolutions_pad_with_the_offset(g, op, x_shape, w_shape, attributes):
    q, steps = quantized(g, *x_shape)
    w, b, scales = g.integers(np.int8, *w_shape), bias(g, 6), np.abs(g.floats(6))
    y = g.AscendDequant(getattr(g, op)(q, w, b, **attributes), words(scales))
    sums = in_float(op, steps, w, b, **attributes)
    assert "qconv.gemm" in g.check(y, np.moveaxis(np.moveaxis(sums, 1, -1) * scales, -1, 1))


@pytest.mark.parametrize(
    ("op", "x_shape", "w_shape", "axis", "attributes"),
    [
        ("Conv", (2, 8, 5, 5), (6, 4, 3, 3), 1, {"group": 2, "pads": [1, 1, 1, 1]}),
        ("ConvTranspose", (1, 8, 5), (8, 3, 3), 0, {"group": 2, "strides": [2]}),
        ("Gemm", (3, 10), (10, 7), 0, {}),
        ("Gemm", (3, 10), (7, 10), 1, {"transB": 1}),
        ("MatMul", (2, 3, 10), (10, 7), 0, {}),
        ("MatMul", (10,), (10, 7), 0, {}),
    ],
)
def test_4_bit_weights_are_unpacked(g, op, x_shape, w_shape, axis, attributes):
    (q, steps), w = quantized(g, *x_shape), g.integers(np.int8, *w_shape) >> 4
    low, high = (w.take(range(first, w_shape[axis], 2), axis) for first in (0, 1))
    y = g.AscendDequant(getattr(g, op)(q, low & 15 | high << 4, **attributes), words(1))
    kernels = g.check(y, in_float(op, steps, w, **attributes))
    assert {"qconv.gemm", "qmatmul.gemm"} & set(kernels)


def test_gemm(g):
    (q, steps), w, b = quantized(g, 3, 20), g.integers(np.int8, 6, 20), bias(g, 6)
    y = g.AscendDequant(g.Gemm(q, w, b, transB=1), words(0.25))
    assert g.check(y, f32(steps @ w.T + b) / 4) == ["quantize.vector", "qmatmul.gemm"]


def test_matmul_scales_run_along_the_last_axis(g):
    (q, steps), w, b = quantized(g, 2, 5, 12), g.integers(np.int8, 12, 5), bias(g, 5)
    scales = np.abs(g.floats(5))
    y = g.AscendDequant(g.Add(b, g.MatMul(q, w)), words(scales))
    assert g.check(y, f32(steps @ w + b) * scales) == ["quantize.vector", "qmatmul.gemm"]


def test_matmul_of_two_activations(g):
    (p, left), (q, right) = quantized(g, 2, 5, 12, offset=0.0), quantized(g, 2, 12, 3, offset=0.0)
    g.check(g.AscendDequant(g.MatMul(p, q), words(1)), f32(left @ right))


def test_a_16_bit_layer(g):
    x, w = g.floats(3, 8), g.integers(np.int8, 8, 4)
    q = g.AscendQuant(g.input(x), scale=500.0, offset=3.0, dst_type="INT16")
    g.check(g.AscendDequant(g.MatMul(q, w), words(1)), f32(np.rint(x * f32(500)) @ w))


@pytest.mark.parametrize("opset", [10, 13, 18])
def test_the_offset_travels_through_pad_and_reshape(opset):
    g = DialectGraph(opset)
    (q, steps), pads = quantized(g, 2, 16), [0, 0, 1, 1, 0, 0, 1, 1]
    q = g.Reshape(q, [1, 2, 4, 4])
    q = g.Pad(q, pads=pads) if opset < 11 else g.Pad(q, pads)
    y = g.AscendDequant(g.AveragePool(q, kernel_shape=[3, 3]), words(2))
    padded = np.pad(steps.reshape(1, 2, 4, 4), [(0, 0), (0, 0), (1, 1), (1, 1)])
    g.check(y, 2 * in_float("AveragePool", padded, kernel_shape=[3, 3]), atol=1e-4)


@pytest.mark.parametrize("offset", [0, 2])
def test_weight_quant_and_a_float_bias(g, offset):
    (q, steps), w, b = quantized(g, 1, 4, 5), g.integers(np.int8, 3, 4, 2) >> 4, bias(g, 3)
    weights = g.AscendWeightQuant(w, np.full((3, 1, 1), offset, np.int8), dst_type="INT4")
    y = g.AscendDequant(g.Conv(q, weights, g.Cast(b, to=1)), words(1))
    g.check(y, in_float("Conv", steps, w - offset, b))


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda g, q: g.AscendAntiQuant(q, offset=1.0), "scale is missing"),
        (lambda g, q: g.AscendAntiQuant(q, scale=1.0, dtype=27), "dtype is 27"),
        (lambda g, q: g.AscendDequant(q, words(1, 1 << 8)), "bit above 39"),
        (lambda g, q: g.AscendDequant(q, words([1, 2, 3])), "3 scales do not suit axis 1"),
        (lambda g, q: g.AscendRequant(q, words(1)), "bit 46"),
        (lambda g, q: g.AscendDequantS16(q, words(1)), "AscendDequantS16.*not published"),
        (lambda g, q: g.BasicLSTMInplaceFillWindowCache(q), "BasicLSTM.*not published"),
        (lambda g, q: g.Conv(q, g.floats(3, 4, 1)), "the other is float32"),
        (lambda g, q: g.Pad(q, [0] * 6, np.int8(1)), "constant 0"),
        (lambda g, q: g.Conv(g.Neg(q), g.integers(np.int8, 3, 4, 1)), "must be a float"),
    ],
)
def test_refusals(g, build, complaint):
    g.refuses(build(g, quantized(g, 1, 4, 5)[0]), complaint)


def test_the_demo_reads_its_digits_on_integer_kernels():
    folder = helpers.ROOT / "examples" / "digits"
    model = onnx.load(folder / "digits_ascend.onnx")
    (logits,) = helpers.run_lonnx(model, {"images": np.load(folder / "images.npy")})
    np.testing.assert_array_equal(logits.argmax(axis=1), np.load(folder / "labels.npy"))
    layers = [kernel for kernel in helpers.kernels(model) if "conv" in kernel or "matmul" in kernel]
    assert layers == ["qconv.gemm", "qconv.gemm", "qmatmul.gemm"]
