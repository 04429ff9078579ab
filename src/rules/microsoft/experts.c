/* Mixtures of experts. A run multiplies each token by the k experts that it chooses, so a layer's
 * result is [tokens, k, N]. An export has no operator for that in the opsets that runtimes take. It
 * computes [experts, tokens, N], and chooses at the end. */
#include <math.h>

#include "rules/microsoft/expert_weights.h"

enum { X, ROUTER, FIRST_LAYER };
enum { QUANTIZED = 1 };
enum {
    FIRST_ZERO = 11,
    ROUTER_WEIGHTS = 14,
    FIRST_GLOBAL_SCALE,
    FIRST_INPUT_SCALE = 17,
    QMOE_INPUTS = 21
};
enum { UP, DOWN, SECOND_UP }; /* The layers, in the order of their inputs. */

static lnx_term *layer_input(const lnx_node_context *n, int layer, int offset)
{
    return n->arguments[FIRST_LAYER + layer * (n->rule->variant == QUANTIZED ? 3 : 2) + offset];
}

/* ---- Routing ---- */

typedef struct routes {
    lnx_term *experts, *weights; /* [tokens, k] */
} routes;

static lnx_term *top(lnx_node_context *n, lnx_term *x, lnx_term *count, lnx_term **values)
{
    lnx_term *results[2];
    lnx_apply_all(n, "TopK", NULL, (lnx_term *[]){x, count}, 2, results, 2);
    if (values)
        *values = results[0];
    return results[1];
}

/* onnxruntime leaves out an expert whose weight is not positive. */
static lnx_term *given_weights(lnx_node_context *n, lnx_term *weights, bool normalizes)
{
    if (lnx_has_newer_format(n))
        return weights;
    if (normalizes) {
        lnx_term *sum = APPLY("ReduceSum", weights, INTS(1));
        weights =
            APPLY("Where", APPLY("Equal", sum, FLOAT(0)), FLOAT(0), APPLY("Div", weights, sum));
    }
    return APPLY("Relu", weights);
}

/* Of equal scores the last wins, as in onnxruntime. Its QMoE always normalizes the older formats'
 * weights, unless they are given. */
static routes route(lnx_node_context *n, lnx_term *x)
{
    const bool is_quantized = n->rule->variant == QUANTIZED,
               normalizes = lnx_attr_flag(n, "normalize_routing_weights");
    lnx_term *count = lnx_term_sizes(n, layer_input(n, UP, 0), 0, 1), *best;
    lnx_term *shape = APPLY_ALONG("Concat", 0, lnx_term_sizes(n, x, 0, 1), count);
    lnx_term *scores =
        lnx_term_with_shape(n, LNX_AN_INPUT, lnx_apply_widening(n, n->arguments[ROUTER]), shape);
    lnx_term *reversed = APPLY("Slice", scores, INTS(-1), INTS(INT64_MIN), INTS(1), INTS(-1));
    lnx_term *from_end = top(n, reversed, INTS(lnx_attr_count(n, "k")), &best);
    routes r = {.experts = APPLY("Sub", APPLY("Sub", count, INTS(1)), from_end)};
    if (is_quantized && n->arguments[ROUTER_WEIGHTS]) {
        lnx_term *given = lnx_term_with_shape(
            n, LNX_AN_INPUT, lnx_apply_widening(n, n->arguments[ROUTER_WEIGHTS]), shape);
        r.weights =
            given_weights(n, APPLY_ALONG("GatherElements", 1, given, r.experts), normalizes);
    } else if (normalizes || (is_quantized && !lnx_has_newer_format(n))) {
        r.weights = APPLY("Softmax", best);
    } else {
        r.weights = APPLY_ALONG("GatherElements", 1, APPLY("Softmax", scores), r.experts);
    }
    return r;
}

/* ---- Layers ---- */

