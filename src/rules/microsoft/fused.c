/* The operators that onnxruntime's optimizer fuses are taken apart, since the passes fuse anew. */
#include "rules/microsoft/fused.h"

#include <math.h>

#include "rules/microsoft/blocked.h"

/* Applies the node's activation. A parameter that is NaN keeps the activation's default. */
static lnx_term *activate(lnx_node_context *n, lnx_term *x, const float *parameters, size_t count)
{
    static const struct {
        const char *op, *parameters[2];
    } activations[] = {{"Clip", {0}},
                       {"Elu", {"alpha"}},
                       {"HardSigmoid", {"alpha", "beta"}},
                       {"HardSwish", {0}},
                       {"LeakyRelu", {"alpha"}},
                       {"Relu", {0}},
                       {"Selu", {"alpha", "gamma"}},
                       {"Sigmoid", {0}},
                       {"Softplus", {0}},
                       {"Softsign", {0}},
                       {"Tanh", {0}},
                       {"ThresholdedRelu", {"alpha"}}};
    if (!lnx_attr_string(n, "activation").size)
        return x;
    int choice = lnx_attr_choice(n, "activation",
                                 "Clip Elu HardSigmoid HardSwish LeakyRelu Relu Selu Sigmoid "
                                 "Softplus Softsign Tanh ThresholdedRelu");
    lnx_onnx_attribute attributes[3] = {0};
    lnx_term *in[3] = {x};
    for (size_t i = 0, given = 0; i < lnx_min(count, 2); i++) {
        const char *name = activations[choice].parameters[i];
        if (choice == 0)
            in[i + 1] = lnx_term_scalar(n, lnx_term_dtype(x), parameters[i]);
        else if (name && !isnan(parameters[i]))
            attributes[given++] =
                (lnx_onnx_attribute){name, LNX_ATTRIBUTE_FLOAT, 1, .floats = &parameters[i]};
    }
    return lnx_apply(n, activations[choice].op, attributes, in, 3);
}

lnx_term *lnx_apply_fused_conv(lnx_node_context *n, lnx_term *const in[4])
{
    const lnx_onnx_attribute *parameters = lnx_attr(n, "activation_params");
    lnx_term *y =
        lnx_apply(n, "Conv", lnx_own_attributes(n, "activation activation_params"), in, 3);
    return activate(n, lnx_apply_sum(n, y, in[3]), parameters ? parameters->floats : NULL,
                    parameters ? parameters->count : 0);
}

static void expand_fused_conv(lnx_node_context *n)
{
    n->results[0] = lnx_apply_fused_conv(n, n->arguments);
}

enum { NHWC_WEIGHTS = 1 };

static void expand_nhwc_conv(lnx_node_context *n)
{
    lnx_term **given = n->arguments, *in[4] = {0};
    for (size_t i = 0; i < n->input_count; i++) {
        const bool moves = given[i] && i != 2 && (i != 1 || n->rule->variant == NHWC_WEIGHTS);
        in[i] = moves ? lnx_move_axis(n, given[i], -1, 1) : given[i];
    }
    n->results[0] = lnx_move_axis(n, lnx_apply_fused_conv(n, in), 1, -1);
}

static void expand_nhwc_max_pool(lnx_node_context *n)
{
    lnx_term *x = lnx_move_axis(n, n->arguments[0], -1, 1);
    n->results[0] = lnx_move_axis(n, LNX_APPLY(n, "MaxPool", lnx_own_attributes(n, ""), x), 1, -1);
}

static float float_or_nan(const lnx_node_context *n, const char *name)
{
    return lnx_attr(n, name) ? lnx_attr_float(n, name) : NAN;
}

static lnx_term *activate_product(lnx_node_context *n, lnx_term *y)
{
    const char *second = lnx_attr(n, "activation_gamma") ? "activation_gamma" : "activation_beta";
    return activate(n, y, (float[]){float_or_nan(n, "activation_alpha"), float_or_nan(n, second)},
                    2);
}

static void expand_fused_gemm(lnx_node_context *n)
{
    const char *others = "activation activation_alpha activation_beta activation_gamma";
    n->results[0] =
        activate_product(n, lnx_apply(n, "Gemm", lnx_own_attributes(n, others), n->arguments, 3));
}

