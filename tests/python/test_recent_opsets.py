"""What opsets 28 and 29 added to ordinary operators, beyond ONNX's node cases."""

import helpers
import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper, load
from single import floats, integers
from specified import build, check, evaluate

import lonnx

FLOATS = {np.float64: 1e-12, np.float32: 1e-5, np.float16: 2e-3, ml_dtypes.bfloat16: 2e-2}
INF, NAN = np.inf, np.nan


@pytest.mark.parametrize("dtype", FLOATS)
def test_gated_activations(dtype):
    a, b = floats(3, 20, dtype=dtype), floats(3, 20, dtype=dtype)
    x, linear = a.astype(float), b.astype(float)
    tolerance = {"rtol": FLOATS[dtype], "atol": FLOATS[dtype] / 10}
    swish = x / (1 + np.exp(-1.5 * x))
    check("SwiGLU", a, b, alpha=1.5, expected=(swish * linear).astype(dtype), **tolerance)
    gelu = x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))
    check("GeGLU", a, b, approximate="tanh", expected=(gelu * linear).astype(dtype), **tolerance)
    check("GeGLU", a, b, rtol=max(FLOATS[dtype], 1e-5), atol=1e-6)


@pytest.mark.parametrize("op", ["SwiGLU", "GeGLU"])
@pytest.mark.parametrize("free", [0, 9])
def test_gated_activations_do_not_broadcast(op, free):
    with pytest.raises(lonnx.Error, match=r"an input is float32\[1,4\]"):
        helpers.run_lonnx(*build(op, floats(3, 4), floats(1, 4), free=free))


@pytest.mark.parametrize("dtype", FLOATS)
def test_log_cum_sum_exp(dtype):
    edges = [[-INF, -INF, 1, -INF], [1, INF, INF, -INF], [INF, NAN, 1, INF], [-9e3, 0, 9e3, 9e3]]
    for x, axis in (np.array(edges, dtype), -1), (floats(300, 2, dtype=dtype), 0):
        with np.errstate(invalid="ignore"):
            expected = np.logaddexp.accumulate(x.astype(float), axis).astype(dtype)
        check("LogCumSumExp", x, axis=axis, expected=expected, rtol=FLOATS[dtype])
    check("LogCumSumExp", floats(2, 0, dtype=dtype), axis=1)


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.int32, np.int64, np.uint8, np.uint64])
def test_shifts_by_any_amount(dtype):
    bits = np.iinfo(dtype).bits
    x = integers(dtype, 12, 1)
    amounts = np.array([0, 1, bits - 1, bits, 64, 127, -1, -128]).astype(dtype)
    wide = [min(int(amount) % 2**bits, bits) for amount in amounts]
    for direction, shift in ("LEFT", int.__lshift__), ("RIGHT", int.__rshift__):
        rows = [[shift(int(value), amount) % 2**64 for amount in wide] for value in x.ravel()]
        check("BitShift", x, amounts, direction=direction, expected=np.uint64(rows).astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_floored_remainder_has_the_sign_of_the_divisor(dtype):
    x = np.array([0, -0.0, 4, -4, 5.5, -5.5, INF, -INF, NAN], dtype)
    (y,) = helpers.run_lonnx(*build("Mod", x[:, None], x))
    with np.errstate(invalid="ignore"):
        expected = np.mod(x[:, None].astype(float), x.astype(float))
    np.testing.assert_array_equal(y.astype(float), expected)
    assert (np.signbit(y.astype(float)) == np.signbit(expected))[~np.isnan(expected)].all()


@pytest.mark.parametrize("shape", [(4,), (3, 4), (2, 3, 4), (2, 0, 3, 4), (2, 2, 0)])
@pytest.mark.parametrize("transposed", [0, 1])
def test_gemm_of_any_rank(shape, transposed):
    a, b, c = floats(*shape), floats(5, shape[-1]), floats(*shape[:-1], 1)
    expected = 2 * (a @ b.T) + c / 2
    if transposed and a.ndim > 1:
        a = np.ascontiguousarray(a.swapaxes(-1, -2))
    options = {"alpha": 2.0, "beta": 0.5, "transA": transposed, "transB": 1}
    check("Gemm", a, b, c, expected=expected, rtol=1e-5, atol=1e-5, **options)


def check_mean(rows, expected, rtol=0):
    """The first row is the data, and the others update all of it but one last element."""
    data, updates = np.append(rows[0], rows[0, :1]), rows[1:].ravel()
    indices = np.tile(np.arange(-len(data), -1, dtype=np.int32), len(rows) - 1)
    options = {"reduction": "mean", "expected": np.append(expected, data[-1:]), "rtol": rtol}
    check("ScatterElements", data, indices, updates, **options)
    check("ScatterND", data, indices[:, None], updates, **options)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64, np.uint64])