/* Older models declare [experts, K, N] for the same bytes, which shows where hidden lies. */
static lnx_term *float_weights(lnx_node_context *n, int layer)
{
    lnx_term *w = layer_input(n, layer, 0);
    const lnx_tensor *type = lnx_term_type(w), *x = lnx_term_type(n->arguments[X]);
    const int64_t hidden = lnx_dim(x, x->rank - 1);
    const int axis = layer == DOWN ? 1 : 2;
    if (type->rank == 3 && lnx_shape_known(type) && type->dims[axis] != hidden &&
        type->dims[3 - axis] == hidden)
        w = APPLY("Reshape", w, INTS(type->dims[0], type->dims[2], type->dims[1]));
    return w;
}

static lnx_term *multiply(lnx_node_context *n, int layer, lnx_term *x, lnx_term *experts)
{
    lnx_term *w;
    if (n->rule->variant == QUANTIZED) {
        const lnx_expert_weights q =
            lnx_read_expert_weights(n, layer, layer_input(n, layer, 0), layer_input(n, layer, 1),
                                    n->arguments[FIRST_ZERO + layer]);
        if (!lnx_is_export(n))
            return lnx_term_of(n, LNX_EMIT(n->b, &lnx_op_grouped_matmul, &q.attrs, x->value,
                                           q.codes->value, experts->value, q.scales->value,
                                           q.zeros ? q.zeros->value : NULL));
        w = lnx_dequantize_experts(n, &q);
    } else {
        w = lnx_apply_widening(n, float_weights(n, layer));
    }
    if (lnx_is_export(n))
        return APPLY("MatMul", x, lnx_move_axis(n, w, 1, 2));
    return LNX_APPLY(n, "GroupedMatMul", LNX_WITH(LNX_INT("transB", 1)), x, w, experts);
}

/* Arranges a matrix with a row for each expert to broadcast to a layer's result. */
static lnx_term *by_expert(lnx_node_context *n, lnx_term *table, lnx_term *experts)
{
    table = lnx_apply_widening(n, table);
    return lnx_is_export(n) ? APPLY("Unsqueeze", table, INTS(1)) : APPLY("Gather", table, experts);
}

static lnx_term *apply_layer(lnx_node_context *n, int layer, lnx_term *x, lnx_term *experts)
{
    const bool is_quantized = n->rule->variant == QUANTIZED;
    lnx_term *y = multiply(n, layer, x, experts), *bias = layer_input(n, layer, 1 + is_quantized);
    lnx_term *scale =
        is_quantized && layer != SECOND_UP ? n->arguments[FIRST_GLOBAL_SCALE + layer] : NULL;
    if (scale && lnx_has_newer_format(n))
        y = APPLY("Mul", y, by_expert(n, APPLY("Unsqueeze", scale, INTS(1)), experts));
    if (!bias)
        return y;
    lnx_term *shape = APPLY_ALONG("Concat", 0, INTS(-1), lnx_term_sizes(n, y, 2, 3));
    return APPLY("Add", y,
                 by_expert(n, lnx_term_with_shape(n, LNX_THE_BIAS, bias, shape), experts));
}

/* ---- Activations ---- */

enum { RELU, GELU, SILU, IDENTITY, SQUARED_RELU, SWIGLU, GEGLU };

static lnx_term *swiglu(lnx_node_context *n, lnx_term *gate, lnx_term *linear)
{
    const float limit = lnx_attr(n, "swiglu_limit") ? lnx_attr_float(n, "swiglu_limit") : INFINITY;
    const float beta = lnx_attr_float(n, "activation_beta");
    const bool is_limited = limit != INFINITY,
               limits_last = lnx_attr_flag(n, "swiglu_limit_after_activation");
    if (is_limited && !limits_last)
        gate = lnx_apply_scalar(n, "Min", gate, limit);
    gate = APPLY(
        "Mul", gate,
        APPLY("Sigmoid", lnx_apply_scalar(n, "Mul", gate, lnx_attr_float(n, "activation_alpha"))));
    if (is_limited && limits_last)
        gate = lnx_apply_scalar(n, "Min", gate, limit);
    if (is_limited)
        linear = APPLY("Clip", linear, FLOAT(-limit), FLOAT(limit));
    return APPLY("Mul", gate, beta != 0 ? lnx_apply_scalar(n, "Add", linear, beta) : linear);
}

