"""Activations as exporters spell them, and gates, with their near misses."""

import numpy as np

from . import qdq
from .builder import pattern
from .transformer import near, times
from .value import per_run


def _swish(g, x):
    inner = g.Neg(x) if g.rarely() else x
    return times(g, x, g.Sigmoid(times(g, inner, near(g, 1.75, x)) if g.chance(0.3) else inner))


def _hard_swish(g, x):
    if g.chance(0.3):
        return times(g, x, g.HardSigmoid(g.Neg(x) if g.rarely() else x))
    low = x.dtype.type(-1 if g.rarely() else 0)
    ramp = g.Clip(g.Add(*g.shuffled(x, near(g, 3, x))), low, x.dtype.type(6))

    def sixth(y):
        return g.Div(y, near(g, 6, x)) if g.chance(0.6) else times(g, y, near(g, 1 / 6, x))

    return g.one_of(
        lambda: sixth(times(g, x, ramp)), lambda: times(g, x, sixth(ramp)), lambda: sixth(ramp)
    )()


def _leaky(g, x):
    return g.Max(*g.shuffled(x, times(g, x, g.number(g.one_of(0.25, 0.5, 2, -0.5), x))))


def _prelu(g, x):
    kept = g.one_of(1, 1, x.rank - 1, None)
    dims = tuple(size if axis == kept else 1 for axis, size in enumerate(x.dims))
    slopes = g.reals(dims, x.dtype)
    with g.scope():
        literal = g.Where(g.Less(x, x.dtype.type(0)), g.Mul(x, slopes), x)
    return g.instead(literal, "PRelu", x, slopes)


def activation_of(g, x):
    y = g.one_of(_swish, _swish, _hard_swish, _hard_swish, _leaky, _prelu)(g, x)
    return g.Add(*g.shuffled(y, g.partner(y, y.dims))) if y in g.pool and g.chance(0.2) else y


@pattern(2)
def activation(g):
    return activation_of(g, g.operand())


@pattern(2, forms=("qdq",))
def gate(g):
    """An image times a number for each channel, which may be its mean."""
    x = g.operand((3, 4), lambda v: all(min(per_run(size)) for size in v.dims))
    axes = [g.between(0, x.rank - 1)] if g.rarely() else [*range(1, x.rank - 1)]
    mean = g.ReduceMean(x, axes)
    g.keep(mean)
    if mean.error or mean not in g.pool:
        mean = g.reals(mean.dims, np.float32, fed=1)
    return times(g, x, qdq.round_trip(g, mean))
