"""onnxruntime's inference API. Most tests run on both packages, so the real one checks them."""

import enum
import gc
import importlib
import json
import pickle
import queue
import threading
from pathlib import Path

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
from helpers import assert_same, make_model, node, parse

import lonnx
from lonnx._stand_in import onnxruntime as served

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

X = np.arange(-3, 3, dtype=np.float32).reshape(2, 3)
NET = parse(
    "g (float[n,3] x) => (float[n,3] y, float[n,3] z) <float two = {2}> "
    "{ [double] y = Mul(x, two)  z = Neg(x) }"
)


@pytest.fixture(params=[onnxruntime, served], ids=["real", "served"])
def ort(request):
    request.param.set_default_logger_severity(4)
    yield request.param
    request.param.set_default_logger_severity(2)


def session_of(ort, model=NET, options=None):
    model = parse(model) if isinstance(model, str) else model
    return ort.InferenceSession(model.SerializeToString(), options)


def bind(method, name, array):
    method(name, "cpu", 0, array.dtype.type, array.shape, array.ctypes.data)


# ---- Names ----


def public(owner):
    return {name for name in dir(owner) if not name.startswith("_")}


NOT_API = {"contextlib", "import_capi_exception", "onnxruntime_validation"}
SUBMODULES = {"backend", "datasets", "quantization", "tools", "transformers"}  # Once imported.


@pytest.mark.parametrize("name", sorted(public(onnxruntime) - NOT_API - SUBMODULES - {"capi"}))
def test_each_name_is_there_or_says_what_to_do(name):
    real, ours = getattr(onnxruntime, name), getattr(served, name)
    if hasattr(ours, "_refusal"):
        with pytest.raises(lonnx.Error, match=rf"does not offer onnxruntime\.{name}: \w"):
            ours()
    elif isinstance(real, str):
        assert ours == real
    elif hasattr(real, "__members__"):
        assert issubclass(ours, enum.Enum)
        assert dict(ours.__members__) == {key: int(v) for key, v in real.__members__.items()}
    elif isinstance(real, type):
        assert public(real) <= public(ours) | set(getattr(ours, "__annotations__", ()))


@pytest.mark.parametrize("name", ["SessionOptions", "RunOptions"])
def test_options_have_the_same_defaults(name):
    real, ours = getattr(onnxruntime, name)(), getattr(served, name)()
    for field in (each for each in public(real) if not callable(getattr(real, each))):
        value = getattr(real, field)
        assert getattr(ours, field) == (value if isinstance(value, str) else int(value)), field


def test_the_extensions_names_are_there_and_its_exceptions_are_lonnx_errors():
    real, ours = (package.capi.onnxruntime_pybind11_state for package in (onnxruntime, served))
    names = [n for n in public(real) if getattr(getattr(real, n), "__base__", None) is Exception]
    assert len(names) > 10
    assert public(real) <= public(ours)
    assert all(issubclass(getattr(ours, name), lonnx.Error) for name in names)


@pytest.mark.parametrize(
    ("declared", "op", "shape"),
    [
        ("float[n,10]", "Reshape(x, s)", ["n", 10]),
        ("float[1,10]", "Relu(x)", [1, 10]),
        ("float[?,?]", "Relu(x)", ["n", 10]),
    ],
)
def test_an_output_has_its_declared_sizes_and_the_inputs_names(ort, declared, op, shape):
    session = session_of(ort, f"g (float[n,10] x, int64[2] s) => ({declared} y) {{ y = {op} }}")
    session.get_outputs()[0].shape[0] = 7
    assert session.get_outputs()[0].shape == shape


def test_the_type_helper():
    types = importlib.import_module(f"{served.__name__}.transformers.io_binding_helper").TypeHelper
    assert types.get_io_numpy_type_map(session_of(served)) == dict.fromkeys("xyz", np.float32)
    assert types.ort_type_to_numpy_type("tensor(double)") is np.float64
    with pytest.raises(ValueError, match="seq"):
        types.ort_type_to_numpy_type("seq(tensor(float))")


