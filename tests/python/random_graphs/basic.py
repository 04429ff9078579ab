"""Elementwise operators, reductions, data movement, and exporters' shape arithmetic."""

import numpy as np

from . import qdq
from .builder import element_type, pattern
from .value import RUNS, is_fixed, most_elements, per_run

SOME_AXIS = (1, 2, 3, 3, 4, 4, 4, 5)
LAST = 2**63 - 1


def has_elements(x):
    return all(array.size for array in x.arrays)


def is_small(x):
    return most_elements(x.dims) <= 3000


def clamp(g, x):
    low, high = (x.dtype.type(bound) for bound in g.one_of((0, 6), (-1, 1), (0.5, 2.25), (2, -1)))
    return g.one_of(
        lambda: g.Relu(x),
        lambda: g.Relu(x),
        lambda: g.Clip(x, low, high),
        lambda: g.Clip(x, *g.one_of((None, high), (low, None))),
        lambda: g.Max(*g.shuffled(x, g.number(low, x))),
        lambda: g.Min(*g.shuffled(x, g.number(high, x))),
    )()


def combine(g, x):
    op = g.one_of("Add", "Add", "Add", "Sub", "Mul", "Mul", "Div", "Min", "Max")
    if op == "Div" or (op == "Mul" and g.chance(0.6)):
        other = g.factors(g.broadcastable(x.dims), x.dtype)
        return g.Div(x, other) if op == "Div" else g.Mul(*g.shuffled(x, other))
    other = g.number(g.one_of(0, 1, -0.0, 3), x) if g.chance(0.1) else g.partner(x)
    return getattr(g, op)(*g.shuffled(x, other))


def activate(g, x):
    if g.chance(0.5):
        return clamp(g, x)
    return g.one_of(
        g.Abs,
        g.Neg,
        lambda x: g.LeakyRelu(x, alpha=0.25),
        lambda x: g.Pow(x, g.number(g.one_of(2, 2, 3), x)),
        lambda x: g.Mul(*g.shuffled(x, g.Sigmoid(x))),
        lambda x: x if x.error else getattr(g, g.one_of("Floor", "Round", "Sign"))(x),
        getattr(
            g, g.one_of("Sigmoid", "Tanh", "Erf", "Gelu", "HardSigmoid", "HardSwish", "Softplus")
        ),
    )(x)


@pattern(3)
def unary(g):
    return activate(g, g.operand())


@pattern(4)
def binary(g):
    y = combine(g, g.operand())
    return clamp(g, y) if g.chance(0.3) else y


@pattern(3, forms=("float",))
def quantized_sum(g):
    x = g.operand(suits=lambda v: not v.error)
    terms = (qdq.round_trip(g, term) for term in g.shuffled(x, g.reals(g.broadcastable(x.dims))))
    y = getattr(g, "Mul" if g.rarely() else g.one_of("Add", "Sub"))(*terms)
    return qdq.round_trip(g, clamp(g, y) if g.chance(0.3) else y, may_stay=True)


@pattern()
def where(g):
    x = g.operand()
    if x.error or g.chance(0.5):
        return g.Where(g.booleans(g.broadcastable(x.dims)), *g.shuffled(x, g.number(0.5, x)))
    other = g.partner(x)
    bound = g.number(0.25, x) if other.error else other
    return g.Where(getattr(g, g.one_of("Less", "Greater", "Equal"))(x, bound), x, other)


@pattern()
def cast(g):
    x = g.operand()
    through = g.one_of(np.float16, np.float32) if x.largest < 100 else np.float32
    if not x.error and g.chance(0.5):
        through = np.int32
    return g.Cast(g.Cast(x, to=element_type(through)), to=element_type(x.dtype))


def reduced(g, x):
    op = g.one_of("ReduceSum", "ReduceMean", "ReduceMax", "ReduceMin")
    op = op if has_elements(x) else "ReduceSum"
    axes = g.shuffled(*range(x.rank))[: g.one_of(1, 1, 2, 3)]
    if has_elements(x):  # Otherwise onnxruntime overlooks negative axes.
        axes = None if g.rarely() else [g.axis(axis, x.rank) for axis in axes]
    return getattr(g, op)(x, axes, keepdims=g.between(0, 1))


