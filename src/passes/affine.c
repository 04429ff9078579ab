/* Joins x * scale + bias, for constant scales and biases, and a clamp after it, into one affine.
 * It also takes a quantize by 1, which is how a scale for each channel is written. */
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

/* Any factor of a bare product will do, such as the gate of a squeeze-and-excitation block. */
static lnx_value *fuse_quantize(lnx_builder *b, const lnx_node *quantize)
{
    lnx_value *y = lnx_if_unshared(quantize->in[0]);
    const lnx_node *affine = lnx_made_by(y, &lnx_op_affine);
    const lnx_node *mul = lnx_made_by_kind(y, &lnx_op_binary, LNX_MUL);
    lnx_qparams q;
    if (!lnx_read_qparams(quantize, &q) || q.scale != 1)
        return NULL;
    lnx_attrs attrs = affine ? affine->attrs : (lnx_attrs){0};
    attrs.affine.quantizes = true;
    attrs.affine.zero = q.zero;
    if (affine)
        return LNX_EMIT(b, &lnx_op_affine, &attrs, affine->in[0], affine->in[1], affine->in[2]);
    for (int side = 0; mul && side < 2; side++)
        if (lnx_shapes_equal(&mul->in[side]->type, &y->type))
            return LNX_EMIT(b, &lnx_op_affine, &attrs, mul->in[side], mul->in[!side],
                            lnx_scalar(b, LNX_FLOAT32, 0));
    return NULL;
}

static lnx_value *fuse(lnx_builder *b, lnx_node *node)
{
    if (node->op == &lnx_op_quantize)
        return fuse_quantize(b, node);
    if (node->out[0]->type.dtype != LNX_FLOAT32)
        return NULL;
    if (node->op == &lnx_op_clamp)
        return fuse_clamp(b, node);
    return lnx_node_is(node, &lnx_op_binary, LNX_ADD) ? fuse_sum(b, node) : NULL;
}

const lnx_pass lnx_fuse_affine = {.rewrite = fuse};
