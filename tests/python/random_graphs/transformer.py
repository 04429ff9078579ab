"""GELU, normalization and attention, spelled out as exporters do, and slightly otherwise."""

import math

import numpy as np

from . import basic
from .builder import pattern
from .value import is_fixed


def near(g, number, x):
    """The constant that a pattern needs, or rarely another."""
    return g.number(number * 1.25 if g.rarely() else number, x)


def times(g, a, b):
    return g.Mul(*g.shuffled(a, b))


def gelu_of(g, x):
    inner = g.Neg(x) if g.rarely() else x
    if g.chance(0.5):
        inner = g.Div(inner, near(g, math.sqrt(2), x))
    else:
        inner = times(g, inner, near(g, math.sqrt(0.5), x))
    if g.chance(0.2):
        gate = g.Add(*g.shuffled(times(g, g.Erf(inner), near(g, 0.5, x)), near(g, 0.5, x)))
        return times(g, x, gate)
    add = g.Sub if g.rarely() else g.Add
    gate = add(*g.shuffled(g.Erf(inner), near(g, 1, x)))
    first, second, third = g.shuffled(x, gate, near(g, 0.5, x))
    return times(g, times(g, first, second), third)


@pattern(2)
def gelu(g):
    return gelu_of(g, g.operand())


def _moments(g, x, axes, centers):
    """The mean, what is normalized, and its variance plus epsilon."""

    def mean_of(value):
        wrong = [g.between(0, x.rank - 1) - x.rank]
        return g.ReduceMean(value, wrong if g.rarely() else axes)

    mean = mean_of(x) if centers else None
    centered = g.Sub(*((mean, x) if g.rarely() else (x, mean))) if centers else x
    again = g.Sub(x, mean) if centers and g.chance(0.2) else centered
    square = g.Pow(again, g.number(2, x)) if g.chance(0.5) else g.Mul(again, again)
    epsilon = g.number(g.one_of(2**-4, 0.5, 2**-4 if x.dtype == np.float16 else 1e-5), x)
    return mean, centered, g.Add(*g.shuffled(mean_of(square), epsilon))


@pattern(4)
def norm(g):
    x = g.operand((1, 2, 3, 3, 4, 4), basic.has_elements)
    first = g.one_of(x.rank - 1, x.rank - 1, x.rank - 1, max(x.rank - 2, 0))
    axes = [axis - x.rank for axis in range(first, x.rank)]
    row = x.dims[first:]
    if x.rank > 2 and g.chance(0.25):
        axes, row = [1 - x.rank], (x.dims[1], *[1] * (x.rank - 2))
    scale, bias = (
        g.reals(g.broadcastable(x.dims) if g.rarely() else row, x.dtype) for _ in range(2)
    )
    if g.chance(0.15) and scale.dims == bias.dims == x.dims[first:] and axes[-1] == -1:
        with g.scope():
            centered = g.Sub(x, g.ReduceMean(x, axes))
            variance = g.ReduceMean(g.Mul(centered, centered), axes)
            y = g.Div(centered, g.Sqrt(g.Add(variance, x.dtype.type(2**-4))))
            literal = g.Add(g.Mul(y, scale), bias)
        literal.error *= 2  # onnxruntime takes the variance as E[x²] - E[x]².
        return g.instead(literal, "LayerNormalization", x, scale, bias, axis=axes[0], epsilon=2**-4)
    mean, centered, variance = _moments(g, x, axes, g.chance(0.7))
    inverse = g.one_of(
        lambda: None,
        lambda: g.Reciprocal(g.Sqrt(variance)),
        lambda: g.Div(near(g, 1, x), g.Sqrt(variance)),
        lambda: g.Pow(variance, near(g, -0.5, x)),
    )()
    if inverse and mean and g.chance(0.4) and _broadcasts(scale, bias):
        gain = times(g, inverse, scale)
        return g.Add(*g.shuffled(times(g, x, gain), g.Sub(bias, times(g, mean, gain))))
    centered = x if g.rarely() else centered
    if inverse:
        y = times(g, centered, inverse)
    else:
        y = g.Div(centered, g.Sqrt(variance) if g.chance(0.7) else g.Pow(variance, near(g, 0.5, x)))
    parts = [(g.Mul, scale), (g.Add, bias)]
    for op, parameter in parts[::-1] if g.rarely() else parts:
        y = op(*g.shuffled(y, parameter)) if g.chance(0.8) and _broadcasts(y, parameter) else y
    return y


