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
    static const lnx_op *const ops[] = {
        &lnx_op_bitcast,           &lnx_op_det,    &lnx_op_dft,           &lnx_op_inverse,
        &lnx_op_joint_nms,         &lnx_op_lookup, &lnx_op_nms,           &lnx_op_nonzero,
        &lnx_op_pairwise_coupling, &lnx_op_range,  &lnx_op_require_range, &lnx_op_unique};
    for (size_t i = 0; i < LNX_COUNT_OF(ops); i++)
        if (node->op == ops[i])
            return true;
    if (node->op == &lnx_op_compare)
        return node->in[0]->type.dtype == LNX_STRING;
    return lnx_allocates_results(node->op) && !node->region_count;
}

static lnx_status run_direct(const lnx_job *job)
{
    return job->call.op->evaluate(&job->call);
}

const lnx_executor lnx_direct_executor = {
    .name = "direct", .matches = matches_direct, .run = run_direct};
