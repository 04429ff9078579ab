/* Rounding, logarithms, powers and hyperbolic functions. The polynomials are Taylor series. */
#pragma once

#include "base/elementary.h"
#include "cpu/kernels/templates/elementwise.h"

INLINE floats round_lanes(floats x)
{
    return blend(vabs(x) < 0x1p23F, with_sign_of(vabs(x) + 0x1p23F - 0x1p23F, x), x);
}

INLINE floats floor_lanes(floats x)
{
    floats near = round_lanes(x);
    return blend(near > x, near - 1, near);
}

DEFINE_UNARY(round, round_lanes(x))
DEFINE_UNARY(floor, floor_lanes(x))
DEFINE_UNARY(ceil, -floor_lanes(-x))

/* Splits a positive, finite x into a factor within sqrt(2) of 1, and a power of two. */
INLINE floats split_log(floats x, floats *exponent)
{
    enum { ROOT_OF_HALF = 0x3F3504F3 };
    ints is_tiny = x < 0x1p-100F;
    uints bits = (uints)blend(is_tiny, x * 0x1p32F, x) - ROOT_OF_HALF;
    *exponent = to_floats(((ints)bits >> 23) - (is_tiny & 32));
    return (floats)((bits & 0x7FFFFF) + ROOT_OF_HALF);
}

/* Gives y where x is positive and finite, and else log(x): an infinity or NaN. */
INLINE floats with_log_special_cases(floats y, floats x)
{
    return blend(x > 0, blend(x < INFINITY, y, x), blend(x == 0, splat(-INFINITY), splat(NAN)));
}

/* log(x) + small. The large terms are rounded only once, since models truncate quotients of
 * logarithms to integers, where the last bit matters. */
INLINE floats log_plus(floats x, floats small)
{
    floats exponent, above_one = split_log(x, &exponent) - 1;
    floats high = fmadd(exponent, splat(LN2_HIGH), above_one);
    floats lost = fmadd(exponent, splat(LN2_HIGH), -high) + above_one;
    floats low = fmadd(exponent, splat(LN2_LOW), lost + small);
    return with_log_special_cases(high + (low + log1p_excess(above_one)), x);
}

INLINE floats log1p_lanes(floats x)
{
    floats sum = 1 + x;
    return with_sign_of(log_plus(sum, (x - (sum - 1)) / sum), x);
}

INLINE floats sinh_lanes(floats x)
{
    floats q = quarter_expm1(vabs(x));
    return unless_tiny(with_sign_of(2 * (q + q / (4 * q + 1)), x), x);
}

INLINE floats cosh_lanes(floats x)
{
    floats quarter = quarter_expm1(vabs(x)) + 0.25F;
    return 2 * quarter + 0.125F / quarter;
}

/* log(1 + near), or log(2 x) where x is so large that its square could overflow. */
INLINE floats inverse_hyperbolic(floats x, floats near)
{
    ints is_large = x > 0x1p30F;
    return log1p_lanes(blend(is_large, x, near)) + blend(is_large, splat((float)LNX_LN2), splat(0));
}

INLINE floats asinh_lanes(floats x)
{
    floats t = vabs(x);
    return with_sign_of(inverse_hyperbolic(t, t + t * t / (1 + vsqrt(t * t + 1))), x);
}

INLINE floats atanh_lanes(floats x)
{
    floats t = vabs(x);
    return with_sign_of(0.5F * log1p_lanes(2 * (t / (1 - t))), x);
}

DEFINE_UNARY(log, log_plus(x, splat(-0.0F)))
DEFINE_UNARY(log1p, log1p_lanes(x))
DEFINE_UNARY(softplus, softplus_lanes(x))
/* Below -80, both functions round to e^x. */
DEFINE_UNARY(subnormal_softplus, blend(x < -80, exp_lanes(x), softplus_lanes(x)))
DEFINE_UNARY(subnormal_sigmoid, blend(x < -80, exp_lanes(x), sigmoid_lanes(x)))
DEFINE_UNARY(expm1, expm1_lanes(x))
DEFINE_UNARY(sinh, sinh_lanes(x))
DEFINE_UNARY(cosh, cosh_lanes(x))
DEFINE_UNARY(asinh, asinh_lanes(x))
DEFINE_UNARY(acosh, inverse_hyperbolic(x, x - 1 + vsqrt((x - 1) * (vabs(x) + 1))))
DEFINE_UNARY(atanh, atanh_lanes(x))

/* These take two registers each. gcc compares them lane by lane, and warns if one is passed. */
typedef double doubles __attribute__((vector_size(8 * LANES)));
typedef uint64_t ulongs __attribute__((vector_size(8 * LANES)));
#define TO_DOUBLES(x) __builtin_convertvector(x, doubles)

/* 2^(y log2(x)), for x from 0 up. Doubles keep the error below 0.01 ulp before the last rounding,
 * so a power that a float can hold is exact. */
INLINE floats unsigned_pow(floats x, floats y)
{
    floats exponent, factor = split_log(x, &exponent);
    doubles s = (TO_DOUBLES(factor) - 1) / (TO_DOUBLES(factor) + 1), z = s * s, series = {0};
    UNROLL
    for (int k = 13; k > 1; k -= 2)
        series = (series + 2 * LNX_LOG2E / k) * z;
    doubles power = TO_DOUBLES(with_log_special_cases(exponent, x)) + s * (series + 2 * LNX_LOG2E);
    power *= TO_DOUBLES(y);

    const double rounder = 0x1.8p52 + 1023;
    doubles shifted = power + rounder, r = (power - (shifted - rounder)) * LNX_LN2;
    doubles sum = r * (1.0 / 362880);
    UNROLL
    for (int k = 8, factorial = 40320; k > 0; factorial /= k--)
        sum = (sum + 1.0 / factorial) * r;
    sum = (sum + 1) * (doubles)((ulongs)shifted << 52);

    floats size = __builtin_convertvector(power, floats);
    floats result = blend(size > 200, splat(INFINITY), __builtin_convertvector(sum, floats));
    return blend(size < -200, splat(0), result);
}

INLINE floats pow_lanes(floats x, floats y)
{
    floats size = unsigned_pow(vabs(x), y);
    ints is_whole = round_lanes(y) == y, is_odd = is_whole & (round_lanes(y * 0.5F) != y * 0.5F);
    ints is_one = (y == 0) | (x == 1) | ((x == -1) & (vabs(y) == INFINITY));
    ints is_complex = (x < 0) & (x > -INFINITY) & ~is_whole;
    return blend(is_one, splat(1),
                 blend(is_complex, splat(NAN), blend(is_odd, with_sign_of(size, x), size)));
}

DEFINE_BINARY(pow, pow_lanes(a, b))