def _broadcasts(a, b):
    shapes = ((x.shape[::-1], y.shape[::-1]) for x, y in zip(a.arrays, b.arrays, strict=True))
    return all(m == n or 1 in (m, n) for x, y in shapes for m, n in zip(x, y, strict=False))


def _heads(g, dims, copies=1):
    """[batch, heads, rows, width], from a projection's layout or from a cache's."""
    if len(dims) == 3 or g.chance(0.4):
        x = g.in_form(g.fresh(dims))
    else:
        x = g.in_form(g.fresh((dims[0], dims[2], dims[1], dims[3])))
        x = g.Transpose(x, perm=[0, 2, 1, 3])
    if copies == 1:
        return x
    batch, heads, rows, width = (basic.size_list(g, x, axis) for axis in range(4))
    if g.rarely():
        x = g.Expand(g.Unsqueeze(x, [1]), g.Concat(batch, [copies], heads, rows, width, axis=0))
    else:
        x = g.Expand(g.Unsqueeze(x, [2]), g.Concat(batch, heads, [copies], rows, width, axis=0))
    shape = g.Concat(batch, [dims[1] * copies], rows, width, axis=0)
    return g.Reshape(x, shape, allowzero=int(not basic.has_elements(x)))


def _scaled(g, x):
    factor = g.number(g.one_of(0.5, 0.25, 0.35, -0.5), x)
    return times(g, x, factor) if g.chance(0.5) else g.Div(x, g.number(g.one_of(2, 2.8), x))


def _masked(g, scores):
    """Returns the logits, and whether a row of them may be all -inf."""
    dims = g.broadcastable(scores.dims)
    is_half = scores.dtype == np.float16
    if g.chance(0.4):
        return g.Add(*g.shuffled(scores, g.reals(dims, scores.dtype, fed=0.6))), False
    low = g.one_of(-8, -8) if is_half else g.one_of(-8, -np.inf, -np.inf, np.finfo("f").min)
    keeps = g.booleans(dims)
    if g.chance(0.5) and low != np.finfo("f").min:
        mask = g.Where(keeps, scores.dtype.type(0), scores.dtype.type(low))
        return g.Add(*g.shuffled(scores, mask)), low == -np.inf
    return g.Where(keeps, *g.shuffled(scores, g.number(low, scores))), low == -np.inf


@pattern(4)
def attention(g):
    copies = g.one_of(1, 1, 1, 2, 3)
    q = g.find(lambda v: v.is_real and v.rank in (3, 4) and v.largest < 8 and basic.is_small(v))
    if q and is_fixed(*q.dims[1:-2]) and basic.has_elements(q) and g.chance(0.5):
        q, copies = g.in_form(q), 1
    else:
        heads = [g.between(1, 3) * copies] if copies > 1 or g.chance(0.7) else []
        q = _heads(g, (g.size(2), *heads, g.size(g.one_of(4, 20)), g.channels(33)))
    batch = [1 if g.rarely() else size for size in q.dims[:-2]]
    if copies > 1:
        batch[1] = q.dims[1] // copies
    keys = g.size(g.one_of(6, 70))
    k = _heads(g, (*batch, keys, q.dims[-1]), copies)
    v = k if g.chance(0.1) else _heads(g, (*batch, keys, g.channels(33)), copies)
    k = g.Transpose(k, perm=[*range(k.rank - 2), k.rank - 1, k.rank - 2])
    logits = g.MatMul(*(_scaled(g, x) if g.chance(0.25) else x for x in (q, k)))
    logits, may_be_nan = _scaled(g, logits) if g.chance(0.6) else logits, False
    for _ in range(g.one_of(0, 1, 1, 2)):
        masked, empties_rows = _masked(g, logits)
        if masked.dims[-1] == keys and _broadcasts(masked, _batch_of(g, v)):
            logits, may_be_nan = masked, may_be_nan or empties_rows
    weights = g.Softmax(logits, axis=-2 if g.chance(0.15) else g.axis(-1, logits.rank))
    if g.chance(0.8 if may_be_nan else 0.1):
        weights = g.Where(g.IsNaN(weights), g.number(0.5 if g.rarely() else 0, weights), weights)
    y = g.MatMul(weights, v)
    return g.Transpose(y, perm=[0, 2, 1, 3]) if y.rank == 4 and g.chance(0.6) else y


def _batch_of(g, v):
    with g.scope():
        return g.ReduceSum(v, [-2, -1])