def test_the_backend(ort, tmp_path):
    backend = importlib.import_module(f"{ort.__name__}.backend")
    onnx.save(NET, tmp_path / "net.onnx")
    for model in (NET, str(tmp_path / "net.onnx"), session_of(ort), backend.prepare(NET)):
        outputs = backend.run(model, X)
        assert isinstance(outputs, list)
        assert_same(outputs, [2 * X, -X])


# ---- Exceptions ----


def terminated(ort):
    options = ort.RunOptions()
    options.terminate = True
    session_of(ort).run(None, {"x": X}, options)


def cancelled(ort):
    options = ort.SessionOptions()
    options.set_load_cancellation_flag(True)
    session_of(ort, NET, options)


def unary(ort, body, x=X[0]):
    session_of(ort, f"g (float[n] x) => (float[m] y) <int64[1] k = {{7}}> {{ {body} }}").run(
        None, {"x": x}
    )


@pytest.mark.parametrize(
    ("kind", "action"),
    [
        ("NoSuchFile", lambda ort: ort.InferenceSession("absent.onnx")),
        ("InvalidProtobuf", lambda ort: ort.InferenceSession(b"Not found")),
        ("InvalidProtobuf", lambda ort: ort.InferenceSession(NET.SerializeToString()[:50])),
        ("InvalidArgument", lambda ort: ort.InferenceSession(b"")),
        ("InvalidGraph", lambda ort: unary(ort, "y = Unknown(x)")),
        ("InvalidGraph", lambda ort: unary(ort, "y = Relu<a = 1>(x)")),
        ("InvalidArgument", lambda ort: unary(ort, "y = Relu(undefined)")),
        ("Fail", lambda ort: unary(ort, "y = f.Unknown(x)")),
        ("Fail", lambda ort: unary(ort, "y = Add(x, k)")),
        ("Fail", lambda ort: unary(ort, "y = Reshape(x, k)")),
        ("InvalidArgument", lambda ort: unary(ort, "y = Gather(x, k)")),
        ("InvalidArgument", lambda ort: unary(ort, "y = Relu(x)", X)),
        ("InvalidArgument", lambda ort: unary(ort, "y = Relu(x)", X[0].astype(float))),
        ("InvalidArgument", lambda ort: session_of(ort).run(None, {"x": X, "w": X})),
        ("InvalidArgument", lambda ort: session_of(ort).run(["w"], {"x": X})),
        ("Fail", terminated),
        ("ModelLoadCanceled", cancelled),
        (ValueError, lambda ort: session_of(ort).run(None, {})),
        (ValueError, lambda ort: session_of(ort).run_async(None, {}, print, None)),
        (RuntimeError, lambda ort: ort.SessionOptions().get_session_config_entry("a")),
        (RuntimeError, lambda ort: ort.RunOptions().get_run_config_entry("a")),
        (RuntimeError, lambda ort: ort.OrtValue.ortvalue_from_numpy(X, "cuda")),
        (RuntimeError, lambda ort: ort.OrtValue.ortvalue_from_numpy(X).update_inplace(X[0])),
        (RuntimeError, lambda ort: ort.OrtValue.ortvalue_from_numpy_with_onnx_type(X, 16)),
        (RuntimeError, lambda ort: ort.OrtValue.from_dlpack(X.T)),
        (RuntimeError, lambda ort: session_of(ort).io_binding().bind_cpu_input("w", X)),
    ],
)
def test_a_failure_has_the_same_class(ort, kind, action):
    state = ort.capi.onnxruntime_pybind11_state
    with pytest.raises(getattr(state, kind) if isinstance(kind, str) else kind) as caught:
        action(ort)
    if ort is served:
        assert isinstance(pickle.loads(pickle.dumps(caught.value)), lonnx.Error)


# ---- OrtValue ----


