/* exp, log, tanh, sigmoid, sin and cos of float64, within 3 ulp. They have no branch, so that their
 * loops vectorize, and no fused multiply-add, so that every instruction set gives the same bytes.
 */
#pragma once

#include "base/elementary.h"

/* Adding this to a double below 2^51 in size rounds it to an integer, in the sum's low bits. */
#define MAGIC_BIAS 0x1.8p52

/* ln 2 in two parts. The first is short, so that its product with an exponent is exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

typedef union double_bits {
    double real;
    uint64_t bits;
} double_bits;

INLINE double power_of_two(double exponent)
{
    return (double_bits){.bits = (double_bits){exponent + (MAGIC_BIAS + 1023)}.bits << 52}.real;
}

INLINE double round_small(double x)
{
    return x + MAGIC_BIAS - MAGIC_BIAS;
}

/* Splits e^(x + tiny) into (1 + the result) * 2^exponent, by Taylor's series. */
INLINE double split_exp(double x, double tiny, double *exponent)
{
    const double n = *exponent = round_small(x * LNX_LOG2E);
    const double high = x - n * LN2_HIGH, low = n * LN2_LOW - tiny, r = high - low, z = r * r;
    double even = 1.0 / 40320 + z * (1.0 / 3628800 + z * (1.0 / 479001600));
    double odd = 1.0 / 362880 + z * (1.0 / 39916800 + z * (1.0 / 6227020800));
    even = 1.0 / 2 + z * (1.0 / 24 + z * (1.0 / 720 + z * even));
    odd = 1.0 / 6 + z * (1.0 / 120 + z * (1.0 / 5040 + z * odd));
    return high + (z * (even + r * odd) - low);
}

/* Applying the power of two in two halves reaches both subnormal numbers and infinity. */
INLINE double exp_double(double x)
{
    double exponent, raised = x < -746 ? -746 : x;
    const double factor = 1 + split_exp(raised > 710 ? 710 : raised, 0, &exponent);
    const double half = round_small(exponent / 2);
    return factor * power_of_two(half) * power_of_two(exponent - half);
}

/* From 20 up, the result rounds to 1. */
INLINE double tanh_double(double x)
{
    double exponent;
    const double rest = split_exp(fabs(x) > 20 ? 40 : 2 * fabs(x), 0, &exponent);
    const double power = power_of_two(exponent), less_one = power * rest + (power - 1);
    return copysign(less_one / (less_one + 2), x);
}

/* Splits x into (1 + the result) * 2^exponent, with the first factor within sqrt(2) times of 1. */
INLINE double split_log(double x, double *exponent)
{
    const uint64_t one = (double_bits){1}.bits, least = (double_bits){LNX_SQRT2 / 2}.bits;
    const uint64_t bits = (double_bits){x * (x < 0x1p-1022 ? 0x1p54 : 1)}.bits;
    const uint64_t biased = (bits + (one - least)) >> 52;
    *exponent = (double_bits){.bits = (double_bits){MAGIC_BIAS}.bits + biased}.real -
                (x < 0x1p-1022 ? MAGIC_BIAS + 1023 + 54 : MAGIC_BIAS + 1023);
    return (double_bits){.bits = bits - (biased << 52) + one}.real - 1;
}

/* 2 atanh(s) / s - 2, where z is the square of s. */
INLINE double atanh_series(double z)
{
    const double w = z * z;
    const double odd =
        2.0 / 3 + w * (2.0 / 7 + w * (2.0 / 11 + w * (2.0 / 15 + w * (2.0 / 19 + w * (2.0 / 23)))));
    const double even = 2.0 / 5 + w * (2.0 / 9 + w * (2.0 / 13 + w * (2.0 / 17 + w * (2.0 / 21))));
    return z * odd + w * even;
}

/* The logarithm of 1 + f is 2 atanh(s), for s = f / (2 + f), whose first term 2s is taken as the
 * more exact f - sf. */
INLINE double log_double(double x)
{
    double exponent;
    const double f = split_log(x, &exponent), s = f / (2 + f), square = f * f / 2;
    const double small = s * (square + atanh_series(s * s)) + exponent * LN2_LOW;
    const double y = exponent * LN2_HIGH + (f + (small - square));
    const double special = x == 0 ? -INFINITY : x < 0 ? NAN : x;
    return ((x > 0) & (x < INFINITY)) ? y : special;
}

/* The sine of x plus that many quarter turns, for |x| below LARGE_ANGLE. A quarter turn is in parts
 * of 33 bits, whose products with the number of turns are exact. */
#define LARGE_ANGLE 0x1p20
INLINE double sin_double(double x, uint64_t quarters)
{
    const double_bits shifted = {x * (2 / LNX_PI) + MAGIC_BIAS};
    const double n = shifted.real - MAGIC_BIAS;
    const double head = x - n * 0x1.921fb544p+0, high = head - n * 0x1.0b4611a6p-34;
    const double r = high - n * 0x1.3198a2ep-69, z = r * r;
    /* What the two roundings above have lost, and the last part. */
    const double low = (head - high - n * 0x1.0b4611a6p-34) + (high - r - n * 0x1.3198a2ep-69) -
                       n * 0x1.b839a252049c1p-104;
    double odd = -1.0 / 39916800 +
                 z * (1.0 / 6227020800 + z * (-1.0 / 1307674368000 + z * (1.0 / 355687428096000)));
    double even = 1.0 / 479001600 + z * (-1.0 / 87178291200 + z * (1.0 / 20922789888000));
    odd = -1.0 / 6 + z * (1.0 / 120 + z * (-1.0 / 5040 + z * (1.0 / 362880 + z * odd)));
    even = -1.0 / 2 +
           z * (1.0 / 24 + z * (-1.0 / 720 + z * (1.0 / 40320 + z * (-1.0 / 3628800 + z * even))));
    const double_bits sine = {x == 0 ? x : r + (low + r * z * odd)},
                      cosine = {1 + (z * even - r * low)};
    const uint64_t quadrant = shifted.bits + quarters, is_odd = -(quadrant & 1);
    return (double_bits){.bits = ((cosine.bits & is_odd) | (sine.bits & ~is_odd)) ^ (quadrant & 2)
                                                                                        << 62}
        .real;
}

/* A large angle is left in place at first, since y may be x. No sine is as large. */
static void sines(double *y, const double *x, size_t count, bool cosines)
{
    for (size_t i = 0; i < count; i++) {
        const uint64_t is_small = -(uint64_t)(fabs(x[i]) < LARGE_ANGLE);
        const double_bits sine = {sin_double(x[i], cosines)}, angle = {x[i]};
        y[i] = (double_bits){.bits = (sine.bits & is_small) | (angle.bits & ~is_small)}.real;
    }
    for (size_t i = 0; i < count; i++)
        if (fabs(y[i]) >= LARGE_ANGLE)
            y[i] = cosines ? lnx_cos(y[i]) : lnx_sin(y[i]);
}

static void double_function(int kind, double *y, const double *x, size_t count)
{
    if (kind == LNX_EXP)
        MAP(double, exp_double(x[i]));
    else if (kind == LNX_LOG)
        MAP(double, log_double(x[i]));
    else if (kind == LNX_SIN || kind == LNX_COS)
        sines(y, x, count, kind == LNX_COS);
    else if (kind == LNX_TANH)
        MAP(double, tanh_double(x[i]));
    else
        MAP(double, 1 / (1 + exp_double(-x[i])));
}
