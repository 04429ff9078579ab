/* Defines an instruction set's lnx_typed_kernels. Its typed.c first defines:
 *
 *     TYPED_KERNELS             the table's name
 *     DOUBLE_LANES              the doubles in a vector
 *     PANEL_VECTORS             the vectors in a row of a tile of float64 sums
 *     fmadd_doubles(a, b, c)    a * b + c, rounded as the set's fmadd rounds it
 *
 * With HAS_TRUNCATE_TO_BYTES it also has truncate_to_bytes, which casts the first floats of a row
 * sooner than the compiler's loop. That gives their count, or 0 if one does not fit int32. */
#pragma once

#include <math.h>
#include <string.h>

#include "cpu/kernels/typed.h"

#define INLINE static inline __attribute__((always_inline, unused))

/* Runs the statement for each i below count. Unrolling what is left after the last whole vector
 * would make the code much larger. NOLINTBEGIN(*-macro-parentheses) */
#define EACH(i, count, statement) \
    _Pragma("GCC unroll 1") for (size_t i = 0; i < (count); i++) statement
/* NOLINTEND(*-macro-parentheses) */

/* Sets each of count elements at y to the expression, in which i is the element's index. */
#define MAP(type, expression) EACH(i, count, ((type *)y)[i] = (type)(expression))

#define MAP_TO_WIDTH(bits, expression) \
    do {                               \
        if ((bits) == 8)               \
            MAP(uint8_t, expression);  \
        else if ((bits) == 16)         \
            MAP(uint16_t, expression); \
        else if ((bits) == 32)         \
            MAP(uint32_t, expression); \
        else                           \
            MAP(uint64_t, expression); \
    } while (0)

/* Calls one of libm's exact functions in the type of x. */
#define EXACT(function, x) _Generic(x, float : function##f, default : (function))(x)

enum { PARTIALS = 16 }; /* The partial results of a row of floats: as many as a sum has. */

/* Stores a float in an integer type, as lnx_set_real does. */
INLINE void store_truncated(void *y, double x, lnx_dtype to, size_t bits)
{
    uint64_t wide = fabs(x) < 0x1p63   ? (uint64_t)(int64_t)x
                    : isnan(x)         ? 0
                    : x < 0            ? (uint64_t)INT64_MIN
                    : to != LNX_UINT64 ? INT64_MAX
                    : x < 0x1p64       ? (uint64_t)x
                                       : UINT64_MAX;
    const size_t count = 1;
    MAP_TO_WIDTH(bits, wide);
}

#define IS_FLOAT 0

#define T int8_t
#define WRAPPING uint32_t
#define LOWEST INT8_MIN
#define HIGHEST INT8_MAX
#define NAMED(name) int8_##name
#include "cpu/kernels/templates/one_type.h"

#define T uint8_t
#define WRAPPING uint32_t
#define LOWEST 0
#define HIGHEST UINT8_MAX
#define NAMED(name) uint8_##name
#include "cpu/kernels/templates/one_type.h"

#define T int16_t
#define WRAPPING uint32_t
#define LOWEST INT16_MIN
#define HIGHEST INT16_MAX
#define NAMED(name) int16_##name
#include "cpu/kernels/templates/one_type.h"

#define T uint16_t
#define WRAPPING uint32_t
#define LOWEST 0
#define HIGHEST UINT16_MAX
#define NAMED(name) uint16_##name
#include "cpu/kernels/templates/one_type.h"

#define T int32_t
#define WRAPPING uint32_t
#define LOWEST INT32_MIN
#define HIGHEST INT32_MAX
#define NAMED(name) int32_##name
#include "cpu/kernels/templates/one_type.h"

#define T uint32_t
#define WRAPPING uint32_t
#define LOWEST 0
#define HIGHEST UINT32_MAX
#define NAMED(name) uint32_##name
#include "cpu/kernels/templates/one_type.h"

#define T int64_t
#define WRAPPING uint64_t
#define LOWEST INT64_MIN
#define HIGHEST INT64_MAX
#define NAMED(name) int64_##name
#include "cpu/kernels/templates/one_type.h"

