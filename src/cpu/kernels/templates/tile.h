/* The GEMM microkernels, in every size of tile and for every kind of dot product. */
#pragma once

#include "cpu/kernels/templates/epilogue.h"

/* A tile uses only one of the two fields: gcc spills a sum that is cast in each iteration. */
typedef struct accumulator {
    floats f32;
    ints i32;
} accumulator;

typedef accumulator tile_sums[TILE_ROWS][TILE_VECTORS];

INLINE void accumulate(accumulator *sum, ints inputs, ints weights, dot_kind kind)
{
    if (kind == FLOAT_DOT)
        sum->f32 = fmadd((floats)inputs, (floats)weights, sum->f32);
#if defined(HAS_WIDE_DOT) && BYTE_KR == 4 /* With KR 2, dot already takes int16. */
    else if (kind == WIDE_DOT)
        sum->i32 = wide_dot(sum->i32, inputs, weights);
#endif
    else
        sum->i32 = dot(sum->i32, inputs, weights);
}

INLINE void set_sum(accumulator *sum, const void *from, dot_kind kind)
{
    if (kind == FLOAT_DOT)
        sum->f32 = *(const floats *)from;
    else
        sum->i32 = *(const ints *)from;
}

INLINE void start_sums(const lnx_tile *tile, tile_spec spec, tile_sums sums)
{
    if (tile->start) {
        EACH_SUM (spec, r, v)
            set_sum(&sums[r][v], (const ints *)tile->start + v, spec.kind);
    } else {
        EACH_SUM (spec, r, v)
            set_sum(&sums[r][v], (const ints *)tile->sums + r * spec.vectors + v, spec.kind);
    }
}

INLINE void end_sums(const lnx_tile *tile, tile_spec spec, tile_sums sums)
{
    const lnx_epilogue_params *params = tile->params;
    if (EPILOGUE_IN_REGISTERS && spec.kind != WIDE_DOT && params && params->has_fast_path) {
        tile_floats y;
        EACH_SUM (spec, r, v)
            y[r][v] = spec.kind == FLOAT_DOT ? sums[r][v].f32 : to_floats(sums[r][v].i32);
        finish_fast(params, spec, y, tile->row, spec.kind == FLOAT_DOT);
        return;
    }
    void *stored = tile->sums;
    EACH_SUM (spec, r, v) {
        if (spec.kind == FLOAT_DOT)
            ((floats *)stored)[r * spec.vectors + v] = sums[r][v].f32;
        else
            ((ints *)stored)[r * spec.vectors + v] = sums[r][v].i32;
    }
    if (params)
        finish_stored(tile, spec.rows, spec.vectors);
}

/* Loads the weights of one K iteration, and advances past them. */
INLINE void load_weight_row(ints *w, const char **weights, tile_spec spec)
{
    const bool widens = spec.kind == BYTE_DOT && BYTE_KR == 2;
    const size_t size = (size_t)LANES * (widens ? 2 : 4);
    UNROLL
    for (size_t v = 0; v < spec.vectors; v++)
#if BYTE_KR == 2
        w[v] = widens ? load_weights(*weights + v * size) : load_ints(*weights + v * size, LANES);
#else
        w[v] = load_ints(*weights + v * size, LANES);
#endif
    *weights += spec.vectors * size;
}

INLINE void matrix_tile(const lnx_tile *tile, tile_spec spec)
{
    tile_sums sums;
    start_sums(tile, spec, sums);
    const char *weights = tile->weights, *prefetch = tile->prefetch, *const *rows = tile->rows;
    size_t k = 0;
    do {
        size_t at = tile->offsets[k] + tile->shift, end = at + 4 * tile->k_iterations;
        do {
            ints w[TILE_VECTORS];
            load_weight_row(w, &weights, spec);
            __builtin_prefetch(prefetch, 0, 2);
            EACH_SUM (spec, r, v)
                accumulate(&sums[r][v], load_splat(rows[r] + at), w[v], spec.kind);
            prefetch += tile->prefetch_step;
            at += 4;
        } while (at != end);
    } while (++k < tile->kernel_rows);
    end_sums(tile, spec, sums);
}

/* These apply X to each size of tile. */
/* clang-format off */
#if TILE_VECTORS == 4
#define EACH_WIDTH(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2) X(__VA_ARGS__, 3) X(__VA_ARGS__, 4)
#else
#define EACH_WIDTH(X, ...) X(__VA_ARGS__, 1) X(__VA_ARGS__, 2)
#endif
#define UP_TO_5(...) EACH_WIDTH(__VA_ARGS__, 1) EACH_WIDTH(__VA_ARGS__, 2) \
    EACH_WIDTH(__VA_ARGS__, 3) EACH_WIDTH(__VA_ARGS__, 4) EACH_WIDTH(__VA_ARGS__, 5)
#define UP_TO_6(...) UP_TO_5(__VA_ARGS__) EACH_WIDTH(__VA_ARGS__, 6)
/* clang-format on */

#define DEFINE_TILE(shape, kind, rows, vectors)                           \
    static void shape##_##kind##_##rows##x##vectors(const lnx_tile *tile) \
    {                                                                     \
        shape##_tile(tile, (tile_spec){rows, vectors, kind##_DOT});       \
    }
#define LIST_TILE(shape, kind, rows, vectors) \
    [(rows)-1][(vectors)-1] = shape##_##kind##_##rows##x##vectors,

/* In these tiles, the KR inputs of an iteration fill one 32-bit lane. */
#define DEFINE_GEMM_CONFIG(name, shape, kind, mr, kr, weight_size, pack)         \
    UP_TO_##mr(DEFINE_TILE, shape, kind)                                         \
        LNX_GEMM_CONFIG(name, mr, TILE_VECTORS, kr, 4 / (kr), weight_size, pack, \
                        UP_TO_##mr(LIST_TILE, shape, kind))

DEFINE_GEMM_CONFIG(float_gemm, matrix, FLOAT, 6, 1, 4, lnx_pack_floats);
#ifndef FLOAT_GEMM
#define FLOAT_GEMM float_gemm
#endif
#ifndef BYTE_GEMM
#define BYTE_GEMM byte_gemm
DEFINE_GEMM_CONFIG(byte_gemm, matrix, BYTE, 6, BYTE_KR, 1, lnx_pack_bytes);
#endif
