"""How a vendor's operator is found, and the ones that are refused by name."""

import helpers
import numpy as np
import pytest

import lonnx

X = np.float32([[1, -2], [3, 4]])


def lone(op, domain):
    return helpers.make_model([helpers.node(op, ["x"], ["y"], domain=domain)], {"x": X}, ["y"])


@pytest.mark.parametrize(
    ("op", "domain", "reason"),
    [
        ("NPUCiou", "npu", "training or calibration; export the model in eval mode"),
        ("NPUYoloBoxesEncode", "", "training or calibration"),
        ("PhonySplit", "mmdeploy", "write Concat or Split"),
        ("FakeLinear", "LlmExporter", "leaves the weights"),
        ("ATen", "org.pytorch.aten", "without the ATen fallback"),
        ("TRT_FP4QDQ", "trt", "placeholder"),
        ("QuantLSTMCell", "onnx.brevitas", "export_onnx_qcdq"),
        ("DeformableConv2D", "org.openvinotoolkit", "OpenVINO's own operator"),
        ("NPUCiou", "acme", r"1 node\)$"),
    ],
)
def test_a_refusal_gives_its_reason(op, domain, reason):
    with pytest.raises(lonnx.Error, match=f"{op} .*{reason}"):
        helpers.open_lonnx(lone(op, domain))
