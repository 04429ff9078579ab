"""The lonnx command: its files, messages and exit statuses."""

import json
import os
import re
import subprocess

import numpy as np
import onnx
import pytest
from helpers import ROOT, command, make_model, node
from onnx import numpy_helper

import lonnx

X = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.fixture
def folder(tmp_path):
    model = make_model([node("Sub", ["a", "b"], ["y"])], {"a": X, "b": X}, ["y"])
    onnx.save(model, tmp_path / "sub.onnx")
    np.save(tmp_path / "a.npy", X)
    onnx.save_tensor(numpy_helper.from_array(3 * X), tmp_path / "b.pb")
    return tmp_path


def test_unnamed_inputs_go_in_order(folder):
    assert command("run", "sub.onnx", "a.npy", "b.pb", "-o", "out", cwd=folder).returncode == 0
    np.testing.assert_array_equal(np.load(folder / "out" / "output_0.npy"), -2 * X)


def test_named_inputs_and_pb_output(folder):
    command("run", "sub.onnx", "b=a.npy", "b.pb", "-o", ".", "--format", "pb", cwd=folder)
    written = numpy_helper.to_array(onnx.load_tensor(folder / "output_0.pb"))
    np.testing.assert_array_equal(written, 2 * X)


def test_a_summary_without_an_output_folder(folder):
    printed = command("run", "sub.onnx", "a.npy", "b.pb", cwd=folder).stdout
    assert "float32" in printed
    assert "-10" in printed


@pytest.mark.parametrize(
    ("arguments", "status", "complaint"),
    [
        (["run", "sub.onnx", "a.npy"], 1, 'sub.onnx: missing input "b"'),
        (["run", "sub.onnx", "a.npy", "none.npy"], 1, "none.npy"),
        (["run", "none.onnx"], 1, "none.onnx"),
        (["run", "a.npy"], 1, "a.npy"),
        (["run"], 2, "no model"),
        (["run", "sub.onnx", "--threads", "many"], 2, "many"),
        (["walk"], 2, "walk"),
    ],
)
def test_exit_statuses(folder, arguments, status, complaint):
    done = command(*arguments, cwd=folder)
    assert (done.returncode, done.stdout) == (status, "")
    assert complaint in done.stderr


def test_version_and_help():
    assert lonnx.__version__ in command("--version").stdout
    assert "bench" in command("--help").stdout


def test_the_instruction_set_can_be_capped(folder):
    def bench(isa):
        return command("bench", "sub.onnx", cwd=folder, env={**os.environ, "LONNX_ISA": isa})

    assert "portable" in bench("portable").stdout
    assert "LONNX_ISA" in bench("avx9").stderr


def test_the_demo_classifies_its_digits():
    digits = ROOT / "examples" / "digits"
    files = ["digits_int8.onnx", "images.npy", "labels.npy"]
    subprocess.run([ROOT / "build" / "classify", *files], cwd=digits, check=True)
    session = lonnx.InferenceSession(digits / files[0])
    (scores,) = session.run(None, {session.get_inputs()[0].name: np.load(digits / files[1])})
    assert np.mean(scores.argmax(1) == np.load(digits / files[2])) > 0.95
    assert "qconv.gemm" in [step.kernel for step in session.get_steps()]


def test_a_profile_flags_slow_steps_and_a_trace_keeps_names(tmp_path):
    name = 'say "x"\\ ü'
    nodes = [
        node("DequantizeLinear", ["q", "scale"], ["x"]),
        node("MatMul", ["x", "w"], ["p"], name=name),
        node("Cast", ["p"], ["wide"], to=onnx.TensorProto.DOUBLE),
        node("Asinh", ["wide"], ["y"]),
    ]
    constants = {"scale": np.float32(2), "w": np.ones((3, 5), np.float32)}
    onnx.save(make_model(nodes, {"q": X.astype(np.uint8)}, ["y"], constants), tmp_path / "m.onnx")
    options = ["--seconds", 0, "--profile", "--trace", "t.json"]
    printed = command("bench", "m.onnx", *options, cwd=tmp_path).stdout
    assert re.search(r"matmul\.gemm .*\[!\] .*ran in float", printed)
    assert re.search(r"asinh\.reference .*\[!\] ran on the reference", printed)
    events = json.loads((tmp_path / "t.json").read_text("utf-8"))["traceEvents"]
    (product,) = (event["args"] for event in events if event["name"] == "matmul.gemm")
    assert product["multiply_adds"] == 2 * 3 * 5
    assert name in product["source"]
