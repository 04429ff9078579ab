/* Operators that com.microsoft had before the standard did, and near relations of standard ones. */
#include "rules/expansion.h"

/* The row's variant is the opset whose operator of that name it equals. */
static void expand_twin(lnx_node_context *n)
{
    n->applied_opset = n->rule->variant;
    n->results[0] =
        lnx_apply(n, n->rule->op, lnx_own_attributes(n, ""), n->arguments, n->input_count);
}

static lnx_term *as_list(lnx_node_context *n, lnx_term *x)
{
    return APPLY("Reshape", lnx_apply_cast(n, x, LNX_INT64), INTS(-1));
}

static void expand_expand_dims(lnx_node_context *n)
{
    n->results[0] = APPLY("Unsqueeze", n->arguments[0], as_list(n, n->arguments[1]));
}

static void expand_gather_nd(lnx_node_context *n)
{
    n->results[0] =
        APPLY("GatherND", n->arguments[0], lnx_apply_cast(n, n->arguments[1], LNX_INT64));
}

static void expand_pad(lnx_node_context *n)
{
    lnx_term **in = n->arguments, *pads = as_list(n, in[1]);
    n->results[0] = LNX_APPLY(n, "Pad", lnx_own_attributes(n, ""), in[0], pads,
                              in[2] ? lnx_term_as_scalar(n, in[2]) : NULL);
}

static void expand_range(lnx_node_context *n)
{
    lnx_term **in = n->arguments;
    in[2] = in[2] ? in[2] : lnx_term_scalar(n, lnx_term_dtype(in[0]), 1);
    for (size_t i = 0; i < 3; i++)
        in[i] = lnx_term_as_scalar(n, in[i]);
    n->results[0] = lnx_apply(n, "Range", NULL, in, 3);
}

static void expand_unique(lnx_node_context *n)
{
    lnx_term *out[4];
    lnx_apply_all(n, "Unique", LNX_WITH(LNX_INT("sorted", 0)), n->arguments, 1, out, 4);
    n->results[0] = out[0];
    n->results[1] = out[2];
    n->results[2] = out[3];
}

/* The other inputs only matter in training. */
static void expand_embedding(lnx_node_context *n)
{
    n->results[0] = lnx_apply(n, "Gather", NULL, n->arguments, 2);
}

/* Replaces an axis by the starts of its windows, and appends an axis for their elements. */
static void expand_unfold(lnx_node_context *n)
{
    lnx_term *x = n->arguments[0];
    const int axis = lnx_term_axis(n, x, lnx_attr_int(n, "dim"));
    lnx_term *size = lnx_term_scalar(n, LNX_INT64, lnx_attr_count(n, "size"));
    lnx_term *end = lnx_apply_scalar(n, "Add", APPLY("Sub", lnx_term_size(n, x, axis), size), 1);
    lnx_term *starts = APPLY("Range", lnx_term_scalar(n, LNX_INT64, 0), end,
                             lnx_term_scalar(n, LNX_INT64, lnx_attr_count(n, "step")));
    starts = APPLY("Unsqueeze", starts, INTS(1));
    lnx_term *places = APPLY("Add", starts, lnx_term_iota(n, size));
    n->results[0] = lnx_move_axis(n, APPLY_ALONG("Gather", axis, x, places), axis + 1, -1);
}

const lnx_rule lnx_twin_rules[] = {
    LNX_RULE("ExpandDims", 1, 1, {2, 2}, {1, 1}, "", .expand = expand_expand_dims),
    LNX_RULE("GatherND", 1, 1, {2, 2}, {1, 1}, "", .expand = expand_gather_nd),
    LNX_RULE("GridSample", 1, 1, {2, 2}, {1, 1},
             "align_corners:i=0 mode:s=bilinear padding_mode:s=zeros", .variant = 16,
             .expand = expand_twin),
    LNX_RULE("Pad", 1, 1, {2, 3}, {1, 1}, "mode:s=constant", .expand = expand_pad),
    LNX_RULE("Range", 1, 1, {2, 3}, {1, 1}, "", .expand = expand_range),
    LNX_RULE("TorchEmbedding", 1, 1, {2, 4}, {1, 1}, "", .expand = expand_embedding),
    LNX_RULE("Trilu", 1, 1, {1, 2}, {1, 1}, "upper:i=1", .variant = 14, .expand = expand_twin),
    LNX_RULE("UnfoldTensor", 1, 1, {1, 1}, {1, 1}, "dim:i=-1 size:i! step:i=1",
             .expand = expand_unfold),
    LNX_RULE("Unique", 1, 1, {1, 1}, {1, 3}, "", .expand = expand_unique),
    {0},
};
