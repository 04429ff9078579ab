/* The two products of attention, and the numerators of its softmax. */
#pragma once

#include <float.h>

#include "cpu/kernels/attention.h"
#include "cpu/kernels/templates/math.h"
#include "cpu/kernels/templates/sums.h"

enum {
    SMALL_ROWS = 6,    /* The height of a tile of TILE_VECTORS vectors. */
    SMALL_VECTORS = 4, /* The width of a tile of half that height. */
    SCORE_KEYS = 4     /* These keys share each load of a query. */
};

/* Memory that is fetched a few lines at a time. */
typedef struct fetcher {
    const char *at;
    size_t step;
} fetcher;

/* Only a tile of one vector may have fewer columns than lanes. */
INLINE void small_tile(const lnx_small_product *p, size_t row, size_t column, size_t rows,
                       size_t vectors, fetcher *ahead)
{
    const size_t left = vectors == 1 ? p->columns - column : LANES;
    const float *x = p->x + row * p->x_stride, *w = p->w + column;
    fetcher f = *ahead;
    floats sums[SMALL_ROWS][SMALL_VECTORS];
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r][v] = splat(0);
    }
    const float *end = x + p->depth;
    do {
        UNROLL
        for (size_t v = 0; v < vectors; v += SUM_VECTORS, f.at += f.step)
            __builtin_prefetch(f.at, 0, 2);
        /* The shorter side is the inner loop, and so is what stays in registers. */
        UNROLL
        for (size_t a = 0; a < lnx_max(rows, vectors); a++) {
            UNROLL
            for (size_t b = 0; b < lnx_min(rows, vectors); b++) {
                const size_t r = rows > vectors ? a : b, v = rows > vectors ? b : a;
                sums[r][v] =
                    fmadd(splat(x[r * p->x_stride]), load(w + v * LANES, left), sums[r][v]);
            }
        }
        w += p->w_stride;
    } while (++x != end);
    *ahead = f;
    float *y = p->y + row * p->y_stride + column;
    const size_t stride = p->y_stride;
    const bool accumulates = p->accumulates;
    UNROLL
    for (size_t r = 0; r < rows; r++, y += stride) {
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            store(y + v * LANES, accumulates ? load(y + v * LANES, left) + sums[r][v] : sums[r][v],
                  left);
    }
}

INLINE void small_rows(const lnx_small_product *p, size_t row, size_t rows, fetcher *ahead)
{
    const size_t widest = 2 * rows <= SMALL_ROWS ? SMALL_VECTORS : TILE_VECTORS;
    size_t column = 0;
    for (; column + widest * LANES <= p->columns; column += widest * LANES)
        small_tile(p, row, column, rows, widest, ahead);
    for (; widest > 2 && column + (size_t)2 * LANES <= p->columns; column += (size_t)2 * LANES)
        small_tile(p, row, column, rows, 2, ahead);
    for (; column < p->columns; column += LANES)
        small_tile(p, row, column, rows, 1, ahead);
}

static void multiply_small(const lnx_small_product *p)
{
    fetcher ahead = {p->prefetch, 0};
    if (p->prefetch_bytes)
        ahead.step = p->prefetch_bytes / (lnx_divide_up(p->rows, SMALL_ROWS) * p->depth *
                                          lnx_divide_up(p->columns, SUM_LANES));
    for (size_t row = 0; row < p->rows;) {
        const size_t left = p->rows - row, rows = left >= SMALL_ROWS ? SMALL_ROWS
                                                  : left == 5        ? 3
                                                                     : left;
        if (rows == SMALL_ROWS)
            small_rows(p, row, SMALL_ROWS, &ahead);
        else if (rows == 4)
            small_rows(p, row, 4, &ahead);
        else if (rows == 3)
            small_rows(p, row, 3, &ahead);
        else if (rows == 2)
            small_rows(p, row, 2, &ahead);
        else
            small_rows(p, row, 1, &ahead);
        row += rows;
    }
}

/* clang-format off */
#define FOUR_LANES(F, d, i) F(d, i), F(d, (i) + 1), F(d, (i) + 2), F(d, (i) + 3)
#if LANES == 4
#define EACH_LANE(F, d) FOUR_LANES(F, d, 0)
#elif LANES == 8
#define EACH_LANE(F, d) FOUR_LANES(F, d, 0), FOUR_LANES(F, d, 4)
#else
#define EACH_LANE(F, d) FOUR_LANES(F, d, 0), FOUR_LANES(F, d, 4), FOUR_LANES(F, d, 8), FOUR_LANES(F, d, 12)
#endif
/* clang-format on */
#define OWN_LANE(d, i) ((i) & (d) ? (i) + LANES : (i))
#define OTHER_LANE(d, i) (OWN_LANE(d, i) ^ (d))

/* One level of sum_lanes for two vectors. The sums of b go to the lanes that have the bit d. */
#define FOLD_PAIR(a, b, d) \
    (SHUFFLE(ints, a, b, EACH_LANE(OWN_LANE, d)) + SHUFFLE(ints, a, b, EACH_LANE(OTHER_LANE, d)))

INLINE void add_scores(partial_sums *sums, const float *x, const float *const *keys, size_t at,
                       size_t left)
{
    EACH_PART (p, left) {
        const size_t i = p * LANES;
        const floats query = load(x + at + i, left - i);
        UNROLL
        for (size_t k = 0; k < SCORE_KEYS; k++)
            sums[k][p] = fmadd(query, load(keys[k] + at + i, left - i), sums[k][p]);
    }
}

/* Gives the sums of four keys that are LANES / 4 apart, each in a quarter of the lanes. The last
 * column stands in for those beyond it. */
