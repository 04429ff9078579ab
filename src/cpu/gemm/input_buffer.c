#include "cpu/gemm/input_buffer.h"

#include <string.h>

enum { WIDTH = LNX_MAX_SPATIAL - 1, OVERREAD = 4 }; /* The last step may pass a run's end. */

size_t lnx_lay_out_input_buffer(lnx_input_buffer *stage, const size_t outputs[LNX_MAX_SPATIAL])
{
    const lnx_geometry *g = stage->g;
    size_t bytes = stage->pixel_bytes;
    for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++) {
        size_t count = outputs[axis], taps = g->kernel[axis];
        size_t stretch = (count - 1) * g->stride[axis] + (taps - 1) * g->dilation[axis] + 1;
        bool must_adjoin = axis == WIDTH && taps > 1 && lnx_taps_adjoin(g->dilation[axis]);
        if (must_adjoin || stretch <= taps * count)
            stage->axes[axis] =
                (lnx_buffered_axis){count, stretch, g->stride[axis], g->dilation[axis], false};
        else
            stage->axes[axis] = (lnx_buffered_axis){count, taps * count, 1, count, true};
        bytes = lnx_times(bytes, stage->axes[axis].extent);
    }
    return lnx_min(bytes, SIZE_MAX / 2) + OVERREAD;
}

void lnx_list_runs(const lnx_input_buffer *stage, size_t *offsets)
{
    const lnx_geometry *g = stage->g;
    size_t runs[LNX_MAX_SPATIAL] = {g->kernel[0], g->kernel[1],
                                    lnx_taps_adjoin(g->dilation[WIDTH]) ? 1 : g->kernel[WIDTH]};
    size_t tap[LNX_MAX_SPATIAL] = {0};
    do {
        size_t pixel = 0;
        for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++)
            pixel = pixel * stage->axes[axis].extent + tap[axis] * stage->axes[axis].tap_step;
        *offsets++ = pixel * stage->pixel_bytes;
    } while (lnx_advance(runs, tap));
}

/* The input position that is staged at that index. Padding gives one at or past the input's end. */
static size_t source_of(const lnx_input_buffer *stage, int axis, size_t first, size_t index)
{
    const lnx_geometry *g = stage->g;
    const lnx_buffered_axis *a = &stage->axes[axis];
    if (a->is_banded)
        index = index % a->outputs * g->stride[axis] + index / a->outputs * g->dilation[axis];
    return first * g->stride[axis] + index - g->pad_before[axis];
}

static void pad(const lnx_input_buffer *stage, char *to, size_t pixels)
{
    if (!stage->widen || !stage->padding) {
        memset(to, stage->padding, pixels * stage->pixel_bytes);
        return;
    }
    for (size_t i = 0; i < pixels * stage->channels; i++)
        ((uint16_t *)to)[i] = stage->padding;
}

static void copy(const lnx_input_buffer *stage, char *to, const char *from, size_t elements)
{
    if (stage->widen)
        stage->widen(to, (const uint8_t *)from, elements);
    else
        memcpy(to, from, elements * stage->element_bytes);
}

static void fill_row(const lnx_input_buffer *stage, const char *row, size_t first, char *to)
{
    const lnx_geometry *g = stage->g;
    const size_t extent = stage->axes[WIDTH].extent,
                 source_bytes = g->channels * stage->element_bytes;
    const bool is_dense = !stage->axes[WIDTH].is_banded && stage->channels == g->channels;
    for (size_t i = 0, pixels; i < extent; i += pixels, to += pixels * stage->pixel_bytes) {
        size_t x = source_of(stage, WIDTH, first, i);
        pixels = is_dense && x < g->in[WIDTH] ? lnx_min(extent - i, g->in[WIDTH] - x) : 1;
        if (x < g->in[WIDTH])
            copy(stage, to, row + x * source_bytes, pixels * stage->channels);
        else
            pad(stage, to, 1);
    }
}

void lnx_fill_input_buffer(const lnx_input_buffer *stage, const char *image,
                           const size_t first[LNX_MAX_SPATIAL], char *to)
{
    const lnx_geometry *g = stage->g;
    const size_t width = stage->axes[WIDTH].extent,
                 row_bytes = g->in[WIDTH] * g->channels * stage->element_bytes;
    for (size_t i = 0; i < stage->axes[0].extent; i++) {
        size_t z = source_of(stage, 0, first[0], i);
        for (size_t j = 0; j < stage->axes[1].extent; j++, to += width * stage->pixel_bytes) {
            size_t y = source_of(stage, 1, first[1], j);
            if (z < g->in[0] && y < g->in[1])
                fill_row(stage, image + (z * g->in[1] + y) * row_bytes, first[WIDTH], to);
            else
                pad(stage, to, width);
        }
    }
}