@pytest.mark.parametrize("dtype", [np.float32, np.float16, np.int64, np.uint8, np.bool_])
def test_a_value_shares_its_memory(ort, dtype):
    array = np.abs(X).astype(dtype)
    values = [make(array) for make in (ort.OrtValue.ortvalue_from_numpy, ort.OrtValue.from_dlpack)]
    values += [ort.OrtValue.from_dlpack(each) for each in (array.__dlpack__(), values[0])]
    code = onnx.helper.np_dtype_to_tensor_dtype(array.dtype)
    for value in values:
        facts = value.shape(), value.element_type(), value.tensor_size_in_bytes(), value.data_ptr()
        assert facts == ([2, 3], code, array.nbytes, array.ctypes.data)
        assert (value.device_name(), value.is_tensor(), value.has_value()) == ("cpu", True, True)
        for view in (value.numpy(), np.asarray(value), np.from_dlpack(value)):
            assert np.shares_memory(view, array)
            assert_same([view], [array])
    values[-1].update_inplace(np.ones((3, 2), dtype).T)
    assert array.all()


def test_a_view_outlives_its_value(ort):
    value = ort.OrtValue.ortvalue_from_shape_and_type([1 << 18], np.float32)
    value.update_inplace(ort.OrtValue.ortvalue_from_numpy(np.ones(1 << 18, np.float32)))
    view = np.from_dlpack(ort.OrtValue.from_dlpack(value))
    del value
    gc.collect()
    assert view.all()


def test_types_that_numpy_lacks_lie_as_in_c(ort):
    half = X.astype(ml_dtypes.bfloat16).view(np.uint16)
    nibbles = np.uint8([0x21, 0xF3, 0x07, 0, 0])
    feed = {
        "a": ort.OrtValue.ortvalue_from_numpy_with_onnx_type(half, 16),
        "b": ort.OrtValue.ortvalue_from_numpy_with_onnx_type(nibbles, 22),
    }
    feed["a"] = ort.OrtValue.from_dlpack(feed["a"])
    assert (feed["a"].data_type(), feed["a"].data_ptr()) == ("tensor(bfloat16)", half.ctypes.data)
    session = session_of(
        ort,
        "g (bfloat16[2,3] a, int4[5] b) => (float[2,3] y, float[5] z, int4[5] q) "
        "<float s = {1}> { y = Cast<to = 1>(a)  z = DequantizeLinear(b, s) "
        "q = QuantizeLinear<output_dtype = 22>(z, s) }",
    )
    y, z, q = session.run_with_ort_values(None, feed)
    assert_same([y.numpy(), z.numpy()], [X, np.float32([1, 2, 3, -1, 7])])
    assert (q.shape(), q.tensor_size_in_bytes()) == ([5], 3)
    assert_same(session.run(["z"], feed | {"b": q}), [z.numpy()])


def test_sequences_and_strings_pass_from_run_to_run(ort):
    (items, text) = session_of(
        ort,
        "g (int64[2] x) => (seq(int64[2]) s, string[2] t) "
        "{ s = SequenceConstruct(x, x)  t = Cast<to = 8>(x) }",
    ).run_with_ort_values(None, {"x": ort.OrtValue.ortvalue_from_numpy(np.int64([4, 5]))})
    facts = items.data_type(), items.element_type(), items.is_tensor(), items.is_tensor_sequence()
    assert facts == ("seq(tensor(int64))", 7, False, True)
    assert (text.data_type(), text.numpy().tolist()) == ("tensor(string)", ["4", "5"])
    joined, same = session_of(
        ort,
        "g (seq(int64[2]) s, string[2] t) => (int64[4] y, string[2] u) "
        "{ y = ConcatFromSequence<axis = 0>(s)  u = Identity(t) }",
    ).run_with_ort_values(None, {"s": items, "t": text})
    assert (joined.numpy().tolist(), same.shape()) == ([4, 5, 4, 5], [2])


def test_a_large_output_can_be_resized():
    x = np.ones((5000, 3), np.float32)
    (y,) = session_of(served).run(["y"], {"x": x})
    y.resize((6000, 3), refcheck=False)
    assert_same([y], [np.pad(2 * x, ((0, 1000), (0, 0)))])


# ---- IOBinding ----


