/* Transcendental functions. The polynomials are weighted minimax fits, highest power first. */
#pragma once

#include "kernels/templates/lanes.h"

INLINE floats evaluate(floats x, const float *coefficients, size_t count)
{
    floats y = splat(coefficients[0]);
    UNROLL
    for (size_t i = 1; i < count; i++)
        y = fused(y, x, splat(coefficients[i]));
    return y;
}

#define POLYNOMIAL(x, ...) \
    evaluate(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

INLINE floats magnitude(floats x)
{
    return (floats)((ints)x & INT32_MAX);
}

INLINE floats with_sign_of(floats positive, floats x)
{
    return (floats)((ints)positive | ((ints)x & INT32_MIN));
}

/* 0 for -127. */
INLINE floats power_of_two(ints exponent)
{
    return (floats)(((words)exponent + 127) << 23);
}

/* e^x as a factor near 1, and a power of two. */
INLINE floats split_exp(floats x, ints *exponent)
{
    *exponent = nearest(x * 1.44269504F);
    floats n = to_floats(*exponent);
    floats r = fused(n, splat(2.12194440e-4F), fused(n, splat(-0.693359375F), x));
    return POLYNOMIAL(r, 0.00138146162F, 0.00836871937F, 0.041668389F, 0.166665211F, 0.49999994F, 1,
                      1);
}

/* For x up to 0. Results below the least normal number become 0. */
INLINE floats exp_of_negative(floats x)
{
    ints exponent;
    floats factor = split_exp(most(splat(-88), x), &exponent);
    return factor * power_of_two(exponent);
}

/* Scales in two halves, which reaches both subnormal numbers and infinity. */
INLINE floats exp_lanes(floats x)
{
    ints exponent;
    floats factor = split_exp(least(splat(89), most(splat(-104), x)), &exponent);
    return factor * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

/* 2^x for x from -126 to 0, with a relative error of 1e-7. */
INLINE floats exp2_lanes(floats x)
{
    floats shifted = x + ROUNDER, r = x - (shifted - ROUNDER);
    floats factor =
        POLYNOMIAL(r, 0.00132647459F, 0.00967152044F, 0.0555073395F, 0.240222424F, 0.693147004F, 1);
    return (floats)((words)factor + ((words)shifted << 23));
}

/* The large branch fits log2(erfc). */
INLINE floats erf_lanes(floats x)
{
    floats t = least(magnitude(x), splat(4));
    floats small = x * POLYNOMIAL(x * x, -0.000609029783F, 0.00501195155F, -0.026778901F,
                                  0.112821408F, -0.376125246F, 1.12837911F);
    floats tail =
        exp2_lanes(POLYNOMIAL(t, 0.000254110637F, -0.00413527573F, 0.0311413109F, -0.148196235F,
                              -0.921067059F, -1.62591672F, -0.000496804714F));
    return pick(magnitude(x) > 0.9F, with_sign_of(1 - tail, x), small);
}

/* max(x, 0) - |x| * P(-|x|), with a fit to log2 of the normal distribution P. The absolute error
 * is about 1e-7. */
INLINE floats gelu_lanes(floats x)
{
    floats t = least(magnitude(x), splat(6));
    floats tail = exp2_lanes(POLYNOMIAL(t, 5.18090292e-06F, -2.26828997e-05F, -0.000533818617F,
                                        0.00758342305F, -0.0528561473F, -0.459089577F, -1.15111947F,
                                        -0.999999702F));
    return fused(-t, tail, most(splat(0), x));
}

INLINE void gelu_vectors(floats *x, size_t count)
{
    UNROLL
    for (size_t i = 0; i < count; i++)
        x[i] = gelu_lanes(x[i]);
}

INLINE floats tanh_lanes(floats x)
{
    floats small = x * POLYNOMIAL(x * x, -0.00585209532F, 0.0207535699F, -0.053768687F,
                                  0.133316889F, -0.333332837F, 1);
    floats e = exp_of_negative(magnitude(x) * -2);
    return pick(magnitude(x) > 0.6F, with_sign_of((1 - e) / (1 + e), x), small);
}

INLINE floats sigmoid_lanes(floats x)
{
    floats e = exp_of_negative(-magnitude(x));
    return pick(x >= 0, splat(1), e) / (1 + e);
}
