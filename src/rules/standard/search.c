/* Operators that find elements by their values. */
#include "rules/lowering.h"

static void lower_topk(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis"),
                       .topk.smallest = n->opset >= 11 && !lnx_attr_flag(n, "largest")};
    lnx_value *inputs[] = {n->in[0], lnx_attr_or_input(n, "k", 1)};
    lnx_emit_all(b, &lnx_op_topk, &attrs, inputs, 2, n->out, 2);
}

static void lower_arg(lnx_builder *b, lnx_node_context *n)
{
    int32_t axis = lnx_attr_int32(n, "axis");
    lnx_attrs attrs = {.axis = axis, .topk.smallest = n->rule->variant == LNX_MIN};
    attrs.topk.last_of_equals = lnx_attr_flag(n, "select_last_index");
    n->out[0] = lnx_top_indices(b, n->in[0], LNX_INTS(b, 1), attrs);
    if (!lnx_attr_flag(n, "keepdims"))
        n->out[0] = lnx_squeeze(b, n->out[0], axis);
}

/* Before opset 13, Hardmax covers all axes from the given one on. */
static void lower_hardmax(lnx_builder *b, lnx_node_context *n)
{
    bool flattens = n->opset < 13;
    int32_t given = lnx_attr_int32(n, "axis"), axis = flattens ? 1 : given;
    lnx_value *x = flattens ? lnx_flatten(b, n->in[0], given) : n->in[0];
    lnx_value *best = lnx_top_indices(b, x, LNX_INTS(b, 1), (lnx_attrs){.axis = axis});
    lnx_value *zeros = lnx_broadcast_to(b, lnx_zero_like(b, x), lnx_shape(b, x));
    lnx_value *ones = lnx_broadcast_to(b, lnx_scalar_like(b, x, 1), lnx_shape(b, best));
    lnx_attrs along = {.kind = LNX_BY_ELEMENT, .axis = axis};
    lnx_value *y = LNX_EMIT(b, &lnx_op_scatter, &along, zeros, best, ones);
    n->out[0] = flattens ? lnx_reshape_to(b, y, lnx_shape(b, n->in[0])) : y;
}

/* Without an axis, the input counts as a vector. */
static lnx_value *sliced_input(lnx_builder *b, lnx_node_context *n)
{
    return lnx_attr(n, "axis") ? n->in[0] : lnx_ravel(b, n->in[0]);
}

static void lower_compress(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *kept = lnx_ravel(b, LNX_EMIT(b, &lnx_op_nonzero, NULL, lnx_ravel(b, n->in[1])));
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis")};
    n->out[0] = LNX_EMIT(b, &lnx_op_gather, &attrs, sliced_input(b, n), kept);
}

static void lower_unique(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis"),
                       .unique.sorted = lnx_attr_flag(n, "sorted")};
    lnx_value *x = sliced_input(b, n);
    lnx_emit_all(b, &lnx_op_unique, &attrs, &x, 1, n->out, 4);
}

#define ARG_ATTRIBUTES "axis:i=0 keepdims:i=1 select_last_index:i=0"

const lnx_rule lnx_search_rules[] = {
    LNX_RULE("ArgMax", 1, LNX_LATEST, {1, 1}, {1, 1}, ARG_ATTRIBUTES, lower_arg, LNX_MAX),
    LNX_RULE("ArgMin", 1, LNX_LATEST, {1, 1}, {1, 1}, ARG_ATTRIBUTES, lower_arg, LNX_MIN),
    LNX_RULE("Compress", 9, LNX_LATEST, {2, 2}, {1, 1}, "axis:i", lower_compress),
    LNX_RULE("Hardmax", 1, 12, {1, 1}, {1, 1}, "axis:i=1", lower_hardmax),
    LNX_RULE("Hardmax", 13, LNX_LATEST, {1, 1}, {1, 1}, "axis:i=-1", lower_hardmax),
    LNX_RULE("NonZero", 9, LNX_LATEST, {1, 1}, {1, 1}, "", lnx_lower_directly,
             .core = &lnx_op_nonzero),
    LNX_RULE("TopK", 1, 9, {1, 1}, {2, 2}, "axis:i=-1 k:i!", lower_topk),
    LNX_RULE("TopK", 10, 10, {2, 2}, {2, 2}, "axis:i=-1", lower_topk),
    LNX_RULE("TopK", 11, LNX_LATEST, {2, 2}, {2, 2}, "axis:i=-1 largest:i=1 sorted:i=1",
             lower_topk),
    LNX_RULE("Unique", 11, LNX_LATEST, {1, 1}, {1, 4}, "axis:i sorted:i=1", lower_unique),
    {0},
};
