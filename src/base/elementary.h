/* The elementary functions, for all of the library. libm's differ between systems, and even between
 * CPUs on one system. These use only operations that IEEE 754 defines exactly, so they do not.
 *
 * Special cases are C99's, without errno. The error is about 1 ulp for erf and erfc, and
 * little more than the last rounding for the others. A power that a double can hold, such as
 * lnx_pow(10, 22), is exact. */
#pragma once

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
