/* The elementary functions, for all of the library. libm's differ between systems, and even between
 * CPUs on one system. These use only operations that IEEE 754 defines exactly, so they do not.
 *
 * Special cases are C99's, without errno. The error is about 1 ulp for erf and erfc, and
 * little more than the last rounding for the others. A power that a double can hold, such as
 * lnx_pow(10, 22), is exact. */
#pragma once

/* ISO C has no M_PI and the like. */
#define LNX_PI 3.14159265358979323846
#define LNX_SQRT2 1.41421356237309504880
#define LNX_LN2 0.69314718055994530942
#define LNX_LOG2E 1.44269504088896340736
#define LNX_LOG10E 0.43429448190325182765

double lnx_exp(double x);
double lnx_expm1(double x);
double lnx_log(double x);
double lnx_log1p(double x);
double lnx_pow(double x, double y);

double lnx_sinh(double x);
double lnx_cosh(double x);
double lnx_tanh(double x);
double lnx_asinh(double x);
double lnx_acosh(double x);
double lnx_atanh(double x);

double lnx_erf(double x);
double lnx_erfc(double x);

double lnx_sin(double x);
double lnx_cos(double x);
double lnx_tan(double x);
double lnx_asin(double x);
double lnx_acos(double x);
double lnx_atan(double x);

/* floor and ceil, but for the sign of a zero. The first x86-64 CPUs have no instruction for them,
 * so libm's are calls. */
static inline double lnx_floor(double x)
{
    if (!(x > -0x1p52 && x < 0x1p52))
        return x;
    long long whole = (long long)x;
    return (double)(whole - ((double)whole > x));
}

static inline double lnx_ceil(double x)
{
    return -lnx_floor(-x);
}
