/* Gives reshapes constant targets, so that the nodes which computed the targets die, along with
 * their uses of the values whose shapes they read. Joins reshapes that follow each other. */
#include "passes/pass.h"

/* Reshapes x to the wanted shape with a constant target, or returns NULL if none says that. A
 * symbol is written as 0 if x has it on the same axis, and else as -1. A -1 beside a 0 fails for an
 * empty tensor, so it is then allowed only on the axis where the model itself has one. */
static lnx_value *reshape_to(lnx_builder *b, lnx_value *x, const lnx_tensor *wanted,
                             int inferred_by_model)
{
    if (lnx_shapes_equal(&x->type, wanted))
        return x;
    if (lnx_shape_known(wanted))
        return lnx_reshape(b, LNX_RESHAPE_EXACT, x,
                           lnx_ints(b, wanted->dims, (size_t)wanted->rank));
    int64_t target[LNX_MAX_RANK];
    int inferred = -1;
    bool copies = false;
    for (int axis = 0; axis < wanted->rank; axis++) {
        target[axis] = wanted->dims[axis];
        if (target[axis] > 0)
            continue;
        if (axis < x->type.rank && x->type.dims[axis] == target[axis]) {
            target[axis] = 0;
            copies = true;
        } else if (inferred < 0 && target[axis] < 0) {
            target[axis] = -1;
            inferred = axis;
        } else {
            return NULL;
        }
    }
    if (wanted->rank < 0 || (copies && inferred >= 0 && inferred != inferred_by_model))
        return NULL;
    return lnx_reshape(b, LNX_RESHAPE, x, lnx_ints(b, target, (size_t)wanted->rank));
}

static int inferred_axis(const lnx_node *node)
{
    const lnx_value *target = lnx_node_is(node, &lnx_op_reshape, LNX_RESHAPE) ? node->in[1] : NULL;
    for (size_t i = 0; target && target->type.data && i < lnx_tensor_count(&target->type); i++)
        if (lnx_get_int(&target->type, i) == -1)
            return (int)i;
    return -1;
}

/* Whether the node's target has a symbolic size that y is not known to have. Only the node would
 * refuse a run in which it does not, and later nodes may trust that it has. */
static bool checks_more(const lnx_node *node, const lnx_tensor *wanted, const lnx_value *y)
{
    const lnx_tensor *target = node && node->in[1] ? &node->in[1]->type : NULL;
    for (size_t i = 0; target && target->data && i < lnx_tensor_count(target); i++) {
        int64_t size = lnx_get_int(target, i);
        if (lnx_is_symbol(size) && lnx_dim(&node->out[0]->type, (int)i) != size)
            return true;
        for (int axis = 0; lnx_is_symbol(size) && axis < wanted->rank; axis++)
            if (wanted->dims[axis] == size && lnx_dim(&y->type, axis) != size)
                return true;
    }
    return false;
}

/* One reshape that stands for the node and for inner, which may be NULL. NULL if none does. */
static lnx_value *merged_reshape(lnx_builder *b, const lnx_node *node, const lnx_node *inner)
{
    const lnx_tensor *wanted = &node->out[0]->type;
    lnx_value *y = reshape_to(b, (inner ? inner : node)->in[0], wanted, inferred_axis(node));
    return y && !checks_more(node, wanted, y) && !checks_more(inner, wanted, y) ? y : NULL;
}

static lnx_value *simplify_reshape(lnx_builder *b, lnx_node *node)
{
    if (node->op != &lnx_op_reshape || !lnx_comes_from_shapes(node->in[1]))
        return NULL;
    const lnx_node *inner = lnx_made_by(node->in[0], &lnx_op_reshape);
    lnx_value *joined =
        inner && lnx_comes_from_shapes(inner->in[1]) ? merged_reshape(b, node, inner) : NULL;
    if (joined)
        return joined;
    bool is_plain = !node->in[1] || lnx_is_constant(node->in[1]);
    if (is_plain && !lnx_shapes_equal(&node->in[0]->type, &node->out[0]->type))
        return NULL;
    return merged_reshape(b, node, NULL);
}

/* Whether only axes of size 1 change places. */
static bool keeps_order(const lnx_node *transpose)
{
    const lnx_tensor *y = &transpose->out[0]->type;
    for (int axis = 0, last = -1; axis < transpose->attrs.transpose.rank; axis++) {
        if (y->dims[axis] == 1)
            continue;
        if (transpose->attrs.transpose.perm[axis] < last)
            return false;
        last = transpose->attrs.transpose.perm[axis];
    }
    return transpose->attrs.transpose.rank > 0;
}

/* An image's pixels are flattened before its channels are moved first. The transpose may then
 * cancel with the next, or write into a concat. */
static lnx_value *flatten_first(lnx_builder *b, const lnx_node *reshape)
{
    const lnx_node *transpose = lnx_made_by(lnx_if_unshared(reshape->in[0]), &lnx_op_transpose);
    const lnx_tensor *x = &reshape->in[0]->type, *y = &reshape->out[0]->type;
    if (!transpose || !lnx_moves_axis(transpose, -1, 1) || !lnx_is_constant(reshape->in[1]) ||
        x->rank < 4 || y->rank != 3 || y->dims[0] != x->dims[0] || y->dims[0] == LNX_UNKNOWN ||
        y->dims[1] != x->dims[1] || y->dims[1] <= 1)
        return NULL;
    const lnx_tensor flat = {y->dtype, 3, .dims = {y->dims[0], y->dims[2], y->dims[1]}};
    lnx_value *pixels =
        reshape_to(b, transpose->in[0], &flat, inferred_axis(reshape) == 2 ? 1 : -1);
    return pixels && lnx_shapes_equal(&pixels->type, &flat) ? lnx_to_channels_first(b, pixels, 3)
                                                            : NULL;
}

static lnx_value *replace_transpose(lnx_builder *b, lnx_node *node)
{
    if (node->op == &lnx_op_reshape)
        return flatten_first(b, node);
    if (node->op == &lnx_op_transpose &&
        lnx_made_by(lnx_if_unshared(node->in[0]), &lnx_op_transpose))
        return lnx_transpose(b, node->in[0], node->attrs.transpose.perm,
                             node->attrs.transpose.rank);
    bool is_reshape = node->op == &lnx_op_transpose && keeps_order(node);
    return is_reshape ? reshape_to(b, node->in[0], &node->out[0]->type, -1) : NULL;
}

const lnx_pass lnx_simplify_reshapes = {.rewrite = simplify_reshape};
const lnx_pass lnx_reshape_for_transposes = {.rewrite = replace_transpose};
