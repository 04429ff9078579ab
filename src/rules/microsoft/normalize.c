/* onnxruntime's normalizations, two of which it puts in the default domain. */
#include "rules/expansion.h"

enum { SIMPLIFIED = 1, QUANTIZED };

static lnx_dtype stash_type(lnx_node_context *n)
{
    return lnx_attr(n, "stash_type") ? lnx_attr_dtype(n, "stash_type") : LNX_FLOAT32;
}

static lnx_term *inverse_root_mean_square(lnx_node_context *n, lnx_term *x, int64_t axis)
{
    x = lnx_apply_precision(n, x, stash_type(n));
    return lnx_apply_inverse_rms(n, x, axis, lnx_attr_float(n, "epsilon"));
}

/* Sets the first `results` of the output, the mean and the inverse deviation. The output has the
 * scale's type, whereas the standard operators want one type throughout. */
static void normalize(lnx_node_context *n, lnx_term *x, lnx_term *scale, lnx_term *bias,
                      size_t results)
{
    int64_t axis = lnx_attr(n, "axis") ? lnx_attr_int(n, "axis") : -1;
    const lnx_onnx_attribute *attributes =
        LNX_WITH(LNX_INT("axis", axis), LNX_FLOAT("epsilon", lnx_attr_float(n, "epsilon")),
                 LNX_INT("stash_type", stash_type(n)));
    lnx_dtype given = lnx_term_dtype(x), wanted = lnx_term_dtype(scale);
    lnx_dtype dtype = lnx_dtype_bits(given) < lnx_dtype_bits(wanted) ? wanted : given;
    lnx_term *in[] = {x, scale, bias};
    for (size_t i = 0; i < LNX_COUNT_OF(in); i++)
        in[i] = in[i] ? lnx_apply_precision(n, in[i], dtype) : NULL;
    n->applied_opset = 17;
    lnx_apply_all(n, n->rule->variant == SIMPLIFIED ? "RMSNormalization" : "LayerNormalization",
                  attributes, in, LNX_COUNT_OF(in), n->results, results);
    n->results[0] = lnx_apply_precision(n, n->results[0], wanted);
}

static size_t wanted_results(const lnx_node_context *n)
{
    return lnx_wants(n, 1) || lnx_wants(n, 2) ? 3 : 1;
}

static void expand_layer_normalization(lnx_node_context *n)
{
    bool is_simplified = n->rule->variant == SIMPLIFIED;
    lnx_term **in = n->arguments;
    normalize(n, in[0], in[1], is_simplified ? NULL : in[2], is_simplified ? 1 : wanted_results(n));
    if (is_simplified && lnx_wants(n, 1))
        n->results[1] = inverse_root_mean_square(n, in[0], lnx_attr_int(n, "axis"));
}

/* The bias is added first, so that the passes can fuse it into the product that made x. */
static void expand_skip(lnx_node_context *n)
{
    bool is_simplified = n->rule->variant == SIMPLIFIED;
    lnx_term **in = n->arguments, *bias = in[is_simplified ? 3 : 4];
    lnx_term *sum = lnx_apply_wide_sum(n, lnx_apply_wide_sum(n, in[0], bias), in[1]);
    if (lnx_wants(n, 3))
        n->results[3] = lnx_apply_precision(n, sum, lnx_term_dtype(in[0]));
    normalize(n, sum, in[2], is_simplified ? NULL : in[3], is_simplified ? 1 : wanted_results(n));
    if (is_simplified && wanted_results(n) > 1) {
        n->results[2] = inverse_root_mean_square(n, sum, -1);
        n->results[1] = APPLY("ConstantOfShape", APPLY("Shape", n->results[2]));
    }
}

enum { IDS, SEGMENT_IDS, WORDS, POSITIONS, SEGMENTS, SCALE, BIAS, MASK, POSITION_IDS };

enum { FIRST_SCALE = MASK + 1, FIRST_ZERO = FIRST_SCALE + 5 }; /* In the quantized form. */

/* Returns those rows of a table or all of a vector, which the quantized form then dequantizes. */
static lnx_term *look_up(lnx_node_context *n, size_t input, lnx_term *rows)
{
    lnx_term **in = n->arguments, *y = input < SCALE ? APPLY("Gather", in[input], rows) : in[input];
    if (n->rule->variant != QUANTIZED)
        return y;
    return APPLY("DequantizeLinear", y, in[FIRST_SCALE + input - WORDS],
                 in[FIRST_ZERO + input - WORDS]);
}

