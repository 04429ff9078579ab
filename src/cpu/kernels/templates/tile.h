/* The tiles of matrix products and depthwise convolutions, in every size and for every step. */
#pragma once

#include "cpu/kernels/templates/epilogue.h"

typedef enum step_kind { FLOAT_STEP, BYTE_STEP, SMALL_STEP, WIDE_STEP } step_kind;

/* The bytes of one vector of weights. */
INLINE size_t weights_size(step_kind kind)
{
    return (size_t)LANES * (kind == BYTE_STEP && BYTE_DEPTH == 2 ? 2 : 4);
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

/* A tile uses one of the two. gcc spills a sum that is cast from step to step. */
typedef struct total_lanes {
    floats real;
    ints whole;
} total_lanes;

typedef total_lanes tile_sums[LNX_MAX_TILE_ROWS][TILE_VECTORS];

INLINE void step(total_lanes *sum, ints inputs, ints weights, step_kind kind)
{
    if (kind == FLOAT_STEP)
        sum->real = fused((floats)inputs, (floats)weights, sum->real);
#ifdef HAS_SMALL_DOT
    else if (kind == SMALL_STEP)
        sum->whole = small_dot(sum->whole, inputs, weights);
#endif
#if defined(HAS_WIDE_DOT) && BYTE_DEPTH == 4 /* At depth 2, dot is that step. */
    else if (kind == WIDE_STEP)
        sum->whole = wide_dot(sum->whole, inputs, weights);
#endif
    else

        sum->whole = dot(sum->whole, inputs, weights);
}

/* The constants that a tile is compiled for. */
typedef struct tile_form {
    size_t rows, vectors;
    step_kind kind;
} tile_form;

INLINE void set_sum(total_lanes *sum, const void *from, step_kind kind)
{
    if (kind == FLOAT_STEP)
        sum->real = *(const floats *)from;
    else
        sum->whole = *(const ints *)from;
}

INLINE void start_sums(const lnx_tile *tile, tile_form form, tile_sums sums)
{
    if (tile->start) {
        EACH_SUM (form, r, v)
            set_sum(&sums[r][v], (const ints *)tile->start + v, form.kind);
    } else {
        EACH_SUM (form, r, v)
            set_sum(&sums[r][v], (const ints *)tile->sums + r * form.vectors + v, form.kind);
    }
}

INLINE void end_sums(const lnx_tile *tile, tile_form form, tile_sums sums)
{
    const lnx_epilogue_params *f = tile->params;
    if (FINISHES_IN_REGISTERS && form.kind != WIDE_STEP && f && f->is_direct) {
        tile_floats y;
        EACH_SUM (form, r, v)
            y[r][v] = form.kind == FLOAT_STEP ? sums[r][v].real : to_floats(sums[r][v].whole);
        finish_directly(f, (tile_size){form.rows, form.vectors}, y, tile->row,
                        form.kind == FLOAT_STEP);
        return;
    }
    void *kept = tile->sums;
    EACH_SUM (form, r, v) {
        if (form.kind == FLOAT_STEP)
            ((floats *)kept)[r * form.vectors + v] = sums[r][v].real;
        else
            ((ints *)kept)[r * form.vectors + v] = sums[r][v].whole;
    }
    if (f)
        finish_stored(tile, form.rows, form.vectors);
}

INLINE void load_step(ints *w, const char **weights, tile_form form)
{
    UNROLL
    for (size_t v = 0; v < form.vectors; v++)
        w[v] = step_weights(*weights + v * weights_size(form.kind), form.kind);
    *weights += form.vectors * weights_size(form.kind);
}

INLINE void matrix_tile(const lnx_tile *tile, tile_form form)
{
    tile_sums sums;
    start_sums(tile, form, sums);
    const char *weights = tile->weights, *prefetch = tile->prefetch, *const *rows = tile->rows;
    size_t run = 0;
    do {
        size_t at = tile->offsets[run] + tile->shift, end = at + 4 * tile->steps;
        do {
            ints w[TILE_VECTORS];
            load_step(w, &weights, form);
            __builtin_prefetch(prefetch, 0, 2);
            EACH_SUM (form, r, v)
                step(&sums[r][v], load_splat(rows[r] + at), w[v], form.kind);
            prefetch += tile->prefetch_step;
            at += 4;
        } while (at != end);
    } while (++run < tile->runs);
    end_sums(tile, form, sums);
}

/* Integer inputs are staged, with room to read a whole vector. Floats are read where they lie. */
INLINE void depthwise_tile(const lnx_tile *tile, tile_form form)
{
    tile_sums sums;
    start_sums(tile, form, sums);
    const char *weights = tile->weights, *const *rows = tile->rows;
    size_t run = 0,
           channels = form.kind == FLOAT_STEP ? tile->params->channels : form.vectors * LANES;
    bool is_whole = channels == form.vectors * LANES;
    do {
        ptrdiff_t at = (ptrdiff_t)(tile->offsets[run] + tile->shift); /* It may lead backward. */
        ints w[TILE_VECTORS];
        load_step(w, &weights, form);
        if (is_whole) {
            EACH_SUM (form, r, v)
                step(&sums[r][v], load_ints(rows[r] + at + v * sizeof(ints), LANES), w[v],
                     form.kind);
        } else {
            EACH_SUM (form, r, v) {
                const char *x = rows[r] + at + v * sizeof(ints);
                step(&sums[r][v],
                     v + 1 < form.vectors ? load_ints(x, LANES) : load_part(x, channels % LANES),
                     w[v], form.kind);
            }
        }
    } while (++run < tile->runs);
    end_sums(tile, form, sums);
}

#if TILE_VECTORS == 4
#define EACH_WIDTH(X, ...) \
    X(__VA_ARGS__, 1)      \
    X(__VA_ARGS__, 2)      \
    X(__VA_ARGS__, 3)      \
    X(__VA_ARGS__, 4)
#else
#define EACH_WIDTH(X, ...) \
    X(__VA_ARGS__, 1)      \
    X(__VA_ARGS__, 2)
#endif
#define UP_TO_5(X, ...)           \
    EACH_WIDTH(X, __VA_ARGS__, 1) \
    EACH_WIDTH(X, __VA_ARGS__, 2) \
    EACH_WIDTH(X, __VA_ARGS__, 3) \
    EACH_WIDTH(X, __VA_ARGS__, 4) \
    EACH_WIDTH(X, __VA_ARGS__, 5)
#define UP_TO_6(X, ...)     \
    UP_TO_5(X, __VA_ARGS__) \
    EACH_WIDTH(X, __VA_ARGS__, 6)

#define DEFINE_TILE(shape, kind, rows, vectors)                           \
    static void shape##_##kind##_##rows##x##vectors(const lnx_tile *tile) \
    {                                                                     \
        shape##_tile(tile, (tile_form){rows, vectors, kind##_STEP});      \
    }
#define LIST_TILE(shape, kind, rows, vectors) \
    [(rows)-1][(vectors)-1] = shape##_##kind##_##rows##x##vectors,

#define DEFINE_GEMM_CONFIG(name, shape, kind, depth, rows)                       \
    UP_TO_##rows(DEFINE_TILE, shape, kind) static const lnx_gemm_config name = { \
        depth, rows, TILE_VECTORS, {UP_TO_##rows(LIST_TILE, shape, kind)}}

DEFINE_GEMM_CONFIG(float_gemm, matrix, FLOAT, 1, 6);
DEFINE_GEMM_CONFIG(byte_gemm, matrix, BYTE, BYTE_DEPTH, 6);
DEFINE_GEMM_CONFIG(depthwise_floats, depthwise, FLOAT, 1, 5);
DEFINE_GEMM_CONFIG(depthwise_bytes, depthwise, BYTE, BYTE_DEPTH, 5);
#ifdef HAS_SMALL_DOT /* It needs one more register, and so has one row less. */
DEFINE_GEMM_CONFIG(small_gemm, matrix, SMALL, 4, 5);
#else
#define small_gemm byte_gemm
#endif
