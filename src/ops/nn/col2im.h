/* What the reference evaluator, the executors and the passes of col2im share. */
#pragma once

#include "ops/ops.h"

enum {
    LNX_COL2IM_COLUMNS,
    LNX_COL2IM_IMAGE,
    LNX_COL2IM_KERNEL,
    LNX_COL2IM_OFFSET,
    LNX_COL2IM_BIAS
};

/* The geometry of the convolution that a col2im call is the transpose of. */
lnx_geometry lnx_col2im_geometry(const lnx_call *call);

/* The column that holds one tap of a channel. */
static inline size_t lnx_tap_column(size_t bundle, size_t taps, size_t channel, size_t tap)
{
    return (channel / bundle * taps + tap) * bundle + channel % bundle;
}

/* Some of the blocks along one axis. */
typedef struct lnx_block_range {
    size_t first, count;
} lnx_block_range;

/* The blocks for which block * stride + shift lies from 0 up to length. */
static inline lnx_block_range lnx_blocks_within(const lnx_geometry *g, int axis, int64_t shift,
                                                size_t length)
{
    const int64_t room = (int64_t)length - shift;
    const size_t first = shift < 0 ? lnx_divide_up((size_t)-shift, g->stride[axis]) : 0;
    size_t end = room > 0 ? lnx_min(lnx_divide_up((size_t)room, g->stride[axis]), g->out[axis]) : 0;
    return (lnx_block_range){first, end > first ? end - first : 0};
}

/* Where a tap of block 0 falls, counted from that position. */
static inline int64_t lnx_tap_shift(const lnx_geometry *g, int axis, size_t tap, size_t position)
{
    return (int64_t)(tap * g->dilation[axis]) - (int64_t)(g->pad_before[axis] + position);
}
