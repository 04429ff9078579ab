/* transpose, slice and broadcast, shared between threads. */
#include "cpu/strides.h"
#include "ops/tensor/strided.h"

/* These are round figures. */
enum {
    MIN_STEPPED = 16,     /* A shorter row does not fill a vector. */
    SMALL_BLOCK = 512,    /* In bytes. */
    MAX_LENGTH = 1 << 20, /* A longer row is cut, so that it can be cancelled. */
    BAND = 4096           /* The columns that interleaved rows take at a time, within the cache. */
};

/* How a block of rows is copied. They follow each other along the innermost outer axis. */
typedef enum method { BY_ITERATOR, BY_RUNS, BY_STEPS, BY_ZIPPING, BY_TRANSPOSING } method;

typedef struct copying {
    const lnx_job *job;
    lnx_iterator iter;
    method method;
} copying;

static void swap_with_next(lnx_iterator *iter, int axis)
{
    int64_t *lists[] = {iter->dims, iter->strides[0], iter->strides[1]};
    for (size_t i = 0; i < LNX_COUNT_OF(lists); i++) {
        int64_t moved = lists[i][axis];
        lists[i][axis] = lists[i][axis + 1];
        lists[i][axis + 1] = moved;
    }
}

/* Makes the axis along which the source is dense the innermost outer one, so that a block of rows
 * uses all of each cache line that it reads. Short rows and small blocks gain nothing by it. */
static void follow_source(lnx_iterator *iter)
{
    if (iter->step[1] <= 1 || iter->length <= LNX_MAX_ZIPPED)
        return;
    for (int axis = 0; axis + 1 < iter->rank; axis++) {
        if (iter->strides[1][axis] != 1 ||
            (iter->length < MIN_STEPPED && iter->dims[axis] < LNX_MAX_ZIPPED))
            continue;
        swap_with_next(iter, axis);
    }
}

/* A block of a few short rows does not repay its call, so the axis before theirs makes the blocks,
 * if it is longer. */
static void lengthen_blocks(lnx_iterator *iter, size_t size)
{
    const int last = iter->rank - 1;
    if (last > 0 && iter->step[1] == 1 && iter->dims[last] <= LNX_MAX_ZIPPED &&
        iter->dims[last - 1] >= MIN_STEPPED && iter->strides[1][last - 1] >= 0 &&
        (size_t)(iter->length * iter->dims[last]) * size <= SMALL_BLOCK)
        swap_with_next(iter, last - 1);
}

static method choose_method(const lnx_iterator *iter, size_t size)
{
    int64_t step = iter->step[1], row_step = iter->rank ? iter->strides[1][iter->rank - 1] : 0;
    bool has_kernels = size == 1 || size == 4;
    if (step == 1)
        return row_step >= 0 && iter->length <= MAX_LENGTH ? BY_RUNS : BY_ITERATOR;
    if (size == 8 && step == 0 && iter->length >= MIN_STEPPED)
        return BY_STEPS;
    if (has_kernels && step >= -1 && step <= LNX_MAX_ZIPPED && iter->length >= MIN_STEPPED)
        return BY_STEPS;
    /* In a transposition, a row is a column of the source, and the next row is the next column. */
    if (size > 4 || step < 0 || row_step != 1)
        return BY_ITERATOR;
    if (iter->length <= LNX_MAX_ZIPPED)
        return has_kernels ? BY_ZIPPING : BY_ITERATOR;
    return size == 4 || iter->length <= MAX_LENGTH ? BY_TRANSPOSING : BY_ITERATOR;
}

static void copy_block(const copying *c, const lnx_iterator *iter, size_t rows, size_t size)
{
    const lnx_job *job = c->job;
    char *to = (char *)job->call.out[0]->data + (size_t)iter->at[0] * size;
    const char *from = (const char *)job->call.in[0]->data + (size_t)iter->at[1] * size;
    size_t length = (size_t)iter->length, step = (size_t)iter->step[1] * size;
    ptrdiff_t row_step = iter->rank ? iter->strides[1][iter->rank - 1] * (ptrdiff_t)size : 0;
    size_t stride = iter->rank ? (size_t)iter->strides[0][iter->rank - 1] * size : 0;
    if (c->method == BY_RUNS) {
        job->kernels->copy_rows(to, stride, from, (size_t)row_step, rows, length * size);
    } else if (c->method == BY_ZIPPING) {
        job->kernels->zip(to, from, step, length, rows, size);
    } else if (c->method == BY_TRANSPOSING && size == 4) {
        lnx_transpose_floats(job, to, stride, from, step, length, rows);
    } else if (c->method == BY_TRANSPOSING) {
        job->kernels->transpose_narrow(to, stride, from, step, length, rows, size);
    } else {
        for (size_t at = 0; at < length; at += BAND) {
            if (at && at % MAX_LENGTH == 0 && lnx_is_cancelled(job->call.cancel))
                return;
            const char *band = from + (ptrdiff_t)(at * size) * iter->step[1];
            for (size_t row = 0; row < rows; row++)
                job->kernels->copy_stepping(to + row * stride + at * size,
                                            band + (ptrdiff_t)row * row_step, iter->step[1],
                                            lnx_min(length - at, BAND), size);
        }
    }
}

static void copy_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const copying *c = work;
    const lnx_tensor *x = c->job->call.in[0], *y = c->job->call.out[0];
    lnx_iterator iter = c->iter;
    lnx_iter_seek(&iter, (int64_t)first, (int64_t)(end - first));
    if (c->method == BY_ITERATOR) {
        lnx_iter_copy(&iter, y, x, c->job->call.cancel);
        return;
    }
    const size_t size = lnx_dtype_bytes(x->dtype, 1);
    for (int last = iter.rank - 1; iter.rows_left; lnx_iter_next(&iter)) {
        int64_t rows =
            last < 0 ? 1 : lnx_clamp(iter.dims[last] - iter.index[last], 1, iter.rows_left);
        copy_block(c, &iter, (size_t)rows, size);
        lnx_iter_skip(&iter, rows - 1);
    }
}

static lnx_status run_copy(const lnx_job *job)
{
    copying c;
    c.job = job;
    lnx_init_strided(&c.iter, &job->call);
    lnx_apply_stride(&c.iter, 0, job, job->call.input_count);
    lnx_iter_start(&c.iter);
    follow_source(&c.iter);
    lengthen_blocks(&c.iter, lnx_dtype_bytes(job->call.in[0]->dtype, 1));
    c.method = choose_method(&c.iter, lnx_dtype_bytes(job->call.in[0]->dtype, 1));
    lnx_for_ranges(job, (size_t)c.iter.rows_left, (size_t)c.iter.length + 4, copy_rows, &c);
    return LNX_OK;
}

static bool matches_copy(const lnx_node *node, const lnx_kernels *kernels)
{
    bool is_strided =
        node->op == &lnx_op_transpose || node->op == &lnx_op_slice || node->op == &lnx_op_broadcast;
    return is_strided && lnx_takes_whole_bytes(node, kernels);
}

/* Shorter rows are zipped, which needs a dense result. */
static bool takes_stride(const lnx_node *node, size_t tensor)
{
    return tensor == node->input_count &&
           lnx_dim(&node->out[0]->type, node->out[0]->type.rank - 1) > LNX_MAX_ZIPPED;
}

const lnx_executor lnx_copy_executor = {
    .name = "copy", .matches = matches_copy, .run = run_copy, .takes_stride = takes_stride};
