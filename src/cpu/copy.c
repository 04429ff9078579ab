/* transpose, slice and broadcast, shared between threads. */
#include "cpu/parallel.h"
#include "ops/tensor/strided.h"

typedef struct copying {
    const lnx_job *job;
    lnx_iterator iter;
} copying;

/* Whether a row is a column of the source, and the next row is the next column. */
static bool is_transposition(const lnx_iterator *iter)
{
    return iter->rank && iter->step[1] > 1 && iter->strides[1][iter->rank - 1] == 1;
}

static void copy_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const copying *c = work;
    const lnx_tensor *x = c->job->call.in[0], *y = c->job->call.out[0];
    lnx_iterator iter = c->iter;
    size_t size = lnx_dtype_bytes(x->dtype, 1), length = (size_t)iter.length;
    bool zips = length <= LNX_MAX_ZIPPED;
    if (!is_transposition(&iter) || !(size == 4 || (size == 1 && zips))) {
        lnx_iter_seek(&iter, (int64_t)first, (int64_t)(end - first));
        lnx_iter_copy(&iter, y, x, c->job->call.cancel);
        return;
    }
    for (size_t row = first, rows; row < end; row += rows) {
        iter = c->iter;
        lnx_iter_seek(&iter, (int64_t)row, 1);
        rows = lnx_min(end - row, (size_t)(iter.dims[iter.rank - 1] - iter.index[iter.rank - 1]));
        char *to = (char *)y->data + (size_t)iter.at[0] * size;
        const char *from = (const char *)x->data + (size_t)iter.at[1] * size;
        if (zips)
            c->job->kernels->zip(to, from, (size_t)iter.step[1] * size, length, rows, size);
        else
            lnx_transpose_floats(c->job, to, length * size, from, (size_t)iter.step[1] * size,
                                 length, rows);
    }
}

static lnx_status run_copy(const lnx_job *job)
{
    copying c;
    c.job = job;
    lnx_start_strided(&c.iter, &job->call);
    lnx_for_ranges(job, (size_t)c.iter.rows_left, (size_t)c.iter.length + 4, copy_rows, &c);
    return LNX_OK;
}

static bool matches_copy(const lnx_node *node, const lnx_kernels *kernels)
{
    bool is_strided =
        node->op == &lnx_op_transpose || node->op == &lnx_op_slice || node->op == &lnx_op_broadcast;
    return is_strided && lnx_takes_whole_bytes(node, kernels);
}

const lnx_executor lnx_copy_executor = {.name = "copy", .matches = matches_copy, .run = run_copy};
