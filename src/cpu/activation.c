/* activate, in one pass over memory. */
#include "cpu/strides.h"

static void activate_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    const lnx_call *call = &job->call;
    const float *slopes = call->in[1] ? (const float *)call->in[1]->data + at[2] : NULL;
    job->kernels->activate((float *)call->out[0]->data + *at,
                           (const float *)call->in[0]->data + at[1], count, &call->attrs->activate,
                           slopes ? slopes : &call->attrs->activate.alpha,
                           slopes ? (size_t)step[2] : 0);
}

static lnx_status run_activate(const lnx_job *job)
{
    lnx_iterator iter;
    lnx_start_rows(&iter, job);
    lnx_for_rows(job, &iter, 3, activate_row);
    return LNX_OK;
}

const lnx_executor lnx_activate_executor = {.name = "vector",
                                            .op = &lnx_op_activate,
                                            .run = run_activate,
                                            .overwrites = 1U << 0,
                                            .takes_stride = lnx_takes_long_strides};
