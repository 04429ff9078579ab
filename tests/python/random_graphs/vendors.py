"""Islands in the Ascend and Caffe2 Int8 dialects, which mean what docs/dialects.md says."""

import dataclasses
import math

import numpy as np

from . import basic, layers, qdq
from .builder import CAFFE2, element_type
from .integer import (
    integer_layer,
    integer_pattern,
    integer_sums,
    onnxruntime_saturates,
    qlinear_conv,
)
from .qdq import f32, s8, u8
from .value import is_fixed


def hidden(g, literal, op, *operands, **attributes):
    """A node whose result carries parameters, so that only its own dialect may read it."""
    node = g.emit(op, operands, **attributes)
    return dataclasses.replace(literal, name=node.output[0], op=op)


def exact_operand(g, ranks, suits):
    return g.operand(ranks, lambda v: not v.error and suits(v))


def scale_for(g, x):
    with g.scope():
        return f32(qdq.parameters(g, x, u8, fed=0)[0].numbers[0])


def ascend_quant(g, x):
    scale, offset = f32(1) / scale_for(g, x), s8(g.one_of(0, -128, g.between(-60, 60)))
    with g.scope():
        literal = g.QuantizeLinear(g.Mul(x, scale), f32(1), offset)
    return hidden(g, literal, "AscendQuant", x, scale=float(scale), offset=float(offset)), offset


def _ascend_move(g, q, offset):
    """The offset travels with the bytes, and is what a Pad fills with."""
    if g.chance(0.5):
        attributes = layers.window(g, q, is_pool=True)
        with g.scope():
            literal = g.MaxPool(q, **attributes)
        return hidden(g, literal, "MaxPool", q, **attributes)
    amounts = [g.between(0, 2) if axis > 1 else 0 for axis in 2 * [*range(q.rank)]]
    with g.scope():
        literal = g.Pad(q, amounts, offset)
    return hidden(g, literal, "Pad", q, amounts)


@integer_pattern(3)
def ascend(g):
    if g.has_dead_branch:  # Export would refuse the graph.
        return integer_layer(g)
    op = g.one_of("Conv", "Conv", "MatMul", "Gemm", None)
    kinds = {"Conv": (layers.IMAGES, layers.is_image), "Gemm": ((2,), layers.is_matrix)}
    x = exact_operand(g, *kinds.get(op, ((2, 3), layers.is_matrix)))
    q, offset = ascend_quant(g, x)
    if not op or q.error:
        with g.scope():
            literal = g.DequantizeLinear(q, f32(2**-5), offset)
        return g.instead(literal, "AscendAntiQuant", q, scale=2**-5, offset=float(offset))
    if op == "Conv" and basic.has_elements(x) and g.chance(0.3):
        q = _ascend_move(g, q, offset)
    dims, attributes = (
        layers.filters(g, q) if op == "Conv" else ((x.dims[-1], layers.columns(g, x)), {})
    )
    count, spatial = (dims[0], x.rank - 2) if op == "Conv" else (dims[1], 0)
    w = qdq.integers(g, dims, s8, reach=g.one_of(3, 63, 63 if onnxruntime_saturates() else 128))
    b = qdq.integers(g, (count,), np.int32, reach=3000)
    scales = qdq.scales(g, (g.one_of(1, count),), 2**-12, fed=0).arrays[0]
    relu = g.between(0, 1)
    with g.scope():
        along = [-1] + [1] * spatial
        sums = integer_sums(g, "Conv" if spatial else "MatMul", q, offset, w, None, **attributes)
        sums = g.Add(sums, g.Reshape(g.Cast(b, to=element_type(f32)), along))
        literal = g.Mul(sums, scales.reshape(along))
        literal = g.Relu(literal) if relu else literal
    if op == "MatMul":
        sums = hidden(g, sums, "Add", hidden(g, sums, op, q, w), b)
    else:
        sums = hidden(g, sums, op, q, w, b, **attributes)
    words = scales.view(np.uint32).astype(np.uint64)
    return layers.epilogue(g, g.instead(literal, "AscendDequant", sums, words, relu_flag=relu))


def _int8(g, literal, op, *operands, scale, zero, **attributes):
    """Returns the bytes with their parameters."""
    parameters = {"Y_scale": float(scale), "Y_zero_point": int(zero), "domain": CAFFE2}
    return hidden(g, literal, f"Int8{op}", *operands, **parameters, **attributes), scale, zero


def _requantized(g, make_real, op, *operands, **attributes):
    with g.scope():
        real = make_real()
        real = g.Relu(real) if op in ("AddRelu", "ConvRelu") else real
        scale, zero = scale_for(g, real), u8(g.between(0, 160))
        literal = g.QuantizeLinear(real, scale, zero)
    return _int8(g, literal, op, *operands, scale=scale, zero=zero, **attributes)


def _int8_transpose(g, q, perm):
    with g.scope():
        literal = g.Transpose(q[0], perm=perm)
    return _int8(g, literal, "Transpose", q[0], scale=q[1], zero=q[2], axes=perm)


