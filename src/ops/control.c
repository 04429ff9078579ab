/* Control flow. The runtime runs the operators that have regions. */
#include "ops/ops.h"

const lnx_op lnx_op_if = {.name = "if", .required = 1, .traits = LNX_VARIADIC | LNX_HAS_REGIONS};

const lnx_op lnx_op_loop = {
    .name = "loop", .required = 2, .traits = LNX_VARIADIC | LNX_HAS_REGIONS};

static lnx_status evaluate_fail(const lnx_call *call)
{
    const lnx_string *message = call->in[0]->data;
    return lnx_refuse(call, "%.*s", (int)message->size, message->data);
}

const lnx_op lnx_op_fail = {.name = "fail", .required = 1, .evaluate = evaluate_fail};
