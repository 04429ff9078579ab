/* The logarithm of the softmax of dense rows. */
#pragma once

#include "cpu/kernels/templates/functions.h"
#include "cpu/kernels/templates/sums.h"

/* The sum of e^(x - greatest), less 1. A float sum just above 1 lacks the digits that its logarithm
 * needs, so the terms of 1 are counted apart. */
INLINE float sum_powers_less_one(const float *x, size_t length, float greatest)
{
    floats ones = splat(0);
    double total = 0;
    for (size_t first = 0, end; first < length; first = end) {
        partial_sums sums;
        clear_sums(&sums, 1);
        end = lnx_min(first + SUM_BLOCK, length);
        for (size_t i = first; i < end; i += SUM_LANES) {
            EACH_PART (p, end - i) {
                const size_t at = i + p * LANES, left = end - at;
                const floats distance = fill_tail(load(x + at, left) - greatest, left, 0);
                const floats e = fill_tail(exp_lanes(distance), left, 0);
                ones += blend(e == 1, e, splat(0));
                sums[p] += blend(e == 1, splat(0), e);
            }
        }
        total += reduce_sums(sums);
    }
    return (float)(sum_lanes(ones) - 1 + total);
}

/* Rows that stay in the cache together share a vector of logarithms. */
static void log_softmax(float *y, const float *x, size_t length, size_t count)
{
    enum { CACHED_ROW = 512 }; /* A round figure, which changes no result. */
    for (size_t rows; count; count -= rows) {
        float greatest[LANES], totals[LANES];
        rows = length > CACHED_ROW ? 1 : lnx_min(count, LANES);
        for (size_t r = 0; r < rows; r++) {
            floats most = splat(-INFINITY);
            for (size_t i = 0; i < length; i += LANES)
                most = vmax(fill_tail(load(x + r * length + i, length - i), length - i, -INFINITY),
                            most);
            greatest[r] = max_lane(most);
        }
        for (size_t r = 0; r < rows; r++)
            totals[r] = sum_powers_less_one(x + r * length, length, greatest[r]);
        log1p_row(totals, totals, rows);
        for (size_t r = 0; r < rows; r++, x += length, y += length)
            for (size_t i = 0; i < length; i += LANES)
                store(y + i, load(x + i, length - i) - greatest[r] - totals[r], length - i);
    }
}
