"""Attributes, types, shapes and values that make no sense, or that lie at the edge of a range."""

import subprocess
import sys
from pathlib import Path

import helpers
import numpy as np
import pytest
import spoiling
import test_onnx_suite as suite
from dialects import DialectGraph
from graphs import Graph
from onnx import helper, numpy_helper
from single import Fixed, build

import lonnx

LOOKS_FREE = -(2**62) - 1  # How lonnx writes the first size that a model leaves free.
FORMS = [(constants, sizes) for constants in (0, 1) for sizes in ("fixed", "free")]


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def ints(*items, dtype=np.int64):
    return np.array(items, dtype)


def one_node(op, *operands, **attributes):
    """As single.build, and "ml.X" is X of ai.onnx.ml."""
    model, feeds = build(op.removeprefix("ml."), *operands, **attributes)
    if op.startswith("ml."):
        model.graph.node[0].domain = "ai.onnx.ml"
        model.opset_import.add(domain="ai.onnx.ml", version=5)
    return model, feeds


def sessions(model, feeds):
    """Actions that open and run the model, on both paths, with its later inputs constant or not."""
    stored = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    for has_constants, sizes in FORMS:
        constants = {*stored, *(list(feeds)[1:] if has_constants else ())}
        content = spoiling.rebuild(model, stored | feeds, constants, sizes)
        fed = {name: x for name, x in feeds.items() if name not in constants}
        for reference in (False, True):
            yield spoiling.attempt(spoiling.open_model(content, reference), None, fed)


def assert_refused(cause, model, feeds):
    for result in sessions(model, feeds):
        assert isinstance(result, lonnx.Error), result
        assert any(words in str(result) for words in cause.split(" or "))


def assert_gives(expected, model, feeds):
    for result in sessions(model, feeds):
        assert isinstance(result, list), result
        helpers.assert_same(result, [expected])


def case(cause, op, *operands, **attributes):
    return pytest.param(cause, one_node(op, *operands, **attributes), id=f"{op}: {cause}")


IMAGE, GROWN, FIVE = ones(1, 1, 3, 3), "the broadcast result is", ones(5)
BYTES, UNIT = ones(2, 1, dtype=np.uint8), (np.float32(1), np.uint8(0))
SIGNAL, HEADS = ones(1, 8, 1), ones(1, 1, 2, 2)

MISFITS = [
    case("the bias is float32[5]", "Conv", IMAGE, ones(1, 1, 2, 2), FIVE),
    case("the weight is", "ConvTranspose", IMAGE, ones(1, 1, 2, 2), kernel_shape=[3, 3]),
    case("the offset is", "DeformConv", IMAGE, ones(1, 1, 2, 2), ones(1, 8, 1, 4)),
    case(f"each channel or {GROWN}", "BatchNormalization", IMAGE, FIVE, FIVE, FIVE, FIVE),
    case(f"each channel or {GROWN}", "InstanceNormalization", IMAGE, FIVE, FIVE),
    case(GROWN, "Gemm", ones(2, 3), ones(3, 1), FIVE),
    case(GROWN, "QLinearMatMul", BYTES.T, *UNIT, BYTES, FIVE, np.uint8(0), *UNIT),
    case(GROWN, "ml.Scaler", ones(2, 1), scale=[1.0, 2.0]),
    case(GROWN, "ml.Imputer", ones(2, 1), imputed_value_floats=[1.0, 2.0]),
    case(GROWN, "ml.LinearRegressor", ones(2, 1), coefficients=[1.0], intercepts=[1.0, 2.0]),
    case("an input is float32[2,3]", "Einsum", ones(2, 3), equation="ii"),
    case(
        "an input is float32[3,2] or do not broadcast",
        "Einsum",
        ones(2, 3),
        ones(3, 2),
        equation="ij,ij",
    ),
    case("the target is int64[2]", "NegativeLogLikelihoodLoss", ones(3, 4), ints(0, 1)),
    case("the weight is float32[5]", "SoftmaxCrossEntropyLoss", ones(1, 4), ints(0), FIVE),
    case("the list of lengths is", "ReverseSequence", ones(4, 1), ints(1, 2, 3)),
    case("an input is int64[1]", "CenterCropPad", ones(4, 4), ints(2)),
    case("the weight is float32[5]", "STFT", SIGNAL, np.int64(1), FIVE, np.int64(1)),
    case("[2,2,3], but must be", "AffineGrid", ones(2, 2, 3), Fixed(ints(1, 1, 2, 2))),
    case(
        "2 groups or must be float32[?,2,2]",
        "GroupNormalization",
        ones(1, 3, 2),
        ones(3),
        ones(3),
        num_groups=2,
    ),
    case(
        "2 intercepts for 3 classes",
        "ml.LinearClassifier",
        ones(1, 1),
        outputs=2,
        coefficients=[1.0, 2.0],
        intercepts=[0.0, 0.0],
        classlabels_ints=[1, 2, 3],
    ),
]

