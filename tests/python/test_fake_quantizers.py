"""QONNX, FakeQuantize and MQBench, against the formulas in docs/vendors.md."""

import itertools

import numpy as np
import onnxruntime
import pytest
from dialects import exported, in_float
from vendor_nodes import ROUNDINGS, VendorGraph, bf16, f16, f32, floor_log2, with_neighbours

TIES = with_neighbours([*np.arange(-40, 41) / 4, 0.25 + 2**22, -1e9, 1e9])
BY_ROW = f32([[0.5], [0.25], [0.3]])


@pytest.fixture
def g():
    return VendorGraph("qonnx.custom_op.general")


def bounds(bits, signed, narrow):
    if signed:
        return f32(-(2.0 ** (bits - 1)) + narrow), f32(2.0 ** (bits - 1) - 1)
    return f32(0), f32(2.0**bits - 1 - narrow)


def quant(x, s, z, bits, *, signed=1, narrow=0, mode="ROUND"):
    v = x / f32(s) + f32(z)
    codes = ROUNDINGS[mode](np.clip(v, *bounds(bits, signed, narrow)))
    codes = np.where((bits == 1) & bool(signed), np.where(v >= 0, f32(1), f32(-1)), codes)
    return (codes - f32(z)) * f32(s)


@pytest.mark.parametrize("mode", ROUNDINGS)
def test_quant_rounds_ties_and_their_neighbours(g, mode):
    x, expected = g.input(TIES, [3, None]), {}
    for s, z, bits in [(0.5, 0, 4), (0.5, 1, 8), (BY_ROW, 0, 3), (0.5, 0.25, 5), (0.5, 0, 32)]:
        y = g.Quant(x, s, f32(z), f32(bits), signed=1, narrow=0, rounding_mode=mode.lower())
        expected[y] = quant(TIES, s, z, bits, mode=mode)
    g.matches(expected)


@pytest.mark.parametrize(("signed", "narrow"), [(0, 0), (0, 1), (1, 0), (1, 1)])
def test_quant_ranges(g, signed, narrow):
    x, expected = g.input(TIES), {}
    widths = [*map(np.int64, (1, 2, 8, 9)), np.int64([[1], [4], [8]])]
    for bits, z in itertools.product(widths, [np.int64(0), np.int64([[3], [-2], [200]])]):
        y = g.IntQuant(x, 0.0625, z, bits, signed=signed, narrow=narrow)
        expected[y] = quant(TIES, 0.0625, z, bits, signed=signed, narrow=narrow)
    g.matches(expected)


def test_parameters_broadcast_and_may_be_computed(g):
    x, scales = g.floats(3, 4), abs(g.floats(2, 3, 4)) + 0.1
    expected = {
        g.Quant(g.input(x), s, 0.0, 4.0, signed=1, narrow=0): quant(x, value, 0, 4)
        for s, value in [
            (scales, scales),
            (scales[0], scales[0]),
            (scales[:1, :1, :1], scales[:1, :1, :1]),
            (g.input(scales[0, 0]), scales[0, 0]),
        ]
    }
    g.matches(expected)


@pytest.mark.parametrize("dtype", [f16, bf16])
def test_narrow_floats_are_rounded_once(g, dtype):
    x, s = (9 * g.floats(200)).astype(dtype), np.asarray(0.0713, dtype)
    to = {f16: 10, bf16: 16}[dtype]
    y = g.Quant(g.Cast(g.input(f32(x)), to=to), s, 0.0, 8.0, signed=1, narrow=0)
    g.matches({g.Cast(y, to=1): f32(quant(f32(x), s, 0, 8).astype(dtype))})


def test_bipolar_quant(g):
    x = f32([[0, -0.0, -1e-40, 3]] * 3)
    signs = np.where(x >= 0, f32(1), f32(-1))
    g.matches({g.BipolarQuant(g.input(x), s): signs * s for s in (BY_ROW, f32([0.1]))})


