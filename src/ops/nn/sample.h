/* The pixels and weights of sample and roi_pool, which their evaluators and executors share. */
#pragma once

#include "ops/infer.h"

/* The pixels along one axis that a point reads. */
typedef struct lnx_taps {
    size_t count, at[4];
    double weights[4];
} lnx_taps;

/* Finds the taps for a coordinate in pixels, along an axis of that size. */
void lnx_find_any_taps(const lnx_attrs *attrs, double x, double size, lnx_taps *found);

/* The same for a coordinate of sample's grid. Most are linear and need no padding. */
static inline void lnx_find_taps(const lnx_attrs *attrs, double x, double size, lnx_taps *found)
{
    if (!attrs->sample.in_pixels) {
        bool aligned = attrs->sample.corners_aligned;
        x = aligned ? (x + 1) / 2 * (size - 1) : ((x + 1) * size - 1) / 2;
    }
    if (attrs->kind != LNX_RESIZE_LINEAR || !(x >= 0 && x < size - 1)) {
        lnx_find_any_taps(attrs, x, size, found);
        return;
    }
    int64_t first = (int64_t)x;
    found->count = 2;
    found->at[0] = (size_t)first;
    found->at[1] = (size_t)first + 1;
    found->weights[0] = 1 - (x - (double)first);
    found->weights[1] = 1 - ((double)(first + 1) - x);
}

/* One axis of a box. Its arithmetic is float32, which decides the pixels that a bin covers. */
typedef struct lnx_box_axis {
    float start, bin, samples;
    double size;
} lnx_box_axis;

lnx_box_axis lnx_read_box_axis(const lnx_call *call, size_t box, int axis);

typedef struct lnx_interval {
    size_t first, end;
} lnx_interval;

/* The samples of a bin, without most of those that a huge box has outside the image. One of those
 * is kept on each side, since it counts as 0. */
lnx_interval lnx_samples_of(const lnx_box_axis *s, size_t bin);

/* The axis must not be empty. */
lnx_taps lnx_sample_taps(const lnx_box_axis *s, size_t bin, size_t sample);
