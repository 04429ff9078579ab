/* The gates and norms that language models have around linear attention, experts and parallel
 * residual streams. Each is computed in float32. */
#include "rules/microsoft/heads.h"

static lnx_term *wide(lnx_node_context *n, size_t input)
{
    return lnx_apply_widening(n, n->arguments[input]);
}

/* Rounds to the type of the first input. */
static lnx_term *narrow(lnx_node_context *n, lnx_term *y)
{
    return lnx_apply_precision(n, y, lnx_term_dtype(n->arguments[0]));
}

static lnx_term *shaped_like(lnx_node_context *n, lnx_term *y, lnx_term *x)
{
    return RESHAPE(y, APPLY("Shape", x));
}

/* Normalizes the last axis. scale, which may be NULL, broadcasts to x. */
static lnx_term *rms_norm(lnx_node_context *n, lnx_term *x, lnx_term *scale)
{
    const bool is_vector = scale && lnx_term_type(scale)->rank == 1;
    lnx_term *y = LNX_APPLY(
        n, "RMSNormalization", LNX_WITH(LNX_FLOAT("epsilon", lnx_attr_float(n, "epsilon"))), x,
        is_vector ? scale : APPLY("Expand", FLOAT(1), lnx_term_sizes(n, x, -1, INT64_MAX)));
    return scale && !is_vector ? APPLY("Mul", y, scale) : y;
}

static void expand_gated_rms_norm(lnx_node_context *n)
{
    lnx_term *x = wide(n, 0), *scale = wide(n, 1);
    lnx_term *gate = lnx_term_with_shape(n, LNX_AN_INPUT, wide(n, 2), APPLY("Shape", x));
    lnx_term *y =
        shaped_like(n, rms_norm(n, in_groups(n, x, NULL, APPLY("Shape", scale)), scale), x);
    gate = lnx_attr_choice(n, "activation", "sigmoid silu swish") ? lnx_apply_silu(n, gate)
                                                                  : APPLY("Sigmoid", gate);
    n->results[0] = narrow(n, APPLY("Mul", y, gate));
}

static void expand_gated_add(lnx_node_context *n)
{
    lnx_term **in = n->arguments;
    lnx_refuse_input(n, 3, "gate_weight");
    n->results[0] = APPLY("Add", in[0], APPLY("Mul", in[1], in[2]));
}

static void expand_linear_attention_gate(lnx_node_context *n)
{
    lnx_term **in = n->arguments;
    n->results[0] =
        narrow(n, APPLY("Mul", APPLY("Softplus", APPLY("Add", wide(n, 0), in[1])), in[2]));
    if (lnx_wants(n, 1) && !in[3])
        lnx_invalid(n->b, "the output beta needs the input b");
    else if (lnx_wants(n, 1))
        n->results[1] = narrow(n, APPLY("Sigmoid", wide(n, 3)));
}

static void expand_scaled_silu(lnx_node_context *n)
{
    lnx_term *scale = n->arguments[1] ? RESHAPE(wide(n, 1), lnx_term_ints(n, NULL, 0))
                                      : FLOAT(lnx_attr_float(n, "alpha"));
    lnx_term *z = lnx_apply_widening(n, narrow(n, APPLY("Mul", wide(n, 0), scale)));
    lnx_term *gate = lnx_apply_widening(n, narrow(n, APPLY("Sigmoid", z)));
    n->results[0] = narrow(n, APPLY("Mul", z, gate));
}

static void expand_engram_gate(lnx_node_context *n)
{
    enum { KEY, QUERY, VALUE, KEY_SCALE, QUERY_SCALE, CONV_SCALE };
    lnx_term *key = rms_norm(n, wide(n, KEY), wide(n, KEY_SCALE));
    lnx_term *query = rms_norm(n, wide(n, QUERY), wide(n, QUERY_SCALE));
    lnx_term *root = APPLY("Sqrt", lnx_apply_cast(n, lnx_term_size(n, key, -1), LNX_FLOAT32));
    lnx_term *dot = APPLY("Div", APPLY("ReduceSum", APPLY("Mul", key, query), INTS(-1)), root);
    lnx_term *size = APPLY("Sqrt", lnx_apply_scalar(n, "Max", APPLY("Abs", dot), 1e-6));
    lnx_term *gate = APPLY("Sigmoid", APPLY("Mul", APPLY("Sign", dot), size));
    lnx_term *y = APPLY("Mul", gate, APPLY("Unsqueeze", wide(n, VALUE), INTS(2)));
    n->results[0] = narrow(n, y);
    if (lnx_wants(n, 1) && !n->arguments[CONV_SCALE])
        lnx_invalid(n->b, "the output gated_value_normed needs conv_norm_scale");
    else if (lnx_wants(n, 1))
        n->results[1] = narrow(n, rms_norm(n, y, wide(n, CONV_SCALE)));
}

