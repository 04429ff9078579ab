/* Shares a forest's rows between threads. */
#include "ops/ml/forest.h"

#include "cpu/parallel.h"

enum { TREE_COST = 64 }; /* A rough cost of one row's way down one tree. */

static void run_rows(const void *call, size_t first, size_t end, void *scratch)
{
    lnx_forest_rows(call, first, end, scratch);
}

static lnx_status run_forest(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    return lnx_for_ranges_with_scratch(job, (size_t)call->out[0]->dims[0],
                                       TREE_COST * (size_t)call->attrs->forest.trees,
                                       lnx_forest_scratch_bytes(call), run_rows, call);
}

const lnx_executor lnx_forest_executor = {.name = "lanes", .op = &lnx_op_forest, .run = run_forest};
