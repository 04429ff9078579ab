"""GELU, layer normalization and attention, in the spellings of several exporters."""

import numpy as np
import pytest
from graphs import Graph, f32

ROOT_2 = 2**0.5


def gate(g, x, root=ROOT_2):
    return g.Add(g.Erf(g.Div(x, root)), 1.0)


@pytest.mark.parametrize(
    "gelu",
    [
        lambda g, x: g.Mul(g.Mul(x, gate(g, x)), 0.5),
        lambda g, x: g.Mul(g.Mul(x, 0.5), gate(g, x)),
        lambda g, x: g.Mul(x, g.Div(gate(g, x), 2.0)),
        lambda g, x: g.Mul(g.Add(0.5, g.Mul(g.Erf(g.Mul(1 / ROOT_2, x)), 0.5)), x),
    ],
)
def test_gelu(gelu):
    g = Graph()
    x = g.input(g.floats(3, 4))
    layer = g.Add(g.MatMul(x, g.floats(4, 5)), g.floats(5))
    assert g.steps(gelu(g, g.Mul(x, x)), gelu(g, layer)) == "mul gelu matmul"


@pytest.mark.parametrize(
    "almost",
    [
        lambda g, x: g.Mul(g.Mul(x, gate(g, x, 1.41)), 0.5),
        lambda g, x: g.Mul(g.Mul(x, gate(g, x)), 0.4),
        lambda g, x: g.Mul(g.Mul(g.Neg(x), gate(g, x)), 0.5),
        lambda g, x: g.Mul(g.Mul(x, gate(g, x)), np.full((1, 1, 1), 0.5, f32)),
    ],
)
def test_almost_gelu(almost):
    g = Graph()
    assert "gelu" not in g.steps(almost(g, g.input(g.floats(3, 4))))


def moments(g, x, axes, variance_axes=None):
    mean = g.ReduceMean(x, axes=axes)
    squares = g.Pow(g.Sub(x, mean), 2.0)
    return mean, g.Add(g.ReduceMean(squares, axes=variance_axes or axes), 1e-3)


def torch_norm(g, x, shape, axes, variance_axes=None):
    mean, variance = moments(g, x, axes, variance_axes)
    return g.Add(g.Mul(g.Div(g.Sub(x, mean), g.Sqrt(variance)), g.floats(*shape)), g.floats(*shape))


def rsqrt_norm(g, x, shape, axes):
    mean, variance = moments(g, x, axes)
    return g.Mul(g.floats(*shape), g.Mul(g.Pow(variance, -0.5), g.Sub(x, mean)))


def tensorflow_norm(g, x, shape, axes):
    mean, variance = moments(g, x, axes)
    gain = g.Mul(g.Div(1.0, g.Sqrt(variance)), g.floats(*shape))
    return g.Add(g.Mul(x, gain), g.Sub(g.floats(*shape), g.Mul(mean, gain)))


@pytest.mark.parametrize("norm", [torch_norm, rsqrt_norm, tensorflow_norm])
@pytest.mark.parametrize(("shape", "axes"), [((4,), [-1]), ((1, 3, 4), [1, 2])])
def test_norm(norm, shape, axes):
    g = Graph()
    assert g.steps(norm(g, g.input(g.floats(2, 3, 4), ["batch", 3, 4]), shape, axes)) == "norm"


@pytest.mark.parametrize(("axes", "variance_axes"), [([1], [1]), ([2], [1, 2])])
def test_almost_norm(axes, variance_axes):
    """The mean stays apart, though what follows it may be an RMS normalization."""
    g = Graph()
    y = torch_norm(g, g.input(g.floats(2, 3, 4)), (4,), axes, variance_axes)
    assert g.steps(y).startswith("reduce sub")


def test_norm_over_the_channels_of_an_image():
    g = Graph()
    x = g.Conv(g.input(g.floats(1, 3, 4, 5)), g.floats(6, 3, 1, 1))
    y = g.Conv(torch_norm(g, x, (6, 1, 1), [1]), g.floats(2, 6, 1, 1))
    assert g.steps(y) == "transpose conv norm conv transpose"


def split_heads(g, x, perm):
    return g.Transpose(g.Reshape(g.MatMul(x, g.floats(8, 8)), [0, 0, 2, 4]), perm=perm)


