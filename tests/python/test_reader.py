"""Every way that a model can store a tensor in its own file."""

import ml_dtypes
import numpy as np
import onnx
import pytest
from helpers import make_model, node, run_lonnx
from onnx import helper, numpy_helper

TYPES = [
    *map(np.dtype, ["f2", "f4", "f8", "i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "?", "c8"]),
    *map(np.dtype, [ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.int4, ml_dtypes.uint2]),
]


def passing_on(tensor):
    model = make_model([node("Identity", ["c"], ["y"])], {}, ["y"])
    if isinstance(tensor, onnx.SparseTensorProto):
        model.graph.sparse_initializer.append(tensor)
    else:
        model.graph.initializer.append(tensor)
    return model


@pytest.mark.parametrize("dtype", TYPES, ids=str)
@pytest.mark.parametrize("raw", [True, False])
def test_raw_and_typed_fields(rng, dtype, raw):
    values = rng.integers(-3, 4, (3, 67)).astype(dtype)
    element = helper.np_dtype_to_tensor_dtype(dtype)
    typed = helper.make_tensor("c", element, values.shape, values.flatten().tolist())
    (got,) = run_lonnx(passing_on(numpy_helper.from_array(values, "c") if raw else typed), {})
    assert got.dtype == dtype
    assert got.tolist() == values.tolist()


def test_strings():
    words = np.array(["", "naïve", "a\0b"], dtype=object)
    (got,) = run_lonnx(passing_on(numpy_helper.from_array(words, "c")), {})
    assert got.tolist() == words.tolist()


@pytest.mark.parametrize("indices", [[1, 5], [[0, 1], [1, 2]]])
def test_sparse(indices):
    values = numpy_helper.from_array(np.float32([7, 8]), "c")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.array(indices)), [2, 3])
    assert run_lonnx(passing_on(sparse), {})[0].tolist() == [[0, 7, 0], [0, 0, 8]]
