"""com.microsoft.nchwc, as onnxruntime's optimizer saves it."""

import helpers
import numpy as np
import onnx
import onnxruntime
import pytest
from dialects import exported
from onnx import numpy_helper
from single import floats, rng

NCHWC = "com.microsoft.nchwc"

# Each has its nodes, the input's channels, and the shapes of its weights.
NETWORKS = {
    "residual": (
        """a = Conv<pads = [1, 1, 1, 1]>(x, w0, w1)  b = Relu(a)
        c = MaxPool<kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1>(b)
        d = Conv<pads = [1, 1, 1, 1]>(c, w2)  e = Add(d, c)  f = Relu(e)  g = Conv(f, w3)
        y = GlobalAveragePool(g)""",
        3,
        [(32, 3, 3, 3), (32,), (32, 32, 3, 3), (10, 32, 1, 1)],
    ),
    "mobile": (
        """a = Conv(x, w0)  s = Sigmoid(a)  b = Mul(a, s)  c = Conv<group = 32>(b, w1)
        d = HardSwish(c)  p = GlobalMaxPool(d)  q = Conv(p, w2)  e = Add(d, q)
        f = Conv<group = 2>(e, w3)  y = HardSigmoid(f)""",
        20,
        [(32, 20, 1, 1), (32, 1, 3, 3), (32, 32, 1, 1), (32, 16, 1, 1)],
    ),
    "pyramid": (
        """t = Transpose<perm = [0, 3, 1, 2]>(x)  a = Conv(t, w0)
        b = AveragePool<kernel_shape = [2, 2], strides = [2, 2]>(a)
        twice = Constant<value = float[4] {1, 1, 2, 2}>()
        c = Resize<mode = "linear">(b, "", twice)  s = Tanh(b)
        d = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">
            (s, "", twice)
        e = Concat<axis = 1>(c, d, a)  f = Conv(e, w1)  y = Transpose<perm = [0, 2, 3, 1]>(f)""",
        16,
        [(16, 16, 1, 1), (21, 48, 1, 1)],
    ),
    "whole blocks": (
        "a = Conv(x, w0)  b = Relu(a)  c = Conv<group = 32>(b, w1)  y = Conv(c, w2)",
        3,
        [(32, 3, 3, 3), (32, 1, 3, 3), (16, 32, 1, 1)],
    ),
}


def network(name, *, is_trained=True, is_free=False):
    """The filters of a trained layer differ in scale."""
    nodes, channels, shapes = NETWORKS[name]
    size = "?, ?" if is_free else "16, 16"
    model = helpers.parse(f"g (float[2, {channels}, {size}] x) => (float[] y) {{ {nodes} }}")
    for i, shape in enumerate(shapes):
        scales = np.exp(is_trained * rng.uniform(-1, 1, shape[0])) / np.prod(shape[1:]) ** 0.5
        weights = (floats(*shape).T * np.float32(scales)).T
        model.graph.initializer.append(numpy_helper.from_array(weights, f"w{i}"))
    return model, {"x": floats(2, channels, 16, 16)}


def optimized(model, tmp_path):
    options = onnxruntime.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "optimized.onnx")
    options.log_severity_level = 3
    onnxruntime.InferenceSession(model.SerializeToString(), options)
    result = onnx.load(options.optimized_model_filepath)
    if not any(node.domain == NCHWC for node in result.graph.node):
        pytest.skip("onnxruntime has no NCHWc kernels for this processor")
    return result


def transposes(model):
    return sum(kernel.startswith("transpose") for kernel in helpers.kernels(model))


@pytest.mark.parametrize("is_free", [False, True])
@pytest.mark.parametrize("name", NETWORKS)
def test_a_saved_model_runs_as_its_original(name, is_free, tmp_path):
    model, feeds = network(name, is_trained=is_free, is_free=is_free)
    saved, expected = optimized(model, tmp_path), helpers.run_onnxruntime(model, feeds)
    helpers.assert_same(helpers.run_lonnx(saved, feeds), expected, 1e-4, 1e-4)
    helpers.assert_same(helpers.run_onnxruntime(exported(saved), feeds), expected, 1e-4, 1e-4)
    assert transposes(saved) == transposes(model)


def in_blocks(w, block):
    filters, channels, *window = w.shape
    inner = block if channels >= block else 1
    parts = w.reshape(filters // block, block, channels // inner, inner, *window)
    return parts.transpose(0, 2, 4, 5, 3, 1).reshape(w.shape)


def blocked(model, block, *, reorders_input=False):
    """The model of a chain of nodes as a processor with that block would save it."""
    result = onnx.ModelProto.FromString(model.SerializeToString())
    result.opset_import.add(domain=NCHWC, version=1)
    for tensor in result.graph.initializer:
        w = in_blocks(numpy_helper.to_array(tensor), block)
        tensor.CopyFrom(numpy_helper.from_array(w, tensor.name))
    nodes = result.graph.node
    for node in nodes:
        node.domain = NCHWC if node.op_type == "Conv" else ""
    nodes[-1].output[0] = "last"
    nodes.append(helpers.node("ReorderOutput", ["last"], ["y"], domain=NCHWC, channels=len(w)))
    if reorders_input:
        nodes[0].input[0] = "first"
        nodes.append(helpers.node("ReorderInput", ["x"], ["first"], domain=NCHWC))
    return result


@pytest.mark.parametrize("block", [8, 16])
def test_the_weights_tell_the_block_size(block):
    model, feeds = network("whole blocks")
    got = helpers.run_lonnx(blocked(model, block), feeds)
    helpers.assert_same(got, helpers.run_onnxruntime(model, feeds), 1e-4, 1e-4)


@pytest.mark.parametrize(("block", "channels", "filters"), [(8, 3, 24), (8, 8, 16), (16, 8, 16)])
def test_the_shapes_tell_the_block_size(block, channels, filters):
    feeds, w = {"x": floats(1, channels, 4, 4)}, np.sign(floats(filters, channels, 3, 3))
    model = helpers.make_model([helpers.node("Conv", ["x", "w"], ["y"])], feeds, ["y"], {"w": w})
    got = helpers.run_lonnx(blocked(model, block, reorders_input=channels >= block), feeds)
    helpers.assert_same(got, helpers.run_onnxruntime(model, feeds), 1e-4, 1e-4)


def test_any_node_sees_the_blocked_order(tmp_path):
    optimized(network("residual")[0], tmp_path)
    model = helpers.parse(f"""g (float[1, 32, 3, 4] x, float[32, 1, 1] s)
        => (float[] y, float[] z) {{
        y = {NCHWC}.ReorderInput(x)  a = Mul(y, s)  b = Softmax(a)
        c = {NCHWC}.MaxPool<kernel_shape = [2, 2]>(b)
        z = {NCHWC}.ReorderOutput<channels = 30>(c) }}""")
    model.opset_import.add(domain=NCHWC, version=1)
    helpers.assert_matches_onnxruntime(model, {"x": floats(1, 32, 3, 4), "s": floats(32, 1, 1)})