@pytest.mark.parametrize("mode", ["FLOOR", "ROUND", "CEIL"])
def test_trunc_in_both_forms(g, mode):
    x, expected = g.free(TIES), {}
    s, rounded = f32(0.125), ROUNDINGS[mode]
    for z, out_s, t in f32([(0, 0.5, 4), (4, 0.36, 4), (3, 0.35, 2), (1, 0.0625, 0.5)]):
        codes = np.rint(TIES / s + z)
        for signed, narrow in [(1, 0), (0, 1)]:
            y = g.Trunc(x, s, z, 8.0, out_s, 4.0, rounding_mode=mode, signed=signed, narrow=narrow)
            clamped = np.clip(codes / t, *bounds(4, signed, narrow))
            expected[y] = (rounded(clamped) - z / t) * out_s
        expected[g.Trunc(x, s, z, 8.0, 5.0, rounding_mode=mode)] = (rounded(codes / 8) - z) * s
    g.matches(expected)


def float_quant(v, e, m, bias, largest, mode):
    """The rounded values, and the limit on their size."""
    step = np.ldexp(f32(1), np.maximum(floor_log2(v), 1 - bias) - m)
    return ROUNDINGS[mode](v / step) * step, min(largest, (2 - 2.0**-m) * 2.0 ** (2**e - 1 - bias))


@pytest.mark.parametrize("mode", ["ROUND", "FLOOR", "UP", "HALF_DOWN"])
def test_float_quant_is_exact_beside_powers_of_two(g, mode):
    grid = np.outer(2.0 ** np.r_[-130, -12:12, 60, 120], np.arange(16, 32) / 16).ravel()
    x, expected = with_neighbours([0, *grid, *-grid]), {}
    name = g.free(x)
    for form in [(4, 3, 7, 448), (2, 1, 1, 100), (5, 0, 20, 1e9), (8, 7, 127, 2.0**127)]:
        v, limit = float_quant(x / f32(2), *form, mode)
        y = g.FloatQuant(name, 2.0, *map(float, form), rounding_mode=mode, has_subnormal=0)
        expected[y] = 2 * np.clip(v, -f32(limit), f32(limit))
    g.matches(expected)


def test_float_quant_takes_fed_parameters_and_survives_onnxruntimes_optimizer(g):
    x, biases = 9 * g.floats(6, 20), np.arange(-2, 4)[:, None]
    y = g.FloatQuant(g.input(x), 1.0, 4.0, 2.0, g.input(f32(biases)), g.input(f32([1e9])))
    expected = np.stack(
        [
            float_quant(row, 4, 2, *bias, 1e9, "ROUND")[0]
            for row, bias in zip(x, biases, strict=True)
        ]
    )
    g.matches({y: expected})
    session = onnxruntime.InferenceSession(exported(g.model(y)).SerializeToString())
    np.testing.assert_array_equal(session.run(None, g.feed)[0], expected)


@pytest.mark.parametrize(("has_inf", "overflow"), [(1, np.inf), (0, np.nan)])
def test_float_quant_without_saturation(g, has_inf, overflow):
    x = g.input(f32([0, 464, 465, -470]))
    y = g.FloatQuant(x, 1.0, 4.0, 3.0, 7.0, 448.0, saturation=0, has_inf=has_inf, has_nan=1)
    g.matches({y: f32([0, 448, overflow, -overflow])})


