"""What a script that was written for onnxruntime relies on."""

import dataclasses
import multiprocessing
import os
import pickle
import signal
import threading
import warnings

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import assert_same, declare, make_model, node, open_lonnx, run_onnxruntime
from onnx import helper

import lonnx
import lonnx.backend

X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def path(tmp_path):
    nodes = [node("Relu", ["x"], ["inner"]), node("Mul", ["inner", "two"], ["y"])]
    model = make_model(nodes, {"x": (np.float32, ["n", 3])}, [], {"two": np.float32(2)})
    model.graph.output.append(declare("y", (np.float32, ["n", 3])))
    model.producer_name, model.domain, model.model_version = "maker", "org.example", 7
    model.doc_string, model.graph.doc_string = "Of the model.", "Of the graph."
    helper.set_model_props(model, {"labels": "a\nb", "größe": ""})
    onnx.save(model, tmp_path / "net.onnx")
    return tmp_path / "net.onnx"


def ordinary_script(ort, path):
    ort.set_default_logger_severity(3)
    options = ort.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.execution_mode = ort.ExecutionMode.ORT_SEQUENTIAL
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_ENABLE_ALL
    options.log_severity_level = 3
    providers = [p for p in ort.get_available_providers() if p.startswith("CPU")]
    session = ort.InferenceSession(path, sess_options=options, providers=providers)
    meta = session.get_modelmeta()
    return [
        [(p.name, p.shape, p.type) for p in session.get_inputs() + session.get_outputs()],
        [getattr(meta, field.name) for field in dataclasses.fields(lonnx.ModelMetadata)],
        (ort.get_device(), session.get_providers(), session.get_provider_options()),
        session.get_session_options().intra_op_num_threads,
        session.run(output_names=["y"], input_feed={"x": X}, run_options=ort.RunOptions())[
            0
        ].tolist(),
        session.run([], {"x": [[1, -2, 3.5]]})[0].tolist(),
    ]


def test_an_ordinary_script_sees_the_same(path):
    with warnings.catch_warnings(action="error"):
        assert ordinary_script(lonnx, path) == ordinary_script(onnxruntime, path)


def lenient_script(ort, path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = -1
    session = ort.InferenceSession(path, options, disabled_optimizers=["GeluFusion"], unknown=1)
    session.disable_fallback()
    run_options = ort.RunOptions()
    run_options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "")
    run_options.only_execute_path_to_fetches = True
    return session.run(None, {"x": X, "token_type_ids": None}, run_options)


def test_what_onnxruntime_lets_pass_passes(path):
    with warnings.catch_warnings(action="error"):
        assert_same(lenient_script(lonnx, path), lenient_script(onnxruntime, path))


def test_any_object_stands_for_its_text():
    model = make_model([node("Identity", ["x"], ["y"])], {"x": (object, [3])}, ["y"])
    feed = {"x": np.array(["a", 7, np.nan], object)}
    assert_same(open_lonnx(model).run(None, feed), run_onnxruntime(model, feed))


def test_only_the_reference_option_gives_up_the_vector_kernels():
    model = make_model([node("MatMul", ["x", "w"], ["y"])], {"x": X}, ["y"], {"w": X.T})
    level = lonnx.GraphOptimizationLevel.ORT_DISABLE_ALL
    options = lonnx.SessionOptions(graph_optimization_level=level)
    (step,) = lonnx.InferenceSession(model.SerializeToString(), options).get_steps()
    assert step.kernel == "matmul.gemm"
    assert open_lonnx(model, reference=True).get_steps()[0].kernel == "matmul.reference"


def test_each_option_that_is_not_honoured_says_so(path):
    options = lonnx.SessionOptions(log_severity_level=0)
    with pytest.warns(UserWarning, match="ignored") as caught:
        lonnx.InferenceSession(path, options, [("CUDAExecutionProvider", {"device_id": 0})])
    words = ["log_severity_level", "CUDA"]
    assert all(word in str(w.message) for word, w in zip(words, caught, strict=True))
    assert caught[0].filename == __file__


@pytest.mark.parametrize(
    "x",
    [
        np.asfortranarray(X),
        X[::-1, ::-1],
        np.broadcast_to(X[1], (4, 3)),
        X.astype(">f4"),
        np.frombuffer(b"\0" + X.tobytes(), np.float32, offset=1).reshape(2, 3),
        np.frombuffer(X.tobytes(), np.float32).reshape(2, 3),
        X[:0],
    ],
)
def test_any_layout_goes_in_and_outputs_own_their_memory(path, x):
    session = lonnx.InferenceSession(path)
    (y,) = session.run(None, {"x": x})
    for _ in range(2):
        session.run(None, {"x": x + 1})
    assert y.flags.owndata
    assert_same([y], [2 * np.maximum(x, 0).astype(np.float32)])


def test_large_outputs_that_grow_shrink_and_share_a_tensor(rng):
    nodes = [node("Neg", ["x"], ["a"]), node("Relu", ["a"], ["b"]), node("Flatten", ["b"], ["c"])]
    session = open_lonnx(make_model(nodes, {"x": (np.float32, ["n", 1000])}, ["a", "b", "c", "x"]))
    runs = []
    for rows in (20, 20, 21, 22, 60, 61, 30, 0, 40, 40, 1):
        x = rng.standard_normal((rows, 1000), np.float32)
        wanted = {"a": -x, "b": np.maximum(-x, 0), "c": np.maximum(-x, 0), "x": x}
        runs += [
            (session.run(names, {"x": x}), [wanted[name] for name in names])
            for names in (list(wanted), ["c"], ["a", "a"])
        ]
    for got, expected in runs:
        assert all(array.flags.owndata for array in got)
        assert_same(got, expected)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.int4])
