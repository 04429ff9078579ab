"""`python -m lonnx` and patch_onnxruntime() give a program, and its workers, lonnx alone."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import parse

import lonnx

REPORT = """
def report():
    import importlib.metadata, importlib.util, os
    spec = importlib.util.find_spec("onnxruntime")
    import onnxruntime
    from onnxruntime.capi import _pybind_state
    (y,) = onnxruntime.InferenceSession(os.environ["MODEL"]).run(None, {"x": [3.0]})
    assert y == -3 and "_stand_in" in spec.origin
    assert _pybind_state.InferenceSession.__module__.startswith("lonnx")
    assert importlib.metadata.version("onnxruntime") == onnxruntime.__version__
    assert importlib.metadata.version("onnxruntime-gpu") == onnxruntime.__version__
    maps = open("/proc/self/maps").read()
    assert "lonnx/_core" in maps and "/onnxruntime/" not in maps
    return onnxruntime.__version__
"""

WORKERS = """
import multiprocessing, subprocess, sys
from report import report
if __name__ == "__main__":
    {patch}
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        print(pool.apply(report), flush=True)
    subprocess.run([sys.executable, {flag} "-c", "from report import *; print(report())"])
    print(report())
"""


@pytest.fixture
def python(tmp_path):
    model = parse("g (float[1] x) => (float[1] y) { y = Neg(x) }")
    (tmp_path / "net.onnx").write_bytes(model.SerializeToString())
    (tmp_path / "report.py").write_text(REPORT)

    def run(*arguments, path=(Path(lonnx.__file__).parents[1],), **options):
        variables = {"MODEL": "net.onnx", "PYTHONPATH": os.pathsep.join(map(str, path))}
        options |= {"cwd": tmp_path, "env": os.environ | variables, "text": True}
        command = [sys.executable, *arguments]
        return subprocess.run(command, capture_output=True, check=False, **options)

    return run


def test_workers_get_lonnx_beside_the_real_package(python, tmp_path):
    (tmp_path / "main.py").write_text(WORKERS.format(patch="", flag=""))
    done = python("-m", "lonnx", "main.py")
    assert done.stdout.split() == [onnxruntime.__version__] * 3, done.stderr


def test_workers_get_lonnx_where_only_numpy_is_installed(python, tmp_path):
    """The program finds lonnx by a path that the process which it starts does not inherit."""
    packages = tmp_path / "packages"
    packages.mkdir()
    for folder in Path(np.__file__).parents[1].glob("numpy*"):
        (packages / folder.name).symlink_to(folder)
    home = str(Path(lonnx.__file__).parents[1])
    patch = f"sys.path.append({home!r}); import lonnx; lonnx.patch_onnxruntime()"
    (tmp_path / "main.py").write_text(WORKERS.format(patch=patch, flag='"-S",'))
    done = python("-S", "main.py", path=[packages])
    assert done.stdout.split() == [onnxruntime.__version__] * 3, done.stderr


SEEN = """
import json, sys
seen = [sys.argv, sys.path[0], __name__, sys.flags.optimize, "numpy" in sys.modules, input()]
print(json.dumps(seen))
sys.exit(7)
"""


@pytest.mark.parametrize(
    ("options", "program"),
    [(["-O", "-m", "lonnx"], ["app/seen.py"]), (["-Omlonnx"], ["-m", "app.seen"])],
)
def test_a_program_starts_as_it_does_without_lonnx(python, tmp_path, options, program):
    (tmp_path / "app").mkdir()
    (tmp_path / "app" / "seen.py").write_text(SEEN)
    runs = [python(*start, *program, "-h", "a b", input="line") for start in (options, ["-O"])]
    assert [done.returncode for done in runs] == [7, 7]
    assert json.loads(runs[0].stdout) == json.loads(runs[1].stdout)


def test_without_a_program_it_shows_the_usage(python):
    done = python("-m", "lonnx")
    assert (done.returncode, "Usage: python -m lonnx" in done.stderr) == (2, True)


def test_it_is_too_late_once_the_real_package_is_imported():
    with pytest.raises(lonnx.Error, match="imported already: call"):
        lonnx.patch_onnxruntime()
    assert sys.modules["onnxruntime"] is onnxruntime


ABSENT = """
import importlib.util, sys, lonnx
for _ in range(2):
    lonnx.patch_onnxruntime()
assert len(set(sys.path)) == len(sys.path) and not importlib.util.find_spec("onnxruntime.training")
import onnxruntime.tools.symbolic_shape_infer as shapes
from onnxruntime.transformers import io_binding_helper, optimizer
from onnxruntime.transformers.optimizer import optimize_model
from onnxruntime.transformers.onnx_model import OnnxModel
assert io_binding_helper.TypeHelper.ort_type_to_onnx_type("tensor(bool)") == 9
class Mine(OnnxModel): ...
for use in ("optimize_model('a')", "optimizer.optimize_model", "Mine()", "shapes.A.infer_shapes"):
    try:
        eval(use)
    except lonnx.Error as error:
        print(error)
"""


def test_what_is_not_offered_imports_and_says_what_to_do_when_it_is_used(python):
    done = python("-c", ABSENT)
    lines = done.stdout.splitlines()
    assert len(lines) == 4, done.stderr
    assert all("does not offer onnxruntime.t" in line and "run that step" in line for line in lines)
