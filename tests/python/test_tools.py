"""inspect, diff and inner tensors, on what onnxruntime's quantizer writes."""

import json
import os
import pty
import re
import subprocess
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
from helpers import COMMAND, command, declare, make_model, node, spoil
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType

import lonnx

RNG = np.random.default_rng(0)
FEED = {"x": RNG.standard_normal((4, 3, 8, 8), np.float32)}
MACS = 8 * 8 * 16 * (3 * 9 + 16 * 9 + 16) + 256 * 10
STATIC_FORMS = ["QDQ", "QOperator"]


def weights(*shape):
    return RNG.standard_normal(shape, np.float32) / np.float32(np.sqrt(np.prod(shape[1:])))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tools")
    nodes = [
        node("Conv", ["x", "w1"], ["c1"], "first", pads=[1] * 4),
        node("Relu", ["c1"], ["r1"], "relu1"),
        node("Conv", ["r1", "w2"], ["c2"], "second", pads=[1] * 4),
        node("Add", ["c2", "r1"], ["sum"], "add"),
        node("Conv", ["sum", "w3"], ["c3"], "third"),
        node("MaxPool", ["c3"], ["pooled"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", ["pooled"], ["flat"], "flatten"),
        node("MatMul", ["flat", "w4"], ["y"], "last"),
    ]
    shapes = {"w1": (16, 3, 3, 3), "w2": (16, 16, 3, 3), "w3": (16, 16, 1, 1), "w4": (256, 10)}
    constants = {name: weights(*shape) for name, shape in shapes.items()}
    model = make_model(nodes, {"x": (np.float32, ["n", 3, 8, 8])}, [], constants, opset=17)
    model.graph.output.append(declare("y", (np.float32, ["n", 10])))
    onnx.save(model, folder / "float.onnx")
    np.save(folder / "x.npy", FEED["x"])
    for form in STATIC_FORMS:
        quantization.quantize_static(
            folder / "float.onnx",
            folder / f"{form}.onnx",
            SimpleNamespace(get_next=[None, FEED].pop),
            QuantFormat[form],
            activation_type=QuantType.QUInt8,
        )
    quantization.quantize_dynamic(folder / "float.onnx", folder / "dynamic.onnx")
    return folder


def test_a_summary_of_a_float_model(folder):
    summary = lonnx.inspect(folder / "float.onnx")
    assert summary.inputs == [{"name": "x", "type": "float32", "shape": ["n", 3, 8, 8]}]
    assert summary.opsets == {"ai.onnx": 17}
    assert (summary.operators["Conv"], sum(summary.operators.values())) == (3, 8)
    assert summary.parameters == summary.parameter_bytes / 4 == 16 * (27 + 144 + 16) + 2560
    assert (summary.macs, summary.integer_macs, summary.quantization) == (MACS, 0, [])
    assert str(summary) == command("inspect", folder / "float.onnx").stdout


@pytest.mark.parametrize("form", [*STATIC_FORMS, "dynamic"])
def test_a_summary_tells_the_kind_of_quantization(folder, form):
    done = command("inspect", folder / f"{form}.onnx", "--json", "--shape", "x=2x3x8x8")
    summary = json.loads(done.stdout)
    assert summary["quantization"] == [form]
    assert summary["macs"] == summary["integer_macs"] == 2 * MACS
    assert [layer["arithmetic"] for layer in summary["layers"]] == ["integer"] * 4


def test_a_shape_must_suit_its_input(folder):
    with pytest.raises(lonnx.Error, match=r"must be float32\[\?,3,8,8\], not float32\[1,3\]"):
        lonnx.inspect(folder / "float.onnx", shapes={"x": (1, 3)})


def test_a_fallback_is_flagged_and_names_stay_text(tmp_path):
    name = 'a"\\N\x1b[2J&amp;'
    nodes = [node("DequantizeLinear", [name, "s"], ["d"]), node("Conv", ["d", "w"], ["y"], name)]
    constants = {"s": np.float32(0.5), "w": weights(4, 2, 1, 1)}
    path = tmp_path / "net.onnx"
    onnx.save(make_model(nodes, {name: (np.uint8, [1, 2, 3, 3])}, ["y"], constants), path)
    summary = lonnx.inspect(path)
    assert summary.inputs[0]["name"] == name
    assert summary.layers[0]["arithmetic"] == "fallback"
    assert "[!]" in str(summary)
    assert "\x1b" not in str(summary)
    assert r'label="a\"\\N\\x1b[2J&#38;amp;"' in lonnx.ir(path, dot=True)


@pytest.mark.parametrize("dot", [False, True])
def test_the_ir_before_and_after_fusion(folder, dot):
    for stage, integer_layers in (("imported", 0), ("optimized", 3)):
        text = lonnx.ir(folder / "QDQ.onnx", stage, dot=dot)
        assert (text.count("qconv"), text.startswith("digraph")) == (integer_layers, dot)
        assert (
            text == command("inspect", folder / "QDQ.onnx", "--ir", stage, *["--dot"] * dot).stdout
        )


def test_the_command_fetches_inner_tensors(folder, tmp_path):
    model, x = folder / "float.onnx", folder / "x.npy"
    command("run", model, x, "--output", "r1", "--output", "c1", "-o", tmp_path)
    after, before = (np.load(tmp_path / f"output_{i}.npy") for i in range(2))
    assert before.min() < 0
    np.testing.assert_array_equal(after, np.maximum(before, 0))
    done = command("run", model, x, "--output", "nothing")
    assert (done.returncode, '"nothing"' in done.stderr) == (1, True)


@pytest.mark.parametrize("form", [*STATIC_FORMS, "dynamic"])
def test_diff_matches_every_layer_and_measures_as_numpy_does(folder, form):
    paths = folder / "float.onnx", folder / f"{form}.onnx"
    diff = lonnx.diff(*paths, FEED)
    assert {"first", "second", "third", "last"} <= {x.name.split("_")[0] for x in diff.layers}
    assert all(layer.own_snr > 25 and (layer.clipped or 0) < 0.001 for layer in diff.layers)
    exact, rough = (lonnx.InferenceSession(path).run(None, FEED)[0] for path in paths)
    snr = 10 * np.log10(np.sum(exact**2) / np.sum((exact - rough) ** 2))
    assert (diff.layers[-1].tensor, diff.layers[-1].snr) == ("y", pytest.approx(snr, abs=0.05))
    assert str(diff) == command("diff", *paths, folder / "x.npy").stdout


@pytest.mark.parametrize("form", STATIC_FORMS)
@pytest.mark.parametrize("factor", [0.1, 30])
@pytest.mark.parametrize(
    ("scale", "layer"), [("r1_scale", "first"), ("w2_scale", "second"), ("sum_scale", "add")]
)
def test_diff_names_the_layer_with_a_spoiled_scale(folder, tmp_path, form, factor, scale, layer):
    model = onnx.load(folder / f"{form}.onnx")
    if scale == "r1_scale" and form == "QOperator":  # It keeps the name from before the Relu.
        scale = "c1_scale"
    onnx.save(spoil(model, scale, factor), tmp_path / "spoiled.onnx")
    diff = lonnx.diff(folder / "float.onnx", tmp_path / "spoiled.onnx", FEED)
    assert diff.worst.name.split("_")[0] == layer
    assert diff.layers[-1].snr < 20 < min(x.own_snr for x in diff.layers if x != diff.worst)
    assert (diff.worst.clipped > 0.05) == (factor < 1 and scale != "w2_scale")


@pytest.mark.parametrize("form", ["float", "QDQ"])
def test_diff_of_one_model_compares_with_the_reference_evaluator(folder, form):
    report = json.loads(command("diff", folder / f"{form}.onnx", folder / "x.npy", "--json").stdout)
    tensors = [layer["tensor"] for layer in report["layers"]]
    assert len(tensors) >= 4
    assert tensors[-1] == "y"
    assert "c1" not in tensors  # That would undo a fusion.
    assert all(layer["own_snr"] > (100 if form == "float" else 40) for layer in report["layers"])


def test_diff_refuses_what_it_cannot_compare(folder, tmp_path):
    done = command("diff", folder / "float.onnx", folder / "QDQ.onnx")
    assert (done.returncode, 'missing input "x"' in done.stderr) == (1, True)
    onnx.save(make_model([node("Neg", ["x"], ["z"])], FEED, ["z"]), tmp_path / "other.onnx")
    with pytest.raises(lonnx.Error, match=r"other\.onnx: no tensor's name matches"):
        lonnx.diff(folder / "float.onnx", tmp_path / "other.onnx", FEED)


def test_a_compiled_file_serves_the_tools_too(folder, tmp_path):
    source, compiled = folder / "QDQ.onnx", tmp_path / "net.lnx"
    lonnx.compile(source, compiled)
    assert lonnx.inspect(compiled) == lonnx.inspect(source)
    assert lonnx.diff(compiled, inputs=FEED) == lonnx.diff(source, inputs=FEED)
    first, second = map(lonnx.InferenceSession, (source, compiled))
    assert first.get_modelmeta() == second.get_modelmeta()
    np.testing.assert_array_equal(first.run(["r1"], FEED), second.run(["r1"], FEED))


def test_progress_shows_only_on_a_terminal(folder):
    arguments = ["bench", folder / "float.onnx", "--seconds", "0.8", "--profile", "--json"]
    done = command(*arguments)
    assert not done.stderr
    assert sum(step["macs"] for step in json.loads(done.stdout)["steps"]) == MACS
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as reader, os.fdopen(terminal, "wb") as writer:
        subprocess.run([COMMAND, *arguments], stdout=subprocess.DEVNULL, stderr=writer, check=True)
        os.set_blocking(screen, False)
        assert b"timing..." in reader.read(4096)


def test_every_command_has_help_with_an_example():
    names = re.findall(r"^  (\w+) {2,}", command("--help").stdout, re.MULTILINE)
    assert {"run", "inspect", "diff"} <= set(names)
    for name in names:
        assert re.search(rf"Example.*:\n  lonnx {name}", command(name, "--help").stdout)
