/* The elementary functions and their vector kernels, against libm's long double.
 *
 * Only glibc's is exact enough to judge by. Elsewhere, the digests at the end show that the
 * results are the same. */
#include <float.h>
#include <inttypes.h>
#include <math.h>

#include "base/checksum.h"
#include "base/elementary.h"
#include "check.h"
#include "cpu/kernels/kernels.h"

enum { COUNT = 4096 };

static const double specials[] = {
    0,
    1,
    2,
    3,
    0.5,
    2.5,
    10,
    INFINITY,
    NAN,
    DBL_MAX,
    DBL_MIN,
    DBL_TRUE_MIN,
    FLT_MAX,
    FLT_MIN,
    FLT_TRUE_MIN,
    1 - 0x1p-53,
    1 + 0x1p-52,
    1 - 0x1p-24,
    1 + 0x1p-23,
    0x1p23 + 1,
    0x1p52 + 1,
    M_PI_4,
    M_PI_2,
    M_PI,
    26.6,
    88.7,
    88.8,
    89.4,
    89.5,
    103,
    709.7,
    709.8,
    710.4,
    710.5,
    745,
    746,
    999999,
    1e6,
    0x1.6AC5B262CA1FFp849 /* It is within 5e-19 of a multiple of pi / 2. */};
#define SPECIAL_COUNT (2 * LNX_COUNT_OF(specials))

static double special(size_t index)
{
    return index % 2 ? -specials[index / 2] : specials[index / 2];
}

/* The specials, then numbers of every size up to 2^reach, and numbers near 1 and -1. */
static double argument(size_t index, int reach)
{
    if (index < SPECIAL_COUNT)
        return special(index);
    double x = (double)random_int(-(1 << 26), 1 << 26) * 0x1p-26;
    x += (double)random_int(0, 1 << 26) * 0x1p-53;
    switch (index % 4) {
    case 0:
        return ldexp(x, (int)random_int(-reach - 20, reach - 1));
    case 1:
        return ldexp(x, (int)random_int(-32, 32));
    case 2:
        return ldexp(x, (int)random_int(0, 10));
    default:
        return copysign(1, x) + ldexp(x, (int)random_int(-40, 1)) * (index % 8 == 3 ? 1 : -1);
    }
}

#define CHECK_BY_LIBM(condition, ...) CHECK(!HAS_EXACT_LIBM || (condition), __VA_ARGS__)

/* In units of the last place. The sign must be right, and so must NaN, infinities and 0. */
static double error_of(double y, long double right, bool is_float)
{
    double rounded = is_float ? (float)right : (double)right;
    if (isnan(rounded) || isnan(y))
        return isnan(rounded) && isnan(y) ? 0 : INFINITY;
    if (!signbit(y) != !signbit(rounded))
        return INFINITY;
    if (isinf(rounded) || right == 0)
        return y == rounded ? 0 : INFINITY;
    int exponent = ilogbl(fmaxl(fabsl(right), is_float ? FLT_MIN : DBL_MIN));
    return (double)ldexpl(fabsl(y - right), (is_float ? 23 : 52) - exponent);
}

/* Of the results that must be the same on every system, in double and from kernels with FMA. */
static uint64_t double_digest, kernel_digest;

static void add_to_digest(uint64_t *digest, double y)
{
    double block[4] = {isnan(y) ? 12345 : y};
    *digest = lnx_checksum(block, sizeof block, *digest);
}

static void try_double(const char *name, double (*function)(double),
                       long double (*right)(long double), double limit)
{
    for (size_t i = 0; i < COUNT; i++) {
        double x = argument(i, DBL_MAX_EXP), y = function(x);
        double error = error_of(y, right(x), false);
        CHECK_BY_LIBM(error <= (fabs(y) < DBL_MIN ? 1 : limit), "%s(%a) is %a, off by %g ulp", name,
                      x, y, error);
        add_to_digest(&double_digest, y);
    }
}

#define TRY_DOUBLE(name, limit) try_double(#name, lnx_##name, name##l, limit)