def test_an_integer_mean_rounds_down_and_does_not_overflow(dtype):
    rows = integers(dtype, 3, 20)
    rows[:, 0], rows[:, 1] = np.iinfo(dtype).min, np.iinfo(dtype).max
    check_mean(rows, (rows.astype(object).sum(0) // 3).astype(dtype))


@pytest.mark.parametrize("dtype", FLOATS)
def test_a_float_mean_does_not_overflow(dtype):
    large = float(ml_dtypes.finfo(dtype).max) / 2
    rows = [[1, large, INF, INF, NAN], [2, large, 1, -INF, 1], [6, large, -large, 1, 1]]
    check_mean(np.array(rows, dtype), np.array([3, large, INF, NAN, NAN], dtype), 1e-15)


def test_a_mean_of_slices():
    x, updates = floats(2, 3), floats(4, 2, 3)
    tolerance = {"reduction": "mean", "rtol": 1e-5, "atol": 1e-6}
    check("ScatterND", x, np.array([[1], [1]]), updates[0], **tolerance)
    check("ScatterND", x, np.zeros((4, 0), np.int64), updates, **tolerance)


def test_new_attributes():
    check("SpaceToDepth", floats(2, 3, 4, 6), blocksize=2, mode="CRD")
    x = floats(2, 3, 4)
    expected = (x - x.mean()) / (x.std() + np.float32(0.5))
    model, feeds = build("MeanVarianceNormalization", x, epsilon=0.5)
    model.graph.node[0].attribute.append(helper.make_attribute("axes", [], attr_type=7))
    helpers.assert_same(helpers.run_lonnx(model, feeds), [expected])
    check("HammingWindow", np.int64(5), alpha=2.0, beta=0.0, expected=np.full(5, 2, np.float32))


def test_an_export_keeps_the_older_hamming_window(tmp_path):
    model = helpers.parse(
        """g (int64 n) => (float[?] y) { y = f.window (n) }
        <domain: "f", opset_import: ["": 28]>
        window (n) => (y) { y = HammingWindow <periodic = 0> (n) }""",
        29,
    )
    feeds = {"n": np.array(9)}
    expected = np.float32(25 / 46 - 21 / 46 * np.cos(np.linspace(0, 2 * np.pi, 9)))
    helpers.assert_same(helpers.run_lonnx(model, feeds), [expected])
    (tmp_path / "m.onnx").write_bytes(model.SerializeToString())
    lonnx.export(tmp_path / "m.onnx", tmp_path / "exported.onnx")
    helpers.assert_same(evaluate(load(tmp_path / "exported.onnx"), feeds), [expected])


@pytest.mark.parametrize("to", [TensorProto.INT4, TensorProto.UINT4, TensorProto.INT2])
def test_a_float_beyond_a_packed_integer_type_becomes_0(to):
    check("Cast", np.append(np.arange(-10, 18, 0.25), [NAN, INF]).astype(np.float32), to=to)


def test_bfloat16_in_operators_that_lacked_it():
    x = np.array([[3, 1, 3], [-2, 1, 0.5]], ml_dtypes.bfloat16)
    check("Celu", x, expected=np.where(x > 0, x, np.expm1(x)), rtol=2e-2)
    check("Compress", x, np.array([True, False, True]), axis=1)
    check("Einsum", x, x, equation="ij,kj", expected=(x @ x.T).astype(x.dtype))
    check("OneHot", np.array([1, -1]), np.int64(3), x[0, :2])
    check("ReverseSequence", x, np.array([2, 1, 2]))
    check("Unique", x, expected=np.array([-2, 0.5, 1, 3], x.dtype))
