/* What running a step and running a chain share. */
#pragma once

#include "os/system.h"
#include "runtime/frame.h"

static inline lnx_job lnx_make_job(lnx_frame *frame, size_t index, lnx_error *error)
{
    const lnx_step *step = &frame->plan->steps[index];
    lnx_job job = {.call = lnx_node_call(step->node, frame->tensors + step->first_tensor, error),
                   .kernels = frame->workspace->kernels,
                   .threads = frame->workspace->threads,
                   .packed = step->packed,
                   .frame = frame,
                   .regions = frame->regions[index],
                   .took_reference = &frame->profiles[index].took_reference};
    job.call.scratch = &frame->workspace->scratch;
    job.call.heap = &frame->workspace->heap;
    job.call.cancel = &frame->workspace->cancel;
    return job;
}

/* Returns the time since the last call, while profiling. */
static inline double lnx_take_time(lnx_workspace *workspace)
{
    double started = workspace->clock;
    workspace->clock = lnx_now();
    return workspace->clock - started;
}
