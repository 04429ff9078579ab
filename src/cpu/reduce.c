/* reduce on float32, over axes that lie next to each other. */
#include "cpu/parallel.h"
#include "ops/infer.h"

enum {
    STRIP = 256,     /* The results that are gathered at once. */
    SUM_PIECE = 4096 /* A longer row is folded as strips, between which a run may be stopped. */
};

typedef struct reduction {
    const lnx_job *job;
    lnx_span span;
    lnx_binary_fn *combine;
    bool averages;
} reduction;

/* Combines count rows of width elements, which lie stride apart. Many are combined in
 * halves, which keeps a sum's rounding small. */
static void fold_rows(const reduction *r, float *y, const float *x, size_t count, size_t stride,
                      size_t width)
{
    if (count > LNX_SUM_TERMS) {
        float second[STRIP];
        fold_rows(r, y, x, count / 2, stride, width);
        if (lnx_is_cancelled(r->job->call.cancel))
            return;
        fold_rows(r, second, x + count / 2 * stride, count - count / 2, stride, width);
        r->combine(y, y, 1, second, 1, width);
        return;
    }
    memcpy(y, x, width * sizeof(float));
    for (size_t row = 1; row < count; row++)
        r->combine(y, y, 1, x + row * stride, 1, width);
}

static float fold_row(const reduction *r, const float *x, size_t length)
{
    const lnx_kernels *k = r->job->kernels;
    if (r->combine == k->add && length <= SUM_PIECE)
        return k->sum(x, length);
    float partial[STRIP];
    size_t width = lnx_min(length, STRIP), rest = length % width;
    fold_rows(r, partial, x, length / width, width, width);
    if (rest)
        r->combine(partial, partial, 1, x + length - rest, 1, rest);
    for (; width > 1; width -= width / 2)
        r->combine(partial, partial, 1, partial + width - width / 2, 1, width / 2);
    return partial[0];
}

static void reduce_strips(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const reduction *r = work;
    size_t length = r->span.length, inner = r->span.inner, strips = lnx_divide_up(inner, STRIP);
    float divisor = (float)length;
    for (size_t strip = first; strip < end; strip++) {
        size_t outer = strip / strips, column = strip % strips * STRIP;
        size_t width = lnx_min(STRIP, inner - column);
        const float *x = (const float *)r->job->call.in[0]->data + outer * length * inner + column;
        float *y = (float *)r->job->call.out[0]->data + outer * inner + column;
        if (inner == 1) {
            *y = fold_row(r, x, length) / (r->averages ? divisor : 1);
            continue;
        }
        fold_rows(r, y, x, length, inner, width);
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
    lnx_for_ranges(job, r.span.outer * lnx_divide_up(r.span.inner, STRIP),
                   r.span.length * lnx_min(r.span.inner, STRIP), reduce_strips, &r);
    return LNX_OK;
}

static bool matches_reduce(const lnx_node *node, const lnx_kernels *kernels)
{
    return node->op == &lnx_op_reduce && node->in[0]->type.dtype == LNX_FLOAT32 &&
           combiner(kernels, node->attrs.kind);
}

const lnx_executor lnx_reduce_executor = {
    .name = "vector", .matches = matches_reduce, .run = run_reduce};
