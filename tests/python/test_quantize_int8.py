"""Static and dynamic int8: what they make of each kind of graph, and how lonnx runs that."""

import helpers
import numpy as np
import onnx
import onnxruntime
import pytest
from graphs import Graph, f32
from onnx import TensorProto, helper, numpy_helper

import lonnx

IMAGE = (2, 8, 10, 10)
TOKENS = (2, 12, 32)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def weights(g, *shape):
    return g.floats(*shape) / f32(np.sqrt(np.prod(shape[1:])))


def conv(g, x, channels=8, filters=8, side=3, gains=1, **attributes):
    w = weights(g, filters, channels, side, side) * f32(np.reshape(gains, (-1, 1, 1, 1)))
    bias = g.floats(filters) * f32(gains) / 4
    return g.Conv(x, w, bias, **{"pads": [side // 2] * 4, **attributes})


def dense(g, x, depth=32, columns=32):
    return g.Add(g.floats(columns), g.MatMul(x, weights(g, columns, depth).T))


def model_of(g, *outputs):
    model = helpers.make_model(g.nodes, g.inputs, outputs, g.constants, g.opset)
    return onnx.shape_inference.infer_shapes(model)


def feeds(g, count):
    for _ in range(count):
        yield {
            name: g.floats(*x.shape).astype(x.dtype) if x.dtype.kind == "f" else x
            for name, x in g.feed.items()
        }


def quantize(model, data=None, **options):
    onnx.save(model, "m.onnx")
    lonnx.quantize(
        "m.onnx", "q.onnx", data, options=lonnx.SessionOptions(intra_op_num_threads=1), **options
    )
    onnx.checker.check_model("q.onnx", full_check=True)
    quantized = onnx.load("q.onnx")
    assert quantized.graph.input == model.graph.input
    assert quantized.graph.output == model.graph.output
    return quantized


def run_with_defaults(model, feed):
    """onnxruntime then fuses, with kernels that saturate on some CPUs."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(model.SerializeToString(), options).run(None, feed)


def sqnr(model, quantized, feed):
    """That of the worst output, in the worst of the three ways to run."""
    expected = helpers.run_onnxruntime(model, feed)
    return min(
        10
        * np.log10(want.astype(float).var() / (np.square(want - got, dtype=float).mean() + 1e-30))
        for run in (helpers.run_onnxruntime, run_with_defaults, helpers.run_lonnx)
        for want, got in zip(expected, run(quantized, feed), strict=True)
    )


def steps(model):
    """Without the transposes at an image model's edges, and without views."""
    names = (kernel.split(".") for kernel in helpers.kernels(model))
    return " ".join(
        op for op, how in names if op != "transpose" and how not in ("view", "on_reshape")
    )


def check(g, *outputs, least=25, static=True, **options):
    model = model_of(g, *outputs)
    quantized = quantize(model, feeds(g, 8) if static else None, **options)
    assert sqnr(model, quantized, g.feed) > least
    return steps(quantized).replace("affine", "quantize")


def residual(g, x):
    x = g.Relu(conv(g, x))
    x = g.Relu(g.Add(conv(g, g.Relu(conv(g, x))), x))
    return conv(g, g.MaxPool(x, kernel_shape=[2, 2], strides=[2, 2]))


def batch_norm(g, x):
    statistics = g.floats(8), g.floats(8), g.floats(8), 1 + g.floats(8) ** 2
    return conv(g, g.Relu(g.BatchNormalization(conv(g, x), *statistics)))


def excitation(g, x):
    x = g.HardSwish(conv(g, x))
    gate = g.HardSigmoid(conv(g, g.Relu(conv(g, g.GlobalAveragePool(x), side=1)), side=1))
    return conv(g, g.Mul(gate, x), side=1)


def detector(g, x):
    def silu(y):
        return g.Mul(y, g.Sigmoid(y))

    left, right = g.Split(silu(conv(g, x)), axis=1, outputs=2)
    y = g.Concat(left, right, g.Add(right, silu(conv(g, right, 4, 4))), axis=1)
    return conv(g, g.Resize(y, None, f32([1, 1, 2, 2])), 12)


def padded(g, x):
    y = g.Pad(g.Clip(conv(g, x), 0.0, 2.0), [0, 0, 0, 0, 0, 0, 1, 1])
    return conv(g, y, 1, group=8, strides=[2, 2], pads=[0] * 4)


def transposed(g, x):
    y = g.ConvTranspose(x, weights(g, 8, 3, 2, 2), g.floats(6), strides=[2, 2], group=2)
    return conv(g, g.Relu(y), 6)


def computed_bias(g, x):
    bias = g.ReduceMax(x, axes=[0, 2, 3], keepdims=0)
    return conv(g, g.Conv(x, weights(g, 8, 8, 1, 1), bias))


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (residual, "quantize qconv qconv qconv pool qconv"),
        (batch_norm, "quantize qconv qconv"),
        (lambda g, x: conv(g, g.LeakyRelu(conv(g, x, 4, group=2))), "quantize qconv qconv"),
        (excitation, "quantize qconv reduce quantize qconv qconv mul quantize qconv"),
        (detector, "quantize qconv split qconv concat resize qconv"),
        (padded, "quantize qconv qconv"),
        (transposed, "quantize qconv col2im quantize qconv"),
        (computed_bias, "quantize reduce qconv quantize qconv"),
    ],
)
def test_images_stay_bytes_between_layers(build, expected):
    g = Graph()
    assert check(g, build(g, g.input(g.floats(*IMAGE), ["n", *IMAGE[1:]]))) == expected


def test_an_inner_output_keeps_its_floats_and_its_meaning():
    g = Graph()
    inner = g.Relu(conv(g, g.input(g.floats(*IMAGE)), gains=np.geomspace(0.01, 10, 8)))
    y = conv(g, g.Add(inner, conv(g, inner)))
    assert check(g, inner, y).count("qconv") == 3


@pytest.mark.parametrize("activation", ["Relu", "HardSwish", "Identity"])
def test_channels_of_very_different_sizes_all_keep_their_digits(activation):
    g = Graph()
    gains = np.geomspace(0.003, 30, 8)
    x = getattr(g, activation)(conv(g, g.input(g.floats(*IMAGE)), gains=gains))
    check(g, conv(g, x, 1, gains=1 / gains, group=8))


def test_a_large_offset_in_one_channel_costs_nothing():
    g = Graph()
    offsets = f32([500] + [0] * 31)
    x = g.LayerNormalization(g.input(g.floats(*TOKENS)), 1 + g.floats(32) / 4, offsets)
    w = weights(g, 32, 32)
    check(g, g.Add(g.MatMul(x, w), -offsets @ w), least=30)


def test_one_sample_does_not_freeze_a_vector():
    g = Graph()
    y = dense(g, g.Tanh(dense(g, g.input(g.floats(1, 32)))))
    model = model_of(g, y)
    assert sqnr(model, quantize(model, feeds(g, 1)), g.feed) > 15


def test_a_flat_background_leaves_no_mean_error():
    """The background lies half a step from the levels of a range that rare peaks decide."""
    g = Graph()
    x = np.full((1, 2, 40, 40), 0.5, f32)
    x[..., 7, 7] = 255
    y = g.GlobalAveragePool(g.Conv(g.input(x), np.ones((1, 2, 3, 3), f32), pads=[1] * 4))
    model = model_of(g, y)
    quantized = quantize(model, [g.feed] * 40)
    (want,), (got,) = (helpers.run_onnxruntime(m, g.feed) for m in (model, quantized))
    assert abs(got / want - 1) < 0.1


def attention(g, x, length):
    def heads(order):
        y = g.Transpose(g.Reshape(dense(g, x), [0, 0, 2, 16]), perm=order)
        return g.Mul(y, 0.5)

    mask = f32([0] * (length - 2) + [np.finfo(f32).min] * 2)
    scores = g.Add(g.MatMul(heads([0, 2, 1, 3]), heads([0, 2, 3, 1])), mask)
    y = g.MatMul(g.Softmax(scores), heads([0, 2, 1, 3]))
    return dense(g, g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, 32]))


