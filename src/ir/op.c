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

void lnx_copy_attrs(const lnx_op *op, lnx_attrs *zeroed, const lnx_attrs *from)
{
    zeroed->kind = from->kind;
    for (const lnx_attr_spec *spec = op->attrs; spec && spec->size; spec++)
        memcpy((char *)zeroed + spec->offset, lnx_attr_field(from, spec), spec->size);
}
