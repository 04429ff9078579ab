/* torch_npu's fused float operators. Each obeys its attributes as PyTorch did, although CANN's
 * converter ignores some of them. */
#include "rules/cann/operands.h"

static lnx_term *wide_input(lnx_node_context *n, size_t input)
{
    return lnx_apply_widening(n, n->arguments[input]);
}

enum { SCALED = 1 };

/* With three inputs it normalizes a sum. The exporter calls that NPURmsNorm too. */
static void expand_rms_norm(lnx_node_context *n)
{
    const bool adds = n->arguments[2];
    lnx_term *x = wide_input(n, 0), *gamma = wide_input(n, adds ? 2 : 1);
    if (adds) {
        if (n->rule->variant == SCALED)
            x = lnx_apply_scalar(n, "Mul", x, lnx_attr_float(n, "scale"));
        x = APPLY("Add", x, wide_input(n, 1));
        lnx_set_float_result(n, 2, x);
    }
    const int rank = lnx_rank(n->b, gamma->value), axis = rank ? -rank : -1;
    const float epsilon = lnx_attr_float(n, "epsilon");
    const lnx_onnx_attribute *attributes =
        LNX_WITH(LNX_INT("axis", axis), LNX_FLOAT("epsilon", epsilon));
    lnx_set_float_result(n, 0, LNX_APPLY(n, "RMSNormalization", attributes, x, gamma));
    n->results[1] = lnx_apply_inverse_rms(n, FLOAT32(x), axis, epsilon);
}

static lnx_term *rotate_halves(lnx_node_context *n, lnx_term *x)
{
    lnx_term *halves[2];
    lnx_apply_split(n, x, -1, NULL, halves, 2);
    return APPLY_ALONG("Concat", -1, APPLY("Neg", halves[1]), halves[0]);
}

static void expand_rotary_mul(lnx_node_context *n)
{
    lnx_term *x = wide_input(n, 0), *rotated;
    if (lnx_attr_choice(n, "rotary_mode", "half interleave")) {
        lnx_term *pairs = APPLY("Div", lnx_term_sizes(n, x, -1, INT64_MAX), INTS(2));
        rotated = rotate_halves(n, RESHAPE(x, lnx_term_sizes(n, x, 0, -1), pairs, INTS(2)));
        rotated = RESHAPE(rotated, APPLY("Shape", x));
    } else {
        rotated = rotate_halves(n, x);
    }
    lnx_term *y = APPLY("Mul", x, wide_input(n, 1));
    lnx_set_float_result(n, 0, APPLY("Add", y, APPLY("Mul", rotated, wide_input(n, 2))));
}

/* This is com.microsoft's QuickGelu, and not its FastGelu. */
static void expand_fast_gelu(lnx_node_context *n)
{
    lnx_term *x = wide_input(n, 0), *gate = APPLY("Sigmoid", lnx_apply_scalar(n, "Mul", x, 1.702));
    lnx_set_float_result(n, 0, APPLY("Mul", x, gate));
}

static lnx_term *gelu(lnx_node_context *n, lnx_term *x, bool is_approximate)
{
    const char *form = is_approximate ? "tanh" : "none";
    return LNX_APPLY(n, "Gelu", LNX_WITH(LNX_TEXT("approximate", form)), x);
}

static void expand_gelu(lnx_node_context *n)
{
    bool is_approximate = lnx_attr_choice(n, "approximate", "none tanh");
    lnx_set_float_result(n, 0, gelu(n, wide_input(n, 0), is_approximate));
}

static void expand_geglu(lnx_node_context *n)
{
    const bool is_left = lnx_attr_flag(n, "activate_left");
    lnx_term *halves[2];
    lnx_apply_split(n, wide_input(n, 0), lnx_attr_int(n, "dim"), NULL, halves, 2);
    lnx_term *gate = gelu(n, halves[!is_left], lnx_attr_flag(n, "approximate"));
    lnx_set_float_result(n, 0, APPLY("Mul", halves[is_left], gate));
    lnx_set_float_result(n, 1, gate);
}

static void expand_mish(lnx_node_context *n)
{
    lnx_set_float_result(n, 0, APPLY("Mish", wide_input(n, 0)));
}

