import os
import signal

import numpy as np
import onnx
import pytest
import spoiling
from hypothesis import HealthCheck, settings

import lonnx

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# A shell starts a background job with Ctrl-C ignored, and the commands under test inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

# `pytest --hypothesis-profile=long` tries other and many more examples.
_untimed = settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", _untimed, max_examples=250, derandomize=True)
settings.register_profile("long", _untimed, max_examples=20_000, derandomize=False)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def pytest_addoption(parser):
    parser.addoption("--spoil", type=int, default=0, help="see tests/python/spoiling.py")


@pytest.fixture(autouse=True)
def spoil_first_model(request):
    count, run, runs = request.config.getoption("spoil"), lonnx.InferenceSession.run, []

    def run_and_record(session, names, feeds, *options):
        results = run(session, names, feeds, *options)
        runs.append((session._source, dict(feeds)))
        return results

    with pytest.MonkeyPatch.context() as patch:
        if count:
            patch.setattr(lonnx.InferenceSession, "run", run_and_record)
        yield
    for source, feeds in runs[:1]:
        if isinstance(source, bytes) and spoiling.is_small(source, feeds):
            spoiling.sweep(onnx.load_from_string(source), feeds, request.node.name, count)
