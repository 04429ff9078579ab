/* exp and log, and the functions that are made of them. Each works in double-double and rounds
 * once. Polynomials are Taylor series, except erfc's. */
#include "base/double_double.h"
#include "base/elementary.h"

/* Below TINY, an odd function is x. From LARGE on, e^-x is lost beside e^x, and 1 beside x^2. */
#define TINY 0x1p-28
#define LARGE 0x1p32
#define LARGE_EXPONENT 45
/* Beyond this size, e^x is 0 or infinite. */
#define EXPONENT_LIMIT 750

/* 2^exponent, for an exponent from -1022 to 1023. */
static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return power;
}

/* x 2^exponent. Scaling in two steps reaches both subnormal numbers and infinity. */
static double scaled(double x, int exponent)
{
    return x * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2);
}

/* ln 2 is cut after 40 bits, so that the first product is exact. */
static dd times_ln2(int count)
{
    return (dd){count * 0x1.62E42FEFA2p-1, count * 0x1.9EF35793C7673p-41};
}

/* Splits e^x into (1 + result) 2^exponent. */
static dd split_exp(dd x, int *exponent)
{
    *exponent = (int)(x.high * LNX_LOG2E + copysign(0.5, x.high));
    dd whole = times_ln2(*exponent), r = dd_sum(x.high - whole.high, x.low - whole.low);
    dd square = dd_product(r.high, r.high), head = dd_ordered_sum(r.high, square.high / 2);
    double rest = POLYNOMIAL(r.high, 1.0 / 87178291200, 1.0 / 6227020800, 1.0 / 479001600,
                             1.0 / 39916800, 1.0 / 3628800, 1.0 / 362880, 1.0 / 40320, 1.0 / 5040,
                             1.0 / 720, 1.0 / 120, 1.0 / 24, 1.0 / 6);
    double low = head.low + square.low / 2 + r.low * (1 + head.high);
    return dd_ordered_sum(head.high, low + square.high * r.high * rest);
}

/* e^x 2^shift, for any x. */
static double shifted_exp(dd x, int shift)
{
    if (!(fabs(x.high) < EXPONENT_LIMIT))
        return x.high < 0 ? 0 : x.high + INFINITY;
    int exponent;
    dd part = split_exp(x, &exponent), sum = dd_ordered_sum(1, part.high);
    return scaled(sum.high + (sum.low + part.low), exponent + shift);
}

/* e^x - 1, for |x| up to LARGE_EXPONENT. */
static dd wide_expm1(double x)
{
    int exponent;
    dd part = split_exp(dd_of(x), &exponent);
    double power = power_of_two(exponent);
    return dd_add(dd_sum(power, -1), dd_scale(part, power));
}

/* Splits log(x) into 2 atanh(result) + exponent ln 2, for positive, finite x. */
static dd split_log(dd x, int *exponent)
{
    if (frexp(x.high, exponent) < LNX_SQRT2 / 2)
        --*exponent;
    double near_one = scaled(x.high, -*exponent), low = scaled(x.low, -*exponent);
    dd below = dd_sum(near_one, 1);
    return dd_div(dd_ordered_sum(near_one - 1, low), (dd){below.high, below.low + low});
}

static dd wide_log(dd x)
{
    int exponent;
    dd s = split_log(x, &exponent), z = dd_mul(s, s);
    return dd_add(times_ln2(exponent), dd_scale(dd_odd_series(s, z, arc_series_rest(z.high)), 2));
}

double lnx_exp(double x)
{
    return shifted_exp(dd_of(x), 0);
}

double lnx_expm1(double x)
{
    if (x == 0)
        return x;
    return fabs(x) < LARGE_EXPONENT ? wide_expm1(x).high : lnx_exp(x) - 1;
}

double lnx_log(double x)
{
    if (x <= 0)
        return x == 0 ? -INFINITY : NAN;
    if (!isfinite(x))
        return x;
    int exponent; /* This is wide_log with only the first term wide, which is much quicker. */
    dd s = split_log(dd_of(x), &exponent), whole = times_ln2(exponent);
    dd head = dd_ordered_sum(whole.high, 2 * s.high);
    double z = s.high * s.high, tail = s.high * z * (1.0 / 3 + z * arc_series_rest(z));
    return head.high + (head.low + whole.low + 2 * (s.low * (1 + z) + tail));
}

double lnx_log1p(double x)
{
    if (fabs(x) < TINY)
        return x - x * x / 2;
    return x > -1 && x < LARGE * LARGE ? wide_log(dd_sum(1, x)).high : lnx_log(1 + x);
}

/* x^y, for x from 0 up, and y other than 0. */
static double unsigned_pow(double x, double y)
{
    if (x == 1)
        return 1;
    if (isnan(x) || isnan(y))
        return NAN;
    if (x == 0 || isinf(x) || fabs(y) > 0x1p64)
        return (x > 1) == (y > 0) ? INFINITY : 0;
    if (y == 2 || y == 0.5 || y == -1) /* These powers can be rounded correctly, and sooner. */
        return y == 2 ? x * x : y == 0.5 ? sqrt(x) : 1 / x;
    return shifted_exp(dd_mul(wide_log(dd_of(x)), dd_of(y)), 0);
}