def test_bound_memory_is_read_and_written_in_place(ort):
    session, x, y = session_of(ort), X.copy(), np.zeros_like(X)
    binding = ort.IOBinding(session)
    bind(binding.bind_input, "x", x)
    binding.bind_output("z")
    bind(binding.bind_output, "y", y)
    session.run_with_iobinding(binding)
    (z, bound), copies = binding.get_outputs(), binding.copy_outputs_to_cpu()
    x += 1
    binding.synchronize_inputs()
    session.run_with_iobinding(binding)
    assert bound.data_ptr() == y.ctypes.data
    assert_same([z.numpy(), y, *copies], [-x, 2 * x, -X, 2 * X])

    binding.clear_binding_outputs()
    binding.bind_output("y")
    binding.bind_cpu_input("x", X[:1])
    session.run_with_iobinding(binding)
    session.run(None, {"x": X})
    assert_same([y, *binding.copy_outputs_to_cpu()], [2 * x, 2 * X[:1]])


@pytest.mark.parametrize("shape", [(6,), (1, 3), (3, 3), (2, 3, 1), None])
def test_a_buffer_must_fit_its_output(ort, shape):
    session, memory = session_of(ort), np.zeros(12, np.float32)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    dtype = np.float32 if shape else np.int32
    binding.bind_output("y", "cpu", 0, dtype, shape or X.shape, memory.ctypes.data)
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    assert not memory[np.prod(shape or X.shape) :].any()


def test_a_binding_needs_its_inputs_and_an_output(ort):
    session = session_of(ort)
    binding = session.io_binding()
    binding.bind_cpu_input("x", X)
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    binding.bind_output("y")
    binding.clear_binding_inputs()
    with pytest.raises(RuntimeError):
        session.run_with_iobinding(binding)
    with pytest.raises(ValueError, match="session"):
        session_of(ort).run_with_iobinding(binding)


def test_an_output_feeds_the_next_run(ort):
    session = session_of(ort, "g (float[n] x) => (float[m] y) { y = Concat<axis = 0>(x, x) }")
    binding, value = session.io_binding(), ort.OrtValue.ortvalue_from_numpy(np.ones(3000, "f"))
    for _ in range(4):
        binding.bind_ortvalue_input("x", value)
        binding.bind_output("y")
        session.run_with_iobinding(binding)
        (value,) = binding.get_outputs()
    assert_same([value.numpy()], [np.ones(48000, "f")])


def decode(ort, steps):
    """Each step's result and caches. A cache's past and present share one buffer."""
    names = ["q", "k", "v", "past_k", "past_v", "last", "total"]
    outputs = ["y", "present_k", "present_v"]
    heads = {"num_heads": 2, "kv_num_heads": 2, "domain": "com.microsoft"}
    shapes = [[1, 1, 32]] * 3 + [[1, 2, "room", 16]] * 2
    inputs = dict(zip(names, [(np.float32, shape) for shape in shapes], strict=False))
    inputs |= {"last": (np.int32, [1]), "total": (np.int32, [])}
    nodes = [node("GroupQueryAttention", names, outputs, **heads)]
    session = session_of(ort, make_model(nodes, inputs, outputs, domains={"com.microsoft": 1}))
    binding, caches, seen = session.io_binding(), np.zeros((2, 1, 2, 8, 16), np.float32), []
    for name, cache in zip("kv", caches, strict=True):
        value = ort.OrtValue.ortvalue_from_numpy(cache)
        binding.bind_ortvalue_input(f"past_{name}", value)
        binding.bind_ortvalue_output(f"present_{name}", value)
    binding.bind_output("y")
    for last, step in enumerate(steps):
        for name, value in zip(
            names[:3] + names[5:], [*step, np.int32([last]), np.array(last + 1, "i")], strict=True
        ):
            binding.bind_cpu_input(name, value)
        session.run_with_iobinding(binding)
        seen += [binding.copy_outputs_to_cpu()[-1], caches[..., : last + 1, :].copy()]
        caches[..., 0, :] *= 0.5  # The caller may edit a cache, as a beam search does.
    return seen


def test_a_cache_may_be_both_an_input_and_an_output(rng):
    steps = rng.standard_normal((5, 3, 1, 1, 32), np.float32)
    assert_same(decode(served, steps), decode(onnxruntime, steps), atol=1e-5)


