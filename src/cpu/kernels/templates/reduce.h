/* Kernels that combine the elements of a row, or of several rows. */
#pragma once

#include "cpu/kernels/templates/math.h"
#include "cpu/kernels/templates/sums.h"

enum { ACCUMULATORS = 4 }; /* Independent sums hide the latency of adding. */

static void minmax(float bounds[2], const float *x, size_t count)
{
    floats low[ACCUMULATORS], high[ACCUMULATORS];
    UNROLL
    for (size_t c = 0; c < ACCUMULATORS; c++) {
        low[c] = splat(bounds[0]);
        high[c] = splat(bounds[1]);
    }
    size_t i = 0;
    while (i + (size_t)ACCUMULATORS * LANES <= count) {
        UNROLL
        for (size_t c = 0; c < ACCUMULATORS; c++, i += LANES) {
            low[c] = vmin(load(x + i, LANES), low[c]);
            high[c] = vmax(load(x + i, LANES), high[c]);
        }
    }
    for (; i < count; i += LANES) {
        floats rest = fill_tail(load(x + i, count - i), count - i, NAN);
        low[0] = vmin(rest, low[0]);
        high[0] = vmax(rest, high[0]);
    }
    bounds[0] = -max_lane(-vmin(vmin(low[0], low[1]), vmin(low[2], low[3])));
    bounds[1] = max_lane(vmax(vmax(high[0], high[1]), vmax(high[2], high[3])));
}

/* Sums the elements, with a centre of 0, or else their squared distances from the centre. */
INLINE float sum_block(const float *x, size_t count, bool squares, float centre)
{
    partial_sums sums[ACCUMULATORS];
    clear_sums(sums, ACCUMULATORS);
    for (; count >= (size_t)ACCUMULATORS * SUM_LANES; count -= (size_t)ACCUMULATORS * SUM_LANES) {
        UNROLL
        for (size_t i = 0; i < (size_t)ACCUMULATORS * SUM_VECTORS; i++, x += LANES) {
            floats v = load(x, LANES), *sum = &sums[i / SUM_VECTORS][i % SUM_VECTORS];
            *sum = squares ? fmadd(v - centre, v - centre, *sum) : *sum + v;
        }
    }
    for (size_t i = 0; i < count; i += SUM_LANES) {
        EACH_PART (p, count - i) {
            size_t at = i + p * LANES;
            floats v = fill_tail(load(x + at, count - at) - centre, count - at, 0);
            sums[0][p] += squares ? v * v : v;
        }
    }
    UNROLL
    for (size_t p = 0; p < SUM_VECTORS; p++)
        sums[0][p] = (sums[0][p] + sums[1][p]) + (sums[2][p] + sums[3][p]);
    return reduce_sums(sums[0]);
}

static float sum_blocks(const float *x, size_t count, bool squares, float centre)
{
    double sum = 0;
    for (size_t i = 0; i < count; i += SUM_BLOCK) {
        size_t length = lnx_min(count - i, SUM_BLOCK);
        sum +=
            squares ? sum_block(x + i, length, true, centre) : sum_block(x + i, length, false, 0);
    }
    return (float)sum;
}

INLINE float sum_any(const float *x, size_t count, bool squares, float centre)
{
    return count <= SUM_BLOCK ? sum_block(x, count, squares, centre)
                              : sum_blocks(x, count, squares, centre);
}

static float sum_row(const float *x, size_t count)
{
    return sum_any(x, count, false, 0);
}

/* A short row ends with its last SUM_LANES elements, of which those that were added are masked. */
static void sum_rows(float *y, const float *x, size_t rows, size_t length)
{
    enum { SHORT_ROW = 256 }; /* A round figure, which decides the last bits of sums. */
    const size_t whole = (length - 1) / SUM_LANES * SUM_LANES, added = whole + SUM_LANES - length;
    partial_sums is_added;
    for (size_t p = 0; p < SUM_VECTORS; p++)
        is_added[p] = fill_tail((floats)splat_int(-1), added - lnx_min(added, p * LANES), 0);
    for (size_t row = 0; length > SHORT_ROW && row < rows; row++)
        y[row] = sum_row(x + row * length, length);
    for (size_t row = 0; length <= SHORT_ROW && row < rows; row++, x += length) {
        partial_sums sums;
        EACH_PART (p, SUM_LANES)
            sums[p] =
                (floats)(load_ints(x + length - SUM_LANES + p * LANES, LANES) & ~(ints)is_added[p]);
        for (size_t i = 0; i < whole; i += SUM_LANES)
            EACH_PART (p, SUM_LANES)
                sums[p] += load(x + i + p * LANES, LANES);
        y[row] = reduce_sums(sums);
    }
}

/* It has the partial results of a sum, so zeros of both signs tie alike at any vector width. A
 * minimum is the maximum of the negated elements. Rows with a NaN are mended in the end. */
