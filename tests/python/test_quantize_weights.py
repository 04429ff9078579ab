"""lonnx quantize --weights: what it makes of each kind of graph, and how well it rounds."""

import os
from collections import Counter
from pathlib import Path

import helpers
import numpy as np
import onnx
import pytest
from graphs import Graph
from onnx import helper, numpy_helper

LEAST_SQNR = {"int4": 15, "int8": 33}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model_of(g, *outputs):
    model = helpers.make_model(g.nodes, g.inputs, outputs, g.constants, g.opset)
    return onnx.shape_inference.infer_shapes(model)


def quantize(model, *flags, weights="int4", data=(), threads=1, **options):
    onnx.save(model, "m.onnx")
    for index, feed in enumerate(data):
        Path("data").mkdir(exist_ok=True)
        np.savez(f"data/{index}.npz", **feed)
    flags = (
        "--weights",
        weights,
        "--threads",
        threads,
        *flags,
        *(("--data", "data") if data else ()),
    )
    done = helpers.command("quantize", "m.onnx", "-o", "q.onnx", *flags, **options)
    assert done.returncode == 0, done.stderr
    onnx.checker.check_model("q.onnx", full_check=True)
    return onnx.load("q.onnx")


def decibels(wanted, got):
    wanted, got = wanted.astype(float), got.astype(float)
    return 10 * np.log10(np.square(wanted).sum() / (np.square(wanted - got).sum() + 1e-30))


def sqnr(model, quantized, feed):
    """That of the worst output, in the worse of onnxruntime and lonnx."""
    expected = helpers.run_onnxruntime(model, feed)
    return min(
        decibels(wanted, got)
        for run in (helpers.run_onnxruntime, helpers.run_lonnx)
        for wanted, got in zip(expected, run(quantized, feed), strict=True)
    )


def ops(graph):
    inner = (ops(a.g) for n in graph.node for a in n.attribute if a.HasField("g"))
    return sum(inner, Counter(n.op_type for n in graph.node))


def matrices(model, dtype):
    """The shapes of the initializers of that type that are as large as weights."""
    arrays = map(numpy_helper.to_array, model.graph.initializer)
    return sorted(a.shape for a in arrays if a.dtype == dtype and a.size > 1000)


def uneven(g, depth, columns):
    """Weights whose channels differ in size, so that their gains do."""
    return g.floats(depth, columns) * np.exp(g.floats(depth, 1) / 2) / np.float32(depth**0.5)


def nearest(w):
    """Rounds each block to the nearest of 16 steps between its extremes."""
    blocks = w.reshape(-1, 32, w.shape[1])
    low, high = blocks.min(axis=1, keepdims=True), blocks.max(axis=1, keepdims=True)
    scale = (high - low) / 15
    zero = np.rint(-low / scale)
    return (((np.rint(blocks / scale) + zero).clip(0, 15) - zero) * scale).reshape(w.shape)


@pytest.mark.parametrize("has_data", [False, True])
@pytest.mark.parametrize("dtype", [np.float32, np.float16])
@pytest.mark.parametrize("weights", ["int4", "int8"])
def test_a_tied_table_and_head_with_a_short_last_block(weights, dtype, has_data):
    g = Graph()
    table = g.Identity(g.floats(101, 70).astype(dtype))
    rows = g.Gather(table, g.input(g.rng.integers(-101, 101, (8, 9)), ["batch", "length"]))
    scale, bias = (np.exp(g.floats(70) / 2).astype(dtype) for _ in range(2))
    model = model_of(g, g.MatMul(g.LayerNormalization(rows, scale, bias), g.Transpose(table)))
    quantized = quantize(model, weights=weights, data=[g.feed] * has_data)
    assert set(ops(quantized.graph)) == {
        "GatherBlockQuantized",
        "LayerNormalization",
        "MatMulNBits",
    }
    assert matrices(quantized, np.uint8) == [(101, 3, 4 * int(weights[3])), (101, 70)]
    assert not matrices(quantized, dtype)
    assert (quantized.graph.input, quantized.graph.output) == (
        model.graph.input,
        model.graph.output,
    )
    assert sqnr(model, quantized, g.feed) > LEAST_SQNR[weights]