def test_any_state_may_be_both_an_input_and_an_output():
    session = session_of(served, "g (float[3,3] x) => (float[3,3] y) { y = MatMul(x, x) }")
    x = np.arange(9, dtype=np.float32).reshape(3, 3)
    binding, expected = session.io_binding(), np.linalg.matrix_power(x, 4)
    bind(binding.bind_input, "x", x)
    bind(binding.bind_output, "y", x)
    for _ in range(2):
        session.run_with_iobinding(binding)
    assert_same(
        [x, *session.run(None, {"x": np.eye(3, dtype="f")})], [expected, np.eye(3, dtype="f")]
    )


def test_a_read_only_array_is_no_output():
    value = served.OrtValue.ortvalue_from_numpy(np.frombuffer(X.tobytes(), np.float32))
    with pytest.raises(lonnx.Error, match="read-only"):
        session_of(served).io_binding().bind_ortvalue_output("y", value)


def test_vectors_of_values():
    feeds, fetches = (served.capi._pybind_state.OrtValueVector() for _ in range(2))
    feeds.push_back(X.__dlpack__())
    session_of(served).run_with_ortvaluevector(None, ["x"], feeds, ["z"], fetches, [])
    target = served.OrtValue.ortvalue_from_shape_and_type(X.shape, 1)
    served.copy_tensors(fetches, [target])
    assert_same([target.numpy()], [-X])


# ---- Options ----


def test_run_async_calls_back_from_another_thread(ort):
    options, calls = ort.SessionOptions(), queue.Queue()
    options.intra_op_num_threads = 2
    session = session_of(ort, NET, options)
    for feed in ({"x": X}, {"x": X.T.copy()}):
        session.run_async(["z"], feed, lambda *call: calls.put((*call, threading.get_ident())), 5)
        outputs, data, error, thread = calls.get(timeout=60)
        is_sound = feed["x"] is X
        assert (data, not error, thread != threading.get_ident()) == (5, is_sound, True)
        assert_same(outputs, [-X] * is_sound)


def test_a_profile_has_each_run_and_node(ort, tmp_path):
    assert session_of(ort).end_profiling() == ""
    options = ort.SessionOptions()
    options.enable_profiling, options.profile_file_prefix = True, str(tmp_path / "trace")
    session = session_of(ort, NET, options)
    for _ in range(3):
        session.run(None, {"x": X})
    path = Path(session.end_profiling())
    assert (list(tmp_path.glob("trace_*.json")), session.end_profiling()) == ([path], "")
    events = json.loads(path.read_text())
    runs = [event for event in events if event["name"] == "model_run"]
    nodes = [event for event in events if event["name"] == "double_kernel_time"]
    assert len(runs) == 3
    assert session.get_profiling_start_time_ns() > 0
    for run, event in zip(runs, nodes, strict=True):
        assert (event["cat"], event["ph"], event["args"]["op_name"]) == ("Node", "X", "Mul")
        assert run["ts"] <= event["ts"] <= event["ts"] + event["dur"] <= run["ts"] + run["dur"]

    path.unlink()
    session_of(ort, NET, options).run(None, {"x": X})  # Its end writes the file too.
    assert "model_run" in next(tmp_path.iterdir()).read_text()


@pytest.mark.parametrize(("by", "label"), [("name", "n"), ("denotation", "data_batch")])
def test_a_free_dimension_can_be_fixed(ort, by, label):
    model = onnx.ModelProto.FromString(NET.SerializeToString())
    model.graph.input[0].type.tensor_type.shape.dim[0].denotation = "DATA_BATCH"
    options = ort.SessionOptions()
    getattr(options, f"add_free_dimension_override_by_{by}")(label, 2)
    session = session_of(ort, model, options)
    assert [port.shape for port in session.get_inputs() + session.get_outputs()] == [[2, 3]] * 3
    with pytest.raises(ort.capi._pybind_state.InvalidArgument):
        session.run(None, {"x": X[:1]})


W = np.arange(300, dtype=np.float32).reshape(3, 100)


