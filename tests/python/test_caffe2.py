"""Caffe2's Int8 operators, against the formulas in docs/dialects.md."""

from typing import NamedTuple

import numpy as np
import pytest
from dialects import DialectGraph, exported, in_float

f32 = np.float32
OUT = {"Y_scale": 0.25, "Y_zero_point": 90}
NHWC = {"order": "NHWC"}


class Quantized(NamedTuple):
    name: str
    data: np.ndarray
    real: np.ndarray


@pytest.fixture
def g():
    return DialectGraph(9, "org.pytorch._caffe2")


def to_bytes(real, scale=0.25, zero=90, low=0):
    return np.clip(np.rint(real / f32(scale)) + zero, low, 255).astype(np.uint8)


def quantized(g, *shape, scale=0.03125, zero=100):
    x = g.floats(*shape)
    data = to_bytes(x, scale, zero)
    name = g.Int8Quantize(g.input(x), Y_scale=scale, Y_zero_point=zero)
    return Quantized(name, data, (f32(data) - zero) * f32(scale))


def layer(g, *shape):
    """The weights' and the bias's names, and their real values."""
    w, b = g.integers(np.uint8, *shape), g.rng.integers(-999, 999, shape[0])
    weights = g.Int8GivenTensorFill(
        shape=shape, values=w.tobytes(), Y_scale=2**-7, Y_zero_point=121
    )
    bias = g.Int8GivenIntTensorFill(shape=shape[:1], values=b.tolist())
    return weights, bias, (f32(w) - 121) * 2**-7, b * 2**-12


def nchw(image):
    return np.moveaxis(image, -1, 1)


def nhwc(image):
    return np.moveaxis(image, 1, -1)


@pytest.mark.parametrize("domain", ["org.pytorch._caffe2", "_caffe2", ""])
def test_dequantize_uses_the_producers_parameters(domain):
    g = DialectGraph(11, domain)
    q = quantized(g, 2, 30)
    g.check(g.Int8Dequantize(q.name, Y_scale=9.0, Y_zero_point=9), q.real)


def test_dequantize_of_an_input_uses_its_own(g):
    data = g.integers(np.uint8, 5)
    g.check(g.Int8Dequantize(g.input(data), X_scale=0.5, X_zero_point=7), (f32(data) - 7) / 2)


@pytest.mark.parametrize(("op", "low"), [("Int8Conv", 0), ("Int8ConvRelu", 90)])
def test_conv(g, op, low):
    q, (w, b, *reals) = quantized(g, 2, 7, 6, 4), layer(g, 6, 3, 2, 2)
    window = {"pads": [1, 0, 2, 1], "strides": [2, 1], "dilations": [1, 2], "group": 2}
    y = getattr(g, op)(q.name, w, b, kernels=[3, 2], **window, **NHWC, **OUT)
    real = in_float("Conv", nchw(q.real), nchw(reals[0]), reals[1], **window)
    assert g.check(y, to_bytes(nhwc(real), low=low)) == ["quantize.vector", "qconv.gemm"]


@pytest.mark.parametrize("batch", [3, 0])
def test_fc_flattens(g, batch):
    q, (w, b, weights, bias) = quantized(g, batch, 4, 5), layer(g, 7, 20)
    y = g.Int8FC(q.name, w, b, **OUT)
    assert "qconv.gemm" in g.check(y, to_bytes(q.real.reshape(batch, 20) @ weights.T + bias))


def test_transposes_between_layers_cancel(g):
    y = quantized(g, 1, 4, 6, 6).name
    for _ in range(3):
        y = g.Int8Transpose(y, axes=[0, 2, 3, 1])
        y = g.Int8Conv(y, *layer(g, 4, 1, 1, 4)[:2], kernel=1, **NHWC, **OUT)
        y = g.Int8Transpose(y, axes=[0, 3, 1, 2])
    graph = exported(g.model(y)).graph
    steps = [node.op_type for node in graph.node if node.op_type != "Identity"]
    assert steps == ["QuantizeLinear"] + 3 * ["QLinearConv"]
    assert [list(t.dims) for t in graph.initializer if len(t.dims) == 4] == 3 * [[4, 4, 1, 1]]


@pytest.mark.parametrize(("op", "low"), [("Int8Add", 0), ("Int8Sum", 0), ("Int8AddRelu", 90)])
def test_add(g, op, low):
    a, b = quantized(g, 3, 40), quantized(g, 3, 40, scale=0.125, zero=140)
    g.check(getattr(g, op)(a.name, b.name, **OUT), to_bytes(a.real + b.real, low=low))


def softmax(x):
    return np.exp(x) / np.exp(x).sum(axis=(1, 2), keepdims=True)


