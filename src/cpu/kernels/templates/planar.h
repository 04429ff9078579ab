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

/* Adds some taps of one column of a window. */
INLINE void add_stacked_taps(floats *sums, const float *x, const char *weights,
                             const lnx_stacked_window *window, size_t taps)
{
    floats w[4];
    UNROLL
    for (size_t t = 0; t < taps; t++)
        w[t] = (floats)load_splat(weights + t * window->width * sizeof(float));
    UNROLL
    for (size_t line = 0; line < LNX_STACKED_LINES + taps - 1; line++, x += window->pitch) {
        floats inputs = load(x, LANES);
        UNROLL
        for (size_t t = 0; t < taps; t++)
            if (line >= t && line - t < LNX_STACKED_LINES)
                sums[line - t] = fmadd(w[t], inputs, sums[line - t]);
    }
}

INLINE void correlate_stack(const lnx_correlation *c, const lnx_stacked_window *window, size_t at)
{
    floats sums[LNX_STACKED_LINES];
    UNROLL
    for (size_t line = 0; line < LNX_STACKED_LINES; line++)
        sums[line] = splat(0);
    for (size_t first = 0; first < c->terms; first += window->height * window->width) {
        for (size_t top = 0, taps; top < window->height; top += taps) {
            const size_t left = window->height - top, start = first + top * window->width;
            taps = left % 3 == 0 || left == 5 ? 3 : lnx_min(left, 4);
            UNROLL
            for (size_t known = 2; known <= 4; known++)
                for (size_t k = start; known == taps && k < start + window->width; k++)
                    add_stacked_taps(sums, c->x + c->offsets[k] + at,
                                     c->weights + k * sizeof(float), window, known);
        }
    }
    UNROLL
    for (size_t line = 0; line < LNX_STACKED_LINES; line++)
        store(c->y + at + line * window->pitch, sums[line], LANES);
}

static void correlate_lines(const lnx_correlation *all, const lnx_stacked_window *stacked)
{
    const lnx_correlation c = *all;
    const lnx_stacked_window window = *stacked;
    for (size_t line = 0; line < window.lines; line += LNX_STACKED_LINES)
        for (size_t i = 0; i < c.count; i += LANES)
            correlate_stack(&c, &window, line * window.pitch + i);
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

/* A step of 0 stands for one that is known only in the run. */
INLINE floats load_stepping(const float *x, size_t count, size_t step, size_t any_step)
{
    if (step)
        return step == 1 ? load(x, count) : load_alternate(x, (size_t)2 * LANES, false);
    float y[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i++)
        y[i] = x[i * any_step];
    return load(y, LANES);
}

/* Pools one or two vectors of a row, from those elements on. stored is how many lanes y may take.
 */
INLINE ints pool_row_vectors(const lnx_strided_rows *s, const lnx_row_taps *t, size_t row,
                             const size_t *at, size_t vectors, size_t count, size_t stored,
                             bool takes_max, size_t step)
{
    floats y[2] = {splat(takes_max ? -INFINITY : 0), splat(takes_max ? -INFINITY : 0)};
    for (size_t k = 0; k < t->count; k++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            floats tap = load_stepping(s->x + t->offsets[k] + at[v] * (step ? step : s->step),
                                       count, step, s->step);
            y[v] = takes_max ? vmax(tap, y[v]) : y[v] + tap;
        }
    }
    ints is_negative_zero = {0};
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        if (takes_max)
            is_negative_zero |= (ints)y[v] == INT32_MIN;
        else if (t->column_divisors)
            y[v] /= load(t->column_divisors + at[v], count) * t->row_divisors[row];
        store(s->y + at[v], y[v], stored);
    }
    return is_negative_zero;
}

/* The last vectors of a row overlap. A short row spills into the next ones if they adjoin. */
INLINE bool pool_rows_by(lnx_strided_rows s, lnx_row_taps t, bool takes_max, size_t step)
{
    ints found = {0};
    for (size_t r = 0; s.count < LANES && r < s.rows; r++, s.x += s.x_stride, s.y += s.y_stride) {
        const size_t room = s.y_stride == s.count ? (s.rows - r) * s.count : s.count;
        found |= pool_row_vectors(&s, &t, r, (size_t[]){0}, 1, s.count, room, takes_max, step);
    }
    for (size_t r = 0; s.count >= LANES && r < s.rows; r++, s.x += s.x_stride, s.y += s.y_stride) {
        size_t i = 0;
        for (; i + LANES < s.count; i += (size_t)2 * LANES)
            found |= pool_row_vectors(&s, &t, r, (size_t[]){i, lnx_min(i + LANES, s.count - LANES)},
                                      2, LANES, LANES, takes_max, step);
        if (i < s.count)
            found |= pool_row_vectors(&s, &t, r, (size_t[]){s.count - LANES}, 1, LANES, LANES,
                                      takes_max, step);
    }
    return takes_max && sum_lanes(to_floats(found)) != 0;
}

static bool pool_rows(const lnx_strided_rows *rows, const lnx_row_taps *taps)
{
    if (rows->step == 1)
        return taps->takes_max ? pool_rows_by(*rows, *taps, true, 1)
                               : pool_rows_by(*rows, *taps, false, 1);
    if (rows->step == 2)
        return taps->takes_max ? pool_rows_by(*rows, *taps, true, 2)
                               : pool_rows_by(*rows, *taps, false, 2);
    return pool_rows_by(*rows, *taps, taps->takes_max, 0);
}

static const lnx_planar_kernels planar_kernels = {.correlate = correlate,
                                                  .correlate_lines = correlate_lines,
                                                  .copy_strided = copy_strided,
                                                  .add_rows = add_plane_rows,
                                                  .finish_rows = finish_plane_rows,
                                                  .fill = fill_floats,
                                                  .sum = sum_taps,
                                                  .max = max_taps,
                                                  .argmax = argmax_taps,
                                                  .pool_rows = pool_rows};
