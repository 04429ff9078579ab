"""Folding, identities, duplicates and reshapes."""

import numpy as np
import pytest
from graphs import Graph, f32
from onnx import TensorProto, helper


def test_large_constants_fold():
    g = Graph()
    w = g.Transpose(g.Mul(g.floats(96, 128), 0.5))
    assert g.steps(g.MatMul(g.input(g.floats(2, 128)), w)) == "matmul"


def test_identities_vanish():
    g = Graph()
    x = g.input(g.floats(2, 3))
    y = g.Sub(g.Div(g.Mul(1.0, x), 1.0), 0.0)
    y = g.Slice(g.Expand(g.Concat(y, axis=0), [1, 3]), [0], [9], [1])
    y = g.Transpose(g.Transpose(y, perm=[1, 0]), perm=[1, 0])
    assert g.steps(g.Neg(y)) == "neg"


@pytest.mark.parametrize(
    ("build", "steps"),
    [
        (lambda g, x: g.Mul(x, np.ones((1, 1, 1), f32)), "mul"),
        (lambda g, x: g.Div(1.0, x), "div"),
        (lambda g, x: g.Sub(0.0, x), "sub"),
        (lambda g, x: g.Slice(x, [-1], [-9], [1], [-1]), "slice"),
        (lambda g, x: g.Pow(x, 2.0), "mul"),
        (lambda g, x: g.Max(0.5, x), "clamp"),
    ],
)
def test_near_identities_stay(build, steps):
    g = Graph()
    assert g.steps(build(g, g.input(g.floats(2, 3)))) == steps


def test_duplicates_merge_only_if_their_attributes_agree():
    g = Graph()
    x = g.input(g.floats(3, 3))
    twins = [g.Softmax(g.Exp(x), axis=axis) for axis in (0, 0, 1)]
    assert g.steps(*twins) == "exp softmax softmax"


@pytest.mark.parametrize("batch", [2, 0])
def test_a_computed_reshape_target_becomes_constant(batch):
    g = Graph()
    x = g.input(g.floats(batch, 5, 6), ["batch", "tokens", 6])
    y = g.MatMul(x, g.floats(6, 8))
    target = g.Concat(g.Slice(g.Shape(y), [0], [2]), [2, 4], axis=0)
    kernels = g.kernels(g.Reshape(g.Relu(y), target))
    assert [kernel.split(".")[0] for kernel in kernels] == ["matmul", "reshape"]


def test_a_target_that_swaps_free_sizes_is_still_computed():
    g = Graph()
    x = g.input(g.floats(2, 5, 6), ["batch", "tokens", 6])
    assert g.kernels(g.Reshape(x, g.Gather(g.Shape(x), [1, 0, 2])))[0] == "shape.on_reshape"


def test_moving_axes_of_size_one_copies_nothing():
    g = Graph()
    x = g.input(g.floats(2, 1, 3, 1), ["batch", 1, 3, 1])
    assert g.steps(g.Neg(g.Transpose(x, perm=[0, 2, 3, 1]))) == "neg"


@pytest.mark.parametrize("condition", [True, False])
def test_branches_are_optimized(condition):
    g = Graph()
    x = g.input(g.floats(2, 4))
    flag = g.input(np.array(condition))
    branches = {}
    for name, activation in (("then_branch", g.Relu), ("else_branch", g.Neg)):
        first = len(g.nodes)
        y = activation(g.MatMul(g.Mul(x, 1.0), g.floats(4, 3)))
        port = helper.make_tensor_value_info(f"{name}_y", TensorProto.FLOAT, [2, 3])
        nodes = [*g.nodes[first:], helper.make_node("Identity", [y], [port.name])]
        branches[name] = helper.make_graph(nodes, name, [], [port])
        del g.nodes[first:]
    assert "mul" not in g.steps(g.If(flag, **branches)).split()


def test_a_node_is_not_merged_with_a_twin_that_has_died():
    """Only the first Neg's shape is read, and that is merged with the sum's."""
    g = Graph()
    x = g.Add(g.input(g.floats(2), ["m"]), g.input(g.floats(2), ["n"]))
    shapes = g.Shape(x), g.Shape(g.Neg(x))
    assert g.steps(*shapes, g.Neg(x)) == "add neg"
