"""A pytest plugin that keeps the small models and inputs that the tests use, to start fuzzing from.

--seeds FOLDER gets a folder for each fuzzer. Its folder `sample` has the smallest model with each
kernel, for the C tests that take models.
"""

import contextlib
import hashlib
import io
import pickle
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from onnx import numpy_helper

import lonnx

MOST_BYTES = 16 << 10
MOST_ELEMENTS = 64


class Recorder:
    def __init__(self, folder):
        self.folder = folder
        self.smallest = {}  # By a kernel, or by all of a model's kernels.
        self.kinds_of_input = set()

    def keep(self, fuzzer, content):
        path = self.folder / fuzzer / hashlib.sha1(content).hexdigest()
        path.parent.mkdir(parents=True, exist_ok=True)
        if not path.exists():  # Another worker may be reading its size.
            path.write_bytes(content)
        return path

    def keep_model(self, source):
        if not isinstance(source, bytes):
            path = Path(source)
            source = path.read_bytes() if path.is_file() and path.stat().st_size < 1e5 else b""
        return self.keep("model", source) if 0 < len(source) <= MOST_BYTES else None

    def rank(self, key, entry):
        self.smallest[key] = min(self.smallest.get(key, entry), entry)

    def rank_model(self, path, steps):
        kernels = frozenset(step.kernel for step in steps)
        for key in [*kernels, kernels]:
            self.rank(key, (path.stat().st_size, path))

    def keep_input(self, value):
        if not isinstance(value, np.ndarray) or value.size > MOST_ELEMENTS:
            return
        if (value.dtype, value.ndim) in self.kinds_of_input:
            return
        self.kinds_of_input.add((value.dtype, value.ndim))
        for array, version in (value, (1, 0)), (value.T, (2, 0)), (value, (3, 0)):
            with contextlib.suppress(ValueError):
                file = io.BytesIO()
                np.lib.format.write_array(file, array, version, allow_pickle=False)
                self.keep("npy", file.getvalue())
        with contextlib.suppress(ValueError), mock.patch("zipfile.ZIP64_LIMIT", 100 << value.ndim):
            file = io.BytesIO()
            np.savez(file, x=value, allow_pickle=False)
            self.keep("npy", file.getvalue())
        with contextlib.suppress(ValueError, TypeError, KeyError, NotImplementedError):
            self.keep("pb", numpy_helper.from_array(value).SerializeToString())
            self.keep("pb", numpy_helper.from_list([value, value]).SerializeToString())
            self.keep("pb", numpy_helper.from_optional([value]).SerializeToString())
            self.keep("pb", numpy_helper.from_dict({np.int64(1): value}).SerializeToString())

    def pytest_sessionstart(self):
        session, recorder = lonnx.InferenceSession, self
        open_session, run = session._open, session.run

        def open_and_record(self, source, options):
            self.seed = recorder.keep_model(source)
            open_session(self, source, options)

        def record_and_run(self, output_names, input_feed, run_options=None):
            for value in input_feed.values() if isinstance(input_feed, dict) else ():
                recorder.keep_input(value)
            outputs = run(self, output_names, input_feed, run_options)
            if path := vars(self).pop("seed", None):  # Only a model whose run has ended.
                recorder.rank_model(path, self.get_steps())
            return outputs

        session._open, session.run = open_and_record, record_and_run

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node):
        for key, entry in pickle.loads(node.workeroutput["smallest"]).items():
            self.rank(key, entry)

    def pytest_sessionfinish(self, session):
        """A worker of pytest-xdist hands its ranking to the main process."""
        if hasattr(session.config, "workeroutput"):
            session.config.workeroutput["smallest"] = pickle.dumps(self.smallest)
            return
        compiled = self.folder / "compiled.lnx"
        for key, (_, path) in self.smallest.items():
            with contextlib.suppress(lonnx.Error):
                lonnx.compile(path, compiled, lonnx.SessionOptions(memory_limit=8e6))
                if isinstance(key, str):
                    self.keep("sample", path.read_bytes())
                if compiled.stat().st_size <= MOST_BYTES:
                    self.keep("compiled", compiled.read_bytes())
                compiled.unlink()


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True)


def pytest_configure(config):
    config.pluginmanager.register(Recorder(config.getoption("seeds")))
