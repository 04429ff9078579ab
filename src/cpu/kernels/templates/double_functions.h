/* exp, log, tanh and sigmoid of float64, within 3 ulp. They have no branch, so that their loops
 * vectorize, and no fused multiply-add, so that every instruction set gives the same bytes. */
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

/* Splits e^x into (1 + the result) * 2^exponent, by Taylor's series. */
INLINE double split_exp(double x, double *exponent)
{
    const double n = *exponent = round_small(x * LNX_LOG2E);
    const double high = x - n * LN2_HIGH, low = n * LN2_LOW, r = high - low, z = r * r;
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
    const double factor = 1 + split_exp(raised > 710 ? 710 : raised, &exponent);
    const double half = round_small(exponent / 2);
    return factor * power_of_two(half) * power_of_two(exponent - half);
}

/* From 20 up, the result rounds to 1. */
INLINE double tanh_double(double x)
{
    double exponent;
    const double rest = split_exp(fabs(x) > 20 ? 40 : 2 * fabs(x), &exponent);
    const double power = power_of_two(exponent), less_one = power * rest + (power - 1);
    return copysign(less_one / (less_one + 2), x);
}

/* x is (1 + f) * 2^exponent, with 1 + f within a factor of sqrt(2) of 1. The logarithm of that is
 * 2 atanh(s), for s = f / (2 + f), whose first term 2s is taken as the more exact f - sf. */
INLINE double log_double(double x)
{
    const uint64_t one = (double_bits){1}.bits, least = (double_bits){LNX_SQRT2 / 2}.bits;
    const uint64_t bits = (double_bits){x * (x < 0x1p-1022 ? 0x1p54 : 1)}.bits;
    const uint64_t biased = (bits + (one - least)) >> 52;
    const double exponent = (double_bits){.bits = (double_bits){MAGIC_BIAS}.bits + biased}.real -
                            (x < 0x1p-1022 ? MAGIC_BIAS + 1023 + 54 : MAGIC_BIAS + 1023);
    const double f = (double_bits){.bits = bits - (biased << 52) + one}.real - 1;
    const double s = f / (2 + f), z = s * s, w = z * z, square = f * f / 2;
    const double odd = 2.0 / 3 + w * (2.0 / 7 + w * (2.0 / 11 + w * (2.0 / 15 + w * (2.0 / 19))));
    const double even = 2.0 / 5 + w * (2.0 / 9 + w * (2.0 / 13 + w * (2.0 / 17 + w * (2.0 / 21))));
    const double small = s * (square + (z * odd + w * even)) + exponent * LN2_LOW;
    const double y = exponent * LN2_HIGH + (f + (small - square));
    const double special = x == 0 ? -INFINITY : x < 0 ? NAN : x;
    return ((x > 0) & (x < INFINITY)) ? y : special;
}

static void double_function(int kind, double *y, const double *x, size_t count)
{
    if (kind == LNX_EXP)
        MAP(double, exp_double(x[i]));
    else if (kind == LNX_LOG)
        MAP(double, log_double(x[i]));
    else if (kind == LNX_TANH)
        MAP(double, tanh_double(x[i]));
    else
        MAP(double, 1 / (1 + exp_double(-x[i])));
}
