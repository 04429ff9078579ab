/* Vendors' forms of RoiAlign. A row of their rois is an image's index and then a box. */
#pragma once

#include "rules/expansion.h"

typedef struct lnx_roi_pooling {
    int32_t bins[2];
    int32_t samples; /* Along a side of a bin. 0 or less means one for each pixel. */
    bool aligned;    /* Whether pixels' centres lie at half coordinates. */
    bool takes_max;  /* Of the interpolated samples, whereas ONNX's takes it of weighted pixels. */
    bool rotated;    /* A box is (x, y, width, height, radians), and not two corners. */
    bool clockwise;  /* Whether the angle is negated. */
} lnx_roi_pooling;

/* Sets result 0 to the boxes of input 1, times spatial_scale, pooled from input 0. */
void lnx_pool_regions(lnx_node_context *n, const lnx_roi_pooling *pooling);

/* Sets result 0 to the boxes of input rois, which is the first or the last. The other inputs are
 * maps with those scales, and finest_scale and a box's size choose the one that it is pooled from.
 * A positive roi_scale_factor then resizes the box. */
void lnx_pool_pyramid(lnx_node_context *n, size_t rois, const float *scales, size_t scale_count,
                      const lnx_roi_pooling *pooling);
