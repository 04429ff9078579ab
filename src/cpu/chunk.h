/* A chunk is a short, dense part of a row. These functions convert up to one chunk between float32,
 * float16 and the integral types, as the cast operator does. */
#pragma once

#include "cpu/parallel.h"

enum { LNX_CHUNK = 512 }; /* A round figure, with which all chunks fit in the first-level cache. */

typedef union lnx_chunk {
    float floats[LNX_CHUNK];
    int64_t ints[LNX_CHUNK];
    uint8_t bytes[LNX_CHUNK];
} lnx_chunk;

/* Sets each of count elements at y to the expression, in which i is the element's index. */
#define LNX_MAP(type, expression)      \
    for (size_t i = 0; i < count; i++) \
    ((type *)y)[i] = (type)(expression)

#define LNX_AT(type, elements) (((const type *)(elements))[i])

static inline bool lnx_is_integral(lnx_dtype dtype)
{
    return dtype == LNX_INT64 || dtype == LNX_INT32 || dtype == LNX_BOOL ||
           lnx_dtype_is_byte(dtype);
}

void lnx_widen_to_floats(void *restrict y, lnx_dtype dtype, const void *x, size_t count);
void lnx_narrow_ints(void *restrict y, lnx_dtype dtype, const int64_t *x, size_t count);

/* The operand's elements at x as int64: x itself, or a copy in room. */
const int64_t *lnx_as_ints(const lnx_tensor *operand, const void *x, size_t count, lnx_chunk *room);

/* Converts x[0] from the type of the job's operand to that of its result. */
void lnx_cast_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count);
