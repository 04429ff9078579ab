/* GEMV: products of a vector with a matrix that is not packed. */
#pragma once

#include "cpu/kernels/templates/sums.h"

enum { ROWS_AT_ONCE = 4 }; /* These rows share each load of x, and hide the latency of adding. */

INLINE void gemv_accumulate(partial_sums *sums, const float *x, const float *rows, size_t stride,
                            size_t count, size_t left)
{
    EACH_PART (p, left) {
        size_t i = p * LANES;
        floats v = load(x + i, left - i);
        UNROLL
        for (size_t r = 0; r < count; r++)
            sums[r][p] = fmadd(v, load(rows + r * stride + i, left - i), sums[r][p]);
    }
}

INLINE void gemv_rows(float *y, const float *x, const float *rows, size_t stride, size_t count,
                      size_t length)
{
    size_t i = 0;
    do {
        const size_t end = lnx_min(i + SUM_BLOCK, length);
        partial_sums sums[ROWS_AT_ONCE];
        clear_sums(sums, count);
        for (; i + SUM_LANES <= end; i += SUM_LANES)
            gemv_accumulate(sums, x + i, rows + i, stride, count, SUM_LANES);
        if (i < end)
            gemv_accumulate(sums, x + i, rows + i, stride, count, end - i);
        UNROLL
        for (size_t r = 0; r < count; r++)
            y[r] = end > SUM_BLOCK ? y[r] + reduce_sums(sums[r]) : reduce_sums(sums[r]);
        i = end;
    } while (i < length);
}

static void gemv(float *y, const float *x, const float *rows, size_t stride, size_t count,
                 size_t length)
{
    size_t r = 0;
    for (; r + ROWS_AT_ONCE <= count; r += ROWS_AT_ONCE)
        gemv_rows(y + r, x, rows + r * stride, stride, ROWS_AT_ONCE, length);
    for (; r < count; r++)
        gemv_rows(y + r, x, rows + r * stride, stride, 1, length);
}

INLINE void gemv_columns(float *y, const float *x, const float *rows, size_t stride, size_t count,
                         size_t vectors, size_t length)
{
    floats totals[4] = {{0}};
    for (size_t r = 0; r < count;) {
        floats sums[4] = {{0}};
        for (size_t end = lnx_min(r + LNX_SUM_TERMS, count); r < end; r++)
            for (size_t v = 0; v < vectors; v++)
                sums[v] = fmadd(splat(x[r]),
                                load(rows + r * stride + v * LANES, lanes_left(v, vectors, length)),
                                sums[v]);
        for (size_t v = 0; v < vectors; v++)
            totals[v] += sums[v];
    }
    for (size_t v = 0; v < vectors; v++)
        store(y + v * LANES, totals[v], lanes_left(v, vectors, length));
}

static void gemv_transposed(float *y, const float *x, const float *rows, size_t stride,
                            size_t count, size_t length)
{
    const size_t wide = (size_t)4 * LANES;
    size_t i = 0;
    for (; i + wide <= length; i += wide)
        gemv_columns(y + i, x, rows + i, stride, count, 4, wide);
    for (; i < length; i += LANES)
        gemv_columns(y + i, x, rows + i, stride, count, 1, length - i);
}
