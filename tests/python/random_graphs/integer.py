"""QOperator, dynamic and weight-only operators. Each one's meaning is its literal QDQ form."""

import functools

import helpers
import ml_dtypes
import numpy as np

from . import basic, layers, qdq
from .builder import MICROSOFT, element_type, pattern
from .qdq import Quantized, f32, s8, u8

integer_pattern = functools.partial(pattern, forms=("float",))


@functools.cache
def onnxruntime_saturates():
    """Without VNNI it adds pairs of uint8 x int8 products in 16 bits, and wants 7-bit weights."""
    feed = {"x": np.full((8, 16), 255, u8)}
    node = helpers.node("MatMulInteger", ["x", "w"], ["y"])
    model = helpers.make_model([node], feed, ["y"], {"w": np.full((16, 16), 127, s8)})
    return bool((helpers.run_onnxruntime(model, feed)[0] != 16 * 255 * 127).any())


def activation(g, ranks=basic.SOME_AXIS, suits=lambda _: True, dtype=None):
    """Bytes of an earlier step, with parameters of their own, or else a float value quantized."""
    dtypes = (dtype,) if dtype else (u8, s8)
    data = g.find(lambda v: v.dtype in dtypes and v.rank in ranks and not v.error and suits(v))
    if data and data is g.latest:
        return Quantized(data, qdq.scales(g, (), 2**-5), qdq.zeros(g, (), data.dtype))
    x = g.operand(ranks, lambda v: not v.error and suits(v))
    return qdq.quantize(g, x, g.one_of(*dtypes))


def weights(g, x, dims, axis):
    """onnxruntime multiplies int8 inputs by int8 weights only."""
    dtype = s8 if x.dtype == s8 else g.one_of(s8, u8)
    reach = 63 if dtype == s8 and onnxruntime_saturates() else None
    return qdq.weight_parts(g, dims, axis if len(dims) > 1 else None, dtype, reach=reach)


def dequantized(g, *operands):
    return [g.DequantizeLinear(*operand) for operand in operands]


def finish(g, y):
    """Leaves the bytes for the next step, or dequantizes them."""
    if y.error or g.chance(0.6):
        return y
    return g.DequantizeLinear(y, qdq.scales(g, (), 2**-5), qdq.zeros(g, (), y.dtype))


def image_and_filters(g, dtype=None):
    if g.chance(0.1):
        x, dims, attributes = layers.wide_filters(g)
        return qdq.quantize(g, x, dtype or g.one_of(u8, s8)), dims, attributes
    x = activation(g, layers.IMAGES, layers.is_image, dtype)
    return x, *layers.filters(g, x.data)


def integer_sums(g, op, x, x_zero, w, w_zero, **attributes):
    """The sums of products in float32, which are exact where the bound says so."""
    axis = 0 if op == "Conv" else -1
    left = g.DequantizeLinear(x, f32(1), x_zero)
    right = g.DequantizeLinear(w, np.ones(w_zero.dims if w_zero else (), f32), w_zero, axis=axis)
    y = getattr(g, op)(left, right, **attributes)
    if max(np.abs(array).max(initial=0) for array in y.arrays) < 2**24 and not left.error:
        y.error = 0  # The reference evaluator sums in float64, and the operator in int32.
    return y


def as_int32(g, sums):
    return g.Cast(sums, to=element_type(np.int32))


def scaled_sums(g, sums, x_scale, w_scale, spatial=0):
    scale = g.Mul(x_scale, w_scale)
    scale = g.Reshape(scale, [-1] + [1] * spatial) if spatial else scale
    return g.Mul(sums, scale)


@integer_pattern(3)
def qlinear_conv(g):
    x, dims, attributes = image_and_filters(g)
    w = weights(g, x.data, dims, 0)
    if w.zero.rank:  # onnxruntime wants all zero points equal.
        w = w._replace(zero=g.constant(np.full(dims[0], w.zero.arrays[0][0])))
    b = qdq.integers(g, dims[:1], np.int32, fed=0.1, reach=3000) if g.chance(0.6) else None
    with g.scope():
        sums = integer_sums(g, "Conv", x.data, x.zero, w.data, w.zero, **attributes)
        sums = layers.add_per_channel(g, sums, g.Cast(b, to=element_type(f32))) if b else sums
        y = qdq.quantize(g, scaled_sums(g, sums, x.scale, w.scale, len(dims) - 2), x.data.dtype)
    return finish(g, g.instead(y.data, "QLinearConv", *x, *w, *y[1:], b, **attributes))


