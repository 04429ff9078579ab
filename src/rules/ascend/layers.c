/* The standard nodes between AscendQuant and AscendDequant. Each computes on its input less the
 * offset, so padding is the offset. Their attributes go on to standard rules, which check them. */
#include "base/element.h"
#include "rules/ascend/ascend.h"
#include "rules/window.h"

typedef struct ascend_note {
    lnx_note note;
    float offset;
} ascend_note;

static const lnx_rule *quantized_claims(void);

/* Returns 0 for weights, and for any other value that does not come from AscendQuant. */
static float offset_of(const lnx_term *term)
{
    bool is_quantized = term->note && term->note->claims == quantized_claims();
    return is_quantized ? ((const ascend_note *)term->note)->offset : 0;
}

void lnx_ascend_set_quantized(lnx_node_context *n, lnx_term *q, float offset)
{
    ascend_note quantized = {{quantized_claims()}, offset};
    lnx_set_noted_result(n, q, &quantized.note, sizeof quantized);
}

/* Returns whether the layer can run on 8-bit integers. If not, it uses whole numbers in float32. */
static bool runs_on_bytes(lnx_node_context *n)
{
    for (size_t i = 0; i < 2; i++) {
        lnx_dtype dtype = n->in[i]->type.dtype;
        if (!lnx_dtype_in(dtype, LNX_INTEGERS))
            lnx_invalid(n->b, "one input is quantized, but the other is %s", lnx_dtype_name(dtype));
        if (!lnx_ascend_is_zero_point(offset_of(n->arguments[i]), dtype)) {
            lnx_warn(n, "its inputs do not fit int8, so it sums in float32, which is exact only "
                        "below 2^24");
            return false;
        }
    }
    return true;
}

static lnx_term *zero_point(lnx_node_context *n, size_t input)
{
    float offset = offset_of(n->arguments[input]);
    return offset != 0 ? lnx_term_scalar(n, n->in[input]->type.dtype, offset) : NULL;
}

/* x and w are the node's first two inputs, perhaps rearranged. */
static lnx_term *sum_products(lnx_node_context *n, const char *op, const char *integer_op,
                              const lnx_onnx_attribute *attributes, lnx_term *x, lnx_term *w)
{
    if (runs_on_bytes(n))
        return LNX_APPLY(n, integer_op, attributes, x, w, zero_point(n, 0), zero_point(n, 1));
    x = lnx_ascend_dequantize(n, x, offset_of(n->arguments[0]), 1);
    w = lnx_ascend_dequantize(n, w, offset_of(n->arguments[1]), 1);
    return LNX_APPLY(n, op, attributes, x, w);
}

/* A bias is in the units of the sums, even if it has been cast to float. */
static lnx_term *add_bias(lnx_node_context *n, lnx_term *sums, lnx_term *bias)
{
    return APPLY("Add", sums, lnx_apply_cast(n, bias, lnx_term_dtype(sums)));
}

/* Makes a constant of twice the length along the axis. Byte j holds the signed weights of channels
 * 2j and 2j + 1 in its low and its high nibble. */
static lnx_term *unpack_nibbles(lnx_node_context *n, const lnx_tensor *packed, int axis)
{
    const size_t count = lnx_tensor_count(packed);
    const size_t inner = (size_t)lnx_dims_product(packed, axis + 1, packed->rank);
    int8_t *weights = lnx_rule_alloc(n, count, 2);
    for (size_t i = 0; weights && i < count; i++) {
        const int byte = ((const uint8_t *)packed->data)[i];
        weights[2 * i - i % inner] = (int8_t)(((byte & 15) ^ 8) - 8);
        weights[2 * i - i % inner + inner] = (int8_t)(((byte >> 4) ^ 8) - 8);
    }
    lnx_tensor unpacked = *packed;
    unpacked.dims[axis] *= 2;
    unpacked.data = weights;
    return lnx_term_constant(n, &unpacked);
}

/* Replaces input 1 if it holds two 4-bit weights in each byte. The only sign of that is that the
 * weights cover half of the input's channels. */
