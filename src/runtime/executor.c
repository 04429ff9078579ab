/* The two executors that run an operator's own evaluate function. */
#include "runtime/executor.h"

#include "ops/ops.h"

static bool matches_reference(const lnx_node *node, const struct lnx_kernels *kernels)
{
    (void)kernels;
    return !lnx_allocates_results(node->op);
}

lnx_status lnx_run_reference(const lnx_job *job)
{
    *job->took_reference = true;
    return job->call.op->evaluate(&job->call);
}

const lnx_executor lnx_reference_executor = {
    .name = "reference", .matches = matches_reference, .run = lnx_run_reference};

/* These operators' own implementations are as fast as they need to be, so a profile gives no
 * warning for them. */
static bool matches_direct(const lnx_node *node, const struct lnx_kernels *kernels)
{
    (void)kernels;
    const lnx_op *op = node->op;
    return (lnx_allocates_results(op) && !node->region_count) || op == &lnx_op_lookup ||
           op == &lnx_op_nms || op == &lnx_op_pairwise_coupling || op == &lnx_op_require_range;
}

static lnx_status run_direct(const lnx_job *job)
{
    return job->call.op->evaluate(&job->call);
}

const lnx_executor lnx_direct_executor = {
    .name = "direct", .matches = matches_direct, .run = run_direct};
