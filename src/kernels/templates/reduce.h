/* Kernels that combine the elements of a row, or of several rows. */
#pragma once

#include "kernels/templates/math.h"

enum { CHAINS = 4 }; /* Separate totals, which hide the latency of adding. */

static void stretch(float bounds[2], const float *x, size_t count)
{
    floats low[CHAINS], high[CHAINS];
    UNROLL
    for (size_t c = 0; c < CHAINS; c++) {
        low[c] = splat(bounds[0]);
        high[c] = splat(bounds[1]);
    }
    size_t i = 0;
    while (i + (size_t)CHAINS * LANES <= count) {
        UNROLL
        for (size_t c = 0; c < CHAINS; c++, i += LANES) {
            low[c] = least(load(x + i, LANES), low[c]);
            high[c] = most(load(x + i, LANES), high[c]);
        }
    }
    for (; i < count; i += LANES) {
        floats rest = fill_rest(load(x + i, count - i), count - i, NAN);
        low[0] = least(rest, low[0]);
        high[0] = most(rest, high[0]);
    }
    bounds[0] = -most_lane(-least(least(low[0], low[1]), least(low[2], low[3])));
    bounds[1] = most_lane(most(most(high[0], high[1]), most(high[2], high[3])));
}

/* The sum of the elements, or of their squared distances from the centre. */
INLINE float total(const float *x, size_t count, bool squares, float centre)
{
    floats sums[CHAINS] = {{0}};
    size_t i = 0;
    while (i + (size_t)CHAINS * LANES <= count) {
        UNROLL
        for (size_t c = 0; c < CHAINS; c++, i += LANES) {
            floats v = load(x + i, LANES);
            sums[c] = squares ? fused(v - centre, v - centre, sums[c]) : sums[c] + v;
        }
    }
    for (; i < count; i += LANES) {
        floats v = fill_rest(load(x + i, count - i) - centre, count - i, 0);
        sums[0] += squares ? v * v : v;
    }
    return sum_lanes((sums[0] + sums[1]) + (sums[2] + sums[3]));
}

static float sum_row(const float *x, size_t count)
{
    return total(x, count, false, 0);
}

static void softmax_row(float *y, const float *x, size_t count, float scale, const float *mask)
{
    floats greatest = splat(-INFINITY), sums = {0};
    for (size_t i = 0; i < count; i += LANES) {
        floats v = load(x + i, count - i) * scale;
        if (mask)
            v += load(mask + i, count - i);
        store(y + i, v, count - i);
        greatest = most(fill_rest(v, count - i, -INFINITY), greatest);
    }
    float shift = most_lane(greatest);
    for (size_t i = 0; i < count; i += LANES) {
        floats e = exp_of_negative(fill_rest(load(y + i, count - i) - shift, count - i, -INFINITY));
        store(y + i, e, count - i);
        sums += e;
    }
    /* Subnormal weights become 0: making or multiplying one costs a hundred cycles. */
    float sum = sum_lanes(sums), inverse = 1 / sum;
    for (size_t i = 0; i < count; i += LANES) {
        floats e = load(y + i, count - i);
        store(y + i, pick(e < sum * 0x1p-126F, splat(0), e) * inverse, count - i);
    }
}

static void norm_row(float *y, const float *x, size_t count, bool centers, float epsilon,
                     const float *scale, const float *bias)
{
    float mean = centers ? total(x, count, false, 0) / (float)count : 0;
    float inverse = 1 / sqrtf(total(x, count, true, mean) / (float)count + epsilon);
    for (size_t i = 0; i < count; i += LANES) {
        floats v = (load(x + i, count - i) - mean) * inverse;
        if (scale)
            v *= load(scale + i, count - i);
        if (bias)
            v += load(bias + i, count - i);
        store(y + i, v, count - i);
    }
}

static void max_bytes(void *y, const char *const *rows, size_t row_count, size_t count)
{
    size_t i = 0;
    for (; i + sizeof(bytes) <= count; i += sizeof(bytes)) {
        bytes best = {0};
        for (size_t r = 0; r < row_count; r++) {
            bytes v = (bytes)load_ints(rows[r] + i, LANES), is_greater = (bytes)(v > best);
            best = (v & is_greater) | (best & ~is_greater);
        }
        store_ints((uint8_t *)y + i, (ints)best, LANES);
    }
    for (; i < count; i += LANES) {
        ints best = {0};
        for (size_t r = 0; r < row_count; r++) {
            ints v = load_bytes((const uint8_t *)rows[r] + i, count - i);
            best = (ints)pick(v > best, (floats)v, (floats)best);
        }
        store_bytes((uint8_t *)y + i, best, count - i);
    }
}

INLINE void combine_floats(float *y, const char *const *rows, size_t row_count, size_t count,
                           bool sums)
{
    for (size_t i = 0; i < count; i += LANES) {
        floats result = splat(sums ? 0 : -INFINITY);
        for (size_t r = 0; r < row_count; r++) {
            floats v = load((const float *)rows[r] + i, count - i);
            result = sums ? result + v : most(v, result);
        }
        store(y + i, result, count - i);
    }
}

static void max_floats(void *y, const char *const *rows, size_t row_count, size_t count)
{
    combine_floats(y, rows, row_count, count, false);
}

static void sum_floats(void *y, const char *const *rows, size_t row_count, size_t count)
{
    combine_floats(y, rows, row_count, count, true);
}