#define T uint64_t
#define WRAPPING uint64_t
#define LOWEST 0
#define HIGHEST UINT64_MAX
#define NAMED(name) uint64_##name
#include "cpu/kernels/templates/one_type.h"

#undef IS_FLOAT
#define IS_FLOAT 1

#define T float
#define WRAPPING float
#define LOWEST (-INFINITY)
#define HIGHEST INFINITY
#define NAMED(name) float32_##name
#include "cpu/kernels/templates/one_type.h"

#define T double
#define WRAPPING double
#define LOWEST (-INFINITY)
#define HIGHEST INFINITY
#define NAMED(name) float64_##name
#include "cpu/kernels/templates/one_type.h"

INLINE void repeat_sized(char *restrict y, const char *x, size_t stride, size_t rows, size_t size,
                         size_t count)
{
    typedef uint64_t words __attribute__((vector_size(8 * DOUBLE_LANES)));
    for (; rows--; x += stride, y += size * count) {
        uint64_t element = 0;
        memcpy(&element, x, size);
        const words copies = (words){0} + element * (UINT64_MAX / (UINT64_MAX >> (64 - 8 * size)));
        for (size_t at = 0; at < size * count; at += sizeof copies)
            memcpy(y + at, &copies, sizeof copies);
    }
}

static void repeat(char *restrict y, const char *x, size_t stride, size_t rows, size_t size,
                   size_t count)
{
    if (size == 8)
        repeat_sized(y, x, stride, rows, 8, count);
    else if (size == 4)
        repeat_sized(y, x, stride, rows, 4, count);
    else if (size == 2)
        repeat_sized(y, x, stride, rows, 2, count);
    else
        repeat_sized(y, x, stride, rows, 1, count);
}

/* Selects without a branch, which data would make unpredictable. */
#define MAP_CHOICE(type)             \
    MAP(type, ((const type *)b)[i] ^ \
                  ((((const type *)a)[i] ^ ((const type *)b)[i]) & -(type)(condition[i] != 0)))

static void select_elements(void *y, const uint8_t *condition, const void *a, const void *b,
                            size_t size, size_t count)
{
    if (size == 8)
        MAP_CHOICE(uint64_t);
    else if (size == 4)
        MAP_CHOICE(uint32_t);
    else if (size == 2)
        MAP_CHOICE(uint16_t);
    else
        MAP_CHOICE(uint8_t);
}

static void logic(int kind, uint8_t *y, const uint8_t *a, const uint8_t *b, size_t count,
                  bool of_bits)
{
    if (of_bits && kind == LNX_AND)
        MAP(uint8_t, a[i] & b[i]);
    else if (of_bits && kind == LNX_OR)
        MAP(uint8_t, a[i] | b[i]);
    else if (of_bits)
        MAP(uint8_t, a[i] ^ b[i]);
    else if (kind == LNX_AND)
        MAP(uint8_t, (a[i] != 0) & (b[i] != 0));
    else if (kind == LNX_OR)
        MAP(uint8_t, (a[i] | b[i]) != 0);
    else
        MAP(uint8_t, !a[i] != !b[i]);
}

/* No CPU divides vectors of integers, but a quotient of int32 is exact in double. Only a divisor of
 * -1 can make it overflow. NOLINTBEGIN(clang-analyzer-core.DivideZero) */
INLINE uint32_t divide_narrow(int32_t a, int32_t b)
{
    const int32_t quotient = (int32_t)((double)a / (b == -1 ? 1 : b));
    return b == -1 ? -(uint32_t)quotient : (uint32_t)quotient;
}

static void divide(int64_t *restrict y, const int64_t *a, const int64_t *b, size_t count)
{
    const uint64_t small = 1U << 30;
    uint64_t sizes = 0;
    EACH(i, count, sizes |= ((uint64_t)a[i] + small) | ((uint64_t)b[i] + small));
    if (sizes < 2 * small)
        MAP(int64_t, (int32_t)((double)(int32_t)a[i] / (int32_t)b[i]));
    else
        MAP(uint64_t, b[i] == -1 ? -(uint64_t)a[i] : (uint64_t)(a[i] / b[i]));
}
/* NOLINTEND(clang-analyzer-core.DivideZero) */

