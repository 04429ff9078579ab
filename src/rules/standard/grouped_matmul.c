/* GroupedMatMul, the product of a mixture of experts. */
#include "rules/require.h"
#include "rules/standard/compose.h"

enum { X, WEIGHTS, INDICES, BIAS };

/* With more groups than this, a step for each would cost more than it saves. */
enum { MAX_SORTED_GROUPS = 1024 };

static lnx_value *gather(lnx_builder *b, lnx_value *x, lnx_value *indices)
{
    return LNX_EMIT(b, &lnx_op_gather, NULL, x, indices);
}

static lnx_value *multiply(lnx_node_context *n, lnx_value *x, lnx_value *w)
{
    if (lnx_attr_int(n, "transB"))
        w = w->type.rank == 2 ? lnx_transpose(n->b, w, (int32_t[]){1, 0}, 2)
                              : lnx_transpose(n->b, w, (int32_t[]){0, 1, 3, 2}, 4);
    return LNX_EMIT(n->b, &lnx_op_matmul, &(lnx_attrs){.dtype = x->type.dtype}, x, w);
}

/* Weights in quantized blocks are picked before they are dequantized, so that each group's product
 * is one that the passes keep quantized. */
static lnx_value *weights_of(lnx_builder *b, lnx_value *w, int64_t group)
{
    lnx_value *index = lnx_scalar(b, LNX_INT64, (double)group);
    const lnx_node *dequantize = lnx_made_by(w, &lnx_op_dequantize);
    if (!dequantize || !dequantize->attrs.block)
        return gather(b, w, index);
    lnx_value *const *in = dequantize->in;
    lnx_attrs attrs = dequantize->attrs;
    attrs.axis -= attrs.axis < 0 ? 0 : 3;
    if (attrs.axis == -3 || lnx_dim(&in[1]->type, 0) != w->type.dims[0] || in[1]->type.rank != 3 ||
        (in[2] && !lnx_shapes_equal(&in[1]->type, &in[2]->type)))
        return gather(b, w, index);
    lnx_value *picked[3] = {NULL};
    for (size_t i = 0; i < LNX_COUNT_OF(picked) && in[i]; i++)
        picked[i] = gather(b, in[i], index);
    return lnx_emit(b, &lnx_op_dequantize, &attrs, picked, LNX_COUNT_OF(picked));
}

/* How often each number below the count is in the list. */
static lnx_value *histogram(lnx_builder *b, lnx_value *list, size_t count)
{
    lnx_value *zeros =
        LNX_EMIT(b, &lnx_op_broadcast, NULL, LNX_INTS(b, 0), LNX_INTS(b, (int64_t)count));
    lnx_value *ones = LNX_EMIT(b, &lnx_op_broadcast, NULL, LNX_INTS(b, 1), lnx_shape(b, list));
    lnx_attrs adding = {.flags = LNX_COMBINES, .group = LNX_ADD};
    return LNX_EMIT(b, &lnx_op_scatter, &adding, zeros, list, ones);
}

/* Sorts the selections by group, so that each group is one ordinary product. Constant weights are
 * then packed once, and a group that no row selects costs nothing. */
static lnx_value *multiply_sorted(lnx_node_context *n, lnx_value *const *in, size_t groups)
{
    lnx_builder *b = n->b;
    lnx_value **parts = lnx_builder_alloc(b, groups, sizeof(lnx_value *));
    if (!parts)
        return in[X];
    lnx_value *selections = lnx_flatten(b, in[INDICES], 2), *sorted[2];
    selections = lnx_reshape(b, LNX_SQUEEZE, selections, LNX_INTS(b, 1));
    lnx_value *count = lnx_shape(b, selections);
    lnx_emit_all(b, &lnx_op_topk, &(lnx_attrs){.flags = LNX_SMALLEST},
                 (lnx_value *[]){selections, count}, 2, sorted, 2);
    lnx_value *order = sorted[1];
    lnx_value *rows =
        gather(b, in[X], lnx_binary(b, LNX_DIV, order, lnx_axis_size(b, in[INDICES], 1)));
    lnx_emit_all(b, &lnx_op_split, NULL, (lnx_value *[]){rows, histogram(b, selections, groups)}, 2,
                 parts, groups);
    for (size_t group = 0; group < groups; group++)
        parts[group] = multiply(n, parts[group], weights_of(b, in[WEIGHTS], (int64_t)group));
    lnx_value *places = LNX_EMIT(b, &lnx_op_scatter, NULL, order, order, lnx_count_up_to(b, count));
    return gather(b, lnx_emit(b, &lnx_op_concat, NULL, parts, groups),
                  lnx_reshape(b, LNX_RESHAPE_EXACT, places, lnx_shape(b, in[INDICES])));
}

/* Copies a matrix for each selection, and so needs no number of groups. */
static lnx_value *multiply_gathered(lnx_node_context *n, lnx_value *const *in)
{
    lnx_builder *b = n->b;
    lnx_value *rows = lnx_reshape(b, LNX_UNSQUEEZE, in[X], LNX_INTS(b, 1, 2));
    lnx_value *y = multiply(n, rows, gather(b, in[WEIGHTS], in[INDICES]));
    return lnx_reshape(b, LNX_SQUEEZE, y, LNX_INTS(b, 2));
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
    n->out[0] = count > 0 && count <= MAX_SORTED_GROUPS ? multiply_sorted(n, in, (size_t)count)
                                                        : multiply_gathered(n, in);
    if (!n->in[BIAS])
        return;
    lnx_value *bias = lnx_require_shape(b, LNX_THE_BIAS, n->in[BIAS],
                                        LNX_JOIN(b, groups, lnx_axis_size(b, n->out[0], 2)));
    n->out[0] = lnx_binary(b, LNX_ADD, n->out[0], gather(b, bias, in[INDICES]));
}

const lnx_rule lnx_grouped_matmul_rules[] = {
    LNX_RULE("GroupedMatMul", 29, LNX_LATEST, {3, 4}, {1, 1}, "transB:i=0", lower_grouped_matmul),
    {0},
};