/* ---- Hyper-connections, which keep C residual streams of H features ---- */

/* Returns the first input as [..., C, H]. */
static lnx_term *streams_of(lnx_node_context *n)
{
    lnx_term *x = wide(n, 0);
    return lnx_attr_int(n, "num_branches")
               ? in_groups(n, x, INTS(lnx_attr_count(n, "num_branches")), NULL)
               : x;
}

/* Returns an input with a weight for each stream or each feature as [..., C, 1 or H]. */
static lnx_term *stream_weights(lnx_node_context *n, size_t input, lnx_term *streams)
{
    lnx_term *weights = wide(n, input);
    if (lnx_rank(n->b, weights->value) == lnx_rank(n->b, streams->value))
        return weights;
    return in_groups(n, weights, lnx_term_sizes(n, streams, -2, -1), NULL);
}

static void expand_branchwise_rms_norm(lnx_node_context *n)
{
    lnx_term *x = streams_of(n), *scale = wide(n, 1);
    if (scale)
        scale = RESHAPE(scale, INTS(-1), lnx_term_sizes(n, x, -1, INT64_MAX));
    n->results[0] = narrow(n, shaped_like(n, rms_norm(n, x, scale), n->arguments[0]));
}

static void expand_pre_mix(lnx_node_context *n)
{
    lnx_term *x = streams_of(n), *terms = APPLY("Mul", x, stream_weights(n, 1, x));
    lnx_term *y = LNX_APPLY(n, "ReduceSum", LNX_WITH(LNX_INT("keepdims", 0)), terms, INTS(-2));
    n->results[0] = narrow(n, lnx_apply_scalar(n, "Mul", y, lnx_attr_float(n, "reduction_scale")));
}

static void expand_post_mix(lnx_node_context *n)
{
    enum { STREAMS, BLOCK, WEIGHTS, MIX };
    lnx_term *x = streams_of(n), *block = APPLY("Unsqueeze", wide(n, BLOCK), INTS(-2));
    block = APPLY("Mul", block, stream_weights(n, WEIGHTS, x));
    if (n->arguments[MIX])
        x = APPLY("MatMul", lnx_move_axis(n, wide(n, MIX), -1, -2), x);
    n->results[0] = narrow(n, shaped_like(n, APPLY("Add", x, block), n->arguments[STREAMS]));
}

const lnx_rule lnx_gated_rules[] = {
    LNX_RULE("BranchwiseRMSNorm", 1, 1, {1, 2}, {1, 1}, "epsilon:f=1e-5 num_branches:i=0",
             .expand = expand_branchwise_rms_norm),
    LNX_RULE("EngramGate", 1, 1, {5, 6}, {1, 2}, "epsilon:f=1e-5", .expand = expand_engram_gate),
    LNX_RULE("GatedAdd", 1, 1, {3, 4}, {1, 1}, "", .expand = expand_gated_add),
    LNX_RULE("GatedRMSNorm", 1, 1, {3, 3}, {1, 1}, "activation:s=silu epsilon:f=1e-5",
             .expand = expand_gated_rms_norm),
    LNX_RULE("HyperConnectionPostMix", 1, 1, {3, 4}, {1, 1}, "num_branches:i=0",
             .expand = expand_post_mix),
    LNX_RULE("HyperConnectionPreMix", 1, 1, {2, 2}, {1, 1}, "num_branches:i=0 reduction_scale:f=1",
             .expand = expand_pre_mix),
    LNX_RULE("LinearAttentionGate", 1, 1, {3, 4}, {1, 2}, "",
             .expand = expand_linear_attention_gate),
    LNX_RULE("ScaledSiLU", 1, 1, {1, 2}, {1, 1}, "alpha:f=1", .expand = expand_scaled_silu),
    {0},
};