def test_small_types(dtype):
    x = X.astype(dtype)
    session = open_lonnx(make_model([node("Transpose", ["x"], ["y"])], {"x": x}, ["y"]))
    assert_same(session.run(None, {"x": x}), [x.T])


@pytest.mark.parametrize(
    ("names", "feed", "complaint"),
    [
        (None, {"z": X}, r"no input 'z'; its inputs are \['x'\]"),
        (None, {"x": None}, r"'x' must be a tensor\(float\), but is None"),
        (None, {}, r"missing inputs: \['x'\]"),
        (None, {"x": X.astype(float)}, r"must be float32\[\?,3\], but is float64\[2,3\]"),
        (None, {"x": X.T}, r"must be float32\[\?,3\], but is float32\[3,2\]"),
        (None, {"x": [[1, 2, 3], [4]]}, r"'x' must be a tensor\(float\)"),
        (["z"], {"x": X}, r"cannot fetch \['z'\]; the outputs are \['y'\]"),
        ("y", {"x": X}, "must be a list"),
    ],
)
def test_an_error_gives_what_was_expected_and_what_came(path, names, feed, complaint):
    with pytest.raises(lonnx.Error, match=complaint):
        lonnx.InferenceSession(path).run(names, feed)


def test_a_list_does_not_lose_its_fractions():
    session = open_lonnx(make_model([node("Neg", ["x"], ["y"])], {"x": (np.int32, [1])}, ["y"]))
    assert_same(session.run(None, {"x": [3]}), [np.array([-3], np.int32)])
    with pytest.raises(lonnx.Error, match="would change"):
        session.run(None, {"x": [3.5]})


def test_any_tensor_can_be_fetched_until_the_file_changes(path):
    session = lonnx.InferenceSession(path)
    inner = np.maximum(X, 0)
    got = session.run(["y", "inner", "two", "x", "inner"], {"x": X})
    assert_same(got, [2 * inner, inner, np.array(2, np.float32), X, inner])
    path.write_bytes(b"")
    assert_same(session.run(None, {"x": X}), [2 * inner])
    with pytest.raises(lonnx.Error, match="has changed"):
        session.run(["inner"], {"x": X})


def test_a_pickle_opens_in_another_folder(path, monkeypatch):
    monkeypatch.chdir(path.parent)
    options = lonnx.SessionOptions(intra_op_num_threads=3)
    pickles = [
        pickle.dumps(lonnx.InferenceSession(s, options)) for s in (path.name, path.read_bytes())
    ]
    monkeypatch.chdir("..")
    for session in map(pickle.loads, pickles):
        assert session.get_session_options() == options
        assert_same(session.run(None, {"x": X}), [2 * np.maximum(X, 0)])


def test_a_session_with_started_threads_works_after_fork(rng):
    x = rng.standard_normal((256, 256), np.float32)
    model = make_model([node("MatMul", ["x", "w"], ["y"])], {"x": x}, ["y"], {"w": x})
    session = open_lonnx(model, threads=2)
    expected = session.run(None, {"x": x})
    child = multiprocessing.get_context("fork").Process(
        target=lambda: assert_same(session.run(None, {"x": x}), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.fixture
def counter():
    """Counts to its input, one trip at a time."""
    body = helper.make_graph(
        [node("Identity", ["go"], ["again"]), node("Add", ["sum", "one"], ["next"])],
        "body",
        [declare("i", (np.int64, [])), declare("go", (bool, [])), declare("sum", (np.int64, []))],
        [declare("again", (bool, [])), declare("next", (np.int64, []))],
    )
    nodes = [node("Loop", ["trips", "", "one"], ["count"], body=body)]
    return open_lonnx(make_model(nodes, {"trips": (np.int64, [])}, ["count"], {"one": np.int64(1)}))


def interrupt_soon():
    """The timer's thread can only send the signal if the run has released the GIL."""
    timer = threading.Timer(0.05, os.kill, (os.getpid(), signal.SIGINT))
    timer.start()
    return timer


@pytest.fixture
def set_handler():
    former = signal.getsignal(signal.SIGINT)
    yield lambda handler: signal.signal(signal.SIGINT, handler)
    signal.signal(signal.SIGINT, former)


def test_ctrl_c_stops_a_run(counter, set_handler):
    set_handler(signal.default_int_handler)
    interrupt_soon()
    with pytest.raises(KeyboardInterrupt):
        counter.run(None, {"trips": 2**62})
    assert counter.run(None, {"trips": 4}) == [5]


def test_a_handler_that_raises_nothing_lets_the_run_finish(counter, set_handler):
    calls = []
    set_handler(lambda *_: calls.append(True))
    interrupt_soon()
    while not calls:
        assert counter.run(None, {"trips": 10**5}) == [10**5 + 1]


def test_the_onnx_backend(path):
    model = onnx.load(path)
    assert lonnx.backend.supports_device("CPU")
    assert not lonnx.backend.supports_device("CUDA")
    for inputs in (X, [X], {"x": X}):
        assert_same([lonnx.backend.run_model(model, inputs)["y"]], [2 * np.maximum(X, 0)])
    clip = node("Clip", ["x", "", "high"], ["y"])
    assert_same(lonnx.backend.run_node(clip, [X, np.float32(1)]), [np.minimum(X, 1)])
