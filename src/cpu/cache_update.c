/* cache_update, with the cache's heads shared between threads. */
#include "ops/nn/cache_update.h"

#include "cpu/parallel.h"

static void update_slabs(const void *call, size_t first, size_t end, size_t worker)
{
    (void)worker;
    lnx_update_slabs(call, first, end);
}

static lnx_status run_update(const lnx_job *job)
{
    LNX_TRY(lnx_check_starts(&job->call));
    lnx_span span = lnx_span_of(job->call.out[0], 0, lnx_call_axis(&job->call));
    lnx_for_ranges(job, span.length, span.inner, update_slabs, &job->call);
    return LNX_OK;
}

const lnx_executor lnx_cache_update_executor = {.name = "copy",
                                                .op = &lnx_op_cache_update,
                                                .matches = lnx_takes_whole_bytes,
                                                .run = run_update};