static void extreme_of_rows(float *y, const float *x, size_t rows, size_t length, bool least)
{
    const ints flip = splat_int(least ? INT32_MIN : 0);
    ints has_nan = {0};
    for (size_t row = 0; row < rows; row++) {
        partial_sums most;
        EACH_PART (p, SUM_LANES)
            most[p] = splat(-INFINITY);
        for (size_t i = 0; i < length; i += SUM_LANES) {
            const float *next = x + row * length + lnx_min(i, length - SUM_LANES);
            EACH_PART (p, SUM_LANES) {
                const floats v = (floats)(load_ints(next + p * LANES, LANES) ^ flip);
                most[p] = vmax(v, most[p]);
                has_nan |= v != v; /* NOLINT(misc-redundant-expression) */
            }
        }
        UNROLL
        for (size_t distance = SUM_VECTORS / 2; distance; distance /= 2)
            for (size_t p = 0; p < distance; p++)
                most[p] = vmax(most[p], most[p + distance]);
        y[row] = least ? -max_lane(most[0]) : max_lane(most[0]);
    }
    if (max_lane(-to_floats(has_nan)) > 0)
        for (size_t i = 0; i < rows * length; i++)
            if (isnan(x[i]))
                y[i / length] = x[i];
}

/* The greatest element but NaN. Where zeros of both signs tie, either may win. */
static float greatest_of(const float *x, size_t count)
{
    if (count < LANES)
        return max_lane(vmax(fill_tail(load(x, count), count, -INFINITY), splat(-INFINITY)));
    floats most[ACCUMULATORS];
    UNROLL
    for (size_t c = 0; c < ACCUMULATORS; c++)
        most[c] = splat(-INFINITY);
    for (size_t i = 0; i < count; i += (size_t)ACCUMULATORS * LANES) {
        UNROLL
        for (size_t c = 0; c < ACCUMULATORS; c++)
            most[c] = vmax(load(x + lnx_min(i + c * LANES, count - LANES), LANES), most[c]);
    }
    return max_lane(vmax(vmax(most[0], most[1]), vmax(most[2], most[3])));
}

/* Each phase goes over all the rows, so that one row's work hides another's sum across lanes. */
INLINE void softmax_rows(float *y, const float *x, size_t length, size_t rows)
{
    floats greatest[ACCUMULATORS];
    for (size_t r = 0; r < rows; r++)
        greatest[r] = splat(greatest_of(x + r * length, length));
    float totals[ACCUMULATORS] = {0};
    for (size_t first = 0, end; first < length; first = end) {
        partial_sums sums[ACCUMULATORS];
        clear_sums(sums, rows);
        end = lnx_min(first + SUM_BLOCK, length);
        for (size_t i = first; i < end; i += SUM_LANES) {
            EACH_PART (p, end - i) {
                const size_t at = i + p * LANES, left = end - at;
                for (size_t r = 0; r < rows; r++) {
                    floats v = load(x + r * length + at, left) - greatest[r];
                    floats e = exp_of_negative(fill_tail(v, left, -INFINITY));
                    store(y + r * length + at, e, left);
                    sums[r][p] += e;
                }
            }
        }
        UNROLL
        for (size_t r = 0; r < rows; r++)
            totals[r] += reduce_sums(sums[r]);
    }
    /* Subnormal weights become 0: making or multiplying one costs a hundred cycles. */
    floats tiny[ACCUMULATORS], inverse[ACCUMULATORS];
    for (size_t r = 0; r < rows; r++) {
        tiny[r] = splat(totals[r] * 0x1p-126F);
        inverse[r] = splat(1 / totals[r]);
    }
    for (size_t i = 0; i < length; i += LANES) {
        for (size_t r = 0, left = length - i; r < rows; r++) {
            floats e = load(y + r * length + i, left);
            store(y + r * length + i, blend(e < tiny[r], splat(0), e) * inverse[r], left);
        }
    }
}

static void softmax(float *y, const float *x, size_t length, size_t count)
{
    for (size_t rows; count; count -= rows, y += rows * length, x += rows * length) {
        rows = count < ACCUMULATORS ? 1 : ACCUMULATORS;
        if (rows == 1)
            softmax_rows(y, x, length, 1);
        else
            softmax_rows(y, x, length, ACCUMULATORS);
    }
}

static void norm_row(float *y, const float *x, size_t count, bool centers, float epsilon,
                     const float *scale, const float *bias)
{
    float mean = centers ? sum_any(x, count, false, 0) / (float)count : 0;
    float inverse = 1 / sqrtf(sum_any(x, count, true, mean) / (float)count + epsilon);
    EACH_VECTOR(count, {
        floats v = (load(x + i, left) - mean) * inverse;
        if (scale)
            v *= load(scale + i, left);
        if (bias)
            v += load(bias + i, left);
        store(y + i, v, left);
    });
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
            best = (ints)blend(v > best, (floats)v, (floats)best);
        }
        store_bytes((uint8_t *)y + i, best, count - i);
    }
}

INLINE void combine_floats(float *y, const char *const *rows, size_t row_count, size_t count,
                           bool sums, bool accumulates)
{
    for (size_t i = 0; i < count; i += LANES) {
        floats result = splat(sums ? 0 : -INFINITY);
        for (size_t r = 0; r < row_count; r++) {
            floats v = load((const float *)rows[r] + i, count - i);
            result = sums ? result + v : vmax(v, result);
        }
        store(y + i, accumulates ? load(y + i, count - i) + result : result, count - i);
    }
}

static void max_floats(void *y, const char *const *rows, size_t row_count, size_t count)
{
    combine_floats(y, rows, row_count, count, false, false);
}

static void sum_floats(void *y, const char *const *rows, size_t row_count, size_t count)
{
    combine_floats(y, rows, lnx_min(row_count, LNX_SUM_TERMS), count, true, false);
    for (size_t r = LNX_SUM_TERMS; r < row_count; r += LNX_SUM_TERMS)
        combine_floats(y, rows + r, lnx_min(row_count - r, LNX_SUM_TERMS), count, true, true);
}