@pytest.mark.parametrize(
    ("shape", "layout", "axis"),
    [
        ((2, 3), "", 1),
        ((2, 4, 3), "", 2),
        ((2, 3, 4), "NCW", 1),
        ((1, 3, 2, 4), "", 1),
        ((1, 2, 4, 3), "NHWC", 3),
    ],
)
def test_multi_threshold_counts_unsorted_and_repeated_thresholds(g, shape, layout, axis):
    x, expected = np.rint(3 * g.floats(*shape)), {}
    x.flat[:3] = np.inf, -np.inf, np.nan
    for rows, count in [(3, 1), (3, 7), (1, 8), (3, 20)]:
        thresholds = np.rint(3 * g.floats(rows, count))
        given = g.input(thresholds) if count == 7 else thresholds
        y = g.MultiThreshold(
            g.free(x), given, out_scale=2.0, out_bias=-1.5, data_layout=layout, out_dtype="INT4"
        )
        counts = (np.moveaxis(x, axis, -1)[..., None] >= thresholds).sum(-1)
        expected[y] = f32(2 * np.moveaxis(counts, -1, axis) - 1.5)
    g.matches(expected)


def test_xnor_popcount_counts_equal_pairs(g):
    a, b = f32(g.floats(2, 3, 33) > 0), f32(g.floats(33, 5) > 0)
    steps = g.matches({g.XnorPopcountMatMul(g.free(a), b): f32((a[..., None] == b).sum(-2))})
    assert "qmatmul" in steps


def fake_quantize(x, lo, hi, out_lo, out_hi, levels):
    steps = f32(levels - 1)
    codes = np.rint((np.clip(x, lo, hi) - lo) / (hi - lo) * steps)
    return codes / steps * (out_hi - out_lo) + out_lo


@pytest.mark.parametrize(
    ("limits", "levels"),
    [
        ((-1, 2, -1, 2), 4),  # An odd zero point, at which QuantizeLinear's ties go the other way.
        ((0, 1, 0, 1), 256),
        ((-1, 1, -1, 1), 256),
        ((-8, 7.5, -8, 7.5), 32),
        ((-4, 4, 2, 10), 9),
        ((-4, 4, 4, -4), 1025),
        ((-BY_ROW, 4 * BY_ROW, -BY_ROW, 4 * BY_ROW), 6),
        ((-BY_ROW, 8, 0, 15), 16),
    ],
)
def test_fake_quantize_at_ties(limits, levels):
    g, limits = VendorGraph("org.openvinotoolkit"), [np.asarray(each, f32) for each in limits]
    expected = fake_quantize(TIES, *limits, levels)
    x = g.input(TIES)
    outputs = [g.FakeQuantize(x, *given, levels=levels) for given in (limits, map(g.input, limits))]
    g.matches(dict.fromkeys(outputs, expected), atol=2e-6)


def test_fake_quantize_with_equal_bounds_is_a_threshold():
    g = VendorGraph("org.openvinotoolkit")
    y = g.FakeQuantize(g.input(TIES), BY_ROW, BY_ROW, -1.0, 1.0, levels=2)
    g.matches({y: np.where(TIES > BY_ROW, f32(1), f32(-1))})


def affine(x, s, z, low, high):
    return (np.clip(np.rint(x / f32(s)) + f32(z), low, high) - f32(z)) * f32(s)


@pytest.mark.parametrize(("low", "high"), [(0, 255), (-8, 7), (0, 1023)])
def test_mqbench_adds_the_zero_point_after_rounding(low, high):
    g, limits = VendorGraph(""), np.int64([low, high])
    x, zeros = g.input(TIES), np.int32([1, 0, 5])
    expected = {
        g.FixedPerTensorAffine(x, np.float64(0.5), np.int64(3), *limits): (0.5, 3),
        g.LearnablePerTensorAffine(x, f32([0.5]), f32([2.6]), *limits): (0.5, 3),
        g.FixedPerChannelAffine(x, BY_ROW.ravel(), zeros, np.int64(0), *limits): (
            BY_ROW,
            zeros[:, None],
        ),
    }
    g.matches({y: affine(TIES, s, z, low, high) for y, (s, z) in expected.items()})


# Each form adds a quantizer for the codes from low to high, and returns it with its result.


def as_qonnx(g, name, x, s, low, high):
    bits, signed, narrow = (high - low).bit_length(), low < 0, low == -high
    y = g.Quant(name, s, 0.0, float(bits), signed=signed, narrow=narrow)
    return y, quant(x, s, 0, bits, signed=signed, narrow=narrow)


