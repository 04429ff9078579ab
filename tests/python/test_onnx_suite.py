"""Runs the onnx package's cases. onnx_exclusions.txt lists those that must fail."""

import os
import pickle
import re
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import ROOT, open_lonnx
from onnx import numpy_helper

import lonnx


def as_array(value):
    """A case holds a tensor as an array, a scalar or a TensorProto."""
    if isinstance(value, list):
        return [as_array(item) for item in value]
    if value is None:
        return None
    is_proto = isinstance(value, onnx.TensorProto)
    return numpy_helper.to_array(value if is_proto else numpy_helper.from_array(np.asarray(value)))


def generate_cases():
    """Each as its model's bytes, its data sets and its tolerance."""
    from onnx.backend.test.case import model, node  # noqa: PLC0415

    with warnings.catch_warnings(action="ignore"):
        groups = {"node": node.collect_testcases(None), "simple": model.collect_testcases()}
    return {
        f"{group}/{case.name}": (
            case.model.SerializeToString(),
            [[as_array(list(side)) for side in data_set] for data_set in case.data_sets],
            {"rtol": case.rtol, "atol": case.atol},
        )
        for group, cases in groups.items()
        for case in cases
        if case.kind == group
    }


def load_cases():
    """They take several seconds to generate, and so are kept."""
    path = ROOT / "build" / f"onnx-{onnx.__version__}-numpy-{np.__version__}-cases.pickle"
    if not path.exists():
        draft = path.with_suffix(f".{os.getpid()}")
        draft.write_bytes(pickle.dumps(generate_cases()))
        draft.replace(path)
    return pickle.loads(path.read_bytes())


STORED = load_cases()
CASES = sorted(STORED)

# Its shape gives the result's rank or the number of groups, which are settled before the run.
SECOND_INPUT_IS_FIXED = {"AffineGrid", "CausalConvWithState", "Col2Im"}

# These pass only with intermediates in float32. Folding and the reference evaluator round each to
# float16, as the model says.
NEEDS_FLOAT32 = re.compile(
    r"(attention_4d_causal_fp16|logsoftmax_small_log_probability_float16_.*)_expanded(_ver18)?$"
)


def read_exclusions():
    """Each paragraph is a comment that gives the reason, and then the cases."""
    reasons = {}
    for paragraph in Path(__file__).with_name("onnx_exclusions.txt").read_text().split("\n\n"):
        lines = paragraph.splitlines()
        reason = " ".join(line[2:] for line in lines if line.startswith("# "))
        reasons |= {line: reason for line in lines if not line.startswith("#")}
    return reasons


EXCLUDED = read_exclusions()


def read_case(case):
    """The model, and its data sets as pairs of inputs by name and outputs."""
    content, data_sets, _ = STORED[case]
    model = onnx.ModelProto.FromString(content)
    constants = {tensor.name for tensor in model.graph.initializer}
    names = [value.name for value in model.graph.input if value.name not in constants]
    return model, [(dict(zip(names, fed, strict=True)), wanted) for fed, wanted in data_sets]


def assert_close(got, expected, rtol, atol):
    """As ONNX's own runner compares."""
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_close(*pair, rtol, atol)
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "Obiu":
            np.testing.assert_array_equal(got, expected)
        else:
            rtol = max(rtol, 2**-6) if expected.dtype.name == "bfloat16" else rtol
            wide = complex if expected.dtype.kind == "c" else float
            np.testing.assert_allclose(got.astype(wide), expected.astype(wide), rtol, atol)


def as_written(model, feeds):
    return open_lonnx(model), feeds


def with_reference_evaluator(model, feeds):
    return open_lonnx(model, reference=True), feeds


def with_constants(model, feeds, first=1):
    """Tensor inputs become initializers, from the given one on."""
    names = [name for name in list(feeds)[first:] if is_tensor(model, name)]
    model.graph.initializer.extend(numpy_helper.from_array(feeds[name], name) for name in names)
    return open_lonnx(model), {name: feeds[name] for name in feeds if name not in names}


def folded(model, feeds):
    return with_constants(model, feeds, first=0)


def with_symbolic_sizes(model, feeds):
    fixed = {node.input[1] for node in model.graph.node if node.op_type in SECOND_INPUT_IS_FIXED}
    for value in model.graph.input:
        for axis, dim in enumerate(value.type.tensor_type.shape.dim):
            if value.name not in fixed:
                dim.dim_param = f"{value.name}_{axis}"
    return open_lonnx(model), feeds


def is_tensor(model, name):
    return any(v.name == name and v.type.HasField("tensor_type") for v in model.graph.input)


FORMS = (as_written, with_reference_evaluator, with_constants, folded, with_symbolic_sizes)


def check(case, forms=FORMS):
    model, data_sets = read_case(case)
    assert data_sets
    for form, (inputs, expected) in product(forms, data_sets):
        session, feeds = form(onnx.ModelProto.FromString(model.SerializeToString()), inputs)
        assert_close(session.run(None, feeds), expected, **STORED[case][2])


@pytest.mark.parametrize("case", [case for case in CASES if case not in EXCLUDED])
def test_case_passes(case):
    check(case, [as_written, with_symbolic_sizes] if NEEDS_FLOAT32.search(case) else FORMS)


@pytest.mark.parametrize("case", EXCLUDED)
def test_exclusion_still_fails(case):
    assert case in CASES
    assert EXCLUDED[case]
    with pytest.raises((lonnx.Error, AssertionError)):
        check(case, [as_written] * 20)  # A random case can pass by luck, but not every time.


def test_every_case_is_there():
    assert sum(case.startswith("node/") for case in CASES) == 2228
