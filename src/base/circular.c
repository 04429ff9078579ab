/* sin, cos and tan, and their inverses. Each works in double-double and rounds once. Polynomials
 * are Taylor series, and constants are rounded from 200 bits or more. */
#include "base/double_double.h"
#include "base/elementary.h"

#define TINY 0x1p-28 /* For smaller x, each odd function here rounds to x. */

static const dd half_pi = {0x1.921FB54442D18p0, 0x1.1A62633145C07p-54};

/* The bits of 2 / pi, after 64 zeros. */
static const uint32_t two_over_pi[] = {
    0,          0,          0xA2F9836E, 0x4E441529, 0xFC2757D1, 0xF534DDC0, 0xDB629599, 0x3C439041,
    0xFE5163AB, 0xDEBBC561, 0xB7246E3A, 0x424DD2E0, 0x06492EEA, 0x09D1921C, 0xFE1DEB1C, 0xB129A73E,
    0xE88235F5, 0x2EBB4484, 0xE99C7026, 0xB45F7E41, 0x3991D639, 0x835339F4, 0x9C845F8B, 0xBDF9283B,
    0x1FF897FF, 0xDE05980F, 0xEF2F118B, 0x5A0A6D1F, 0x6D367ECF, 0x27CB09B7, 0x4F463F66, 0x9E5FEA2D,
    0x7527BAC7, 0xEBE5F17B, 0x3D0739F7, 0x8A5292EA, 0x6BFB5FB1, 0x1F8D5D08, 0x56033046};

enum { LIMBS = 6 };

/* x 2 / pi modulo 4, with 2 bits before the point and 190 after, in limbs from the highest down.
 * Earlier bits of 2 / pi only add multiples of 4 (Payne and Hanek). x is finite, from 0.5 up. */
static void count_quarter_turns(double x, uint32_t limbs[LIMBS])
{
    uint64_t bits;
    memcpy(&bits, &x, sizeof bits);
    uint64_t low = (uint32_t)bits, high = (bits >> 32 & 0xFFFFF) | 0x100000, carry = 0;
    size_t first = (size_t)(bits >> 52) - 1075 + 62;
    for (size_t i = LIMBS; i--;) {
        const uint32_t *at = two_over_pi + first / 32 + i;
        uint64_t digit = (uint32_t)(((uint64_t)at[0] << 32 | at[1]) >> (32 - first % 32));
        uint64_t sum = digit * low + (uint32_t)carry;
        limbs[i] = (uint32_t)sum;
        carry = (carry >> 32) + (sum >> 32) + digit * high;
    }
}

/* What is left of x after the nearest count of quarter turns. x is finite and not negative. */
static dd reduce(double x, unsigned *quarters)
{
    *quarters = 0;
    if (x <= LNX_PI / 4)
        return dd_of(x);
    uint32_t limbs[LIMBS];
    count_quarter_turns(x, limbs);
    *quarters = (limbs[0] + (1U << 29)) >> 30;
    double top = (int32_t)(limbs[0] - (*quarters << 30)) * 0x1p-30;
    dd rest = dd_sum(top, limbs[1] * 0x1p-62);
    rest = dd_add(rest, dd_sum(limbs[2] * 0x1p-94, limbs[3] * 0x1p-126 + limbs[4] * 0x1p-158));
    return dd_mul(rest, half_pi);
}

/* sin(x), for |x| up to pi / 4. The series is in z = -x^2 / 2. */
static dd sine_near_zero(dd x)
{
    dd z = dd_mul(x, dd_scale(x, -0.5));
    return dd_odd_series(x, z,
                         POLYNOMIAL(z.high, 512 / 121645100408832e3, 256 / 355687428096e3,
                                    128 / 1307674368e3, 64.0 / 6227020800, 32.0 / 39916800,
                                    16.0 / 362880, 8.0 / 5040, 4.0 / 120));
}

/* The sine of r plus that many quarter turns. cos(r) is 1 - 2 sin(r / 2)^2. */
static dd sine(dd r, unsigned quarters)
{
    dd y = sine_near_zero(dd_scale(r, quarters & 1 ? 0.5 : 1));
    if (quarters & 1)
        y = dd_add(dd_of(1), dd_mul(y, dd_scale(y, -2)));
    return dd_scale(y, quarters & 2 ? -1 : 1);
}

double lnx_sin(double x)
{
    if (fabs(x) < TINY || !isfinite(x))
        return isinf(x) ? NAN : x;
    unsigned quarters;
    dd r = reduce(fabs(x), &quarters);
    return sine(r, x < 0 ? quarters + 2 : quarters).high;
}

double lnx_cos(double x)
{
    if (!isfinite(x))
        return NAN;
    unsigned quarters;
    dd r = reduce(fabs(x), &quarters);
    return sine(r, quarters + 1).high;
}

double lnx_tan(double x)
{
    if (fabs(x) < TINY || !isfinite(x))
        return isinf(x) ? NAN : x;
    unsigned quarters;
    dd r = reduce(fabs(x), &quarters);
    return dd_div(sine(r, x < 0 ? quarters + 2 : quarters), sine(r, quarters + 1)).high;
}

/* atan(y / x), where neither is negative and one is positive. The point is turned back by the
 * nearest of five known angles, which leaves a slope of at most 1 / 8. */
static dd angle_of(dd y, dd x)
{
    static const dd atan_of_quarters[] = {{0, 0},
                                          {0x1.F5B75F92C80DDp-3, 0x1.8AB6E3CF7AFBDp-57},
                                          {0x1.DAC670561BB4Fp-2, 0x1.A2B7F222F65E2p-56},
                                          {0x1.4978FA3269EE1p-1, 0x1.2419A87F2A458p-56},
                                          {0x1.921FB54442D18p-1, 0x1.1A62633145C07p-55}};
    bool is_steep = y.high > x.high;
    dd slope = is_steep ? dd_div(x, y) : dd_div(y, x);
    int nearest = (int)(8 * slope.high + 1) / 2;
    dd known = dd_of(nearest / 4.0);
    dd t = dd_div(dd_sub(slope, known), dd_add(dd_of(1), dd_mul(slope, known)));
    dd z = dd_mul(t, dd_scale(t, -1));
    dd angle = dd_add(atan_of_quarters[nearest], dd_odd_series(t, z, arc_series_rest(z.high)));
    return is_steep ? dd_sub(half_pi, angle) : angle;
}

/* sqrt(1 - x^2) */
static dd other_leg(double x)
{
    return dd_sqrt(dd_sub(dd_of(1), dd_product(x, x)));
}

double lnx_asin(double x)
{
    if (fabs(x) < TINY)
        return x;
    return fabs(x) <= 1 ? copysign(angle_of(dd_of(fabs(x)), other_leg(x)).high, x) : NAN;
}

double lnx_acos(double x)
{
    if (!(fabs(x) <= 1))
        return NAN;
    dd angle = angle_of(other_leg(x), dd_of(fabs(x)));
    return x < 0 ? dd_sub(dd_scale(half_pi, 2), angle).high : angle.high;
}

double lnx_atan(double x)
{
    if (!(fabs(x) >= TINY))
        return x;
    return copysign(fabs(x) > 0x1p64 ? half_pi.high : angle_of(dd_of(fabs(x)), dd_of(1)).high, x);
}
