/* Absorbs a transpose of the second operand into a matmul, as the transB of BLAS does. */
#include "passes/pass.h"

/* An operand of open rank needs its transpose, which checks that rank in the run. */
static bool swaps_last_axes(const lnx_node *transpose)
{
    int rank = transpose->attrs.transpose.rank;
    for (int axis = 0; axis < rank - 2; axis++)
        if (transpose->attrs.transpose.perm[axis] != axis)
            return false;
    return rank >= 2 && transpose->in[0]->type.rank == rank &&
           transpose->attrs.transpose.perm[rank - 1] == rank - 2;
}

static lnx_value *absorb(lnx_builder *b, lnx_node *node)
{
    if (node->op != &lnx_op_matmul || node->attrs.dtype != LNX_FLOAT32)
        return NULL;
    const lnx_node *transpose = lnx_made_by(node->in[LNX_LAYER_W], &lnx_op_transpose);
    lnx_value **in = transpose && swaps_last_axes(transpose) ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return NULL;
    in[LNX_LAYER_W] = transpose->in[0];
    lnx_attrs attrs = node->attrs;
    attrs.layer.transposed_w = true;
    return lnx_remake(b, node, &attrs, in, NULL);
}

const lnx_pass lnx_absorb_transposes = {.rewrite = absorb};
