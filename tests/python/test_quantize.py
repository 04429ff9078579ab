"""The quantizer's data, measurements, search and files, from the command and from Python."""

import json
import os
import pty
import shutil
import subprocess
import sys

import numpy as np
import onnx
import pytest
from helpers import COMMAND, command, declare, make_model, node, run_onnxruntime

import lonnx

WIDTH = 32
NAMES = ["first", 'second "\x1b[2J$x^$', "third", "fourth"]


def network(*, fragile=False):
    """Four dense layers. A fragile one's second takes a small difference of large numbers."""
    rng = np.random.default_rng(0)
    constants, nodes, value = {}, [], "x"
    for index, name in enumerate(NAMES):
        constants[f"w{index}"] = rng.normal(0, WIDTH**-0.5, (WIDTH, WIDTH)).astype("f4")
        if fragile and index == 1:
            constants["w1"] -= constants["w1"].mean(axis=0)
            nodes.append(node("Add", [value, "shift"], ["shifted"]))
            value = "shifted"
        nodes.append(node("MatMul", [value, f"w{index}"], [f"m{index}"], name))
        nodes.append(node("Tanh", [f"m{index}"], [value := f"y{index}"]))
    inputs = {"x": ("f4", ["batch", WIDTH]), "shift": ("f4", ["batch", 1])}
    nodes.append(node("Add", [value, "shift"], ["unused"]))
    model = make_model(nodes, inputs, [], constants)
    model.graph.output.append(declare(value, inputs["x"]))
    return model


def feeds(count=8, rows=16, seed=1):
    rng = np.random.default_rng(seed)
    for _ in range(count):
        x, shift = rng.normal(size=(rows, WIDTH)), rng.uniform(-1000, 1000, (rows, 1))
        yield {"x": x.astype("f4"), "shift": shift.astype("f4")}


def save(folder, batches):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for index, feed in enumerate(batches):
        np.savez(folder / f"{index:02}.npz", **feed)


def sqnr(feed):
    """As onnxruntime finds it."""
    (want,), (got,) = (run_onnxruntime(onnx.load(name), feed) for name in ("m.onnx", "q.onnx"))
    return 10 * np.log10(want.var() / np.square(want - got).mean())


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    onnx.save(network(), "m.onnx")
    save(tmp_path / "data", feeds())
    return tmp_path


def quantize(*flags):
    return command("quantize", "m.onnx", "-o", "q.onnx", *flags)


def result_of(folder, *flags):
    done = quantize(*flags)
    assert (done.returncode, done.stderr) == (0, "")
    return (folder / "q.onnx").read_bytes()


def assert_refused(folder, done, *causes):
    assert done.returncode == 1
    assert [cause for cause in causes if cause not in done.stderr] == [], done.stderr
    assert not (folder / "q.onnx").exists()


def test_the_report_is_true(folder):
    done = quantize("--data", "data", "--report", "r.json")
    report = json.loads((folder / "r.json").read_text())
    assert (report["measured_on"], report["calibration_batches"]) == ("held-back", 7)
    assert report["sqnr"] == pytest.approx(sqnr(list(feeds())[4]), abs=0.3)
    assert report["bytes"] == (folder / "q.onnx").stat().st_size
    assert report["original_bytes"] == (folder / "m.onnx").stat().st_size
    assert [layer["name"] for layer in report["layers"]] == NAMES
    assert f"{report['sqnr']:.1f} dB" in done.stdout
    assert f"{report['speedup']:.2f}x" in done.stdout
    assert "\x1b" not in done.stdout
    assert lonnx.Quantization.load("r.json").layers[1].name == NAMES[1]


def test_what_is_held_back_is_not_calibrated_on(folder):
    batches = list(feeds())
    clean = result_of(folder, "--data", "data")
    batches[4]["x"] *= 100
    save(folder / "data", batches)
    assert quantize("--data", "data").returncode == 0
    assert (folder / "q.onnx").read_bytes() == clean


def test_the_last_rows_of_a_lone_batch_are_held_back():
    (feed,) = feeds(1, rows=64)
    result = lonnx.quantize("m.onnx", "q.onnx", feed)
    assert result.measured_on == "held-back"
    assert result.sqnr == pytest.approx(sqnr({k: v[56:] for k, v in feed.items()}), abs=0.3)


