"""A build for another system does what this one does. `make test-windows` and the like name it."""

import json
import shutil
import subprocess
from pathlib import Path

import helpers
import numpy as np
import onnx
import pytest
import test_ort_library
from helpers import PORT, PORTED_COMMAND, ROOT

pytestmark = pytest.mark.skipif(not PORT, reason="`make test-ports` runs these")
IS_WINDOWS = Path(PORT or "", "lonnx.exe").exists()
on_windows = pytest.mark.skipif(not IS_WINDOWS, reason="for Windows")

DIGITS = ROOT / "examples" / "digits"
NAME = "modèles 模型 🙂"  # No code page but UTF-8 has all of these.
X = np.float32([[1, -2], [3, 4]])

tour_folder = test_ort_library.folder


def ported(*arguments, cwd, status=0):
    done = subprocess.run([PORTED_COMMAND, *arguments], cwd=cwd, capture_output=True, check=False)
    assert done.returncode == status, done.stderr
    return done.stderr if status else done.stdout


def native(*arguments, cwd):
    return subprocess.check_output([helpers.COMMAND, *arguments], cwd=cwd)


def save_sum(folder, location=None):
    """Saves x.npy and m.onnx, which adds its own weights to it, or those at the location."""
    folder.mkdir(parents=True)
    model = helpers.make_model([helpers.node("Add", ["x", "w"], ["y"])], {"x": X}, ["y"], {"w": X})
    if location:
        onnx.external_data_helper.set_external_data(model.graph.initializer[0], location)
        model.graph.initializer[0].ClearField("raw_data")
    (folder / "m.onnx").write_bytes(model.SerializeToString())
    np.save(folder / "x.npy", X)


def test_weights_are_found_in_a_folder_with_any_name(tmp_path):
    save_sum(tmp_path / NAME, f"{NAME}.bin")
    X.tofile(tmp_path / NAME / f"{NAME}.bin")
    ported("run", f"{NAME}/m.onnx", f"{NAME}/x.npy", "-o", ".", cwd=tmp_path)
    assert np.array_equal(np.load(tmp_path / "output_0.npy"), 2 * X)


@pytest.mark.parametrize("folder", [NAME, "/".join(["long" * 20] * 4)], ids=["unicode", "long"])
def test_a_model_runs_and_compiles_in_any_folder(folder, tmp_path):
    save_sum(tmp_path / folder)
    out, compiled = f"{folder}/new/{NAME}", f"{folder}/{NAME}.lnx"
    ported("compile", f"{folder}/m.onnx", "-o", compiled, cwd=tmp_path)
    ported("compile", compiled, "-o", compiled, "--map", cwd=tmp_path)
    ported("run", compiled, f"{folder}/x.npy", "-o", out, "--format", "pb", cwd=tmp_path)
    ported("run", f"{folder}/m.onnx", f"{folder}/x.npy", "-o", out, cwd=tmp_path)
    assert [path.name for path in (tmp_path / out).iterdir()] == ["output_0.npy"]
    assert np.array_equal(np.load(tmp_path / out / "output_0.npy"), 2 * X)
    assert not list(tmp_path.rglob(".lonnx*"))
    inputs = f"{folder}/m.onnx", f"{out}/output_0.npy"
    assert b"writing " in ported("run", *inputs, "-o", out, cwd=tmp_path, status=1)


def test_reports_and_files_have_the_same_bytes(tmp_path):
    shutil.copytree(DIGITS, tmp_path / NAME)
    model, images = f"{NAME}/digits_int8.onnx", f"{NAME}/images.npy"
    for arguments in (
        ["run", model, images],
        ["inspect", model, "--json"],
        ["inspect", model, "--ir", "optimized"],
    ):
        assert ported(*arguments, cwd=tmp_path) == native(*arguments, cwd=tmp_path)
    ported("export", f"{NAME}/digits_ascend.onnx", "-o", "a.onnx", cwd=tmp_path)
    native("export", f"{NAME}/digits_ascend.onnx", "-o", "b.onnx", cwd=tmp_path)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()
    ported("bench", model, "--seconds", "0", "--trace", f"{NAME}/trace", cwd=tmp_path)
    assert json.loads((tmp_path / NAME / "trace").read_text())["traceEvents"]


