"""Convolutions, matrix products and pools, with what their epilogues may take in."""

import math

import numpy as np

from . import activations, basic, qdq, transformer
from .builder import element_type, pattern
from .value import is_fixed, most_elements, per_run

IMAGES = (3, 4, 4, 4, 4, 4, 5)
MOST_PRODUCTS = 400_000  # In one layer, which keeps the reference evaluator quick.


def is_image(x):
    return is_fixed(x.dims[1]) and 0 < x.dims[1] < 140 and all(min(per_run(s)) for s in x.dims[2:])


def is_matrix(x):
    return is_fixed(x.dims[-1]) and 0 < x.dims[-1] < 300


def window(g, x, is_pool=False):
    """Attributes of a window that fits x. A pool's never lies wholly in the padding."""
    pixels = [min(per_run(size)) for size in x.dims[2:]]
    usual = g.one_of(1, 2, 3, 3, 3, 5 if x.rank < 5 and not is_pool else 2)
    is_plain = g.chance(0.5)
    kernel, strides, dilations, before, after = [], [], [], [], []
    for size in pixels:
        taps = usual if is_plain else g.between(1, 3)
        dilation = 1 if is_plain or is_pool else g.one_of(1, 1, 2, 3)
        most = taps - 1 if is_pool else 3
        pads = [taps // 2] * 2 if is_plain else [g.between(0, most), g.between(0, most)]
        if (taps - 1) * dilation >= size + sum(pads):
            taps, dilation, pads = size, 1, [0, 0]
        kernel.append(taps)
        strides.append(g.one_of(1, 1, 1, 2) if is_plain else g.between(1, 3))
        dilations.append(dilation)
        before.append(pads[0])
        after.append(pads[1])
    attributes = {"kernel_shape": kernel, "strides": strides}
    if max(dilations) > 1:
        return {**attributes, "pads": before + after, "dilations": dilations}
    if g.chance(0.1) and all(k >= s for k, s in zip(kernel, strides, strict=True)):
        return {**attributes, "auto_pad": g.one_of("SAME_UPPER", "SAME_LOWER")}
    return {**attributes, "pads": before + after}


def filters(g, x):
    """The dimensions of a convolution's weights, and its attributes."""
    channels, attributes = x.dims[1], window(g, x)
    divisors = [n for n in range(1, channels + 1) if channels % n == 0]
    group = g.one_of(1, 1, 1, channels, channels, g.one_of(*divisors))
    each = channels // group
    affordable = MOST_PRODUCTS // max(
        most_elements(x.dims) * math.prod(attributes["kernel_shape"]), 1
    )
    count = g.one_of(each, g.channels(max(min(affordable, 140 // group), 1)))
    count = 1 if group == channels > 1 and g.chance(0.8) else min(count, max(affordable, 1))
    return (count * group, each, *attributes["kernel_shape"]), {**attributes, "group": group}


def wide_filters(g):
    """An image, weights' dimensions and attributes that suit Winograd's method."""
    channels, count = g.one_of((16, 16), (17, 20), (24, 33), (64, 64), (64, 67))
    most = 5 if channels == 64 else 9
    pixels = [(3, g.between(3, most), g.between(3, most)), (g.between(3, most), 3, most)]
    if channels == 16 and g.chance(0.5):
        pixels = [g.between(11, 13), g.between(11, 13)]
    x = g.fresh((g.one_of(1, 1, 2) if channels < 64 else 1, channels, *g.shuffled(*pixels)))
    pads = g.one_of([1] * 4, [g.between(0, 2) for _ in range(4)])
    return x, (count, channels, 3, 3), {"pads": pads, "kernel_shape": [3, 3]}


def columns(g, x):
    return g.channels(max(MOST_PRODUCTS // max(most_elements(x.dims), 1), 1))


def matrices(g, x):
    """The dimensions of a second operand for x: a matrix, a vector, or a batch that broadcasts."""
    if g.rarely():
        return (x.dims[-1],)
    if g.chance(0.75):
        return x.dims[-1], columns(g, x)
    batch = g.broadcastable(x.dims[:-2]) if most_elements(x.dims) < 1000 else x.dims[:-2]
    return *batch, x.dims[-1], g.one_of(g.channels(17), g.size(9))


def bias(g, x, w, count):
    if x.op == w.op == "DequantizeLinear" and is_fixed(count) and count and g.chance(0.8):
        return qdq.sum_bias(g, count, x.operands[1], w.operands[1])
    return g.reals((count,), x.dtype)


def add_per_channel(g, y, vector):
    return g.Add(y, g.Reshape(vector, [-1] + [1] * (y.rank - 2)))


def batch_norm(g, y):
    if y.rank < 2 or not is_fixed(y.dims[1]) or not y.dims[1]:
        return y
    scale, shift, mean = (g.reals((y.dims[1],), y.dtype, fed=0.03) for _ in range(3))
    variance = g.constant(g.generator().choice([0.5, 1, 3], y.dims[1]).astype(y.dtype))
    with g.scope():
        gain = g.Div(scale, g.Sqrt(g.Add(variance, y.dtype.type(2**-10))))
        scaled = g.Mul(
            add_per_channel(g, y, g.Neg(mean)), g.Reshape(gain, [-1] + [1] * (y.rank - 2))
        )
        literal = add_per_channel(g, scaled, shift)
    return g.instead(literal, "BatchNormalization", y, scale, shift, mean, variance, epsilon=2**-10)


def residual(g, y):
    if g.form == "qdq" and y.dtype == np.float32 and not y.error:
        y = qdq.round_trip(g, y)
    return getattr(g, "Sub" if g.rarely() else "Add")(*g.shuffled(y, g.partner(y, y.dims)))


def epilogue(g, y):
    parts = basic.combine, basic.combine, basic.clamp, basic.clamp, residual, residual
    parts += (activations.activation_of,)
    for _ in range(g.one_of(0, 1, 1, 2, 3, 4)):
        if y in g.pool:
            y = g.one_of(*parts, g.one_of(batch_norm, transformer.gelu_of))(g, y)
    return y


def convolve(g, x, dims, attributes, op="Conv"):
    w = g.weights(dims, int(op == "ConvTranspose"), x.dtype)
    if g.chance(0.4):
        return epilogue(g, getattr(g, op)(x, w, **attributes))
    b = bias(g, x, w, dims[op == "ConvTranspose"])
    with g.scope():
        literal = add_per_channel(g, getattr(g, op)(x, w, **attributes), b)
    return epilogue(g, g.instead(literal, op, x, w, b, **attributes))


@pattern(6)
def conv(g):
    x = g.operand(IMAGES, is_image)
    return convolve(g, x, *filters(g, x))


@pattern(2)
def padded_conv(g):
    x = g.operand(IMAGES, lambda v: is_image(v) and basic.has_elements(v))
    amounts = [g.between(0, 2) if axis > 1 else 0 for axis in 2 * [*range(x.rank)]]
    value, mode = g.one_of(None, x.dtype.type(0)), "constant"
    miss = g.one_of(None, None, "value", "mode", "axis", "cut")
    if miss == "value":
        value = x.dtype.type(1)
    elif miss == "mode":
        mode = "edge"
    elif miss == "axis":
        amounts[g.between(0, 1)] = 1
    elif miss == "cut" and min(per_run(x.dims[2])) > 1:
        amounts[2] = -1
    x = g.Pad(x, amounts, value, mode=mode)
    return convolve(g, x, *filters(g, x))


@pattern(4)
def after_conv(g):
    """Operators with axes, each of which a transpose may pass through."""
    x = g.operand(IMAGES, lambda v: is_image(v) and basic.has_elements(v) and basic.is_small(v))
    dims, attributes = filters(g, x)
    y = g.Conv(x, g.weights(dims, 0, x.dtype), **attributes)
    ops = basic.softmax_of, basic.reduced, basic.slice_, basic.split, basic.pad, basic.joined
    results = [op(g, y) for op in g.shuffled(*ops)[:3]]
    g.keep(*results)
    return results[0]


@pattern(3)
def short_epilogues(g):
    """Two parts in any order, on each of several small products."""
    x = g.operand((2,), lambda v: is_matrix(v) and basic.is_small(v))

    def scaled(g, y):
        factor = g.number(g.one_of(2, -2, -0.5), y)
        return g.Div(y, factor) if g.chance(0.3) else transformer.times(g, y, factor)

    def shifted(g, y):
        return g.one_of(g.Add, g.Sub)(*g.shuffled(y, g.reals(y.dims[-1:], y.dtype)))

    for _ in range(3):
        y = g.MatMul(x, g.weights((x.dims[-1], g.channels(17)), 1, x.dtype))
        for part in g.shuffled(scaled, shifted, basic.clamp, g.one_of(residual, basic.clamp))[:2]:
            y = part(g, y)
        g.keep(y)
    return y


@pattern(2, forms=("float",))
def cells(g):
    """Whole numbers go through a layer and some arithmetic to a jump, which sees every rounding."""
    width, depth = g.one_of(3, 7, 41, 49, 107), g.between(1, 4)
    x = g.tensor((g.size(9), depth), lambda rng, s: np.float32(rng.integers(0, 9, s)), fed=1)
    y = g.MatMul(x, np.float32(width * g.generator().integers(0, 3, (depth, g.channels(17)))))
    steps = [("Div", width), ("Mul", 1 / width), ("Add", width), ("Sub", 0.1), ("Mul", 10)]
    with g.scope() as nodes:
        for op, number in g.shuffled(*steps)[: g.between(1, 3)]:
            y = getattr(g, op)(y, g.number(number, y))
            y = g.one_of(basic.clamp, basic.transpose)(g, y) if g.chance(0.2) else y
    g.nodes += nodes
    y.error = 0.0
    return g.one_of(g.Floor, g.Round, lambda y: g.Cast(y, to=element_type(np.int32)))(y)


@pattern()
def wide_conv(g):
    x, dims, attributes = wide_filters(g)
    return convolve(g, g.in_form(x), dims, attributes)


@pattern()
def conv_transpose(g):
    x = g.operand((3, 4), lambda v: is_image(v) and most_elements(v.dims) < 1000)
    kernel = [g.between(2, 3) for _ in x.dims[2:]]
    attributes = {"strides": [g.between(1, 2) for _ in kernel]}
    attributes["pads"] = [g.between(0, 1) for _ in kernel] + [0] * len(kernel)
    return convolve(g, x, (x.dims[1], g.channels(9), *kernel), attributes, "ConvTranspose")


@pattern(6)
def matmul(g):
    x = g.operand((1, 2, 2, 2, 3, 3, 4), lambda v: is_matrix(v) or basic.is_small(v))
    if not is_matrix(x) or g.chance(0.1):
        rows = g.partner(x, (*x.dims[:-2], g.one_of(g.size(9), g.channels(17)), x.dims[-1]))
        w = g.Transpose(rows, perm=[*range(rows.rank - 2), rows.rank - 1, rows.rank - 2])
        return epilogue(g, g.MatMul(x, w))
    dims = matrices(g, x)
    if len(dims) == 2 and g.chance(0.2):
        w = g.Transpose(g.weights(dims[::-1], 0, x.dtype))
    else:
        w = g.weights(dims, len(dims) - 1, x.dtype)
    y = g.MatMul(x, w)
    if y.rank and g.chance(0.5):
        y = g.Add(*g.shuffled(y, bias(g, x, w, y.dims[-1])))
    return epilogue(g, y)


@pattern(2)
def gemm(g):
    """Between the reshapes that exporters put around it."""
    source = g.operand((2, 3, 3, 4), is_matrix)
    depth, count = source.dims[-1], columns(g, source)
    x = g.Reshape(source, [-1, depth]) if source.rank > 2 else source
    across, alpha = g.between(0, 1), g.one_of(1.0, 1.0, 1.0, -0.5)
    w = g.weights((count, depth) if across else (depth, count), 1 - across, x.dtype)
    b = bias(g, x, w, count)
    with g.scope():
        product = g.MatMul(x, g.Transpose(w) if across else w)
        literal = g.Add(g.Mul(product, x.dtype.type(alpha)), b)
    y = g.instead(literal, "Gemm", x, w, b, transB=across, alpha=alpha)
    if source.rank > 2:
        y = epilogue(g, y) if g.chance(0.2) else y
        sizes = [basic.size_list(g, source, axis) for axis in range(source.rank - 1)]
        sizes = g.shuffled(*sizes) if g.rarely() else sizes
        if y.dims == literal.dims:
            shape = g.Concat(*sizes, [count], axis=0)
            y = g.Reshape(y, shape, allowzero=int(not basic.has_elements(y)))
    return epilogue(g, y)


@pattern(3)
def pool(g):
    x = g.operand(IMAGES, is_image)
    op = g.one_of("MaxPool", "MaxPool", "AveragePool", "GlobalAveragePool", "GlobalMaxPool")
    if op.startswith("Global"):
        return getattr(g, op)(x)
    attributes = window(g, x, is_pool=True)
    if op == "AveragePool":
        attributes["count_include_pad"] = g.between(0, 1)
    return getattr(g, op)(x, ceil_mode=int("pads" in attributes and g.chance(0.2)), **attributes)


@pattern()
def resize(g):
    x = g.operand((4,), lambda v: basic.has_elements(v) and basic.is_small(v))
    scales = np.float32([1, 1, g.one_of(1, 2), 2])
    if g.chance(0.4):
        return g.Resize(x, None, scales, mode="linear")
    attributes = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    if g.chance(0.4):
        attributes["axes"] = g.shuffled(2, 3)
        scales = scales[attributes["axes"]]
    y = g.Resize(x, None, scales, **attributes)
    y.error = x.error  # It only copies.
    return y


@pattern()
def depth_to_space(g):
    x = g.operand((4,), lambda v: is_image(v) and v.dims[1] % 4 == 0 and basic.has_elements(v))
    y = g.DepthToSpace(x, blocksize=2, mode=g.one_of("DCR", "CRD"))
    return g.SpaceToDepth(y, blocksize=2) if g.chance(0.3) else y


@pattern()
def shuffle(g):
    x = g.operand((4,), lambda v: is_image(v) and v.dims[1] % 2 == 0 and basic.has_elements(v))
    if x.op != "Conv" and g.chance(0.7):
        x = g.Conv(x, g.weights((x.dims[1], 1, 1, 1), 0, x.dtype), group=x.dims[1])
    batch, _, *pixels = (basic.size_list(g, x, axis) for axis in range(4))
    pixels = pixels[::-1] if g.rarely() else pixels
    parts = g.Reshape(x, g.Concat(batch, *g.shuffled([2], [x.dims[1] // 2]), *pixels, axis=0))
    parts = g.Transpose(parts, perm=[0, 1, 3, 2, 4] if g.rarely() else [0, 2, 1, 3, 4])
    return g.Reshape(parts, g.Concat(batch, [x.dims[1]], *pixels, axis=0))