@integer_pattern(2)
def qlinear_matmul(g):
    x = activation(g, (1, 2, 2, 3, 4), layers.is_matrix)
    dims = layers.matrices(g, x.data)
    w = weights(g, x.data, dims, 1 if len(dims) == 2 else None)
    with g.scope():
        sums = integer_sums(g, "MatMul", x.data, x.zero, w.data, w.zero)
        y = qdq.quantize(g, scaled_sums(g, sums, x.scale, w.scale), x.data.dtype)
    return finish(g, g.instead(y.data, "QLinearMatMul", *x, *w, *y[1:]))


@integer_pattern()
def qgemm(g):
    x = activation(g, (2,), layers.is_matrix)
    across, dims = g.between(0, 1), (x.data.dims[1], layers.columns(g, x.data))
    w = weights(g, x.data, dims[::-1] if across else dims, 1 - across)
    b = qdq.integers(g, dims[1:], np.int32, reach=3000)
    with g.scope():
        matrix = g.Transpose(w.data) if across else w.data
        sums = integer_sums(g, "MatMul", x.data, x.zero, matrix, w.zero)
        real = scaled_sums(g, g.Add(sums, g.Cast(b, to=element_type(f32))), x.scale, w.scale)
        y, *result = qdq.quantize(g, real, x.data.dtype) if g.chance(0.6) else (real,)
    return g.instead(y, "QGemm", *x, *w, b, *result, transB=across, domain=MICROSOFT)


@integer_pattern(2)
def qlinear_binary(g):
    op, a = g.one_of("Add", "Add", "Mul"), activation(g)
    twins = [v for v in g.pool if (v.dims, v.dtype, v.error) == (a.data.dims, a.data.dtype, 0)]
    data = qdq.integers(g, g.broadcastable(a.data.dims), a.data.dtype, fed=0.5)
    data = g.one_of(data, g.one_of(data, *twins))
    a, b = g.shuffled(a, Quantized(data, qdq.scales(g, (), 2**-5), qdq.zeros(g, (), data.dtype)))
    with g.scope():
        real = getattr(g, op)(*dequantized(g, a, b))
        y = qdq.quantize(g, real, data.dtype)
    if (y.zero.numbers % 2).any():  # onnxruntime adds it before rounding, which moves ties.
        y.data.error = max(y.data.error, 1)
    return finish(g, g.instead(y.data, f"QLinear{op}", *a, *b, *y[1:], domain=MICROSOFT))


@integer_pattern()
def qlinear_concat(g):
    x = activation(g, suits=basic.is_small)
    data = qdq.integers(g, x.data.dims, x.data.dtype, fed=0.5)
    parts = g.shuffled(x, g.one_of(x, x._replace(data=data), x._replace(zero=x.zero, data=data)))
    axis = g.between(-data.rank, data.rank - 1)
    with g.scope():
        real = g.Concat(*dequantized(g, *parts), axis=axis)
        result = x[1:] if g.chance(0.3) else qdq.parameters(g, real, data.dtype)
        y = g.QuantizeLinear(real, *result)
    operands = [value for part in parts for value in part]
    return finish(g, g.instead(y, "QLinearConcat", *result, *operands, axis=axis, domain=MICROSOFT))


@integer_pattern()
def qlinear_where(g):
    x = activation(g, suits=basic.has_elements)
    data = qdq.integers(g, x.data.dims, x.data.dtype, fed=0.5)
    a, b = g.shuffled(x, Quantized(data, qdq.scales(g, (), 2**-5), qdq.zeros(g, (), data.dtype)))
    condition = g.booleans(data.dims)
    with g.scope() as literal:
        y = qdq.quantize(g, g.Where(condition, *dequantized(g, a, b)), data.dtype)
    if len({bool(p.initializer) for q in (a, b, y) for p in q[1:]}) > 1:
        g.nodes += literal  # onnxruntime crashes if only some parameters are constant.
        return finish(g, g.offer(y.data))
    return finish(g, g.instead(y.data, "QLinearWhere", condition, *a, *b, *y[1:], domain=MICROSOFT))