def _int8_window(attributes):
    renamed = {"kernels" if key == "kernel_shape" else key: v for key, v in attributes.items()}
    return {**renamed, "order": "NHWC"}


def _int8_weights(g, q, w):
    """Fills for these weights and for a bias, then the weights' zero point and the bias itself."""
    w_zero, b = u8(g.between(100, 150)), g.generator().integers(-3000, 3000, len(w))
    fill = {"shape": w.shape, "values": w.tobytes(), "scale": 2**-7, "zero": w_zero}
    weights = _int8(g, q[0], "GivenTensorFill", **fill)[0]
    fill = {"shape": b.shape, "values": b.tolist(), "scale": q[1] * 2**-7, "zero": 0}
    return weights, _int8(g, q[0], "GivenIntTensorFill", **fill)[0], g.constant(w_zero), f32(b)


def _int8_fc(g, q):
    data, scale, zero = q
    dims = g.channels(17), math.prod(data.dims[1:])
    w = g.generator().integers(0, 256, dims).astype(u8)
    weights, bias, w_zero, b = _int8_weights(g, q, w)

    def make_real():
        sums = integer_sums(g, "MatMul", g.Flatten(data), zero, w.T, w_zero)
        return g.Mul(g.Add(sums, b), f32(scale * 2**-7))

    return _requantized(g, make_real, "FC", data, weights, bias)


def _int8_layer(g, q):
    """Takes and gives channels-first bytes, as PyTorch's exporter does."""
    data, scale, zero = q
    dims, attributes = layers.filters(g, data)
    attributes.pop("auto_pad", None)
    if "pads" not in attributes:
        attributes["pads"] = [size // 2 for size in 2 * dims[2:]]
    w = g.generator().integers(0, 256, dims).astype(u8)
    weights, bias, w_zero, b = _int8_weights(g, q, w.transpose(0, 2, 3, 1))

    def make_real():
        sums = integer_sums(g, "Conv", data, zero, w, w_zero, **attributes)
        real = g.Mul(g.Add(sums, b.reshape(-1, 1, 1)), f32(scale * 2**-7))
        return g.Transpose(real, perm=[0, 2, 3, 1])

    image, op = _int8_transpose(g, q, [0, 2, 3, 1])[0], g.one_of("Conv", "ConvRelu")
    y = _requantized(g, make_real, op, image, weights, bias, **_int8_window(attributes))
    return _int8_transpose(g, y, [0, 3, 1, 2])


def _int8_max_pool(g, q):
    attributes = layers.window(g, q[0], is_pool=True)
    if "auto_pad" in attributes:
        return q
    with g.scope():
        literal = g.Transpose(g.MaxPool(q[0], **attributes), perm=[0, 2, 3, 1])
    image = _int8_transpose(g, q, [0, 2, 3, 1])[0]
    y = _int8(g, literal, "MaxPool", image, scale=q[1], zero=q[2], **_int8_window(attributes))
    return _int8_transpose(g, y, [0, 3, 1, 2])


def _int8_relu(g, q):
    with g.scope():
        literal = g.Clip(q[0], q[2])
    return _int8(g, literal, "Relu", q[0], scale=q[1], zero=q[2])


def _int8_leaky_relu(g, q):
    def make_real():
        return g.LeakyRelu(g.DequantizeLinear(*q), alpha=0.25)

    return _requantized(g, make_real, "LeakyRelu", q[0], alpha=0.25)


def _int8_concat(g, q):
    with g.scope():
        literal = g.Concat(q[0], q[0], axis=1)
    return _int8(g, literal, "Concat", q[0], q[0], scale=q[1], zero=q[2], axis=1)


@integer_pattern(2)
def caffe2(g):
    if g.has_dead_branch:
        return qlinear_conv(g)
    x = exact_operand(g, (4,), lambda v: layers.is_image(v) and basic.is_small(v))
    island = [_requantized(g, lambda: x, "Quantize", x)]
    for _ in range(g.between(1, 3)):
        q = island[-1]
        other = g.one_of(*(p for p in island if p[0].dims == q[0].dims))
        if q[0].error or not layers.is_image(q[0]):
            break
        if g.chance(0.3):

            def make_sum(terms=(q, other)):
                return g.Add(*(g.DequantizeLinear(*term) for term in terms))

            island.append(_requantized(g, make_sum, g.one_of("Add", "AddRelu"), q[0], other[0]))
        else:
            other_op = g.one_of(_int8_relu, _int8_leaky_relu, _int8_concat)
            island.append(g.one_of(_int8_layer, _int8_layer, _int8_max_pool, other_op)(g, q))
    last = island[-1][0]
    if not last.error and is_fixed(*last.dims[1:]) and basic.is_small(last) and g.chance(0.4):
        island.append(_int8_fc(g, island[-1]))
    with g.scope():
        literal = g.DequantizeLinear(*island[-1])
    return g.instead(literal, "Int8Dequantize", island[-1][0], domain=CAFFE2)
