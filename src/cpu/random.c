/* random, with vectorized logarithms. Their last bit, which only a float64 would show, may not be
 * the reference evaluator's. */
#include "ops/tensor/random.h"

#include "cpu/kernels/typed.h"
#include "cpu/parallel.h"

static lnx_status run_random(const lnx_job *job)
{
    const bool is_double = job->call.out[0]->dtype == LNX_FLOAT64;
    return lnx_draw_numbers(&job->call, is_double ? NULL : job->kernels->typed->double_function);
}

const lnx_executor lnx_random_executor = {
    .name = "vector", .op = &lnx_op_random, .run = run_random};
