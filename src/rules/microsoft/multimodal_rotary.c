/* MRotaryEmbedding, in which each pair of a head turns by one of a token's three positions. */
#include "rules/expansion.h"

enum { X, POSITIONS, COS, SIN };
enum { STREAMS = 3 };
enum { MAX_PAIRS = 1 << 16 }; /* A round figure, far above any head's size. */

/* Lists the position that each pair takes: in sections, or else in turn while the sections last. */
static lnx_term *streams_of_pairs(lnx_node_context *n)
{
    int32_t sections[STREAMS];
    lnx_attr_sizes(n, "mrope_section", STREAMS, 0, 0, sections);
    const bool takes_turns = lnx_attr_flag(n, "mrope_layout");
    const int64_t pairs = n->b->status ? 0 : (int64_t)sections[0] + sections[1] + sections[2];
    if (pairs < 1 || pairs > MAX_PAIRS)
        lnx_invalid(n->b, "mrope_section adds up to %" PRId64 " pairs", pairs);
    int64_t *streams = lnx_rule_alloc(n, (size_t)pairs, sizeof *streams);
    for (int64_t i = 0; streams && i < pairs; i++)
        streams[i] = !takes_turns ? (i >= sections[0]) + (i >= sections[0] + sections[1])
                     : i / STREAMS < sections[i % STREAMS] ? i % STREAMS
                                                           : 0;
    return lnx_term_ints(n, streams, streams ? (size_t)pairs : 0);
}

static void expand_multimodal_rotary(lnx_node_context *n)
{
    lnx_term **in = n->arguments, *angles[2];
    lnx_term *positions =
        lnx_term_with_shape(n, LNX_AN_INPUT, in[POSITIONS], INTS(STREAMS, -1, -1));
    positions = lnx_move_axis(n, lnx_term_in_range(n, LNX_AN_INDEX, positions, 0, NULL), 0, 2);
    positions = APPLY_ALONG("Gather", 2, positions, streams_of_pairs(n));
    lnx_term *rows = APPLY_ALONG("Flatten", 2, positions);
    const float scale = lnx_attr_float(n, "scale");
    for (int i = 0; i < 2; i++) {
        angles[i] = lnx_apply_widening(n, APPLY("GatherElements", in[COS + i], rows));
        angles[i] = RESHAPE(angles[i], APPLY("Shape", positions));
        angles[i] = scale == 1 ? angles[i] : lnx_apply_scalar(n, "Mul", angles[i], scale);
    }
    const bool is_joined = lnx_rank(n->b, n->in[X]) == 3;
    lnx_onnx_attribute attributes[] = {
        LNX_INT("interleaved", lnx_attr_flag(n, "interleaved")),
        LNX_INT("rotary_embedding_dim", lnx_attr_int(n, "rotary_embedding_dim")),
        LNX_INT(is_joined ? "num_heads" : NULL, is_joined ? lnx_attr_count(n, "num_heads") : 0),
        {0}};
    lnx_term *y = LNX_APPLY(n, "RotaryEmbedding", attributes, lnx_apply_widening(n, in[X]),
                            angles[0], angles[1]);
    n->results[0] = lnx_apply_precision(n, y, lnx_term_dtype(in[X]));
}

/* Every token has its own positions, so is_packed_batching changes nothing. */
const lnx_rule lnx_multimodal_rotary_rules[] = {
    LNX_RULE(
        "MRotaryEmbedding", 1, 1, {4, 4}, {1, 1},
        "interleaved:i=0 is_packed_batching:i=0 mrope_layout:i=0 mrope_section:I! num_heads:i=0 "
        "rotary_embedding_dim:i=0 scale:f=1",
        .expand = expand_multimodal_rotary),
    {0},
};
