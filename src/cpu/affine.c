/* affine, in one pass over memory. */
#include "cpu/strides.h"

/* The floats that go through all three kernels before the next ones do: a round figure, with which
 * they stay in the first-level cache. */
enum { PIECE = 1024 };

static void affine_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    const lnx_call *call = &job->call;
    const lnx_bounds *bounds = &call->attrs->affine.clamp;
    const float *x = (const float *)call->in[0]->data + at[1];
    const float *scale = (const float *)call->in[1]->data + at[2];
    const float *bias = (const float *)call->in[2]->data + at[3];
    size_t scale_step = (size_t)step[2], bias_step = (size_t)step[3];
    for (size_t i = 0; i < count; i += PIECE) {
        float *y = (float *)call->out[0]->data + at[0] + i;
        size_t length = lnx_min(PIECE, count - i);
        job->kernels->mul(y, x + i, 1, scale + i * scale_step, scale_step, length);
        job->kernels->add(y, y, 1, bias + i * bias_step, bias_step, length);
        if (bounds->applies)
            job->kernels->clamp(y, y, length, bounds->low, bounds->high);
    }
}

static lnx_status run_affine(const lnx_job *job)
{
    lnx_iterator iter;
    lnx_start_rows(&iter, job);
    lnx_for_rows(job, &iter, 2, affine_row);
    return LNX_OK;
}

const lnx_executor lnx_affine_executor = {.name = "vector",
                                          .op = &lnx_op_affine,
                                          .run = run_affine,
                                          .overwrites = 1U << 0,
                                          .takes_stride = lnx_takes_any_stride};
