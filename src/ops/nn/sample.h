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

/* How many points of sample's grid are summed into one pixel of the result. */
static inline size_t lnx_summed_points(const lnx_call *call)
{
    return call->in[2] ? (size_t)call->in[2]->dims[call->in[2]->rank - 1] : 1;
}

/* One axis of a box. Its arithmetic is float32, which decides the pixels that a bin covers. */
typedef struct lnx_box_axis {
    float start, bin, samples;
    double size;      /* The image's. */
    double low, high; /* A sample that is not between these lies outside the image. */
} lnx_box_axis;

/* A box of roi_pool, with rows first. A rotated one's sides are laid about its centre. */
typedef struct lnx_roi {
    lnx_box_axis sides[2];
    bool is_rotated;
    float centre[2], cos, sin;
} lnx_roi;

lnx_roi lnx_read_roi(const lnx_call *call, size_t box);

typedef struct lnx_interval {
    size_t first, end;
} lnx_interval;

/* The samples of a bin, without most of those that a huge box has outside the image. One of those
 * is kept on each side, since it counts as 0. */
lnx_interval lnx_samples_of(const lnx_box_axis *s, size_t bin);

/* Sets the taps of both axes for one sample of a bin. The image must not be empty. */
void lnx_find_roi_taps(const lnx_roi *roi, const size_t bin[2], size_t row, size_t column,
                       lnx_taps taps[2]);
