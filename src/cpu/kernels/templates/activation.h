/* The activations of ir/activation.h, and tables, which are the activations of bytes. */
#pragma once

#include "cpu/kernels/templates/math.h"

INLINE floats ramp_lanes(const lnx_fused_activation *a, floats x)
{
    return vmin(splat(a->high), vmax(splat(0), x * a->alpha + a->beta)) * a->gamma;
}

INLINE floats elu_lanes(const lnx_fused_activation *a, floats x)
{
    return (vmax(splat(0), x) + expm1_lanes(vmin(splat(0), x) * a->beta) * a->alpha) * a->gamma;
}

INLINE floats mish_lanes(floats x)
{
    floats e = exp_lanes(vmin(splat(LNX_MISH_LIMIT), x)), p = e * (e + 2);
    return x * (p / (p + 2));
}

/* The bits are those that the kernels of the formula's separate operations give. */
INLINE floats activate_lanes(lnx_fused_kind kind, const lnx_fused_activation *a, floats x,
                             floats slope)
{
    switch (kind) {
    case LNX_FUSED_IDENTITY:
        break;
    case LNX_FUSED_GELU:
        return gelu_lanes(x);
    case LNX_FUSED_TANH_GELU:
        return x * sigmoid_lanes(x * (x * x * a->beta + a->alpha));
    case LNX_FUSED_SIGMOID:
        return sigmoid_lanes(x);
    case LNX_FUSED_TANH:
        return tanh_lanes(x);
    case LNX_FUSED_SWISH:
        return x * sigmoid_lanes(x * a->alpha);
    case LNX_FUSED_HARD_SIGMOID:
        return ramp_lanes(a, x);
    case LNX_FUSED_HARD_SWISH:
        return x * ramp_lanes(a, x);
    case LNX_FUSED_PRELU:
        return blend(x < 0, x * slope, x);
    case LNX_FUSED_CLAMP:
        return vmin(splat(a->high), vmax(splat(a->beta), x));
    case LNX_FUSED_ELU:
        return elu_lanes(a, x);
    case LNX_FUSED_MISH:
        return mish_lanes(x);
    case LNX_FUSED_SOFTPLUS:
        return softplus_lanes(x);
    }
    return x;
}

/* Unrolling the loop over the kinds compiles the loop within it once for each. */
static void activate_row(float *y, const float *x, size_t count,
                         const lnx_fused_activation *activation, const float *slopes,
                         size_t slope_step)
{
    const lnx_fused_activation a = *activation;
    UNROLL
    for (int32_t kind = 0; kind < LNX_FUSED_COUNT; kind++) {
        for (size_t i = 0; kind == a.kind && i < count; i += LANES) {
            floats slope = slope_step ? load(slopes + i, count - i) : splat(*slopes);
            store(y + i, activate_lanes(kind, &a, load(x + i, count - i), slope), count - i);
        }
    }
}

/* table may not overlap y. */
INLINE void translate_row(uint8_t *y, const uint8_t *x, size_t count, const uint8_t *restrict table)
{
    size_t i = 0;
#ifdef HAS_TRANSLATE_VECTORS
    i = translate_vectors(y, x, count, table);
#endif
#ifdef HAS_TRANSLATE
    for (; i + sizeof(bytes) <= count; i += sizeof(bytes))
        store_ints(y + i, (ints)translate(table, (bytes)load_ints(x + i, LANES)), LANES);
#endif
    for (; i < count; i++)
        y[i] = table[x[i]];
}