@pytest.mark.parametrize("length", [12, "length"])
def test_attention_quantizes_its_scores_but_not_its_weights(length):
    g = Graph()
    found = check(g, attention(g, g.input(g.floats(*TOKENS), [2, length, 32]), 12))
    assert found.startswith("quantize qmatmul qmatmul qmatmul ")
    assert found.split().count("matmul") == 1


@pytest.mark.parametrize("static", [True, False])
@pytest.mark.parametrize("flipped", [(0, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("bias", [None, (16,), (24, 1)])
def test_gemm(static, flipped, bias):
    g = Graph()
    x = g.input(g.floats(32, 24) if flipped[0] else g.floats(24, 32))
    w = weights(g, 16, 32) if flipped[1] else weights(g, 16, 32).T
    options = {"transA": flipped[0], "transB": flipped[1], "alpha": -2.0, "beta": 0.5}
    y = g.Gemm(x, w, *([g.floats(*bias)] if bias else []), **options)
    assert "qmatmul" in check(g, y, static=static)


def test_without_data_each_input_is_quantized_once_and_depthwise_layers_stay():
    g = Graph()
    x = conv(g, g.input(g.floats(*IMAGE)), 1, group=8)
    found = check(g, g.Add(conv(g, x), batch_norm(g, x)), static=False)
    assert (found.count("qconv"), found.count("choose_qparams")) == (3, 2)
    assert found.startswith("conv ")


@pytest.mark.parametrize("static", [True, False])
def test_extreme_inputs_and_weights_saturate_no_kernel(static):
    g = Graph()
    x = g.input(np.sign(g.floats(64, 32)))
    model = model_of(g, g.MatMul(x, np.abs(weights(g, 32, 32)) + f32(1)))
    quantized = quantize(model, [g.feed] * 8 if static else None)
    assert sqnr(model, quantized, g.feed) > 30


def test_a_depthwise_layer_with_several_filters_saturates_no_kernel():
    g = Graph()
    x = g.input(np.sign(g.floats(*IMAGE)))
    y = conv(g, g.Conv(x, np.ones((16, 1, 3, 3), f32), group=8, pads=[1] * 4), 16)
    model = model_of(g, y)
    assert sqnr(model, quantize(model, [g.feed] * 8), g.feed) > 25


def test_dead_filters_and_dead_inputs_keep_their_bias():
    g = Graph()
    w = weights(g, 8, 8, 1, 1) * f32([0, 1e-30, 1e-12, 1, 1, 1, 1, 1]).reshape(8, 1, 1, 1)
    x = g.input(g.floats(*IMAGE))
    dead = g.Relu(g.Conv(x, w, np.full(8, -100, f32)))
    live = g.Conv(x, w, 3 * g.floats(8))
    check(g, conv(g, g.Add(conv(g, dead), live)), live)


@pytest.mark.parametrize("static", [True, False])
def test_shared_weights_and_tables_are_stored_once(static):
    g = Graph()
    g.constants = {"w": weights(g, 64, 64), "table": g.floats(1024, 64)}
    ids = g.input(g.rng.integers(0, 1024, (4, 30)))
    x = g.Add(g.Gather("table", ids), g.Gather("table", g.Neg(ids)))
    for scale in (1.0, 3.0, 0.3):
        x = g.Mul(g.Tanh(g.MatMul(x, g.Identity("w"))), scale)
    check(g, x, static=static)
    large = [t for t in onnx.load("q.onnx").graph.initializer if np.prod(t.dims) > 1024]
    assert [t.data_type for t in large] == [TensorProto.INT8] * 2


@pytest.mark.parametrize("static", [True, False])
def test_float16(static):
    g = Graph()
    x = g.input(g.floats(*IMAGE).astype("f2"))
    y = g.Cast(g.Cast(residual(g, x), to=TensorProto.FLOAT), to=TensorProto.FLOAT16)
    g.constants = {name: value.astype("f2") for name, value in g.constants.items()}
    found = check(g, y, static=static)
    assert (found.count("qconv"), found.count("cast")) == (4, 2)


def test_a_float16_gelu_still_fuses():
    g = Graph()
    x = dense(g, g.input(g.floats(*TOKENS).astype("f2")))
    y = dense(g, g.Mul(g.Mul(x, g.Add(g.Erf(g.Div(x, 2**0.5)), 1.0)), 0.5))
    g.constants = {name: value.astype("f2") for name, value in g.constants.items()}
    assert check(g, y) == "cast quantize qmatmul qmatmul cast"


def test_an_old_opset_is_raised():
    g = Graph(opset=9)
    y = g.Clip(conv(g, g.input(g.floats(*IMAGE))), min=0.0, max=6.0)
    y = g.Softmax(conv(g, g.Upsample(y, f32([1, 1, 2, 2]))))
    assert check(g, y, least=20).count("qconv") == 2


def test_a_partly_quantized_model_keeps_what_it_has():
    g = Graph()
    g.constants["codes"] = g.integers("i1", 8, 8, 1, 1)
    x = g.qdq(g.Relu(conv(g, g.input(g.floats(*IMAGE)))), 0.02, np.uint8(0))
    g.nodes[0].name = "x0_QuantizeLinear"
    y = g.qdq(g.Conv(x, g.DequantizeLinear("codes", 0.002)), 0.02, np.uint8(128))
    assert check(g, conv(g, y)).count("qconv") == 3
    assert "codes" in [t.name for t in onnx.load("q.onnx").graph.initializer]


@pytest.mark.parametrize("static", [True, False])
def test_functions_loops_and_branches(static):
    model = helpers.parse("""
        main (float[n, 32] x, bool c) => (float[n, 32] y) <int64 trips = {3}, bool go = {1}> {
          a = f.Dense(x, w)
          b = Loop(trips, go, a) <body = body (int64 i, bool on, float[n, 32] s)
                                           => (bool more, float[n, 32] t) {
            more = Identity(on)  p = MatMul(s, w)  q = MatMul(a, w)  r = Add(p, q)  t = Tanh(r)
          }>
          y = If(c) <then_branch = yes () => (float[n, 32] z) { z = MatMul(b, w) },
                     else_branch = no () => (float[n, 32] z) { u = Neg(b)  z = MatMul(u, w) }>
        }
        <domain: "f", opset_import: ["": 21]>
        Dense (x, w) => (y) { p = MatMul(x, w)  y = Relu(p) }""")
    g = Graph()
    model.graph.initializer.append(numpy_helper.from_array(weights(g, 32, 32), "w"))
    helper.set_model_props(model, {"author": "someone"})
    g.feed = {"x": g.floats(20, 32), "c": np.array(True)}
    quantized = quantize(model, feeds(g, 8) if static else None)
    assert quantized.metadata_props == model.metadata_props
    assert min(sqnr(model, quantized, {**g.feed, "c": np.array(c)}) for c in (True, False)) > 25
    # Calibration never took the second branch, which therefore stays in float.
    assert steps(quantized).split().count("qmatmul") == (4 if static else 5)


def test_a_layer_whose_input_overflows_stays_in_float():
    g = Graph()
    x = g.input(g.floats(*TOKENS))
    y = g.Sigmoid(g.MatMul(g.Exp(g.Mul(x, 100.0)), np.ones((32, 32), f32)))
    found = check(g, dense(g, g.Mul(y, x))).split()
    assert (found.count("matmul"), found.count("qmatmul")) == (1, 1)


@pytest.mark.parametrize("excluded", range(4))
def test_any_layer_can_stay_in_float(excluded):
    g = Graph()
    y = residual(g, g.input(g.floats(*IMAGE)))
    name = [node.output[0] for node in g.nodes if node.op_type == "Conv"][excluded]
    found = check(g, y, exclude=[name]).split()
    assert (found.count("conv"), found.count("qconv")) == (1, 3)


def test_threads_change_no_byte():
    g = Graph()
    onnx.save(model_of(g, excitation(g, g.input(g.floats(2, 8, 96, 96)))), "m.onnx")
    data, files = list(feeds(g, 3)), set()
    for threads in (1, 3):
        lonnx.quantize(
            "m.onnx", "q.onnx", data, options=lonnx.SessionOptions(intra_op_num_threads=threads)
        )
        files.add(onnx.load("q.onnx").SerializeToString())
    assert len(files) == 1
