"""A run computes only the outputs that it is asked for."""

import itertools
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx
import pytest
from graphs import Graph
from helpers import (
    ROOT,
    assert_same,
    command,
    make_model,
    open_lonnx,
    open_onnxruntime,
    parse,
)

import lonnx

f32 = np.float32


def joined_heads(g):
    """As Whisper and BART are exported: the heads join a batch of free size."""
    x = g.input(g.floats(2, 10, 24), ["batch", 10, 24])
    batch = g.Slice(g.Shape(x), [0], [1])
    rows = g.Mul(batch, [3])

    def project():
        heads = g.Reshape(g.MatMul(x, g.floats(24, 24) / 4), g.Concat(batch, [-1, 3, 8], axis=0))
        return g.Reshape(g.Transpose(heads, perm=[0, 2, 1, 3]), g.Concat(rows, [-1, 8], axis=0))

    weights = g.Softmax(g.MatMul(project(), g.Transpose(project(), perm=[0, 2, 1])))
    weights = g.Reshape(weights, g.Concat(batch, [3, 10, 10], axis=0))
    return g.MatMul(g.Reshape(weights, g.Concat(rows, [10, 10], axis=0)), project()), weights


def masked_heads(g):
    """The product has absorbed the scale and the mask, since attention could not."""
    q, k, v = (g.input(g.floats(2, 3, 10, 8)) for _ in range(3))
    scores = g.Mul(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2])), 0.25)
    weights = g.Softmax(g.Add(scores, g.input(g.floats(2, 3, 10, 10))))
    return g.MatMul(weights, v), weights


def layer(g):
    before = g.Add(g.MatMul(g.input(g.floats(3, 16)), g.floats(16, 24)), g.floats(24))
    return g.Mul(before, g.Sigmoid(before)), before


def integer_layer(g):
    x = g.DequantizeLinear(g.input(g.integers(np.uint8, 3, 16)), 0.5)
    before = g.MatMul(x, g.DequantizeLinear(g.integers(np.int8, 16, 24), 0.25))
    return g.QuantizeLinear(g.Relu(before), 64.0), before


def planar_image(g):
    """The channels are not last, so the layer must not take a term that runs along the width."""
    before = g.Conv(g.input(g.floats(1, 1, 20, 20)), g.floats(2, 1, 3, 3), pads=[1] * 4)
    return g.Add(before, g.floats(20)), before


def constant_keys(g):
    """The keys are packed as weights, which attention cannot read."""
    weights = g.Softmax(g.MatMul(g.input(g.floats(2, 10, 8)), g.floats(2, 8, 12)))
    return g.MatMul(weights, g.input(g.floats(2, 12, 8))), weights


def save(build, folder):
    g = Graph(21)
    names = build(g)
    model = make_model(g.nodes, g.inputs, names, g.constants)
    onnx.save(model, folder / "model.onnx")
    lonnx.compile(folder / "model.onnx", folder / "model.lnx")
    return model, names, g.feed


@pytest.mark.parametrize(
    ("build", "steps"),
    [
        (joined_heads, "matmul matmul matmul attention"),
        (masked_heads, "attention"),
        (layer, "matmul"),
        (integer_layer, "qmatmul"),
        (planar_image, "conv add"),
        (constant_keys, "matmul softmax matmul"),
    ],
)
def test_other_outputs_block_no_fusion(build, steps, tmp_path):
    model, names, feed = save(build, tmp_path)
    expected = open_onnxruntime(model).run(None, feed)
    options = ["--output", names[0], "--seconds", 0.001, "--profile", "--json"]
    done = command("bench", tmp_path / "model.lnx", *options)
    assert (done.returncode, done.stderr) == (0, "")
    kernels = (step["kernel"].split(".") for step in json.loads(done.stdout)["steps"])
    computing = [op for op, how in kernels if how not in ("view", "on_reshape", "copy")]
    assert " ".join(computing) == steps
    for path in tmp_path.iterdir():
        session = lonnx.InferenceSession(path)
        path.unlink()
        for name, wanted in zip(names, expected, strict=True):
            assert_same(session.run([name], feed), [wanted], 1e-4, 1e-5)


@pytest.mark.parametrize("program", ["test_crafted_plans", "test_allocations"])
def test_subsets_survive_forgery_and_lack_of_memory(program, tmp_path):
    save(layer, tmp_path)
    subprocess.run([ROOT / "build/tests/c" / program, tmp_path / "model.onnx"], check=True)