static void expand_embed(lnx_node_context *n)
{
    lnx_term **in = n->arguments,
             *positions = n->rule->variant == QUANTIZED ? NULL : in[POSITION_IDS];
    if (!positions)
        positions = lnx_term_iota(n, lnx_term_size(n, in[IDS], 1));
    lnx_term *words = look_up(n, WORDS, in[IDS]);
    lnx_term *sum = lnx_apply_wide_sum(n, words, look_up(n, POSITIONS, positions));
    if (in[SEGMENT_IDS] || in[SEGMENTS])
        sum = lnx_apply_wide_sum(n, sum, look_up(n, SEGMENTS, in[SEGMENT_IDS]));
    lnx_term *mask = in[MASK] ? in[MASK] : lnx_apply_scalar(n, "Mul", in[IDS], 0);
    n->results[1] = LNX_APPLY(n, "ReduceSum", LNX_WITH(LNX_INT("keepdims", 0)), mask, INTS(1));
    if (lnx_wants(n, 2))
        n->results[2] = lnx_apply_precision(n, sum, lnx_term_dtype(words));
    lnx_term *scale = look_up(n, SCALE, NULL);
    normalize(n, sum, scale, look_up(n, BIAS, NULL), 1);
}

/* SkipGroupNorm first adds a bias and its skip, which is an image or a vector for each image. */
static void expand_group_norm(lnx_node_context *n)
{
    lnx_term **in = n->arguments, *x = lnx_apply_widening(n, in[0]);
    const bool channels_last = lnx_attr_flag(n, "channels_last");
    if (n->input_count > 3) {
        if (!channels_last)
            lnx_unsupported(n->b, "channels_last must be 1");
        lnx_term *skip =
            lnx_rank(n->b, n->in[3]) == 2 ? APPLY("Unsqueeze", in[3], INTS(1, 2)) : in[3];
        x = lnx_apply_wide_sum(n, lnx_apply_wide_sum(n, x, in[4]), skip);
        n->results[1] = lnx_apply_precision(n, x, lnx_term_dtype(in[0]));
    }
    x = channels_last ? lnx_move_axis(n, x, -1, 1) : x;
    lnx_term *scale = lnx_term_parameter(n, 1), *bias = lnx_term_parameter(n, 2);
    n->applied_opset = 21;
    lnx_term *y = LNX_APPLY(n, "GroupNormalization",
                            LNX_WITH(LNX_INT("num_groups", lnx_attr_int(n, "groups")),
                                     LNX_FLOAT("epsilon", lnx_attr_float(n, "epsilon"))),
                            x, scale, bias);
    y = lnx_attr_flag(n, "activation") ? lnx_apply_silu(n, y) : y;
    lnx_set_float_result(n, 0, channels_last ? lnx_move_axis(n, y, 1, -1) : y);
}

#define GROUP_ATTRIBUTES "activation:i! channels_last:i=1 epsilon:f=1e-5 groups:i!"

const lnx_rule lnx_microsoft_norm_rules[] = {
    LNX_RULE("GroupNorm", 1, 1, {3, 3}, {1, 1}, GROUP_ATTRIBUTES, .expand = expand_group_norm),
    LNX_RULE("SkipGroupNorm", 1, 1, {4, 5}, {1, 2}, GROUP_ATTRIBUTES, .expand = expand_group_norm),
    LNX_RULE("QEmbedLayerNormalization", 1, 1, {18, 18}, {1, 2},
             "epsilon:f=1e-12 mask_index_type:i", .variant = QUANTIZED, .expand = expand_embed,
             .omissible = LNX_INPUT_BIT(SEGMENT_IDS) | LNX_INPUT_BIT(SEGMENTS) |
                          LNX_INPUT_BIT(MASK) | LNX_INPUT_BIT(FIRST_SCALE + SEGMENTS - WORDS) |
                          LNX_INPUT_BIT(FIRST_ZERO + SEGMENTS - WORDS)),
    LNX_RULE("EmbedLayerNormalization", 1, 1, {7, 9}, {1, 3}, "epsilon:f=1e-12 mask_index_type:i",
             .expand = expand_embed,
             .omissible = LNX_INPUT_BIT(SEGMENT_IDS) | LNX_INPUT_BIT(SEGMENTS)),
    LNX_RULE("SkipLayerNormalization", 1, 1, {3, 5}, {1, 4}, "epsilon:f=1e-12",
             .expand = expand_skip),
    LNX_RULE("SkipSimplifiedLayerNormalization", 1, 1, {3, 4}, {1, 4}, "epsilon:f=1e-12",
             .variant = SIMPLIFIED, .expand = expand_skip),
    {0},
};

#define NORM_ATTRIBUTES "axis:i=-1 epsilon:f=1e-5 stash_type:i=1"

const lnx_rule lnx_unlisted_norm_rules[] = {
    LNX_RULE("LayerNormalization", 1, 16, {2, 3}, {1, 3}, NORM_ATTRIBUTES,
             .expand = expand_layer_normalization),
    LNX_RULE("SimplifiedLayerNormalization", 1, LNX_LATEST, {2, 2}, {1, 2}, NORM_ATTRIBUTES,
             .variant = SIMPLIFIED, .expand = expand_layer_normalization),
    {0},
};
