/* Cuts the result of a sliding window into blocks, and copies the inputs under a block to a buffer
 * of planes, with their padding. A plane has one channel, at every stride-th position of each axis.
 * So a tap lies at one offset from its output, and a kernel takes a whole block as one row, in
 * which the outputs of line y start at y * pitch. What it computes between the lines is dropped. */
#pragma once

#include "cpu/parallel.h"

enum { LNX_DEPTH, LNX_HEIGHT, LNX_WIDTH };

/* An axis has a plane for each phase of the stride, or, if that takes less room, for each tap. */
typedef struct lnx_plane_axis {
    size_t block, blocks; /* The outputs in a block, and the number of blocks. */
    size_t planes, extent;
    bool is_by_tap;
} lnx_plane_axis;

typedef struct lnx_planes {
    const lnx_job *job;
    lnx_geometry g;
    size_t channels, bundles; /* A task takes a bundle of that many channels, or the rest. */
    float padding;
    bool stacks_lines; /* Blocks then have room for a multiple of LNX_STACKED_LINES lines. */
    /* lnx_lay_out_planes sets the other fields. Sizes count floats. */
    lnx_plane_axis axes[LNX_MAX_SPATIAL];
    size_t pitch, plane_size, channel_size, buffer_size;
    size_t result_size; /* Room for one channel of a block's results, in whole cache lines. */
    size_t tasks;
} lnx_planes;

/* Chooses the blocks, for tasks that each keep that many channels of results. The size of a block
 * never shows in the results. */
void lnx_lay_out_planes(lnx_planes *p, size_t results);

/* The offset in a channel's planes that one axis of a tap contributes. */
size_t lnx_tap_offset(const lnx_planes *p, int axis, size_t tap);

/* Writes the offset of each tap of that many channels. */
void lnx_list_plane_taps(const lnx_planes *p, size_t channels, size_t *offsets);

/* A worker's task. It starts with only the buffer set, and is then reused from task to task. */
typedef struct lnx_plane_block {
    float *buffer;
    size_t image, bundle, channels;
    size_t first[LNX_MAX_SPATIAL], lines, width;
    size_t pixel; /* The first output's position in its image. */
    size_t count; /* The length of the block as one row. */
    /* Which padding the buffer holds: on each axis 0 for unknown, 1 for none, or else 2 more than
     * the first output of the block that it is for. */
    size_t padded_for[LNX_MAX_SPATIAL];
} lnx_plane_block;

/* Both describe a task, and the second also fills the buffer for it. */
void lnx_place_block(const lnx_planes *p, size_t task, lnx_plane_block *block);
void lnx_load_block(const lnx_planes *p, size_t task, lnx_plane_block *block);