/* The shifts and the remainders, for a signed type of that many bits. The statement divides.
 * NOLINTBEGIN(*-macro-parentheses) */
#define SHIFT_OR_DIVIDE(bits, statement)                                                       \
    do {                                                                                       \
        typedef uint##bits##_t word;                                                           \
        if (kind == LNX_SHIFT_LEFT)                                                            \
            MAP(word, (word)a[i] << (b[i] & ((bits)-1)) & -(word)((word)b[i] < (bits)));       \
        else if (kind == LNX_SHIFT_RIGHT)                                                      \
            MAP(word, a[i] >> ((word)b[i] < (bits) ? b[i] : (bits)-1));                        \
        else                                                                                   \
            statement;                                                                         \
        if (kind == LNX_MOD || kind == LNX_FMOD)                                               \
            MAP(word, (word)a[i] - (word)y[i] * (word)b[i]);                                   \
        if (kind == LNX_MOD)                                                                   \
            MAP(word, (word)y[i] + ((word)b[i] & -(word)((y[i] != 0) & ((y[i] ^ b[i]) < 0)))); \
    } while (0)
/* NOLINTEND(*-macro-parentheses) */

static void narrow_binary(int kind, int32_t *restrict y, const int32_t *a, const int32_t *b,
                          size_t count)
{
    SHIFT_OR_DIVIDE(32, MAP(uint32_t, divide_narrow(a[i], b[i])));
}

static void wide_binary(int kind, int64_t *restrict y, const int64_t *a, const int64_t *b,
                        size_t count)
{
    SHIFT_OR_DIVIDE(64, divide(y, a, b, count));
}

/* In double, a quotient below 2^28 has the right whole part, whose product is exact. */
static void fmod_floats(float *restrict y, const float *a, const float *b, size_t count)
{
    int is_hard = 0;
    EACH(i, count, is_hard |= !(fabsf(a[i]) < fabsf(b[i]) * 0x1p28F) | !(fabsf(b[i]) < INFINITY));
    if (is_hard)
        MAP(float, fmodf(a[i], b[i]));
    else
        MAP(float, copysignf((float)(a[i] - (int32_t)((double)a[i] / b[i]) * (double)b[i]), a[i]));
}

#include "cpu/kernels/templates/double_binary.h"
#include "cpu/kernels/templates/double_functions.h"
#include "cpu/kernels/templates/double_product.h"
#include "cpu/kernels/templates/minifloat.h"

const lnx_typed_kernels TYPED_KERNELS = {.of = {[LNX_BOOL] = &uint8_kernels,
                                                [LNX_INT8] = &int8_kernels,
                                                [LNX_UINT8] = &uint8_kernels,
                                                [LNX_INT16] = &int16_kernels,
                                                [LNX_UINT16] = &uint16_kernels,
                                                [LNX_INT32] = &int32_kernels,
                                                [LNX_UINT32] = &uint32_kernels,
                                                [LNX_INT64] = &int64_kernels,
                                                [LNX_UINT64] = &uint64_kernels,
                                                [LNX_FLOAT32] = &float32_kernels,
                                                [LNX_FLOAT64] = &float64_kernels},
                                         .repeat = repeat,
                                         .select = select_elements,
                                         .logic = logic,
                                         .narrow_binary = narrow_binary,
                                         .wide_binary = wide_binary,
                                         .from_bfloat16 = from_bfloat16,
                                         .to_bfloat16 = to_bfloat16,
                                         .decode = decode_minifloats,
                                         .encode = encode_minifloats,
                                         .fmod = fmod_floats,
                                         .double_function = double_function,
                                         .double_binary = double_binary,
                                         .panel_columns = PANEL_COLUMNS,
                                         .multiply = multiply};
