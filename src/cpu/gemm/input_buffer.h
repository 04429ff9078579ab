/* Copies the inputs under a block of output pixels, with their padding, so that every window lies
 * at the same offsets from its pixel's address. */
#pragma once

#include "cpu/kernels/kernels.h"

/* Along one axis, output o finds tap t at o * out_step + t * tap_step. The copy is a span of the
 * input, or, where that would be mostly unused, a band of outputs for each tap. */
typedef struct lnx_buffered_axis {
    size_t outputs, extent, out_step, tap_step;
    bool is_banded;
} lnx_buffered_axis;

typedef struct lnx_input_buffer {
    const lnx_geometry *g;
    const lnx_kernels *kernels;
    lnx_buffered_axis axes[LNX_MAX_SPATIAL];
    size_t channels;                   /* The channels of one group. */
    size_t stride;                     /* The elements from one input pixel to the next. */
    size_t element_bytes, pixel_bytes; /* The sizes of an input element and a copied pixel. */
    size_t overread; /* The bytes that a tile may read past the end of the copy. */
    void (*widen)(void *y, const uint8_t *x, size_t count);
    uint8_t padding;
} lnx_input_buffer;

/* Whether the taps along a row of the window lie side by side, and so make one kernel row. */
static inline bool lnx_taps_adjoin(size_t dilation)
{
    return dilation == 1;
}

/* Sets the axes, for blocks of up to that many outputs. Returns the bytes that a copy needs. */
size_t lnx_lay_out_input_buffer(lnx_input_buffer *buffer, const size_t outputs[LNX_MAX_SPATIAL]);

/* Writes the offset of each kernel row from its output pixel's address. */
void lnx_list_kernel_rows(const lnx_input_buffer *buffer, size_t *offsets);

/* Fills the copy. image points to the group's first channel, and first is the block's first output.
 */
void lnx_fill_input_buffer(const lnx_input_buffer *buffer, const char *image,
                           const size_t first[LNX_MAX_SPATIAL], char *to);