@pytest.mark.parametrize("scales_operands", [False, True])
def test_attention_needs_no_transposes(scales_operands):
    g = Graph()
    x = g.input(g.floats(2, 5, 8) / 2, ["batch", "tokens", 8])
    lowest = np.finfo(f32).min
    padding = np.array([[0, 0, 0, lowest, lowest], [lowest] * 5], f32)
    mask = g.input(padding.reshape(2, 1, 1, 5), ["rows", 1, 1, "columns"])
    q, k = split_heads(g, x, [0, 2, 1, 3]), split_heads(g, x, [0, 2, 3, 1])
    if scales_operands:
        scores = g.MatMul(g.Mul(q, 0.7), g.Mul(k, 0.7))
    else:
        scores = g.Div(g.MatMul(q, k), 2.0)
    y = g.MatMul(g.Softmax(g.Add(scores, mask)), split_heads(g, x, [0, 2, 1, 3]))
    y = g.Reshape(g.Transpose(y, perm=[0, 2, 1, 3]), [0, 0, 8])
    assert g.steps(y) == "matmul matmul matmul attention"


@pytest.mark.parametrize(
    ("q", "k", "v", "mask", "fuses"),
    [
        ((2, 3, 4, 5), (2, 3, 5, 6), (2, 3, 6, 7), None, True),
        ((2, 3, 4, 5), (1, 1, 5, 6), (2, 1, 6, 7), (4, 6), True),
        ((1, 3, 1, 5), (1, 3, 5, 1), (1, 3, 6, 7), (2, 3, 4, 6), True),
        ((1, 3, 4, 5), (1, 3, 5, 6), (1, 3, 6, 7), (3, 4, 1), True),
        ((2, 4, 5), (2, 5, 6), (2, 6, 7), (2, 1, 6), True),
        ((2, 4, 5), (2, 5, 6), (2, 6, 7), (4, 6), True),
        ((2, 1, 4, 5), (2, 3, 5, 6), (2, 3, 6, 7), None, False),
        ((2, 3, 4, 5), (2, 3, 5, 6), (2, 1, 6, 7), None, False),
        ((2, 1, 4, 5), (2, 1, 5, 6), (2, 1, 6, 7), (3, 4, 6), False),
        ((2, 3, 4, 5), (5, 6), (2, 3, 6, 7), None, False),
    ],
)
def test_attention_shapes(q, k, v, mask, fuses):
    g = Graph()
    scores = g.MatMul(g.input(g.floats(*q)), g.input(g.floats(*k)))
    logits = g.Add(g.input(g.floats(*mask)), scores) if mask else scores
    y = g.MatMul(g.Softmax(logits), g.input(g.floats(*v)))
    assert ("attention" in g.steps(y)) == fuses


@pytest.mark.parametrize(("axis", "returns_weights"), [(2, False), (3, True)])
def test_almost_attention(axis, returns_weights):
    g = Graph()
    q, k, v = (g.input(g.floats(1, 2, 4, 4)) for _ in range(3))
    weights = g.Softmax(g.MatMul(q, k), axis=axis)
    assert g.steps(g.MatMul(weights, v), *[weights] * returns_weights) == "matmul softmax matmul"


@pytest.mark.parametrize("fill", [-np.inf, -3e38, -10.0])
def test_attention_masked_by_where(fill):
    g = Graph()
    q, bias, v = (g.input(g.floats(2, 2, 4, 4), ["batch", 2, 4, 4]) for _ in range(3))
    scores = g.Add(g.MatMul(q, q), g.floats(2, 4, 4))
    visible = g.Expand(g.input(np.tri(4, dtype=bool)), g.Shape(scores))
    logits = g.Add(g.Where(visible, scores, fill), bias)
    assert "attention" in g.steps(g.MatMul(g.Softmax(logits), v))


def nan_to_zero(g, x):
    return g.Where(g.IsNaN(x), 0.0, x)


@pytest.mark.parametrize("junk", [np.nan, np.inf, 1e37])
@pytest.mark.parametrize("queries", [1, 7])
@pytest.mark.parametrize(("fill", "guarded"), [(-np.inf, False), (-np.inf, True), (-1e30, False)])
def test_attention_selects_by_where(junk, queries, fill, guarded):
    g = Graph()
    keys = g.floats(2, 4, 37)
    keys[0, :, 15:35] = keys[1, :, 36] = junk
    used = np.abs(keys[:, :1]) < 9
    odd = np.arange(37) % 2 == 1
    scores = g.MatMul(g.input(g.floats(2, queries, 4)), g.input(keys))
    logits = g.Where(g.input(~used & odd), fill, g.Where(g.input(used | odd), scores, fill))
    weights = nan_to_zero(g, g.Softmax(logits)) if guarded else g.Softmax(logits)
    assert "attention" in g.steps(g.MatMul(weights, g.input(g.floats(2, 37, 3))))


