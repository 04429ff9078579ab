/* Kernels that resample an image. They work in double and round each product, as the reference
 * evaluator does, so that a flat image stays flat and a byte on a tie rounds the same way. */
#pragma once

#include "cpu/kernels/templates/lanes.h"

typedef double double_lanes __attribute__((vector_size(4 * LANES)));
typedef int64_t quad_mask __attribute__((vector_size(32)));
typedef double double_quad __attribute__((vector_size(32)));

/* As many doubles as a vector has floats. Sums use the halves, which fit registers. */
typedef double double_row __attribute__((vector_size(8 * LANES)));
typedef union widened {
    double_row all;
    double_lanes halves[2];
} widened;

INLINE void store_doubles(double *y, floats x)
{
    widened w = {__builtin_convertvector(x, double_row)};
    memcpy(y, &w.halves[0], sizeof(double_lanes));
    memcpy(y + LANES / 2, &w.halves[1], sizeof(double_lanes));
}

INLINE floats join_halves(double_lanes low, double_lanes high)
{
    widened w = {.halves = {low, high}};
    return __builtin_convertvector(w.all, floats);
}

static void line_to_doubles(double *restrict y, const void *restrict x, lnx_dtype dtype,
                            size_t count)
{
    const int32_t flip = dtype == LNX_INT8 ? 128 : 0;
    if (dtype == LNX_FLOAT64) {
        memcpy(y, x, count * sizeof *y);
    } else if (dtype == LNX_FLOAT32) {
        for (size_t i = 0; i < count; i += LANES)
            store_doubles(y + i, load((const float *)x + i, count - i));
    } else {
        for (size_t i = 0; i < count; i += LANES)
            store_doubles(y + i,
                          to_floats((load_bytes((const uint8_t *)x + i, count - i) ^ flip) - flip));
    }
}

INLINE void weigh_lines_of(void *y, lnx_dtype dtype, const double *const *lines,
                           const double *weights, size_t taps, size_t count)
{
    const double bias = 0x1.8p52; /* A sum with this has no bits below 1. */
    const int32_t flip = dtype == LNX_INT8 ? 128 : 0;
    for (size_t i = 0; i < count; i += LANES) {
        double_lanes low = {0}, high = {0}, x;
        for (size_t tap = 0; tap < taps; tap++) {
            memcpy(&x, lines[tap] + i, sizeof x);
            low += weights[tap] * x;
            memcpy(&x, lines[tap] + i + LANES / 2, sizeof x);
            high += weights[tap] * x;
        }
        if (dtype == LNX_FLOAT32) {
            store((float *)y + i, join_halves(low, high), count - i);
        } else if (dtype == LNX_FLOAT64) {
            store_ints((double *)y + i, (ints)low, 2 * (count - i));
            if (count - i > LANES / 2)
                store_ints((double *)y + i + LANES / 2, (ints)high, 2 * (count - i) - LANES);
        } else {
            floats whole = join_halves(low + bias - bias, high + bias - bias) + (float)flip;
            whole = vmin(vmax(whole, splat(0)), splat(255));
            store_bytes((uint8_t *)y + i, round_to_int(whole) ^ flip, count - i);
        }
    }
}

static void weigh_lines(void *restrict y, lnx_dtype dtype, const double *const *restrict lines,
                        const double *restrict weights, size_t taps, size_t count)
{
    if (taps == 2)
        weigh_lines_of(y, dtype, lines, weights, 2, count);
    else
        weigh_lines_of(y, dtype, lines, weights, taps, count);
}

static void weigh_pixels(float *restrict y, const float *const *pixels, const double *weights,
                         size_t taps, size_t channels)
{
    if (channels < 4) { /* A partial vector costs more than a few scalars. */
        for (size_t c = 0; c < channels; c++) {
            double sum = 0;
            for (size_t tap = 0; tap < taps; tap++) {
                sum += weights[tap] * pixels[tap][c];
                __asm__(""); /* The sum is in order, so vectors would only slow it. */
            }
            y[c] = (float)sum;
        }
        return;
    }
    for (size_t c = 0; c < channels; c += LANES) {
        double_lanes low = {0}, high = {0};
        for (size_t tap = 0; tap < taps; tap++) {
            widened x = {__builtin_convertvector(load(pixels[tap] + c, channels - c), double_row)};
            low += weights[tap] * x.halves[0];
            high += weights[tap] * x.halves[1];
        }
        store(y + c, join_halves(low, high), channels - c);
    }
}

