/* pow and fmod of float64, written as double_functions.h is. Both give NaN for a hard case. */
#pragma once

#include "base/double_double.h"
#include "cpu/kernels/templates/double_functions.h"

/* The logarithm is that of log_double, with its first term in double-double. A power is hard if it
 * magnifies the error of the other terms, if it is near the ends of the range, or if its last bits
 * are so near 0 that it may be exact. */
INLINE double pow_double(double x, double y)
{
    const double size = fabs(x);
    double exponent;
    const double f = split_log(size, &exponent);
    const dd s = dd_div(dd_of(f), dd_ordered_sum(2, f));
    const double z = s.high * s.high, tail = s.high * atanh_series(z);
    const dd head = dd_ordered_sum(exponent * LN2_HIGH, 2 * s.high);
    const dd log =
        dd_ordered_sum(head.high, head.low + exponent * LN2_LOW + 2 * s.low * (1 + z) + tail);
    const dd t = dd_product(log.high, y);
    const double power =
        (1 + split_exp(t.high, t.low + log.low * y, &exponent)) * power_of_two(exponent);
    const double last_bits = (double_bits){.bits = (((double_bits){power}.bits + 2) & 0xFFF) |
                                                   (double_bits){0x1p52}.bits}
                                 .real;
    const uint64_t sign = (double_bits){x}.bits & (double_bits){y + MAGIC_BIAS}.bits << 63;
    const bool is_easy = (size >= 0x1p-1022) & (size < INFINITY) & (fabs(y) < 0x1p20) &
                         ((x > 0) | (round_small(y) == y)) & (fabs(y * tail) < 1.0 / 16) &
                         (fabs(t.high) < 700) & (last_bits > 0x1p52 + 4);
    return is_easy ? (double_bits){.bits = (double_bits){power}.bits | sign}.real : NAN;
}

/* The divisor is split into two short parts, whose products with a small quotient are exact. The
 * first is rounded up, which keeps the differences exact too. The quotient may be 1 too large. */
INLINE double fmod_double(double a, double b)
{
    const double x = fabs(a), size = fabs(b), quotient = trunc(x / size);
    const double high = (double_bits){.bits = ((double_bits){size}.bits | 0x7FFFFFF) + 1}.real;
    const double rest = x - quotient * high + quotient * (high - size);
    const double y = copysign(rest + (rest < 0 ? size : 0), a);
    return ((quotient < 0x1p24) & (size < 0x1p990)) ? y : NAN;
}

static void double_binary(int kind, double *restrict y, const double *a, const double *b,
                          size_t count)
{
    if (kind == LNX_POW)
        MAP(double, pow_double(a[i], b[i]));
    else
        MAP(double, fmod_double(a[i], b[i]));
}
