/* Operators that only rearrange elements. */
#include "rules/lowering.h"

static void lower_identity(lnx_builder *b, lnx_node_context *n)
{
    (void)b;
    n->out[0] = n->in[0];
}

static void lower_reshape(lnx_builder *b, lnx_node_context *n)
{
    lnx_reshape_kind kind = lnx_attr_flag(n, "allowzero") ? LNX_RESHAPE_EXACT : LNX_RESHAPE;
    n->out[0] = lnx_reshape(b, kind, n->in[0], lnx_attr_or_input(n, "shape", 1));
}

static void lower_squeeze(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_reshape(b, n->rule->variant, n->in[0], lnx_attr_or_input(n, "axes", 1));
}

static void lower_flatten(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_flatten(b, n->in[0], lnx_attr_int32(n, "axis"));
}

static void lower_transpose(lnx_builder *b, lnx_node_context *n)
{
    const lnx_onnx_attribute *given = lnx_attr(n, "perm");
    if (given && given->count > LNX_MAX_RANK) {
        lnx_unsupported(b, "perm has %zu entries, above the rank limit of %d", given->count,
                        LNX_MAX_RANK);
        return;
    }
    int rank = given && given->count ? (int)given->count : n->in[0]->type.rank;
    int32_t perm[LNX_MAX_RANK];
    uint32_t seen = 0;
    for (int i = 0; i < rank; i++) {
        int64_t axis = given && given->count ? given->ints[i] : rank - 1 - i;
        if (axis < 0 || axis >= rank || seen & 1U << axis) {
            lnx_invalid(b, "perm is not a permutation of 0 to %d", rank - 1);
            return;
        }
        seen |= 1U << axis;
        perm[i] = (int32_t)axis;
    }
    n->out[0] = lnx_transpose(b, n->in[0], perm, rank < 0 ? 0 : rank);
}

static void lower_slice(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = LNX_EMIT(b, &lnx_op_slice, NULL, n->in[0], lnx_attr_or_input(n, "starts", 1),
                         lnx_attr_or_input(n, "ends", 2), lnx_attr_or_input(n, "axes", 3),
                         lnx_attr_or_input(n, "steps", 4));
}

static void lower_split(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *inputs[] = {n->in[0], lnx_attr_or_input(n, "split", 1)};
    if (inputs[1] && inputs[1]->type.rank == 1 && inputs[1]->type.dims[0] == 0)
        inputs[1] = NULL;
    if (lnx_attr(n, "num_outputs") && lnx_attr_int(n, "num_outputs") != (int64_t)n->output_count)
        lnx_invalid(b, "num_outputs is %" PRId64 ", but it has %zu outputs",
                    lnx_attr_int(n, "num_outputs"), n->output_count);
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis")};
    const lnx_tensor *x = &n->in[0]->type;
    int64_t size = lnx_dim(x, attrs.axis < 0 ? attrs.axis + x->rank : attrs.axis);
    if (n->opset < 18 && !inputs[1] && size > 0 && (size_t)size % n->output_count)
        lnx_invalid(b, "axis %d of %s does not make %zu equal parts", attrs.axis, LNX_TYPE(x),
                    n->output_count);
    lnx_emit_all(b, &lnx_op_split, &attrs, inputs, 2, n->out, n->output_count);
}

const lnx_rule lnx_movement_rules[] = {
    LNX_RULE("Concat", 1, 3, {1, LNX_UNBOUNDED}, {1, 1}, "axis:i=1", lnx_lower_directly,
             .core = &lnx_op_concat),
    LNX_RULE("Concat", 4, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, 1}, "axis:i!", lnx_lower_directly,
             .core = &lnx_op_concat),
    LNX_RULE("Expand", 8, LNX_LATEST, {2, 2}, {1, 1}, "", lnx_lower_directly,
             .core = &lnx_op_broadcast),
    LNX_RULE("Flatten", 1, LNX_LATEST, {1, 1}, {1, 1}, "axis:i=1", lower_flatten),
    LNX_RULE("Gather", 1, LNX_LATEST, {2, 2}, {1, 1}, "axis:i=0", lnx_lower_directly,
             .core = &lnx_op_gather),
    LNX_RULE("Identity", 1, LNX_LATEST, {1, 1}, {1, 1}, "", lower_identity,
             .takes_containers = true),
    LNX_RULE("Reshape", 1, 4, {1, 1}, {1, 1}, "shape:I", lower_reshape),
    LNX_RULE("Reshape", 5, LNX_LATEST, {2, 2}, {1, 1}, "allowzero:i=0", lower_reshape),
    LNX_RULE("Slice", 1, 9, {1, 1}, {1, 1}, "axes:I ends:I! starts:I!", lower_slice),
    LNX_RULE("Slice", 10, LNX_LATEST, {3, 5}, {1, 1}, "", lower_slice),
    LNX_RULE("Split", 1, 12, {1, 2}, {1, LNX_UNBOUNDED}, "axis:i=0 split:I", lower_split),
    LNX_RULE("Split", 13, LNX_LATEST, {1, 2}, {1, LNX_UNBOUNDED}, "axis:i=0 num_outputs:i",
             lower_split),
    LNX_RULE("Squeeze", 1, 12, {1, 1}, {1, 1}, "axes:I", lower_squeeze, LNX_SQUEEZE),
    LNX_RULE("Squeeze", 13, LNX_LATEST, {1, 2}, {1, 1}, "", lower_squeeze, LNX_SQUEEZE),
    LNX_RULE("Transpose", 1, LNX_LATEST, {1, 1}, {1, 1}, "perm:I", lower_transpose),
    LNX_RULE("Unsqueeze", 1, 12, {1, 1}, {1, 1}, "axes:I!", lower_squeeze, LNX_UNSQUEEZE),
    LNX_RULE("Unsqueeze", 13, LNX_LATEST, {2, 2}, {1, 1}, "", lower_squeeze, LNX_UNSQUEEZE),
    {0},
};