@integer_pattern(2)
def qlinear_unary(g):
    op = g.one_of("Sigmoid", "LeakyRelu", "AveragePool", "GlobalAveragePool")
    x = activation(g, layers.IMAGES, layers.is_image) if "Pool" in op else activation(g)
    attributes = {"alpha": 0.25} if op == "LeakyRelu" else {}
    if op == "AveragePool":
        attributes = {
            **layers.window(g, x.data, is_pool=True),
            "count_include_pad": g.between(0, 1),
        }
    with g.scope():
        y = qdq.quantize(g, getattr(g, op)(*dequantized(g, x), **attributes), x.data.dtype)
    return finish(g, g.instead(y.data, f"QLinear{op}", *x, *y[1:], domain=MICROSOFT, **attributes))


@integer_pattern(2)
def on_bytes(g):
    """Operators that work on the integers themselves."""
    x = activation(g).data
    if x.rank > 2 and layers.is_image(x) and g.chance(0.4):
        return finish(g, g.MaxPool(x, **layers.window(g, x, is_pool=True)))
    if g.chance(0.3):
        return finish(g, g.Clip(x, x.dtype.type(g.one_of(0, 20)), x.dtype.type(100)))
    if g.chance(0.2):
        return finish(g, g.Concat(*g.shuffled(x, qdq.integers(g, x.dims, x.dtype, 0.5)), axis=0))
    return finish(g, basic.move(g, x))


@integer_pattern()
def multiplied(g):
    """A product, and then a quantize by 1."""
    x = g.operand()
    product = g.Mul(*g.shuffled(x, g.number(g.one_of(8, 32, -16, 0, 12.5, 3.7), x)))
    zero = qdq.zeros(g, (), g.one_of(u8, s8, np.int16, np.uint16))
    return g.QuantizeLinear(product, f32(2 if g.rarely() else 1), zero)


@integer_pattern()
def other_round_trip(g):
    """Through 4 bits, through float8, or with com.microsoft's own Q and DQ."""
    x = g.operand(suits=lambda v: not v.error and basic.has_elements(v))
    if g.chance(0.3):
        dtype = g.one_of(ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)
        parameters = f32(g.one_of(0.25, 1, 4)), np.zeros((), dtype)
        return g.DequantizeLinear(g.QuantizeLinear(x, *parameters), *parameters)
    dtype = g.one_of(ml_dtypes.int4, ml_dtypes.uint4, u8, s8)
    parameters = qdq.parameters(g, x, dtype, fed=0)
    domain = MICROSOFT if dtype in (u8, s8) else None
    q = g.QuantizeLinear(x, *parameters, domain=domain)
    return g.DequantizeLinear(q, *parameters, domain=domain)


def _dynamic_operand(g, ranks, suits):
    x = g.operand(ranks, lambda v: not v.error and suits(v) and basic.has_elements(v))
    return x, lambda: Quantized(*g.DynamicQuantizeLinear(x, outputs=3))


@integer_pattern(3)
def integer_layer(g):
    """MatMulInteger or ConvInteger, as dynamic quantization writes them or with fixed scales."""
    op = g.one_of("Conv", "MatMul")
    ranks, suits = (layers.IMAGES, layers.is_image) if op == "Conv" else ((2, 3), layers.is_matrix)
    x = _dynamic_operand(g, ranks, suits)[1]() if g.chance(0.6) else activation(g, ranks, suits)
    dims, attributes = (
        layers.filters(g, x.data) if op == "Conv" else (layers.matrices(g, x.data), {})
    )
    w = weights(g, x.data, dims, 1 if op == "MatMul" and len(dims) == 2 else None)
    x_zero, w_zero = (None if g.rarely() else zero for zero in (x.zero, w.zero))
    with g.scope():
        literal = as_int32(g, integer_sums(g, op, x.data, x_zero, w.data, w_zero, **attributes))
    y = g.instead(literal, f"{op}Integer", x.data, w.data, x_zero, w_zero, **attributes)
    if g.chance(0.4):
        y = g.Add(*g.shuffled(y, qdq.integers(g, g.broadcastable(y.dims), np.int32, 0.1, 3000)))
    if g.chance(0.15):
        return g.one_of(y, g.Clip(y, np.int32(0), np.int32(5000)))
    if g.chance(0.2):
        return layers.epilogue(g, g.DequantizeLinear(y, qdq.scales(g, (), 2**-11)))
    return layers.epilogue(g, scaled_sums(g, g.Cast(y, to=element_type(f32)), x.scale, w.scale))