@pattern(2)
def reduce(g):
    return reduced(g, g.operand(SOME_AXIS))


@pattern()
def softmax(g):
    return softmax_of(g, g.operand(SOME_AXIS))


def softmax_of(g, x):
    return getattr(g, g.one_of("Softmax", "LogSoftmax"))(x, axis=g.between(-x.rank, x.rank - 1))


def transpose(g, x):
    rest = list(range(2, x.rank))
    if x.rank > 2 and g.chance(0.5):
        return g.Transpose(x, perm=g.one_of([0, *rest, 1], [0, x.rank - 1, 1, *rest[:-1]]))
    return g.Transpose(x) if g.chance(0.2) else g.Transpose(x, perm=g.shuffled(*range(x.rank)))


def slice_(g, x):
    axes = g.shuffled(*range(x.rank))[: g.between(1, 2)]
    spans = [(0, LAST, 1), (0, LAST, 2), (-1, -LAST, -1), (0, 2, 1), (-3, LAST, 1)]
    spans += [(1, -1, 1)] if g.has_empties else []
    starts, ends, steps = zip(*(g.one_of(*spans) for _ in axes), strict=True)
    axes = None if g.rarely() else [g.axis(axis, x.rank) for axis in axes]
    starts = g.input([np.int64(starts)] * RUNS) if g.rarely() else starts
    return g.Slice(x, starts, ends, axes, steps)


def gather(g, x):
    axis = g.one_of(0, g.between(0, x.rank - 1))
    limit = min(per_run(x.dims[axis]))
    if not limit:
        return x
    dims = g.one_of((), (g.size(3),), (2, g.size(2))) if x.rank < 5 and is_small(x) else ()
    rng = g.generator()
    arrays = [rng.integers(-limit, limit, [per_run(s)[run] for s in dims]) for run in range(RUNS)]
    indices = arrays[0] if is_fixed(*dims) and g.chance(0.5) else g.input(arrays)
    return g.Gather(x, indices, axis=g.axis(axis, x.rank))


def split(g, x):
    axis = g.between(0, x.rank - 1)
    size = x.dims[axis]
    if not is_fixed(size) or size < 2:
        return x
    first = g.between(1, size - 1)
    parts = g.Split(x, [first, size - first], axis=g.axis(axis, x.rank), outputs=2)
    return g.Concat(*g.shuffled(*parts), axis=axis) if g.chance(0.3) else g.one_of(*parts)


def pad(g, x):
    if not has_elements(x) or not is_small(x):
        return x
    axes = g.shuffled(*range(x.rank))[:2]
    amounts = [g.between(0, 1) for _ in 2 * axes]
    if g.chance(0.3):
        is_long = all(min(per_run(x.dims[axis])) > 1 for axis in axes)
        mode = g.one_of("edge", "reflect", "wrap") if is_long else "edge"
        return g.Pad(x, amounts, None, axes, mode=mode)
    if g.chance(0.2) and min(per_run(x.dims[axes[0]])) > 1:
        amounts[0] = -1
    value = g.one_of(None, x.dtype.type(0), x.dtype.type(3))
    return g.Pad(x, amounts, value, [g.axis(axis, x.rank) for axis in axes])


def expand(g, x):
    if not is_small(x):
        return x
    other = g.reals(g.broadcastable(x.dims), fed=0.5)
    return g.Expand(x, g.Shape(other))


def tile(g, x):
    repeats = g.shuffled(2, *[1] * (x.rank - 1))
    return g.Tile(x, repeats) if is_small(x) else x


def gather_elements(g, x):
    axis, rng = g.between(0, x.rank - 1), g.generator()
    if not has_elements(x):
        return x
    indices = g.input([rng.integers(0, a.shape[axis], a.shape) for a in x.arrays])
    return g.GatherElements(x, indices, axis=g.axis(axis, x.rank))


