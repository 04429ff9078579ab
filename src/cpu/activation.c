/* activate, in one pass over memory. */
#include "cpu/parallel.h"

static void activate_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    const lnx_call *call = &job->call;
    const float *slopes = call->in[1] ? (const float *)call->in[1]->data + at[1] : NULL;
    job->kernels->activate((float *)call->out[0]->data + *at,
                           (const float *)call->in[0]->data + *at, count, &call->attrs->activate,
                           slopes ? slopes : &call->attrs->activate.alpha,
                           slopes ? (size_t)step[1] : 0);
}

static lnx_status run_activate(const lnx_job *job)
{
    lnx_iterator iter;
    lnx_iter_init(&iter, job->call.in[0]);
    if (job->call.in[1])
        lnx_iter_add_broadcast(&iter, job->call.in[1]);
    lnx_iter_start(&iter);
    lnx_for_rows(job, &iter, 3, activate_row);
    return LNX_OK;
}

const lnx_executor lnx_activate_executor = {
    .name = "vector", .op = &lnx_op_activate, .run = run_activate, .overwrites = 1U << 0};
