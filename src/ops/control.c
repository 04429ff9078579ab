/* The operators of control flow. The runtime runs those that have regions. */
#include "ops/infer.h"

static bool has_scalar_controls(const lnx_node *node)
{
    for (size_t i = 0; i < node->op->required; i++)
        if (!lnx_dtype_in(node->in[i]->type.dtype, LNX_SCALARS))
            return false;
    return true;
}

/* (condition, captures...): runs region 0 if the condition holds, else region 1. */
const lnx_op lnx_op_if =
    LNX_OP(if, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = LNX_ANY_RESULTS, .traits = LNX_VARIADIC | LNX_HAS_REGIONS,
           .check = has_scalar_controls);

static bool has_carried_values(const lnx_node *node)
{
    return has_scalar_controls(node) &&
           (size_t)node->attrs.loop.carried <= lnx_min(node->input_count - 2, node->output_count);
}

/* (most trips, condition, carried..., captures...): the region takes (trip, carried...,
 * captures...) and gives (condition, carried..., rows...). The results are the last carried values,
 * and a stack of each row. */
const lnx_op lnx_op_loop =
    LNX_OP(loop, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .results = LNX_ANY_RESULTS, .traits = LNX_VARIADIC | LNX_HAS_REGIONS,
           LNX_ATTRS(LNX_INT_ATTR(loop, carried, 0, INT32_MAX)), .check = has_carried_values);

static lnx_status evaluate_fail(const lnx_call *call)
{
    const lnx_string *message = call->in[0]->data;
    return lnx_refuse(call, "%.*s", (int)message->size, message->data);
}

/* (constant message): refuses the run. */
const lnx_op lnx_op_fail =
    LNX_OP(fail, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = LNX_ANY_RESULTS, .evaluate = evaluate_fail);