/* Returns the input, or that number for each channel of x if it is absent. */
static lnx_term *per_channel(lnx_node_context *n, size_t input, lnx_term *x, double absent)
{
    if (lnx_cann_optional(n, input))
        return wide_input(n, input);
    return APPLY("Expand", lnx_term_scalar(n, lnx_term_dtype(x), absent),
                 lnx_term_sizes(n, x, 1, 2));
}

static void expand_group_norm_silu(lnx_node_context *n)
{
    const int64_t groups = lnx_attr_count(n, lnx_attr(n, "num_groups") ? "num_groups" : "group");
    const float epsilon = lnx_attr_float(n, "eps");
    lnx_term *x = wide_input(n, 0), *rows = APPLY("Reshape", x, INTS(0, groups, -1));
    lnx_term *mean =
        LNX_APPLY(n, "ReduceMean", LNX_WITH(LNX_INT_LIST("axes", &(int64_t){2}, 1)), rows);
    lnx_term *inverse = lnx_apply_inverse_rms(n, APPLY("Sub", rows, mean), 2, epsilon);
    lnx_set_float_result(n, 1, APPLY("Squeeze", mean, INTS(2)));
    lnx_set_float_result(n, 2, APPLY("Squeeze", inverse, INTS(2)));
    n->applied_opset = 21; /* From here on, gamma and beta have an entry for each channel. */
    lnx_term *y = LNX_APPLY(n, "GroupNormalization",
                            LNX_WITH(LNX_INT("num_groups", groups), LNX_FLOAT("epsilon", epsilon)),
                            x, per_channel(n, 1, x, 1), per_channel(n, 2, x, 0));
    lnx_set_float_result(n, 0, lnx_apply_silu(n, y));
}

static void expand_scaled_masked_softmax(lnx_node_context *n)
{
    lnx_refuse_attribute(n, "fixed_triu_mask");
    lnx_term *x = lnx_apply_scalar(n, "Mul", wide_input(n, 0), lnx_attr_float(n, "scale"));
    x = APPLY("Where", n->arguments[1], lnx_term_scalar(n, lnx_term_dtype(x), -10000), x);
    lnx_set_float_result(n, 0, APPLY("Softmax", x));
}

const lnx_rule lnx_cann_fused_rules[] = {
    LNX_VENDOR_RULE("NPUAddRmsNorm", {3, 3}, {1, 3}, "epsilon:f=1e-6", .expand = expand_rms_norm),
    LNX_VENDOR_RULE("NPUFastGelu", {1, 1}, {1, 1}, "", .expand = expand_fast_gelu),
    LNX_VENDOR_RULE("NPUFusedAddRmsNorm", {3, 3}, {1, 3}, "epsilon:f=1e-6 scale:f=1",
                    .variant = SCALED, .expand = expand_rms_norm),
    LNX_VENDOR_RULE("NPUGeGlu", {1, 1}, {1, 2}, "activate_left:i=0 approximate:i=1 dim:i=-1",
                    .expand = expand_geglu, LNX_ALSO("NPUGeglu")),
    LNX_VENDOR_RULE("NPUGeluV2", {1, 1}, {1, 1}, "approximate:s=none", .expand = expand_gelu),
    LNX_VENDOR_RULE("NPUGroupNormSilu", {1, 3}, {1, 3}, "eps:f=1e-5 group:i num_groups:i",
                    .expand = expand_group_norm_silu),
    LNX_VENDOR_RULE("NPUMish", {1, 1}, {1, 1}, "", .expand = expand_mish),
    LNX_VENDOR_RULE("NPURmsNorm", {2, 3}, {1, 3}, "epsilon:f=1e-6", .expand = expand_rms_norm),
    LNX_VENDOR_RULE("NPURotaryMul", {3, 3}, {1, 1}, "rotary_mode:s=half",
                    .expand = expand_rotary_mul),
    LNX_VENDOR_RULE("NPUScaledMaskedSoftmax", {2, 2}, {1, 1}, "fixed_triu_mask:i=0 scale:f=1",
                    .expand = expand_scaled_masked_softmax),
    {0},
};
