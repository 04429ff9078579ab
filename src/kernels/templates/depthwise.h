/* Depthwise convolution. An integer lane holds the inputs under several rows of the window, so
 * one step does the work of that many taps. */
#pragma once

#include "kernels/templates/epilogue.h"
#include "kernels/templates/tile.h"

typedef struct tap_list {
    const char *const *taps;
    size_t count, row_step;
    const char *weights;
} tap_list;

INLINE step_kind step_for(lnx_finish kind)
{
    return kind == LNX_FLOAT_TO_FLOAT ? FLOAT_STEP : BYTE_STEP;
}

INLINE void convolve_pixels(const finisher *f, lnx_finish kind, const tap_list *list, size_t pixels,
                            size_t from, size_t at, size_t stride, size_t count)
{
    step_kind steps = step_for(kind);
    ints sums[LNX_DEPTHWISE_PIXELS] = {{0}};
    size_t t = 0;
    do {
        ints w = step_weights(list->weights + t * weights_size(steps), steps);
        const char *input = list->taps[t] + from;
        UNROLL
        for (size_t p = 0; p < pixels; p++)
            sums[p] = step(sums[p], load_ints(input + p * list->row_step, count), w, steps);
    } while (++t < list->count);
    UNROLL
    for (size_t p = 0; p < pixels; p++)
        finish_lanes(f, kind, sums[p], at + p * stride, count);
}

INLINE void convolve_patch(const lnx_epilogue *e, lnx_finish kind, lnx_patch patch, tap_list list)
{
    finisher f = make_finisher(e);
    const size_t stride = e->stride;
    for (size_t c = 0; c < patch.channels; c += LANES) {
        size_t count = patch.channels - c, row = 0;
        select_channels(&f, e, kind, c, count);
        for (; row + LNX_DEPTHWISE_PIXELS <= patch.rows; row += LNX_DEPTHWISE_PIXELS) {
            size_t from = row * list.row_step + 4 * c, at = (patch.row + row) * stride + c;
            if (count >= LANES)
                convolve_pixels(&f, kind, &list, LNX_DEPTHWISE_PIXELS, from, at, stride, LANES);
            else
                convolve_pixels(&f, kind, &list, LNX_DEPTHWISE_PIXELS, from, at, stride, count);
        }
        for (; row < patch.rows; row++)
            convolve_pixels(&f, kind, &list, 1, row * list.row_step + 4 * c,
                            (patch.row + row) * stride + c, stride, count);
        list.weights += list.count * weights_size(step_for(kind));
    }
}

static void depthwise(const lnx_epilogue *e, lnx_patch patch, const char *const *taps,
                      size_t tap_count, size_t row_step, const char *weights)
{
    tap_list list = {taps, tap_count, row_step, weights};
    if (e->finish == LNX_FLOAT_TO_FLOAT)
        convolve_patch(e, LNX_FLOAT_TO_FLOAT, patch, list);
    else if (e->finish == LNX_INT_TO_INT)
        convolve_patch(e, LNX_INT_TO_INT, patch, list);
    else if (e->finish == LNX_INT_TO_FLOAT)
        convolve_patch(e, LNX_INT_TO_FLOAT, patch, list);
    else
        convolve_patch(e, LNX_INT_TO_BYTE, patch, list);
}

static void interleave(void *y, const uint8_t *const *rows, size_t row_count, size_t count)
{
    const uint8_t *from[BYTE_DEPTH];
    for (size_t r = 0; r < BYTE_DEPTH; r++)
        from[r] = rows[r < row_count ? r : 0];
    for (size_t i = 0; i < count; i += LANES) {
        words lanes = (words)load_bytes(from[0] + i, count - i);
        UNROLL
        for (size_t r = 1; r < BYTE_DEPTH; r++)
            if (r < row_count)
                lanes |= (words)load_bytes(from[r] + i, count - i) << (r * 32 / BYTE_DEPTH);
        store_ints((int32_t *)y + i, (ints)lanes, count - i);
    }
}
