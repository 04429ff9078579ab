/* Moves dequantize below data movement and max pools. They then work on a quarter of the bytes,
 * weights are rearranged as integers, and each layer finds its dequantize directly above it. */
#include "passes/pass.h"

/* Whether there is a scale for each block, with zero points of the same shape. */
static bool is_blocked(const lnx_node *dequantize)
{
    const lnx_value *scale = dequantize->in[1], *zero = dequantize->in[2];
    return dequantize->attrs.quant.block && (!zero || lnx_shapes_equal(&zero->type, &scale->type));
}

/* Applies the node before the dequantize, whose axis becomes the given one. With moves_parameters,
 * the node is applied to the scales and zero points too. */
static lnx_value *sink_along(lnx_builder *b, const lnx_node *node, const lnx_node *dequantize,
                             int axis, bool moves_parameters)
{
    lnx_attrs attrs = dequantize->attrs;
    attrs.axis = axis;
    lnx_value *in[3];
    for (size_t i = 0; i < LNX_COUNT_OF(in); i++) {
        in[i] = dequantize->in[i];
        if (in[i] && (i == 0 || moves_parameters))
            in[i] = lnx_reapply(b, node, in[i]);
    }
    return lnx_emit(b, &lnx_op_dequantize, &attrs, in, LNX_COUNT_OF(in));
}

/* Gathers from a matrix with a scale for each row. Each gathered row becomes one block. */
static lnx_value *gather_rows(lnx_builder *b, const lnx_node *gather, const lnx_node *dequantize)
{
    const lnx_tensor *table = &dequantize->in[0]->type;
    if (table->rank != 2 || table->dims[1] < 1 || table->dims[1] > INT32_MAX)
        return NULL;
    lnx_attrs attrs = {
        .dtype = dequantize->attrs.dtype, .axis = -1, .quant.block = (int)table->dims[1]};
    lnx_value *in[3] = {NULL};
    for (size_t i = 0; i < LNX_COUNT_OF(in) && dequantize->in[i]; i++) {
        lnx_value *rows = dequantize->in[i];
        in[i] = lnx_reapply(b, gather,
                            i ? lnx_reshape(b, LNX_RESHAPE, rows, LNX_INTS(b, -1, 1)) : rows);
    }
    return lnx_emit(b, &lnx_op_dequantize, &attrs, in, LNX_COUNT_OF(in));
}

static lnx_value *sink_per_axis(lnx_builder *b, const lnx_node *node, const lnx_node *dequantize)
{
    const lnx_value *x = node->in[0];
    bool blocked = is_blocked(dequantize);
    if (x->type.rank < 2 || node->out[0]->type.rank < 0 ||
        !lnx_shape_known(&dequantize->in[1]->type) || (dequantize->attrs.quant.block && !blocked))
        return NULL;
    int axis = lnx_axis_of(x, dequantize->attrs.axis);
    if (node->op == &lnx_op_transpose) {
        int place = node->attrs.transpose.rank ? 0 : x->type.rank - 1 - axis;
        while (node->attrs.transpose.rank && node->attrs.transpose.perm[place] != axis)
            place++;
        return sink_along(b, node, dequantize, place, blocked);
    }
    if (node->op != &lnx_op_gather || lnx_axis_of(x, node->attrs.axis) != 0)
        return NULL;
    if (axis > 0)
        return sink_along(b, node, dequantize, axis - x->type.rank, blocked);
    return blocked ? NULL : gather_rows(b, node, dequantize);
}

static lnx_value *sink(lnx_builder *b, lnx_node *node)
{
    const lnx_node *dequantize =
        lnx_made_by(node->input_count ? node->in[0] : NULL, &lnx_op_dequantize);
    if (!dequantize || lnx_dtype_bits(dequantize->in[0]->type.dtype) > 16)
        return NULL;
    if (node->op == &lnx_op_shape)
        return lnx_shape(b, dequantize->in[0]);
    if (!lnx_is_single(&dequantize->in[1]->type))
        return sink_per_axis(b, node, dequantize);
    lnx_qparams unused; /* Having them means a positive scale, which keeps the order. */
    bool commutes = lnx_only_moves(node) ||
                    (lnx_is_plain_max_pool(node) && lnx_read_qparams(dequantize, &unused));
    return commutes ? lnx_swap_with_producer(b, node) : NULL;
}

const lnx_pass lnx_sink_dequantize = {.rewrite = sink};