@pytest.mark.parametrize(
    ("trans_a", "trans_b", "bias"), [(0, 0, None), (0, 1, (50,)), (1, 0, ()), (1, 1, (6, 1))]
)
def test_gemm(trans_a, trans_b, bias):
    g = Graph(opset=11)
    x, w = g.floats(6, 40), uneven(g, 40, 50)
    operands = g.input(x.T.copy() if trans_a else x), w.T.copy() if trans_b else w
    operands += () if bias is None else (g.floats(*bias),)
    model = model_of(g, g.Gemm(*operands, transA=trans_a, transB=trans_b, alpha=2.0, beta=-3.0))
    quantized = quantize(model, weights="int8", data=[g.feed] * trans_a)
    assert ops(quantized.graph)["MatMulNBits"] == 1
    assert sqnr(model, quantized, g.feed) > LEAST_SQNR["int8"]


def test_weights_behind_a_cast_and_an_input_of_rank_1():
    g = Graph()
    w = g.Cast(g.Transpose(uneven(g, 64, 48).T.astype(np.float16)), to=onnx.TensorProto.FLOAT)
    model = model_of(g, g.MatMul(g.input(g.floats(64)), w))
    quantized = quantize(model, weights="int8")
    assert not matrices(quantized, np.float16)
    assert sqnr(model, quantized, g.feed) > LEAST_SQNR["int8"]


def test_what_is_quantized_shallow_or_not_finite_stays():
    g = Graph()
    x, masked = g.input(g.floats(5, 64)), g.floats(30, 64)
    masked[3, 3] = -np.inf
    y = g.MatMul(x, g.DequantizeLinear(g.integers(np.int8, 64, 8), 0.01))
    y = g.MatMul(g.MatMul(y, g.floats(8, 64)), g.floats(64, 64))
    model = model_of(g, g.Add(y, g.Gather(masked, g.input(np.arange(4, 9)))))
    quantized = quantize(model)
    assert ops(quantized.graph) >= Counter(MatMul=2, MatMulNBits=1, Gather=1)
    assert sqnr(model, quantized, g.feed) > LEAST_SQNR["int4"]
    assert quantize(quantized).graph.node == quantized.graph.node


@pytest.mark.parametrize("dtype", [np.float32, np.float16])
def test_zero_constant_tiny_and_huge_weights(dtype):
    g = Graph()
    w = g.floats(64, 6) * [0, 0, 1e-4, 1, 300, 1] + [0, 0.5, 0, 0, 0, -9]
    w[5] = 0
    x = g.floats(200, 64).astype(dtype)
    x[:, 7] = x[3] = 0
    model = model_of(g, g.MatMul(g.input(x, ["rows", 64]), w.astype(dtype)))
    (wanted,) = helpers.run_onnxruntime(model, g.feed)
    for data in [], [g.feed]:
        (got,) = helpers.run_onnxruntime(quantize(model, data=data), g.feed)
        assert not got[:, 0].any()
        assert min(decibels(wanted[:, c], got[:, c]) for c in range(1, 6)) > LEAST_SQNR["int4"]


@pytest.mark.parametrize("is_shared", [False, True])
def test_gains_fold_only_into_what_nothing_else_reads(is_shared):
    g = Graph()
    x = g.Add(g.Mul(np.exp(g.floats(64) / 2), g.input(g.floats(2, 9, 64))), g.floats(64))
    rows = g.Reshape(x, [-1, 64])
    up = g.Relu(g.Add(g.MatMul(rows, uneven(g, 64, 96)), g.floats(96)))
    gated = g.Mul(g.Sigmoid(g.MatMul(rows, uneven(g, 64, 96))), up)
    model = model_of(g, g.MatMul(gated, uneven(g, 96, 64)), *[x, up] * is_shared)
    quantized = quantize(model, weights="int8")
    assert ops(quantized.graph)["Mul"] == 2 + 2 * is_shared
    assert sqnr(model, quantized, g.feed) > LEAST_SQNR["int8"]