@integer_pattern()
def dynamic_matmul(g):
    real, quantize = _dynamic_operand(g, (2, 3), layers.is_matrix)
    dims = real.dims[-1], layers.columns(g, real)
    b = g.reals(dims[1:]) if g.chance(0.5) else None
    fed = quantize() if g.chance(0.3) else None
    with g.scope():
        x = fed or quantize()
        w = weights(g, x.data, dims, 1)
        sums = integer_sums(g, "MatMul", x.data, x.zero, w.data, w.zero)
        literal = scaled_sums(g, sums, x.scale, w.scale)
        literal = g.Add(literal, b) if b else literal
    if fed:
        op, operands = "MatMulIntegerToFloat", (x.data, w.data, x.scale, w.scale, x.zero, w.zero)
    else:
        op, operands = "DynamicQuantizeMatMul", (real, *w)
    return layers.epilogue(g, g.instead(literal, op, *operands, b, domain=MICROSOFT))


def _packed(numbers, bits):
    """Along the last axis, lowest bits first, with zeros to fill the last byte."""
    each = 8 // bits
    padding = [(0, 0)] * (numbers.ndim - 1) + [(0, -numbers.shape[-1] % each)]
    groups = np.pad(numbers, padding).reshape(*numbers.shape[:-1], -1, each)
    return (groups << np.arange(0, 8, bits)).sum(-1).astype(u8)


@integer_pattern(2)
def matmul_nbits(g):
    x = g.operand((2, 2, 3), layers.is_matrix, lambda: (g.size(8), g.one_of(16, 40, 64, 96, 200)))
    depth, count = x.dims[-1], layers.columns(g, x)
    bits, block, rng = g.one_of(2, 4, 4, 4, 8), g.one_of(16, 32, 64, 128), g.generator()
    blocks = -(-depth // block)
    numbers = rng.integers(0, 2**bits, (count, blocks, block))
    zeros = rng.integers(0, 2**bits, (count, blocks)) if g.chance(0.5) else None
    scales = qdq.scales(g, (count, blocks), 2 ** (2 - bits), fed=0)
    b = g.reals((count,), fed=0) if g.chance(0.3) else None  # onnxruntime wants its size fixed.
    with g.scope():
        points = np.full((count, blocks), 2 ** (bits - 1)) if zeros is None else zeros
        stored = numbers.reshape(count, -1).astype(u8)
        w = g.DequantizeLinear(stored, scales, points.astype(u8), axis=1, block_size=block)
        literal = g.MatMul(x, g.Transpose(g.Slice(w, [0], [depth], [1])))
        literal = g.Add(literal, b) if b else literal
    operands = x, _packed(numbers, bits), scales, None if zeros is None else _packed(zeros, bits)
    attributes = {"K": depth, "N": count, "bits": bits, "block_size": block, "domain": MICROSOFT}
    return layers.epilogue(g, g.instead(literal, "MatMulNBits", *operands, None, b, **attributes))


@integer_pattern()
def gather_blocks(g):
    """An embedding table of 4 bits."""
    dtype, block = g.one_of(ml_dtypes.int4, ml_dtypes.uint4), g.one_of(16, 32)
    rows, width = g.channels(17), g.one_of(16, 32, 40, 64)
    blocks = rows, -(-width // block)
    table, scales = qdq.integers(g, (rows, width), dtype), qdq.scales(g, blocks, 0.25, fed=0)
    zeros = qdq.zeros(g, blocks, dtype, fed=0)
    dims = (g.size(3, False), g.size(9, False))[: g.between(1, 2)]
    indices = g.tensor(dims, lambda rng, shape: rng.integers(0, rows, shape), fed=1)
    with g.scope():
        real = g.DequantizeLinear(table, scales, zeros, axis=1, block_size=block)
        literal = g.Gather(real, indices)
    operands = table, indices, scales, zeros
    return g.instead(literal, "GatherBlockQuantized", *operands, block_size=block, domain=MICROSOFT)
