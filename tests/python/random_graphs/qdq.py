"""Scales, zero points, and the QuantizeLinear and DequantizeLinear nodes around a pattern."""

import math
from typing import NamedTuple

import ml_dtypes
import numpy as np

from .value import RUNS, Value, is_fixed

f32, u8, s8 = np.float32, np.uint8, np.int8


class Quantized(NamedTuple):
    data: Value
    scale: Value
    zero: Value | None


def scales(g, dims, near, fed=0.03):
    """Powers of two, unless the graph is off the grid."""
    power = 2.0 ** round(math.log2(near))

    def fill(rng):
        return power * (
            rng.choice([0.5, 1, 2], dims) if g.is_on_grid else rng.uniform(0.6, 2, dims)
        )

    rng = g.generator()
    return (
        g.input([f32(fill(rng)) for _ in range(RUNS)])
        if g.chance(fed)
        else g.constant(f32(fill(rng)))
    )


def integers(g, dims, dtype, fed=0.0, reach=None):
    """Over the type's range, or that far around its middle."""
    limits = ml_dtypes.iinfo(dtype)
    middle = (limits.min + limits.max + 1) // 2
    low, high = (middle - reach, middle + reach) if reach else (limits.min, limits.max)
    low, high = max(low, limits.min), min(high, limits.max)
    rng = g.generator()
    if is_fixed(*dims) and not g.chance(fed) and (reach or g.chance(0.8)):
        return g.constant(np.asarray(rng.integers(low, high + 1, dims)).astype(dtype))
    return g.tensor(
        dims, lambda rng, shape: np.asarray(rng.integers(low, high + 1, shape)).astype(dtype), fed
    )


def zeros(g, dims, dtype, fed=0.03):
    limits = ml_dtypes.iinfo(dtype)
    if g.chance(0.4):
        middle = (limits.min + limits.max + 1) // 2
        return g.constant(np.full(dims, g.one_of(middle, middle, limits.min), dtype))
    return integers(g, dims, dtype, fed if limits.bits > 4 else 0, g.one_of(3, 30, None))


def parameters(g, x, dtype, dims=(), fed=0.03):
    """A scale and a zero point under which some of x may saturate."""
    steps = 2 ** (min(ml_dtypes.iinfo(dtype).bits, 12) - 1)
    return scales(g, dims, min(max(x.largest, 2**-6), 2**30) / steps, fed), zeros(
        g, dims, dtype, fed
    )


def quantize(g, x, dtype, fed=0.03):
    scale, zero = parameters(g, x, dtype, fed=fed)
    return Quantized(g.QuantizeLinear(x, scale, zero), scale, zero)


def round_trip(g, x, may_stay=False):
    """Quantizes and dequantizes an activation. With may_stay, the integers may be the result."""
    dtype = g.one_of(*5 * [u8], *4 * [s8], g.one_of(np.uint16, np.int16))
    dims, attributes = g.one_of(*9 * [()], (1,)), {}
    axis = g.between(0, x.rank - 1) if x.rank > 1 and g.rarely() else None
    if axis is not None and is_fixed(x.dims[axis]) and x.dims[axis]:
        dims, attributes = (x.dims[axis],), {"axis": g.axis(axis, x.rank)}
    scale, zero = g.shared.get(dtype) or parameters(g, x, dtype, dims)
    if dims or not 2**-3 < scale.largest * 128 / max(x.largest, 2**-6) < 8 or g.chance(0.6):
        scale, zero = parameters(g, x, dtype, dims)
    if not dims:
        g.shared[dtype] = scale, zero
    zero = None if dtype == u8 and g.rarely() else zero
    q = g.QuantizeLinear(x, scale, zero, **attributes)
    if may_stay and (q.error or g.chance(0.1)):
        return q
    if g.rarely():
        scale = g.constant(-scale.arrays[0]) if g.chance(0.5) else scales(g, dims, scale.largest)
    return g.DequantizeLinear(q, scale, None if g.rarely() and dtype == s8 else zero, **attributes)


def weight_parts(g, dims, axis, dtype, fed=0.08, reach=None):
    """Bytes, with one scale or one for each index of the axis. Small ones have other kernels."""
    along = (dims[axis],) if axis is not None and is_fixed(dims[axis]) and g.chance(0.5) else ()
    data = integers(g, dims, dtype, fed, reach or g.one_of(3, 63, None))
    return Quantized(data, scales(g, along, 2**-6), zeros(g, along, dtype))


def weights(g, dims, axis):
    """Dequantized, from bytes or from other widths, and perhaps in blocks."""
    if g.rarely():
        axis = g.between(0, len(dims) - 1)
    dtype = g.one_of(*6 * [s8], *3 * [u8], np.int16)
    if (
        len(dims) == 2
        and is_fixed(*dims)
        and min(dims)
        and g.chance(0.1 if g.form == "qdq" else 0.6)
    ):
        return _blocked_weights(g, dims, axis if g.rarely() else 1 - axis % 2)
    data, scale, zero = weight_parts(g, dims, axis if len(dims) > 1 else None, dtype)
    if dtype == np.int16:
        scale = scales(g, scale.dims, 2**-14)
    zero = None if dtype == s8 and g.chance(0.3) else zero
    return g.DequantizeLinear(data, scale, zero, axis=g.axis(axis, len(dims)))


def _blocked_weights(g, dims, axis):
    dtype = g.one_of(ml_dtypes.int4, ml_dtypes.uint4, ml_dtypes.int4, ml_dtypes.uint4, s8, u8)
    block = g.one_of(8, 16, 16, 24, 32, 64, 5)
    blocks = tuple(-(-size // block) if i == axis else size for i, size in enumerate(dims))
    scale = scales(g, blocks, 2 ** (2 - ml_dtypes.iinfo(dtype).bits), fed=0)
    zero = zeros(g, blocks, dtype, fed=0) if g.chance(0.6) else None
    return g.DequantizeLinear(integers(g, dims, dtype), scale, zero, axis=axis, block_size=block)


def sum_bias(g, count, x_scale, w_scale):
    """int32, usually in the steps of a layer with these scales."""
    data = integers(g, (count,), np.int32, reach=3000)
    step = x_scale.arrays[0].ravel()[0] * w_scale.arrays[0].ravel()
    step = step if step.size == count else step[0]
    return g.DequantizeLinear(data, f32(step * g.one_of(1, 1, 1, 2)), axis=0)