static void try_doubles(void)
{
    TRY_DOUBLE(exp, 0.6);
    TRY_DOUBLE(expm1, 0.6);
    TRY_DOUBLE(log, 0.55);
    TRY_DOUBLE(log1p, 0.6);
    TRY_DOUBLE(sinh, 0.6);
    TRY_DOUBLE(cosh, 0.6);
    TRY_DOUBLE(tanh, 0.6);
    TRY_DOUBLE(asinh, 0.6);
    TRY_DOUBLE(acosh, 0.6);
    TRY_DOUBLE(atanh, 0.6);
    TRY_DOUBLE(erf, 1.2);
    TRY_DOUBLE(erfc, 1.2);
    TRY_DOUBLE(sin, 0.6);
    TRY_DOUBLE(cos, 0.6);
    TRY_DOUBLE(tan, 0.6);
    TRY_DOUBLE(asin, 0.6);
    TRY_DOUBLE(acos, 0.6);
    TRY_DOUBLE(atan, 0.6);
}

/* The first kernels that round a fused product once are the pattern for the later ones. */
static void compare_bytes(const char *name, size_t set, const float *y, float *pattern)
{
    for (size_t i = 0; set == 1 && i < COUNT; i++) {
        pattern[i] = y[i];
        add_to_digest(&kernel_digest, y[i]);
    }
    for (size_t i = 0; set > 1 && i < COUNT; i++)
        CHECK(error_of(y[i], pattern[i], true) == 0, "%s gives %a, but %a on %s", name, pattern[i],
              y[i], lnx_usable_kernels(set)->name);
}

/* A result may be off by ulps, or by the absolute amount. */
static void try_kernel(const char *name, size_t member, long double (*right)(long double),
                       double ulps, double absolute)
{
    static float x[COUNT], y[COUNT], pattern[COUNT];
    static long double expected[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        x[i] = (float)argument(i, FLT_MAX_EXP);
        expected[i] = right(x[i]);
    }
    const lnx_kernels *k;
    for (size_t set = 0; (k = lnx_usable_kernels(set)); set++) {
        lnx_unary_fn *kernel = *(lnx_unary_fn *const *)((const char *)k + member);
        kernel(y, x, COUNT);
        for (size_t i = 0; i < COUNT; i++) {
            double error = error_of(y[i], expected[i], true);
            CHECK_BY_LIBM(error <= ulps || fabsl(y[i] - expected[i]) < absolute,
                          "%s(%a) is %a on %s, off by %g ulp", name, x[i], y[i], k->name, error);
            float alone = x[i];
            kernel(&alone, &alone, 1);
            CHECK(error_of(alone, y[i], true) == 0, "%s(%a) depends on its neighbours", name, x[i]);
        }
        compare_bytes(name, set, y, pattern);
    }
}

static long double sigmoidl(long double x)
{
    return 1 / (1 + expl(-x));
}

static long double softplusl(long double x)
{
    return x > 0 ? x + log1pl(expl(-x)) : log1pl(expl(x));
}

static long double gelul(long double x)
{
    return x * erfcl(-x / sqrtl(2)) / 2;
}

