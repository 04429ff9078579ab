/* affine, in one pass over memory. */
#include <math.h>

#include "cpu/chunk.h"
#include "cpu/strides.h"

static void apply(const lnx_job *job, float *y, const void *const *x, size_t scale_step,
                  size_t bias_step, size_t count)
{
    const lnx_bounds *bounds = &job->call.attrs->affine.clamp;
    job->kernels->affine(y, x[0], x[1], scale_step, x[2], bias_step, count,
                         bounds->applies ? bounds->low : -INFINITY,
                         bounds->applies ? bounds->high : INFINITY);
}

static void affine_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    apply(job, y, x, 1, 1, count);
}

static void quantize_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    lnx_chunk reals;
    apply(job, reals.floats, x, 1, 1, count);
    job->kernels->quantize(y, reals.floats, count, 1, true, job->call.attrs->affine.zero, 0);
}

static void affine_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    const void *x[3];
    for (size_t k = 0; k < LNX_COUNT_OF(x); k++)
        x[k] = (const float *)job->call.in[k]->data + at[k + 1];
    apply(job, (float *)job->call.out[0]->data + at[0], x, (size_t)step[2], (size_t)step[3], count);
}

static lnx_status run_affine(const lnx_job *job)
{
    lnx_iterator iter;
    lnx_start_rows(&iter, job);
    if (job->call.attrs->affine.quantizes)
        lnx_for_chunks(job, &iter, 3, quantize_chunk);
    else if (lnx_prefers_chunks(job, &iter))
        lnx_for_chunks(job, &iter, 2, affine_chunk);
    else
        lnx_for_rows(job, &iter, 2, affine_row);
    return LNX_OK;
}

static bool takes_stride(const lnx_node *node, size_t tensor)
{
    return !node->attrs.affine.quantizes && lnx_takes_long_strides(node, tensor);
}

const lnx_executor lnx_affine_executor = {.name = "vector",
                                          .op = &lnx_op_affine,
                                          .run = run_affine,
                                          .overwrites = 1U << 0,
                                          .takes_stride = takes_stride};