/* For pixels of one channel. Each lane is a pixel of the result, and loads two taps at a time.
 * Returns false if a sum is NaN, which may have come from a tap whose weight is 0. */
INLINE bool filter_scalars(double *y, const double *x, size_t origin, const lnx_filter *filter,
                           size_t taps, size_t count)
{
    const double *weights = filter->weights;
    double_quad total = {0};
    for (size_t i = 0; i < count; i += LNX_FILTER_GROUP) {
        double_quad sum = {0}, w;
        for (size_t tap = 0; tap < taps; tap += 2) {
            double_quad p[LNX_FILTER_GROUP];
            UNROLL
            for (size_t k = 0; k < LNX_FILTER_GROUP; k++)
                memcpy(&p[k], x + (filter->firsts[i + k] - origin) + tap, sizeof p[k]);
            double_quad a = SHUFFLE(quad_mask, p[0], p[2], 0, 1, 4, 5);
            double_quad b = SHUFFLE(quad_mask, p[1], p[3], 0, 1, 4, 5);
            memcpy(&w, weights, sizeof w);
            sum += w * SHUFFLE(quad_mask, a, b, 0, 4, 2, 6);
            memcpy(&w, weights + LNX_FILTER_GROUP, sizeof w);
            sum += w * SHUFFLE(quad_mask, a, b, 1, 5, 3, 7);
            weights += 2 * (size_t)LNX_FILTER_GROUP;
        }
        memcpy(y + i, &sum, sizeof sum);
        total += sum;
    }
    return !isnan(total[0] + total[1] + total[2] + total[3]);
}

/* Each lane is a channel. A vector that overhangs its pixel is overwritten by the next pixel. */
#define FILTER_PIXELS(name, vector)                                                       \
    INLINE void name(double *y, const double *x, size_t origin, const lnx_filter *filter, \
                     size_t taps, size_t count, size_t channels)                          \
    {                                                                                     \
        for (size_t i = 0; i < count; i++) {                                              \
            const double *weights = filter->weights + lnx_first_weight(i, taps);          \
            const double *pixel = x + (filter->firsts[i] - origin) * channels;            \
            for (size_t c = 0; c < channels; c += sizeof(vector) / sizeof(double)) {      \
                vector sum = {0}, term;                                                   \
                for (size_t tap = 0; tap < taps; tap++) {                                 \
                    memcpy(&term, pixel + tap * channels + c, sizeof term);               \
                    if (weights[tap * LNX_FILTER_GROUP] != 0)                             \
                        sum += weights[tap * LNX_FILTER_GROUP] * term;                    \
                }                                                                         \
                memcpy(y + i * channels + c, &sum, sizeof sum);                           \
            }                                                                             \
        }                                                                                 \
    }

FILTER_PIXELS(filter_short_pixels, double_quad)
FILTER_PIXELS(filter_long_pixels, double_lanes)

INLINE void filter_line_of(double *y, const double *x, size_t origin, const lnx_filter *filter,
                           size_t taps, size_t count, size_t channels)
{
    if (channels > 4)
        filter_long_pixels(y, x, origin, filter, taps, count, channels);
    else if (channels > 1 || !filter_scalars(y, x, origin, filter, taps, count))
        filter_short_pixels(y, x, origin, filter, taps, count, channels);
}

static void filter_line(double *restrict y, const double *restrict x, size_t origin,
                        lnx_filter filter, size_t count, size_t channels)
{
    if (filter.taps == 2)
        filter_line_of(y, x, origin, &filter, 2, count, channels);
    else if (filter.taps == 4)
        filter_line_of(y, x, origin, &filter, 4, count, channels);
    else
        filter_line_of(y, x, origin, &filter, filter.taps, count, channels);
}

static const lnx_resampling resampling = {line_to_doubles, filter_line, weigh_lines, weigh_pixels};
