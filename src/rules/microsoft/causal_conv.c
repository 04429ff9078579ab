/* Depthwise convolutions along time, whose state is the last inputs of the run before. */
#include "rules/microsoft/ragged.h"

/* The inputs that a state holds for each channel, as a vector of one element. */
static lnx_term *state_length(lnx_node_context *n, lnx_term *w)
{
    return APPLY("Mul", APPLY("Sub", lnx_term_sizes(n, w, 2, 3), INTS(1)),
                 INTS(lnx_attr_count(n, "dilation")));
}

/* The standard operator has a dilation only from opset 29 on, which few runtimes take. */
static void export_convolution(lnx_node_context *n, lnx_term *const *in, lnx_term **results)
{
    enum { X, W, BIAS, PAST };
    const int64_t channels = lnx_dim(lnx_term_type(in[W]), 0);
    if (channels < 1)
        lnx_unsupported(n->b, "the number of channels must be known before the model runs");
    lnx_term *joined =
        in[PAST]
            ? APPLY_ALONG("Concat", 2, in[PAST], in[X])
            : APPLY("Pad", in[X],
                    APPLY_ALONG("Concat", 0, INTS(0, 0), state_length(n, in[W]), INTS(0, 0, 0)));
    results[1] = APPLY("Slice", joined, lnx_term_sizes(n, in[X], 2, 3), INTS(INT64_MAX), INTS(2));
    lnx_term *wide[] = {lnx_apply_widening(n, joined), lnx_apply_widening(n, in[W]),
                        lnx_apply_widening(n, in[BIAS])};
    lnx_term *y = lnx_apply(
        n, "Conv",
        LNX_WITH(LNX_INT("group", channels),
                 LNX_INT_LIST("dilations", (int64_t[]){lnx_attr_count(n, "dilation")}, 1)),
        wide, LNX_COUNT_OF(wide));
    y = lnx_attr_choice(n, "activation", "none silu swish") ? lnx_apply_silu(n, y) : y;
    results[0] = lnx_apply_precision(n, y, lnx_term_dtype(in[X]));
}

/* Sets the two results of the standard CausalConvWithState, for its four inputs. */
static void convolve(lnx_node_context *n, lnx_term *const *in, lnx_term **results)
{
    lnx_refuse_attribute(n, "state_update_capacity");
    if (lnx_is_export(n)) {
        export_convolution(n, in, results);
        return;
    }
    const char *activation = lnx_attr_choice(n, "activation", "none silu swish") ? "silu" : "none";
    n->applied_opset = 29;
    lnx_apply_all(n, "CausalConvWithState",
                  LNX_WITH(LNX_INT("dilation", lnx_attr_count(n, "dilation")),
                           LNX_TEXT("activation", activation)),
                  in, 4, results, 2);
    n->applied_opset = LNX_EXPANSION_OPSET;
}

/* Nothing is captured, so a third result is empty. It has the state's batch. */
static void set_state_update(lnx_node_context *n, lnx_term *state)
{
    if (lnx_wants(n, 2))
        n->results[2] = lnx_move_axis(n, lnx_apply_slice(n, state, 2, 0, 0), 1, 2);
}

/* Turns [B, S, channels...] into [B, C, S]. */
static lnx_term *channels_first(lnx_node_context *n, lnx_term *x, lnx_term *w)
{
    return lnx_move_axis(n, RESHAPE(x, lnx_term_sizes(n, x, 0, 2), lnx_term_sizes(n, w, 0, 1)), 2,
                         1);
}

static void expand_causal_conv(lnx_node_context *n)
{
    enum { X, W, BIAS, PAST };
    lnx_term **given = n->arguments, *in[] = { given[X], given[W], given[BIAS], given[PAST] };
    const char *const others[] = {"input_channel_offset", "input_channels", "state_length",
                                  "state_window"};
    for (size_t i = 0; i < LNX_COUNT_OF(others); i++)
        lnx_refuse_attribute(n, others[i]);
    if (lnx_attr_int(n, "ndim") != 1 || lnx_attr_int(n, "state_channels_last") != -1)
        lnx_unsupported(n->b, "ndim and state_channels_last are supported only at their defaults");
    const bool is_last = lnx_attr_flag(n, "channels_last");
    if (is_last) {
        in[X] = channels_first(n, in[X], in[W]);
        in[PAST] = in[PAST] ? channels_first(n, in[PAST], in[W]) : NULL;
    }
    convolve(n, in, n->results);
    set_state_update(n, n->results[1]);
    for (size_t i = 0; is_last && i < 2; i++) {
        lnx_term *y = lnx_move_axis(n, n->results[i], 1, 2);
        n->results[i] =
            RESHAPE(y, lnx_term_sizes(n, y, 0, 2), lnx_term_sizes(n, given[X], 2, INT64_MAX));
    }
}

