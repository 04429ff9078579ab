/* Small helpers that every folder uses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "lonnx/lonnx.h"

#define LNX_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define LNX_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

/* Returns from the calling function if the expression's status is a failure. */
#define LNX_TRY(expression)              \
    do {                                 \
        lnx_status tried = (expression); \
        if (tried != LNX_OK)             \
            return tried;                \
    } while (0)

enum { LNX_CACHE_LINE = 64 };

typedef struct lnx_bytes {
    const uint8_t *data;
    size_t size;
} lnx_bytes;

static inline size_t lnx_min(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t lnx_max(size_t a, size_t b)
{
    return a > b ? a : b;
}

/* The divisor must not be 0, which static analysis cannot always see. */
static inline size_t lnx_divide_up(size_t value, size_t divisor)
{
    return value / divisor + (value % divisor != 0); /* NOLINT(*.DivideZero) */
}

static inline size_t lnx_round_up(size_t value, size_t multiple)
{
    return lnx_divide_up(value, multiple) * multiple;
}

static inline int64_t lnx_clamp(int64_t value, int64_t low, int64_t high)
{
    return value < low ? low : value > high ? high : value;
}

/* a * b, or SIZE_MAX on overflow, which no allocation grants. */
static inline size_t lnx_times(size_t a, size_t b)
{
    size_t product;
    return __builtin_mul_overflow(a, b, &product) ? SIZE_MAX : product;
}

/* POSIX's stpcpy: copies the text with its NUL, and returns where that NUL is. */
static inline char *lnx_stpcpy(char *to, const char *text)
{
    const size_t size = strlen(text);
    return (char *)memcpy(to, text, size + 1) + size;
}
