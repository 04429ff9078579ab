/* GroupedMatMul, the product of a mixture of experts. */
#include "rules/lowering.h"

enum { X, WEIGHTS, INDICES, BIAS };

/* Sorting emits a product for each group, so the graph grows with them. This is a round figure. */
enum { MAX_SORTED_GROUPS = 1024 };

static lnx_value *multiply(lnx_node_context *n, lnx_value *x, lnx_value *w)
{
    if (lnx_attr_int(n, "transB"))
        w = w->type.rank == 2 ? lnx_transpose(n->b, w, (int32_t[]){1, 0}, 2)
                              : lnx_transpose(n->b, w, (int32_t[]){0, 1, 3, 2}, 4);
    return lnx_matmul(n->b, x, w);
}

/* Returns one group's weights. Low-bit weights are picked before they are dequantized, so that the
 * passes can keep each group's product low-bit. */
static lnx_value *weights_of(lnx_builder *b, lnx_value *w, int64_t group)
{
    lnx_value *index = lnx_scalar(b, LNX_INT64, (double)group);
    const lnx_node *dequantize = lnx_made_by(w, &lnx_op_dequantize);
    if (!dequantize || !dequantize->attrs.quant.block)
        return lnx_gather(b, w, index);
    lnx_value *const *in = dequantize->in;
    lnx_attrs attrs = dequantize->attrs;
    attrs.axis -= attrs.axis < 0 ? 0 : 3;
    if (attrs.axis == -3 || lnx_dim(&in[1]->type, 0) != w->type.dims[0] || in[1]->type.rank != 3 ||
        (in[2] && !lnx_shapes_equal(&in[1]->type, &in[2]->type)))
        return lnx_gather(b, w, index);
    lnx_value *picked[3] = {NULL};
    for (size_t i = 0; i < LNX_COUNT_OF(picked) && in[i]; i++)
        picked[i] = lnx_gather(b, in[i], index);
    return lnx_emit(b, &lnx_op_dequantize, &attrs, picked, LNX_COUNT_OF(picked));
}

/* Counts how often each number below count is in the list. */
static lnx_value *histogram(lnx_builder *b, lnx_value *list, size_t count)
{
    lnx_value *zeros = lnx_broadcast_to(b, LNX_INTS(b, 0), LNX_INTS(b, (int64_t)count));
    lnx_value *ones = lnx_broadcast_to(b, LNX_INTS(b, 1), lnx_shape(b, list));
    lnx_attrs adding = {.index.reduces = true, .index.reduction = LNX_ADD};
    return LNX_EMIT(b, &lnx_op_scatter, &adding, zeros, list, ones);
}

/* The core operator takes constant float32 weights. */
static lnx_value *multiply_packed(lnx_node_context *n, lnx_value *const *in, int32_t groups)
{
    const lnx_attrs attrs = {
        .layer = {.group = groups, .transposed_w = lnx_attr_int(n, "transB") != 0}};
    return LNX_EMIT(n->b, &lnx_op_grouped_matmul, &attrs, in[X], lnx_flatten(n->b, in[WEIGHTS], 2),
                    in[INDICES]);
}

/* Sorts the selections by group, so that each group is one ordinary product, and a group that no
 * row selects costs nothing. */
static lnx_value *multiply_sorted(lnx_node_context *n, lnx_value *const *in, size_t groups)
{
    lnx_builder *b = n->b;
    lnx_value **parts = lnx_builder_alloc(b, groups, sizeof(lnx_value *));
    if (!parts)
        return in[X];
    lnx_value *selections = lnx_squeeze(b, lnx_flatten(b, in[INDICES], 2), 1);
    lnx_value *count = lnx_shape(b, selections);
    lnx_value *order = lnx_top_indices(b, selections, count, (lnx_attrs){.topk.smallest = true});
    lnx_value *rows = lnx_gather(b, in[X], lnx_div(b, order, lnx_axis_size(b, in[INDICES], 1)));
    lnx_emit_all(b, &lnx_op_split, NULL, (lnx_value *[]){rows, histogram(b, selections, groups)}, 2,
                 parts, groups);
    for (size_t group = 0; group < groups; group++)
        parts[group] = multiply(n, parts[group], weights_of(b, in[WEIGHTS], (int64_t)group));
    lnx_value *inverse_order = LNX_EMIT(b, &lnx_op_scatter, NULL, order, order, lnx_iota(b, count));
    return lnx_gather(b, lnx_emit(b, &lnx_op_concat, NULL, parts, groups),
                      lnx_reshape_to(b, inverse_order, lnx_shape(b, in[INDICES])));
}

/* Copies a matrix for each selection, which works even if the number of groups is unknown. */
static lnx_value *multiply_gathered(lnx_node_context *n, lnx_value *const *in)
{
    lnx_builder *b = n->b;
    lnx_value *rows = lnx_reshape(b, LNX_UNSQUEEZE, in[X], LNX_INTS(b, 1, 2));
    lnx_value *y = multiply(n, rows, lnx_gather(b, in[WEIGHTS], in[INDICES]));
    return lnx_squeeze(b, y, 2);
}

static void lower_grouped_matmul(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *in[BIAS];
    if (!lnx_dtype_in(n->in[X]->type.dtype, LNX_FLOATS) ||
        !lnx_dtype_in(n->in[INDICES]->type.dtype, LNX_INTEGERS))
        lnx_invalid(b, "it needs floats and integer indices, but has %s and %s",
                    lnx_dtype_name(n->in[X]->type.dtype),
                    lnx_dtype_name(n->in[INDICES]->type.dtype));
    in[X] = lnx_require_shape(b, LNX_AN_INPUT, n->in[X], lnx_any_sizes(b, 2));
    in[WEIGHTS] = lnx_require_shape(b, LNX_THE_WEIGHT, n->in[WEIGHTS], lnx_any_sizes(b, 3));
    lnx_value *groups = lnx_axis_size(b, in[WEIGHTS], 0);
    in[INDICES] = lnx_require_shape(b, LNX_AN_INPUT, lnx_cast(b, n->in[INDICES], LNX_INT64),
                                    LNX_JOIN(b, lnx_axis_size(b, in[X], 0), LNX_INTS(b, -1)));
    in[INDICES] = lnx_require_range(b, LNX_AN_INDEX, in[INDICES], 0, groups);
    int64_t count = lnx_dim(&in[WEIGHTS]->type, 0);
    const bool is_packable = lnx_is_constant(in[WEIGHTS]) && in[WEIGHTS]->type.dtype == LNX_FLOAT32;
    if (count > 0 && count <= INT32_MAX && is_packable)
        n->out[0] = multiply_packed(n, in, (int32_t)count);
    else if (count > 0 && count <= MAX_SORTED_GROUPS)
        n->out[0] = multiply_sorted(n, in, (size_t)count);
    else
        n->out[0] = multiply_gathered(n, in);
    if (!n->in[BIAS])
        return;
    lnx_value *bias = lnx_require_shape(b, LNX_THE_BIAS, n->in[BIAS],
                                        LNX_JOIN(b, groups, lnx_axis_size(b, n->out[0], 2)));
    n->out[0] = lnx_add(b, n->out[0], lnx_gather(b, bias, in[INDICES]));
}

const lnx_rule lnx_grouped_matmul_rules[] = {
    LNX_RULE("GroupedMatMul", 29, LNX_LATEST, {3, 4}, {1, 1}, "transB:i=0", lower_grouped_matmul),
    {0},
};
