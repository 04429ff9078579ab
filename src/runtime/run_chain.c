#include "runtime/run_chain.h"

#include "runtime/chain.h"
#include "runtime/job.h"
#include "runtime/placement.h"

static lnx_status run_together(lnx_frame *frame, const lnx_step *steps, lnx_job *jobs, size_t count,
                               double *seconds)
{
    LNX_TRY(lnx_place_result(frame, steps[count - 1].node->out[0], jobs->call.error));
    for (size_t i = 0; i < count; i++)
        jobs[i].strides = steps[i].has_strides ? lnx_list_strides(frame, &steps[i]) : NULL;
    return steps->executor->chainer->run(steps, jobs, count,
                                         frame->workspace->is_profiling ? seconds : NULL);
}

/* Divides the time of steps that ran together as one thread's was divided, or else evenly. */
static void share_time(lnx_frame *frame, size_t first, const double *seconds, size_t count)
{
    double elapsed = lnx_take_time(frame->workspace), sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += seconds[i];
    for (size_t i = 0; i < count; i++)
        frame->profiles[first + i].seconds +=
            sum > 0 ? elapsed * seconds[i] / sum : elapsed / (double)count;
}

lnx_status lnx_run_chain(lnx_frame *frame, size_t first, lnx_error *error)
{
    const lnx_step *steps = &frame->plan->steps[first];
    const size_t length = (size_t)steps->chain_after + 1;
    lnx_job jobs[LNX_MAX_CHAIN];
    for (size_t i = 0; i < length; i++)
        jobs[i] = lnx_make_job(frame, first + i, error);
    for (size_t i = 0, count; i < length; i += count) {
        double seconds[LNX_MAX_CHAIN] = {0};
        count = steps->executor->chainer->count(&steps[i], &jobs[i], length - i);
        LNX_TRY(count > 1 ? run_together(frame, &steps[i], &jobs[i], count, seconds)
                          : lnx_place_and_run(frame, &steps[i], &jobs[i]));
        if (frame->workspace->is_profiling)
            share_time(frame, first + i, seconds, count);
    }
    return LNX_OK;
}
