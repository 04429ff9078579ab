/* LinearAttention, and GatedDeltaNet, which adds gates and ragged batches to it. */
#include "ops/nn/linear_attention.h"

#include "rules/microsoft/heads.h"
#include "rules/microsoft/ragged.h"

enum { Q, K, V, STATE, DECAY, BETA }; /* As in the core operator. */
enum { GATED = 1, DELTA = 2 };

static const char *const rule_names[] = {"linear", "gated", "delta", "gated_delta"};

static int read_rule(lnx_node_context *n)
{
    return lnx_attr_choice(n, "update_rule", "linear gated delta gated_delta");
}

/* Turns [B, S, H, D] into [B, S, heads * D], by repeating each head. */
static lnx_term *join_repeated(lnx_node_context *n, lnx_term *x, int64_t heads)
{
    const int64_t own = lnx_dim(lnx_term_type(x), 2);
    lnx_term *y =
        own == heads
            ? x
            : APPLY("Expand", APPLY("Unsqueeze", x, INTS(3)),
                    APPLY_ALONG("Concat", 0, APPLY("Div", INTS(heads), lnx_term_sizes(n, x, 2, 3)),
                                INTS(1)));
    return RESHAPE(y, lnx_term_sizes(n, x, 0, 2),
                   APPLY("Mul", lnx_term_sizes(n, x, 3, 4), INTS(heads)));
}

/* Up to opset 28, the standard operator has as many heads of keys as of values, and no fewer of
 * queries. */
static void attend_in_standard(lnx_node_context *n, lnx_term *const *in, bool is_transposed,
                               lnx_term **results)
{
    const int64_t q_heads = lnx_dim(lnx_term_type(in[Q]), 2),
                  v_heads = lnx_dim(lnx_term_type(in[V]), 2);
    const int64_t heads = q_heads > v_heads ? q_heads : v_heads;
    if (q_heads < 1 || v_heads < 1)
        lnx_unsupported(n->b, "an export needs the numbers of heads to be fixed");
    lnx_term *joined[LNX_LINEAR_OPERANDS];
    for (int i = Q; i <= BETA; i++)
        joined[i] = !in[i] || i == STATE || i == BETA
                        ? in[i]
                        : join_repeated(n, in[i], i == Q ? heads : v_heads);
    if (is_transposed && in[STATE])
        joined[STATE] = lnx_move_axis(n, in[STATE], 2, 3);
    n->applied_opset = 27;
    lnx_apply_all(n, "LinearAttention",
                  LNX_WITH(LNX_INT("q_num_heads", heads), LNX_INT("kv_num_heads", v_heads),
                           LNX_FLOAT("scale", 1),
                           LNX_TEXT("update_rule", rule_names[read_rule(n)])),
                  joined, LNX_COUNT_OF(joined), results, 2);
    n->applied_opset = LNX_EXPANSION_OPSET;
    results[0] = RESHAPE(results[0], lnx_term_sizes(n, in[Q], 0, 2), INTS(heads),
                         lnx_term_sizes(n, in[V], 3, 4));
    results[1] = is_transposed ? lnx_move_axis(n, results[1], 2, 3) : results[1];
}

static void attend_in_core(lnx_node_context *n, lnx_term *const *in, bool is_transposed,
                           lnx_term **results)
{
    lnx_value *operands[LNX_LINEAR_OPERANDS], *values[2];
    for (int i = Q; i <= BETA; i++)
        operands[i] = !in[i]       ? NULL
                      : i == DECAY ? lnx_unary(n->b, LNX_EXP, in[i]->value)
                                   : in[i]->value;
    lnx_emit_all(n->b, &lnx_op_linear_attention,
                 &(lnx_attrs){.linear_attention.transposed_state = is_transposed}, operands,
                 LNX_COUNT_OF(operands), values, 2);
    for (size_t i = 0; i < 2; i++)
        results[i] = lnx_term_of(n, values[i]);
}

/* Sets the scaled result and the state. The operands are the core's, but the decay is a logarithm.
 */
static void attend(lnx_node_context *n, lnx_term *const *in, bool is_transposed, lnx_term **results)
{
    const int rule = read_rule(n);
    if (!(rule & GATED) != !in[DECAY] || !(rule & DELTA) != !in[BETA])
        lnx_invalid(n->b,
                    "decay must be given for just the gated rules, and beta for the delta rules");
    (lnx_is_export(n) ? attend_in_standard : attend_in_core)(n, in, is_transposed, results);
    lnx_term *scale =
        lnx_attr_float(n, "scale") != 0
            ? FLOAT(lnx_attr_float(n, "scale"))
            : APPLY("Reciprocal",
                    APPLY("Sqrt", lnx_apply_cast(n, lnx_term_size(n, in[Q], 3), LNX_FLOAT32)));
    results[0] = APPLY("Mul", results[0], scale);
}

/* ---- LinearAttention ---- */

/* As in onnxruntime, the keys may have fewer heads than kv_num_heads, and an input that the rule
 * has no use for is ignored. */
