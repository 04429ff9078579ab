"""Operators that plugins add, in C and in Python."""

import runpy
import subprocess

import helpers
import ml_dtypes
import numpy as np
import onnx
import pytest
from dialects import exported

import lonnx

f32 = np.float32
EXAMPLES = helpers.ROOT / "examples" / "plugin"
X = f32([[-1, 2, 0, 3], [5, -2, 6, 1]])


def model_of(op, inputs=("x",), outputs=("y",), version=1, constants=None, **attributes):
    node = helpers.node(op, inputs, outputs, "mine", domain="com.example", **attributes)
    ports = {"x": (f32, ["rows", "columns"])}
    return helpers.make_model([node], ports, outputs, constants, 13, {"com.example": version})


def session_of(model, *plugins):
    options = lonnx.SessionOptions(plugins=list(plugins))
    return lonnx.InferenceSession(model.SerializeToString(), options)


def run(model, *plugins):
    return session_of(model, *plugins).run(None, {"x": X})


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """The examples in C, built outside the tree against the installed headers."""
    prefix = tmp_path_factory.mktemp("prefix")
    install = ["cmake", "--install", helpers.ROOT / "build", "--prefix", prefix]
    subprocess.run([*install, "--component", "library"], check=True, capture_output=True)
    for name in ("swish", "running_max"):
        (prefix / "plugin.c").write_bytes((EXAMPLES / f"{name}.c").read_bytes())
        flags = ["-shared", "-fPIC", "-Wall", "-Werror", "-I", "include"]
        subprocess.run(["cc", *flags, "plugin.c", "-o", f"{name}.so"], check=True, cwd=prefix)
    return prefix


def test_the_command_loads_a_plugin(built):
    onnx.save(model_of("Swish", beta=2.0), built / "m.onnx")
    np.save(built / "x.npy", X)
    arguments = ["run", "m.onnx", "x.npy", "-o", "."]
    assert "unsupported operator: Swish" in helpers.command(*arguments, cwd=built).stderr
    assert helpers.command(*arguments, "--plugin", "swish.so", cwd=built).returncode == 0
    helpers.assert_same([np.load(built / "output_0.npy")], [X / (1 + np.exp(-2 * X))])
    listed = helpers.command("ops", "--plugin", "swish.so", cwd=built).stdout
    assert "expands to standard, from swish.so" in listed


def test_an_expansion_is_exported(built):
    model = exported(model_of("Swish"), lonnx.SessionOptions(plugins=[built / "swish.so"]))
    helpers.assert_same(helpers.run_onnxruntime(model, {"x": X}), [X / (1 + np.exp(-X))])


def test_a_kernel_follows_shapes_and_cannot_be_exported(built):
    model, plugin = model_of("RunningMax"), built / "running_max.so"
    session = session_of(model, plugin)
    for x in (X, X.T, X[:0]):
        helpers.assert_same(session.run(None, {"x": x}), [np.maximum.accumulate(x, 1)])
    with pytest.raises(lonnx.Error, match=r"RunningMax.*cannot be exported"):
        exported(model, lonnx.SessionOptions(plugins=[plugin]))


def test_a_kernel_refuses_its_node(built):
    model = model_of("RunningMax", ["c"], constants={"c": [1, 2]})
    with pytest.raises(lonnx.Error, match=r'node 0 "mine" .* must be float32'):
        run(model, built / "running_max.so")


def test_files_that_are_not_plugins(tmp_path):
    with pytest.raises(lonnx.Error, match=r"cannot load plugin .*gone\.so"):
        run(model_of("Swish"), tmp_path / "gone.so")
    with pytest.raises(lonnx.Error, match="does not define lnx_plugin_v1"):
        run(model_of("Swish"), helpers.ROOT / "build" / "liblonnx.so")


def test_the_python_example(capsys):
    runpy.run_path(str(EXAMPLES / "operators.py"), run_name="__main__")
    assert capsys.readouterr().out.split()[1:3] == 2 * ["1.9640276"]


def adding(number, opsets):
    return lonnx.expansion("com.example", "Swish", opsets=opsets)(
        lambda op, x: op("Add", x, number)
    )


