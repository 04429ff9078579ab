/* Shares a forest's rows between threads. */
#include "ops/ml/forest.h"

#include "cpu/parallel.h"

enum { TREE_COST = 64 }; /* A rough cost of one row's way down one tree. */

typedef struct forest_work {
    const lnx_call *call;
    char *scratch;
    size_t worker_bytes;
} forest_work;

static void run_rows(const void *argument, size_t first, size_t end, size_t worker)
{
    const forest_work *work = argument;
    lnx_forest_rows(work->call, first, end, work->scratch + worker * work->worker_bytes);
}

static lnx_status run_forest(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    forest_work work = {.call = call, .worker_bytes = lnx_forest_scratch_bytes(call)};
    LNX_TRY(lnx_reserve_scratch(job, 0, &work.worker_bytes, &work.scratch));
    lnx_for_ranges(job, (size_t)call->out[0]->dims[0],
                   TREE_COST * (size_t)call->attrs->forest.trees, run_rows, &work);
    return LNX_OK;
}

const lnx_executor lnx_forest_executor = {.name = "lanes", .op = &lnx_op_forest, .run = run_forest};
