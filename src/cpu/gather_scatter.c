/* gather, take and scatter. An index names a slice, which is some adjacent elements. The
 * slices follow each other in the dense tensor, and lie at their offsets in the indexed one. */
#include <stdatomic.h>

#include "cpu/kernels/typed.h"
#include "cpu/parallel.h"
#include "ops/tensor/gather_offsets.h"

/* A slice of more elements is moved in parts, so that it can be cancelled. */
enum { LONG_SLICE = 1 << 16 };

typedef struct moving {
    const lnx_kernels *kernels;
    lnx_gather_offsets offsets;
    atomic_bool *failed; /* Set by whichever thread meets an index out of range. */
} moving;

/* This is inlined for each short size, where memcpy becomes one move. */
static inline __attribute__((always_inline)) void move_slices(char *dense, char *indexed,
                                                              const size_t *offsets, size_t count,
                                                              size_t size, size_t slice_bytes,
                                                              bool scatters)
{
    for (size_t i = 0; i < count; i++) {
        char *place = indexed + offsets[i] * size, *run = dense + i * slice_bytes;
        memcpy(scatters ? place : run, scatters ? run : place, slice_bytes);
    }
}

/* Combines count of the result's elements with updates, by the scatter's reduction. */
static void reduce_slice(const moving *m, size_t indexed, size_t dense, size_t count, size_t size)
{
    const lnx_call *call = m->offsets.call;
    char *y = (char *)call->out[0]->data + indexed * size;
    lnx_kernels_of(m->kernels, call->out[0]->dtype)
        ->binary(call->attrs->index.reduction, y, y, (const char *)call->in[2]->data + dense * size,
                 count);
}

static void move_long_slice(const moving *m, size_t dense, size_t indexed, size_t size)
{
    const lnx_call *call = m->offsets.call;
    const size_t count = m->offsets.run;
    if (call->op != &lnx_op_scatter)
        lnx_copy_run(call, call->out[0], dense, call->in[0], indexed, count);
    else if (!call->attrs->index.reduces)
        lnx_copy_run(call, call->out[0], indexed, call->in[2], dense, count);
    else
        for (size_t at = 0; at < count && !lnx_is_cancelled(call->cancel); at += LONG_SLICE)
            reduce_slice(m, indexed + at, dense + at, lnx_min(count - at, LONG_SLICE), size);
}

static void move_at_offsets(const moving *m, size_t first, const size_t *offsets, size_t count)
{
    const lnx_call *call = m->offsets.call;
    bool scatters = call->op == &lnx_op_scatter, reduces = scatters && call->attrs->index.reduces;
    size_t size = lnx_dtype_bits(call->out[0]->dtype) / 8, slice_bytes = m->offsets.run * size;
    char *dense = (char *)(scatters ? call->in[2] : call->out[0])->data + first * slice_bytes;
    char *indexed = (scatters ? call->out[0] : call->in[0])->data;
    if (m->offsets.run > LONG_SLICE) {
        for (size_t i = 0; i < count && !lnx_is_cancelled(call->cancel); i++)
            move_long_slice(m, (first + i) * m->offsets.run, offsets[i], size);
    } else if (reduces && m->offsets.run == 1 && call->attrs->index.reduction == LNX_ADD &&
               call->out[0]->dtype == LNX_FLOAT32) {
        for (size_t i = 0; i < count; i++)
            ((float *)indexed)[offsets[i]] += ((const float *)dense)[i];
    } else if (reduces) {
        for (size_t i = 0; i < count; i++)
            reduce_slice(m, offsets[i], (first + i) * m->offsets.run, m->offsets.run, size);
    } else if (!scatters && m->offsets.run == 1) {
        m->kernels->pick(dense, indexed, offsets, count, size);
    } else if (slice_bytes == 4) {
        move_slices(dense, indexed, offsets, count, size, 4, scatters);
    } else if (slice_bytes == 8) {
        move_slices(dense, indexed, offsets, count, size, 8, scatters);
    } else {
        move_slices(dense, indexed, offsets, count, size, slice_bytes, scatters);
    }
}

static void move_range(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const moving *m = work;
    size_t offsets[1024];
    for (size_t count; first < end && !lnx_is_cancelled(m->offsets.call->cancel); first += count) {
        count = lnx_min(end - first, LNX_COUNT_OF(offsets));
        if (lnx_find_offsets(&m->offsets, first, count, offsets, NULL) != LNX_OK) {
            *m->failed = true;
            return;
        }
        move_at_offsets(m, first, offsets, count);
    }
}

