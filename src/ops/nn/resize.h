/* The coordinates and weights of resize, which its evaluator and its executors share. */
#pragma once

#include "ops/infer.h"

typedef struct lnx_resize_axis {
    int64_t in, out;
    double numerator, denominator; /* The scale, as a fraction. */
    double start, end;
    bool is_rounded; /* The scale or the region is only the float32 nearest to what was meant. */
} lnx_resize_axis;

/* Describes each axis of the input, whose rank must be known. Sizes that are not known yet become
 * LNX_UNKNOWN. */
lnx_status lnx_plan_resize(const lnx_call *call, lnx_resize_axis *plan);

bool lnx_is_resized(const lnx_resize_axis *s);

/* Where an index of the result lies in the input, or NaN if it is outside a crop. */
double lnx_source_coordinate(const lnx_resize_attrs *how, const lnx_resize_axis *s, int64_t index);

size_t lnx_nearest_index(const lnx_resize_attrs *how, const lnx_resize_axis *s, double at);

/* How far from a coordinate the filter reaches, in pixels of the input. */
double lnx_filter_support(const lnx_attrs *attrs, const lnx_resize_axis *s);

/* Sets weights[i] for the input's indices i from *first up to the one returned. Taps outside the
 * input count for its edge, unless they are excluded. */
size_t lnx_set_tap_weights(const lnx_call *call, const lnx_resize_axis *s, double at,
                           double *weights, size_t *first);