static lnx_term *activate(lnx_node_context *n, int kind, lnx_term *x)
{
    if (kind == GELU || kind == GEGLU)
        return LNX_APPLY(n, "Gelu", LNX_WITH(LNX_TEXT("approximate", "tanh")), x);
    if (kind == SILU || kind == IDENTITY)
        return kind == SILU ? lnx_apply_silu(n, x) : x;
    x = APPLY("Relu", x);
    return kind == SQUARED_RELU ? APPLY("Mul", x, x) : x;
}

/* Returns the activated first layer, times its linear part if it has one. */
static lnx_term *hidden_layer(lnx_node_context *n, lnx_term *x, lnx_term *experts)
{
    enum { SEPARATE, INTERLEAVED, HALVES };
    const int kind =
        lnx_attr_choice(n, "activation_type", "relu gelu silu identity relu2 swiglu geglu");
    const int64_t fusion = kind >= SWIGLU ? lnx_attr_int(n, "swiglu_fusion") : SEPARATE;
    const bool has_second = layer_input(n, SECOND_UP, 0);
    if (kind >= SWIGLU &&
        (fusion < SEPARATE || fusion > HALVES || has_second != (fusion == SEPARATE)))
        lnx_invalid(n->b,
                    "a gated activation needs swiglu_fusion 1 or 2, or else 0 and a third layer");
    lnx_term *y = apply_layer(n, UP, x, experts);
    lnx_term *parts[] = {y, has_second ? apply_layer(n, SECOND_UP, x, experts) : NULL};
    for (int i = 0; fusion == INTERLEAVED && i < 2; i++)
        parts[i] = APPLY("Slice", y, INTS(i), INTS(INT64_MAX), INTS(2), INTS(2));
    if (fusion == HALVES)
        lnx_apply_split(n, y, 2, NULL, parts, 2);
    if (kind == SWIGLU && parts[1])
        return swiglu(n, parts[0], parts[1]);
    y = activate(n, kind, parts[0]);
    return parts[1] ? APPLY("Mul", y, parts[1]) : y;
}

static void expand_mixture(lnx_node_context *n)
{
    lnx_refuse_attribute(n, "use_sparse_mixer");
    for (size_t i = FIRST_INPUT_SCALE; n->rule->variant == QUANTIZED && i < QMOE_INPUTS; i++)
        lnx_refuse_input(n, i, "with the scales of activations");
    lnx_warn(n, "the export computes every expert for every token");
    lnx_term *x = APPLY_ALONG("Flatten", -1, lnx_apply_widening(n, n->arguments[X]));
    const routes r = route(n, x);
    lnx_term *y = hidden_layer(n, x, r.experts);
    if (lnx_is_export(n)) {
        y = lnx_move_axis(n, apply_layer(n, DOWN, y, r.experts), 0, 1);
        y = LNX_APPLY(n, "GatherND", LNX_WITH(LNX_INT("batch_dims", 1)), y,
                      APPLY("Unsqueeze", r.experts, INTS(2)));
    } else {
        y = apply_layer(n, DOWN, APPLY_ALONG("Flatten", 2, y),
                        APPLY_ALONG("Flatten", 2, r.experts));
        y = RESHAPE(y, APPLY("Shape", r.experts), lnx_term_sizes(n, x, 1, 2));
    }
    y = APPLY("MatMul", APPLY("Unsqueeze", r.weights, INTS(1)), y);
    n->results[0] = lnx_apply_precision(n, RESHAPE(y, APPLY("Shape", n->arguments[X])),
                                        lnx_term_dtype(n->arguments[X]));
}

/* ---- MoEGroupRouter ---- */

/* Whether each element is among the count greatest of its row. */
static lnx_term *is_among_top(lnx_node_context *n, lnx_term *x, int64_t count)
{
    lnx_term *indices = top(n, x, INTS(count), NULL);
    lnx_term *marks =
        APPLY_ALONG("ScatterElements", 1, APPLY("Expand", FLOAT(0), APPLY("Shape", x)), indices,
                    APPLY("Expand", FLOAT(1), APPLY("Shape", indices)));
    return lnx_apply_cast(n, marks, LNX_BOOL);
}

