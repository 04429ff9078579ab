"""How a vendor's operator is found, and the ones that are refused by name."""

import helpers
import numpy as np
import pytest
from dialects import exported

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


@pytest.mark.parametrize(
    ("domain", "imports"),
    [("", {"": 7}), ("", {"npu": 1}), ("mmdeploy", {"": 13}), ("npu", {"": 21, "npu": 99})],
)
def test_a_name_holds_in_each_domain_imported_or_not(domain, imports):
    node = helpers.node("BatchMatMul", ["x", "x"], ["y"], domain=domain, unlisted="ignored")
    model = helpers.make_model([node], {"x": X}, ["y"], domains=imports)
    if imports == {"npu": 1}:
        del model.opset_import[0]
    model.graph.value_info.append(helpers.declare("y", (np.uint8, [9])))
    standard = exported(model)
    assert [opset.domain for opset in standard.opset_import] == [""]
    assert not standard.graph.value_info
    for run, source in (helpers.run_lonnx, model), (helpers.run_onnxruntime, standard):
        helpers.assert_same(run(source, {"x": X}), [X @ X])


@pytest.mark.parametrize(
    ("domain", "body", "expected"),
    [("", "Add(a, b)", X + X), ("", "Identity(a)", X), ("npu", "Add(a, b)", X + X),
     ("npu", "Identity(a)", X @ X)],
)  # fmt: skip
def test_a_function_of_the_model_wins_unless_it_is_a_placeholder(domain, body, expected):
    model = helpers.parse(f"""m (float[2, 2] x) => (float[2, 2] y) {{ y = BatchMatMul(x, x) }}
        <domain: "{domain}", opset_import: ["": 21]> BatchMatMul(a, b) => (c) {{ c = {body} }}""")
    model.graph.node[0].domain = domain
    helpers.assert_same(helpers.run_lonnx(model, {"x": X}), [expected])