static void unpack_if_halved(lnx_node_context *n, int x_axis, int w_axis, int64_t groups)
{
    const lnx_tensor *x = &n->in[0]->type, *w = &n->in[1]->type;
    x_axis += x_axis < 0 ? x->rank : 0;
    w_axis += w_axis < 0 ? w->rank : 0;
    if (x_axis < 0 || x_axis >= x->rank || w->rank < 2 || groups < 1 || w->dtype != LNX_INT8 ||
        !lnx_is_constant(n->in[1]) || !lnx_tensor_count(w))
        return;
    if (x->dims[x_axis] % groups == 0 && x->dims[x_axis] / groups == 2 * w->dims[w_axis]) {
        n->arguments[1] = unpack_nibbles(n, w, w_axis);
        n->in[1] = n->arguments[1]->value;
    }
}

static void convolve(lnx_node_context *n, const lnx_onnx_attribute *attributes, lnx_term *x,
                     lnx_term *w)
{
    lnx_term *sums = sum_products(n, "Conv", "ConvInteger", attributes, x, w);
    lnx_term *bias = n->arguments[2];
    n->results[0] = bias ? add_bias(n, sums, lnx_term_along_channels(n, bias, sums)) : sums;
}

static void expand_conv(lnx_node_context *n)
{
    unpack_if_halved(n, 1, 1, lnx_attr_int(n, "group"));
    convolve(n, lnx_own_attributes(n, ""), n->arguments[0], n->arguments[1]);
}

static lnx_term *pad_with_offset(lnx_node_context *n, lnx_term *x, lnx_term *pads, lnx_term *axes)
{
    lnx_term *offset = lnx_term_scalar(n, n->in[0]->type.dtype, offset_of(n->arguments[0]));
    return APPLY("Pad", x, pads, offset, axes);
}

/* Puts stride - 1 copies of the offset after each element, along each spatial axis. */
static lnx_term *dilate(lnx_node_context *n, lnx_term *x, const int32_t *strides, int rank)
{
    int64_t axes[LNX_MAX_SPATIAL], factors[LNX_MAX_SPATIAL], pads[4 * LNX_MAX_SPATIAL + 4] = {0};
    int wide = 2 + 2 * rank;
    bool dilates = false;
    for (int i = 0; i < rank; i++) {
        axes[i] = 3 + 2 * i;
        factors[i] = strides[i];
        pads[wide + axes[i]] = strides[i] - 1;
        dilates |= strides[i] > 1;
    }
    if (!dilates)
        return x;
    lnx_term *sizes = APPLY("Slice", APPLY("Shape", x), INTS(2), INTS(INT64_MAX));
    sizes = APPLY("Mul", sizes, lnx_term_ints(n, factors, (size_t)rank));
    lnx_term *shape = APPLY_ALONG("Concat", 0, INTS(0, 0), sizes);
    x = APPLY("Unsqueeze", x, lnx_term_ints(n, axes, (size_t)rank));
    x = pad_with_offset(n, x, lnx_term_ints(n, pads, 2 * (size_t)wide), NULL);
    return APPLY("Reshape", x, shape);
}

/* Turns [C, M / group, kernel...] into [M, C / group, kernel...], with the kernel reversed. */
static lnx_term *mirror_weights(lnx_node_context *n, int64_t group)
{
    lnx_tensor type = n->in[1]->type;
    lnx_term *w =
        APPLY("Reshape", n->arguments[1], INTS(group, type.dims[0] / group, type.dims[1], -1));
    w = lnx_apply_transpose(n, w, (int64_t[]){0, 2, 1, 3}, 4);
    w = APPLY("Slice", w, INTS(-1), INTS(INT64_MIN), INTS(3), INTS(-1));
    type.dims[1] = type.dims[0] / group;
    type.dims[0] = -1;
    return APPLY("Reshape", w, lnx_term_ints(n, type.dims, (size_t)type.rank));
}

