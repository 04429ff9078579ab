/* Reductions. */
#include "import/rule.h"

static void lower_reduce(lnx_builder *b, lnx_site *n)
{
    int flags = (lnx_attr_int(n, "keepdims") ? LNX_KEEP_DIMS : 0) |
                (lnx_attr_int(n, "noop_with_empty_axes") ? LNX_NO_AXES_NO_OP : 0);
    n->out[0] = lnx_reduce(b, n->rule->variant, n->in[0], lnx_attr_or_input(n, "axes", 1), flags);
}

/* The axes are an attribute at first, and an input from the given opset on. */
#define REDUCTION(op, input_since, lower, kind)                                           \
    LNX_RULE(op, 1, (input_since)-1, {1, 1}, {1, 1}, "axes:I keepdims:i=1", lower, kind), \
        LNX_RULE(op, input_since, LNX_LATEST, {1, 2}, {1, 1},                             \
                 "keepdims:i=1 noop_with_empty_axes:i=0", lower, kind)

const lnx_rule lnx_reduce_rules[] = {
    REDUCTION("ReduceMax", 18, lower_reduce, LNX_REDUCE_MAX),
    REDUCTION("ReduceMean", 18, lower_reduce, LNX_REDUCE_MEAN),
    REDUCTION("ReduceMin", 18, lower_reduce, LNX_REDUCE_MIN),
    REDUCTION("ReduceProd", 18, lower_reduce, LNX_REDUCE_PRODUCT),
    REDUCTION("ReduceSum", 13, lower_reduce, LNX_REDUCE_SUM),
    {0},
};
