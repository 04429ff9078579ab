"""sherpa-onnx, unchanged, speaks the same with its bundled libonnxruntime.so replaced."""

import re
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT

from bench.clients.worker import MAPS, worker

pytestmark = [pytest.mark.clients, pytest.mark.quick]


def test_it_gives_the_same_speech():
    ours, audio = (ROOT / "build" / "onnxruntime" / "libonnxruntime.so").read_bytes(), []
    for is_swapped in (False, True):
        with worker(is_swapped=is_swapped) as ask:
            audio.append(ask("sherpa-onnx")["audio"])
            (library,) = set(re.findall(r"/.*onnxruntime.*\.so.*", ask(MAPS)))
            assert (Path(library).read_bytes() == ours) == is_swapped
    assert np.abs(audio[0]).max() > 0.1
    np.testing.assert_allclose(audio[1], audio[0], 0, 5e-4, strict=True)
