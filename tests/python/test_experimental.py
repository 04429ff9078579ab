"""The operators that ONNX dropped or changed by opset 10, and that onnxruntime still runs."""

import helpers
import numpy as np
import onnx
import pytest
from single import Fixed, build, check, floats, run

import lonnx

IMAGE = floats(2, 3, 4, 5)
CASES = [
    ("Affine", [], {"alpha": 1.5, "beta": -0.5}),
    ("Affine", [], {}),
    ("Crop", [], {"border": [1, 2, 3, 1]}),
    ("Crop", [], {"border": [1, 1, 9, 9], "scale": [2, 3]}),
    ("DynamicSlice", [np.int32([1]), np.int32([-1]), np.int32([3])], {}),
    ("DynamicSlice", [Fixed([0, 1]), Fixed([1, 99])], {}),
    ("ImageScaler", [], {"bias": [-0.5, 0.25, 1.0], "scale": 0.3}),
    ("MeanVarianceNormalization", [], {}),
    ("MeanVarianceNormalization", [], {"across_channels": 1}),
    ("MeanVarianceNormalization", [], {"normalize_variance": 0}),
    ("ParametricSoftplus", [], {"alpha": 2.0, "beta": -60.0}),
    ("Scale", [], {"scale": 2.5}),
    ("ScaledTanh", [], {"alpha": 2.0, "beta": 0.7}),
    ("ThresholdedRelu", [], {"alpha": 0.5}),
]


@pytest.mark.parametrize(("op", "operands", "attributes"), CASES)
def test_they_run_and_export_as_standard_operators(tmp_path, op, operands, attributes):
    check(op, IMAGE, *operands, opset=8, **attributes)
    model, feeds = build(op, IMAGE, *operands, opset=8, free=9, **attributes)
    onnx.save(model, tmp_path / "old.onnx")
    lonnx.export(tmp_path / "old.onnx", tmp_path / "new.onnx")
    exported = onnx.load(tmp_path / "new.onnx")
    (opset,) = (each.version for each in exported.opset_import if not each.domain)
    assert all(onnx.defs.has(node.op_type, opset) for node in exported.graph.node)
    expected = helpers.run_onnxruntime(model, feeds)
    helpers.assert_same(helpers.run_onnxruntime(exported, feeds), expected, 1e-4, 1e-5)


@pytest.mark.parametrize("op", ["MemcpyFromHost", "MemcpyToHost"])
def test_copies_between_devices_change_nothing(op):
    helpers.assert_same(run(op, IMAGE), [IMAGE])


@pytest.mark.parametrize("free", [0, 9])
@pytest.mark.parametrize(
    ("op", "attributes", "text"),
    [
        ("Crop", {"border": [0, 2, 0, 3]}, "a size is -1"),
        ("Crop", {"border": [1, 1, 0, 0], "scale": [2, 5]}, "a size is -1"),
        ("ImageScaler", {"bias": [1.0]}, "must be"),
    ],
)
def test_attributes_that_do_not_fit_the_image_are_refused(free, op, attributes, text):
    with pytest.raises(lonnx.Error, match=text):
        run(op, IMAGE, opset=8, free=free, **attributes)