static lnx_term *transpose_operand(lnx_node_context *n, lnx_term *x, const char *batch_flag,
                                   const char *flag)
{
    if (lnx_attr_int(n, batch_flag))
        x = lnx_move_axis(n, x, 0, -2);
    return lnx_attr_int(n, flag) && lnx_term_type(x)->rank != 1 ? lnx_move_axis(n, x, -1, -2) : x;
}

static void set_result(lnx_node_context *n, lnx_term *y)
{
    n->results[0] = lnx_apply_precision(n, y, lnx_term_dtype(n->arguments[0]));
}

static void expand_fused_matmul(lnx_node_context *n)
{
    lnx_term *left = transpose_operand(n, n->arguments[0], "transBatchA", "transA");
    lnx_term *right = transpose_operand(n, n->arguments[1], "transBatchB", "transB");
    float alpha = lnx_attr_float(n, "alpha");
    if (alpha == 1) {
        n->results[0] = APPLY("MatMul", left, right);
        return;
    }
    left = lnx_apply_widening(n, left);
    lnx_term *y = APPLY("MatMul", left, lnx_apply_widening(n, right));
    set_result(n, lnx_apply_scalar(n, "Mul", y, alpha));
}

static void expand_matmul_activation(lnx_node_context *n)
{
    expand_fused_matmul(n);
    const int64_t axis = lnx_attr_int(n, "activation_axis");
    n->results[0] = strcmp(lnx_attr_string(n, "activation").data, "Softmax") == 0
                        ? APPLY_ALONG("Softmax", axis, n->results[0])
                        : activate_product(n, n->results[0]);
}

enum { APPROXIMATE = 1 };

static lnx_term *gelu(lnx_node_context *n, lnx_term *x)
{
    const char *form = n->rule->variant == APPROXIMATE ? "tanh" : "none";
    return LNX_APPLY(n, "Gelu", LNX_WITH(LNX_TEXT("approximate", form)), x);
}

static lnx_term *apply_gelu(lnx_node_context *n, lnx_term *const *in)
{
    lnx_term *y = gelu(n, lnx_apply_wide_sum(n, in[0], n->input_count > 1 ? in[1] : NULL));
    return lnx_apply_precision(n, y, lnx_term_dtype(in[0]));
}

static void expand_gelu(lnx_node_context *n)
{
    lnx_keep_blocks(n, apply_gelu);
}

static lnx_term *apply_quick_gelu(lnx_node_context *n, lnx_term *const *in)
{
    lnx_term *x = lnx_apply_widening(n, in[0]);
    float alpha = lnx_attr_float(n, "alpha");
    lnx_term *gate = APPLY("Sigmoid", alpha == 1 ? x : lnx_apply_scalar(n, "Mul", x, alpha));
    return lnx_apply_precision(n, APPLY("Mul", x, gate), lnx_term_dtype(in[0]));
}

static void expand_quick_gelu(lnx_node_context *n)
{
    lnx_keep_blocks(n, apply_quick_gelu);
}

static void expand_gemm_gelu(lnx_node_context *n)
{
    lnx_term **in = n->arguments;
    set_result(n, gelu(n, lnx_apply_wide_sum(n, APPLY("MatMul", in[0], in[1]), in[2])));
}

static void expand_split_gelu(lnx_node_context *n)
{
    lnx_term *halves[2];
    lnx_apply_split(n, lnx_apply_wide_sum(n, n->arguments[0], n->arguments[1]), -1, NULL, halves,
                    2);
    set_result(n, APPLY("Mul", halves[0], gelu(n, halves[1])));
}

static void expand_bias_add(lnx_node_context *n)
{
    lnx_term **in = n->arguments;
    set_result(n, lnx_apply_wide_sum(n, lnx_apply_wide_sum(n, in[0], in[1]), in[2]));
}

static void expand_bias_dropout(lnx_node_context *n)
{
    lnx_term **in = n->arguments, *operands[] = {APPLY("Add", in[0], in[1]), in[3], in[4]};
    lnx_apply_all(n, "Dropout", lnx_own_attributes(n, ""), operands, 3, n->results,
                  1 + lnx_wants(n, 1));
    n->results[0] = lnx_apply_sum(n, n->results[0], in[2]);
}

/* A row has all the axes from axis on. The bias has fewer rows, and each of them serves a run of
 * rows if the broadcast is the inner one. Otherwise they repeat. */
