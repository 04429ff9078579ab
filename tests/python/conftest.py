import os

import numpy as np
import pytest
from hypothesis import HealthCheck, settings

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

# `pytest --hypothesis-profile=long --hypothesis-seed=1` tries other and many more examples.
_untimed = settings(database=None, deadline=None, suppress_health_check=list(HealthCheck))
settings.register_profile("quick", _untimed, max_examples=250, derandomize=True)
settings.register_profile("long", _untimed, max_examples=2000, derandomize=False)
settings.load_profile("quick")


@pytest.fixture
def rng():
    return np.random.default_rng(0)