/* Each sequence gets its state in front, and all are then convolved as one. */
static void expand_varlen_causal_conv(lnx_node_context *n)
{
    enum { X, W, BOUNDS, BIAS, PAST, CAPTURE_COUNT, KERNEL_DELTA, PREVIOUS_MASK };
    lnx_term **in = n->arguments, *results[2];
    lnx_refuse_input(n, CAPTURE_COUNT, "capture_count");
    lnx_refuse_input(n, KERNEL_DELTA, "kernel_delta");
    lnx_refuse_input(n, PREVIOUS_MASK, "previous_mask");
    const lnx_ragged batch = lnx_read_ragged(n, in[BOUNDS], in[X]);
    lnx_term *kept = state_length(n, in[W]), *count = APPLY("Shape", batch.ends);
    lnx_term *past = lnx_term_with_shape(n, LNX_AN_INPUT, in[PAST],
                                         APPLY_ALONG("Concat", 0, count, INTS(-1), kept));
    lnx_term *rows =
        APPLY_ALONG("Concat", 0, in[X], APPLY_ALONG("Flatten", 2, lnx_move_axis(n, past, 1, 2)));

    /* A sequence's tokens move on by the states up to its own. */
    lnx_term *shifts = APPLY(
        "Mul", lnx_apply_scalar(n, "Add", lnx_term_iota(n, APPLY("Squeeze", count)), 1), kept);
    lnx_term *places = lnx_term_iota(n, lnx_term_size(n, rows, 0)),
             *ends = APPLY("Add", batch.ends, shifts);
    lnx_term *sequences = lnx_find_sequences(n, places, ends), *total = lnx_term_size(n, in[X], 0);
    lnx_term *tokens = APPLY("Sub", places, APPLY("Gather", shifts, sequences));
    lnx_term *starts = APPLY("Gather", batch.starts, sequences);
    lnx_term *in_state = APPLY("Add", APPLY("Sub", places, starts), total);
    rows = APPLY("Gather", rows, APPLY("Where", APPLY("Less", tokens, starts), in_state, tokens));
    convolve(n,
             (lnx_term *[]){lnx_move_axis(n, APPLY("Unsqueeze", rows, INTS(0)), 2, 1), in[W],
                            in[BIAS], NULL},
             results);

    tokens = lnx_term_iota(n, total);
    places =
        APPLY("Add", tokens, APPLY("Gather", shifts, lnx_find_sequences(n, tokens, batch.ends)));
    n->results[0] =
        APPLY("Gather", APPLY("Squeeze", lnx_move_axis(n, results[0], 1, 2), INTS(0)), places);
    places = APPLY("Unsqueeze", APPLY("Sub", ends, kept), INTS(1));
    places = APPLY("Add", places, lnx_term_iota(n, APPLY("Squeeze", kept)));
    n->results[1] = lnx_move_axis(n, APPLY("Gather", rows, places), 2, 1);
    set_state_update(n, n->results[1]);
}

#define CONV_ATTRIBUTES "activation:s=none dilation:i=1 state_update_capacity:i=0 "

const lnx_rule lnx_causal_conv_rules[] = {
    LNX_RULE("CausalConvWithState", 1, 1, {2, 4}, {2, 3},
             CONV_ATTRIBUTES
             "channels_last:i=0 input_channel_offset:i=0 input_channels:i=0 ndim:i=1 "
             "state_channels_last:i=-1 state_length:i=0 state_window:i=0",
             .expand = expand_causal_conv),
    LNX_RULE("VarlenCausalConvWithState", 1, 1, {5, 8}, {2, 3},
             CONV_ATTRIBUTES "delta_offset:i=0 group_size:i=1", .expand = expand_varlen_causal_conv,
             .omissible = LNX_INPUT_BIT(3)),
    {0},
};