def test_command_takes_outputs_from_a_stored_plan_in_the_order_named(tmp_path):
    model, (y, before), feed = save(layer, tmp_path)
    np.save(tmp_path / "x.npy", feed["x0"])
    for names, note in (([before, y], ""), ([y, "MatMul_0_0"], "an inner tensor is asked for")):
        options = [f"--output={name}" for name in names]
        done = command("run", tmp_path / "model.lnx", tmp_path / "x.npy", *options, "-o", tmp_path)
        assert done.stderr.partition("since ")[2].strip() == note
        results = [np.load(tmp_path / f"output_{i}.npy") for i in range(2)]
        assert_same(results, open_lonnx(model, reference=True).run(names, feed), atol=1e-5)


FAILING = {
    "plain": "y = Neg(x) picked = Gather(x, i)",
    "branch": """y, picked = If(c) <
        then_branch = a () => (float[] p, float[] q) { p = Neg(x) q = Gather(x, i) },
        else_branch = b () => (float[] r, float[] s) { r = Abs(x) s = Gather(x, i) }>""",
    "capture": """outer = Gather(x, i) y, picked = If(c) <
        then_branch = a () => (float[] p, float[] q) { p = Neg(x) q = Neg(outer) },
        else_branch = b () => (float[] r, float[] s) { r = Abs(x) s = Abs(outer) }>""",
    "loop": """y, picked = Loop(three, c, x) <
        body = a (int64 trip, bool goes, float[2] v) => (bool goes, float[] p, float[] q) {
            p = Neg(v) q = Gather(v, i) }>""",
}


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize("nodes", FAILING.values(), ids=FAILING)
def test_error_that_only_another_output_meets_is_none(nodes, reference):
    ports = "(float[2] x, int64 i, bool c) => (float[] y, float[] picked) <int64 three = {3}>"
    session = open_lonnx(parse(f"g {ports} {{ {nodes} }}"), reference=reference)
    feed = {"x": f32([1, 2]), "i": np.array(7), "c": np.array(True)}
    assert_same(session.run(["y"], feed), [f32([-1, -2])])
    for names in (None, ["picked"]):
        with pytest.raises(lonnx.Error, match="Gather"):
            session.run(names, feed)
    del feed["i"]  # onnxruntime needs it too.
    with pytest.raises(lonnx.Error, match=r"""["']i["']"""):
        session.run(["y"], feed)


def test_seeded_numbers_go_on_across_sets_of_outputs():
    model = parse("""g () => (float[] a, float[] b) {
        a = RandomUniform<shape = [4], seed = 1.0>()
        b = RandomUniform<shape = [4], seed = 2.0>() }""")
    whole, parts = open_lonnx(model), open_lonnx(model)
    for names in (["b"], None, ["b"]):
        assert_same(parts.run(names, {})[-1:], whole.run(None, {})[-1:], 0, 0)


def heads(size):
    g = Graph()
    x = g.input(g.floats(2, size))
    names = [g.MatMul(x, g.floats(size, size)) for _ in range(6)]
    return make_model(g.nodes, g.inputs, names, g.constants), names, g.feed


def test_threads_may_ask_for_different_outputs():
    model, names, feed = heads(16)
    session = open_lonnx(model)
    expected = dict(zip(names, session.run(None, feed), strict=True))
    sets = [chosen for size in (1, 2, 3) for chosen in itertools.combinations(names, size)] * 4
    with ThreadPoolExecutor(4) as pool:
        for chosen, results in zip(
            sets, pool.map(lambda s: session.run(s, feed), sets), strict=True
        ):
            assert_same(results, [expected[name] for name in chosen], 0, 0)


GROWTH = """
import itertools, re, sys, numpy, lonnx
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1])
session, feed = lonnx.InferenceSession(sys.argv[1]), {"x0": numpy.ones((2, 1024), "f")}
session.run(None, feed)
before = peak()
for names in [*itertools.combinations([y.name for y in session.get_outputs()], 3)] * 3:
    session.run(names, feed)
print(peak() - before)
"""


def test_sets_of_outputs_share_the_weights(tmp_path):
    onnx.save(heads(1024)[0], tmp_path / "model.onnx")
    growth = subprocess.check_output([sys.executable, "-c", GROWTH, tmp_path / "model.onnx"])
    assert int(growth) < 4096  # The kilobytes of one matrix.
