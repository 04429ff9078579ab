/* transpose, slice and broadcast, shared between threads. */
#include "execute/choose.h"
#include "execute/parallel.h"
#include "ops/strided.h"

typedef struct copying {
    const lnx_job *job;
    lnx_walk walk;
} copying;

/* Whether each row gathers one element from each of the same lines as the next row does. */
static bool is_transposition(const lnx_walk *walk)
{
    return walk->rank && walk->step[1] > 1 && walk->strides[1][walk->rank - 1] == 1;
}

static void copy_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const copying *c = work;
    const lnx_tensor *x = c->job->call.in[0], *y = c->job->call.out[0];
    lnx_walk walk = c->walk;
    size_t size = lnx_dtype_bytes(x->dtype, 1), length = (size_t)walk.length;
    bool weaves = length <= LNX_MOST_WOVEN;
    if (!is_transposition(&walk) || !(size == 4 || (size == 1 && weaves))) {
        lnx_walk_seek(&walk, (int64_t)first, (int64_t)(end - first));
        lnx_walk_copy(&walk, y, x, c->job->call.watch);
        return;
    }
    for (size_t row = first, rows; row < end; row += rows) {
        walk = c->walk;
        lnx_walk_seek(&walk, (int64_t)row, 1);
        rows = lnx_min(end - row, (size_t)(walk.dims[walk.rank - 1] - walk.index[walk.rank - 1]));
        char *to = (char *)y->data + (size_t)walk.at[0] * size;
        const char *from = (const char *)x->data + (size_t)walk.at[1] * size;
        if (weaves)
            c->job->kernels->weave(to, from, (size_t)walk.step[1] * size, length, rows, size);
        else
            lnx_transpose_floats(c->job, to, length * size, from, (size_t)walk.step[1] * size,
                                 length, rows);
    }
}

static lnx_status run_copy(const lnx_job *job)
{
    copying c;
    c.job = job;
    lnx_start_strided(&c.walk, &job->call);
    lnx_for_ranges(job, (size_t)c.walk.rows_left, (size_t)c.walk.length + 4, copy_rows, &c);
    return LNX_OK;
}

static const lnx_executor copy = {.name = "copy", .run = run_copy};

const lnx_executor *lnx_match_copy(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    bool is_strided =
        node->op == &lnx_op_transpose || node->op == &lnx_op_slice || node->op == &lnx_op_broadcast;
    /* Threads could share a byte of smaller elements. */
    return is_strided && lnx_dtype_bits(node->in[0]->type.dtype) >= 8 ? &copy : NULL;
}