INLINE floats score_four(const lnx_small_product *p, const float *x, size_t column)
{
    const float *keys[SCORE_KEYS];
    partial_sums sums[SCORE_KEYS];
    clear_sums(sums, SCORE_KEYS);
    UNROLL
    for (size_t k = 0; k < SCORE_KEYS; k++)
        keys[k] = p->w + lnx_min(column + k * (LANES / SCORE_KEYS), p->columns - 1) * p->w_stride;
    size_t at = 0;
    for (; at + SUM_LANES <= p->depth; at += SUM_LANES)
        add_scores(sums, x, keys, at, SUM_LANES);
    if (at < p->depth)
        add_scores(sums, x, keys, at, p->depth - at);
    floats folded[SCORE_KEYS];
    UNROLL
    for (size_t k = 0; k < SCORE_KEYS; k++)
        folded[k] = fold_sums(sums[k]);
    const floats even = FOLD_PAIR(folded[0], folded[2], LANES / 2);
    const floats odd = FOLD_PAIR(folded[1], folded[3], LANES / 2);
    return FOLD_PAIR(even, odd, LANES / 4);
}

/* The sums are those of reduce_sums, but a vector's worth of them share the shuffles. */
static void multiply_small_transposed(const lnx_small_product *product)
{
    enum { GROUPS = LANES / SCORE_KEYS };
    const lnx_small_product p = *product;
    const size_t step = p.prefetch_bytes / (lnx_divide_up(p.columns, LANES) * p.rows * GROUPS);
    size_t fetched = 0, due = 0;
    for (size_t column = 0; column < p.columns; column += LANES) {
        for (size_t r = 0; r < p.rows; r++) {
            floats sums[GROUPS];
            UNROLL
            for (size_t g = 0; g < GROUPS; g++) {
                for (due += step; fetched < due; fetched += LNX_CACHE_LINE)
                    __builtin_prefetch(p.prefetch + fetched, 0, 2);
                sums[g] = score_four(&p, p.x + r * p.x_stride, column + g);
            }
#if LANES == 16
            sums[0] = FOLD_PAIR(sums[0], sums[2], 2);
            sums[1] = FOLD_PAIR(sums[1], sums[3], 2);
#endif
#if LANES >= 8
            sums[0] = FOLD_PAIR(sums[0], sums[1], 1);
#endif
            float *y = p.y + r * p.y_stride + column;
            const size_t left = p.columns - column;
            store(y, sums[0] + (p.accumulates ? load(y, left) + 0.0F : splat(0)), left);
        }
    }
}

/* Makes the logits of one row, fills its room with -inf, and returns the greatest. */
INLINE float make_logits(const lnx_scores *s, float *x, lnx_score_row row)
{
    const size_t length = s->length;
    const float scale = s->scale;
    floats greatest = splat(-FLT_MAX);
    for (size_t i = 0; i < length; i += SUM_LANES) {
        floats logits[SUM_VECTORS];
        if (i >= row.first && i + SUM_LANES <= row.end) {
            EACH_PART (p, SUM_LANES) {
                logits[p] = load(x + i + p * LANES, LANES) * scale;
                if (row.mask)
                    logits[p] += load(row.mask + i + p * LANES, LANES);
            }
        } else {
            EACH_PART (p, SUM_LANES) {
                const size_t at = i + p * LANES, left = length - lnx_min(at, length);
                floats v = load(x + at, left) * scale;
                if (row.mask)
                    v += load(row.mask + at, left);
                const ints index = lane_numbers() + (int32_t)at;
                v = blend((index >= (int32_t)row.first) & (index < (int32_t)row.end), v,
                          s->keeps_nan ? v - INFINITY : splat(-INFINITY));
                logits[p] = fill_tail(v, left, -INFINITY);
            }
        }
        EACH_PART (p, SUM_LANES)
            store(x + i + p * LANES, logits[p], LANES);
        UNROLL
        for (size_t p = 1; p < SUM_VECTORS; p++)
            logits[0] = vmax(logits[p], logits[0]);
        greatest = vmax(logits[0], greatest);
    }
    return max_lane(greatest);
}

/* A weight that would be subnormal is 0, since multiplying by one costs a hundred cycles. */
INLINE floats weight_of(floats x)
{
    const float least = -80, bias = MAGIC_BIAS + (127 - LNX_WEIGHT_SHIFT);
    const floats bounded = vmax(splat(least), x);
    const floats shifted = fmadd(bounded, splat(1.44269504F), splat(bias));
    const floats factor = exp_near_zero(subtract_ln2(bounded, shifted - bias));
    return factor * (floats)(((uints)shifted << 23) & (uints)(x >= least));
}

/* Each phase goes over all the rows, so that one row's work hides another's sum across lanes. */
static void exponentiate(const lnx_scores *s, float *greatest, float *totals)
{
    for (size_t r = 0; r < s->count; r++)
        greatest[r] = make_logits(s, s->data + r * s->stride, s->rows[r]);
    for (size_t r = 0, length = s->length; r < s->count; r++) {
        const floats top = splat(greatest[r]);
        float *x = s->data + r * s->stride;
        partial_sums sums;
        clear_sums(&sums, 1);
        for (size_t i = 0; i < length; i += SUM_LANES) {
            EACH_PART (p, SUM_LANES) {
                const floats weights = weight_of(load(x + i + p * LANES, LANES) - top);
                store(x + i + p * LANES, weights, LANES);
                sums[p] += weights;
            }
        }
        totals[r] = reduce_sums(sums);
    }
}

static const lnx_attention_kernels attention_kernels = {
    (size_t)TILE_VECTORS * LANES, multiply_small, multiply_small_transposed, exponentiate};
