"""Runs the cases that the onnx package ships. onnx_exclusions.txt lists those that must fail."""

from itertools import product
from pathlib import Path

import numpy as np
import onnx
import pytest
from helpers import open_lonnx
from onnx import numpy_helper

import lonnx

DATA = Path(onnx.__file__).parent / "backend" / "test" / "data"
GROUPS = ("node", "simple", "pytorch-converted", "pytorch-operator")
CASES = sorted(f"{group}/{case.name}" for group in GROUPS for case in (DATA / group).iterdir())

# Its shape gives the result's rank or the number of groups, which are settled before the run.
SECOND_INPUT_IS_FIXED = {"AffineGrid", "CausalConvWithState", "Col2Im"}


def read_exclusions():
    """Each paragraph is a comment that gives the reason, and then the cases."""
    reasons = {}
    for paragraph in Path(__file__).with_name("onnx_exclusions.txt").read_text().split("\n\n"):
        lines = paragraph.splitlines()
        reason = " ".join(line[2:] for line in lines if line.startswith("# "))
        reasons |= {line: reason for line in lines if not line.startswith("#")}
    return reasons


EXCLUDED = read_exclusions()


def read_value(path, declared):
    match declared.type.WhichOneof("value"):
        case "sequence_type":
            return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
        case "optional_type":
            return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.TensorProto.FromString(path.read_bytes()))


def read_case(case):
    """The model, and its data sets as pairs of inputs by name and outputs."""
    model = onnx.load(DATA / case / "model.onnx")
    constants = {tensor.name for tensor in model.graph.initializer}
    inputs = [value for value in model.graph.input if value.name not in constants]
    return model, [
        (
            {v.name: read_value(folder / f"input_{i}.pb", v) for i, v in enumerate(inputs)},
            [read_value(folder / f"output_{i}.pb", v) for i, v in enumerate(model.graph.output)],
        )
        for folder in (DATA / case).glob("test_data_set_*")
    ]


def assert_close(got, expected):
    """With the tolerances of ONNX's own runner."""
    if expected is None:
        assert got is None
    elif isinstance(expected, list):
        assert len(got) == len(expected)
        for pair in zip(got, expected, strict=True):
            assert_close(*pair)
    else:
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape)
        if expected.dtype.kind in "Obiu":
            np.testing.assert_array_equal(got, expected)
        else:
            rtol = 2**-6 if expected.dtype.name == "bfloat16" else 1e-3
            wide = complex if expected.dtype.kind == "c" else float
            np.testing.assert_allclose(got.astype(wide), expected.astype(wide), rtol, 1e-7)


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
        assert_close(session.run(None, feeds), expected)


@pytest.mark.parametrize("case", [case for case in CASES if case not in EXCLUDED])
def test_case_passes(case):
    check(case)


@pytest.mark.parametrize("case", EXCLUDED)
def test_exclusion_still_fails(case):
    assert case in CASES
    assert EXCLUDED[case]
    with pytest.raises((lonnx.Error, AssertionError)):
        check(case, [as_written] * 20)  # A random case can pass by luck, but not every time.


def test_every_case_is_there():
    assert sum(case.startswith("node/") for case in CASES) == 1765