static void expand_bias_softmax(lnx_node_context *n)
{
    lnx_term *x = APPLY_ALONG("Flatten", lnx_attr_int(n, "axis"), n->arguments[0]);
    lnx_term *length = lnx_term_sizes(n, x, 1, 2);
    lnx_term *bias = RESHAPE(n->arguments[1], INTS(-1), length),
             *rows = lnx_term_sizes(n, bias, 0, 1);
    lnx_term *repeats = APPLY("Div", lnx_term_sizes(n, x, 0, 1), rows);
    const bool is_inner = lnx_attr_int(n, "is_inner_broadcast");
    x = RESHAPE(x, is_inner ? rows : repeats, is_inner ? repeats : rows, length);
    x = lnx_apply_wide_sum(n, x, is_inner ? APPLY("Unsqueeze", bias, INTS(1)) : bias);
    x = APPLY("Softmax", x);
    set_result(n, RESHAPE(x, APPLY("Shape", n->arguments[0])));
}

#define BATCH_ATTRIBUTES "transBatchA:i=0 transBatchB:i=0 "
#define ACTIVATION_ATTRIBUTES "activation_alpha:f activation_beta:f activation_gamma:f "
#define MATMUL_ATTRIBUTES "alpha:f=1 transA:i=0 transB:i=0 "

const lnx_rule lnx_fused_rules[] = {
    LNX_RULE("BiasAdd", 1, 1, {3, 3}, {1, 1}, "", .expand = expand_bias_add),
    LNX_RULE("BiasDropout", 1, 1, {2, 5}, {1, 2}, "seed:i", .expand = expand_bias_dropout),
    LNX_RULE("BiasGelu", 1, 1, {2, 2}, {1, 1}, "", .expand = expand_gelu),
    LNX_RULE("BiasSoftmax", 1, 1, {2, 2}, {1, 1}, "axis:i=1 is_inner_broadcast:i!",
             .expand = expand_bias_softmax),
    LNX_RULE("BiasSplitGelu", 1, 1, {2, 2}, {1, 1}, "", .expand = expand_split_gelu),
    LNX_RULE("FastGelu", 1, 1, {1, 2}, {1, 1}, "", .variant = APPROXIMATE, .expand = expand_gelu),
    LNX_RULE("FusedConv", 1, 1, {2, 4}, {1, 1}, LNX_FUSED_CONV_ATTRIBUTES,
             .expand = expand_fused_conv),
    LNX_RULE("FusedGemm", 1, 1, {2, 3}, {1, 1},
             MATMUL_ATTRIBUTES ACTIVATION_ATTRIBUTES "activation:s beta:f=1",
             .expand = expand_fused_gemm),
    LNX_RULE("FusedMatMul", 1, 1, {2, 2}, {1, 1}, MATMUL_ATTRIBUTES BATCH_ATTRIBUTES,
             .expand = expand_fused_matmul),
    LNX_RULE("FusedMatMulActivation", 1, 1, {2, 2}, {1, 1},
             MATMUL_ATTRIBUTES BATCH_ATTRIBUTES ACTIVATION_ATTRIBUTES
             "activation:s! activation_axis:i=-1",
             .expand = expand_matmul_activation),
    LNX_RULE("Gelu", 1, 1, {1, 1}, {1, 1}, "", .expand = expand_gelu),
    LNX_RULE("GemmFastGelu", 1, 1, {2, 3}, {1, 1}, "", .variant = APPROXIMATE,
             .expand = expand_gemm_gelu),
    LNX_RULE("NhwcConv", 1, 1, {2, 3}, {1, 1}, LNX_CONV_ATTRIBUTES, .variant = NHWC_WEIGHTS,
             .expand = expand_nhwc_conv),
    LNX_RULE("NhwcFusedConv", 1, 1, {2, 4}, {1, 1}, LNX_FUSED_CONV_ATTRIBUTES,
             .expand = expand_nhwc_conv),
    LNX_RULE("NhwcMaxPool", 1, 1, {1, 1}, {1, 1}, LNX_POOL_ATTRIBUTES,
             .expand = expand_nhwc_max_pool),
    LNX_RULE("QuickGelu", 1, 1, {1, 1}, {1, 1}, "alpha:f=1.702", .expand = expand_quick_gelu),
    LNX_RULE("TransposeMatMul", 1, 1, {2, 2}, {1, 1}, MATMUL_ATTRIBUTES,
             .expand = expand_fused_matmul),
    {0},
};
