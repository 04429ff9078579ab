/* The logarithm of the softmax of dense rows. */
#pragma once

#include "cpu/kernels/templates/functions.h"
#include "cpu/kernels/templates/reduce.h"

/* Adds the powers of the next SUM_LANES elements, or of those that are left, times 2^32. */
INLINE void add_powers(partial_sums sums, ints *ones, const float *x, size_t left, float greatest)
{
    EACH_PART (p, left) {
        const size_t count = left - p * LANES;
        const floats distance = fill_tail(load(x + p * LANES, count) - greatest, count, -INFINITY);
        *ones -= distance == 0;
        sums[p] += (floats)((ints)scaled_exp_of_negative(distance, 32) & ~(distance == 0));
    }
}

/* The sum of e^(x - greatest), less 1. A float sum just above 1 lacks the digits that its logarithm
 * needs, so the terms of 1 are counted apart. The others are scaled, so that none is subnormal. */
INLINE float sum_powers_less_one(const float *x, size_t length, float greatest)
{
    ints ones = {0};
    double total = 0;
    for (size_t i = 0; i < length;) {
        const size_t end = lnx_min(i + SUM_BLOCK, length);
        partial_sums sums;
        clear_sums(&sums, 1);
        for (; i + SUM_LANES <= end; i += SUM_LANES)
            add_powers(sums, &ones, x + i, SUM_LANES, greatest);
        if (i < end)
            add_powers(sums, &ones, x + i, end - i, greatest);
        total += reduce_sums(sums);
        i = end;
    }
    return (float)(sum_lanes(to_floats(ones)) - 1 + total * 0x1p-32);
}

/* Rows that stay in the cache together share a vector of logarithms. */
static void log_softmax(float *y, const float *x, size_t length, size_t count)
{
    enum { CACHED_ROW = 512 }; /* A round figure, which changes no result. */
    for (size_t rows; count; count -= rows) {
        float greatest[LANES], totals[LANES];
        rows = length > CACHED_ROW ? 1 : lnx_min(count, LANES);
        for (size_t r = 0; r < rows; r++)
            greatest[r] = greatest_of(x + r * length, length);
        for (size_t r = 0; r < rows; r++)
            totals[r] = sum_powers_less_one(x + r * length, length, greatest[r]);
        log1p_row(totals, totals, rows);
        for (size_t r = 0; r < rows; r++, x += length, y += length)
            for (size_t i = 0; i < length; i += LANES)
                store(y + i, load(x + i, length - i) - greatest[r] - totals[r], length - i);
    }
}