@pytest.fixture
def external(tmp_path):
    model = make_model([node("MatMul", ["x", "w"], ["y"])], {"x": X}, ["y"], {"w": W})
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True, location="w.bin")
    return tmp_path / "net.onnx"


@pytest.mark.parametrize("way", ["shared", "tensor", "memory", "folder"])
def test_weights_may_come_from_the_options(ort, external, way):
    options, w = ort.SessionOptions(), W if way == "folder" else -W
    value, source = ort.OrtValue.ortvalue_from_numpy(w), external.read_bytes()
    if way == "shared":
        source = external
        options.add_initializer("w", value)
    elif way == "tensor":
        options.add_external_initializers(["w"], [value])
    elif way == "memory":
        options.add_external_initializers_from_files_in_memory(["w.bin"], [w], [w.nbytes])
    else:
        key = "session.model_external_initializers_file_folder_path"
        options.add_session_config_entry(key, str(external.parent))
    if ort is served:
        options.optimized_model_filepath = str(external.with_name("saved.onnx"))
    sessions = [ort.InferenceSession(source, options)]
    if ort is served:
        sessions += [pickle.loads(pickle.dumps(sessions[0]))]
        sessions += [onnxruntime.InferenceSession(options.optimized_model_filepath)]
    for each in sessions:
        assert_same(each.run(None, {"x": X}), [X @ w])


@pytest.mark.parametrize("target", ["net.onnx", "other/net.onnx"])
def test_the_optimized_model_keeps_its_data_functions_and_operators(tmp_path, target):
    model = parse(
        "g (float[2,3] x) => (float[2,100] y) { p = com.microsoft.FusedMatMul(x, w)  y = f.F(p) } "
        '<domain: "f", opset_import: ["": 21]> F (a) => (b) { b = Neg(a) }'
    )
    model.opset_import.add(domain="com.microsoft", version=1)
    model.graph.initializer.append(onnx.numpy_helper.from_array(W, "w"))
    onnx.save(model, tmp_path / "net.onnx", save_as_external_data=True)
    (tmp_path / "other").mkdir()
    options = served.SessionOptions(optimized_model_filepath=str(tmp_path / target))
    served.InferenceSession(tmp_path / "net.onnx", options)
    assert onnx.load(tmp_path / target).graph.node[0].op_type == "FusedMatMul"
    for ort in (onnxruntime, served):
        assert_same(ort.InferenceSession(tmp_path / target).run(None, {"x": X}), [-X @ W])


def test_a_seed_repeats_random_numbers(ort, monkeypatch):
    monkeypatch.setattr(lonnx._options, "_process", lonnx._options._Process())

    def draw(seed):
        ort.set_seed(seed)
        session = session_of(ort, "g (float[2,3] x) => (float[2,3] y) { y = RandomNormalLike(x) }")
        return [session.run(None, {"x": X})[0].tolist() for _ in range(2)]

    first = draw(1)
    assert first == draw(1) != draw(2)
    assert first[0] != first[1]


def resident_megabytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * 4096 / 2**20


def test_shrinking_gives_the_memory_back():
    session = session_of(
        served,
        "g (float[n] x) => (float[n] y) <int64[1] axes = {1}> { c = Unsqueeze(x, axes) "
        "s = Sub(c, x)  p = Softmax(s)  y = ReduceMax<keepdims = 0>(p, axes) }",
    )
    feed, options = {"x": np.zeros(4096, np.float32)}, served.RunOptions()
    options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0;gpu:0")
    expected = session.run(None, feed)
    before = resident_megabytes()
    assert_same(session.run(None, feed, options), expected)
    assert before - resident_megabytes() > 50


def test_settings_that_change_nothing_give_no_warning():
    options = served.SessionOptions()
    options.enable_cpu_mem_arena = options.enable_mem_pattern = options.enable_mem_reuse = False
    options.execution_mode = served.ExecutionMode.ORT_PARALLEL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers = ["CUDAExecutionProvider", ("CPUExecutionProvider", {"arena_extend_strategy": "1"})]
    session = served.InferenceSession(NET.SerializeToString(), options, providers)
    session.set_providers(providers)
    assert session.get_providers() == ["CPUExecutionProvider"]
