/* Rewrites int8 activations as uint8, which the kernels take. Adding 128 to a tensor and to its
 * zero point changes nothing, and the flip_sign nodes that say so cancel in pairs. */
#include "passes/pass.h"

static lnx_value *flip(lnx_builder *b, lnx_value *x)
{
    return lnx_unary(b, LNX_FLIP_SIGN, x);
}

static lnx_value *flip_zero(lnx_builder *b, lnx_value *zero)
{
    return zero ? flip(b, zero) : lnx_scalar(b, LNX_UINT8, 128);
}

static bool is_signed_activation(const lnx_value *value)
{
    return value->type.dtype == LNX_INT8 && !lnx_is_constant(value);
}

/* Emits an equivalent quantize or dequantize that goes by way of the other 8-bit type. */
static lnx_value *flip_conversion(lnx_builder *b, const lnx_node *node)
{
    lnx_value *x = node->in[0], *scale = node->in[1];
    if (node->in[2] ? node->attrs.quant.adds_offset : !lnx_is_single(&scale->type))
        return NULL;
    lnx_value *zero = flip_zero(b, node->in[2]);
    if (node->op == &lnx_op_dequantize)
        return LNX_EMIT(b, node->op, &node->attrs, flip(b, x), scale, zero);
    lnx_attrs attrs = node->attrs;
    attrs.dtype = zero->type.dtype;
    return flip(b, LNX_EMIT(b, node->op, &attrs, x, scale, zero));
}

static lnx_value *flip_layer(lnx_builder *b, lnx_node *node)
{
    bool flips_x = node->in[LNX_LAYER_X]->type.dtype == LNX_INT8;
    bool flips_w = is_signed_activation(node->in[LNX_LAYER_W]);
    lnx_value **in = flips_x || flips_w ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return NULL;
    if (flips_x) {
        in[LNX_LAYER_X] = flip(b, in[LNX_LAYER_X]);
        in[LNX_LAYER_X_ZERO] = flip_zero(b, in[LNX_LAYER_X_ZERO]);
    }
    if (flips_w) {
        in[LNX_LAYER_W] = flip(b, in[LNX_LAYER_W]);
        in[LNX_LAYER_W_ZERO] = flip_zero(b, in[LNX_LAYER_W_ZERO]);
    }
    return lnx_remake(b, node, &node->attrs, in, NULL);
}

/* Moves the flip below a node that only copies or compares the elements of all its operands. */
static lnx_value *flip_operands(lnx_builder *b, lnx_node *node, const lnx_node *flipper)
{
    lnx_value **in = lnx_copy_operands(b, node);
    for (size_t i = 0; in && i < node->input_count; i++)
        in[i] = in[i] ? flip(b, in[i]) : NULL;
    return lnx_remake(b, node, &node->attrs, in, flipper);
}

static lnx_value *make_unsigned(lnx_builder *b, lnx_node *node)
{
    if ((node->op == &lnx_op_quantize && is_signed_activation(node->out[0])) ||
        (node->op == &lnx_op_dequantize && is_signed_activation(node->in[0])))
        return flip_conversion(b, node);
    if (lnx_is_integer_layer(node->op))
        return flip_layer(b, node);
    const lnx_value *x = node->input_count ? node->in[0] : NULL;
    const lnx_node *flipper = lnx_made_by_kind(x, &lnx_op_unary, LNX_FLIP_SIGN);
    if (!flipper || !is_signed_activation(x))
        return NULL;
    if (node->op == &lnx_op_concat || node->op == &lnx_op_clamp)
        return flip_operands(b, node, flipper);
    if (node->op == &lnx_op_shape)
        return lnx_shape(b, flipper->in[0]);
    bool commutes = lnx_only_moves(node) || lnx_node_is(node, &lnx_op_pool, LNX_POOL_MAX);
    return commutes ? lnx_swap_with_producer(b, node) : NULL;
}

const lnx_pass lnx_make_unsigned = {.rewrite = make_unsigned};

/* quantize and dequantize take either type, so a flip_sign that is left beside one can go. */
static lnx_value *absorb_flip(lnx_builder *b, lnx_node *node)
{
    if (node->op == &lnx_op_dequantize && node->in[2] &&
        lnx_made_by_kind(node->in[0], &lnx_op_unary, LNX_FLIP_SIGN))
        return flip_conversion(b, node);
    if (!lnx_node_is(node, &lnx_op_unary, LNX_FLIP_SIGN))
        return NULL;
    const lnx_node *quantize = lnx_made_by(lnx_if_unshared(node->in[0]), &lnx_op_quantize);
    return quantize && quantize->in[2] ? flip(b, flip_conversion(b, quantize)) : NULL;
}

const lnx_pass lnx_absorb_flips = {.rewrite = absorb_flip};
