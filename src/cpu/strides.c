#include "cpu/strides.h"

enum {
    BUFFER_BYTES = 8192,   /* Two buffers stay in the first-level cache. */
    MIN_ITERATED_ROW = 64, /* A call for each shorter row costs more than a copy does. */
    LONG_ROW = 256         /* So many elements pay for a call, and need no buffer. */
};

bool lnx_takes_long_strides(const lnx_node *node, size_t tensor)
{
    const lnx_value *value = tensor < node->input_count ? node->in[tensor] : node->out[0];
    return value && lnx_dim(&value->type, value->type.rank - 1) >= MIN_ITERATED_ROW;
}

bool lnx_takes_main_strides(const lnx_node *node, size_t tensor)
{
    return tensor == 0 || tensor == node->input_count;
}

void lnx_apply_stride(lnx_iterator *iter, int operand, const lnx_job *job, size_t tensor)
{
    if (!job->strides || !job->strides[tensor])
        return;
    const lnx_tensor *x = tensor < job->call.input_count ? job->call.in[tensor] : job->call.out[0];
    for (int axis = 0; axis + 1 < iter->rank; axis++) {
        iter->strides[operand][axis] /= x->dims[x->rank - 1];
        iter->strides[operand][axis] *= (int64_t)job->strides[tensor];
    }
}

void lnx_start_rows(lnx_iterator *iter, const lnx_job *job)
{
    const lnx_call *call = &job->call;
    lnx_iter_init(iter, call->out[0]);
    lnx_apply_stride(iter, 0, job, call->input_count);
    for (size_t i = 0; i < call->input_count; i++) {
        if (!call->in[i])
            continue;
        lnx_iter_add_broadcast(iter, call->in[i]);
        lnx_apply_stride(iter, iter->operands - 1, job, i);
    }
    lnx_iter_start(iter);
}

typedef struct mapping {
    const lnx_job *job;
    lnx_row_fn *run;
} mapping;

/* Short rows are gathered in a buffer, so that the kernel has whole vectors. */
static void map_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const mapping *m = work;
    const lnx_call *call = &m->job->call;
    lnx_tensor x = *call->in[0], y = *call->out[0];
    const lnx_tensor *in[3] = {&x};
    for (size_t i = 1; i < call->input_count; i++)
        in[i] = call->in[i];
    lnx_job dense = *m->job;
    dense.call.in = in;
    dense.call.out = (lnx_tensor *[]){&y};
    dense.strides = NULL;
    const size_t length = (size_t)y.dims[y.rank - 1];
    const size_t x_bytes = lnx_dtype_bytes(x.dtype, length),
                 y_bytes = lnx_dtype_bytes(y.dtype, length);
    const size_t x_stride = lnx_dtype_bytes(x.dtype, lnx_operand_stride(m->job, 0)),
                 y_stride = lnx_dtype_bytes(y.dtype, lnx_result_stride(m->job, 0));
    const size_t most = length < LONG_ROW ? BUFFER_BYTES / lnx_max(x_bytes, y_bytes) : 1;
    alignas(LNX_CACHE_LINE) char gathered[BUFFER_BYTES], results[BUFFER_BYTES];
    for (size_t rows; first < end; first += rows) {
        rows = lnx_min(most, end - first);
        char *from = (char *)call->in[0]->data + first * x_stride,
             *to = (char *)call->out[0]->data + first * y_stride;
        x.data = rows > 1 && x_stride != x_bytes ? gathered : from;
        y.data = rows > 1 && y_stride != y_bytes ? results : to;
        if (x.data != from)
            dense.kernels->copy_rows(gathered, x_bytes, from, x_stride, rows, x_bytes);
        m->run(&dense, &(int64_t){0}, &(int64_t){1}, rows * length);
        if (y.data != to)
            dense.kernels->copy_rows(to, y_stride, results, y_bytes, rows, y_bytes);
    }
}

void lnx_for_strided_elements(const lnx_job *job, size_t element_cost, lnx_row_fn *run)
{
    if (!job->strides) {
        lnx_for_elements(job, element_cost, run);
        return;
    }
    const lnx_tensor *y = job->call.out[0];
    const size_t length = (size_t)y->dims[y->rank - 1];
    lnx_for_ranges(job, lnx_tensor_count(y) / length, length * element_cost, map_rows,
                   &(mapping){job, run});
}
