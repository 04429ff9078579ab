"""What an export keeps, and how it raises the opset."""

import helpers
import numpy as np
import onnx
import pytest
from dialects import DialectGraph, exported
from onnx import helper, parser

import lonnx

f32 = np.float32


def raising_to(opset):
    """Options in which Neg expands to itself in that opset, so that an export must use it."""

    @lonnx.expansion("", "Neg")
    def neg(op, x):
        op.opset = opset
        return op("Neg", x)

    return lonnx.SessionOptions(plugins=[neg])


@pytest.mark.parametrize("target", [13, 21])
@pytest.mark.parametrize(
    ("opset", "build"),
    [
        (1, lambda g, x: g.Cast(g.Relu(x, consumed_inputs=[0]), to="INT32")),
        (1, lambda g, x: g.Reshape(g.Concat(x, x), shape=[0, -1])),
        (6, lambda g, x: g.Sub(x, f32([1, 2, 3]), broadcast=1, axis=1)),
        (6, lambda g, x: g.BatchNormalization(x, *[f32([1, 2, 3])] * 4, is_test=1)),
        (6, lambda g, x: g.Gemm(g.Flatten(x), g.floats(60, 2), f32([1, 2]), broadcast=1)),
        (7, lambda g, x: g.Upsample(x, scales=[1, 1, 2, 1.5])),
        (9, lambda g, x: g.Upsample(x, f32([1, 1, 2, 3]), mode="linear")),
        (10, lambda g, x: g.Resize(x, f32([1, 1, 0.6, 0.6]))),
        (11, lambda g, x: g.Resize(x, f32([]), f32([]), [2, 3, 7, 7], mode="linear")),
        (9, lambda g, x: g.Clip(x, min=-0.5)),
        (9, lambda g, x: g.Dropout(x, ratio=0.3)),
        (9, lambda g, x: g.Pad(x, pads=[0, 1, 0, 2] * 2, value=1.5)),
        (9, lambda g, x: g.Slice(x, starts=[1], ends=[-1], axes=[2])),
        (9, lambda g, x: g.Softmax(x)),
        (9, lambda g, x: g.LogSoftmax(x, axis=3)),
        (9, lambda g, x: g.Split(x, axis=1, split=[1, 2], outputs=2)[1]),
        (9, lambda g, x: g.Split(x, axis=2, outputs=2)[1]),
        (9, lambda g, x: g.Squeeze(g.Unsqueeze(x, axes=[0, 2]), axes=[0])),
        (9, lambda g, x: g.ReduceMean(g.ReduceSum(x, axes=[1], keepdims=0), axes=[2])),
        (9, lambda g, x: g.TopK(x, k=2, outputs=2)[1]),
        (9, lambda g, x: g.Scatter(x, np.zeros((1, 1, 1, 1), int), g.floats(1, 1, 1, 1), axis=2)),
    ],
)
def test_raising_the_opset_keeps_the_meaning(opset, build, target):
    g = DialectGraph(opset)
    model = g.model(build(g, g.Neg(g.input(g.floats(2, 3, 4, 5), ["n", 3, 4, 5]))))
    raised = exported(model, raising_to(target))
    assert [(each.domain, each.version) for each in raised.opset_import] == [("", target)]
    helpers.assert_same(helpers.run_onnxruntime(raised, g.feed), helpers.run_lonnx(model, g.feed))


def test_a_standard_model_stays_as_it_is():
    model = onnx.load(helpers.ROOT / "examples" / "digits" / "digits_int8.onnx")
    result = exported(model)
    assert result.opset_import[0].version == 17
    assert list(result.graph.node) == list(model.graph.node)


def test_names_sizes_and_metadata_are_kept():
    model = onnx.load(helpers.ROOT / "examples" / "digits" / "digits_ascend.onnx")
    model.doc_string, model.graph.doc_string, model.model_version = "the model", "the graph", 7
    helper.set_model_props(model, {"labels": "0123456789"})
    result = exported(model)
    for field in ("doc_string", "model_version", "metadata_props"):
        assert getattr(result, field) == getattr(model, field)
    for field in ("name", "doc_string", "input", "output"):
        assert getattr(result.graph, field) == getattr(model.graph, field)
    assert {t.data_type for t in result.graph.initializer if np.prod(t.dims) > 100} == {3}
    assert {"ConvInteger", "MatMulInteger"} <= {node.op_type for node in result.graph.node}


NESTED = """
<ir_version: 8, opset_import: ["": 11, "local": 1]>
nested (float[2, 3, 4] x, bool flag) => (float[2, 3, 4] y) {
    once = local.Snap<step = 4.0>(x, flag)
    y = local.Snap<step = 64.0>(once, flag)
}
<domain: "local", opset_import: ["": 11]>
Snap<step>(x, flag) => (y) {
    once = AscendQuant<scale: float = @step, offset = 3.0>(x)
    y = If(flag) <
        then_branch = yes () => (float[2, 3, 4] a) {
            a = AscendAntiQuant<scale = 0.125, offset = 3.0>(once)
        },
        else_branch = no () => (float[2, 3, 4] b) { b = Softmax(x) }
    >
}
"""


@pytest.mark.parametrize("flag", [True, False])
def test_functions_and_subgraphs_are_converted(rng, flag):
    model = parser.parse_model(NESTED)
    feed = {"x": rng.standard_normal((2, 3, 4), f32), "flag": np.array(flag)}
    helpers.assert_same(
        helpers.run_onnxruntime(exported(model), feed), helpers.run_lonnx(model, feed)
    )


def test_a_sequence_keeps_its_declaration():
    model = parser.parse_model("""
        <ir_version: 8, opset_import: ["": 16]>
        same (seq(float[n]) x) => (seq(float[n]) y) { y = Identity(x) }""")
    graph = exported(model).graph
    assert (graph.input, graph.output) == (model.graph.input, model.graph.output)


@pytest.fixture
def caffe2_file(tmp_path):
    g = DialectGraph(9, "_caffe2")
    q = g.Int8Quantize(g.input(g.floats(4)))
    onnx.save(g.model(g.Int8Add(g.Int8Add(q, q), q)), tmp_path / "in.onnx")
    return tmp_path / "in.onnx"


def test_inexact_rounding_is_warned_of_once(caffe2_file, tmp_path):
    with pytest.warns(UserWarning, match="Int8Add: .* one step") as caught:
        lonnx.export(caffe2_file, tmp_path / "out.onnx")
    assert len(caught) == 1
    onnx.checker.check_model(tmp_path / "out.onnx", full_check=True)


def test_the_command(caffe2_file, tmp_path):
    done = helpers.command("export", caffe2_file, "-o", tmp_path / "out.onnx")
    assert (done.returncode, done.stderr.count("warning: Int8Add")) == (0, 1)
    assert helpers.command("export", caffe2_file).returncode == 2
    failed = helpers.command("export", caffe2_file, "-o", tmp_path / "no" / "out.onnx")
    assert (failed.returncode, "out.onnx: cannot write" in failed.stderr) == (1, True)


def test_a_failure_leaves_the_file_whole(tmp_path):
    g = DialectGraph()
    onnx.save(g.model(g.Unheard(g.input(g.floats(4)))), tmp_path / "in.onnx")
    (tmp_path / "out.onnx").write_text("precious")
    with pytest.raises(lonnx.Error, match="Unheard"):
        lonnx.export(tmp_path / "in.onnx", tmp_path / "out.onnx")
    assert (tmp_path / "out.onnx").read_text() == "precious"
    assert len(list(tmp_path.iterdir())) == 2