OUT_OF_RANGE = [
    case("the target is -1", "NegativeLogLikelihoodLoss", ones(1, 4), ints(-1)),
    case("length is -1", "ReverseSequence", ones(4, 1), ints(-1)),
    case("length is 3", "Attention", *[HEADS] * 3, None, None, None, ints(3), opset=24),
    case("a size is -1", "OneHot", ints(0), np.int64(-1), ones(2)),
    case("a size is -3", "HannWindow", np.int64(-3)),
    case("a frequency is 0", "MelWeightMatrix", *ints(2, 8, 0), *ones(2)),
    case("the step is -2", "STFT", SIGNAL, np.int64(-2), ones(4)),
    case("the ratio is 1", "Dropout", FIVE, np.float32(1), np.True_),
    case("an index is -1", "MaxUnpool", ones(1, 1, 1), ints([[-1]]), kernel_shape=[2]),
    case("kernel's is -2", "Col2Im", ones(1, 4, 1), Fixed(ints(2)), ints(4)),
    case("is NaN", "Range", np.float32(0), np.float32("nan"), np.float32(1)),
    case(f"index {2**63 - 1} is", "Gather", FIVE, ints(2**64 - 1, dtype=np.uint64)),
    case("cannot be reshaped", "Reshape", FIVE, ints(LOOKS_FREE)),
    case("negative dimension", "Expand", FIVE, ints(LOOKS_FREE)),
    case(
        "seqlens_k is 2",
        "ms.GroupQueryAttention",
        *[ones(1, 2, 8)] * 3,
        *(None, None, ints(2, dtype=np.int32), np.int32(2)),
        num_heads=1,
        kv_num_heads=1,
    ),
]

BAD_ATTRIBUTES = [
    case("keepdims is 2, but must be 0", "ReduceSum", FIVE, keepdims=2),
    case("kernel_shape is missing", "LpPool", IMAGE, opset=1),
    case("hidden_size is -1", "RNN", *[ones(1, 1, 1)] * 3, hidden_size=-1),
    case("above the limit", "RoiAlign", IMAGE, ones(1, 4), ints(0), sampling_ratio=2**31 - 1),
    case("which int32 cannot hold", "HardSwish", ones(2, dtype=np.int32)),
    case("which uint8 cannot hold", "Pad", BYTES, opset=10, pads=[1] * 4, value=300.0),
]


@pytest.mark.parametrize(("cause", "built"), MISFITS + OUT_OF_RANGE + BAD_ATTRIBUTES)
def test_it_is_refused_with_the_cause(cause, built):
    assert_refused(cause, *built)


def test_clip_of_integers_has_no_bound_by_default():
    x = ints(-5, 5, dtype=np.int32)
    assert_gives(ints(0, 5, dtype=np.int32), *one_node("Clip", x, opset=10, min=0.0))


def test_a_scale_in_a_list_leaves_a_scalar_product_a_scalar():
    vector, scale, zero = ones(2, dtype=np.uint8), ones(1), ints(0, dtype=np.uint8)
    model, feeds = one_node("QLinearMatMul", *[vector, Fixed(scale), zero] * 2, Fixed(scale), zero)
    assert_gives(np.array(2, np.uint8), model, feeds)


@pytest.mark.parametrize("number", [-(2**62), LOOKS_FREE])
def test_no_number_is_taken_for_a_free_size(number):
    assert_gives(FIVE, *one_node("Slice", FIVE, ints(number), ints(5)))
    assert_gives(ints(number), *one_node("Range", *ints(number, number + 1, 1)))
    g = Graph()
    sizes = g.Concat(g.Shape(g.input(FIVE)), [number], axis=0)
    assert_gives(ints(number), model_of(g, g.Gather(sizes, [1])), g.feed)


def model_of(g, *outputs):
    return helpers.make_model(g.nodes, g.inputs, outputs, g.constants, g.opset)


