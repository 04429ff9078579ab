"""Binding to new shapes, reuse of memory, and errors that only a run can find."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from helpers import assert_same, make_model, node, open_lonnx, run_onnxruntime

import lonnx

F32 = np.float32


def residual_network(rng):
    nodes = [
        node("Conv", ["x", "w"], ["a"], pads=[1, 1, 1, 1]),
        node("Relu", ["a"], ["b"]),
        node("Conv", ["b", "w"], ["c"], pads=[1, 1, 1, 1]),
        node("Add", ["c", "b"], ["d"]),
        node("Shape", ["d"], ["shape"], end=1),
        node("Concat", ["shape", "rest"], ["target"], axis=0),
        node("Reshape", ["d", "target"], ["e"]),
        node("Softmax", ["e"], ["y"]),
    ]
    constants = {"w": rng.normal(0, 0.2, (5, 5, 3, 3)).astype(F32), "rest": np.array([-1])}
    return make_model(nodes, {"x": (F32, ["n", 5, "h", "w"])}, ["y", "b"], constants)


@pytest.mark.parametrize("threads", [1, 3])
def test_one_session_follows_changing_shapes(rng, threads):
    model = residual_network(rng)
    session = open_lonnx(model, threads=threads)
    for n, h, w in [(1, 4, 4), (1, 4, 4), (3, 40, 33), (2, 1, 7), (3, 40, 33), (1, 4, 4)]:
        feeds = {"x": rng.normal(size=(n, 5, h, w)).astype(F32)}
        assert_same(session.run(None, feeds), run_onnxruntime(model, feeds), 1e-4, 1e-5)


def test_threads_share_a_session(rng):
    session = open_lonnx(residual_network(rng), threads=2)
    feeds = [{"x": rng.normal(size=(1, 5, 20 + i % 5, 30)).astype(F32)} for i in range(40)]
    alone = [session.run(None, each) for each in feeds]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda each: session.run(None, each), feeds))
    for got, expected in zip(together, alone, strict=True):
        assert_same(got, expected, 0, 0)


def test_data_decides_a_shape_between_runs_of_equal_shapes():
    nodes = [node("Range", ["zero", "n", "one"], ["r"]), node("Mul", ["r", "r"], ["y"])]
    model = make_model(nodes, {"n": F32(0)}, ["y"], {"zero": F32(0), "one": F32(1)})
    session = open_lonnx(model)
    for n in [3, 3, 500, 0, 2]:
        assert_same(session.run(None, {"n": F32(n)}), [np.arange(n, dtype=F32) ** 2])


def test_outputs_may_be_inputs_constants_and_each_other():
    nodes = [
        node("Identity", ["x"], ["same"]),
        node("Neg", ["x"], ["n"]),
        node("Flatten", ["n"], ["f"], axis=0),
    ]
    x, c = np.arange(3, dtype=F32), np.arange(99)
    session = open_lonnx(make_model(nodes, {"x": x}, ["same", "n", "f", "c"], {"c": c}))
    for each in (x, x + 1, x + 2):
        assert_same(session.run(None, {"x": each}), [each, -each, -each[None], c])


def test_a_failed_run_names_the_node_and_leaves_the_session_usable():
    table = np.arange(10, dtype=F32)
    gather = node("Gather", ["table", "i"], ["y"], name="look up")
    session = open_lonnx(make_model([gather], {"i": (np.int64, [None])}, ["y"], {"table": table}))
    with pytest.raises(lonnx.Error, match=r'"look up" \(Gather.*index 10 is out of range'):
        session.run(None, {"i": np.array([1, 10])})
    assert_same(session.run(None, {"i": np.array([1, -1])}), [table[[1, -1]]])


@pytest.mark.parametrize(
    ("x", "complaint"),
    [
        (np.zeros((1, 5, 4, 4)), r"must be float32\[\?,5,\?,\?\], but is float64\[1,5,4,4\]"),
        (np.zeros((1, 6, 4, 4), F32), r"but is float32\[1,6,4,4\]"),
        (np.zeros(5, F32), r"but is float32\[5\]"),
    ],
)
def test_an_unsuitable_input_is_refused(rng, x, complaint):
    with pytest.raises(lonnx.Error, match=f'input "x".*{complaint}'):
        open_lonnx(residual_network(rng)).run(None, {"x": x})


def test_ports_keep_their_names_and_sizes(rng):
    session = open_lonnx(residual_network(rng))
    assert session.get_inputs() == [lonnx.NodeArg("x", ["n", 5, "h", "w"], "tensor(float)")]
    assert [port.name for port in session.get_outputs()] == ["y", "b"]
