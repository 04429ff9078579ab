/* Convolutions and Col2Im. The core's images are channels-last, so each rule transposes. */
#include "rules/standard/conv.h"

#include "rules/lowering.h"

#define CONV_ATTRIBUTES LNX_WINDOW_ATTRIBUTES "group:i=1 kernel_shape:I"

static lnx_attrs read_conv(lnx_node_context *n, const lnx_value *w, lnx_dtype result)
{
    const lnx_onnx_attribute *kernel = lnx_attr(n, "kernel_shape");
    int64_t rank = w->type.rank - 2;
    if (w->type.rank < 0)
        rank = kernel ? (int64_t)kernel->count : lnx_rank(n->b, n->in[0]) - 2;
    lnx_attrs attrs = {.dtype = result, .window = lnx_read_window(n, rank)};
    attrs.layer.group = lnx_attr_count(n, "group");
    return attrs;
}

/* Adds the bias, if there is one, and puts the channels first again. */
static lnx_value *finish_image(lnx_builder *b, lnx_value *y, lnx_value *bias, int rank)
{
    if (bias && bias->type.rank != 0)
        bias = lnx_require_along(b, LNX_THE_BIAS, bias, y, -1);
    return lnx_to_channels_first(b, bias ? lnx_add(b, y, bias) : y, rank);
}

static void lower_conv(lnx_builder *b, lnx_node_context *n)
{
    if (!lnx_dtype_in(n->in[0]->type.dtype, LNX_FLOATS))
        lnx_invalid(b, "X is %s, but must be a float", LNX_TYPE(&n->in[0]->type));
    lnx_attrs attrs = read_conv(n, n->in[1], n->in[0]->type.dtype);
    int rank = attrs.window.rank + 2;
    lnx_value *x = lnx_to_channels_last(b, n->in[0], rank);
    n->out[0] = finish_image(b, LNX_EMIT(b, &lnx_op_conv, &attrs, x, n->in[1]), n->in[2], rank);
}

static void lower_conv_integer(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = read_conv(n, n->in[1], LNX_INT32);
    int rank = attrs.window.rank + 2;
    lnx_value *x = lnx_to_channels_last(b, n->in[0], rank);
    lnx_value *sums = LNX_EMIT(b, &lnx_op_qconv, &attrs, x, n->in[1], n->in[2], n->in[3]);
    n->out[0] = lnx_to_channels_first(b, sums, rank);
}

static void lower_qlinear_conv(lnx_builder *b, lnx_node_context *n)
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

/* Returns a number for each spatial axis as an int64 vector. */
static lnx_value *per_axis(lnx_builder *b, const lnx_window *window, const int32_t *numbers)
{
    lnx_tensor vector = {LNX_INT32, 1, {window->rank}, (void *)numbers};
    return lnx_cast(b, lnx_constant(b, &vector), LNX_INT64);
}

static lnx_value *window_span(lnx_builder *b, const lnx_window *window, lnx_value *kernel)
{
    lnx_value *reach =
        lnx_mul(b, lnx_sub(b, kernel, LNX_INTS(b, 1)), per_axis(b, window, window->dilation));
    return lnx_add(b, reach, LNX_INTS(b, 1));
}

static lnx_value *total_padding(lnx_builder *b, const lnx_window *window)
{
    return lnx_add(b, per_axis(b, window, window->pad_before),
                   per_axis(b, window, window->pad_after));
}

lnx_value *lnx_count_windows(lnx_builder *b, const lnx_window *window, lnx_value *image,
                             lnx_value *kernel)
{
    lnx_value *padded = lnx_add(b, image, total_padding(b, window));
    lnx_value *room = lnx_sub(b, padded, window_span(b, window, kernel));
    room = lnx_require_range(b, LNX_THE_ROOM, room, 0, NULL);
    lnx_value *steps = lnx_div(b, room, per_axis(b, window, window->stride));
    return lnx_add(b, steps, LNX_INTS(b, 1));
}

lnx_value *lnx_require_kernel(lnx_builder *b, const lnx_window *window, lnx_value *w)
{
    int64_t shape[LNX_MAX_SPATIAL + 2] = {-1, -1};
    for (int axis = 0; axis < window->rank; axis++)
        shape[axis + 2] = window->kernel[axis] ? window->kernel[axis] : -1;
    return lnx_require_shape(b, LNX_THE_WEIGHT, w, lnx_ints(b, shape, (size_t)window->rank + 2));
}

/* Multiplies each pixel by every tap, as a 1x1 convolution to the columns of a col2im. */
static lnx_value *multiply_by_taps(lnx_builder *b, lnx_value *x, lnx_value *w,
                                   const lnx_attrs *conv, int32_t bundle)
{
    int rank = conv->window.rank;
    lnx_attrs pointwise = {
        .layer.group = conv->layer.group, .dtype = x->type.dtype, .window.rank = rank};
    for (int axis = 0; axis < rank; axis++)
        pointwise.window.stride[axis] = pointwise.window.dilation[axis] = 1;
    lnx_value *groups = LNX_INTS(b, conv->layer.group), *bundled = LNX_INTS(b, bundle);
    w = lnx_reshape_to(b, w,
                       LNX_JOIN(b, groups, lnx_div(b, lnx_axis_size(b, w, 0), groups),
                                lnx_div(b, lnx_axis_size(b, w, 1), bundled), bundled,
                                lnx_sizes(b, w, 2, INT64_MAX)));
    int32_t perm[LNX_MAX_SPATIAL + 4] = {0, 2, 4, 5, 6};
    perm[rank + 2] = 3;
    perm[rank + 3] = 1;
    w = lnx_flatten(b, lnx_transpose(b, w, perm, rank + 4), rank + 3);
    w = lnx_reshape(b, LNX_UNSQUEEZE, w, lnx_ints(b, (int64_t[]){2, 3, 4}, (size_t)rank));
    return LNX_EMIT(b, &lnx_op_conv, &pointwise, lnx_to_channels_last(b, x, rank + 2), w);
}

