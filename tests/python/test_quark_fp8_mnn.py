"""Quark, TensorRT's FP8 pair and MNN, against the formulas in docs/vendors.md."""

import math

import helpers
import ml_dtypes
import numpy as np
import pytest
from dialects import exported, in_float
from vendor_nodes import ROUNDINGS, VendorGraph, bf16, f16, f32, floor_log2, with_neighbours

TIES = with_neighbours([*np.arange(-12, 13) / 4, 1e4, -3e9, 3e9, 1e12])
SCALES = f32([0.5, 0.25, 0.3])
MODES = [ROUNDINGS["HALF_UP"], lambda v: np.floor(np.float64(v) + 0.5), np.rint]
ELEMENTS = {
    "fp8_e5m2": ml_dtypes.float8_e5m2,
    "fp8_e4m3": ml_dtypes.float8_e4m3fn,
    "fp6_e3m2": ml_dtypes.float6_e3m2fn,
    "fp6_e2m3": ml_dtypes.float6_e2m3fn,
    "fp4_e2m1": ml_dtypes.float4_e2m1fn,
}


@pytest.fixture
def g():
    return VendorGraph("com.amd.quark")


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", "u2", "i4", "u4"])
def test_the_extended_pair_in_integers(g, dtype):
    limits = np.iinfo(dtype)
    zeros, s = np.array([1, 0, limits.max // 2], dtype), SCALES[:, None]
    z = np.float64(zeros)[:, None]
    codes = np.clip(np.rint(TIES / s) + z, limits.min, limits.max)
    q = g.ExtendedQuantizeLinear(g.free(TIES), SCALES, zeros)
    y = g.ExtendedDequantizeLinear(q, SCALES, zeros)
    across = g.VitisQuantizeLinear(g.free(TIES.T.copy()), SCALES, zeros, axis=-1)
    g.matches({q: codes.astype(dtype), y: f32(codes - z) * s, across: codes.astype(dtype).T})


@pytest.mark.parametrize(("dtype", "limit"), [(f16, 65504), (bf16, np.inf)])
def test_the_extended_pair_in_floats(dtype, limit):
    g, s, z = VendorGraph("com.vai.quantize"), f32(0.3), np.asarray(1.5, dtype)
    y = g.VitisDequantizeLinear(g.VitisQuantizeLinear(g.free(TIES), s, z), s, z)
    g.matches({y: (f32(np.clip(TIES / s + f32(z), -limit, limit).astype(dtype)) - f32(z)) * s})


def test_the_extended_pair_runs_on_the_integer_kernels(g):
    def pair(x, s, z):
        return g.ExtendedDequantizeLinear(g.ExtendedQuantizeLinear(x, s, z), s, z)

    x, w, bias = (np.rint(9 * g.floats(*shape)) for shape in [(1, 4, 3, 3), (3, 4, 1, 1), (3,)])
    weights = pair(w, f32([1, 0.5, 0.25]), np.int8([0] * 3))
    y = g.Conv(pair(g.input(x), 0.5, np.uint8(99)), weights, pair(bias, 0.5, np.int32(0)))
    assert "qconv" in g.matches({y: in_float("Conv", x, w, bias)})


def by_blocks(x, axis, size, rounded):
    """Call rounded(values, 2^E) for each block's finite values."""
    y = np.moveaxis(np.float64(x), axis, -1)
    for row in np.ndindex(y.shape[:-1]):
        for first in range(0, y.shape[-1], size):
            block = y[row][first : first + size]
            values = block[np.isfinite(block)]
            if values.any():
                unit = 2.0 ** max(floor_log2(abs(values).max()), -127)
                block[np.isfinite(block)] = rounded(values, unit)
    return f32(np.moveaxis(y, -1, axis))


def in_steps(fraction, low, high, mode):
    def rounded(values, unit):
        return np.clip(MODES[mode](values / (unit * fraction)), low, high) * unit * fraction

    return rounded


def blocky(g):
    """Ties, and blocks that are zero, huge, subnormal, not finite, and just below a power of 2."""
    x = np.rint(g.floats(8, 11, 2) * 100) / 64
    x[:3] *= f32([0, 2.0**120, 2.0**-130])[:, None, None]
    x[3, :3, 0] = np.inf, -np.inf, np.nan
    x[4, 0] = with_neighbours([8, -8])[[2, 1], [0, 1]]
    return x


@pytest.mark.parametrize("mode", range(3))
def test_blocks_of_integers(g, mode):
    x = blocky(g)
    name, row = g.free(x), x[5, :, 0]
    sixteen = in_steps(2**-6, -127, 127, mode)
    g.matches(
        {
            g.BFPQuantizeDequantize(name, rounding_mode=mode): by_blocks(x, 1, 8, sixteen),
            g.BFPQuantizeDequantize(row, rounding_mode=mode): by_blocks(row, 0, 8, sixteen),
            g.BFPFixNeuron(
                g.input(x), rounding_mode=mode, bit_width=13, block_size=2, axis=-1
            ): by_blocks(x, 2, 2, in_steps(2**-3, -15, 15, mode)),
            g.MXQuantizeDequantize(name, rounding_mode=mode): by_blocks(
                x, 1, 32, in_steps(2**-6, -128, 127, mode)
            ),
        }
    )


@pytest.mark.parametrize("element", ELEMENTS)
def test_blocks_of_small_floats(g, element):
    x, limits = blocky(g), ml_dtypes.finfo(ELEMENTS[element])
    x[5:] *= f32(2.0 ** g.rng.integers(-30, 1, (3, 11, 2)))

    def rounded(values, unit):
        unit, top = unit / 2.0 ** (limits.maxexp - 1), float(limits.max)
        return np.float64(np.clip(values / unit, -top, top).astype(limits.dtype)) * unit

    y = g.MXFixNeuron(g.input(x), element_dtype=element, block_size=4, scale_dtype="e8m0")
    g.matches({y: by_blocks(x, 1, 4, rounded)})


@pytest.mark.parametrize(
    "attribute",
    [
        {"bfp_method": "to_bfp_prime"},
        {"convert_to_bfloat_before_bfp": 1},
        {"use_compiler_version_cpu_kernel": 1},
        {"bit_width": 8},
        {"block_size": 0},
        {"rounding_mode": 3},
        {"axis": 2},
    ],
)
def test_bfp_refuses(g, attribute):
    g.refuses(g.BFPQuantizeDequantize(g.input(TIES), **attribute), *attribute)


@pytest.mark.parametrize("dtype", [f32, f16])
def test_the_fp8_pair_saturates(dtype):
    g, s = VendorGraph("trt", opset=17), dtype(0.3)
    x = dtype([*100 * g.floats(50), *g.floats(50) / 100, 6e4, -6e4])
    codes = np.clip(f32(x) / f32(s), -448, 448).astype(ml_dtypes.float8_e4m3fn)
    inputs = g.TRT_FP8QuantizeLinear(g.free(x), s), codes.view(np.uint8)
    g.matches({g.TRT_FP8DequantizeLinear(q, s): dtype(f32(codes) * f32(s)) for q in inputs})


def test_the_declared_type_between_the_fp8_pair_is_not_trusted():
    g, s = VendorGraph("trt"), f32([1, 2])
    q = g.TRT_FP8QuantizeLinear(g.input(f32([[-17, 1000]])), s)
    model = g.model(g.TRT_FP8DequantizeLinear(q, s))
    model.graph.value_info.append(helpers.declare(q, (np.uint8, [1, 2])))
    for y in helpers.run_lonnx(model, g.feed), helpers.run_onnxruntime(exported(model), g.feed):
        helpers.assert_same(y, [f32([[-16, 896]])])


@pytest.mark.parametrize(
    ("op", "function"),
    [("Log1p", math.log1p), ("Expm1", math.expm1), ("Erfc", math.erfc), ("ATan", math.atan)],
)
def test_mnn_functions_keep_their_digits(op, function):
    g = VendorGraph("")
    x = f32([0, 1e-30, -1e-9, 3e-8, 1e-5, -0.999, *np.linspace(-0.9, 9, 100), 40, math.inf])
    x = x if op == "Log1p" else np.r_[x, -x]
    g.matches({getattr(g, op)(g.free(x)): f32([*map(function, x)])}, rtol=1e-5)


def test_mnn_layer_norm():
    g = VendorGraph("")
    x, gamma, beta = g.floats(2, 3, 4), g.floats(3, 4), g.floats(3, 4)
    mean, variance = x.mean((1, 2), keepdims=True), x.var((1, 2), keepdims=True)
    y = g.LayerNorm(g.free(x), gamma, beta, axis=1, epsilon=0.5)
    assert g.matches({y: (x - mean) / np.sqrt(variance + 0.5) * gamma + beta}, atol=1e-5) == [
        "norm"
    ]
    g.refuses(g.LayerNorm(y, gamma, beta, group=2), "group")
