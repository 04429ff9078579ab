/* The Int8 operators that make, convert or compute values. */
#include "rules/caffe2/caffe2.h"

enum { PLAIN, WITH_RELU, SOFTMAX };

#define ROUNDS_TWICE "Caffe2 rounds in fixed point, so some results differ from its by one step"
#define ROUNDS_AWAY "Caffe2 rounds ties away from zero, so some results differ from its by one step"

static const int64_t to_nchw[] = {0, 3, 1, 2}, to_nhwc[] = {0, 2, 3, 1};

static lnx_term *zero_point(lnx_node_context *n, lnx_caffe2_note q)
{
    return lnx_term_scalar(n, LNX_UINT8, (double)q.zero);
}

static lnx_term *quantize(lnx_node_context *n, lnx_term *x, lnx_caffe2_note q)
{
    return APPLY("QuantizeLinear", x, FLOAT(q.scale), zero_point(n, q));
}

static lnx_term *dequantize(lnx_node_context *n, lnx_term *bytes, lnx_caffe2_note q)
{
    return APPLY("DequantizeLinear", bytes, FLOAT(q.scale), zero_point(n, q));
}

/* Clamps the bytes from below at the zero point. */
static lnx_term *relu(lnx_node_context *n, lnx_term *bytes, lnx_caffe2_note q)
{
    return q.zero ? APPLY("Clip", bytes, zero_point(n, q)) : bytes;
}

static void expand_quantize(lnx_node_context *n)
{
    lnx_caffe2_note q = lnx_caffe2_stated(n);
    if (n->in[0]->type.dtype != LNX_FLOAT32)
        lnx_invalid(n->b, "the input is %s, but must be float32", LNX_TYPE(&n->in[0]->type));
    lnx_caffe2_set_result(n, quantize(n, n->arguments[0], q), q);
}

/* Returns the one attribute whose name contains the word, or NULL. It must have that type. */
static const lnx_onnx_attribute *own_parameter(lnx_node_context *n, const char *word,
                                               lnx_attribute_type type)
{
    const lnx_onnx_attribute *found = NULL;
    for (size_t i = 0; i < n->node->attribute_count; i++) {
        const lnx_onnx_attribute *candidate = &n->node->attributes[i];
        if (!strstr(candidate->name, word))
            continue;
        if (found || candidate->type != type) {
            lnx_invalid(n->b, "it needs one %s attribute whose name contains \"%s\"",
                        type == LNX_ATTRIBUTE_FLOAT ? "float" : "integer", word);
            return NULL;
        }
        found = candidate;
    }
    return found;
}

/* The node's own parameters count only if no Int8 operator made its input. */
static void expand_dequantize(lnx_node_context *n)
{
    const lnx_caffe2_note *given = lnx_caffe2_note_of(n->arguments[0]);
    const lnx_onnx_attribute *scale = given ? NULL : own_parameter(n, "scale", LNX_ATTRIBUTE_FLOAT);
    const lnx_onnx_attribute *zero =
        scale ? own_parameter(n, "zero_point", LNX_ATTRIBUTE_INT) : NULL;
    lnx_caffe2_note q =
        scale ? (lnx_caffe2_note){.scale = scale->floats[0]} : lnx_caffe2_input(n, 0);
    q.zero = zero ? zero->ints[0] : q.zero;
    if (n->in[0]->type.dtype != LNX_UINT8)
        lnx_invalid(n->b, "the input is %s, but must be uint8", LNX_TYPE(&n->in[0]->type));
    if (q.zero < 0 || q.zero > UINT8_MAX)
        lnx_invalid(n->b, "the zero point is %" PRId64 ", but must be from 0 to 255", q.zero);
    n->results[0] = dequantize(n, n->arguments[0], q);
}

/* Sets the tensor's shape, and says whether it has that many elements. */
static bool read_fill_shape(lnx_node_context *n, size_t count, const char *unit, lnx_tensor *tensor)
{
    const lnx_onnx_attribute *shape = lnx_attr(n, "shape");
    if (n->b->status == LNX_OK)
        lnx_builder_accept(n->b, lnx_tensor_set_shape(tensor, shape->count, shape->ints,
                                                      LNX_INVALID_MODEL, n->b->error));
    if (n->b->status == LNX_OK && lnx_tensor_count(tensor) != count)
        lnx_invalid(n->b, "values has %zu %s, but the shape has %zu elements", count, unit,
                    lnx_tensor_count(tensor));
    return n->b->status == LNX_OK;
}