static void expand_linear_attention(lnx_node_context *n)
{
    lnx_refuse_attribute(n, "state_window");
    lnx_term *in[LNX_LINEAR_OPERANDS], *results[2], **given = n->arguments;
    for (int i = Q; i <= BETA; i++)
        in[i] = lnx_apply_widening(n, given[i]);
    lnx_term *v_heads = INTS(lnx_attr_count(n, "kv_num_heads"));
    in[Q] = in_groups(n, in[Q], INTS(lnx_attr_count(n, "q_num_heads")), NULL);
    in[K] = in_groups(n, in[K],
                      APPLY("Div", lnx_term_sizes(n, in[K], -1, INT64_MAX),
                            lnx_term_sizes(n, in[Q], -1, INT64_MAX)),
                      NULL);
    in[V] = in_groups(n, in[V], v_heads, NULL);
    in[DECAY] = in[DECAY] && read_rule(n) & GATED ? in_groups(n, in[DECAY], v_heads, NULL) : NULL;
    in[BETA] = read_rule(n) & DELTA ? in[BETA] : NULL;
    attend(n, in, false, results);
    lnx_term *width =
        APPLY("Mul", lnx_term_sizes(n, results[0], 2, 3), lnx_term_sizes(n, results[0], 3, 4));
    n->results[0] = lnx_apply_precision(
        n, RESHAPE(results[0], lnx_term_sizes(n, given[Q], 0, 2), width), lnx_term_dtype(given[Q]));
    n->results[1] =
        lnx_apply_precision(n, results[1], lnx_term_dtype(given[given[STATE] ? STATE : Q]));
}

/* ---- GatedDeltaNet ---- */

enum { BOUNDS = 3, GIVEN_DECAY, GIVEN_BETA, GIVEN_STATE, A_LOG, DT_BIAS, CAPTURE_COUNT };

/* The state tells the sizes of the heads that lie side by side in the first input. */
static void unpack_heads(lnx_node_context *n, lnx_term **in)
{
    if (!in[STATE] || in[K] || in[V]) {
        lnx_invalid(n->b, "it needs key and value, or else neither and an initial_state");
        return;
    }
    lnx_term *v_heads = lnx_term_sizes(n, in[STATE], 1, 2),
             *values = APPLY("Mul", v_heads, lnx_term_sizes(n, in[STATE], 2, 3));
    lnx_term *keys =
        APPLY("Div", APPLY("Sub", lnx_term_sizes(n, in[Q], -1, INT64_MAX), values), INTS(2));
    lnx_apply_split(n, in[Q], -1, APPLY_ALONG("Concat", 0, keys, keys, values), in, 3);
    lnx_term *heads = APPLY("Div", keys, lnx_term_sizes(n, in[STATE], 3, 4));
    for (int i = Q; i <= V; i++)
        in[i] = in_groups(n, in[i], i == V ? v_heads : heads, NULL);
}

/* decay is [..., Hv, D or 1]. */
static lnx_term *activate_decay(lnx_node_context *n, lnx_term *decay)
{
    enum { NONE, SOFTPLUS, QWEN };
    lnx_term **in = n->arguments;
    const int kind = lnx_attr_choice(n, "gate_activation", "none softplus qwen sigmoid kda");
    if (kind == NONE)
        return decay;
    if (!in[A_LOG] || !in[DT_BIAS]) {
        lnx_invalid(n->b, "gate_activation needs a_log and dt_bias");
        return decay;
    }
    lnx_term *heads = lnx_term_sizes(n, decay, -2, -1),
             *rate = APPLY("Exp", RESHAPE(in[A_LOG], heads, INTS(1)));
    decay = APPLY("Add", decay, RESHAPE(in[DT_BIAS], heads, INTS(-1)));
    if (kind <= QWEN)
        return APPLY("Mul", APPLY("Softplus", decay), APPLY("Neg", rate));
    return lnx_apply_scalar(n, "Mul", APPLY("Sigmoid", APPLY("Mul", decay, rate)),
                            lnx_attr_float(n, "gate_lower_bound"));
}

static lnx_term *to_unit_length(lnx_node_context *n, lnx_term *x)
{
    lnx_term *squares = APPLY("ReduceSum", APPLY("Mul", x, x), INTS(-1));
    return APPLY("Div", x, APPLY("Sqrt", lnx_apply_scalar(n, "Add", squares, 1e-12)));
}

