import os

import numpy as np
import pytest

os.environ["ORT_DISABLE_TELEMETRY"] = "1"


@pytest.fixture
def rng():
    return np.random.default_rng(0)
