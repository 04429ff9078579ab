/* softmax and norm, on float32. */
#include <math.h>

#include "base/elementary.h"
#include "execute/choose.h"
#include "execute/parallel.h"
#include "ops/infer.h"

typedef struct lines {
    const lnx_job *job;
    lnx_span span;
    char *buffers;
    size_t each;
} lines;

enum { BAND = 16 }; /* Lines along an outer axis that are transposed together. */

static void log_softmax_row(const lnx_kernels *k, float *y, const float *x, size_t length)
{
    float bounds[] = {INFINITY, -INFINITY}, powers[1024];
    k->stretch(bounds, x, length);
    k->sub(y, x, 1, &bounds[1], 0, length);
    double sum = 0;
    for (size_t i = 0; i < length; i += LNX_COUNT_OF(powers)) {
        size_t count = lnx_min(length - i, LNX_COUNT_OF(powers));
        k->exp(powers, y + i, count);
        sum += k->sum(powers, count);
    }
    k->sub(y, y, 1, &(float){(float)lnx_log(sum)}, 0, length);
}

/* Either kind of softmax, on dense rows. y may be x. */
static void apply_softmax(const lines *l, float *y, const float *x, size_t count)
{
    const lnx_kernels *k = l->job->kernels;
    size_t length = l->span.length;
    if (l->job->call.attrs->kind == LNX_SOFTMAX)
        k->softmax(&(lnx_softmax_rows){y, x, length, length, .scale = 1}, count);
    else
        for (size_t at = 0; at < count * length; at += length)
            log_softmax_row(k, y + at, x + at, length);
}

static void softmax_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lines *l = work;
    const float *x = l->job->call.in[0]->data;
    float *y = l->job->call.out[0]->data;
    size_t at = first * l->span.length;
    apply_softmax(l, y + at, x + at, end - first);
}

static void softmax_bands(const void *work, size_t first, size_t end, size_t worker)
{
    const lines *l = work;
    const lnx_kernels *k = l->job->kernels;
    size_t length = l->span.length, inner = l->span.inner, bands = lnx_divide_up(inner, BAND);
    float *buffer = (float *)(l->buffers + worker * l->each);
    for (size_t band = first; band < end; band++) {
        size_t column = band % bands * BAND, width = lnx_min(BAND, inner - column);
        size_t at = 4 * (band / bands * length * inner + column);
        k->transpose((char *)buffer, 4 * length, (const char *)l->job->call.in[0]->data + at,
                     4 * inner, length, width);
        apply_softmax(l, buffer, buffer, width);
        k->transpose((char *)l->job->call.out[0]->data + at, 4 * inner, (char *)buffer, 4 * length,
                     width, length);
    }
}

static lnx_status run_softmax(const lnx_job *job)
{
    int axis = lnx_call_axis(&job->call);
    lines l = {.job = job, .span = lnx_span_of(job->call.in[0], axis, axis + 1)};
    if (l.span.inner == 1) {
        lnx_for_ranges(job, l.span.outer, 4 * l.span.length, softmax_rows, &l);
        return LNX_OK;
    }
    l.each = BAND * l.span.length * sizeof(float);
    LNX_TRY(lnx_reserve_scratch(job, 0, &l.each, &l.buffers));
    lnx_for_ranges(job, l.span.outer * lnx_divide_up(l.span.inner, BAND), 2 * l.each, softmax_bands,
                   &l);
    return LNX_OK;
}

/* Whether the operand, which broadcasts to x, is absent or has one entry for each of a row's. */
static bool spans_row(const lnx_tensor *operand, const lnx_tensor *x, int axis, size_t length)
{
    if (!operand)
        return true;
    int first = operand->rank - (x->rank - axis);
    return lnx_tensor_count(operand) == length &&
           lnx_dims_product(operand, first < 0 ? 0 : first, operand->rank) == (int64_t)length;
}

static void norm_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lines *l = work;
    const lnx_call *call = &l->job->call;
    for (size_t at = first * l->span.length; at < end * l->span.length; at += l->span.length)
        l->job->kernels->norm(
            (float *)call->out[0]->data + at, (const float *)call->in[0]->data + at, l->span.length,
            !(call->attrs->flags & LNX_UNCENTERED), call->attrs->epsilon,
            call->in[1] ? call->in[1]->data : NULL, call->in[2] ? call->in[2]->data : NULL);
}

static lnx_status run_norm(const lnx_job *job)
{
    const lnx_tensor *x = job->call.in[0];
    int axis = lnx_call_axis(&job->call);
    lines l = {.job = job, .span = lnx_span_of(x, axis, x->rank)};
    if (!spans_row(job->call.in[1], x, axis, l.span.length) ||
        !spans_row(job->call.in[2], x, axis, l.span.length))
        return lnx_fall_back(job);
    lnx_for_ranges(job, l.span.outer, 2 * l.span.length, norm_rows, &l);
    return LNX_OK;
}

static const lnx_executor softmax = {.name = "vector", .overwrites = 1, .run = run_softmax};
static const lnx_executor norm = {.name = "vector", .overwrites = 1, .run = run_norm};

const lnx_executor *lnx_match_rows(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i] && node->in[i]->type.dtype != LNX_FLOAT32)
            return NULL;
    if (node->op == &lnx_op_softmax)
        return &softmax;
    return node->op == &lnx_op_norm ? &norm : NULL;
}
