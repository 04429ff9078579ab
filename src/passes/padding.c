/* Lets a convolution absorb the zeros that a pad puts around its input. */
#include "passes/pass.h"

/* Adds the pad's amounts to the window. False unless they all lie on the window's axes. */
static bool add_padding(lnx_window *window, const lnx_node *pad, const lnx_node *transpose)
{
    const lnx_value *amounts = pad->in[1], *axes = pad->in[3];
    if (!lnx_is_constant(amounts) || (axes && !lnx_is_constant(axes)) ||
        (pad->in[2] && lnx_number(pad->in[2]) != 0) || pad->out[0]->type.rank != window->rank + 2)
        return false;
    size_t count = lnx_tensor_count(&amounts->type) / 2;
    for (size_t i = 0; i < 2 * count; i++) {
        size_t place = i < count ? i : i - count;
        int64_t amount = lnx_get_int(&amounts->type, i);
        int padded =
            lnx_axis_of(pad->out[0], axes ? lnx_get_int(&axes->type, place) : (int64_t)place);
        int axis = 0;
        while (axis < window->rank &&
               (transpose ? transpose->attrs.transpose.perm[axis + 1] : axis + 1) != padded)
            axis++;
        if (amount == 0)
            continue;
        int32_t *side = i < count ? window->pad_before : window->pad_after;
        if (axis == window->rank || amount < 0 || amount > INT32_MAX - side[axis])
            return false;
        side[axis] += (int32_t)amount;
    }
    return true;
}

static lnx_value *absorb(lnx_builder *b, lnx_node *node)
{
    if (node->op != &lnx_op_conv || node->attrs.window.padding != LNX_PAD_EXPLICIT)
        return NULL;
    const lnx_node *transpose = lnx_made_by(node->in[LNX_LAYER_X], &lnx_op_transpose);
    const lnx_node *pad = lnx_made_by_kind(transpose ? transpose->in[0] : node->in[LNX_LAYER_X],
                                           &lnx_op_pad, LNX_FILL_CONSTANT);
    lnx_attrs attrs = node->attrs;
    bool suits = pad && (!transpose || transpose->attrs.transpose.rank) &&
                 add_padding(&attrs.window, pad, transpose);
    lnx_value **in = suits ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return NULL;
    in[LNX_LAYER_X] = transpose ? lnx_reapply(b, transpose, pad->in[0]) : pad->in[0];
    return lnx_remake(b, node, &attrs, in, NULL);
}

const lnx_pass lnx_absorb_padding = {.rewrite = absorb};