static void expand_fill(lnx_node_context *n)
{
    lnx_string values = lnx_attr_string(n, "values");
    lnx_tensor tensor = {.dtype = LNX_UINT8, .data = (void *)values.data};
    if (read_fill_shape(n, values.size, "raw bytes", &tensor))
        lnx_caffe2_set_result(n, lnx_term_borrowed(n, &tensor), lnx_caffe2_stated(n));
}

static void expand_int_fill(lnx_node_context *n)
{
    const lnx_onnx_attribute *values = lnx_attr(n, "values");
    int32_t *narrow = lnx_rule_alloc(n, values->count, sizeof *narrow);
    for (size_t i = 0; narrow && i < values->count; i++)
        if ((narrow[i] = (int32_t)values->ints[i]) != values->ints[i])
            lnx_invalid(n->b, "the value %" PRId64 " does not fit int32", values->ints[i]);
    lnx_tensor tensor = {.dtype = LNX_INT32, .data = narrow};
    if (read_fill_shape(n, values->count, "numbers", &tensor))
        n->results[0] = lnx_term_constant(n, &tensor);
}

typedef struct window {
    int64_t kernel[2], strides[2], dilations[2], pads[4];
} window;

/* Reads the attribute named list, or else repeats the one named number. */
static void read_sizes(lnx_node_context *n, const char *list, const char *number, int count,
                       int least, int64_t *out)
{
    int32_t sizes[4];
    lnx_attr_sizes(n, list, count, least, lnx_attr_int32(n, number), sizes);
    for (int i = 0; i < count; i++)
        out[i] = sizes[i];
}

static window read_window(lnx_node_context *n)
{
    window w;
    read_sizes(n, "kernels", "kernel", 2, 1, w.kernel);
    read_sizes(n, "strides", "stride", 2, 1, w.strides);
    read_sizes(n, "dilations", "dilation", 2, 1, w.dilations);
    read_sizes(n, "pads", "pad", 4, 0, w.pads);
    if (lnx_attr_choice(n, "order", "NHWC NCHW"))
        lnx_invalid(n->b, "order must be \"NHWC\": Caffe2's Int8 operators take no other");
    if (lnx_attr_int(n, "legacy_pad"))
        lnx_unsupported(n->b, "legacy_pad is not supported: the model must state its pads");
    if (!w.kernel[0] && !lnx_attr_int(n, "global_pooling"))
        lnx_invalid(n->b, "it needs the attribute kernels or kernel");
    return w;
}

#define WINDOW_OF(w)                                                                      \
    LNX_INT_LIST("kernel_shape", (w).kernel, 2), LNX_INT_LIST("strides", (w).strides, 2), \
        LNX_INT_LIST("pads", (w).pads, 4)

/* x and w are the node's first two inputs, rearranged to be channels-first images. */
static lnx_term *convolve(lnx_node_context *n, const lnx_onnx_attribute *attributes, lnx_term *x,
                          lnx_term *w)
{
    lnx_caffe2_note qx = lnx_caffe2_input(n, 0), qw = lnx_caffe2_input(n, 1);
    lnx_caffe2_note qy = lnx_caffe2_stated(n);
    lnx_warn(n, ROUNDS_TWICE);
    lnx_term *y = LNX_APPLY(n, "QLinearConv", attributes, x, FLOAT(qx.scale), zero_point(n, qx), w,
                            FLOAT(qw.scale), zero_point(n, qw), FLOAT(qy.scale), zero_point(n, qy),
                            n->arguments[2]);
    return n->rule->variant == WITH_RELU ? relu(n, y, qy) : y;
}