/* Sets how much a transposed convolution cuts from either end of one axis of its full result. */
static void read_cuts(lnx_node_context *n, const lnx_window *window, int axis, int64_t growth,
                      int64_t cuts[2])
{
    const lnx_onnx_attribute *asked = lnx_attr(n, "output_shape");
    const lnx_tensor *x = &n->in[0]->type;
    cuts[0] = window->pad_before[axis];
    cuts[1] = window->pad_after[axis];
    if (!asked && window->padding == LNX_PAD_EXPLICIT)
        return;
    int64_t total = growth;
    if (asked && (asked->count < (size_t)window->rank || x->rank != window->rank + 2 ||
                  x->dims[axis + 2] < 0 || x->dims[axis + 2] > INT32_MAX))
        lnx_unsupported(n->b, "output_shape needs an entry and a fixed size for each spatial axis");
    else if (asked)
        total += x->dims[axis + 2] * window->stride[axis] -
                 lnx_clamp(asked->ints[asked->count - (size_t)(window->rank - axis)], 0, INT32_MAX);
    cuts[0] = total < 0 ? 0 : (total + (window->padding != LNX_PAD_SAME_UPPER)) / 2;
    cuts[1] = total - cuts[0];
}

/* ONNX has no integer ConvTranspose, so this is a convolution of the dilated input. */
static void expand_conv_transpose(lnx_node_context *n)
{
    unpack_if_halved(n, 1, 0, 1);
    const lnx_tensor *w = &n->in[1]->type;
    int64_t group = lnx_attr_int(n, "group"), pads[2 * LNX_MAX_SPATIAL + 4] = {0};
    if (!lnx_shape_known(w) || !lnx_tensor_count(w) || lnx_tensor_count(w) > INT32_MAX || group < 1)
        lnx_unsupported(n->b, "it needs weights of a fixed shape, and a positive group");
    lnx_window window = lnx_read_window(n, w->rank - 2);
    int32_t extra[LNX_MAX_SPATIAL];
    lnx_attr_sizes(n, "output_padding", window.rank, 0, 0, extra);
    if (n->b->status)
        return;
    for (int i = 0; i < window.rank; i++) {
        int64_t reach = (w->dims[i + 2] - 1) * window.dilation[i], cuts[2];
        int64_t growth = reach + 1 + extra[i] - window.stride[i];
        read_cuts(n, &window, i, growth, cuts);
        pads[i + 2] = reach - cuts[0];
        pads[w->rank + i + 2] = growth - cuts[1];
    }
    lnx_term *x = dilate(n, n->arguments[0], window.stride, window.rank);
    x = pad_with_offset(n, x, lnx_term_ints(n, pads, 2 * (size_t)w->rank), NULL);
    convolve(n, lnx_own_attributes(n, "auto_pad output_padding output_shape pads strides"), x,
             mirror_weights(n, group));
}

static void expand_gemm(lnx_node_context *n)
{
    if (lnx_attr_float(n, "alpha") != 1 || (n->arguments[2] && lnx_attr_float(n, "beta") != 1))
        lnx_unsupported(n->b, "alpha and beta must be 1 in a quantized layer");
    unpack_if_halved(n, !lnx_attr_int(n, "transA"), lnx_attr_int(n, "transB") != 0, 1);
    lnx_term *x = lnx_transposed_if(n, "transA", n->arguments[0]);
    lnx_term *w = lnx_transposed_if(n, "transB", n->arguments[1]);
    lnx_term *sums = sum_products(n, "MatMul", "MatMulInteger", NULL, x, w);
    n->results[0] = n->arguments[2] ? add_bias(n, sums, n->arguments[2]) : sums;
}

static void expand_bias_add(lnx_node_context *n);

/* A MatMul has no bias of its own, so the Add after it is part of the layer. */
static const lnx_rule matmul_claims[] = {
    LNX_RULE("Add", 7, LNX_UNBOUNDED, {2, 2}, {1, 1}, "", .expand = expand_bias_add),
    {0},
};
static const lnx_note matmul_note = {matmul_claims};

bool lnx_ascend_is_matmul(const lnx_term *sums)
{
    return sums->note && sums->note->claims == matmul_claims;
}

static void expand_bias_add(lnx_node_context *n)
{
    size_t side = !lnx_ascend_is_matmul(n->arguments[0]);
    lnx_term *sums = add_bias(n, n->arguments[side], n->arguments[!side]);
    lnx_set_noted_result(n, sums, &matmul_note, sizeof matmul_note);
}

static void expand_matmul(lnx_node_context *n)
{
    unpack_if_halved(n, -1, -2, 1);
    lnx_term *sums =
        sum_products(n, "MatMul", "MatMulInteger", NULL, n->arguments[0], n->arguments[1]);
    lnx_set_noted_result(n, sums, &matmul_note, sizeof matmul_note);
}

