"""Sizes and ranks that only the run decides: a 0 in a reshape, a 1 in an Einsum, an open rank."""

import helpers
import numpy as np
import pytest
from graphs import Graph
from single import floats


def model_of(g, *outputs):
    return helpers.make_model(g.nodes, g.inputs, outputs, g.constants, g.opset)


def free_input(g, x):
    return g.input(x, [None] * x.ndim)


def size(g, x, axis):
    return g.Gather(g.Shape(x), [axis])


@pytest.mark.parametrize(
    ("shape", "target"),
    [
        ((1, 0, 4), ["1", -1]),
        ((1, 3, 4), ["1", -1]),
        ((2, 0, 4), ["1", -1, 2]),
        ((0, 2, 4), [-1, "0"]),
        ((3, 0, 4), [-1, 2, "1"]),
        ((3, 0), ["1", "1"]),
    ],
)
def test_a_computed_size_of_zero_copies_the_inputs(shape, target):
    """A string in the target is an axis of the input, whose size goes there."""
    g = Graph()
    x = free_input(g, g.floats(*shape))
    sizes = (size(g, x, int(entry)) if isinstance(entry, str) else [entry] for entry in target)
    y = g.Reshape(g.Neg(x), g.Concat(*sizes, axis=0))
    g.kernels(y, g.Shape(y), g.ConstantOfShape(size(g, y, 0)), g.Reshape(g.Relu(y), [-1]))


def test_another_tensors_size_of_zero_copies_too():
    g = Graph()
    empty, x = free_input(g, g.floats(0)), free_input(g, g.floats(3, 4))
    y = g.Reshape(x, g.Concat(g.Shape(empty), [2, 2], axis=0))
    g.kernels(g.Add(y, g.Relu(y)), g.Shape(y))


def dense(g, x):
    return g.Add(g.MatMul(x, g.floats(8, 8) / 3), g.floats(8))


def flat_dense(g, x):
    """As GPT-2's Conv1D."""
    y = g.Gemm(g.Reshape(x, [-1, 8]), g.floats(8, 8) / 3, g.floats(8))
    return g.Reshape(y, g.Concat(size(g, x, 0), size(g, x, 1), [8], axis=0))


@pytest.mark.parametrize("layer", [dense, flat_dense])
@pytest.mark.parametrize("width", [8, -1])
@pytest.mark.parametrize("heads", [[2, 4], [-1, 4]])
def test_transformers_with_free_sizes_are_fused(layer, width, heads):
    g = Graph()
    x = g.input(g.floats(2, 5, 8) / 2, ["batch", "tokens", 8])
    mask = g.input(g.floats(2, 1, 5, 5), ["batch", 1, "queries", "keys"])
    for _ in range(2):
        outer = size(g, x, 0), size(g, x, 1)
        q, k, v = (
            g.Transpose(g.Reshape(layer(g, x), g.Concat(*outer, heads, axis=0)), perm=perm)
            for perm in ([0, 2, 1, 3], [0, 2, 3, 1], [0, 2, 1, 3])
        )
        y = g.MatMul(g.Softmax(g.Add(g.MatMul(q, k), mask)), v)
        y = g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), g.Concat(*outer, [width], axis=0))
        x = g.Add(x, layer(g, y))
    residual = "" if layer is dense else " add"
    assert g.steps(x, atol=1e-4) == " ".join(
        [f"matmul matmul matmul attention matmul{residual}"] * 2
    )


def maybe_squeezed(g, x, axis):
    """As PyTorch exports squeeze of a free size, which leaves the rank open."""
    name = f"axis{len(g.nodes)}"
    g.constants[name] = np.int64([axis])
    fewer, same = (
        helpers.make_model([helpers.node(op, inputs, [name + op])], {}, [name + op]).graph
        for op, inputs in (("Squeeze", [x, name]), ("Identity", [x]))
    )
    return g.If(g.Equal(size(g, x, axis), [1]), then_branch=fewer, else_branch=same)


def assert_gives(expected, model, feed):
    for reference in (True, False):
        helpers.assert_same(
            helpers.run_lonnx(model, feed, reference=reference), [expected], atol=1e-5
        )


@pytest.mark.parametrize("first", [1, 2])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("...a,ab->...b", [(3,), (3, 2)]),
        ("...a,...ab->...b", [(4, 3), (3, 3, 2, 4, 3, 2)]),
        ("...ij,...jk", [(3, 4), (4, 5)]),
        ("i...j->j...i", [(3, 4)]),
        ("...ii->i...", [(3, 3)]),
        ("...a,...a->...", [(3,), (3,)]),
        ("a...,...,b->b...a", [(3, 4), (4,), (5,)]),
    ],
)
def test_einsum_with_an_ellipsis_of_open_rank(first, equation, shapes):
    """The first operand has one more axis unless that is 1, and a later vector has an open rank."""
    g = Graph()
    arrays = [floats(first, *shapes[0]), *(floats(*shape) for shape in shapes[1:])]
    operands = [maybe_squeezed(g, free_input(g, arrays[0]), 0)]
    operands += [
        maybe_squeezed(g, free_input(g, x[None]), 0) if x.ndim == 1 else x for x in arrays[1:]
    ]
    arrays[0] = arrays[0][0] if first == 1 else arrays[0]
    y = g.Einsum(*operands, equation=equation)
    assert_gives(np.asarray(np.einsum(equation, *arrays)), model_of(g, y), g.feed)


@pytest.mark.parametrize("is_fixed", [False, True])
@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("ij,jk->ik", [(2, 1), (4, 3)]),
        ("ij,jk->ik", [(2, 4), (1, 3)]),
        ("ij,jk->ik", [(2, 1), (0, 3)]),
        ("ijk,jkl->il", [(2, 1, 3), (4, 1, 5)]),
        ("bij,bjk->bik", [(1, 2, 1), (3, 4, 5)]),
        ("i,i,i", [(1,), (3,), (1,)]),
    ],
)
def test_einsum_stretches_a_label_that_is_one_in_the_run(is_fixed, equation, shapes):
    g = Graph()
    arrays = [floats(*shape) for shape in shapes]
    others = (x if is_fixed else free_input(g, x) for x in arrays[1:])
    y = g.Einsum(free_input(g, arrays[0]), *others, equation=equation)
    assert_gives(np.asarray(np.einsum(equation, *arrays)), model_of(g, y), g.feed)


@pytest.mark.parametrize("first", [1, 2])
def test_rules_that_need_a_rank_take_an_open_one(first):
    g = Graph(20)
    shapes = (first, first, 2, 5, 4), (first, first, 3, 3, 1 + first)
    x, grid = (maybe_squeezed(g, free_input(g, floats(*shape)), 0) for shape in shapes)
    w = maybe_squeezed(g, free_input(g, floats(first, 2, 2, 2, 2)), 0)
    g.kernels(g.GridSample(x, grid), g.Conv(x, w))


def test_one_possible_rank_needs_no_branch():
    g = Graph(19)
    x = maybe_squeezed(g, free_input(g, floats(1, 1, 2, 5, 4)), 0)
    y = g.DeformConv(
        x, maybe_squeezed(g, free_input(g, floats(1, 3, 2, 2, 2)), 0), floats(1, 8, 4, 3)
    )
    assert g.kernels(y).count("if.branch") == 2
