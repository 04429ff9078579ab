/* sin, cos and tan, and their inverses. */
#pragma once

#include "base/elementary.h"
#include "cpu/kernels/templates/functions.h"

/* Subtracts from x the nearest multiple of pi / 2, and gives that multiple in quarters. It works in
 * double, with pi / 2 in two parts, which is exact enough up to ANGLE_LIMIT. */
#define ANGLE_LIMIT 1e6F
INLINE floats reduce_angle(floats x, uints *quarters)
{
    ints turns = round_to_int(x * (float)(2 / LNX_PI));
    *quarters = (uints)turns;
    doubles rest = TO_DOUBLES(x) - TO_DOUBLES(turns) * 0x1.921FB544p0 -
                   TO_DOUBLES(turns) * 0x1.0B4611A626331p-34;
    return __builtin_convertvector(rest, floats);
}

/* sin(x + more * pi / 2), by Taylor series. */
INLINE floats sine_lanes(floats x, uint32_t more)
{
    uints quarters;
    floats r = reduce_angle(x, &quarters);
    floats sine = r * POLYNOMIAL(r * r, 1.0F / 362880, -1.0F / 5040, 1.0F / 120, -1.0F / 6, 1);
    floats cosine =
        POLYNOMIAL(r * r, -1.0F / 3628800, 1.0F / 40320, -1.0F / 720, 1.0F / 24, -0.5F, 1);
    quarters += more;
    return (floats)((uints)blend((quarters & 1) != 0, cosine, sine) ^ (quarters & 2) << 30);
}

NOINLINE floats redo_large_angles(floats y, floats x, double (*function)(double))
{
    for (size_t i = 0; i < LANES; i++)
        if (fabsf(x[i]) >= ANGLE_LIMIT)
            y[i] = (float)function(x[i]);
    return y;
}

/* Replaces y by the scalar function's result where x is too large for reduce_angle. */
INLINE floats for_any_angle(floats y, floats x, double (*function)(double))
{
    return sum_lanes(vabs(x)) < ANGLE_LIMIT ? y : redo_large_angles(y, x, function);
}

DEFINE_UNARY(sin, for_any_angle(sine_lanes(x, 0), x, lnx_sin))
DEFINE_UNARY(cos, for_any_angle(sine_lanes(x, 1), x, lnx_cos))
DEFINE_UNARY(tan, for_any_angle(sine_lanes(x, 0) / sine_lanes(x, 1), x, lnx_tan))

/* atan(y / x), where neither is negative. The polynomial interpolates (atan(t) - t) / t^3 at the
 * Chebyshev nodes in t^2, from 0 to 1. Its first coefficient is raised by 3e-8, so that atan(1) is
 * the float nearest to pi / 4. */
INLINE floats atan2_positive(floats y, floats x)
{
    ints is_steep = y > x;
    floats t = blend(is_steep, x, y) / blend(is_steep, y, x), z = t * t;
    floats series =
        POLYNOMIAL(z, -0.00238696732F, 0.0135077714F, -0.035871539F, 0.0625016944F, -0.0865688043F,
                   0.110337641F, -0.142785687F, 0.199997393F, -0.333333317F);
    floats angle = fmadd(series * z, t, t);
    return blend(is_steep, (float)(LNX_PI / 2) - angle, angle);
}

INLINE floats sqrt_1_minus_square(floats x)
{
    return vsqrt((1 - x) * (1 + x));
}

INLINE floats acos_lanes(floats x)
{
    floats angle = atan2_positive(sqrt_1_minus_square(x), vabs(x));
    return blend(x < 0, (float)LNX_PI - angle, angle);
}

DEFINE_UNARY(atan, with_sign_of(atan2_positive(vabs(x), splat(1)), x))
DEFINE_UNARY(asin, with_sign_of(atan2_positive(vabs(x), sqrt_1_minus_square(x)), x))
DEFINE_UNARY(acos, acos_lanes(x))
