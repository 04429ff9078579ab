"""Unchanged releases of other packages give the same results under `python -m lonnx`."""

import subprocess
import sys

import numpy as np
import pytest

from bench.clients.programs import PROGRAMS
from bench.clients.worker import MAPS, offline, worker

pytestmark = pytest.mark.clients

QUICK = dict.fromkeys(["fastembed", "magika", "piper-tts"], pytest.mark.quick)


@pytest.fixture(scope="module")
def engines():
    with worker(is_swapped=False) as real, worker(is_swapped=True) as swapped:
        yield real, swapped


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=QUICK.get(name, ())) for name in PROGRAMS]
)
def test_a_client_gives_the_same_results(engines, name):
    expected, got = (ask(name) for ask in engines)
    for key, value in expected.items():
        wanted, actual = np.asarray(value), np.asarray(got[key])
        assert wanted.size > 0, key
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(actual, wanted, 0, 5e-4, err_msg=key, strict=True)
        else:
            np.testing.assert_array_equal(actual, wanted, err_msg=key, strict=True)

    for ask, has_lonnx in zip(engines, (False, True), strict=True):
        maps = ask(MAPS)
        assert ("/lonnx/_core." in maps) == has_lonnx
        assert ("/onnxruntime/capi/" in maps) != has_lonnx


ULTRALYTICS = """
from ultralytics.utils.checks import check_requirements
print(check_requirements(["onnxruntime", "onnxruntime-gpu"], install=False))
"""


def test_ultralytics_finds_nothing_to_install(tmp_path):
    command = [sys.executable, "-m", "lonnx", "-c", ULTRALYTICS]
    assert subprocess.check_output(command, env=offline(tmp_path)).split()[-1] == b"True"


OPTIMIZER = """
from optimum.onnxruntime import AutoOptimizationConfig, ORTOptimizer
AutoOptimizationConfig.O2().create_fusion_options("bert")
"""


def test_optimums_optimizer_imports_and_says_that_it_is_not_offered(tmp_path):
    command = [sys.executable, "-m", "lonnx", "-c", OPTIMIZER]
    done = subprocess.run(command, env=offline(tmp_path), capture_output=True, check=False)
    assert b"does not offer onnxruntime.transformers.fusion_options" in done.stderr