/* Whether each expert is in one of the groups whose best scores have the greatest sums. */
static lnx_term *is_in_top_groups(lnx_node_context *n, lnx_term *scores)
{
    lnx_term *groups = INTS(lnx_attr_count(n, "n_group")), *best;
    lnx_term *size = APPLY("Div", lnx_term_sizes(n, scores, 1, 2), groups);
    lnx_term *grouped = RESHAPE(scores, lnx_term_sizes(n, scores, 0, 1), groups, size);
    top(n, grouped, APPLY("Min", size, INTS(lnx_attr_count(n, "group_topk"))), &best);
    lnx_term *sums = LNX_APPLY(n, "ReduceSum", LNX_WITH(LNX_INT("keepdims", 0)), best, INTS(2));
    lnx_term *chosen =
        APPLY("Unsqueeze", is_among_top(n, sums, lnx_attr_count(n, "topk_group")), INTS(2));
    return APPLY_ALONG("Flatten", 1, APPLY("Expand", chosen, APPLY("Shape", grouped)));
}

static void expand_group_router(lnx_node_context *n)
{
    enum { LOGITS, BIAS, PROJECTION };
    lnx_term **in = n->arguments,
             *logits = APPLY_ALONG("Flatten", -1, lnx_apply_widening(n, in[LOGITS]));
    if (in[PROJECTION])
        logits = APPLY("MatMul", logits, APPLY("Transpose", lnx_apply_widening(n, in[PROJECTION])));
    lnx_term *weights = n->results[2] = APPLY("Sigmoid", logits);
    lnx_term *scores = n->results[1] = APPLY("Add", weights, in[BIAS]);
    if (!lnx_wants(n, 0))
        return;
    lnx_term *is_eligible = is_in_top_groups(n, scores);
    scores = APPLY("Where", is_eligible, scores, FLOAT(-INFINITY));
    lnx_term *is_chosen =
        APPLY("And", is_eligible, is_among_top(n, scores, lnx_attr_count(n, "top_k")));
    lnx_term *y =
        APPLY("Where", is_chosen, APPLY("Log", lnx_apply_scalar(n, "Max", weights, 1e-20)),
              FLOAT(lnx_attr_float(n, "router_sentinel")));
    n->results[0] = lnx_apply_precision(n, y, lnx_term_dtype(in[LOGITS]));
}

#define MIXTURE_ATTRIBUTES                                                   \
    "activation_alpha:f=1 activation_beta:f=0 activation_type:s=relu k:i=1 " \
    "normalize_routing_weights:i=0 swiglu_fusion:i=0 swiglu_limit:f "        \
    "swiglu_limit_after_activation:i=0 use_sparse_mixer:i=0"

const lnx_rule lnx_expert_rules[] = {
    LNX_RULE("MoE", 1, 1, {5, 8}, {1, 1}, MIXTURE_ATTRIBUTES, .expand = expand_mixture,
             .omissible = LNX_INPUT_BIT(3)),
    LNX_RULE("MoEGroupRouter", 1, 1, {2, 3}, {1, 3},
             "group_topk:i=2 n_group:i=1 router_sentinel:f=-10000 top_k:i! topk_group:i=1",
             .expand = expand_group_router),
    LNX_RULE(
        "QMoE", 1, 1, {6, QMOE_INPUTS}, {1, 1},
        MIXTURE_ATTRIBUTES
        " accuracy_level:i=0 block_size:i expert_weight_bits:i=4 fc1_expert_weight_bits:i "
        "fc2_expert_weight_bits:i fc3_expert_weight_bits:i quant_type:s=int weights_prepacked:i=-1",
        .variant = QUANTIZED, .expand = expand_mixture,
        .omissible = LNX_INPUT_BIT(3) | LNX_INPUT_BIT(4)),
    {0},
};
