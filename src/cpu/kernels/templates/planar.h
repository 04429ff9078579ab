/* The kernels of kernels/planar.h. */
#pragma once

#include "cpu/kernels/templates/lanes.h"

/* A tile's sums fill the registers as a GEMM tile's do. One of few rows is wide on every
 * instruction set, since fewer sums would wait for one another. */
enum { PLANAR_ROWS = 6, PLANAR_VECTORS = 4, FEW_PLANAR_ROWS = 2 };

INLINE size_t planar_vectors(size_t rows)
{
    return rows <= FEW_PLANAR_ROWS ? PLANAR_VECTORS : TILE_VECTORS;
}

/* Computes count columns from that one on, over one block of terms from first on. */
INLINE void correlate_tile(const lnx_correlation *c, size_t first, size_t column, size_t count,
                           size_t rows, size_t vectors)
{
    floats sums[PLANAR_ROWS][PLANAR_VECTORS];
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = splat(0);
    const size_t terms = c->terms, end = lnx_min(first + LNX_SUM_TERMS, terms);
    for (size_t k = first; k < end; k++) {
        const float *at = c->x + c->offsets[k] + column;
        floats x[PLANAR_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            x[v] = load(at + v * LANES, lanes_left(v, vectors, count));
        UNROLL
        for (size_t r = 0; r < rows; r++) {
            floats w = (floats)load_splat(c->weights + (r * terms + k) * sizeof(float));
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[r][v] = fmadd(w, x[v], sums[r][v]);
        }
    }
    float *y = c->y + column;
    const size_t stride = c->y_stride;
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            float *at = y + r * stride + v * LANES;
            size_t left = lanes_left(v, vectors, count);
            store(at, first ? load(at, left) + sums[r][v] : sums[r][v], left);
        }
    }
}

INLINE void correlate_rows(const lnx_correlation *c, size_t first, size_t rows)
{
    const size_t width = planar_vectors(rows) * LANES, pair = (size_t)2 * LANES;
    size_t column = 0;
    for (; column + width <= c->count; column += width)
        correlate_tile(c, first, column, width, rows, planar_vectors(rows));
    for (; column + LANES < c->count; column += pair)
        correlate_tile(c, first, column, c->count - column, rows, 2);
    if (column < c->count)
        correlate_tile(c, first, column, c->count - column, rows, 1);
}

static void correlate(const lnx_correlation *all)
{
    lnx_correlation c = *all;
    for (size_t rows; c.rows; c.rows -= rows) {
        /* The last two tiles share their rows evenly. */
        rows = c.rows <= PLANAR_ROWS ? c.rows : lnx_min((c.rows + 1) / 2, PLANAR_ROWS);
        for (size_t first = 0; first < c.terms; first += LNX_SUM_TERMS) {
            UNROLL
            for (size_t known = 1; known <= PLANAR_ROWS; known++)
                if (known == rows)
                    correlate_rows(&c, first, known);
        }
        c.y += rows * c.y_stride;
        c.weights += rows * c.terms * sizeof(float);
    }
}

typedef uint64_t float_pairs __attribute__((vector_size(8 * LANES)));

/* Loads every second element, up to count of them, and reads nothing past the last. */
INLINE floats load_even(const float *x, size_t count)
{
    size_t span = 2 * count - 1;
    floats low = load(x, span), high = span > LANES ? load(x + LANES, span - LANES) : low;
    union {
        floats halves[2];
        float_pairs pairs;
    } both = {{low, high}};
    return (floats) __builtin_convertvector(both.pairs, uints); /* This keeps the low of a pair. */
}

INLINE void copy_strided_by(lnx_strided_rows s, size_t step)
{
    for (size_t r = 0; r < s.rows; r++) {
        const float *x = s.x + r * s.x_stride;
        float *y = s.y + r * s.y_stride;
        size_t i = 0;
        for (; i + LANES < s.count; i += LANES)
            store(y + i, step == 1 ? load(x + i, LANES) : load_even(x + 2 * i, LANES + 1), LANES);
        size_t left = s.count - i;
        store(y + i, step == 1 ? load(x + i, left) : load_even(x + 2 * i, left), left);
    }
}

static void copy_strided(const lnx_strided_rows *rows)
{
    const lnx_strided_rows s = *rows;
    if (s.step == 1) {
        copy_strided_by(s, 1);
    } else if (s.step == 2) {
        copy_strided_by(s, 2);
    } else {
        for (size_t r = 0; r < s.rows; r++)
            for (size_t i = 0; i < s.count; i++)
                s.y[r * s.y_stride + i] = s.x[r * s.x_stride + i * s.step];
    }
}

static void fill_floats(float *y, float value, size_t count)
{
    for (size_t i = 0; i < count; i += LANES)
        store(y + i, splat(value), count - i);
}

typedef enum tap_fold { TAP_SUM, TAP_MAX, TAP_ARGMAX } tap_fold;

INLINE void pool_vectors(float *y, const float *x, const size_t *offsets, size_t taps,
                         tap_fold fold, size_t vectors)
{
    floats result[PLANAR_VECTORS], best[PLANAR_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        result[v] = splat(fold == TAP_SUM ? 0 : -INFINITY);
        best[v] = splat(-1);
    }
    for (size_t k = 0; k < taps; k++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            floats tap = load(x + offsets[k] + v * LANES, LANES);
            best[v] = blend(tap > result[v], splat((float)(int32_t)k), best[v]);
            result[v] = fold == TAP_SUM ? result[v] + tap : vmax(tap, result[v]);
        }
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        store(y + v * LANES, fold == TAP_ARGMAX ? best[v] : result[v], LANES);
}

INLINE void pool_taps(float *y, const float *x, const size_t *offsets, size_t taps, size_t count,
                      tap_fold fold)
{
    const size_t width = (size_t)PLANAR_VECTORS * LANES;
    size_t i = 0;
    for (; i + width <= count; i += width)
        pool_vectors(y + i, x + i, offsets, taps, fold, PLANAR_VECTORS);
    for (; i < count; i += LANES)
        pool_vectors(y + i, x + i, offsets, taps, fold, 1);
}

static void sum_taps(float *y, const float *x, const size_t *offsets, size_t taps, size_t count)
{
    pool_taps(y, x, offsets, taps, count, TAP_SUM);
}

static void max_taps(float *y, const float *x, const size_t *offsets, size_t taps, size_t count)
{
    pool_taps(y, x, offsets, taps, count, TAP_MAX);
}

static void argmax_taps(float *y, const float *x, const size_t *offsets, size_t taps, size_t count)
{
    pool_taps(y, x, offsets, taps, count, TAP_ARGMAX);
}

static const lnx_planar_kernels planar_kernels = {correlate, copy_strided, fill_floats,
                                                  sum_taps,  max_taps,     argmax_taps};
