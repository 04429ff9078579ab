/* Canonicalization: removes nodes that do nothing, and gives equivalent nodes one form. */
#include "passes/pass.h"

static lnx_value *simplify_power(lnx_builder *b, lnx_value *x, double exponent)
{
    if (exponent == 3 && x->type.dtype == LNX_FLOAT32)
        return lnx_binary(b, LNX_MUL, lnx_binary(b, LNX_MUL, x, x), x);
    return exponent == 2 ? lnx_binary(b, LNX_MUL, x, x) : NULL;
}

static lnx_value *simplify_binary(lnx_builder *b, const lnx_node *node)
{
    double number;
    lnx_value *x = lnx_beside_number(node, &number);
    if (!x)
        return NULL;
    lnx_value *constant = node->in[x == node->in[0]];
    bool is_float = lnx_dtype_in(x->type.dtype, LNX_FLOATS);
    switch (node->attrs.kind) {
    case LNX_ADD: /* For floats, -0 + 0 is not -0. */
        return number == 0 && !is_float ? x : NULL;
    case LNX_SUB:
        return number == 0 && !signbit(number) ? x : NULL;
    case LNX_MUL:
    case LNX_DIV:
        return number == 1 ? x : NULL;
    case LNX_POW:
        return is_float ? simplify_power(b, x, number) : NULL;
    case LNX_MAX:
        return lnx_clamp_to(b, x, constant, NULL);
    case LNX_MIN:
        return lnx_clamp_to(b, x, NULL, constant);
    default:
        return NULL;
    }
}

static bool steps_forward(const lnx_value *steps)
{
    if (!lnx_is_constant(steps))
        return !steps;
    for (size_t i = 0; i < lnx_tensor_count(&steps->type); i++)
        if (lnx_get_int(&steps->type, i) < 0)
            return false;
    return true;
}

static bool is_identity(const lnx_node *node)
{
    if (node->op == &lnx_op_concat)
        return node->input_count == 1;
    if ((node->op == &lnx_op_broadcast && lnx_comes_from_shapes(node->in[1])) ||
        (node->op == &lnx_op_slice && steps_forward(node->in[4])))
        return lnx_shapes_equal(&node->in[0]->type, &node->out[0]->type);
    return false;
}

static lnx_value *simplify(lnx_builder *b, lnx_node *node)
{
    if (node->op == &lnx_op_binary)
        return simplify_binary(b, node);
    if (node->op == &lnx_op_transpose && lnx_made_by(node->in[0], &lnx_op_transpose))
        return lnx_transpose(b, node->in[0], node->attrs.transpose.perm,
                             node->attrs.transpose.rank);
    return is_identity(node) ? node->in[0] : NULL;
}

const lnx_pass lnx_simplify = {.rewrite = simplify};