def test_opset_ranges_and_overlaps(built):
    old, new = adding(1, (1, 2)), adding(2, (3, None))
    helpers.assert_same(run(model_of("Swish", version=2), old, new), [X + 1])
    helpers.assert_same(run(model_of("Swish", version=9), old, new), [X + 2])
    with pytest.raises(
        lonnx.Error, match=r"Swish of com\.example opset 3 .* by plugin .*swish\.so"
    ):
        run(model_of("Swish"), built / "swish.so", new)


def test_an_override_can_use_the_built_in_rule():
    doubled = lonnx.expansion("", "Relu")(lambda op, x: op("Mul", op("Relu", x), 2))
    model = helpers.make_model([helpers.node("Relu", ["x"], ["y"])], {"x": X}, ["y"])
    helpers.assert_same(run(model, doubled), [2 * np.maximum(X, 0)])


def test_an_expansion_with_attributes_of_every_kind():
    @lonnx.expansion("com.example", "Mix", outputs=2)
    def mix(op, x, absent=None, *, perm: list[int], mode: str, fill: np.ndarray, gain=3.0):
        assert (x.dtype, x.shape, absent) == (f32, (None, None), None)
        padded = op("Pad", op("Transpose", x, perm=perm), [0, 1, 0, 1], mode=mode)
        filled = op("ConstantOfShape", op("Shape", padded), value=fill)
        return op.several(2, "Split", op("LeakyRelu", op("Sub", padded, filled), alpha=gain))

    fill = onnx.numpy_helper.from_array(f32([1]))
    model = model_of("Mix", outputs=["a", "b"], perm=[1, 0], mode="edge", fill=fill)
    shifted = np.pad(X.T, [(0, 0), (1, 1)], "edge") - 1
    helpers.assert_same(run(model, mix), np.split(np.minimum(shifted, 3 * shifted), 2))
    with pytest.raises(lonnx.Error, match="attribute mode must be a string"):
        run(model_of("Mix", perm=[1, 0], mode=1, fill=fill), mix)


def test_a_kernel_with_a_shape_function():
    def shape(x, *, axis):
        sizes = x.shape[:axis] + x.shape[axis + 1 :]
        return (x.dtype, sizes), (np.int64, sizes)

    @lonnx.kernel("com.example", "Peak", outputs=2, shape=shape)
    def peak(x, *, axis: int):
        return x.max(axis), x.argmax(axis)

    helpers.assert_same(
        run(model_of("Peak", outputs=["a", "b"], axis=1), peak), [X.max(1), X.argmax(1)]
    )


@pytest.mark.parametrize(
    ("define", "function", "complaint"),
    [
        (lonnx.kernel, lambda x: x[7], "mine.*IndexError"),
        (lonnx.kernel, lambda x: x[0], r"output 0 has shape \(4,\), and not \(2, 4\)"),
        (lonnx.kernel, lambda x, y: x + y, "it has 1 input, but takes 2"),
        (lonnx.expansion, lambda op, x: op("Unheard", x), "expands to Unheard"),
        (lonnx.expansion, lambda op, x: op("Softmax", x, axis=5), "axis 5 .* plugin's Softmax"),
        (lonnx.expansion, lambda _op, _x: None, "output 0"),
    ],
)
def test_faults_in_python_become_errors(define, function, complaint):
    with pytest.raises(lonnx.Error, match=complaint):
        run(model_of("Faulty"), define("com.example", "Faulty")(function))


@pytest.mark.parametrize(
    "name", ["int2", "uint4", "float4_e2m1fn", "float6_e2m3fn", "float6_e3m2fn"]
)
def test_a_python_kernel_is_refused_a_packed_type(name):
    x = np.ones((2, 4), getattr(ml_dtypes, name))
    node = helpers.node("Same", ["x"], ["y"], domain="com.example")
    model = helpers.make_model([node], {"x": x}, ["y"], None, 29, {"com.example": 1})
    with pytest.raises(lonnx.Error, match=r"an operator in Python cannot (take or )?give"):
        session_of(model, lonnx.kernel("com.example", "Same")(lambda x: x)).run(None, {"x": x})
