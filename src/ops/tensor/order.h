/* Orders elements by integer keys, and keeps ranked entries in a heap. */
#pragma once

#include <string.h>

#include "base/element.h"

/* Reads the keys of a tensor of scalars. A key sorts as its element does among others of its type.
 * Zeros of both signs have one key, and every NaN has the greatest. */
typedef struct lnx_key_reader {
    const lnx_tensor *x;
    size_t size;       /* The bytes of an element, or 0 for the types that are read the slow way. */
    uint64_t flip;     /* For integers, the sign bit, if they have one. */
    uint64_t infinity; /* For floats, the bits of infinity, shifted out through the sign. */
} lnx_key_reader;

static inline lnx_key_reader lnx_keys_of(const lnx_tensor *x)
{
    const uint64_t infinity = x->dtype == LNX_FLOAT64                               ? 0xFFEULL << 52
                              : x->dtype == LNX_FLOAT16                             ? 0xF8ULL << 56
                              : x->dtype == LNX_FLOAT32 || x->dtype == LNX_BFLOAT16 ? 0xFFULL << 56
                                                                                    : 0;
    const bool is_plain = infinity || lnx_dtype_in(x->dtype, LNX_INTEGERS);
    return (lnx_key_reader){x, is_plain ? lnx_dtype_bits(x->dtype) / 8 : 0,
                            (uint64_t)lnx_dtype_in(x->dtype, LNX_SIGNED) << 63, infinity};
}

static inline uint64_t lnx_top_bits(const void *data, size_t index, size_t size)
{
    uint64_t bits = 0;
    memcpy(&bits, (const char *)data + index * size, size);
    return bits << (64 - 8 * size);
}

/* The key of a float that is not NaN, from its bits at the top of a word. */
static inline uint64_t lnx_float_key(uint64_t bits)
{
    const uint64_t negative = -(bits >> 63), middle = 1ULL << 63;
    return middle + ((bits & ~middle) ^ negative) - negative;
}

static inline __attribute__((always_inline)) uint64_t lnx_key_at(const lnx_key_reader *keys,
                                                                 size_t index)
{
    if (!keys->size)
        return lnx_order_key(keys->x, index);
    const uint64_t bits = keys->size == 8   ? lnx_top_bits(keys->x->data, index, 8)
                          : keys->size == 4 ? lnx_top_bits(keys->x->data, index, 4)
                          : keys->size == 2 ? lnx_top_bits(keys->x->data, index, 2)
                                            : lnx_top_bits(keys->x->data, index, 1);
    if (!keys->infinity)
        return bits ^ keys->flip;
    return lnx_float_key(bits) | -(uint64_t)(bits << 1 > keys->infinity);
}

/* A key above a position, so that one comparison without a branch orders both. */
typedef __uint128_t lnx_ranked;

static inline lnx_ranked lnx_rank_entry(uint64_t key, uint64_t position)
{
    return (lnx_ranked)key << 64 | position;
}

/* Fills a hole in a heap that has its least entry on top. */
static inline void lnx_sift_down(lnx_ranked *heap, size_t size, size_t hole, lnx_ranked entry)
{
    for (size_t child; (child = 2 * hole + 1) < size; hole = child) {
        if (child + 1 < size)
            child += heap[child + 1] < heap[child];
        if (entry <= heap[child])
            break;
        heap[hole] = heap[child];
    }
    heap[hole] = entry;
}