/* col2im adds each pixel's products into the result, from which the padding is cut. */
static void lower_conv_transpose(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]), *w = lnx_at_least_float32(b, n->in[1]);
    if (!lnx_dtype_in(x->type.dtype, LNX_FLOATS))
        lnx_invalid(b, "X is %s, but must be a float", LNX_TYPE(&x->type));
    lnx_attrs attrs = read_conv(n, w, LNX_UNDEFINED);
    int64_t channels = lnx_dim(&w->type, 0), filters = lnx_dim(&w->type, 1);
    if (lnx_dims_conflict(lnx_dim(&x->type, 1), channels) ||
        (channels > 0 && channels % attrs.layer.group))
        lnx_invalid(b, "the channels of %s do not suit weights %s with group %d",
                    LNX_TYPE(&n->in[0]->type), LNX_TYPE(&n->in[1]->type), attrs.layer.group);
    const lnx_window *window = &attrs.window;
    int32_t extra[LNX_MAX_SPATIAL];
    lnx_attr_sizes(n, "output_padding", window->rank, 0, 0, extra);
    w = lnx_require_kernel(b, window, w);
    /* A tap's channels lie side by side, as they do in the result. */
    const int32_t bundle = filters > 0 && filters <= INT32_MAX ? (int32_t)filters : 1;
    lnx_value *columns = multiply_by_taps(b, x, w, &attrs, bundle);
    lnx_value *kernel = lnx_sizes(b, w, 2, INT64_MAX);
    lnx_value *in = lnx_sizes(b, x, 2, INT64_MAX), *strides = per_axis(b, window, window->stride);
    lnx_value *full = lnx_add(b, lnx_mul(b, lnx_sub(b, in, LNX_INTS(b, 1)), strides),
                              window_span(b, window, kernel));
    full = lnx_add(b, full, per_axis(b, window, extra));

    lnx_value *image = lnx_sub(b, full, total_padding(b, window));
    lnx_value *offset = per_axis(b, window, window->pad_before);
    lnx_value *asked = lnx_attr_value(n, "output_shape");
    if (asked || window->padding != LNX_PAD_EXPLICIT) {
        image = asked ? lnx_sublist(b, asked, -window->rank, INT64_MAX) : lnx_mul(b, in, strides);
        lnx_value *cut = lnx_binary(b, LNX_MAX, lnx_sub(b, full, image), LNX_INTS(b, 0));
        cut = lnx_add(b, cut, LNX_INTS(b, window->padding != LNX_PAD_SAME_UPPER));
        offset = lnx_div(b, cut, LNX_INTS(b, 2));
    }
    lnx_attrs folding = {.window = *window, .col2im.bundle = bundle};
    lnx_value *y = LNX_EMIT(b, &lnx_op_col2im, &folding, columns, image, kernel, offset);
    lnx_value *bias = n->in[2] ? lnx_at_least_float32(b, n->in[2]) : NULL;
    lnx_cast_output(n, finish_image(b, y, bias, window->rank + 2));
}

static void lower_col2im(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *image = n->in[1], *kernel = n->in[2];
    if (image->type.rank != 1 || image->type.dims[0] < 0) {
        lnx_unsupported(b, "image_shape must be a list of known length");
        return;
    }
    lnx_attrs attrs = {.window = lnx_read_window(n, image->type.dims[0]), .col2im.bundle = 1};
    const lnx_window *window = &attrs.window;
    lnx_value *blocks = lnx_count_windows(b, window, image, kernel), *in = lnx_shape(b, n->in[0]);
    lnx_value *columns = lnx_require_shape(b, LNX_AN_INPUT, n->in[0], LNX_INTS(b, -1, -1, -1));
    columns = lnx_reshape_to(b, columns, LNX_JOIN(b, lnx_sublist(b, in, 0, 2), blocks));
    columns = lnx_to_channels_last(b, columns, window->rank + 2);
    lnx_value *y = LNX_EMIT(b, &lnx_op_col2im, &attrs, columns, image, kernel,
                            per_axis(b, window, window->pad_before));
    n->out[0] = lnx_to_channels_first(b, y, window->rank + 2);
}

const lnx_rule lnx_conv_rules[] = {
    LNX_RULE("Col2Im", 18, LNX_LATEST, {3, 3}, {1, 1}, "dilations:I pads:I strides:I",
             lower_col2im),
    LNX_RULE("Conv", 1, LNX_LATEST, {2, 3}, {1, 1}, CONV_ATTRIBUTES, lower_conv),
    LNX_RULE("ConvInteger", 10, LNX_LATEST, {2, 4}, {1, 1}, CONV_ATTRIBUTES, lower_conv_integer),
    LNX_RULE("ConvTranspose", 1, LNX_LATEST, {2, 3}, {1, 1},
             CONV_ATTRIBUTES " output_padding:I output_shape:I", lower_conv_transpose),
    LNX_RULE("QLinearConv", 10, LNX_LATEST, {8, 9}, {1, 1}, CONV_ATTRIBUTES, lower_qlinear_conv),
    {0},
};