def test_a_reshape_to_another_tensors_size_is_checked():
    g = Graph()
    y = g.Reshape(g.input(ones(2, 3)), g.Concat(g.Shape(g.input(FIVE)), [3], axis=0))
    assert_refused("cannot be reshaped", model_of(g, y), g.feed)


def test_a_size_of_zero_that_a_reshape_copies_over_is_not_trusted():
    """Both results seem to have the empty input's length, which would let the sum overwrite one."""
    g = Graph()
    shape = g.Concat(g.Shape(g.input(ones(0))), g.Shape(g.input(ones(64))), axis=0)
    small, large = (g.Neg(g.Reshape(g.input(ones(rows, 64)), shape)) for rows in (1, 900))
    model = model_of(g, g.Neg(g.Add(small, large)))
    for result in sessions(model, g.feed):
        helpers.assert_same(result, [2 * ones(900, 64)])


def test_a_cache_grows_by_pads_of_any_shape():
    g = Graph(24)
    cache = g.Pad(g.input(ones(1, 1, 1)), np.array([[0, 1]]), None, [1])
    y = g.TensorScatter(cache, g.input(2 * ones(1, 1, 1)), axis=1)
    assert_gives(np.float32([[[2], [0]]]), model_of(g, y), g.feed)


def test_padding_with_an_offset_beyond_the_type_is_refused():
    g = DialectGraph()
    q = g.AscendQuant(g.input(IMAGE), scale=1.0, offset=200.0)
    g.refuses(g.Pad(q, [0, 0, 1, 1] * 2), "200, which int8 cannot hold")


def test_a_stack_of_empty_rows_cannot_outgrow_every_size():
    row = helpers.node("Identity", ["x"], ["row"])
    scalars = [helpers.declare("trip", np.int64(0)), helpers.declare("on", np.True_)]
    outputs = [scalars[1], helpers.declare("row", (np.float32, None))]
    body = helper.make_graph([row], "body", scalars, outputs)
    feeds = {"trips": np.array(2**20), "x": ones(2**46, 0)}
    loop = helpers.node("Loop", ["trips", ""], ["y"], body=body)
    with pytest.raises(lonnx.Error, match=r"Loop.*too large"):
        helpers.run_lonnx(helpers.make_model([loop], feeds, ["y"]), feeds)


def test_trees_may_share_a_few_nodes_but_not_a_long_chain():
    def chain(length):
        steps, is_last = [*range(1, length), 0], [0] * (length - 1) + [1]
        branches = {f"nodes_{side}nodeids": steps for side in ("true", "false")}
        branches |= {f"nodes_{side}leafs": is_last for side in ("true", "false")}
        return one_node(
            "ml.TreeEnsemble",
            ones(1, 1),
            nodes_modes=numpy_helper.from_array(np.zeros(length, np.uint8)),
            nodes_splits=numpy_helper.from_array(ones(length)),
            nodes_featureids=[0] * length,
            leaf_targetids=[0],
            leaf_weights=numpy_helper.from_array(ones(1)),
            tree_roots=[0] * length,
            **branches,
        )

    assert_gives(np.float32([[10]]), *chain(10))
    assert_refused("share too many", *chain(1000))


def test_a_model_works_after_a_value_was_refused():
    model, feeds = one_node("ReverseSequence", np.float32([[1], [2]]), ints(2))
    session = helpers.open_lonnx(model)
    with pytest.raises(lonnx.Error, match=r"ReverseSequence.*length is 3, but must be below 3"):
        session.run(None, feeds | {"x1": ints(3)})
    helpers.assert_same(session.run(None, feeds), [np.float32([[2], [1]])])


def test_spoiled_node_cases_are_computed_or_refused():
    trials = refused = 0
    for name in suite.CASES:
        if name not in suite.EXCLUDED and "expanded" not in name:
            model, ((feeds, _), *_) = suite.read_case(name)
            if spoiling.is_small(model.SerializeToString(), feeds):
                print(name)
                refused += spoiling.sweep(model, feeds, name, 2)
                trials += 2
    assert trials / 4 < refused < trials * 3 / 4


def test_spoiled_models_of_other_domains_are_computed_or_refused():
    names = ("ascend", "attention", "caffe2", "classical", "microsoft")
    files = [Path(__file__).with_name(f"test_{name}.py") for name in names]
    subprocess.run([sys.executable, "-m", "pytest", "-q", "--spoil=3", *files], check=True)
