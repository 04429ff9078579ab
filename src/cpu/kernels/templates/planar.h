/* The kernels of kernels/planar.h. */
#pragma once

#include "cpu/kernels/templates/lanes.h"

/* A tile's sums fill the registers as a GEMM tile's do. One of few rows is wide on every
 * instruction set, since fewer sums would wait for one another. */
enum { PLANAR_ROWS = 6, PLANAR_VECTORS = 4, FEW_PLANAR_ROWS = 2, LONE_ROW_VECTORS = 8 };

INLINE size_t planar_vectors(size_t rows)
{
    return rows == 1 ? LONE_ROW_VECTORS : rows <= FEW_PLANAR_ROWS ? PLANAR_VECTORS : TILE_VECTORS;
}

/* Computes count columns from that one on, over one block of terms from first on. */
INLINE void correlate_tile(const lnx_correlation *c, size_t first, size_t column, size_t count,
                           size_t rows, size_t vectors)
{
    floats sums[PLANAR_ROWS][LONE_ROW_VECTORS];
    UNROLL
    for (size_t i = 0; i < rows * vectors; i++)
        sums[i / vectors][i % vectors] = splat(0);
    const size_t terms = c->terms, end = lnx_min(first + LNX_SUM_TERMS, terms);
    for (size_t k = first; k < end; k++) {
        const float *at = c->x + c->offsets[k] + column;
        floats x[LONE_ROW_VECTORS];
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

typedef void correlate_fn(const lnx_correlation *c, size_t first, size_t column);

/* The whole tiles of each height are a function, and so is their rest. In one function, gcc would
 * spill the rows' pointers. */
#define DEFINE_CORRELATION(rows)                                                             \
    static void correlate_whole_##rows(const lnx_correlation *all, size_t first, size_t end) \
    {                                                                                        \
        const lnx_correlation c = *all;                                                      \
        const size_t width = planar_vectors(rows) * LANES;                                   \
        for (size_t column = 0; column < end; column += width)                               \
            correlate_tile(&c, first, column, width, rows, planar_vectors(rows));            \
    }                                                                                        \
    static void correlate_rest_##rows(const lnx_correlation *c, size_t first, size_t column) \
    {                                                                                        \
        correlate_rest(c, first, column, rows);                                              \
    }
#define LIST_CORRELATION(rows) {correlate_whole_##rows, correlate_rest_##rows},
#define EACH_PLANAR_HEIGHT(X) \
    X(1)                      \
    X(2)                      \
    X(3)                      \
    X(4)                      \
    X(5)                      \
    X(6)

INLINE void correlate_rest(const lnx_correlation *c, size_t first, size_t column, size_t rows)
{
    const size_t half = (size_t)LONE_ROW_VECTORS / 2 * LANES, pair = (size_t)2 * LANES;
    if (rows == 1 && column + half <= c->count) {
        correlate_tile(c, first, column, half, rows, LONE_ROW_VECTORS / 2);
        column += half;
    }
    for (; column + LANES < c->count; column += pair)
        correlate_tile(c, first, column, c->count - column, rows, 2);
    if (column < c->count)
        correlate_tile(c, first, column, c->count - column, rows, 1);
}

EACH_PLANAR_HEIGHT(DEFINE_CORRELATION)

static void correlate(const lnx_correlation *all)
{
    static correlate_fn *const tiles[PLANAR_ROWS][2] = {EACH_PLANAR_HEIGHT(LIST_CORRELATION)};
    lnx_correlation c = *all;
    for (size_t rows; c.rows; c.rows -= rows) {
        /* The last two tiles share their rows evenly. */
        rows = c.rows <= PLANAR_ROWS ? c.rows : lnx_min((c.rows + 1) / 2, PLANAR_ROWS);
        const size_t whole = c.count & -(planar_vectors(rows) * LANES);
        for (size_t first = 0; first < c.terms; first += LNX_SUM_TERMS) {
            if (whole)
                tiles[rows - 1][0](&c, first, whole);
            if (whole < c.count)
                tiles[rows - 1][1](&c, first, whole);
        }
        c.y += rows * c.y_stride;
        c.weights += rows * c.terms * sizeof(float);
    }
}

/* Loads every second element, from the first or the second on, of count elements. */
INLINE floats load_alternate(const float *x, size_t count, bool is_odd)
{
#define TWO_ALTERNATE(i) (i), (i) + 2
#define FOUR_ALTERNATE(i) TWO_ALTERNATE(i), TWO_ALTERNATE((i) + 4)
#if LANES == 4
#define ALTERNATE_LANES(i) FOUR_ALTERNATE(i)
#elif LANES == 8
#define ALTERNATE_LANES(i) FOUR_ALTERNATE(i), FOUR_ALTERNATE((i) + 8)
#else
#define ALTERNATE_LANES(i) \
    FOUR_ALTERNATE(i), FOUR_ALTERNATE((i) + 8), FOUR_ALTERNATE((i) + 16), FOUR_ALTERNATE((i) + 24)
#endif
    floats low = load(x, count), high = count > LANES ? load(x + LANES, count - LANES) : low;
    return is_odd ? SHUFFLE(ints, low, high, ALTERNATE_LANES(1))
                  : SHUFFLE(ints, low, high, ALTERNATE_LANES(0));
}

typedef enum row_method { COPY_ROW, COPY_EVEN, ADD_ROW, FINISH_ROW, FINISH_RESIDUAL } row_method;

INLINE floats row_vector(const lnx_strided_rows *s, const lnx_row_epilogue *e, size_t row, size_t i,
                         size_t count, row_method method)
{
    const float *x = s->x + row * s->x_stride;
    if (method == COPY_EVEN && i && count == LANES) /* This reads nothing past the row. */
        return load_alternate(x + 2 * i - 1, (size_t)2 * LANES, true);
    if (method == COPY_EVEN)
        return load_alternate(x + 2 * i, 2 * count - 1, false);
    floats y = load(x + i, count);
    if (method == COPY_ROW)
        return y;
    if (method == ADD_ROW)
        return load(s->y + row * s->y_stride + i, count) + y;
    y = y * e->scale + e->bias;
    if (method == FINISH_RESIDUAL)
        y += load(e->residual + row * e->residual_stride + i, count);
    return vmin(splat(e->high), vmax(splat(e->low), y));
}

/* A masked store is slow on some processors, so a row's last vector overlaps the one before it.
 * Where the result may replace an operand, that vector is computed first. */
INLINE void map_rows(lnx_strided_rows s, lnx_row_epilogue e, row_method method)
{
    const bool copies = method == COPY_ROW || method == COPY_EVEN;
    if (s.count < LANES + (method == COPY_EVEN)) {
        for (size_t r = 0; r < s.rows; r++)
            store(s.y + r * s.y_stride, row_vector(&s, &e, r, 0, s.count, method), s.count);
        return;
    }
    for (size_t r = 0, end = s.count - LANES; r < s.rows; r++) {
        float *y = s.y + r * s.y_stride;
        const floats last = copies ? splat(0) : row_vector(&s, &e, r, end, LANES, method);
        for (size_t i = 0; i < end; i += LANES)
            store(y + i, row_vector(&s, &e, r, i, LANES + 1, method), LANES);
        store(y + end, copies ? row_vector(&s, &e, r, end, LANES, method) : last, LANES);
    }
}

static void add_plane_rows(const lnx_strided_rows *rows)
{
    map_rows(*rows, (lnx_row_epilogue){0}, ADD_ROW);
}

static void finish_plane_rows(const lnx_strided_rows *rows, const lnx_row_epilogue *epilogue)
{
    if (epilogue->residual)
        map_rows(*rows, *epilogue, FINISH_RESIDUAL);
    else
        map_rows(*rows, *epilogue, FINISH_ROW);
}

static void copy_strided(const lnx_strided_rows *rows)
{
    const lnx_strided_rows s = *rows;
    if (s.step == 1) {
        map_rows(s, (lnx_row_epilogue){0}, COPY_ROW);
    } else if (s.step == 2) {
        map_rows(s, (lnx_row_epilogue){0}, COPY_EVEN);
    } else {
        for (size_t r = 0; r < s.rows; r++)
            for (size_t i = 0; i < s.count; i++)
                s.y[r * s.y_stride + i] = s.x[r * s.x_stride + i * s.step];
    }
}

static void fill_floats(float *y, float value, size_t count)
{
    for (size_t i = 0; i + LANES < count; i += LANES)
        store(y + i, splat(value), LANES);
    store(y + count - lnx_min(count, LANES), splat(value), count);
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

static const lnx_planar_kernels planar_kernels = {correlate,         copy_strided, add_plane_rows,
                                                  finish_plane_rows, fill_floats,  sum_taps,
                                                  max_taps,          argmax_taps};
