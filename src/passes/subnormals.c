/* Softmax, sigmoid and softplus give 0 for a subnormal result, since making one is slow. A
 * logarithm or a quotient would turn that 0 into an infinity, so before one they keep it. */
#include "passes/pass.h"

static lnx_value *keep(lnx_builder *b, lnx_node *node)
{
    (void)b;
    bool flushes = lnx_node_is(node, &lnx_op_softmax, LNX_SOFTMAX) ||
                   lnx_node_is(node, &lnx_op_unary, LNX_SIGMOID) ||
                   lnx_node_is(node, &lnx_op_unary, LNX_SOFTPLUS);
    if (flushes && lnx_is_sensitive(node))
        node->attrs.activation.keeps_subnormals = true;
    return NULL;
}

const lnx_pass lnx_keep_subnormals = {.rewrite = keep, .hazards = LNX_SINGULARITIES};
