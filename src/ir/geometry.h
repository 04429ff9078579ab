/* Descriptions of layers that the IR and the kernels share. */
#pragma once

#include "base/common.h"

enum { LNX_MAX_SPATIAL = 3 };

/* A window sliding over a channels-last image, with every size known. An image with fewer spatial
 * axes gets leading ones of size 1. */
typedef struct lnx_geometry {
    size_t batch, channels;
    size_t in[LNX_MAX_SPATIAL], out[LNX_MAX_SPATIAL], kernel[LNX_MAX_SPATIAL];
    size_t stride[LNX_MAX_SPATIAL], dilation[LNX_MAX_SPATIAL];
    size_t pad_before[LNX_MAX_SPATIAL], pad_after[LNX_MAX_SPATIAL];
} lnx_geometry;

static inline size_t lnx_volume(const size_t sizes[LNX_MAX_SPATIAL])
{
    return lnx_times(lnx_times(sizes[0], sizes[1]), sizes[2]);
}

/* The coordinates of a row-major position. */
static inline void lnx_unravel(size_t position, const size_t sizes[LNX_MAX_SPATIAL],
                               size_t at[LNX_MAX_SPATIAL])
{
    for (int axis = LNX_MAX_SPATIAL - 1; axis >= 0; axis--) {
        at[axis] = position % sizes[axis];
        position /= sizes[axis];
    }
}

/* Steps to the next row-major coordinates. False when they wrap around to zero. */
static inline bool lnx_advance(const size_t sizes[LNX_MAX_SPATIAL], size_t at[LNX_MAX_SPATIAL])
{
    for (int axis = LNX_MAX_SPATIAL - 1; axis >= 0; axis--) {
        if (++at[axis] < sizes[axis])
            return true;
        at[axis] = 0;
    }
    return false;
}

/* The input pixel under one tap of an output pixel's window, or SIZE_MAX if that is padding. */
static inline size_t lnx_tap_pixel(const lnx_geometry *g, const size_t out[LNX_MAX_SPATIAL],
                                   const size_t tap[LNX_MAX_SPATIAL])
{
    size_t pixel = 0;
    for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++) {
        size_t at = out[axis] * g->stride[axis] + tap[axis] * g->dilation[axis];
        if (at < g->pad_before[axis] || at - g->pad_before[axis] >= g->in[axis])
            return SIZE_MAX;
        pixel = pixel * g->in[axis] + at - g->pad_before[axis];
    }
    return pixel;
}

/* The sum of two uint8 tensors, in float32 with no fused multiply-add:
 *     rint(clamp((a - a_zero) * a_scale + (b - b_zero) * b_scale, low, high)) + zero
 * low and high are whole numbers that keep the result within 0 to 255. */
typedef struct lnx_qadd {
    float a_scale, b_scale, low, high;
    int32_t a_zero, b_zero, zero;
} lnx_qadd;

/* The scales and zero points of a quantized product's operands, and of its result. */
typedef struct lnx_qmul {
    float a_scale, b_scale, scale;
    int32_t a_zero, b_zero, zero;
} lnx_qmul;