static void expand_conv(lnx_node_context *n)
{
    window shape = read_window(n);
    lnx_term *x = lnx_caffe2_transpose(n, n->arguments[0], to_nchw, 4);
    lnx_term *w = lnx_caffe2_transpose(n, n->arguments[1], to_nchw, 4);
    lnx_term *y = convolve(n,
                           LNX_WITH(WINDOW_OF(shape), LNX_INT_LIST("dilations", shape.dilations, 2),
                                    LNX_INT("group", lnx_attr_int(n, "group"))),
                           x, w);
    lnx_caffe2_set_transposed(n, y, to_nhwc, 4, lnx_caffe2_stated(n));
}

/* Reshape alone could not infer the channels of an empty batch. */
static lnx_term *as_pixels(lnx_node_context *n, lnx_term *x)
{
    lnx_term *rows = APPLY("Flatten", x);
    return APPLY("Reshape", rows, INTS(0, 0, 1, 1));
}

/* Int8FC becomes a 1x1 convolution, since QLinearMatMul has no bias. */
static void expand_fc(lnx_node_context *n)
{
    lnx_term *x = as_pixels(n, n->arguments[0]);
    lnx_term *y = convolve(n, NULL, x, as_pixels(n, n->arguments[1]));
    lnx_caffe2_set_result(n, APPLY("Flatten", y), lnx_caffe2_stated(n));
}

static lnx_term *pool(lnx_node_context *n, lnx_term *x, bool averages)
{
    window shape = read_window(n);
    if (shape.dilations[0] != 1 || shape.dilations[1] != 1)
        lnx_invalid(n->b, "Caffe2's pools take no dilation");
    if (lnx_attr_int(n, "global_pooling"))
        return APPLY(averages ? "GlobalAveragePool" : "GlobalMaxPool", x);
    if (!averages)
        return LNX_APPLY(n, "MaxPool", LNX_WITH(WINDOW_OF(shape)), x);
    return LNX_APPLY(n, "AveragePool", LNX_WITH(WINDOW_OF(shape), LNX_INT("count_include_pad", 1)),
                     x);
}

static void expand_max_pool(lnx_node_context *n)
{
    lnx_caffe2_note q = lnx_caffe2_kept(n);
    lnx_term *x = lnx_caffe2_transpose(n, n->arguments[0], to_nchw, 4);
    if (lnx_attr_int(n, "global_pooling")) /* GlobalMaxPool takes only floats. */
        x = lnx_apply_cast(n, x, LNX_FLOAT32);
    lnx_caffe2_set_transposed(n, lnx_apply_cast(n, pool(n, x, false), LNX_UINT8), to_nhwc, 4, q);
}

static void expand_average_pool(lnx_node_context *n)
{
    lnx_caffe2_note q = lnx_caffe2_stated(n);
    lnx_term *x = lnx_caffe2_transpose(n, n->arguments[0], to_nchw, 4);
    lnx_term *mean = pool(n, dequantize(n, x, lnx_caffe2_input(n, 0)), true);
    lnx_warn(n, ROUNDS_AWAY);
    lnx_caffe2_set_transposed(n, quantize(n, mean, q), to_nhwc, 4, q);
}

static lnx_term *real_input(lnx_node_context *n, size_t input)
{
    return dequantize(n, n->arguments[input], lnx_caffe2_input(n, input));
}

static void expand_add(lnx_node_context *n)
{
    const lnx_tensor *left = &n->in[0]->type, *right = &n->in[1]->type;
    bool differ = lnx_dims_conflict(left->rank, right->rank);
    for (int axis = 0; axis < left->rank && axis < right->rank; axis++)
        differ |= lnx_dims_conflict(left->dims[axis], right->dims[axis]);
    if (differ)
        lnx_invalid(n->b, "the inputs must have one shape, but are %s and %s", LNX_TYPE(left),
                    LNX_TYPE(right));
    lnx_caffe2_note q = lnx_caffe2_stated(n);
    lnx_term *a = real_input(n, 0), *b = real_input(n, 1);
    lnx_term *y = quantize(n, APPLY("Add", a, b), q);
    lnx_warn(n, ROUNDS_AWAY);
    lnx_caffe2_set_result(n, n->rule->variant == WITH_RELU ? relu(n, y, q) : y, q);
}

static void expand_relu(lnx_node_context *n)
{
    lnx_caffe2_note q = lnx_caffe2_kept(n);
    lnx_caffe2_set_result(n, relu(n, n->arguments[0], q), q);
}

