/* The boxes and scores of a detector, as nms and joint_nms read them. */
#pragma once

#include "ops/infer.h"

enum {
    LNX_SCORE_BLOCK = 16, /* A cache line of float32. */
    LNX_SIFT_WORK = 32    /* A round figure for the depth of a large heap. */
};

/* Whether a block of float32 scores is all below the bound, as most are. It is vectorized. */
static inline bool lnx_scores_below(const lnx_tensor *scores, size_t first, float bound)
{
    int below = 0;
    for (size_t i = 0; i < LNX_SCORE_BLOCK; i++)
        below += lnx_get_float32(scores, first + i) < bound;
    return below == LNX_SCORE_BLOCK;
}

/* A box whose sides are parallel to the axes. */
typedef struct lnx_box {
    float low[2], high[2];
} lnx_box;

static inline float lnx_box_area(const lnx_box *b)
{
    return (b->high[0] - b->low[0]) * (b->high[1] - b->low[1]);
}

/* Whether the intersection over the union is above the limit, which is not negative. Most pairs are
 * apart on some axis, so one branch for both axes is easy to predict. */
static inline bool lnx_boxes_overlap(const lnx_box *a, const lnx_box *b, float limit)
{
    float sides[2];
    for (int axis = 0; axis < 2; axis++) {
        float low = a->low[axis] > b->low[axis] ? a->low[axis] : b->low[axis];
        float high = a->high[axis] < b->high[axis] ? a->high[axis] : b->high[axis];
        sides[axis] = high - low;
    }
    if ((sides[0] < sides[1] ? sides[0] : sides[1]) <= 0)
        return false;
    float shared = sides[0] * sides[1];
    return shared / (lnx_box_area(a) + lnx_box_area(b) - shared) > limit;
}

/* A box whose width lies along (cos, sin). */
typedef struct lnx_rotated_box {
    double centre[2], half[2], cos, sin;
} lnx_rotated_box;

/* Reads the row (x, y, width, height, radians) with that index, and sets a box that contains it. */
lnx_rotated_box lnx_read_rotated_box(const lnx_tensor *boxes, size_t index, lnx_box *bounds);

/* The intersection over the union, which is 0 if they share no area. */
float lnx_rotated_overlap(const lnx_rotated_box *a, const lnx_rotated_box *b);
