/* exp and the activations. The polynomials are weighted minimax fits or Taylor series, highest
 * power first.
 *
 * Here and in the other transcendental kernels, a lane's result depends on that lane alone, and is
 * the same on every instruction set whose fmadd rounds once. */
#pragma once

#include "cpu/kernels/templates/lanes.h"

INLINE floats horner(floats x, const float *coefficients, size_t count)
{
    floats y = splat(coefficients[0]);
    UNROLL
    for (size_t i = 1; i < count; i++)
        y = fmadd(y, x, splat(coefficients[i]));
    return y;
}

#define POLYNOMIAL(x, ...) \
    horner(x, (const float[]){__VA_ARGS__}, sizeof((float[]){__VA_ARGS__}) / sizeof(float))

INLINE floats vabs(floats x)
{
    return (floats)((ints)x & INT32_MAX);
}

INLINE floats with_sign_of(floats positive, floats x)
{
    return (floats)((ints)positive | ((ints)x & INT32_MIN));
}

/* 2^exponent, but 0 for an exponent of -127. */
INLINE floats power_of_two(ints exponent)
{
    return (floats)(((uints)exponent + 127) << 23);
}

/* ln 2 in two parts. The first is short, so that its product with an exponent is exact. */
#define LN2_HIGH 0.693359375F
#define LN2_LOW (-2.12194440e-4F)

INLINE floats subtract_ln2(floats x, floats multiple)
{
    return fmadd(multiple, splat(-LN2_LOW), fmadd(multiple, splat(-LN2_HIGH), x));
}

/* Subtracts from x the nearest multiple of ln 2. For NaN, the multiple may be any number. */
INLINE floats reduce_by_ln2(floats x, ints *multiple)
{
    *multiple = round_to_int(x * 1.44269504F);
    return subtract_ln2(x, to_floats(*multiple));
}

/* e^x for |x| up to half of ln 2. */
INLINE floats exp_near_zero(floats x)
{
    return POLYNOMIAL(x, 0.00138146162F, 0.00836871937F, 0.041668389F, 0.166665211F, 0.49999994F, 1,
                      1);
}

/* Splits e^x into a factor near 1, and a power of two. */
INLINE floats split_exp(floats x, ints *exponent)
{
    return exp_near_zero(reduce_by_ln2(x, exponent));
}

/* e^x * 2^shift, for x up to 0. Results below the least normal number become 0. One multiply-add
 * rounds the exponent and biases it, in the low bits of its sum. */
INLINE floats scaled_exp_of_negative(floats x, float shift)
{
    const float bias = MAGIC_BIAS + 127 + shift;
    x = vmax(splat(-88 - shift * 0.693147182F), x);
    floats shifted = fmadd(x, splat(1.44269504F), splat(bias));
    return exp_near_zero(subtract_ln2(x, shifted - bias)) * (floats)((uints)shifted << 23);
}

INLINE floats exp_of_negative(floats x)
{
    return scaled_exp_of_negative(x, 0);
}

/* e^x. Applying the power of two in two halves reaches both subnormal numbers and infinity. */
INLINE floats exp_lanes(floats x)
{
    ints exponent;
    floats factor = split_exp(vmin(splat(89), vmax(splat(-104), x)), &exponent);
    return factor * power_of_two(exponent >> 1) * power_of_two(exponent - (exponent >> 1));
}

/* 2^x for |x| up to 0.5, with a relative error of 1e-7. */
INLINE floats exp2_near_zero(floats x)
{
    return POLYNOMIAL(x, 0.00132647459F, 0.00967152044F, 0.0555073395F, 0.240222424F, 0.693147004F,
                      1);
}

/* 2^x for x from -126 to 0. */
INLINE floats exp2_lanes(floats x)
{
    floats shifted = x + MAGIC_BIAS, factor = exp2_near_zero(x - (shifted - MAGIC_BIAS));
    return (floats)((uints)factor + ((uints)shifted << 23));
}

/* For |x| above 0.9, the polynomial is a fit to log2(erfc(|x|)). */
INLINE floats erf_lanes(floats x)
{
    floats t = vmin(vabs(x), splat(4));
    floats small = x * POLYNOMIAL(x * x, -0.000609029783F, 0.00501195155F, -0.026778901F,
                                  0.112821408F, -0.376125246F, 1.12837911F);
    floats tail =
        exp2_lanes(POLYNOMIAL(t, 0.000254110637F, -0.00413527573F, 0.0311413109F, -0.148196235F,
                              -0.921067059F, -1.62591672F, -0.000496804714F));
    return blend(vabs(x) > 0.9F, with_sign_of(1 - tail, x), small);
}

