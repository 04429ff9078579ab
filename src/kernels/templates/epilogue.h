/* The epilogue of a layer, a vector of channels at a time. */
#pragma once

#include "kernels/templates/math.h"

#ifndef INPUT_OFFSET
#define INPUT_OFFSET 0
#endif

typedef struct adder {
    floats a_scale, b_scale, low, high;
    ints a_zero, b_zero, zero;
} adder;

INLINE adder make_adder(const lnx_qadd *add)
{
    return (adder){splat(add->a_scale), splat(add->b_scale),    splat(add->low),
                   splat(add->high),    splat_int(add->a_zero), splat_int(add->b_zero),
                   splat_int(add->zero)};
}

INLINE ints add_quantized(const adder *add, ints a, ints b)
{
    floats sum =
        to_floats(a - add->a_zero) * add->a_scale + to_floats(b - add->b_zero) * add->b_scale;
    return round_between(sum, add->low, add->high, add->zero);
}

/* A local copy of the epilogue, which stays in registers although the stores may alias anything. */
typedef struct finisher {
    floats scale, bias, low, high;
    ints offset, zero;
    adder add;
    char *result;
    const char *residual;
    bool applies_gelu;
} finisher;

INLINE ints load_channels(lnx_per_channel numbers, size_t channel, size_t count)
{
    if (numbers.varies)
        return load_ints((const int32_t *)numbers.data + channel, count);
    return numbers.data ? load_splat(numbers.data) : (ints){0};
}

INLINE finisher make_finisher(const lnx_epilogue *e)
{
    return (finisher){.low = splat(e->low),
                      .high = splat(e->high),
                      .zero = splat_int(e->zero),
                      .add = make_adder(&e->add),
                      .result = e->result,
                      .residual = e->residual,
                      .applies_gelu = e->applies_gelu};
}

INLINE void select_channels(finisher *f, const lnx_epilogue *e, lnx_finish kind, size_t channel,
                            size_t count)
{
    f->scale = (floats)load_channels(e->scale, channel, count);
    f->bias = (floats)load_channels(e->bias, channel, count);
    if (kind != LNX_FLOAT_TO_FLOAT)
        f->offset = (ints)((words)load_channels(e->sum_bias, channel, count) -
                           (words)load_channels(e->weight_sums, channel, count) *
                               (uint32_t)(e->x_zero - INPUT_OFFSET));
}

/* Stores count results from the element at on. */
INLINE void finish_lanes(const finisher *f, lnx_finish kind, ints sums, size_t at, size_t count)
{
    if (kind != LNX_FLOAT_TO_FLOAT)
        sums = (ints)((words)sums + (words)f->offset);
    if (kind == LNX_INT_TO_INT) {
        store_ints((int32_t *)f->result + at, sums, count);
        return;
    }
    floats y = (kind == LNX_FLOAT_TO_FLOAT ? (floats)sums : to_floats(sums)) * f->scale + f->bias;
    if (kind == LNX_INT_TO_BYTE) {
        ints q = round_between(y, f->low, f->high, f->zero);
        if (f->residual)
            q = add_quantized(&f->add, q, load_bytes((const uint8_t *)f->residual + at, count));
        store_bytes((uint8_t *)f->result + at, q, count);
        return;
    }
    if (f->residual)
        y += load((const float *)f->residual + at, count);
    if (f->applies_gelu)
        y = gelu_lanes(y);
    store((float *)f->result + at, least(f->high, most(f->low, y)), count);
}

INLINE void finish_patch(const lnx_epilogue *e, lnx_finish kind, lnx_patch patch,
                         const int32_t *sums, size_t sums_stride, const int32_t *row_sums)
{
    finisher f = make_finisher(e);
    const size_t stride = e->stride;
    for (size_t c = 0; c < patch.channels; c += LANES) {
        size_t count = patch.channels - c, at = patch.row * stride + patch.channel + c;
        select_channels(&f, e, kind, patch.channel + c, count);
        if (count >= LANES && !row_sums) {
            for (size_t row = 0; row < patch.rows; row++, at += stride)
                finish_lanes(&f, kind, load_ints(sums + row * sums_stride + c, LANES), at, LANES);
            continue;
        }
        words w_zero = (words)load_channels(e->w_zero, patch.channel + c, count);
        for (size_t row = 0; row < patch.rows; row++, at += stride) {
            words sum = (words)load_ints(sums + row * sums_stride + c, LANES);
            if (row_sums)
                sum -= w_zero * (uint32_t)row_sums[row * LANES];
            finish_lanes(&f, kind, (ints)sum, at, count);
        }
    }
}

static void finish(const lnx_epilogue *e, lnx_patch patch, const void *sums, size_t sums_stride,
                   const int32_t *row_sums)
{
    if (e->finish == LNX_FLOAT_TO_FLOAT)
        finish_patch(e, LNX_FLOAT_TO_FLOAT, patch, sums, sums_stride, NULL);
    else if (e->finish == LNX_INT_TO_INT)
        finish_patch(e, LNX_INT_TO_INT, patch, sums, sums_stride, row_sums);
    else if (e->finish == LNX_INT_TO_FLOAT)
        finish_patch(e, LNX_INT_TO_FLOAT, patch, sums, sums_stride, row_sums);
    else
        finish_patch(e, LNX_INT_TO_BYTE, patch, sums, sums_stride, row_sums);
}