@pytest.mark.parametrize(
    ("op", "axis"), [("Gather", 1), ("Gather", 2), ("Slice", -2), ("Slice", -1)]
)
def test_gains_fold_through_a_choice_of_rows_but_not_of_channels(op, axis):
    g = Graph()
    x = g.Mul(g.input(g.floats(1, 32, 32)), np.exp(g.floats(32) / 2))
    reversing = [np.arange(32)[::-1].copy()] if op == "Gather" else [[-1], [-99], [axis], [-1]]
    x = getattr(g, op)(x, *reversing, axis=axis if op == "Gather" else None)
    model = model_of(g, g.MatMul(x, uneven(g, 32, 40)))
    quantized = quantize(model, weights="int8")
    assert ops(quantized.graph)["Mul"] == 1 + (axis % 3 == 2)
    assert sqnr(model, quantized, g.feed) > LEAST_SQNR["int8"]


def test_branches_share_their_weights_though_only_one_is_calibrated():
    g = Graph()
    x, w = g.input(g.floats(64, 64), ["rows", 64]), g.Identity(uneven(g, 64, 80).T.copy())

    def branch(op):
        nodes = [
            helpers.node(op, [x], [f"{op}_x"]),
            helpers.node("Transpose", [w], [f"{op}_w"]),
            helpers.node("MatMul", [f"{op}_x", f"{op}_w"], [f"{op}_y"]),
        ]
        return helper.make_graph(nodes, op, [], [helpers.declare(f"{op}_y", ("f4", ["rows", 80]))])

    taken = g.input(np.array([True]))
    model = model_of(g, g.If(taken, then_branch=branch("Neg"), else_branch=branch("Tanh")))
    quantized = quantize(model, data=[g.feed] * 2)
    assert ops(quantized.graph)["MatMulNBits"] == 2
    assert (matrices(quantized, np.uint8), matrices(quantized, np.float32)) == ([(80, 2, 16)], [])
    for choice in True, False:
        assert sqnr(model, quantized, {**g.feed, taken: np.array([choice])}) > LEAST_SQNR["int4"]


def correlated(depth, batches, rows):
    """A product whose inputs lie near a few directions, as a transformer's do."""
    g = Graph()
    basis, w = g.floats(12, depth), g.floats(depth, 70)
    feeds = [{"x0": g.floats(rows, 12) @ basis + g.floats(rows, depth)} for _ in range(batches)]
    return model_of(g, g.MatMul(g.input(feeds[0]["x0"], ["rows", depth]), w)), w, feeds


# The Gram matrix of the deeper one would be too large, and so is cut into segments.
@pytest.mark.parametrize("depth", [160, 2400])
def test_data_cancels_errors(depth):
    model, w, (unseen, *data) = correlated(depth, 5, 150)
    plain = decibels(unseen["x0"] @ w, unseen["x0"] @ nearest(w))
    assert sqnr(model, quantize(model), unseen) > plain + 0.1
    assert sqnr(model, quantize(model, data=data), unseen) > plain + 6


def test_without_data_a_norms_scale_tells_what_matters():
    g = Graph()
    scale, w, x = np.ones(128, np.float32), g.floats(128, 64), g.floats(50, 128)
    scale[::40] = 30
    model = model_of(g, g.MatMul(g.Mul(g.input(x), scale), w))
    plain = decibels(x * scale @ w, x * scale @ nearest(w))
    assert sqnr(model, quantize(model), g.feed) > plain + 6


def test_the_bytes_depend_on_neither_threads_nor_instructions():
    model, _, data = correlated(200, 3, 150)
    results = [
        quantize(model, data=data, threads=1 + index, env={**os.environ, "LONNX_ISA": isa})
        for index, isa in enumerate(["", "", *(set(helpers.NATIVE) - {"portable"})])
    ]
    assert all(result == results[0] for result in results)


def test_min_sqnr_widens_the_layer_that_needs_it():
    g = Graph()
    x = g.input(g.floats(64, 64), ["rows", 64])
    loud, quiet = g.MatMul(x, uneven(g, 64, 64)), g.MatMul(x, uneven(g, 64, 64) / 100)
    model = model_of(g, g.Add(loud, quiet))
    quantized = quantize(model, "--min-sqnr", 33, data=[g.feed] * 2)
    assert matrices(quantized, np.uint8) == [(64, 2, 16), (64, 2, 32)]
    assert sqnr(model, quantized, g.feed) > 33
