/* Float and integer convolutions. */
#include "ops/nn/epilogue.h"
#include "ops/nn/planar.h"

static lnx_status check_channels(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_LAYER_X], *w = call->in[LNX_LAYER_W];
    const lnx_tensor *w_zero = call->in[LNX_LAYER_W_ZERO];
    int64_t group = call->attrs->layer.group,
            channels = x->rank < 0 ? LNX_UNKNOWN : x->dims[x->rank - 1];
    if (channels >= 0 && (channels % group || lnx_dims_conflict(channels / group, w->dims[1])))
        return lnx_refuse(call,
                          "the input has %" PRId64
                          " channels, which do not suit weights %s with group %" PRId64,
                          channels, LNX_TYPE(w), group);
    if (w->dims[0] >= 0 && w->dims[0] % group)
        return lnx_refuse(call, "group %" PRId64 " does not divide the %" PRId64 " output channels",
                          group, w->dims[0]);
    if (w_zero && lnx_shape_known(w_zero) && !lnx_is_single(w_zero) &&
        lnx_dims_conflict((int64_t)lnx_tensor_count(w_zero), w->dims[0]))
        return lnx_refuse(call, "the zero point %s does not suit weights %s", LNX_TYPE(w_zero),
                          LNX_TYPE(w));
    return LNX_OK;
}

static lnx_status infer_channels_last(const lnx_call *call)
{
    const lnx_tensor *w = call->in[LNX_LAYER_W];
    lnx_tensor *y = call->out[0];
    if (lnx_dims_conflict(w->rank, call->attrs->window.rank + 2))
        return lnx_refuse(call, "the weights are %s, but need rank %d", LNX_TYPE(w),
                          call->attrs->window.rank + 2);
    LNX_TRY(lnx_infer_window(call));
    LNX_TRY(lnx_check_single(call, call->in[LNX_LAYER_X_ZERO], "the input's zero point"));
    y->dims[y->rank - 1] = w->rank < 0 ? LNX_UNKNOWN : w->dims[0];
    if (w->rank >= 0)
        LNX_TRY(check_channels(call));
    return lnx_infer_epilogue(call);
}

static lnx_status infer_conv(const lnx_call *call)
{
    return lnx_infer_in_any_layout(call, infer_channels_last);
}

/* image points to the group's first channel, and filter to [depth, taps] weights. Padding is
 * multiplied too, since 0 times an infinite weight is NaN. */
static double window_sum(const lnx_geometry *g, size_t position, const double *image,
                         const double *filter, size_t depth, bool is_planar)
{
    size_t out[LNX_MAX_SPATIAL], tap[LNX_MAX_SPATIAL] = {0}, taps = lnx_volume(g->kernel);
    const size_t pixels = lnx_volume(g->in);
    lnx_unravel(position, g->out, out);
    double sum = 0;
    for (size_t t = 0; depth && t < taps; t++, lnx_advance(g->kernel, tap)) {
        size_t pixel = lnx_tap_pixel(g, out, tap);
        for (size_t c = 0; c < depth; c++) {
            size_t at = lnx_image_element(is_planar, g->channels, pixels, 0, pixel, c);
            sum += (pixel == SIZE_MAX ? 0 : image[at]) * filter[c * taps + t];
        }
    }
    return sum;
}

static void finish_result(const lnx_call *call, size_t row, size_t pixels, size_t filter,
                          double sum)
{
    const size_t filters = (size_t)call->in[LNX_LAYER_W]->dims[0];
    if (!call->attrs->window.planar_result) {
        lnx_finish_element(call, row * filters + filter, sum);
        return;
    }
    lnx_channel_call one;
    lnx_select_channel(&one, call, filter);
    lnx_finish_element(&one.call, (row / pixels * filters + filter) * pixels + row % pixels, sum);
}

static lnx_status evaluate_conv(const lnx_call *call)
{
    const lnx_tensor *weights = call->in[LNX_LAYER_W], *w_zero = call->in[LNX_LAYER_W_ZERO];
    lnx_tensor column = {.rank = weights->rank};
    if (w_zero) {
        column.dtype = w_zero->dtype;
        column.data = w_zero->data;
        for (int axis = 0; axis < column.rank; axis++)
            column.dims[axis] = axis ? 1 : (int64_t)lnx_tensor_count(w_zero);
    }
    const double *x, *w;
    LNX_TRY(lnx_widen_operands(call, w_zero ? &column : NULL, &x, &w));

    lnx_geometry g = lnx_call_geometry(call);
    size_t filters = (size_t)weights->dims[0], depth = (size_t)weights->dims[1];
    size_t per_group = filters / (size_t)call->attrs->layer.group, pixels = lnx_volume(g.out);
    const bool is_planar = call->attrs->window.planar_input;
    const size_t group_step = is_planar ? depth * lnx_volume(g.in) : depth;
    for (size_t row = 0; row < g.batch * pixels; row++) {
        const double *image = x + row / pixels * lnx_volume(g.in) * g.channels;
        LNX_TRY(lnx_count_work(call, filters + lnx_tensor_count(weights)));
        for (size_t m = 0; m < filters && lnx_poll(call, depth * lnx_volume(g.kernel)); m++)
            finish_result(call, row, pixels, m,
                          window_sum(&g, row % pixels, image + m / per_group * group_step,
                                     w + m * depth * lnx_volume(g.kernel), depth, is_planar));
    }
    return LNX_OK;
}

static bool check_qconv(const lnx_node *node)
{
    return !lnx_is_planar(&node->attrs.window) && lnx_check_layer(node);
}

const lnx_op lnx_op_conv =
    LNX_OP(conv, LNX_HALF_COMPUTES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .optional = LNX_LAYER_OPERANDS - 2, .results = 1, .traits = LNX_PACKS,
           LNX_ATTRS(LNX_WINDOW_ATTR, LNX_INT_ATTR(layer, group, 1, INT32_MAX), LNX_EPILOGUE_ATTRS),
           .check = lnx_check_layer, .multiply_adds = lnx_layer_multiply_adds, .infer = infer_conv,
           .evaluate = evaluate_conv);

const lnx_op lnx_op_qconv =
    LNX_OP(qconv, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .optional = LNX_LAYER_OPERANDS - 2, .results = 1, .traits = LNX_PACKS,
           LNX_ATTRS(LNX_WINDOW_ATTR, LNX_INT_ATTR(layer, group, 1, INT32_MAX), LNX_EPILOGUE_ATTRS),
           .check = check_qconv, .multiply_adds = lnx_layer_multiply_adds, .infer = infer_conv,
           .evaluate = evaluate_conv);
