/* The kernel of linear attention. The columns of a state do not depend on each other. */
#pragma once

#include <stddef.h>

enum { LNX_STATE_VECTORS = 4 }; /* The kernel is fastest on columns that fill this many vectors. */

/* One token's update of width columns. For each of depth rows d, in order:
 *
 *     to[d]           = from[d] * decay[d * decay_step] + key[d] * rate * (value - predicted)
 *     result         += query[d] * to[d]
 *     next_predicted += probe[d] * to[d]
 *
 * Both sums start at 0. to may be from, and next_predicted may be predicted. Strides are floats. */
typedef struct lnx_state_update {
    float *to, *result, *next_predicted;
    const float *from, *value, *predicted;
    const float *decay, *key, *query, *probe;
    size_t to_stride, from_stride, decay_step, depth, width;
    float rate;
} lnx_state_update;