def size_list(g, x, axis):
    """One size as a list, read from x or from another value that has it."""
    size = x.dims[axis]
    if is_fixed(size) and g.chance(0.6):
        return g.constant(np.int64([size]))
    holder = g.one_of(x, x, *(v for v in g.pool if size in v.dims))
    axis = holder.dims.index(size) if holder is not x else axis
    return g.one_of(
        lambda: g.Unsqueeze(g.Gather(g.Shape(holder), np.int64(axis)), [0]),
        lambda: g.Slice(g.Shape(holder), [axis], [axis + 1]),
        lambda: g.Shape(holder, start=axis, end=axis + 1),
    )()


def reshape(g, x):
    """Regroups the axes, to a shape that the graph computes."""
    sizes = [size_list(g, x, axis) for axis in range(x.rank)]
    at = g.between(0, x.rank - 1)
    size, is_full = x.dims[at], has_elements(x)
    style = g.one_of("join", "join", "part", "swap", "same")
    if style == "join" and at:
        product = [-1] if is_full and g.chance(0.6) else g.Mul(sizes[at - 1], sizes[at])
        sizes[at - 1 : at + 1] = [product]
    elif style == "part" and is_fixed(size) and size % 2 == 0:
        sizes[at : at + 1] = [[2], [-1] if is_full and g.chance(0.5) else [size // 2]]
    elif style == "swap":
        sizes = g.shuffled(*sizes)
    if is_full and style != "swap" and at > 1 and g.chance(0.4):
        sizes[0] = [0]
    copies = is_full or (style == "same" and g.chance(0.5))
    return g.Reshape(x, g.Concat(*sizes, axis=0), allowzero=int(not copies))


def regroup(g, x):
    ones = [g.axis(axis, x.rank) for axis, size in enumerate(x.dims) if size == 1]
    if ones and g.chance(0.5):
        return g.Squeeze(x, [g.one_of(*ones)])
    if g.chance(0.5):
        return g.Flatten(x, axis=g.between(0, x.rank))
    return g.Unsqueeze(x, [g.between(-x.rank - 1, x.rank)])


def move(g, x):
    moves = transpose, transpose, slice_, gather, split, pad, expand, reshape, reshape, regroup
    for _ in range(g.one_of(1, 1, 2, 3)):
        x = g.one_of(*moves, g.one_of(tile, gather_elements))(g, x) if 0 < x.rank <= 5 else x
    return x


@pattern(5)
def moves(g):
    return move(g, g.operand(SOME_AXIS))


@pattern(forms=("float",))
def moved_weights(g):
    """An embedding table, or other constants that are rearranged once they are dequantized."""
    g.form = "weights"
    dims = (g.channels(17), g.channels(), 3)[: g.one_of(2, 2, 3)]
    table = qdq.weights(g, dims, g.between(0, 1))
    return gather(g, table) if g.chance(0.5) else move(g, table)


@pattern(2)
def concat(g):
    return joined(g, g.operand(SOME_AXIS, is_small))


def joined(g, x):
    axis = g.one_of(min(1, x.rank - 1), g.between(0, x.rank - 1))
    parts = [x]
    for _ in range(g.one_of(0, 1, 1, 1, 2)):
        size = g.one_of(x.dims[axis], g.size(5))
        parts.append(g.partner(x, (*x.dims[:axis], size, *x.dims[axis + 1 :])))
    return g.Concat(*g.shuffled(*parts), axis=g.axis(axis, x.rank))


@pattern(2)
def repeated(g):
    """The same nodes twice. Only the shape of the first may be read."""
    x = g.operand(SOME_AXIS)
    x = combine(g, x) if g.chance(0.3) else x
    op, choices = g.one_of(g.Relu, g.Neg, lambda x: move(g, x)), g.random.getstate()
    shapes = [g.Shape(x)]
    first = op(x)
    shapes.append(g.Shape(first))
    g.random.setstate(choices)
    second = op(x)
    if first.dims == second.dims and g.chance(0.3):
        return g.Add(first, second)
    g.keep(*shapes)
    return second
