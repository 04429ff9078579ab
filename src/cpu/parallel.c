#include "cpu/parallel.h"

/* These are round figures, and any within a factor of two does. */
enum {
    MIN_TASK_COST = 16384, /* A few microseconds, which is what moving work to a core costs. */
    TASKS_PER_THREAD = 4,  /* With several tasks each, a thread that runs late is helped. */
    SLICE_COST = 1 << 24,  /* About ten milliseconds, between checks for cancellation. */
    ROW_GRAIN = 64 /* Rows are cut at multiples of this, so that threads share no cache line. */
};

size_t lnx_task_count(const lnx_job *job, size_t cost)
{
    size_t threads = lnx_threads_count(job->threads);
    size_t tasks = lnx_min(cost / MIN_TASK_COST, threads * TASKS_PER_THREAD);
    if (threads == 1 || tasks < 2)
        return 1;
    return tasks > threads ? tasks / threads * threads : tasks;
}

typedef struct ranges {
    lnx_range_fn *run;
    const void *work;
    lnx_cancel_token *cancel;
    size_t count, tasks, item_cost;
} ranges;

static void run_range(const void *job, size_t task, size_t worker)
{
    const ranges *r = job;
    size_t first = lnx_share(r->count, r->tasks, task),
           end = lnx_share(r->count, r->tasks, task + 1);
    size_t slice = lnx_times(end - first, r->item_cost) > SLICE_COST ? SLICE_COST / r->item_cost + 1
                                                                     : end - first;
    for (; first < end && !lnx_is_cancelled(r->cancel); first += slice)
        r->run(r->work, first, lnx_min(first + slice, end), worker);
}

void lnx_for_ranges(const lnx_job *job, size_t count, size_t item_cost, lnx_range_fn *run,
                    const void *work)
{
    size_t cost = lnx_times(count, item_cost), tasks = lnx_min(lnx_task_count(job, cost), count);
    if (tasks == 1 && cost <= SLICE_COST)
        run(work, 0, count, 0);
    else
        lnx_threads_run(job->threads, run_range,
                        &(ranges){run, work, job->call.cancel, count, tasks, item_cost}, tasks);
}

typedef struct rows {
    const lnx_job *job;
    const lnx_iterator *iter;
    lnx_row_fn *run;
    size_t count;
} rows;

static void run_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const rows *r = work;
    lnx_iterator iter = *r->iter;
    size_t length = (size_t)iter.length, skipped = first * ROW_GRAIN % length;
    lnx_iter_seek(&iter, (int64_t)(first * ROW_GRAIN / length), iter.rows_left);
    for (size_t left = lnx_min(end * ROW_GRAIN, r->count) - first * ROW_GRAIN; left; skipped = 0) {
        size_t count = lnx_min(length - skipped, left);
        int64_t at[LNX_ITER_OPERANDS];
        for (int k = 0; k < iter.operands; k++)
            at[k] = iter.at[k] + (int64_t)skipped * iter.step[k];
        r->run(r->job, at, iter.step, count);
        left -= count;
        lnx_iter_next(&iter);
    }
}

void lnx_for_rows(const lnx_job *job, const lnx_iterator *iter, size_t element_cost,
                  lnx_row_fn *run)
{
    rows r = {job, iter, run, (size_t)(iter->rows_left * iter->length)};
    if (iter->rows_left == 1 && r.count * element_cost < MIN_TASK_COST) {
        run(job, iter->at, iter->step, r.count);
        return;
    }
    lnx_for_ranges(job, lnx_divide_up(r.count, ROW_GRAIN), ROW_GRAIN * element_cost, run_rows, &r);
}

void lnx_for_elements(const lnx_job *job, size_t element_cost, lnx_row_fn *run)
{
    lnx_iterator iter; /* It has no outer axes, so most fields are never read. */
    iter.rank = 0;
    iter.operands = 1;
    iter.rows_left = iter.step[0] = 1;
    iter.at[0] = 0;
    iter.length = (int64_t)lnx_tensor_count(job->call.out[0]);
    lnx_for_rows(job, &iter, element_cost, run);
}

void lnx_transpose_floats(const lnx_job *job, char *to, size_t to_stride, const char *from,
                          size_t from_stride, size_t height, size_t width)
{
    /* Elements between checks for cancellation. Callers keep the other side short. */
    enum { SIDE = 1 << 18 };
    for (size_t row = 0; row < height; row += SIDE) {
        for (size_t column = 0; column < width; column += SIDE) {
            if (row + column && lnx_is_cancelled(job->call.cancel))
                return;
            job->kernels->transpose(to + column * to_stride + row * sizeof(float), to_stride,
                                    from + row * from_stride + column * sizeof(float), from_stride,
                                    lnx_min(height - row, SIDE), lnx_min(width - column, SIDE));
        }
    }
}

lnx_status lnx_reserve_scratch(const lnx_job *job, size_t shared, size_t *worker_bytes,
                               char **workers)
{
    size_t total = 0, rounded = 0;
    lnx_buffer_part(&rounded, *worker_bytes);
    lnx_buffer_part(&total, shared);
    size_t first = lnx_buffer_part(&total, lnx_times(rounded, lnx_threads_count(job->threads)));
    LNX_TRY(lnx_buffer_reserve(job->call.scratch, total, job->call.error));
    *worker_bytes = rounded;
    *workers = job->call.scratch->data + first;
    return LNX_OK;
}

typedef struct scratch_ranges {
    lnx_scratch_range_fn *run;
    const void *work;
    char *workers;
    size_t worker_bytes;
} scratch_ranges;

static void run_with_scratch(const void *work, size_t first, size_t end, size_t worker)
{
    const scratch_ranges *r = work;
    r->run(r->work, first, end, r->workers + worker * r->worker_bytes);
}

lnx_status lnx_for_ranges_with_scratch(const lnx_job *job, size_t count, size_t item_cost,
                                       size_t bytes, lnx_scratch_range_fn *run, const void *work)
{
    scratch_ranges r = {run, work, NULL, bytes};
    LNX_TRY(lnx_reserve_scratch(job, 0, &r.worker_bytes, &r.workers));
    lnx_for_ranges(job, count, item_cost, run_with_scratch, &r);
    return LNX_OK;
}

bool lnx_takes_float32(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return node->in[0]->type.dtype == LNX_FLOAT32;
}

bool lnx_takes_whole_bytes(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return lnx_dtype_bits(node->in[0]->type.dtype) >= 8;
}
