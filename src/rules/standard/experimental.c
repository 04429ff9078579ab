/* ONNX's experimental operators, which it dropped or standardized by opset 10, and which old
 * converters wrote. They mean what they do in onnxruntime. */
#include "rules/expansion.h"

static lnx_term *with_attribute(lnx_node_context *n, const char *op, lnx_term *x, const char *name)
{
    return lnx_apply_scalar(n, op, x, lnx_attr_float(n, name));
}

static void expand_affine(lnx_node_context *n)
{
    lnx_term *scaled = with_attribute(n, "Mul", n->arguments[0], "alpha");
    n->results[0] = with_attribute(n, "Add", scaled, "beta");
}

static void expand_scale(lnx_node_context *n)
{
    n->results[0] = with_attribute(n, "Mul", n->arguments[0], "scale");
}

/* ScaledTanh and ParametricSoftplus are alpha * op(beta * x). */
static void expand_scaled_activation(lnx_node_context *n)
{
    const char *op = strcmp(n->rule->op, "ScaledTanh") == 0 ? "Tanh" : "Softplus";
    lnx_term *y = APPLY(op, with_attribute(n, "Mul", n->arguments[0], "beta"));
    n->results[0] = with_attribute(n, "Mul", y, "alpha");
}

static void expand_thresholded_relu(lnx_node_context *n)
{
    n->results[0] = LNX_APPLY(n, "ThresholdedRelu", lnx_own_attributes(n, ""), n->arguments[0]);
}

static void expand_dynamic_slice(lnx_node_context *n)
{
    n->results[0] = lnx_apply(n, "Slice", NULL, n->arguments, n->input_count);
}

static void expand_copy(lnx_node_context *n)
{
    n->results[0] = APPLY("Identity", n->arguments[0]);
}

static void expand_image_scaler(lnx_node_context *n)
{
    const lnx_onnx_attribute *bias = lnx_attr(n, "bias");
    int64_t channels = bias && bias->count ? (int64_t)bias->count : -1;
    lnx_term *x = lnx_term_with_shape(n, LNX_AN_INPUT, n->arguments[0], INTS(-1, channels, -1, -1));
    lnx_term *y = with_attribute(n, "Mul", x, "scale");
    if (channels > 0) {
        lnx_tensor column = {LNX_FLOAT32, 3, {channels, 1, 1}, (void *)bias->floats};
        y = APPLY("Add", y, lnx_apply_cast(n, lnx_term_constant(n, &column), lnx_term_dtype(y)));
    }
    n->results[0] = y;
}

static lnx_term *as_sizes(lnx_node_context *n, lnx_term *list)
{
    return lnx_term_in_range(n, LNX_A_SIZE, list, 0, NULL);
}

/* The attribute scale is the result's size, and overrules the right and bottom borders. */
static void expand_crop(lnx_node_context *n)
{
    enum { LEFT, TOP, RIGHT, BOTTOM };
    int32_t border[4], scale[2];
    lnx_attr_sizes(n, "border", 4, 0, 0, border);
    lnx_attr_sizes(n, "scale", 2, 0, 0, scale);
    lnx_term *x = lnx_term_with_shape(n, LNX_AN_INPUT, n->arguments[0], INTS(-1, -1, -1, -1));
    lnx_term *starts = INTS(border[TOP], border[LEFT]);
    lnx_term *sizes = APPLY("Gather", APPLY("Shape", x), INTS(2, 3));
    lnx_term *ends; /* The ends are checked, since Slice would clamp borders that do not fit. */
    if (lnx_attr(n, "scale")) {
        ends = APPLY("Add", starts, INTS(scale[0], scale[1]));
        ends = APPLY("Sub", sizes, as_sizes(n, APPLY("Sub", sizes, ends)));
    } else {
        ends = APPLY("Sub", sizes, INTS(border[BOTTOM], border[RIGHT]));
        ends = APPLY("Add", starts, as_sizes(n, APPLY("Sub", ends, starts)));
    }
    n->results[0] = APPLY("Slice", x, starts, ends, INTS(2, 3));
}

/* The moments are of the whole batch, and the deviation has no epsilon. */
static void expand_mean_variance_normalization(lnx_node_context *n)
{
    lnx_term *x = n->arguments[0];
    bool is_across = lnx_attr_flag(n, "across_channels");
    int64_t axes[LNX_MAX_RANK] = {0}, count = 0;
    for (int axis = 0; !is_across && axis < lnx_rank(n->b, x->value); axis++)
        if (axis != 1)
            axes[count++] = axis;
    const lnx_onnx_attribute *over = count ? LNX_WITH(LNX_INT_LIST("axes", axes, count)) : NULL;
    lnx_term *y = APPLY("Sub", x, LNX_APPLY(n, "ReduceMean", over, x));
    if (lnx_attr_flag(n, "normalize_variance"))
        y = APPLY("Div", y, APPLY("Sqrt", LNX_APPLY(n, "ReduceMean", over, APPLY("Mul", y, y))));
    n->results[0] = y;
}

#define EXPERIMENTAL(op, last, attributes, rule) \
    LNX_RULE(op, 1, last, {1, 1}, {1, 1}, attributes, .expand = (rule))

const lnx_rule lnx_experimental_rules[] = {
    EXPERIMENTAL("Affine", 9, "alpha:f=1 beta:f=0", expand_affine),
    EXPERIMENTAL("Crop", 9, "border:I! scale:I", expand_crop),
    LNX_RULE("DynamicSlice", 1, 9, {3, 4}, {1, 1}, "", .expand = expand_dynamic_slice),
    EXPERIMENTAL("ImageScaler", 9, "bias:F scale:f=1", expand_image_scaler),
    EXPERIMENTAL("MeanVarianceNormalization", 8, "across_channels:i=0 normalize_variance:i=1",
                 expand_mean_variance_normalization),
    EXPERIMENTAL("ParametricSoftplus", 9, "alpha:f! beta:f!", expand_scaled_activation),
    EXPERIMENTAL("Scale", 9, "scale:f=1", expand_scale),
    EXPERIMENTAL("ScaledTanh", 9, "alpha:f! beta:f!", expand_scaled_activation),
    EXPERIMENTAL("ThresholdedRelu", 9, "alpha:f=1", expand_thresholded_relu),
    /* onnxruntime leaves these in a model that it has optimized for a GPU. */
    EXPERIMENTAL("MemcpyFromHost", LNX_UNBOUNDED, "", expand_copy),
    EXPERIMENTAL("MemcpyToHost", LNX_UNBOUNDED, "", expand_copy),
    {0},
};
