#include "ir/op.h"

lnx_status lnx_infer(const lnx_call *call)
{
    LNX_TRY(call->op->infer(call));
    for (size_t i = 0; i < call->output_count; i++)
        LNX_TRY(lnx_tensor_check_size(call->out[i], call->error));
    return LNX_OK;
}

bool lnx_results_empty(const lnx_call *call)
{
    for (size_t i = 0; i < call->output_count; i++)
        if (lnx_tensor_count(call->out[i]))
            return false;
    return true;
}
