"""Random nests of control flow, on both evaluators and in onnxruntime."""

import random

import numpy as np
from helpers import assert_same, make_model, open_lonnx, open_onnxruntime
from hypothesis import given, settings
from hypothesis import strategies as st
from random_graphs.nests import make_nest


@settings(max_examples=settings().max_examples // 4)
@given(st.integers(0, 2**64 - 1))
def test_nests_give_the_same_bytes(seed):
    nodes, outputs = make_nest(random.Random(seed), ["a", "b"], "n")
    inputs = {"a": ("f4", [None]), "b": ("f4", [5]), "n": ("i8", [])}
    model = make_model(nodes, inputs, outputs)
    theirs = open_onnxruntime(model)
    sessions = open_lonnx(model), open_lonnx(model, reference=True)
    rng = np.random.default_rng(seed)
    for n, length in enumerate((7, 7, 300, 1)):
        a, b = (rng.integers(-50, 50, size).astype("f4") for size in (length, 5))
        feeds = {"a": a, "b": b, "n": np.array(n)}
        expected = theirs.run(None, feeds)
        for session in sessions:
            assert_same(session.run(None, feeds), expected, rtol=0, atol=0)