/* Moves 32-bit elements without a list of offsets, so that all the memory is read at once. From the
 * first index that is negative or out of range on, move_range does the work. */
static inline __attribute__((always_inline)) void
move_elements(const void *work, size_t first, size_t end, size_t worker, bool scatters)
{
    const moving *m = work;
    const lnx_call *call = m->offsets.call;
    const int axis = lnx_call_axis(call);
    const uint64_t *indices = call->in[1]->data, size = (uint64_t)call->in[0]->dims[axis];
    const size_t stride = (size_t)m->offsets.strides[axis];
    const char *x = call->in[scatters ? 2 : 0]->data;
    char *y = call->out[0]->data;
    lnx_iterator iter;
    lnx_start_elements(&iter, &m->offsets);
    const size_t length = (size_t)iter.length, step = (size_t)iter.step[1];
    lnx_iter_seek(&iter, (int64_t)(first / length), iter.rows_left);
    for (size_t i = first, column = first % length; i < end; column = 0, lnx_iter_next(&iter)) {
        const size_t row_end = lnx_min(end, i + length - column);
#pragma GCC unroll 4
        for (size_t at = (size_t)iter.at[1] + column * step; i < row_end; i++, at += step) {
            if (indices[i] >= size) {
                move_range(work, i, end, worker);
                return;
            }
            const size_t place = at + indices[i] * stride;
            memcpy(y + 4 * (scatters ? place : i), x + 4 * (scatters ? i : place), 4);
        }
    }
}

static void take_elements(const void *work, size_t first, size_t end, size_t worker)
{
    move_elements(work, first, end, worker, false);
}

static void scatter_elements(const moving *m)
{
    const size_t count = m->offsets.count;
    for (size_t at = 0; at < count && !*m->failed && !lnx_is_cancelled(m->offsets.call->cancel);
         at += LONG_SLICE)
        move_elements(m, at, lnx_min(at + LONG_SLICE, count), 0, true);
}

static void copy_operand(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    (void)step;
    lnx_copy_elements(job->call.out[0], (size_t)*at, job->call.in[0], (size_t)*at, count);
}

/* A scatter's updates may meet in one place, so one thread applies them. After a failure the
 * offsets are found again in order, so that the error names the first bad index. */
static lnx_status run_gather_scatter(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    atomic_bool failed = false;
    moving m = {job->kernels, lnx_call_offsets(call), &failed};
    const bool is_plain = call->op != &lnx_op_gather && call->attrs->kind == LNX_BY_ELEMENT &&
                          call->in[1]->dtype == LNX_INT64 &&
                          lnx_dtype_bits(call->in[0]->dtype) == 32;
    if (call->op == &lnx_op_scatter) {
        if (call->out[0]->data != call->in[0]->data)
            lnx_for_elements(job, 1, copy_operand);
        if (is_plain && !call->attrs->index.reduces)
            scatter_elements(&m);
        else
            move_range(&m, 0, m.offsets.count, 0);
    } else {
        lnx_for_ranges(job, m.offsets.count, m.offsets.run + 8,
                       is_plain ? take_elements : move_range, &m);
    }
    for (size_t i = 0, offset; failed && i < m.offsets.count && lnx_poll(call, 1); i++)
        LNX_TRY(lnx_find_offsets(&m.offsets, i, 1, &offset, call->error));
    return LNX_OK;
}

static bool matches_gather(const lnx_node *node, const lnx_kernels *kernels)
{
    return (node->op == &lnx_op_gather || node->op == &lnx_op_take) &&
           lnx_takes_whole_bytes(node, kernels);
}

const lnx_executor lnx_gather_executor = {
    .name = "indexed", .matches = matches_gather, .run = run_gather_scatter};

static bool matches_scatter(const lnx_node *node, const lnx_kernels *kernels)
{
    if (node->op != &lnx_op_scatter || !lnx_takes_whole_bytes(node, kernels))
        return false;
    const lnx_dtype dtype = node->in[0]->type.dtype;
    const int kind = node->attrs.index.reduction;
    return !node->attrs.index.reduces ||
           (dtype != LNX_BOOL && lnx_kernels_of(kernels, dtype) &&
            (kind == LNX_ADD || kind == LNX_MUL || kind == LNX_MIN || kind == LNX_MAX));
}

const lnx_executor lnx_scatter_executor = {.name = "indexed",
                                           .matches = matches_scatter,
                                           .run = run_gather_scatter,
                                           .overwrites = 1U << 0};
