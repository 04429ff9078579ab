/* Reductions, and running totals. */
#include <float.h>

#include "rules/lowering.h"

static lnx_value *reduce(lnx_node_context *n, lnx_reduce_kind kind, lnx_value *x, bool keeps_dims)
{
    int flags = (keeps_dims || lnx_attr_flag(n, "keepdims") ? LNX_KEEP_DIMS : 0) |
                (lnx_attr_flag(n, "noop_with_empty_axes") ? LNX_NO_AXES_NO_OP : 0);
    return lnx_reduce(n->b, kind, x, lnx_attr_or_input(n, "axes", 1), flags);
}

static lnx_value *sum(lnx_node_context *n, lnx_value *x)
{
    return reduce(n, LNX_REDUCE_SUM, x, false);
}

static void lower_reduce(lnx_builder *b, lnx_node_context *n)
{
    (void)b;
    n->out[0] = reduce(n, n->rule->variant, n->in[0], false);
}

static void lower_sum_square(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]);
    lnx_cast_output(n, sum(n, lnx_mul(b, x, x)));
}

static void lower_l1(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = sum(n, lnx_unary(b, LNX_ABS, n->in[0]));
}

static void lower_l2(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_as_float(b, n->in[0]), *squares = sum(n, lnx_mul(b, x, x));
    lnx_cast_output(n, lnx_unary(b, LNX_SQRT, squares));
}

static void lower_log_sum(lnx_builder *b, lnx_node_context *n)
{
    lnx_cast_output(n, lnx_unary(b, LNX_LOG, sum(n, lnx_as_float(b, n->in[0]))));
}

/* Subtracting the maximum keeps exp from overflowing. It is clamped, since inf - inf is NaN. */
static void lower_log_sum_exp(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_as_float(b, n->in[0]);
    double limit = x->type.dtype == LNX_FLOAT64 ? DBL_MAX : FLT_MAX;
    lnx_value *shift = lnx_clamp_to(b, reduce(n, LNX_REDUCE_MAX, x, true),
                                    lnx_scalar_like(b, x, -limit), lnx_scalar_like(b, x, limit));
    lnx_value *total = sum(n, lnx_unary(b, LNX_EXP, lnx_sub(b, x, shift)));
    lnx_cast_output(n, lnx_add(b, lnx_unary(b, LNX_LOG, total), sum(n, shift)));
}

static void lower_cumulate(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.kind = n->rule->variant,
                       .cumulate.exclusive = lnx_attr_flag(n, "exclusive"),
                       .cumulate.reversed = lnx_attr_flag(n, "reverse")};
    n->out[0] = lnx_emit(b, &lnx_op_cumulate, &attrs, n->in, 2);
}

static void lower_log_cum_sum_exp(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.kind = LNX_REDUCE_SUM, .cumulate.of_logarithms = true};
    n->out[0] =
        LNX_EMIT(b, &lnx_op_cumulate, &attrs, n->in[0], LNX_INTS(b, lnx_attr_int32(n, "axis")));
}

/* The axes are an attribute at first, and an input from the given opset on. */
#define REDUCTION(op, input_since, lower, kind)                                           \
    LNX_RULE(op, 1, (input_since)-1, {1, 1}, {1, 1}, "axes:I keepdims:i=1", lower, kind), \
        LNX_RULE(op, input_since, LNX_LATEST, {1, 2}, {1, 1},                             \
                 "keepdims:i=1 noop_with_empty_axes:i=0", lower, kind)

const lnx_rule lnx_reduce_rules[] = {
    LNX_RULE("CumProd", 26, LNX_LATEST, {2, 2}, {1, 1}, "exclusive:i=0 reverse:i=0", lower_cumulate,
             LNX_REDUCE_PRODUCT),
    LNX_RULE("CumSum", 11, LNX_LATEST, {2, 2}, {1, 1}, "exclusive:i=0 reverse:i=0", lower_cumulate,
             LNX_REDUCE_SUM),
    LNX_RULE("LogCumSumExp", 29, LNX_LATEST, {1, 1}, {1, 1}, "axis:i=0", lower_log_cum_sum_exp),
    REDUCTION("ReduceL1", 18, lower_l1, 0),
    REDUCTION("ReduceL2", 18, lower_l2, 0),
    REDUCTION("ReduceLogSum", 18, lower_log_sum, 0),
    REDUCTION("ReduceLogSumExp", 18, lower_log_sum_exp, 0),
    REDUCTION("ReduceMax", 18, lower_reduce, LNX_REDUCE_MAX),
    REDUCTION("ReduceMean", 18, lower_reduce, LNX_REDUCE_MEAN),
    REDUCTION("ReduceMin", 18, lower_reduce, LNX_REDUCE_MIN),
    REDUCTION("ReduceProd", 18, lower_reduce, LNX_REDUCE_PRODUCT),
    REDUCTION("ReduceSum", 13, lower_reduce, LNX_REDUCE_SUM),
    REDUCTION("ReduceSumSquare", 18, lower_sum_square, 0),
    {0},
};