/* Pads the sequences to one length with tokens of zeros, which leave a state as it is. */
static void attend_ragged(lnx_node_context *n, lnx_term **in, lnx_term **results)
{
    const lnx_ragged batch = lnx_read_ragged(n, n->arguments[BOUNDS], in[Q]);
    lnx_term *total = lnx_term_size(n, in[Q], 0);
    lnx_term *longest =
        APPLY("Squeeze", APPLY("ReduceMax", APPLY("Sub", batch.ends, batch.starts)));
    lnx_term *tokens =
        APPLY("Add", APPLY("Unsqueeze", batch.starts, INTS(1)), lnx_term_iota(n, longest));
    tokens = APPLY("Where", APPLY("Less", tokens, APPLY("Unsqueeze", batch.ends, INTS(1))), tokens,
                   total);
    for (int i = Q; i <= BETA; i++) {
        if (!in[i] || i == STATE)
            continue;
        lnx_term *padded =
            APPLY("Pad", in[i], i == BETA ? INTS(0, 0, 1, 0) : INTS(0, 0, 0, 1, 0, 0));
        in[i] = APPLY("Gather", padded, tokens);
    }
    attend(n, in, true, results);
    tokens = lnx_term_iota(n, total);
    lnx_term *sequences = lnx_find_sequences(n, tokens, batch.ends);
    lnx_term *places = APPLY("Sub", tokens, APPLY("Gather", batch.starts, sequences));
    places = APPLY("Add", places, APPLY("Mul", sequences, longest));
    lnx_term *rows = APPLY("Mul", APPLY("Shape", batch.ends), longest);
    results[0] =
        APPLY("Gather", RESHAPE(results[0], rows, lnx_term_sizes(n, results[0], 2, 4)), places);
}

/* The state tells how many sequences of equal length the tokens are. */
static void attend_uniform(lnx_node_context *n, lnx_term **in, lnx_term **results)
{
    if (!in[STATE]) {
        lnx_invalid(n->b, "it needs cu_seqlens or an initial_state");
        return;
    }
    lnx_term *batch = lnx_term_sizes(n, in[STATE], 0, 1), *total = lnx_term_sizes(n, in[Q], 0, 1);
    for (int i = Q; i <= BETA; i++)
        if (in[i] && i != STATE)
            in[i] = RESHAPE(in[i], batch, APPLY("Div", total, batch),
                            lnx_term_sizes(n, in[i], 1, INT64_MAX));
    attend(n, in, true, results);
    results[0] = RESHAPE(results[0], total, lnx_term_sizes(n, results[0], 2, 4));
}

static void expand_gated_delta_net(lnx_node_context *n)
{
    lnx_refuse_attribute(n, "state_update_capacity");
    lnx_refuse_input(n, CAPTURE_COUNT, "capture_count");
    static const int places[] = {Q, K, V, GIVEN_STATE, GIVEN_DECAY, GIVEN_BETA};
    lnx_term *in[LNX_LINEAR_OPERANDS], *results[2];
    for (int i = Q; i <= BETA; i++)
        in[i] = lnx_apply_widening(n, n->arguments[places[i]]);
    if (!in[K] || !in[V])
        unpack_heads(n, in);
    const int rank = lnx_rank(n->b, in[Q]->value);
    if (n->b->status)
        return;
    if (in[DECAY] && lnx_rank(n->b, in[DECAY]->value) < rank)
        in[DECAY] = APPLY("Unsqueeze", in[DECAY], INTS(-1));
    in[DECAY] = in[DECAY] ? activate_decay(n, in[DECAY]) : NULL;
    if (lnx_attr_choice(n, "beta_activation", "none sigmoid") && in[BETA])
        in[BETA] = APPLY("Sigmoid", in[BETA]);
    for (int i = Q; i <= K && lnx_attr_flag(n, "qk_l2_norm"); i++)
        in[i] = to_unit_length(n, in[i]);
    if (rank != 3 && (rank != 4 || n->arguments[BOUNDS]))
        lnx_invalid(n->b, "the queries are %s, but need rank 3, or 4 without cu_seqlens",
                    LNX_TYPE(lnx_term_type(in[Q])));
    else if (rank == 4)
        attend(n, in, true, results);
    else
        (n->arguments[BOUNDS] ? attend_ragged : attend_uniform)(n, in, results);
    if (n->b->status)
        return;
    n->results[0] = lnx_apply_precision(n, results[0], lnx_term_dtype(n->arguments[Q]));
    n->results[1] = results[1];
    if (lnx_wants(n, 2)) /* Nothing is captured. */
        n->results[2] =
            APPLY("ConstantOfShape",
                  APPLY_ALONG("Concat", 0, lnx_term_sizes(n, results[1], 0, 1), INTS(0)));
}

#define RULE_ATTRIBUTES "chunk_size:i=64 scale:f=0 update_rule:s=gated_delta "

const lnx_rule lnx_linear_attention_rules[] = {
    LNX_RULE("GatedDeltaNet", 1, 1, {1, 11}, {1, 3},
             RULE_ATTRIBUTES "beta_activation:s=none gate_activation:s=none gate_lower_bound:f=-5 "
                             "qk_l2_norm:i=0 state_update_capacity:i=0",
             .expand = expand_gated_delta_net),
    LNX_RULE("LinearAttention", 1, 1, {3, 6}, {2, 2},
             RULE_ATTRIBUTES "kv_num_heads:i! q_num_heads:i! state_window:i=0",
             .expand = expand_linear_attention),
    {0},
};