def test_the_quantizer_reads_a_folder_and_writes_the_same_bytes(tmp_path, rng):
    weights = {"w": rng.standard_normal((32, 32), np.float32)}
    x = rng.standard_normal((8, 32), np.float32)
    product = helpers.node("MatMul", ["x", "w"], ["y"])
    onnx.save(helpers.make_model([product], {"x": x}, ["y"], weights), tmp_path / "m.onnx")
    (tmp_path / NAME).mkdir()
    np.save(tmp_path / NAME / f"{NAME}.npy", x)
    ported("quantize", "m.onnx", "--data", NAME, "-o", "a.onnx", cwd=tmp_path)
    native("quantize", "m.onnx", "--data", NAME, "-o", "b.onnx", cwd=tmp_path)
    assert (tmp_path / "a.onnx").read_bytes() == (tmp_path / "b.onnx").read_bytes()


@pytest.mark.skipif(IS_WINDOWS, reason="for musl")
def test_the_deepest_loops_fit_in_the_stack_of_a_thread_of_musl(tmp_path):
    nodes = "y0 = CumSum(x0, axis)"
    for n in range(30):
        body = f"b (int64 i{n}, bool c{n}, float[2, 2] x{n}) => (bool c{n}, float[2, 2] y{n})"
        nodes = f'y{n + 1} = Loop(trips, "", x{n + 1}) <body = {body} {{ {nodes} }}>'
    ports = "(float[2, 2] x30, int64 trips) => (float[2, 2] y30) <int64 axis = {0}>"
    onnx.save(helpers.parse(f"g {ports} {{ {nodes} }}"), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "trips.npy", np.int64(1))
    command = f"{PORT}/lonnx", "run", "m.onnx", "x.npy", "trips.npy"
    subprocess.run(["prlimit", f"--stack={128 << 10}", *command], cwd=tmp_path, env={}, check=True)


@on_windows
@pytest.mark.parametrize("location", [r"..\w.bin", r"a\..\..\w.bin", r"\w.bin", "C:w.bin"])
def test_weights_outside_the_folder_are_refused(location, tmp_path):
    save_sum(tmp_path / "in", location)
    X.tofile(tmp_path / "w.bin")
    assert b"lies outside" in ported("run", "m.onnx", "x.npy", cwd=tmp_path / "in", status=1)


@on_windows
def test_backslashes_and_patterns_are_understood(tmp_path):
    save_sum(tmp_path / NAME, "w.bin")
    X.tofile(tmp_path / NAME / "w.bin")
    drive = "Z:" + str(tmp_path).replace("/", "\\")  # Wine's name for the root.
    has_ucrt = b"api-ms-win-crt" in Path(PORT, "lonnx.exe").read_bytes()
    x = (
        "x.npy" if has_ucrt else "*.npy"
    )  # Wine's UCRT expands no patterns, though Microsoft's does.
    ported("run", rf"{drive}\{NAME}\m.onnx", rf"{NAME}\{x}", "-o", rf"{drive}\a\b", cwd=tmp_path)
    assert np.array_equal(np.load(tmp_path / "a" / "b" / "output_0.npy"), 2 * X)


@on_windows
def test_a_plugin_is_loaded(tmp_path):
    shutil.copy(Path(PORT, "plugins", "swish.dll"), tmp_path / f"{NAME}.dll")
    assert b"com.example" in ported("ops", "--plugin", rf".\{NAME}.dll", cwd=tmp_path)
    assert b"is missing" in ported("ops", "--plugin", "absent.dll", cwd=tmp_path, status=1)


@pytest.mark.parametrize("part", ["metadata", "opening", "values", "threads", "settings"])
def test_the_stand_in_prints_the_same(part, tour_folder):
    if IS_WINDOWS:
        command = "wine", f"{PORT}/tests/ort/ort_tour.exe", f"{PORT}/onnxruntime/onnxruntime.dll"
    else:
        command = f"{PORT}/tests/ort/ort_tour", f"{PORT}/onnxruntime/libonnxruntime.so"
    printed = test_ort_library.run(*command, part, cwd=tour_folder).stdout
    assert printed == test_ort_library.tour(test_ort_library.OURS, part, tour_folder).stdout
