"""The limits on time, memory, expansion and folding. A model works on after meeting one."""

import math
import threading

import numpy as np
import onnx
import pytest
from helpers import assert_same, command, make_model, node, parse

import lonnx

F32 = np.float32
ONES = np.ones(2, F32)

COUNTING = parse("""g (int64 n, float[2] x) => (float[2] y) {
    y = Loop(n, "", x) <body = b (int64 i, bool c, float[2] v) => (bool c, float[2] w) {
        w = Add(v, x)
    }>
}""")
ENDLESS = parse("""g (float[2] x) => (float[2] y) {
    y = Loop("", "", x) <body = b (int64 i, bool c, float[2] v) => (bool c, float[2] v) {}>
}""")
HOARDING = parse("""g (int64 n, float[N] x) => (float[] y) {
    y = Loop(n, "") <body = b (int64 i, bool c) => (bool c, float[] w) { w = Neg(x) }>
}""")
FILLING = parse("""g (int64[1] n) => (float[] y) {
    filled = ConstantOfShape<value = float[1] {1}>(n)
    y = ReduceSum(filled)
}""")


def open_with(model, **limits):
    return lonnx.InferenceSession(model.SerializeToString(), lonnx.SessionOptions(**limits))


def test_a_time_limit_stops_a_loop_and_starts_again_with_each_run():
    session = open_with(COUNTING, time_limit=0.5)
    with pytest.raises(lonnx.Error, match=r"\(Loop.*time limit of 0.5 s"):
        session.run(None, {"n": np.array(2**62), "x": ONES})
    assert_same(session.run(None, {"n": np.array(3), "x": ONES}), [4 * ONES])


def test_another_thread_cancels_an_endless_loop():
    options = lonnx.RunOptions()
    threading.Timer(0.05, setattr, (options, "terminate", True)).start()
    session = open_with(COUNTING)
    for trips in 2**62, 3:
        with pytest.raises(lonnx.Error, match="cancelled"):
            session.run(None, {"n": np.array(trips), "x": ONES}, options)
    options.terminate = False
    assert_same(session.run(None, {"n": np.array(3), "x": ONES}, options), [4 * ONES])


def ones(*shape, dtype=F32):
    return np.ones(shape, dtype)


# Each of these single steps would take minutes or hours.
LONG_STEPS = {
    "Conv": ([ones(1, 1, 3000, 3000), ones(2, 1, 1500, 1500)], {}),
    "ConvInteger": ([ones(1, 1, 3000, 3000, dtype="u1"), ones(2, 1, 1500, 1500, dtype="u1")], {}),
    "MaxPool": ([ones(1, 1, 3000, 3000)], {"kernel_shape": [1500, 1500]}),
    "AveragePool": ([ones(1, 1, 3000, 3000)], {"kernel_shape": [1500, 1500]}),
    "MatMul": ([ones(4000, 4000, dtype="i8"), ones(4000, 4000, dtype="i8")], {}),
    "DFT": ([ones(1, 1_000_003, 1)], {}),
    "Det": ([np.eye(5000, dtype=F32) + 1], {}),
    "RegexFullMatch": ([np.array(["a" * 10**7], object)], {"pattern": "(a*b?){1000}c"}),
}


@pytest.mark.parametrize("reference", [True, False])
@pytest.mark.parametrize("op", LONG_STEPS)
def test_a_time_limit_stops_one_long_step(op, reference):
    operands, attributes = LONG_STEPS[op]
    feeds = {f"x{i}": operand for i, operand in enumerate(operands)}
    model = make_model([node(op, feeds, ["y"], **attributes)], feeds, ["y"])
    with pytest.raises(lonnx.Error, match="time limit"):
        open_with(model, time_limit=0.1, reference=reference).run(None, feeds)


def test_a_memory_limit_refuses_a_large_run_and_no_other():
    session = open_with(FILLING, memory_limit=10e6)
    for _ in range(3):
        with pytest.raises(lonnx.Error, match=r"ConstantOfShape.*memory limit of 10.0 MB"):
            session.run(None, {"n": np.array([3_000_000])})
        assert session.run(None, {"n": np.array([1_000_000])})[0] == 1e6
    assert open_with(FILLING).run(None, {"n": np.array([3_000_000])})[0] == 3e6


def test_more_than_the_machine_has_is_refused_by_default():
    with pytest.raises(lonnx.Error, match=r"ConstantOfShape.*above the memory limit"):
        open_with(FILLING).run(None, {"n": np.array([2**44])})


def test_a_memory_limit_stops_a_loop_that_hoards():
    session = open_with(HOARDING, memory_limit=10e6)
    with pytest.raises(lonnx.Error, match=r"Loop.*memory limit"):
        session.run(None, {"n": np.array(2**40), "x": ones(1000)})
    assert_same(session.run(None, {"n": np.array(500), "x": ones(1000)}), [-ones(500, 1000)])


def test_a_memory_limit_holds_while_opening():
    nodes = [node("Neg", [f"v{i}"], [f"v{i + 1}"]) for i in range(5000)]
    with pytest.raises(lonnx.Error, match=r"memory limit of 1.0 MB"):
        open_with(make_model(nodes, {"v0": ONES}, ["v5000"]), memory_limit=1e6)


def test_the_limit_on_expansion_is_adjustable():
    header = '<domain: "f", opset_import: ["": 21, "f": 1]>'
    bodies = [f"t = f.F{i + 1}(x) y = f.F{i + 1}(t)" for i in range(8)] + ["y = Neg(x)"]
    functions = "".join(f"{header} F{i} (x) => (y) {{ {b} }}" for i, b in enumerate(bodies))
    model = parse("g (float[2] x) => (float[] y) { y = f.F0(x) }" + functions)
    with pytest.raises(lonnx.Error, match="limit of 200 nodes"):
        open_with(model, expansion_limit=200)
    assert_same(open_with(model, expansion_limit=2000).run(None, {"x": ONES}), [ONES])


def test_what_is_beyond_the_limit_on_folding_is_done_in_the_run():
    nodes = [node("MatMul", ["c", "c"], ["square"]), node("Add", ["x", "square"], ["y"])]
    model = make_model(nodes, {"x": F32(0)}, ["y"], {"c": ones(50, 50)})
    folded, unfolded = open_with(model), open_with(model, folding_limit=5000)
    for session, products in (folded, 0), (unfolded, 1):
        assert sum("matmul" in step.kernel for step in session.get_steps()) == products
        assert_same(session.run(None, {"x": F32(1)}), [51 * ones(50, 50)])


@pytest.mark.parametrize("value", [-1, math.nan])
def test_a_limit_must_make_sense(value):
    with pytest.raises(lonnx.Error, match="limit"):
        open_with(FILLING, memory_limit=value)


def test_the_command_takes_limits(tmp_path):
    onnx.save(ENDLESS, tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", ONES)
    run = ("run", tmp_path / "m.onnx", tmp_path / "x.npy", "--limit")
    done = command(*run, "time=0.05")
    assert (done.returncode, "time limit of 0.05 s" in done.stderr) == (1, True), done.stderr
    assert "memory limit" in command(*run, "memory=100").stderr
    assert [command(*run, bad).returncode for bad in ("speed=1", "time", "time=-1")] == [2, 2, 2]
