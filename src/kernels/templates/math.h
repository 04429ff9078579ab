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

/* GELU is max(x, 0) - |x| * P(-|x|), for the normal distribution P. Both forms have an absolute
 * error of at most 2e-7. */
#ifdef HAS_LOOK_UP
/* P in 16 pieces, each a polynomial around a whole value of 2.875 |x|. */
INLINE floats gelu_lanes(floats x)
{
    static const floats pieces[] = {
        {-6.295257e-5F, -2.277611e-4F, -3.325255e-4F, -2.793666e-4F, -1.3600207e-4F, 1.9946121e-6F,
         7.7311386e-5F, 8.9057474e-5F, 6.673519e-5F, 3.861313e-5F, 1.8253511e-5F, 7.23895e-6F,
         2.444306e-6F, 7.0926666e-7F, 1.7797082e-7F, 3.8788386e-8F},
        {2.825409e-3F, 2.30372e-3F, 1.132249e-3F, -1.370872e-4F, -9.848876e-4F, -1.2415558e-3F,
         -1.0612166e-3F, -7.123049e-4F, -3.947627e-4F, -1.8496215e-4F, -7.42406e-5F, -2.5737985e-5F,
         -7.749308e-6F, -2.0341568e-6F, -4.6684264e-7F, -9.387594e-8F},
        {-4.8829575e-6F, 7.901101e-3F, 1.3179771e-2F, 1.4609565e-2F, 1.2755005e-2F, 9.250297e-3F,
         5.7063727e-3F, 3.0324014e-3F, 1.3986637e-3F, 5.6266994e-4F, 1.9808445e-4F, 6.1169e-5F,
         1.6597969e-5F, 3.9627457e-6F, 8.332998e-7F, 1.5446244e-7F},
        {-1.3876222e-1F, -1.3061671e-1F, -1.08940005e-1F, -8.050716e-2F, -5.271561e-2F,
         -3.0584427e-2F, -1.5722303e-2F, -7.161181e-3F, -2.8900374e-3F, -1.0334031e-3F,
         -3.274013e-4F, -9.190344e-5F, -2.2857032e-5F, -5.0366302e-6F, -9.833035e-7F,
         -1.7008144e-7F},
        {5.e-1F, 3.639854e-1F, 2.4332334e-1F, 1.4836343e-1F, 8.206659e-2F, 4.1005913e-2F,
         1.8446032e-2F, 7.4503687e-3F, 2.696189e-3F, 8.7273837e-4F, 2.5233912e-4F, 6.509813e-5F,
         1.4970606e-5F, 3.0666852e-6F, 5.592224e-7F, 9.073103e-8F}};
    floats t = least(magnitude(x), splat(5.39F)), piece = fused(t, splat(2.875F), splat(ROUNDER));
    floats offset = fused(t, splat(2.875F), ROUNDER - piece),
           tail = look_up(pieces[0], (ints)piece);
    for (size_t i = 1; i < LNX_COUNT_OF(pieces); i++)
        tail = fused(tail, offset, look_up(pieces[i], (ints)piece));
    return fused(-t, pick(t < 5.39F, tail, splat(0)), most(splat(0), x));
}
#else
/* A fit to log2 of P. */
INLINE floats gelu_lanes(floats x)
{
    floats t = least(magnitude(x), splat(6));
    floats tail = exp2_lanes(POLYNOMIAL(t, 5.18090292e-06F, -2.26828997e-05F, -0.000533818617F,
                                        0.00758342305F, -0.0528561473F, -0.459089577F, -1.15111947F,
                                        -0.999999702F));
    return fused(-t, tail, most(splat(0), x));
}
#endif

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