double lnx_pow(double x, double y)
{
    if (y == 0)
        return 1;
    double size = unsigned_pow(fabs(x), y);
    if (!signbit(x))
        return size;
    if (floor(y) != y)
        return x == 0 || isinf(x) ? size : NAN;
    return floor(y / 2) == y / 2 ? size : -size;
}

double lnx_sinh(double x)
{
    if (fabs(x) < TINY)
        return x;
    if (!(fabs(x) < LARGE_EXPONENT))
        return copysign(shifted_exp(dd_of(fabs(x)), -1), x);
    dd e = wide_expm1(fabs(x));
    return copysign(dd_add(e, dd_div(e, dd_add(e, dd_of(1)))).high / 2, x);
}

double lnx_cosh(double x)
{
    if (!(fabs(x) < LARGE_EXPONENT))
        return shifted_exp(dd_of(fabs(x)), -1);
    dd e = dd_add(wide_expm1(fabs(x)), dd_of(1));
    return dd_add(e, dd_div(dd_of(1), e)).high / 2;
}

double lnx_tanh(double x)
{
    if (!(fabs(x) >= TINY))
        return x;
    if (2 * fabs(x) > LARGE_EXPONENT)
        return copysign(1, x);
    dd e = wide_expm1(2 * fabs(x));
    return copysign(dd_div(e, dd_add(e, dd_of(2))).high, x);
}

/* log(x + sqrt(x^2 + one)), for positive, finite x. one is 1 or -1. */
static double hyperbolic_angle(double x, double one)
{
    if (x > LARGE)
        return dd_add(wide_log(dd_of(x)), times_ln2(1)).high;
    return wide_log(dd_add(dd_of(x), dd_sqrt(dd_add(dd_product(x, x), dd_of(one))))).high;
}

double lnx_asinh(double x)
{
    return fabs(x) < TINY || !isfinite(x) ? x : copysign(hyperbolic_angle(fabs(x), 1), x);
}

double lnx_acosh(double x)
{
    return x < 1 ? NAN : isfinite(x) ? hyperbolic_angle(x, -1) : x;
}

double lnx_atanh(double x)
{
    if (fabs(x) < TINY)
        return x;
    if (!(fabs(x) < 1))
        return fabs(x) == 1 ? x * INFINITY : NAN;
    return copysign(wide_log(dd_div(dd_sum(1, fabs(x)), dd_sum(1, -fabs(x)))).high / 2, x);
}

static const dd two_over_root_pi = {0x1.20DD750429B6Dp0, 0x1.1AE3A914FED8p-56};

/* erf(x), for |x| up to 0.5. */
static dd erf_near_zero(double x)
{
    dd z = dd_product(x, -x);
    double rest = POLYNOMIAL(z.high, 1.0 / 168129561600, 1.0 / 11975040000, 1.0 / 918086400,
                             1.0 / 76204800, 1.0 / 6894720, 1.0 / 685440, 1.0 / 75600, 1.0 / 9360,
                             1.0 / 1320, 1.0 / 216, 1.0 / 42, 1.0 / 10);
    return dd_mul(dd_odd_series(dd_of(x), z, rest), two_over_root_pi);
}

/* erfc(x), for x from 0.5 up. (1 + 2 x) e^(x^2) erfc(x) stays near 1.25. The polynomial is the
 * difference, interpolated at the Chebyshev nodes in (x - 4) / (x + 4), for x from 0.5 to 28. */
static double erfc_tail(double x)
{
    if (!(x < 28))
        return x > 0 ? 0 : x;
    double distance = POLYNOMIAL(
        (x - 4) / (x + 4), -1.0476718674668371e-08, -1.2224048303152388e-08, 1.0568025135820959e-07,
        6.702452833728971e-08, -8.22559563206072e-07, 2.9955790685567077e-07,
        5.7086428044048145e-06, -1.12247322473501e-05, -2.4398983809134553e-05,
        0.00015062249512264785, -0.00019925671345040716, -0.0007577734486762808,
        0.0050319699756138135, -0.01619773403826592, 0.03716751553818893, -0.06633036581360713,
        0.09373283499828751, -0.10103906603625375, 0.0680970542546948, 0.015379652102619027,
        -0.13962111684056253, -0.01700488137444749);
    int exponent;
    dd gaussian = dd_add(dd_of(1), split_exp(dd_product(x, -x), &exponent));
    dd factor = dd_div(dd_ordered_sum(1.25, distance), dd_sum(1, 2 * x));
    return scaled(dd_mul(gaussian, factor).high, exponent);
}

double lnx_erf(double x)
{
    if (fabs(x) < 0x1p-900) /* Double-double products would underflow. */
        return x * two_over_root_pi.high;
    return fabs(x) < 0.5 ? erf_near_zero(x).high : copysign(1 - erfc_tail(fabs(x)), x);
}

double lnx_erfc(double x)
{
    if (fabs(x) < 0.5)
        return dd_sub(dd_of(1), erf_near_zero(x)).high;
    return x < 0 ? 2 - erfc_tail(-x) : erfc_tail(x);
}
