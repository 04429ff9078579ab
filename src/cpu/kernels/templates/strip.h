/* Reads the parts of a group in a strip of low-bit weights, for vector v of its columns. */
#pragma once

#include "cpu/kernels/lowbit.h"
#include "cpu/kernels/templates/half.h"

enum {
    STRIP_WIDTH = LNX_STRIP_VECTORS * LANES,
    WORD_ROW_BYTES = STRIP_WIDTH * sizeof(int32_t),
    STRIP_PREFETCH = 2048 /* A round figure, in bytes, which covers the latency of memory. */
};

INLINE floats load_scales(const lnx_strip *strip, const char *group, size_t v)
{
    if (strip->scale_size == sizeof(float))
        return (floats)load_ints(group + v * sizeof(floats), LANES);
    return load_halves((const uint16_t *)group + v * LANES);
}

INLINE floats load_zeros(const lnx_strip *strip, const char *group, size_t v)
{
    const char *zeros = group + STRIP_WIDTH * strip->scale_size;
    if (strip->zero_size == sizeof(float))
        return (floats)load_ints(zeros + v * sizeof(floats), LANES);
    return to_floats(load_bytes((const uint8_t *)zeros + v * LANES, LANES) - LNX_BYTE_ZERO_OFFSET);
}

INLINE ints load_words(const char *words, size_t row, size_t v)
{
    return load_ints(words + row * WORD_ROW_BYTES + v * sizeof(ints), LANES);
}

INLINE void prefetch_strip(const char *at, size_t size)
{
    UNROLL
    for (size_t i = 0; i < size; i += LNX_CACHE_LINE)
        __builtin_prefetch(at + STRIP_PREFETCH + i);
}