#define TRY_KERNEL(name, ulps, absolute) \
    try_kernel(#name, offsetof(lnx_kernels, name), name##l, ulps, absolute)

static void try_kernels(void)
{
    TRY_KERNEL(exp, 2, 0);
    TRY_KERNEL(expm1, 2, 0);
    TRY_KERNEL(log, 1, 0);
    TRY_KERNEL(log1p, 2, 0);
    TRY_KERNEL(sinh, 3, 0);
    TRY_KERNEL(cosh, 3, 0);
    TRY_KERNEL(tanh, 3, 0);
    TRY_KERNEL(asinh, 3, 0);
    TRY_KERNEL(acosh, 3, 0);
    TRY_KERNEL(atanh, 3, 0);
    TRY_KERNEL(erf, 4, 0);
    TRY_KERNEL(sin, 3, 0);
    TRY_KERNEL(cos, 3, 0);
    TRY_KERNEL(tan, 5, 0);
    TRY_KERNEL(asin, 4, 0);
    TRY_KERNEL(acos, 4, 0);
    TRY_KERNEL(atan, 2, 0);
    TRY_KERNEL(sigmoid, 4, FLT_MIN);
    TRY_KERNEL(softplus, 4, FLT_MIN);
    TRY_KERNEL(gelu, 2, 2e-7);
}

static void try_powers(const double *x, const double *y)
{
    static float bases[COUNT], exponents[COUNT], powers[COUNT], pattern[COUNT];
    static long double expected[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        double power = lnx_pow(x[i], y[i]), error = error_of(power, powl(x[i], y[i]), false);
        CHECK_BY_LIBM(error <= 0.8, "pow(%a, %a) is %a, off by %g ulp", x[i], y[i], power, error);
        add_to_digest(&double_digest, power);
        bases[i] = (float)x[i];
        exponents[i] = (float)y[i];
        expected[i] = powl(bases[i], exponents[i]);
    }
    const lnx_kernels *k;
    for (size_t set = 0; (k = lnx_usable_kernels(set)); set++) {
        k->pow(powers, bases, 1, exponents, 1, COUNT);
        for (size_t i = 0; i < COUNT; i++)
            CHECK_BY_LIBM(error_of(powers[i], expected[i], true) <= 0.51, "pow(%a, %a) is %a on %s",
                          bases[i], exponents[i], powers[i], k->name);
        compare_bytes("pow", set, powers, pattern);
    }
}

/* Every pair of specials, and then powers of every size. */
static void try_all_powers(void)
{
    static double x[COUNT], y[COUNT];
    for (size_t done = 0; done < 3 * COUNT; done += COUNT) {
        for (size_t i = 0, n = done; i < COUNT; i++, n++) {
            bool is_special = n < SPECIAL_COUNT * SPECIAL_COUNT;
            x[i] = is_special ? special(n / SPECIAL_COUNT) : fabs(argument(n, FLT_MAX_EXP));
            y[i] = is_special ? special(n % SPECIAL_COUNT)
                              : (double)random_int(-750, 750) / (n % 3 ? 7 : 1) / lnx_log(x[i]);
        }
        try_powers(x, y);
    }
}

/* Models round these down or up, so each must be the nearest number to the right one. */
static void try_whole_powers(void)
{
    static const int bases[] = {2, 3, 5, 7, 10};
    for (size_t i = 0; i < LNX_COUNT_OF(bases); i++) {
        int n = 0;
        for (int64_t whole = 1; whole < (int64_t)1 << 53; whole *= bases[i], n++) {
            double power = (double)whole;
            CHECK(lnx_pow(bases[i], n) == power && lnx_pow(bases[i], -n) == 1 / power, "%d^%d",
                  bases[i], n);
            CHECK_BY_LIBM(lnx_log(power) == (double)logl(power), "log(%d^%d)", bases[i], n);
            const lnx_kernels *k;
            for (size_t set = 0; power <= 0x1p24 && (k = lnx_usable_kernels(set)); set++) {
                float y;
                k->pow(&y, &(float){(float)bases[i]}, 1, &(float){(float)n}, 1, 1);
                CHECK(y == power, "%d^%d on %s", bases[i], n, k->name);
                k->log(&y, &y, 1);
                CHECK_BY_LIBM(y == (float)logl(power), "log(%d^%d) on %s", bases[i], n, k->name);
            }
        }
    }
    for (int n = -1074; n < 1024; n++)
        CHECK(lnx_pow(2, n) == ldexp(1, n), "2^%d", n);
}

static void try_formulas_for_pi(void)
{
    const lnx_kernels *k;
    for (size_t set = 0; (k = lnx_usable_kernels(set)); set++) {
        float y[] = {1, 1, -1};
        k->atan(&y[0], &y[0], 1);
        k->asin(&y[1], &y[1], 1);
        k->acos(&y[2], &y[2], 1);
        CHECK(4 * y[0] == (float)M_PI && 2 * y[1] == (float)M_PI && y[2] == (float)M_PI, "on %s",
              k->name);
    }
}

int main(void)
{
    try_doubles();
    try_kernels();
    try_all_powers();
    try_whole_powers();
    try_formulas_for_pi();
    /* These change with the functions or the arguments, and never with the system. */
    CHECK(double_digest == 0x5F5FD3F75C5D9ABF, "it is %#" PRIX64, double_digest);
    CHECK(!lnx_usable_kernels(1) || kernel_digest == 0x6A165EFF00E0060F, "it is %#" PRIX64,
          kernel_digest);
    return 0;
}
