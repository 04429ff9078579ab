/* Sums columns of taps into an image, which is the second half of a transposed convolution. */
#include "ops/nn/col2im.h"

#include "ops/infer.h"
#include "ops/nn/planar.h"

static lnx_status read_sizes(const lnx_call *call, size_t operand, const char *what, int64_t least,
                             lnx_list *out)
{
    int rank = call->attrs->window.rank;
    LNX_TRY(lnx_read_list(call, operand, what, out));
    if (lnx_dims_conflict(out->count, rank))
        return lnx_refuse(call, "%s has %d entries, but needs %d", what, out->count, rank);
    for (int i = 0; i < rank; i++) {
        int64_t size = out->items[i] = out->count < 0 ? LNX_UNKNOWN : out->items[i];
        if (!lnx_is_unknown(size) && (size < least || size > INT32_MAX))
            return lnx_refuse(call, "%s has the entry %" PRId64 ", which is out of range", what,
                              size);
    }
    return LNX_OK;
}

static lnx_status infer_channels_last(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_COL2IM_COLUMNS];
    lnx_tensor *y = call->out[0];
    int rank = call->attrs->window.rank;
    lnx_list image, kernel, offset;
    LNX_TRY(lnx_check_family(call, x, LNX_NUMBERS));
    LNX_TRY(read_sizes(call, LNX_COL2IM_IMAGE, "the output's shape", 0, &image));
    LNX_TRY(read_sizes(call, LNX_COL2IM_KERNEL, "the kernel's shape", 1, &kernel));
    LNX_TRY(read_sizes(call, LNX_COL2IM_OFFSET, "the padding", 0, &offset));
    if (lnx_dims_conflict(x->rank, rank + 2))
        return lnx_refuse(call, "the input has rank %d, but needs rank %d", x->rank, rank + 2);
    y->dtype = x->dtype;
    lnx_set_unknown_shape(y, rank + 2);
    int64_t channels = x->rank < 0 || !kernel.known ? LNX_UNKNOWN : x->dims[rank + 1];
    for (int axis = 0; axis < rank; axis++) {
        y->dims[axis + 1] = image.items[axis];
        if (channels >= 0 && channels % kernel.items[axis])
            return lnx_refuse(call, "the kernel's size does not divide the %" PRId64 " channels",
                              x->dims[rank + 1]);
        channels = channels < 0 ? LNX_UNKNOWN : channels / kernel.items[axis];
    }
    y->dims[0] = x->rank < 0 ? LNX_UNKNOWN : x->dims[0];
    y->dims[rank + 1] = channels;
    if (channels > 0 && channels % call->attrs->col2im.bundle)
        return lnx_refuse(call, "the bundle does not divide the %" PRId64 " channels", channels);
    LNX_TRY(lnx_check_dtype(call, call->in[LNX_COL2IM_BIAS], x->dtype));
    return LNX_CHECK_DIMS(call, call->in[LNX_COL2IM_BIAS], "the bias", channels);
}

static lnx_status infer_col2im(const lnx_call *call)
{
    return lnx_infer_in_any_layout(call, infer_channels_last);
}

lnx_geometry lnx_col2im_geometry(const lnx_call *call)
{
    const lnx_window *window = &call->attrs->window;
    const lnx_tensor *y = call->out[0];
    lnx_geometry g = {.batch = (size_t)y->dims[0],
                      .channels = (size_t)y->dims[window->planar_result ? 1 : y->rank - 1]};
    for (int i = 0; i < LNX_MAX_SPATIAL; i++) {
        int axis = i - (LNX_MAX_SPATIAL - window->rank);
        g.in[i] = g.out[i] = g.kernel[i] = g.stride[i] = g.dilation[i] = 1;
        if (axis < 0)
            continue;
        g.in[i] = (size_t)y->dims[axis + (window->planar_result ? 2 : 1)];
        g.out[i] =
            (size_t)call->in[LNX_COL2IM_COLUMNS]->dims[axis + (window->planar_input ? 2 : 1)];
        g.kernel[i] = (size_t)lnx_get_int(call->in[LNX_COL2IM_KERNEL], (size_t)axis);
        g.pad_before[i] = (size_t)lnx_get_int(call->in[LNX_COL2IM_OFFSET], (size_t)axis);
        g.stride[i] = (size_t)window->stride[axis];
        g.dilation[i] = (size_t)window->dilation[axis];
    }
    return g;
}

static lnx_status evaluate_col2im(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_COL2IM_COLUMNS], *y = call->out[0];
    size_t count = lnx_tensor_count(y);
    LNX_TRY(lnx_buffer_reserve(call->scratch, count * sizeof(double), call->error));
    double *sums = (double *)call->scratch->data;
    lnx_clear_bytes(call, sums, count * sizeof(double));
    lnx_geometry g = lnx_col2im_geometry(call);
    size_t taps = lnx_volume(g.kernel), blocks = lnx_volume(g.out), pixels = lnx_volume(g.in);
    const lnx_window *window = &call->attrs->window;
    for (size_t row = 0; row < g.batch * blocks && lnx_poll(call, 1); row++) {
        size_t image = row / blocks, block[LNX_MAX_SPATIAL], tap[LNX_MAX_SPATIAL] = {0};
        lnx_unravel(row % blocks, g.out, block);
        for (size_t t = 0; t < taps && lnx_poll(call, 1); t++, lnx_advance(g.kernel, tap)) {
            size_t pixel = lnx_tap_pixel(&g, block, tap);
            for (size_t c = 0; pixel != SIZE_MAX && c < g.channels && lnx_poll(call, 1); c++) {
                size_t column = lnx_tap_column((size_t)call->attrs->col2im.bundle, taps, c, t);
                size_t from = lnx_image_element(window->planar_input, g.channels * taps, blocks,
                                                image, row % blocks, column);
                size_t to =
                    lnx_image_element(window->planar_result, g.channels, pixels, image, pixel, c);
                sums[to] += lnx_get_real(x, from);
            }
        }
    }
    const lnx_tensor *bias = call->in[LNX_COL2IM_BIAS];
    for (size_t i = 0; i < count && lnx_poll(call, 1); i++) {
        size_t channel = (window->planar_result ? i / pixels : i) % g.channels;
        lnx_set_real(y, i, sums[i] + (bias ? lnx_get_real(bias, channel) : 0));
    }
    return LNX_OK;
}

/* (columns, image sizes, kernel sizes, offsets, [bias]), with the window's rank, stride and
 * dilation. columns is [N, blocks..., C * taps], whose last axis is [C / bundle, taps, bundle].
 * Each tap is added to the pixel at block * stride + tap * dilation - offset, if there is one. */
const lnx_op lnx_op_col2im =
    LNX_OP(col2im, LNX_HALF_COMPUTES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 4, .optional = 1, .results = 1,
           LNX_ATTRS(LNX_WINDOW_ATTR, LNX_INT_ATTR(col2im, bundle, 1, INT32_MAX)),
           .shape_operands = LNX_BITS(LNX_COL2IM_IMAGE, LNX_COL2IM_KERNEL, LNX_COL2IM_OFFSET),
           .infer = infer_col2im, .evaluate = evaluate_col2im);