@pytest.mark.filterwarnings("ignore:.*fidelity")
def test_it_says_when_nothing_is_held_back():
    assert lonnx.quantize("m.onnx", "q.onnx", feeds(1, rows=1)).measured_on == "calibration"
    result = lonnx.quantize("m.onnx", "q.onnx")
    assert (result.method, result.measured_on) == ("dynamic int8", "made-up")
    assert "not measured, since there is no data" in str(result)


def test_padding_is_not_measured():
    inputs = {"x": ("f4", [1, 16, WIDTH]), "attention_mask": ("i8", [1, 16])}
    nodes = [node("MatMul", ["x", "w"], ["y"])]
    onnx.save(make_model(nodes, inputs, ["y"], {"w": np.vstack([X, -X])}), "m.onnx")
    batches = [{"x": f["x"][None], "attention_mask": np.arange(16)[None] < 10} for f in feeds(2)]
    clean = lonnx.quantize("m.onnx", "q.onnx", batches).sqnr
    batches[1]["x"][:, 10:] *= 100
    assert lonnx.quantize("m.onnx", "q.onnx", batches).sqnr == clean
    batches[1]["attention_mask"][0, 10] = True
    with pytest.warns(UserWarning, match="below 10 dB"):
        lonnx.quantize("m.onnx", "q.onnx", batches)


def test_data_as_people_save_it_gives_the_same_bytes(folder):
    clean = result_of(folder, "--data", "data", "--threads", 1)
    odd = [{k: np.asfortranarray(v, ">f8") for k, v in feed.items()} for feed in feeds()]
    save(folder / "data", [{"labels": np.array([None]), **feed} for feed in odd])
    for stray in ".DS_Store", "._00.npz", "README.txt":
        (folder / "data" / stray).write_text("stray")
    (folder / "data" / "07.npz").rename(folder / "data" / "07.NPZ")
    assert result_of(folder, "--data", "data/", "--threads", 3) == clean
    lonnx.quantize("m.onnx", "p.onnx", ({k: v.tolist() for k, v in f.items()} for f in feeds()))
    assert (folder / "p.onnx").read_bytes() == clean


def test_npy_files_serve_a_model_with_one_input(folder):
    model = network()
    del model.graph.input[1], model.graph.node[-1]
    onnx.save(model, "m.onnx")
    clean = result_of(folder, "--data", "data")
    save(folder / "data", [])
    for index, feed in enumerate(feeds()):
        np.save(f"data/{index}.npy", feed["x"])
    assert result_of(folder, "--data", "data") == clean


X, SHIFT = next(feeds()).values()
BAD = [
    ({"X": X, "shift": SHIFT}, 'no array for the input "x"'),
    ({"x": X[:, :5], "shift": SHIFT}, "must be float32[?,32], but"),
    ({"x": X[0], "shift": SHIFT}, "add the batch's axis"),
    ({"x": X.astype("u1"), "shift": SHIFT}, "uint8[16,32]"),
    ({"x": X, "shift": SHIFT * np.nan}, 'input "shift" is not finite: element 0 is NaN'),
    ({"x": X * np.inf, "shift": SHIFT}, "is infinite"),
    ({"x": X.astype("f8") * 1e60, "shift": SHIFT}, "float32, which cannot hold"),
    ({"x": X[:0], "shift": SHIFT[:0]}, "the batch is empty"),
]


@pytest.mark.parametrize(("feed", "cause"), BAD, ids=[cause for _, cause in BAD])
def test_a_bad_batch_is_named(folder, feed, cause):
    np.savez("data/04.npz", **feed)
    assert_refused(folder, quantize("--data", "data"), "lonnx: data/04.npz: ", cause)
    with pytest.raises(lonnx.Error, match=r"^feed 1: ") as caught:
        lonnx.quantize("m.onnx", "q.onnx", [*feeds(1), feed])
    assert cause in str(caught.value)


def test_data_that_is_missing_or_no_data(folder):
    assert_refused(folder, quantize("--data", "nowhere"), "nowhere: cannot list")
    assert_refused(folder, quantize("--min-sqnr", 20), "needs data")
    (folder / "data" / "00.npz").write_bytes(b"")
    assert_refused(folder, quantize("--data", "data"), "00.npz", "an empty file")
    save(folder / "data", [])
    assert_refused(folder, quantize("--data", "data"), "data: the data is empty")
    np.save("data/x.npy", X)
    assert_refused(folder, quantize("--data", "data"), "x.npy", "the model has 2 inputs")
    with pytest.raises(lonnx.Error, match="the data is empty"):
        lonnx.quantize("m.onnx", "q.onnx", iter([]))


