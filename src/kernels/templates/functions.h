/* Rounding, logarithms and circular functions. The polynomials are Taylor series. */
#pragma once

#include "kernels/templates/elementwise.h"

INLINE floats round_lanes(floats x)
{
    return pick(magnitude(x) < 0x1p23F, with_sign_of(magnitude(x) + 0x1p23F - 0x1p23F, x), x);
}

INLINE floats floor_lanes(floats x)
{
    floats near = round_lanes(x);
    return pick(near > x, near - 1, near);
}

/* log(1 + x) is 2 atanh(x / (2 + x)). For x from -0.5 to 1. */
INLINE floats log1p_lanes(floats x)
{
    floats s = x / (2 + x);
    return s * POLYNOMIAL(s * s, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3, 2);
}

INLINE floats log_lanes(floats x)
{
    enum { ROOT_OF_HALF = 0x3F3504F3 };
    ints is_tiny = x < 0x1p-100F;
    words bits = (words)pick(is_tiny, x * 0x1p32F, x) - ROOT_OF_HALF;
    floats exponent = to_floats(((ints)bits >> 23) - (is_tiny & 32));
    floats factor = (floats)((bits & 0x7FFFFF) + ROOT_OF_HALF);
    floats y = fused(exponent, splat((float)M_LN2), log1p_lanes(factor - 1));
    return pick(x > 0, pick(x < INFINITY, y, x), pick(x == 0, splat(-INFINITY), splat(NAN)));
}

/* The sine of x and some quarter turns. The angle is reduced in double, with the bits of pi / 2 in
 * two parts, which is exact enough up to SINE_LIMIT. */
#define SINE_LIMIT 1e6F
INLINE floats sine_lanes(floats x, int quarters)
{
    typedef double doubles __attribute__((vector_size(8 * LANES)));
    ints turns = nearest(x * (float)M_2_PI);
    doubles wide = __builtin_convertvector(turns, doubles);
    wide =
        __builtin_convertvector(x, doubles) - wide * 0x1.921FB544p0 - wide * 0x1.0B4611A626331p-34;
    floats r = __builtin_convertvector(wide, floats);
    floats sine = r * POLYNOMIAL(r * r, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1);
    floats cosine =
        POLYNOMIAL(r * r, -1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1);
    words quadrant = (words)turns + quarters;
    return (floats)((words)pick((quadrant & 1) != 0, cosine, sine) ^ (quadrant & 2) << 30);
}

static void sine_row(float *y, const float *from, size_t count, int quarters)
{
    for (size_t i = 0; i < count; i += LANES) {
        floats x = load(from + i, count - i);
        if (sum_lanes(magnitude(x)) < SINE_LIMIT)
            store(y + i, sine_lanes(x, quarters), count - i);
        else
            for (size_t j = i; j < lnx_min(i + LANES, count); j++)
                y[j] = quarters ? cosf(from[j]) : sinf(from[j]);
    }
}

static void sin_row(float *y, const float *x, size_t count)
{
    sine_row(y, x, count, 0);
}

static void cos_row(float *y, const float *x, size_t count)
{
    sine_row(y, x, count, 1);
}

DEFINE_UNARY(round, round_lanes(x))
DEFINE_UNARY(floor, floor_lanes(x))
DEFINE_UNARY(ceil, -floor_lanes(-x))
DEFINE_UNARY(log, log_lanes(x))
DEFINE_UNARY(softplus, most(splat(0), x) + log1p_lanes(exp_of_negative(-magnitude(x))))
