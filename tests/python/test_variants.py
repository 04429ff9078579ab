"""What makes a session read its model again: overrides, scalars with axes, and pickles."""

import json
import os
import pickle
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import (
    assert_same,
    command,
    make_model,
    node,
    open_lonnx,
    open_onnxruntime,
    parse,
)

import lonnx

SIZE = 256  # The weights are then too large for a file to be summed when it is opened.
X = np.ones((2, SIZE), np.float32)
DEFAULTS = {"b": np.float32([3]), "c": np.float32(2), "d": np.float32([5])}


def layer(weight=1):
    """y = (x @ w + b) * c - d, where every constant is an input too."""
    nodes = [
        node("MatMul", ["x", "w"], ["p"]),
        node("Add", ["p", "b"], ["q"]),
        node("Mul", ["q", "c"], ["r"]),
        node("Sub", ["r", "d"], ["y"]),
    ]
    w = weight * np.eye(SIZE, dtype=np.float32)
    inputs = {"w": w, "x": X, **DEFAULTS, "b": (np.float32, ["n"])}
    return make_model(nodes, inputs, ["y"], {"w": w, **DEFAULTS})


def assert_computes(session, **overrides):
    v = {"w": np.eye(SIZE, dtype=np.float32), **DEFAULTS, **overrides}
    expected = (X @ v["w"] + v["b"]) * v["c"] - v["d"]
    assert_same(session.run(None, {"x": X, **overrides}), [expected], 0, 0)


def save(folder, form, weight=1):
    """Returns the model's path, and that of the file which holds its weights."""
    folder.mkdir(exist_ok=True)
    path = folder / "m.onnx"
    onnx.save(layer(weight), path, save_as_external_data=form == "external", location="m.data")
    if form == "compiled":
        lonnx.compile(path, path := folder / "m.lnx")
    return path, folder / "m.data" if form == "external" else path


FORMS = ["plain", "external", "compiled"]


@pytest.mark.parametrize(
    ("form", "reads"), [*product(FORMS, [False]), ("plain", True), ("compiled", True)]
)
def test_feeds_override_initializers_for_one_run(tmp_path, form, reads):
    path, _ = save(tmp_path, form)
    session = lonnx.InferenceSession(path.read_bytes() if reads else path)
    assert session.get_recompiled() is None
    assert "matmul.gemm" in [step.kernel for step in session.get_steps()]
    ports = [
        session.get_overridable_initializers(),
        open_onnxruntime(layer()).get_overridable_initializers(),
    ]
    ours, theirs = (sorted((p.name, p.shape, p.type) for p in each) for each in ports)
    assert ours == theirs
    assert [port.name for port in session.get_inputs()] == ["x"]
    assert_computes(session, b=np.arange(SIZE, dtype=np.float32))
    assert_computes(session)
    assert_computes(session, w=np.full((SIZE, SIZE), 2, np.float32), c=np.float32([4]))
    assert_same(session.run(None, {"x": X, "b": None}), session.run(None, {"x": X}))
    assert_same(session.run(["q"], {"x": X, "b": [7]}), [X + 7])
    with pytest.raises(lonnx.Error, match=r'"d" must be float32\[1\], but is float32\[2\]'):
        session.run(None, {"x": X, "b": [0], "d": [1, 2]})
    assert_computes(session)


def test_threads_use_more_variants_than_are_kept():
    session = open_lonnx(layer(), threads=2)

    def work(turn):
        names = [name for bit, name in enumerate(DEFAULTS) if turn >> bit & 1]
        assert_computes(session, **{name: DEFAULTS[name] + np.float32(turn) for name in names})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(64)))


def test_an_override_reaches_shapes_and_branches():
    model = parse("""
    g (float[6] x, int64[2] shape, bool flips) => (float[a, b] y)
    <int64[2] shape = {2, 3}, bool flips = {0}> {
        t = Reshape(x, shape)
        y = If(flips) <then_branch = a () => (float[c, d] u) { u = Transpose(t) },
                       else_branch = b () => (float[e, f] v) { v = Identity(t) }>
    }""")
    ours, theirs = open_lonnx(model), open_onnxruntime(model)
    for overrides in ({"shape": np.array([6, 1])}, {}, {"flips": np.array(True)}):
        feed = {"x": np.arange(6, dtype=np.float32), **overrides}
        assert_same(ours.run(None, feed), theirs.run(None, feed))


def test_before_ir_version_4_there_are_no_defaults():
    model = layer()
    model.ir_version = 3
    session = open_lonnx(model)
    assert session.get_overridable_initializers() == []
    with pytest.raises(lonnx.Error, match="no input 'b'"):
        session.run(None, {"x": X, "b": [1]})


def test_a_variant_has_the_plugins():
    @lonnx.expansion("f", "Minus")
    def minus(op, a, b):
        return op("Sub", a, b)

    model = layer()
    model.graph.node[-1].op_type, model.graph.node[-1].domain = "Minus", "f"
    model.opset_import.add(domain="f", version=1)
    options = lonnx.SessionOptions(plugins=[minus])
    assert_computes(lonnx.InferenceSession(model.SerializeToString(), options), d=np.float32([9]))