@pytest.mark.parametrize("flag", ["-o", "--report"])
@pytest.mark.parametrize("target", ["./m.onnx", "weights", "data/03.npz", "no/folder", "data/"])
def test_no_input_is_written_to(folder, flag, target):
    onnx.save(network(), "m.onnx", save_as_external_data=True, location="weights")
    before = {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
    assert_refused(folder, quantize("--data", "data", flag, target), target)
    assert {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()} == before


def test_a_poor_result_is_not_silent():
    onnx.save(network(fragile=True), "m.onnx")
    done = quantize("--data", "data")
    assert done.returncode == 0
    assert "warning: the fidelity is only" in done.stderr
    with pytest.warns(UserWarning, match="below 10 dB"):
        lonnx.quantize("m.onnx", "q.onnx", "data")


def test_the_fewest_layers_stay_wider():
    onnx.save(network(fragile=True), "m.onnx")
    result = lonnx.quantize("m.onnx", "q.onnx", "data", min_sqnr=20)
    assert [layer.bits == 8 for layer in result.layers] == [True, False, True, True]
    assert sqnr(list(feeds())[4]) >= 20


def test_a_fidelity_out_of_reach_writes_nothing(folder):
    done = quantize("--data", "data", "--min-sqnr", 200, "--report", "r.json")
    assert_refused(folder, done, "cannot reach 200 dB: it reached", "dB with every layer quantized")
    assert not (folder / "r.json").exists()


def test_an_exception_in_a_callback_ends_the_work(folder):
    with pytest.raises(ZeroDivisionError):
        lonnx.quantize("m.onnx", "q.onnx", "data", exclude=lambda *_: 1 / 0)
    assert not (folder / "q.onnx").exists()


def test_a_terminal_gets_a_progress_bar():
    ours, theirs = pty.openpty()
    arguments = [COMMAND, "quantize", "m.onnx", "--data", "data", "-o", "q.onnx"]
    with subprocess.Popen(arguments, stdout=subprocess.DEVNULL, stderr=theirs):
        shown = b""
        while b"writing" not in shown or not shown.endswith(b"\r\x1b[K"):
            shown += os.read(ours, 4096)
    os.close(ours)
    os.close(theirs)
    assert b"[##########          ]  50% checking the data" in shown


def test_the_plot():
    pytest.importorskip("matplotlib").use("Agg")
    result = lonnx.quantize("m.onnx", "q.onnx", "data", exclude=["third"])
    assert [layer.bits for layer in result.layers] == [8, 8, None, 8]
    figure = result.plot()
    assert [label.get_text() for label in figure.axes[0].get_yticklabels()] == NAMES


SCRIPT = """
import glob, shutil, numpy, onnx
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType
from onnxruntime.quantization import quantize_dynamic, quantize_static
from onnxruntime.quantization.shape_inference import quant_pre_process

class Reader(CalibrationDataReader):
    feeds = (dict(numpy.load(file)) for file in sorted(glob.glob("data/*")))
    def get_next(self):
        return next(self.feeds, None)

quant_pre_process("m.onnx", "prepared.onnx", skip_symbolic_shape=True)
quantize_static("prepared.onnx", "static.onnx", Reader(), QuantFormat.QOperator,
                per_channel=True, activation_type=QuantType.QUInt8, nodes_to_exclude=["third"])
quantize_dynamic(onnx.load("m.onnx"), "dynamic.onnx", nodes_to_quantize=["first"])
quantize_dynamic("prepared.onnx", "prepared.onnx", ["MatMul"], extra_options={"EnableSubgraph": 1})
"""


def test_a_script_for_onnxruntime_s_quantizer(folder):
    (folder / "script.py").write_text(SCRIPT)
    run = [sys.executable, "-m", "lonnx", "script.py"]
    done = subprocess.run(run, capture_output=True, text=True, check=True)
    assert done.stderr.count("Warning") == 1
    assert "script.py:13: UserWarning: quant_format is ignored" in done.stderr
    for name, settings in {
        "static": {"data": "data", "exclude": ["third"]},
        "dynamic": {"exclude": NAMES[1:]},
        "prepared": {},
    }.items():
        lonnx.quantize("m.onnx", "q.onnx", **settings)
        assert (folder / f"{name}.onnx").read_bytes() == (folder / "q.onnx").read_bytes()