/* The mean is not rounded, so AscendDequant gets floats. */
static void expand_average_pool(lnx_node_context *n)
{
    lnx_term *x = lnx_ascend_dequantize(n, n->arguments[0], offset_of(n->arguments[0]), 1);
    n->applied_opset = n->opset;
    n->results[0] = LNX_APPLY(n, n->node->op, lnx_own_attributes(n, ""), x);
}

/* A node that only selects or rearranges elements runs unchanged, and passes the offset on. */
static void expand_as_is(lnx_node_context *n)
{
    n->applied_opset = n->opset;
    lnx_apply_all(n, n->node->op, lnx_own_attributes(n, ""), n->arguments, n->input_count,
                  n->results, n->output_count);
    lnx_ascend_set_quantized(n, n->results[0], offset_of(n->arguments[0]));
}

static bool pads_with_zero(lnx_node_context *n)
{
    const lnx_value *value = n->in[2];
    if (!value)
        return lnx_attr_float(n, "value") == 0;
    return lnx_is_constant(value) && lnx_is_single(&value->type) &&
           lnx_dtype_in(value->type.dtype, LNX_NUMBERS) && lnx_get_real(&value->type, 0) == 0;
}

static void expand_pad(lnx_node_context *n)
{
    const lnx_onnx_attribute *listed = lnx_attr(n, "pads");
    lnx_term *pads = listed ? lnx_term_ints(n, listed->ints, listed->count) : n->arguments[1];
    lnx_term *x = n->arguments[0], *y;
    n->applied_opset = n->opset > n->applied_opset ? n->opset : n->applied_opset;
    if (lnx_attr_choice(n, "mode", "constant reflect edge wrap")) {
        y = LNX_APPLY(n, "Pad", lnx_own_attributes(n, "pads value"), x, pads, NULL,
                      n->arguments[3]);
    } else {
        if (!pads_with_zero(n))
            lnx_unsupported(n->b, "a quantized tensor can only be padded with a constant 0");
        y = pad_with_offset(n, x, pads, n->arguments[3]);
    }
    lnx_ascend_set_quantized(n, y, offset_of(x));
}

static const lnx_rule *quantized_claims(void)
{
    static const lnx_rule claims[] = {
        ASCEND_RULE("AveragePool", {1, 1}, {1, 1}, "*", .expand = expand_average_pool),
        ASCEND_RULE("Conv", {2, 3}, {1, 1}, "group:i=1 *", .expand = expand_conv),
        ASCEND_RULE("ConvTranspose", {2, 3}, {1, 1},
                    LNX_WINDOW_ATTRIBUTES
                    "group:i=1 kernel_shape:I output_padding:I output_shape:I",
                    .expand = expand_conv_transpose),
        ASCEND_RULE("Flatten", {1, 1}, {1, 1}, "*", .expand = expand_as_is),
        ASCEND_RULE("Gemm", {2, 3}, {1, 1}, "alpha:f=1 beta:f=1 broadcast:i transA:i=0 transB:i=0",
                    .expand = expand_gemm),
        ASCEND_RULE("GlobalAveragePool", {1, 1}, {1, 1}, "", .expand = expand_average_pool),
        ASCEND_RULE("Identity", {1, 1}, {1, 1}, "", .expand = expand_as_is),
        ASCEND_RULE("MatMul", {2, 2}, {1, 1}, "", .expand = expand_matmul),
        ASCEND_RULE("MaxPool", {1, 1}, {1, 2}, "*", .expand = expand_as_is),
        ASCEND_RULE("Pad", {1, 4}, {1, 1}, "mode:s=constant pads:I value:f=0",
                    .expand = expand_pad),
        ASCEND_RULE("Reshape", {1, 2}, {1, 1}, "*", .expand = expand_as_is),
        ASCEND_RULE("Slice", {1, 5}, {1, 1}, "*", .expand = expand_as_is),
        ASCEND_RULE("Squeeze", {1, 2}, {1, 1}, "*", .expand = expand_as_is),
        ASCEND_RULE("Transpose", {1, 1}, {1, 1}, "*", .expand = expand_as_is),
        ASCEND_RULE("Unsqueeze", {1, 2}, {1, 1}, "*", .expand = expand_as_is),
        {0},
    };
    return claims;
}