/* GELU is max(x, 0) - |x| P(-|x|), for the normal distribution P, with an absolute error of at most
 * 2e-7. The fit is to log2(P) + 1, and is pinned to -126 at the limit, where the power of two
 * becomes 0. So -infinity gives NaN and +infinity stays, as in the formula with erf. */
INLINE floats gelu_lanes(floats x)
{
    const float limit = 14.5F;
    floats negative = (floats)((ints)vmin(x, splat(limit)) | INT32_MIN);
    floats t = vmax(negative, splat(-limit));
    floats slope = POLYNOMIAL(t, 2.84533944e-05F, 0.000726892904F, 0.00793498009F, 0.0531743914F,
                              -0.458959073F, 1.15113652F);
    floats shifted = fmadd(slope, t, splat(MAGIC_BIAS + 126));
    floats factor = exp2_near_zero(fmadd(slope, t, MAGIC_BIAS + 126 - shifted));
    return fmadd(negative * (floats)((uints)shifted << 23), factor, vmax(splat(0), x));
}

/* tanh(x) is e / (e + 2), for e = e^2x - 1. From 9.1 up, it rounds to 1. The polynomial is taken in
 * two halves, since the kernel's time is that of its longest chain of operations. */
INLINE floats tanh_lanes(floats x)
{
    floats t = vmin(splat(9.1F), vabs(x));
    floats shifted = fmadd(t, splat(2 * 1.44269504F), splat(MAGIC_BIAS + 127));
    floats r = fmadd(shifted - (MAGIC_BIAS + 127), splat(-0.693147182F), t + t), square = r * r;
    floats series = fmadd(POLYNOMIAL(r, 0.00138146162F, 0.00836871937F, 0.041668389F), square,
                          POLYNOMIAL(r, 0.166665211F, 0.49999994F));
    floats power = (floats)((uints)shifted << 23);
    floats e = fmadd(fmadd(series, square, r), power, power - 1);
    return with_sign_of(e / (e + 2), x);
}

/* For x = r - n ln 2, e^-x is 2^n (p - r) / (p + r), where p is a fit to r / tanh(r / 2). That
 * quotient shares the sigmoid's one division. At the bounds of x, 2^n becomes 0 and infinity. */
INLINE floats sigmoid_lanes(floats x)
{
    x = vmin(splat(88), vmax(splat(-88.5F), x));
    floats shifted = fmadd(x, splat(-1.44269504F), splat(MAGIC_BIAS + 127));
    floats r = subtract_ln2(x, MAGIC_BIAS + 127 - shifted);
    floats p = POLYNOMIAL(r * r, -0.00276597869F, 0.16666618F, 2);
    return (p + r) / fmadd((floats)((uints)shifted << 23), p - r, p + r);
}

/* log(1 + x) - x, for x from -0.5 to 1. log(1 + x) is 2 atanh(s), and 2 s is x - s x. */
INLINE floats log1p_excess(floats x)
{
    floats s = x / (2 + x), z = s * s;
    floats series = POLYNOMIAL(z, 2.0F / 13, 2.0F / 11, 2.0F / 9, 2.0F / 7, 2.0F / 5, 2.0F / 3);
    return s * fmadd(series, z, -x);
}

INLINE floats softplus_lanes(floats x)
{
    floats e = exp_of_negative(-vabs(x));
    return vmax(splat(0), x) + (e + log1p_excess(e));
}

/* (e^x - 1) / 4, which is finite wherever sinh and cosh are. */
INLINE floats quarter_expm1(floats x)
{
    ints exponent;
    floats r = reduce_by_ln2(vmin(splat(89.5F), vmax(splat(-20), x)), &exponent);
    floats series = POLYNOMIAL(r, 1.0F / 5040, 1.0F / 720, 1.0F / 120, 1.0F / 24, 1.0F / 6, 0.5F);
    floats power = power_of_two((ints)((uints)exponent - 2));
    return fmadd(power, fmadd(r * r, series, r), power - 0.25F);
}

/* For y = f(x), where f(x) is x near 0: keeps the subnormal bits and the sign of a tiny x. */
INLINE floats unless_tiny(floats y, floats x)
{
    return blend(vabs(x) < 0x1p-30F, x, y);
}

INLINE floats expm1_lanes(floats x)
{
    return unless_tiny(4 * quarter_expm1(x), x);
}
