/* Double-double arithmetic and series, for the elementary functions: about 100 bits, as the sum of
 * two doubles. Operands are finite and below 2^996. It avoids fma(), which is slow where the CPU or
 * the build lacks the instruction. */
#pragma once

#include <math.h>

#include "base/common.h"

/* In a result, high is the nearest double to the sum. */
typedef struct dd {
    double high, low;
} dd;

static inline dd dd_of(double x)
{
    return (dd){x, 0};
}

/* The exact sum, if a is 0 or no smaller than b in size (Fast2Sum). */
static inline dd dd_ordered_sum(double a, double b)
{
    double sum = a + b;
    return (dd){sum, b - (sum - a)};
}

/* The exact sum of any two doubles (Knuth's 2Sum). */
static inline dd dd_sum(double a, double b)
{
    double sum = a + b, from_b = sum - a;
    return (dd){sum, (a - (sum - from_b)) + (b - from_b)};
}

/* Splits x into two parts of 26 bits, whose products are exact (Veltkamp). */
static inline dd dd_split(double x)
{
    double spread = x * (0x1p27 + 1), high = spread - (spread - x);
    return (dd){high, x - high};
}

/* The exact product, unless it underflows (Dekker). */
static inline dd dd_product(double a, double b)
{
    dd x = dd_split(a), y = dd_split(b);
    double product = a * b;
    return (dd){product,
                x.high * y.high - product + x.high * y.low + x.low * y.high + x.low * y.low};
}

/* The factor must be a power of two, of either sign. */
static inline dd dd_scale(dd x, double factor)
{
    return (dd){x.high * factor, x.low * factor};
}

static inline dd dd_add(dd a, dd b)
{
    dd sum = dd_sum(a.high, b.high);
    return dd_ordered_sum(sum.high, sum.low + (a.low + b.low));
}

static inline dd dd_sub(dd a, dd b)
{
    return dd_add(a, dd_scale(b, -1));
}

static inline dd dd_mul(dd a, dd b)
{
    dd product = dd_product(a.high, b.high);
    return dd_ordered_sum(product.high, product.low + (a.high * b.low + a.low * b.high));
}

static inline dd dd_div(dd a, dd b)
{
    double quotient = a.high / b.high;
    dd back = dd_product(quotient, b.high);
    double rest = a.high - back.high - back.low + (a.low - quotient * b.low);
    return dd_ordered_sum(quotient, rest / b.high);
}

static inline dd dd_sqrt(dd x)
{
    double root = sqrt(x.high);
    dd back = dd_product(root, root);
    return root == 0 ? x
                     : dd_ordered_sum(root, (x.high - back.high - back.low + x.low) / (2 * root));
}

/* Horner's rule in two chains. There must be an even count of coefficients, highest power first. */
static inline double polynomial(double x, const double *coefficients, size_t count)
{
    double square = x * x, odd = coefficients[0], even = coefficients[1];
#pragma GCC unroll 16
    for (size_t i = 2; i < count; i += 2) {
        odd = odd * square + coefficients[i];
        even = even * square + coefficients[i + 1];
    }
    return odd * x + even;
}

#define POLYNOMIAL(x, ...) \
    polynomial(x, (const double[]){__VA_ARGS__}, sizeof((double[]){__VA_ARGS__}) / sizeof(double))

/* x (1 + z / 3 + rest z^2): how the series of atanh, atan, sin and erf begin. rest z^2 is small. */
static inline dd dd_odd_series(dd x, dd z, double rest)
{
    dd factor = dd_ordered_sum(1.0 / 3, 0x1p-54 / 3 + z.high * rest); /* 1.0 / 3 lacks 2^-54/3. */
    return dd_add(x, dd_mul(dd_mul(x, z), factor));
}

/* The rest of 1 + z / 3 + z^2 / 5 + ..., which is atanh(x) / x for z = x^2 and atan(x) / x for
 * z = -x^2. The terms suffice for |x| up to 0.172. */
static inline double arc_series_rest(double z)
{
    return POLYNOMIAL(z, 1.0 / 27, 1.0 / 25, 1.0 / 23, 1.0 / 21, 1.0 / 19, 1.0 / 17, 1.0 / 15,
                      1.0 / 13, 1.0 / 11, 1.0 / 9, 1.0 / 7, 1.0 / 5);
}
