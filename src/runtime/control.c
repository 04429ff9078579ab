/* Runs the operators that have regions. */
#include "base/element.h"
#include "runtime/frame.h"

static lnx_status run_if(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    if (!lnx_is_single(call->in[0]))
        return lnx_refuse(call, "the condition must have one element, but is %s",
                          LNX_TYPE(call->in[0]));
    lnx_frame *branch = &job->regions[lnx_get_bits(call->in[0], 0) ? 0 : 1];
    for (size_t i = 1; i < call->input_count; i++)
        lnx_frame_set_input(branch, i - 1, call->in[i]);
    LNX_TRY(lnx_frame_run(branch, call->error));
    for (size_t i = 0; i < call->output_count; i++)
        *call->out[i] = branch->outputs[i];
    return LNX_OK;
}

const lnx_executor lnx_if_executor = {.name = "branch", .run = run_if};
