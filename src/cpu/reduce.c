/* reduce on float32, over axes that lie next to each other. */
#include "cpu/parallel.h"
#include "ops/infer.h"

enum {
    CHUNK = 256, /* The columns that are reduced at once: a round figure, for the stack. */
    /* A longer row is cut into chunks that are reduced as rows, which can be cancelled. Changing
     * either number changes the last bits of sums. */
    MAX_KERNEL_SUM = 4096
};

typedef struct reduction {
    const lnx_job *job;
    lnx_span span;
    lnx_binary_fn *combine;
    bool averages;
} reduction;

/* Combines count rows of width elements, which lie stride apart. Many are combined in
 * halves, which keeps a sum's rounding small. */
static void reduce_rows(const reduction *r, float *y, const float *x, size_t count, size_t stride,
                        size_t width)
{
    if (count > LNX_SUM_TERMS) {
        float second[CHUNK];
        reduce_rows(r, y, x, count / 2, stride, width);
        if (lnx_is_cancelled(r->job->call.cancel))
            return;
        reduce_rows(r, second, x + count / 2 * stride, count - count / 2, stride, width);
        r->combine(y, y, 1, second, 1, width);
        return;
    }
    memcpy(y, x, width * sizeof(float));
    for (size_t row = 1; row < count; row++)
        r->combine(y, y, 1, x + row * stride, 1, width);
}

static float reduce_row(const reduction *r, const float *x, size_t length)
{
    const lnx_kernels *k = r->job->kernels;
    if (r->combine == k->add && length <= MAX_KERNEL_SUM)
        return k->sum(x, length);
    float partial[CHUNK];
    size_t width = lnx_min(length, CHUNK), rest = length % width;
    reduce_rows(r, partial, x, length / width, width, width);
    if (rest)
        r->combine(partial, partial, 1, x + length - rest, 1, rest);
    for (; width > 1; width -= width / 2)
        r->combine(partial, partial, 1, partial + width - width / 2, 1, width / 2);
    return partial[0];
}

static void reduce_chunks(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const reduction *r = work;
    size_t length = r->span.length, inner = r->span.inner, chunks = lnx_divide_up(inner, CHUNK);
    float divisor = (float)length;
    for (size_t chunk = first; chunk < end; chunk++) {
        size_t outer = chunk / chunks, column = chunk % chunks * CHUNK;
        size_t width = lnx_min(CHUNK, inner - column);
        const float *x = (const float *)r->job->call.in[0]->data + outer * length * inner + column;
        float *y = (float *)r->job->call.out[0]->data + outer * inner + column;
        if (inner == 1) {
            *y = reduce_row(r, x, length) / (r->averages ? divisor : 1);
            continue;
        }
        reduce_rows(r, y, x, length, inner, width);
        if (r->averages)
            r->job->kernels->div(y, y, 1, &divisor, 0, width);
    }
}

static lnx_binary_fn *combiner(const lnx_kernels *k, int kind)
{
    if (kind == LNX_REDUCE_SUM || kind == LNX_REDUCE_MEAN)
        return k->add;
    if (kind == LNX_REDUCE_PRODUCT)
        return k->mul;
    return kind == LNX_REDUCE_MAX ? k->max : kind == LNX_REDUCE_MIN ? k->min : NULL;
}

static lnx_status run_reduce(const lnx_job *job)
{
    const lnx_tensor *x = job->call.in[0];
    uint32_t axes = lnx_reduced_axes(&job->call);
    if (!axes)
        return lnx_run_reference(job);
    int kind = job->call.attrs->kind;
    reduction r = {job, lnx_span_of(x, __builtin_ctz(axes), 32 - __builtin_clz(axes)),
                   combiner(job->kernels, kind), kind == LNX_REDUCE_MEAN};
    if (!r.span.length || r.span.outer * r.span.inner != lnx_tensor_count(job->call.out[0]))
        return lnx_run_reference(job);
    lnx_for_ranges(job, r.span.outer * lnx_divide_up(r.span.inner, CHUNK),
                   r.span.length * lnx_min(r.span.inner, CHUNK), reduce_chunks, &r);
    return LNX_OK;
}

static bool matches_reduce(const lnx_node *node, const lnx_kernels *kernels)
{
    return lnx_takes_float32(node, kernels) && combiner(kernels, node->attrs.kind);
}

const lnx_executor lnx_reduce_executor = {
    .name = "vector", .op = &lnx_op_reduce, .matches = matches_reduce, .run = run_reduce};
