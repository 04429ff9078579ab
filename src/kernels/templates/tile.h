/* The tiles of a matrix product, in every size, for floats and for bytes. */
#pragma once

#include "kernels/templates/lanes.h"

typedef enum step_kind { FLOAT_STEP, BYTE_STEP, SMALL_STEP } step_kind;

/* The bytes of one vector of weights. */
INLINE size_t weights_size(step_kind kind)
{
    return (size_t)LANES * (kind == BYTE_STEP ? BYTE_DEPTH : 4);
}

INLINE ints step_weights(const char *at, step_kind kind)
{
#if BYTE_DEPTH == 2
    if (kind == BYTE_STEP)
        return load_weights(at);
#endif
    (void)kind;
    return load_ints(at, LANES);
}

INLINE ints step(ints sums, ints inputs, ints weights, step_kind kind)
{
#ifdef HAS_SMALL_DOT
    if (kind == SMALL_STEP)
        return small_dot(sums, inputs, weights);
#endif
    if (kind == FLOAT_STEP)
        return (ints)fused((floats)inputs, (floats)weights, (floats)sums);
    return dot(sums, inputs, weights);
}

INLINE void multiply(const lnx_tile *tile, size_t rows, size_t vectors, step_kind kind)
{
    ints sums[LNX_MAX_TILE_ROWS][TILE_VECTORS], *kept = tile->sums;
    const char *inputs[LNX_MAX_TILE_ROWS];
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        inputs[r] = tile->rows[r];
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = tile->accumulates ? kept[r * vectors + v] : (ints){0};
    }
    const char *weights = tile->weights, *prefetch = tile->prefetch;
    const size_t prefetch_step = tile->prefetch_step;
    size_t run = 0;
    do {
        size_t at = tile->offsets[run], end = at + 4 * tile->steps;
        do {
            ints w[TILE_VECTORS];
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                w[v] = step_weights(weights + v * weights_size(kind), kind);
            __builtin_prefetch(prefetch, 0, 2);
            UNROLL
            for (size_t r = 0; r < rows; r++) {
                ints x = load_splat(inputs[r] + at);
                UNROLL
                for (size_t v = 0; v < vectors; v++)
                    sums[r][v] = step(sums[r][v], x, w[v], kind);
            }
            weights += vectors * weights_size(kind);
            prefetch += prefetch_step;
            at += 4;
        } while (at != end);
    } while (++run < tile->runs);
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            kept[r * vectors + v] = sums[r][v];
    }
}

#if TILE_VECTORS == 4
#define EACH_WIDTH(X, kind, rows) \
    X(kind, rows, 1)              \
    X(kind, rows, 2)              \
    X(kind, rows, 3)              \
    X(kind, rows, 4)
#else
#define EACH_WIDTH(X, kind, rows) \
    X(kind, rows, 1)              \
    X(kind, rows, 2)
#endif
#define EACH_LOW_TILE(X, kind) \
    EACH_WIDTH(X, kind, 1)     \
    EACH_WIDTH(X, kind, 2)     \
    EACH_WIDTH(X, kind, 3)     \
    EACH_WIDTH(X, kind, 4)     \
    EACH_WIDTH(X, kind, 5)
#define EACH_TILE(X, kind) \
    EACH_LOW_TILE(X, kind) \
    EACH_WIDTH(X, kind, 6)

#define DEFINE_TILE(kind, rows, vectors)                               \
    static void tile_##kind##_##rows##x##vectors(const lnx_tile *tile) \
    {                                                                  \
        multiply(tile, rows, vectors, kind##_STEP);                    \
    }
#define LIST_TILE(kind, rows, vectors) [(rows)-1][(vectors)-1] = tile_##kind##_##rows##x##vectors,

EACH_TILE(DEFINE_TILE, FLOAT)
EACH_TILE(DEFINE_TILE, BYTE)
static const lnx_products float_products = {1, 6, TILE_VECTORS, {EACH_TILE(LIST_TILE, FLOAT)}};
static const lnx_products byte_products = {
    BYTE_DEPTH, 6, TILE_VECTORS, {EACH_TILE(LIST_TILE, BYTE)}};

#ifdef HAS_SMALL_DOT /* It needs one more register, and so has one row less. */
EACH_LOW_TILE(DEFINE_TILE, SMALL)
static const lnx_products small_products = {4, 5, TILE_VECTORS, {EACH_LOW_TILE(LIST_TILE, SMALL)}};
#else
#define small_products byte_products
#endif

static void widen(void *y, const uint8_t *x, size_t count)
{
    typedef uint8_t narrow __attribute__((vector_size(2 * LANES)));
    typedef uint16_t wide __attribute__((vector_size(4 * LANES)));
    uint16_t *to = y;
    for (; count >= sizeof(narrow);
         count -= sizeof(narrow), x += sizeof(narrow), to += sizeof(narrow)) {
        narrow from;
        memcpy(&from, x, sizeof from);
        store_ints(to, (ints) __builtin_convertvector(from, wide), LANES);
    }
    while (count--)
        *to++ = *x++;
}
