"""Transcendental operators as models use them. test_math.c measures the functions themselves."""

import ml_dtypes
import numpy as np
import pytest
from helpers import make_model, node, run_lonnx
from onnx import TensorProto

FUNCTIONS = {
    "Acos": np.arccos,
    "Acosh": np.arccosh,
    "Asin": np.arcsin,
    "Asinh": np.arcsinh,
    "Atan": np.arctan,
    "Atanh": np.arctanh,
    "Cos": np.cos,
    "Cosh": np.cosh,
    "Elu": lambda x: np.where(x > 0, x, np.expm1(x)),
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sin": np.sin,
    "Sinh": np.sinh,
    "Tan": np.tan,
    "Tanh": np.tanh,
}


def run(op, x, reference=False, **attributes):
    model = make_model([node(op, ["x"], ["y"], **attributes)], {"x": x}, ["y"], opset=29)
    return run_lonnx(model, {"x": x}, reference=reference)[0]


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
@pytest.mark.parametrize("op", FUNCTIONS)
def test_relative_error_is_small_at_every_size(op, dtype):
    sizes = np.array([0, 1e-8, 1e-3, 0.3, 0.9, 1, 1.5, 7, 80, 3e7, 1e30, np.inf, np.nan])
    with np.errstate(all="ignore"):
        x = np.concatenate([sizes, -sizes]).astype(dtype)
        expected = FUNCTIONS[op](x.astype(float)).astype(dtype).astype(float)
    tolerance = 4 * float(ml_dtypes.finfo(dtype).eps)
    for reference in (False, True):
        np.testing.assert_allclose(run(op, x, reference).astype(float), expected, rtol=tolerance)


def test_gelu_keeps_the_limits_of_its_formula():
    x = np.float32([-np.inf, -1e30, -20, 20, 3e38, np.inf, np.nan])
    expected = np.float32([np.nan, 0, 0, 20, 3e38, np.inf, np.nan])
    np.testing.assert_array_equal(run("Gelu", x), expected)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("length", [3, 2500])
def test_log_softmax(length, axis):
    x = np.random.default_rng(0).normal(1000, 30, (19, length)).astype(np.float32)
    x[0, 1], x[1, 2], x[2, 0], x[3] = -np.inf, np.inf, np.nan, -np.inf
    with np.errstate(all="ignore"):
        shifted = x - x.max(1, keepdims=True).astype(float)
        expected = shifted - np.log(np.exp(shifted).sum(1, keepdims=True))
    y = run("LogSoftmax", x, axis=1) if axis else run("LogSoftmax", x.T.copy(), axis=0).T
    np.testing.assert_allclose(y, expected, rtol=3e-7, atol=3e-7)


def test_a_double_just_above_a_power_of_two_rounds_up():
    x = np.float64([2**100, np.nextafter(2.0**100, np.inf)])
    assert run("Cast", x, to=TensorProto.FLOAT8E8M0).astype(float).tolist() == [2**100, 2**101]
