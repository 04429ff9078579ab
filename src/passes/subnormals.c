/* Softmax, sigmoid and softplus give 0 for a subnormal result, which costs a hundred cycles to
 * make. A logarithm or a quotient would turn that 0 into an infinity, so before one they keep it.
 */
#include "passes/pass.h"

static lnx_value *keep(lnx_builder *b, lnx_node *node)
{
    (void)b;
    bool flushes = lnx_node_is(node, &lnx_op_softmax, LNX_SOFTMAX) ||
                   lnx_node_is(node, &lnx_op_unary, LNX_SIGMOID) ||
                   lnx_node_is(node, &lnx_op_unary, LNX_SOFTPLUS);
    if (flushes && lnx_is_sensitive(node))
        node->attrs.flags |= LNX_KEEPS_SUBNORMALS;
    return NULL;
}

void lnx_keep_subnormals(lnx_builder *b)
{
    lnx_mark_sensitive(b->graph, LNX_SINGULARITIES);
    lnx_rewrite_all(b, keep);
}
