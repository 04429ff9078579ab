/* Kernels that treat each element by itself. */
#pragma once

#include "cpu/kernels/templates/epilogue.h"

#define DEFINE_UNARY(name, expression)                                \
    static void name##_row(float *y, const float *from, size_t count) \
    {                                                                 \
        for (size_t i = 0; i < count; i += LANES) {                   \
            floats x = load(from + i, count - i);                     \
            store(y + i, expression, count - i);                      \
        }                                                             \
    }

DEFINE_UNARY(abs, vabs(x))
DEFINE_UNARY(neg, -x)
DEFINE_UNARY(sqrt, vsqrt(x))
DEFINE_UNARY(exp, exp_lanes(x))
DEFINE_UNARY(erf, erf_lanes(x))
DEFINE_UNARY(tanh, tanh_lanes(x))
DEFINE_UNARY(sigmoid, sigmoid_lanes(x))
DEFINE_UNARY(gelu, gelu_lanes(x))

#define DEFINE_BINARY(name, expression)                                                       \
    static void name##_row(float *y, const float *left, size_t left_step, const float *right, \
                           size_t right_step, size_t count)                                   \
    {                                                                                         \
        floats a = splat(*left), b = splat(*right);                                           \
        for (size_t i = 0; i < count; i += LANES) {                                           \
            if (left_step)                                                                    \
                a = load(left + i, count - i);                                                \
            if (right_step)                                                                   \
                b = load(right + i, count - i);                                               \
            store(y + i, expression, count - i);                                              \
        }                                                                                     \
    }

INLINE ints is_nan(floats x)
{
    return (ints)vabs(x) > 0x7F800000;
}

DEFINE_BINARY(add, a + b)
DEFINE_BINARY(sub, a - b)
DEFINE_BINARY(mul, (a * b))
DEFINE_BINARY(div, a / b)
DEFINE_BINARY(min, blend(is_nan(a), a, vmin(a, b)))
DEFINE_BINARY(max, blend(is_nan(a), a, vmax(a, b)))

static void clamp_row(float *y, const float *x, size_t count, float low, float high)
{
    for (size_t i = 0; i < count; i += LANES)
        store(y + i, vmin(splat(high), vmax(splat(low), load(x + i, count - i))), count - i);
}

static void affine_row(float *y, const float *x, const float *scale, size_t scale_step,
                       const float *bias, size_t bias_step, size_t count, float low, float high)
{
    const floats a = splat(*scale), b = splat(*bias);
    EACH_VECTOR(count, {
        floats v = load(x + i, left) * (scale_step ? load(scale + i, left) : a);
        v += bias_step ? load(bias + i, left) : b;
        store(y + i, vmin(splat(high), vmax(splat(low), v)), left);
    });
}

static void quantize_row(uint8_t *y, const float *x, size_t count, float scale, bool multiplies,
                         int zero, int flip)
{
    floats low = splat((float)-zero), high = splat((float)(255 - zero));
    for (size_t i = 0; i < count; i += LANES) {
        floats real = load(x + i, count - i);
        ints q =
            clamp_and_round(multiplies ? real * scale : real / scale, low, high, splat_int(zero));
        store_bytes(y + i, q ^ flip, count - i);
    }
}

static void dequantize_row(float *y, const uint8_t *x, size_t count, float scale, int zero,
                           int flip)
{
    EACH_VECTOR(count,
                store(y + i, to_floats((load_bytes(x + i, left) ^ flip) - zero) * scale, left));
}

static void flip_sign_row(uint8_t *y, const uint8_t *x, size_t count)
{
    size_t i = 0;
    for (; i + sizeof(bytes) <= count; i += sizeof(bytes))
        store_ints(y + i, (ints)((bytes)load_ints(x + i, LANES) ^ 0x80), LANES);
    for (; i < count; i++)
        y[i] = x[i] ^ 0x80;
}

static void qadd_row(uint8_t *y, const uint8_t *a, const uint8_t *b, size_t count,
                     const lnx_qadd *add)
{
    const lnx_qadd kept = *add; /* A copy stays in registers: the stores could alias *add. */
    for (size_t i = 0; i < count; i += LANES)
        store_bytes(
            y + i, add_quantized(&kept, load_bytes(a + i, count - i), load_bytes(b + i, count - i)),
            count - i);
}
