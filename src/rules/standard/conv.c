/* Convolutions. The core's images are channels-last. */
#include "rules/standard/common.h"

#define CONV_ATTRIBUTES LNX_WINDOW_ATTRIBUTES "group:i=1 kernel_shape:I"

static lnx_attrs read_conv(lnx_site *n, const lnx_value *w, lnx_dtype result)
{
    const lnx_onnx_attribute *kernel = lnx_attr(n, "kernel_shape");
    int64_t rank = w->type.rank - 2;
    if (w->type.rank < 0)
        rank = kernel ? (int64_t)kernel->count : lnx_rank(n->b, n->in[0]) - 2;
    lnx_attrs attrs = {
        .group = lnx_attr_int32(n, "group"), .dtype = result, .window = lnx_read_window(n, rank)};
    if (attrs.group < 1)
        lnx_invalid(n->b, "group is %d, but must be positive", attrs.group);
    return attrs;
}

/* Adds the bias, if there is one, and puts the channels first again. */
static lnx_value *finish_image(lnx_builder *b, lnx_value *y, lnx_value *bias, int rank)
{
    if (bias && y->type.rank == rank &&
        (bias->type.rank > 1 ||
         (bias->type.rank == 1 && lnx_dims_conflict(bias->type.dims[0], y->type.dims[rank - 1]))))
        lnx_invalid(b, "the bias is %s, but needs one entry for each output channel",
                    LNX_TYPE(&bias->type));
    return lnx_to_channels_first(b, bias ? lnx_binary(b, LNX_ADD, y, bias) : y, rank);
}

static void lower_conv(lnx_builder *b, lnx_site *n)
{
    lnx_attrs attrs = read_conv(n, n->in[1], n->in[0]->type.dtype);
    int rank = attrs.window.rank + 2;
    lnx_value *x = lnx_to_channels_last(b, n->in[0], rank);
    n->out[0] = finish_image(b, LNX_EMIT(b, &lnx_op_conv, &attrs, x, n->in[1]), n->in[2], rank);
}

static void lower_conv_integer(lnx_builder *b, lnx_site *n)
{
    lnx_attrs attrs = read_conv(n, n->in[1], LNX_INT32);
    int rank = attrs.window.rank + 2;
    lnx_value *x = lnx_to_channels_last(b, n->in[0], rank);
    lnx_value *sums = LNX_EMIT(b, &lnx_op_qconv, &attrs, x, n->in[1], n->in[2], n->in[3]);
    n->out[0] = lnx_to_channels_first(b, sums, rank);
}

static void lower_qlinear_conv(lnx_builder *b, lnx_site *n)
{
    enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO, BIAS };
    lnx_value **in = n->in;
    lnx_attrs attrs = read_conv(n, in[W], LNX_INT32);
    int rank = attrs.window.rank + 2;
    lnx_value *x = lnx_to_channels_last(b, in[X], rank);
    lnx_value *sums =
        LNX_EMIT(b, &lnx_op_qconv, &attrs, x, in[W], in[X_ZERO], in[W_ZERO], in[BIAS]);
    lnx_value *y = lnx_quantize_sums(b, sums, in[X_SCALE], in[W_SCALE], in[Y_SCALE], in[Y_ZERO]);
    n->out[0] = lnx_to_channels_first(b, y, rank);
}

const lnx_rule lnx_conv_rules[] = {
    LNX_RULE("Conv", 1, LNX_LATEST, {2, 3}, {1, 1}, CONV_ATTRIBUTES, lower_conv),
    LNX_RULE("ConvInteger", 10, LNX_LATEST, {2, 4}, {1, 1}, CONV_ATTRIBUTES, lower_conv_integer),
    LNX_RULE("QLinearConv", 10, LNX_LATEST, {8, 9}, {1, 1}, CONV_ATTRIBUTES, lower_qlinear_conv),
    {0},
};
