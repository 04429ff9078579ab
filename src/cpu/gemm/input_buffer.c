#include "cpu/gemm/input_buffer.h"

#include <string.h>

enum { WIDTH = LNX_MAX_SPATIAL - 1 }; /* The innermost axis. */

size_t lnx_lay_out_input_buffer(lnx_input_buffer *buffer, const size_t outputs[LNX_MAX_SPATIAL])
{
    const lnx_geometry *g = buffer->g;
    size_t bytes = buffer->pixel_bytes;
    for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++) {
        size_t count = outputs[axis], taps = g->kernel[axis];
        size_t span = (count - 1) * g->stride[axis] + (taps - 1) * g->dilation[axis] + 1;
        bool must_adjoin = axis == WIDTH && taps > 1 && lnx_taps_adjoin(g->dilation[axis]);
        if (must_adjoin || span <= taps * count)
            buffer->axes[axis] =
                (lnx_buffered_axis){count, span, g->stride[axis], g->dilation[axis], false};
        else
            buffer->axes[axis] = (lnx_buffered_axis){count, taps * count, 1, count, true};
        bytes = lnx_times(bytes, buffer->axes[axis].extent);
    }
    return lnx_min(bytes, SIZE_MAX / 2) + buffer->overread;
}

void lnx_list_kernel_rows(const lnx_input_buffer *buffer, size_t *offsets)
{
    const lnx_geometry *g = buffer->g;
    size_t kernel_rows[LNX_MAX_SPATIAL] = {
        g->kernel[0], g->kernel[1], lnx_taps_adjoin(g->dilation[WIDTH]) ? 1 : g->kernel[WIDTH]};
    size_t tap[LNX_MAX_SPATIAL] = {0};
    do {
        size_t pixel = 0;
        for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++)
            pixel = pixel * buffer->axes[axis].extent + tap[axis] * buffer->axes[axis].tap_step;
        *offsets++ = pixel * buffer->pixel_bytes;
    } while (lnx_advance(kernel_rows, tap));
}

/* The input position that is copied to that index. Padding gives one at or past the input's end. */
static size_t source_of(const lnx_input_buffer *buffer, int axis, size_t first, size_t index)
{
    const lnx_geometry *g = buffer->g;
    const lnx_buffered_axis *a = &buffer->axes[axis];
    if (a->is_banded)
        index = index % a->outputs * g->stride[axis] + index / a->outputs * g->dilation[axis];
    return first * g->stride[axis] + index - g->pad_before[axis];
}

static void pad(const lnx_input_buffer *buffer, char *to, size_t pixels)
{
    if (!buffer->widen || !buffer->padding) {
        memset(to, buffer->padding, pixels * buffer->pixel_bytes);
        return;
    }
    for (size_t i = 0; i < pixels * buffer->channels; i++)
        ((uint16_t *)to)[i] = buffer->padding;
}

static void copy(const lnx_input_buffer *buffer, char *to, const char *from, size_t elements)
{
    if (buffer->widen)
        buffer->widen(to, (const uint8_t *)from, elements);
    else
        memcpy(to, from, elements * buffer->element_bytes);
}

static void fill_row(const lnx_input_buffer *buffer, const char *row, size_t first, char *to)
{
    const lnx_geometry *g = buffer->g;
    const size_t extent = buffer->axes[WIDTH].extent,
                 source_bytes = buffer->stride * buffer->element_bytes;
    const bool is_dense = buffer->channels == buffer->stride;
    const bool has_runs = !buffer->axes[WIDTH].is_banded && (is_dense || !buffer->widen);
    for (size_t i = 0, pixels; i < extent; i += pixels, to += pixels * buffer->pixel_bytes) {
        size_t x = source_of(buffer, WIDTH, first, i);
        pixels = has_runs && x < g->in[WIDTH] ? lnx_min(extent - i, g->in[WIDTH] - x) : 1;
        if (pixels > 1 && !is_dense)
            buffer->kernels->copy_rows(to, buffer->pixel_bytes, row + x * source_bytes,
                                       source_bytes, pixels, buffer->pixel_bytes);
        else if (x < g->in[WIDTH])
            copy(buffer, to, row + x * source_bytes, pixels * buffer->channels);
        else
            pad(buffer, to, 1);
    }
}

void lnx_fill_input_buffer(const lnx_input_buffer *buffer, const char *image,
                           const size_t first[LNX_MAX_SPATIAL], char *to)
{
    const lnx_geometry *g = buffer->g;
    const size_t width = buffer->axes[WIDTH].extent,
                 row_bytes = g->in[WIDTH] * buffer->stride * buffer->element_bytes;
    for (size_t i = 0; i < buffer->axes[0].extent; i++) {
        size_t z = source_of(buffer, 0, first[0], i);
        for (size_t j = 0; j < buffer->axes[1].extent; j++, to += width * buffer->pixel_bytes) {
            size_t y = source_of(buffer, 1, first[1], j);
            if (z < g->in[0] && y < g->in[1])
                fill_row(buffer, image + (z * g->in[1] + y) * row_bytes, first[WIDTH], to);
            else
                pad(buffer, to, width);
        }
    }
}
