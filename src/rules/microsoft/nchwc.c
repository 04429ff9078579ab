/* com.microsoft.nchwc, in which onnxruntime's optimizer saves convolutional networks. */
#include "rules/microsoft/block_size.h"
#include "rules/microsoft/blocked.h"
#include "rules/microsoft/fused.h"

static void expand_reorder_input(lnx_node_context *n)
{
    lnx_term *x = n->arguments[0];
    if (lnx_attr_flag(n, "channels_last"))
        x = lnx_apply_transpose(n, x, (int64_t[]){0, 3, 1, 2}, 4);
    lnx_term *lacking =
        lnx_apply_scalar(n, "Mod", APPLY("Neg", lnx_term_sizes(n, x, 1, 2)), lnx_block_size(n));
    if (!lnx_term_is_zero(lacking))
        x = APPLY("Pad", x, APPLY_ALONG("Concat", 0, INTS(0, 0, 0, 0, 0), lacking, INTS(0, 0)));
    lnx_set_blocked_result(n, x);
}

static void expand_reorder_output(lnx_node_context *n)
{
    lnx_term *y = lnx_unblock(n, n->arguments[0]);
    const int32_t channels = lnx_attr_count(n, "channels");
    const int64_t padded = lnx_dim(lnx_term_type(y), 1);
    if (padded >= 0 && padded < channels)
        lnx_invalid(n->b, "%s does not have %d channels", LNX_TYPE(lnx_term_type(y)), channels);
    if (padded != channels)
        y = lnx_apply_slice(n, y, 1, 0, channels);
    n->results[0] = lnx_attr_flag(n, "channels_last")
                        ? lnx_apply_transpose(n, y, (int64_t[]){0, 2, 3, 1}, 4)
                        : y;
}

/* Weights of the shape [M, C, H, W] lie as [M / block, C / block, H, W, block of C, block of M].
 * If C is less than a block, it stays whole, and without groups the image is a plain one. */
static void expand_conv(lnx_node_context *n)
{
    lnx_term **given = n->arguments;
    const lnx_tensor *type = lnx_term_type(given[1]);
    const int64_t block = lnx_block_size(n), *dims = type->dims,
                  inner = dims[1] < block ? 1 : block;
    if (type->rank != 4 || !lnx_shape_known(type) || dims[0] % block || dims[1] % inner) {
        lnx_invalid(n->b, "the weights %s are not in blocks of %" PRId64, LNX_TYPE(type), block);
        return;
    }
    lnx_term *w =
        RESHAPE(given[1], INTS(dims[0] / block, dims[1] / inner, dims[2], dims[3], inner, block));
    w = lnx_apply_transpose(n, w, (int64_t[]){0, 5, 1, 4, 2, 3}, 6);
    w = RESHAPE(w, lnx_term_ints(n, dims, 4));
    lnx_term *x = inner == 1 && lnx_attr_int(n, "group") == 1 ? given[0] : lnx_unblock(n, given[0]);
    lnx_term *in[] = {x, w, given[2], given[3] ? lnx_unblock(n, given[3]) : NULL};
    lnx_set_blocked_result(n, lnx_apply_fused_conv(n, in));
}

static void expand_pool(lnx_node_context *n)
{
    lnx_term *x = lnx_unblock(n, n->arguments[0]);
    if (lnx_attr(n, "dilations") && strcmp(n->rule->op, "AveragePool") == 0)
        n->applied_opset = 19;
    lnx_set_blocked_result(n, LNX_APPLY(n, n->rule->op, lnx_own_attributes(n, "storage_order"), x));
}

static void expand_upsample(lnx_node_context *n)
{
    int32_t scales[4];
    float factors[4];
    lnx_attr_sizes(n, "scales", 4, 1, 1, scales);
    for (int i = 0; i < 4; i++)
        factors[i] = (float)scales[i];
    const bool is_linear = lnx_attr_choice(n, "mode", "nearest linear");
    const char *mode = is_linear ? "linear" : "nearest";
    const lnx_onnx_attribute *given = lnx_attr(n, "coordinate_transformation_mode");
    const char *coordinates = is_linear && given ? given->strings->data : "asymmetric";
    lnx_term *x = lnx_unblock(n, n->arguments[0]);
    lnx_term *y =
        LNX_APPLY(n, "Resize",
                  LNX_WITH(LNX_TEXT("coordinate_transformation_mode", coordinates),
                           LNX_TEXT("mode", mode), LNX_TEXT("nearest_mode", "floor")),
                  x, NULL, lnx_term_constant(n, &(lnx_tensor){LNX_FLOAT32, 1, {4}, factors}));
    lnx_set_blocked_result(n, y);
}

#define UNARY(op, attributes, function) \
    LNX_RULE(op, 1, 1, {1, 1}, {1, 1}, attributes, .expand = (function))

const lnx_rule lnx_nchwc_rules[] = {
    UNARY("AveragePool", LNX_POOL_ATTRIBUTES " count_include_pad:i=0", expand_pool),
    LNX_RULE("Conv", 1, 1, {2, 4}, {1, 1}, LNX_FUSED_CONV_ATTRIBUTES, .expand = expand_conv),
    UNARY("GlobalAveragePool", "", expand_pool),
    UNARY("GlobalMaxPool", "", expand_pool),
    UNARY("MaxPool", LNX_POOL_ATTRIBUTES " storage_order:i=0", expand_pool),
    UNARY("ReorderInput", "channels_last:i=0", expand_reorder_input),
    UNARY("ReorderOutput", "channels:i! channels_last:i=0", expand_reorder_output),
    UNARY("Upsample", "coordinate_transformation_mode:s mode:s=nearest scales:I!", expand_upsample),
    {0},
};
