/* Takes a matmul of two computed operands out of its epilogue and its transpose again, so that
 * attention can be matched in a graph that has been optimized. Later passes restore the others. */
#include "passes/pass.h"

static lnx_value *swap_last_axes(lnx_builder *b, lnx_value *x)
{
    const int rank = x->type.rank;
    int32_t perm[LNX_MAX_RANK];
    for (int axis = 0; axis < rank; axis++)
        perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
    return lnx_transpose(b, x, perm, rank);
}

static lnx_value *take_apart(lnx_builder *b, lnx_node *node)
{
    const lnx_layer_attrs *attrs = &node->attrs.layer;
    if (node->op != &lnx_op_matmul || lnx_is_bare_layer(node) || attrs->activation.kind ||
        attrs->clamp.applies)
        return NULL;
    lnx_value *w = node->in[LNX_LAYER_W];
    if (lnx_is_constant(w) || w->type.rank < 3)
        return NULL;
    lnx_value *y = LNX_EMIT(b, node->op, &(lnx_attrs){.dtype = node->attrs.dtype},
                            node->in[LNX_LAYER_X], attrs->transposed_w ? swap_last_axes(b, w) : w);
    if (y->producer) /* A residual fuses only with a layer that has its symbols. */
        y->type = node->out[0]->type;
    const int parts[] = {LNX_LAYER_SCALE, LNX_LAYER_BIAS, LNX_LAYER_RESIDUAL};
    for (size_t i = 0; i < LNX_COUNT_OF(parts); i++)
        if (node->in[parts[i]])
            y = lnx_binary(b, i ? LNX_ADD : LNX_MUL, y, node->in[parts[i]]);
    return y;
}

const lnx_pass lnx_take_products_apart = {.rewrite = take_apart};