static void expand_leaky_relu(lnx_node_context *n)
{
    lnx_caffe2_note q = lnx_caffe2_stated(n);
    lnx_term *y = LNX_APPLY(
        n, "LeakyRelu", LNX_WITH(LNX_FLOAT("alpha", lnx_attr_float(n, "alpha"))), real_input(n, 0));
    lnx_caffe2_set_result(n, quantize(n, y, q), q);
}

/* Int8Softmax covers all axes after the first, as Softmax did in opset 11. */
static void expand_probability(lnx_node_context *n)
{
    bool is_softmax = n->rule->variant == SOFTMAX;
    lnx_term *x = real_input(n, 0);
    n->applied_opset = is_softmax ? 11 : LNX_EXPANSION_OPSET;
    lnx_term *y = is_softmax ? APPLY_ALONG("Softmax", 1, x) : APPLY("Sigmoid", x);
    n->applied_opset = LNX_EXPANSION_OPSET;
    lnx_caffe2_note q = lnx_caffe2_fixed(n, (lnx_caffe2_note){.scale = 1.0F / 256});
    lnx_caffe2_set_result(n, quantize(n, y, q), q);
}

#define WINDOW                                                                               \
    CAFFE2_OUTPUT "dilation:i=1 dilations:I kernel:i kernels:I legacy_pad:i=0 order:s=NCHW " \
                  "pad:i=0 pads:I stride:i=1 strides:I "

const lnx_rule lnx_caffe2_arithmetic_rules[] = {
    CAFFE2_RULE("Int8Add", {2, 2}, {1, 1}, CAFFE2_OUTPUT, .expand = expand_add),
    CAFFE2_RULE("Int8AddRelu", {2, 2}, {1, 1}, CAFFE2_OUTPUT, .expand = expand_add,
                .variant = WITH_RELU),
    CAFFE2_RULE("Int8AveragePool", {1, 1}, {1, 1}, WINDOW "global_pooling:i=0",
                .expand = expand_average_pool),
    CAFFE2_RULE("Int8Conv", {3, 3}, {1, 1}, WINDOW "group:i=1", .expand = expand_conv),
    CAFFE2_RULE("Int8ConvRelu", {3, 3}, {1, 1}, WINDOW "group:i=1", .expand = expand_conv,
                .variant = WITH_RELU),
    CAFFE2_RULE("Int8Dequantize", {1, 1}, {1, 1}, "*", .expand = expand_dequantize),
    CAFFE2_RULE("Int8FC", {3, 3}, {1, 1}, CAFFE2_OUTPUT, .expand = expand_fc),
    CAFFE2_RULE("Int8GivenIntTensorFill", {0, 0}, {1, 1}, CAFFE2_OUTPUT "shape:I! values:I!",
                .expand = expand_int_fill),
    CAFFE2_RULE("Int8GivenTensorFill", {0, 0}, {1, 1}, CAFFE2_OUTPUT "shape:I! values:s!",
                .expand = expand_fill),
    CAFFE2_RULE("Int8LeakyRelu", {1, 1}, {1, 1}, CAFFE2_OUTPUT "alpha:f=0.01",
                .expand = expand_leaky_relu),
    CAFFE2_RULE("Int8MaxPool", {1, 1}, {1, 1}, WINDOW "global_pooling:i=0",
                .expand = expand_max_pool),
    CAFFE2_RULE("Int8Quantize", {1, 1}, {1, 1}, CAFFE2_OUTPUT, .expand = expand_quantize),
    CAFFE2_RULE("Int8Relu", {1, 1}, {1, 1}, CAFFE2_OUTPUT, .expand = expand_relu),
    CAFFE2_RULE("Int8Sigmoid", {1, 1}, {1, 1}, CAFFE2_OUTPUT, .expand = expand_probability),
    CAFFE2_RULE("Int8Softmax", {1, 1}, {1, 1}, CAFFE2_OUTPUT, .expand = expand_probability,
                .variant = SOFTMAX),
    CAFFE2_RULE("Int8Sum", {2, 2}, {1, 1}, CAFFE2_OUTPUT, .expand = expand_add),
    {0},
};
