/* Copies the inputs under a block of output pixels, with their padding, so that every window lies
 * at the same offsets from its pixel's address. */
#pragma once

#include "cpu/kernels/kernels.h"

/* Along one axis, output o finds tap t at o * out_step + t * tap_step. The copy is a stretch of the
 * input, or, where that would be mostly unused, a band of outputs for each tap. */
typedef struct lnx_buffered_axis {
    size_t outputs, extent, out_step, tap_step;
    bool is_banded;
} lnx_buffered_axis;

typedef struct lnx_input_buffer {
    const lnx_geometry *g;
    lnx_buffered_axis axes[LNX_MAX_SPATIAL];
    size_t channels;                   /* Those of one group. */
    size_t element_bytes, pixel_bytes; /* Of an input element, and of a staged pixel. */
    void (*widen)(void *y, const uint8_t *x, size_t count);
    uint8_t padding;
} lnx_input_buffer;

/* Whether the taps along a row of the window are staged next to each other, and so make one run. */
static inline bool lnx_taps_adjoin(size_t dilation)
{
    return dilation == 1;
}

/* Sets the axes, for blocks of up to that many outputs. Returns the bytes that a copy needs. */
size_t lnx_lay_out_input_buffer(lnx_input_buffer *stage, const size_t outputs[LNX_MAX_SPATIAL]);

/* The offset of each run of a window. */
void lnx_list_runs(const lnx_input_buffer *stage, size_t *offsets);

/* image points to the group's first channel, and first is the block's first output. */
void lnx_fill_input_buffer(const lnx_input_buffer *stage, const char *image,
                           const size_t first[LNX_MAX_SPATIAL], char *to);
