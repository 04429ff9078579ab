/* The tiles of a matrix product, in every size, for floats and for bytes. */
#pragma once

#include "kernels/templates/lanes.h"

/* The bytes of one vector of weights. */
INLINE size_t weights_size(bool is_float)
{
    return (size_t)LANES * (is_float ? 4 : BYTE_DEPTH);
}

INLINE ints step_weights(const char *at, bool is_float)
{
    return is_float ? load_ints(at, LANES) : load_weights(at);
}

INLINE ints step(ints sums, ints inputs, ints weights, bool is_float)
{
    if (is_float)
        return (ints)fused((floats)inputs, (floats)weights, (floats)sums);
    return dot(sums, inputs, weights);
}

INLINE void multiply(const lnx_tile *tile, size_t rows, size_t vectors, bool is_float)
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
                w[v] = step_weights(weights + v * weights_size(is_float), is_float);
            __builtin_prefetch(prefetch, 0, 2);
            UNROLL
            for (size_t r = 0; r < rows; r++) {
                ints x = load_splat(inputs[r] + at);
                UNROLL
                for (size_t v = 0; v < vectors; v++)
                    sums[r][v] = step(sums[r][v], x, w[v], is_float);
            }
            weights += vectors * weights_size(is_float);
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
#define EACH_WIDTH(X, rows) \
    X(rows, 1)              \
    X(rows, 2)              \
    X(rows, 3)              \
    X(rows, 4)
#else
#define EACH_WIDTH(X, rows) \
    X(rows, 1)              \
    X(rows, 2)
#endif
#define EACH_TILE(X) \
    EACH_WIDTH(X, 1) \
    EACH_WIDTH(X, 2) \
    EACH_WIDTH(X, 3) \
    EACH_WIDTH(X, 4) \
    EACH_WIDTH(X, 5) \
    EACH_WIDTH(X, 6)

#define DEFINE_TILES(rows, vectors)                                \
    static void tile_f32_##rows##x##vectors(const lnx_tile *tile)  \
    {                                                              \
        multiply(tile, rows, vectors, true);                       \
    }                                                              \
    static void tile_u8s8_##rows##x##vectors(const lnx_tile *tile) \
    {                                                              \
        multiply(tile, rows, vectors, false);                      \
    }
EACH_TILE(DEFINE_TILES)

#define FLOAT_TILE(rows, vectors) [(rows)-1][(vectors)-1] = tile_f32_##rows##x##vectors,
#define BYTE_TILE(rows, vectors) [(rows)-1][(vectors)-1] = tile_u8s8_##rows##x##vectors,

static inline void widen(void *y, const uint8_t *x, size_t count)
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