@pytest.mark.parametrize(
    ("op", "attributes", "formula"),
    [
        ("Int8Relu", {}, lambda q: np.maximum(q.data, 100)),
        (
            "Int8LeakyRelu",
            {"alpha": 0.5, **OUT},
            lambda q: to_bytes(np.maximum(q.real, q.real / 2)),
        ),
        ("Int8Sigmoid", {}, lambda q: to_bytes(256 / (1 + np.exp(-q.real)), 1, 0)),
        ("Int8Softmax", {"Y_scale": 1 / 256}, lambda q: to_bytes(256 * softmax(q.real), 1, 0)),
        ("Int8Transpose", {}, lambda q: q.data.T),
        ("Int8Reshape", {"shape": [0, -1, 2]}, lambda q: q.data.reshape(2, 10, 2)),
        ("Int8Flatten", {"axis": 2}, lambda q: q.data.reshape(10, 4)),
        ("Int8Slice", {"dim": 1, "start_idx": 1, "end_idx": -1}, lambda q: q.data[:, 1:]),
        ("Int8Slice", {"dim": 1, "start_idx": -4, "end_idx": -2}, lambda q: q.data[:, 2:4]),
        ("Int8Slice", {"starts": [0, 0, 1], "ends": [-1, -1, 99]}, lambda q: q.data[:, :, 1:]),
        ("NCHW2NHWC", {}, lambda q: nhwc(q.data)),
        ("NHWC2NCHW", {}, lambda q: nchw(q.data)),
    ],
)
def test_one_input(g, op, attributes, formula):
    q = quantized(g, 2, 5, 4)
    g.check(getattr(g, op)(q.name, **attributes), formula(q))


def test_concat_does_not_rescale(g):
    a, b = quantized(g, 1, 2, 2, 3), quantized(g, 1, 2, 2, 1, scale=0.5, zero=7)
    y = g.Int8Dequantize(g.Int8Concat(a.name, b.name, **NHWC))
    g.check(y, (f32(np.concatenate([a.data, b.data], axis=3)) - 100) / 32)


def test_max_pool_ignores_padding(g):
    q, window = quantized(g, 1, 7, 7, 3), {"pads": [1] * 4, "strides": [2, 2]}
    expected = in_float("MaxPool", nchw(q.data), kernel_shape=[3, 3], **window)
    g.check(g.Int8MaxPool(q.name, kernel=3, **window, **NHWC), nhwc(expected).astype(np.uint8))


def test_average_pool_counts_padding(g):
    q = quantized(g, 1, 6, 6, 3)
    padded = np.pad(nchw(q.real), [(0, 0), (0, 0), (1, 1), (1, 1)])
    expected = to_bytes(nhwc(in_float("AveragePool", padded, kernel_shape=[3, 3])), 0.0131)
    y = g.Int8AveragePool(q.name, kernel=3, pads=[1] * 4, Y_scale=0.0131, Y_zero_point=90, **NHWC)
    g.check(y, expected)


@pytest.mark.parametrize(("op", "reduce"), [("Int8MaxPool", np.max), ("Int8AveragePool", np.mean)])
def test_global_pooling(g, op, reduce):
    q = quantized(g, 2, 3, 5, 4, scale=0.25, zero=90)
    y = getattr(g, op)(q.name, global_pooling=1, **NHWC, **OUT)
    g.check(y, to_bytes(reduce(q.real, axis=(1, 2), keepdims=True)))


@pytest.mark.parametrize(
    ("attributes", "scales"),
    [({"output_size": [6, 12]}, (2, 3)), ({"height_scale": 1.5, "width_scale": 0.5}, (1.5, 0.5))],
)
def test_resize(g, attributes, scales):
    q = quantized(g, 1, 3, 4, 2)
    rows, columns = (
        np.int64(np.arange(int(n * s)) / s) for n, s in zip((3, 4), scales, strict=True)
    )
    g.check(g.Int8ResizeNearest(q.name, **attributes), q.data[:, rows][:, :, columns])


@pytest.mark.parametrize(
    ("build", "complaint"),
    [
        (lambda g, q: g.Int8Relu(q, Y_scale=0.5), "Y_scale is 0.5, but must be 0.03125"),
        (lambda g, q: g.Int8Sigmoid(q, Y_zero_point=3), "Y_zero_point is 3, but must be 0"),
        (lambda g, q: g.Int8Relu(q, Y_scale_297=0.5), "Y_scale_297.*rewritten for CANN"),
        (lambda g, q: g.Int8Dequantize(g.Identity(q)), "no scale and zero point"),
        (lambda g, q: g.Int8MaxPool(q, kernel=2, order="NCHW"), 'must be "NHWC"'),
        (lambda g, q: g.Int8MaxPool(q, kernel=2, legacy_pad=3, **NHWC), "legacy_pad"),
        (lambda g, q: g.Int8MaxPool(q, **NHWC), "kernels or kernel"),
        (lambda g, q: g.Int8ResizeNearest(q, output_size=[7, 8]), "not a whole multiple"),
        (lambda g, q: g.Int8Add(q, g.Int8Flatten(q)), "one shape"),
        (lambda g, _: g.Int8GivenTensorFill(shape=[2], values=b"1,2"), "3 raw bytes.*2 elements"),
    ],
)
def test_refusals(g, build, complaint):
    g.refuses(build(g, quantized(g, 1, 3, 4, 2).name), complaint)
