/* Joins x * scale + bias, for constant scales and biases, and a clamp after it, into one affine. */
#include "passes/pass.h"

/* Returns the other operand of a binary that has a constant one which adds nothing to its shape. */
static lnx_value *beside_constant(const lnx_node *binary, lnx_value **constant)
{
    for (int side = 0; binary && side < 2; side++) {
        lnx_value *x = binary->in[side];
        *constant = binary->in[!side];
        if (lnx_is_constant(*constant) && lnx_shapes_equal(&x->type, &binary->out[0]->type))
            return x;
    }
    return NULL;
}

static lnx_value *fuse_sum(lnx_builder *b, const lnx_node *add)
{
    lnx_value *scale, *bias, *product = lnx_if_unshared(beside_constant(add, &bias));
    lnx_value *x = beside_constant(lnx_made_by_kind(product, &lnx_op_binary, LNX_MUL), &scale);
    return x ? LNX_EMIT(b, &lnx_op_affine, &(lnx_attrs){0}, x, scale, bias) : NULL;
}

static lnx_value *fuse_clamp(lnx_builder *b, const lnx_node *clamp)
{
    const lnx_node *affine = lnx_made_by(lnx_if_unshared(clamp->in[0]), &lnx_op_affine);
    lnx_bounds bounds = {.applies = true};
    if (!affine || affine->attrs.affine.clamp.applies ||
        !lnx_read_bounds(clamp, &bounds.low, &bounds.high))
        return NULL;
    return LNX_EMIT(b, &lnx_op_affine, &(lnx_attrs){.affine.clamp = bounds}, affine->in[0],
                    affine->in[1], affine->in[2]);
}

static lnx_value *fuse(lnx_builder *b, lnx_node *node)
{
    if (node->out[0]->type.dtype != LNX_FLOAT32)
        return NULL;
    if (node->op == &lnx_op_clamp)
        return fuse_clamp(b, node);
    return lnx_node_is(node, &lnx_op_binary, LNX_ADD) ? fuse_sum(b, node) : NULL;
}

const lnx_pass lnx_fuse_affine = {.rewrite = fuse};