def as_fake_quantize(g, name, x, s, low, high):
    limits = [low * s, high * s] * 2
    y = g.FakeQuantize(name, *limits, levels=high - low + 1)
    return y, fake_quantize(x, *limits, high - low + 1)


def as_mqbench(g, name, x, s, low, high):
    zeros = np.zeros(s.size, np.int32)
    y = g.FixedPerChannelAffine(name, s.ravel(), zeros, *np.int64([0, low, high]))
    return y, affine(x, s, 0, low, high)


@pytest.mark.parametrize("form", [as_qonnx, as_fake_quantize, as_mqbench])
@pytest.mark.parametrize("top", [127, 7])
def test_a_residual_block_runs_on_the_integer_kernels(form, top):
    g = VendorGraph("")

    def weights(*shape):
        w = g.floats(*shape) / 8
        steps = abs(w).max(tuple(range(1, w.ndim)), keepdims=True) / f32(top)
        return form(g, w, w, steps, -top, top)

    def unsigned(name, x):
        return form(g, g.Relu(name), np.maximum(x, 0), f32(2.1 / top), 0, 2 * top + 1)

    x, bias = g.floats(1, 8, 5, 5), g.floats(8)
    step = f32(3.1 / top)
    name, x = form(g, g.input(x), x, step, -top - 1, top)
    (w_name, w), (v_name, v) = weights(8, 8, 3, 3), weights(4, 8, 1, 1)
    b_name, bias = g.Quant(bias, 0.001, 0.0, 32.0, signed=1, narrow=0), quant(bias, 0.001, 0, 32)
    y_name = g.Conv(name, w_name, b_name, pads=[1] * 4)
    y_name, y = form(g, y_name, in_float("Conv", x, w, bias, pads=[1] * 4), 1.3 * step, -top, top)
    y_name, y = unsigned(g.Add(y_name, name), y + x)
    steps = g.matches({g.Conv(y_name, v_name): in_float("Conv", y, v)}, atol=1e-4)
    assert [op for op in steps[steps.index("qconv") :] if op != "transpose"] == ["qconv", "qconv"]


@pytest.mark.parametrize(
    "activation",
    [
        lambda g, x: (g.BipolarQuant(g.input(x), 0.5), np.where(x >= 0, f32(0.5), f32(-0.5))),
        lambda g, x: (
            g.Quant(g.input(x), 0.1, 9.0, 5.0, signed=0, narrow=0, rounding_mode="FLOOR"),
            quant(x, 0.1, 9, 5, signed=0, mode="FLOOR"),
        ),
    ],
)
def test_any_codes_that_fit_bytes_reach_the_integer_kernels(g, activation):
    (name, x), w = activation(g, g.floats(3, 40)), g.floats(6, 40)
    y = g.MatMul(name, g.Transpose(g.BipolarQuant(w, 0.25)))
    assert "qmatmul" in g.matches({y: x @ np.sign(w).T / 4}, atol=1e-5)


def test_refusals(g):
    x = g.input(TIES)
    for y, complaint in [
        (lambda: g.Quant(x, 1.0, 0.0, g.input(f32([4])), signed=1, narrow=0), "must be a constant"),
        (lambda: g.Quant(x, 1.0, 0.0, 0.0, signed=1, narrow=0), "at least 1"),
        (lambda: g.Trunc(x, 1.0, 0.0, 8.0, 4.0, rounding_mode="odd"), 'is "odd", but must be'),
        (lambda: g.MultiThreshold(x, g.floats(3, 2)), "does not suit axis 1"),
        (lambda: g.MultiThreshold(x, g.floats(3)), "must be a matrix"),
    ]:
        g.nodes.clear()
        g.refuses(y(), complaint)
    g = VendorGraph("")
    g.refuses(g.FakeQuantize(g.input(TIES), 0.0, 1.0, 0.0, 1.0, levels=1), "at least 2")