def test_the_profile_is_that_of_the_variant(tmp_path):
    path, _ = save(tmp_path, "plain")
    done = command(
        "bench", path, "--shape", f"w={SIZE}x{SIZE}", "--seconds", 0, "--profile", "--json"
    )
    steps = json.loads(done.stdout)["steps"]
    assert "matmul.gemm" not in [step["kernel"] for step in steps]
    assert sum(step["macs"] for step in steps) == X.size * SIZE


# ---- Files that change ----


def settle():
    """Lets the clock of files' times tick, so that only those tell of a later change."""
    time.sleep(0.03)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("fate", ["deleted", "renamed", "replaced"])
def test_an_override_outlives_the_files_names(tmp_path, form, fate):
    path, weights = save(tmp_path / "a", form)
    _, other = save(tmp_path / "b", form, 2)
    settle()
    session = lonnx.InferenceSession(path)
    if fate == "deleted":
        shutil.rmtree(path.parent)
    else:
        weights.rename(tmp_path / "moved") if fate == "renamed" else other.replace(weights)
    assert_computes(session, b=np.float32([9]))


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("how", ["at once", "with its time", "and deleted", "cut"])
def test_an_overwritten_file_is_refused(tmp_path, form, how):
    content = save(tmp_path / "b", form, 2)[1].read_bytes()
    path, weights = save(tmp_path / "a", form)
    if how != "at once":
        settle()
    before = weights.stat()
    session = lonnx.InferenceSession(path)
    weights.write_bytes(b"" if how == "cut" else content)
    if how == "with its time":
        os.utime(weights, ns=(before.st_atime_ns, before.st_mtime_ns))
    if how == "and deleted":
        weights.unlink()
    with pytest.raises(lonnx.Error, match=f'"b".*{weights.name} has changed'):
        assert_computes(session, b=np.float32([9]))
    with pytest.raises(lonnx.Error, match="has changed"):
        session.run(["q"], {"x": X})
    assert_computes(session)


def test_sessions_hold_few_descriptors_and_give_them_back(tmp_path):
    path, _ = save(tmp_path, "external")
    descriptors = Path("/proc/self/fd")
    before = len(list(descriptors.iterdir()))
    sessions = [lonnx.InferenceSession(path) for _ in range(50)]
    assert len(list(descriptors.iterdir())) <= before + 64
    assert_computes(sessions[-1], b=np.float32([9]))
    sessions.clear()
    assert len(list(descriptors.iterdir())) <= before


@pytest.mark.parametrize("form", FORMS)
def test_a_pickle_takes_a_copy_of_its_files_and_nothing_else(tmp_path, form):
    path, weights = save(tmp_path / "a", form)
    _, other = save(tmp_path / "b", form, 2)
    settle()
    session, late = lonnx.InferenceSession(path), lonnx.InferenceSession(path)
    pickled = pickle.dumps(session)
    shutil.copytree(path.parent.rename(tmp_path / "old"), path.parent, copy_function=shutil.copy)
    assert_computes(pickle.loads(pickled), b=np.float32([9]))
    for target in (weights, tmp_path / "old" / weights.name):
        shutil.copy(other, target)
    for stale in (pickled, pickle.dumps(late)):
        with pytest.raises(lonnx.Error, match="has changed"):
            pickle.loads(stale)


# ---- Scalars ----


@pytest.mark.parametrize(
    "nodes",
    [
        [node("Neg", ["i"], ["y"])],
        [node("Add", ["table", "i"], ["y"])],
        [node("Gather", ["table", "i"], ["y"])],
        [node("Unsqueeze", ["i", "zero"], ["y"])],
        [node("Range", ["i", "five", "i"], ["y"])],
    ],
    ids=lambda nodes: nodes[0].op_type,
)
def test_a_scalar_may_have_axes_as_in_onnxruntime(tmp_path, nodes):
    constants = {"table": np.arange(6).reshape(3, 2), "zero": [0], "five": 5}
    model = make_model(nodes, {"i": (np.int64, [])}, ["y"], constants)
    ours, theirs = open_lonnx(model), open_onnxruntime(model)
    for i in (np.array([2]), np.array(1), np.array([1])):
        expected = theirs.run(None, {"i": i})
        assert_same(ours.run(None, {"i": i}), expected)
    onnx.save(model, tmp_path / "m.onnx")
    np.save(tmp_path / "i.npy", i)
    assert command("run", "m.onnx", "i.npy", "-o", ".", cwd=tmp_path).stderr == ""
    assert_same([np.load(tmp_path / "output_0.npy")], expected)
    with pytest.raises(lonnx.Error, match=r"must be int64\[\], but is int64\[2\]"):
        ours.run(None, {"i": [1, 2]})
