"""What the importer accepts and refuses, whatever the operator."""

import helpers
import numpy as np
import pytest
from helpers import node

import lonnx

X = {"x": np.float32([[1, -2], [-3, 4]])}


def branch(*nodes):
    return helpers.make_model(nodes, {}, [nodes[-1].output[0]]).graph


@pytest.mark.parametrize(
    ("nodes", "complaint"),
    [
        ([node("Relu", ["x", "x"], ["y"])], "it has 2 inputs, but takes 1"),
        ([node("Add", ["", "x"], ["y"])], "input 0 is left out"),
        ([node("Relu", ["x"], ["y"], slope=1.0)], 'unknown attribute "slope"'),
        ([node("Softmax", ["x"], ["y"], axis="1")], "axis must be an integer, but is a string"),
        ([node("Softmax", ["x"], ["y"], axis=2**32)], "out of range"),
        ([node("Concat", ["x"], ["y"])], "required attribute axis is missing"),
        ([node("Transpose", ["x"], ["y"], perm=[1, 1])], "not a permutation"),
        ([node("Gelu", ["x"], ["y"], approximate="cubic")], "one of: none tanh"),
        ([node("A", ["x"], ["a"]), node("B", ["a"], ["y"])], "2 unsupported operators: A .*, B "),
    ],
)
def test_refusals(nodes, complaint):
    with pytest.raises(lonnx.Error, match=complaint):
        helpers.open_lonnx(helpers.make_model(nodes, X, ["y"]))


def test_a_long_chain_in_reverse_order():
    names = ["x", *map(str, range(50_001))]
    nodes = [node("Neg", [names[i]], [names[i + 1]]) for i in reversed(range(len(names) - 1))]
    model = helpers.make_model(nodes, X, [names[-1]])
    helpers.assert_same(helpers.run_lonnx(model, X, reference=True), [-X["x"]])


def test_a_subgraphs_reads_count_for_the_order():
    branches = {
        "then_branch": branch(node("Relu", ["later"], ["a"])),
        "else_branch": branch(node("Abs", ["x"], ["b"])),
    }
    nodes = [node("If", ["flag"], ["y"], **branches), node("Neg", ["x"], ["later"], __note="")]
    feed = {**X, "flag": np.array(True)}
    model = helpers.make_model(nodes, feed, ["y"])
    helpers.assert_same(helpers.run_lonnx(model, feed), [np.maximum(-X["x"], 0)])


def test_an_input_with_an_initializer_is_a_constant():
    model = helpers.make_model([node("Neg", ["x"], ["y"])], X, ["y"], X)
    assert helpers.open_lonnx(model).get_inputs() == []
    helpers.assert_same(helpers.run_lonnx(model, {}), [-X["x"]])


def test_a_huge_negative_size_is_refused():
    feed = {**X, "shape": np.array([-(2**62), -1])}
    model = helpers.make_model([node("Reshape", ["x", "shape"], ["y"])], feed, ["y"])
    with pytest.raises(lonnx.Error, match=r"Reshape.*cannot be reshaped"):
        helpers.run_lonnx(model, feed)