@pytest.mark.parametrize("queries", [1, 7])
def test_attention_weighs_masked_values_too(queries):
    g = Graph()
    values = g.floats(1, 5, 3)
    values[0, 4, 1] = np.nan
    scores = g.MatMul(g.input(g.floats(1, queries, 4)), g.input(g.floats(1, 4, 5)))
    weights = g.Softmax(g.Where(g.input(np.arange(5) < 4), scores, -np.inf))
    assert "attention" in g.steps(g.MatMul(weights, g.input(values)))


@pytest.mark.parametrize("queries", [1, 7])
@pytest.mark.parametrize(
    ("sizes", "before", "after"),
    [
        ((3e19, 3e19), (0.01, 0.01), ()),
        ((3e19, 3e19), (), (1e-4,)),
        ((3e19, 3e19), (0.9, 0.9), (1e-4,)),
        ((3e19, 3e19), (0.01, 0.01), (0.5,)),
        ((1e30, 1e-30), (1e10, 1e-10), ()),
        ((1e15, 1e15), (), (1e20, 1e-20)),
    ],
)
def test_attention_overflows_where_it_is_written_to(queries, sizes, before, after):
    g = Graph()
    q = g.input(np.full((1, queries, 4), sizes[0], f32))
    k = g.input(np.tile(f32([0.5, 1, 0.25]) * f32(sizes[1]), (1, 4, 1)))
    scores = g.MatMul(*map(g.Mul, (q, k), before)) if before else g.MatMul(q, k)
    for factor in after:
        scores = g.Mul(scores, factor)
    g.steps(g.MatMul(g.Softmax(scores), g.input(g.floats(1, 3, 2))))


@pytest.mark.parametrize("queries", [2, 7])
def test_attention_that_zeroes_masked_rows(queries):
    g = Graph()
    q, k, v = (g.input(g.floats(1, 2, *shape)) for shape in [(queries, 4), (4, 5), (5, 3)])
    mask = np.zeros((queries, 5), f32)
    mask[1] = -np.inf
    weights = g.Softmax(g.Add(g.MatMul(q, k), mask))
    y = g.MatMul(g.Where(g.Not(g.Equal(weights, weights)), 0.0, weights), v)
    assert g.steps(y).replace("transpose", "").split() == ["attention"]


def repeat_heads(g, x, axis):
    """PyTorch's spelling, which repeats each head if the axis is 2."""
    batch, rows = (g.Unsqueeze(g.Gather(g.Shape(x), np.int64(i)), [0]) for i in (0, 2))
    sizes = g.Concat(batch, [2, 3] if axis == 2 else [3, 2], rows, [-1], axis=0)
    sizes = g.Where(g.Equal(sizes, [-1] * 5), [1] * 5, sizes)
    return g.Reshape(
        g.Expand(g.Unsqueeze(x, [axis]), sizes), g.Concat(batch, [6], rows, [4], axis=0)
    )


@pytest.mark.parametrize("axis", [1, 2])
def test_grouped_queries_share_their_keys(axis):
    g = Graph()
    q = g.input(g.floats(2, 6, 3, 4), ["batch", 6, "queries", 4])
    k, v = (
        repeat_heads(g, g.input(g.floats(2, 2, 5, 4), ["batch", 2, "keys", 4]), axis) for _ in "kv"
    )
    steps = g.steps(g.MatMul(g.Softmax(g.MatMul(q, g.Transpose(k, perm=[0, 1, 3, 2]))), v))
    assert "attention" in steps
    assert ("broadcast" in steps) == (axis == 1)


@pytest.mark.parametrize("rows", [1, 3, 9])
@pytest.mark.parametrize("w_batch", [(2, 3), (3,), ()])
def test_product_with_a_transposed_input(rows, w_batch):
    g = Graph()
    x, w = g.input(g.floats(2, 1, rows, 19)), g.input(g.floats(*w_batch, 21, 19))
    across = g.Transpose(w, perm=[*range(len(w_batch)), len(w_batch) + 1, len(w_batch)])
    y = g.MatMul(x, across)
    assert g.steps(y, g.MatMul(y, w), g.Relu(g.MatMul(g.Neg(x), across))).count("transpose") == 0
