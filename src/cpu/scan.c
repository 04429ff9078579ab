/* Running sums and products, and the best element along an axis. Both take adjacent columns
 * together. */
#include "cpu/chunk.h"
#include "ops/infer.h"
#include "ops/tensor/topk.h"

enum { POLLED = 1 << 20 }; /* Elements between checks for cancellation: a round figure. */

/* The longest row that is transposed, and the room on the stack for that. Both are round figures.
 */
enum { SHORT_ROW = 96, TRANSPOSED_BYTES = 16 << 10 };

typedef struct scan {
    const lnx_job *job;
    const lnx_type_kernels *kernels;
    size_t size; /* The bytes of an element. */
    lnx_span span;
    size_t bands; /* A band is up to a chunk of columns. */
} scan;

static scan scan_along(const lnx_job *job, int axis)
{
    const lnx_tensor *x = job->call.in[0];
    const lnx_span span = lnx_span_of(x, axis, axis + 1);
    return (scan){job, lnx_kernels_of(job->kernels, x->dtype), lnx_dtype_bits(x->dtype) / 8, span,
                  lnx_divide_up(span.inner, LNX_CHUNK)};
}

static void for_bands(const scan *s, lnx_range_fn *run)
{
    lnx_for_ranges(s->job, s->span.outer * s->bands,
                   2 * s->span.length * lnx_min(s->span.inner, LNX_CHUNK), run, s);
}

/* Exclusive results are the inclusive ones, stored a row later. */
static void cumulate_bands(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const scan *s = work;
    const lnx_call *call = &s->job->call;
    const bool reversed = call->attrs->cumulate.reversed;
    const bool multiplies = call->attrs->kind == LNX_REDUCE_PRODUCT;
    const size_t length = s->span.length, inner = s->span.inner;
    const size_t shift = call->attrs->cumulate.exclusive, rows = length - shift;
    const ptrdiff_t stride = reversed ? -(ptrdiff_t)inner : (ptrdiff_t)inner;
    const ptrdiff_t row_bytes = stride * (ptrdiff_t)s->size;
    for (size_t band = first; band < end; band++) {
        const size_t outer = s->bands > 1 ? band / s->bands : band;
        const size_t column = (band - outer * s->bands) * LNX_CHUNK,
                     width = lnx_min(inner - column, LNX_CHUNK);
        const size_t at = (outer * length + (reversed ? length - 1 : 0)) * inner + column;
        const char *x = (const char *)call->in[0]->data + at * s->size;
        char *y = (char *)call->out[0]->data + at * s->size;
        lnx_chunk totals;
        for (size_t i = 0; shift && i < width; i++)
            lnx_set_int(call->out[0], at + i, multiplies);
        for (size_t row = 0; row < rows && !(row && lnx_is_cancelled(call->cancel));
             row += POLLED / LNX_CHUNK)
            s->kernels->cumulate(
                y + (ptrdiff_t)(row + shift) * row_bytes, x + (ptrdiff_t)row * row_bytes, &totals,
                (lnx_columns){lnx_min(rows - row, POLLED / LNX_CHUNK), width, stride},
                (lnx_running){multiplies, .starts = !row});
    }
}

static lnx_status run_cumulate(const lnx_job *job)
{
    int64_t given;
    int axis;
    LNX_TRY(lnx_read_number(&job->call, 1, "axis", &given));
    LNX_TRY(lnx_check_axis(&job->call, given, job->call.in[0]->rank, &axis));
    const scan s = scan_along(job, axis);
    for_bands(&s, cumulate_bands);
    return LNX_OK;
}

static bool matches_cumulate(const lnx_node *node, const lnx_kernels *kernels)
{
    return lnx_kernels_of(kernels, node->in[0]->type.dtype) && !node->attrs.cumulate.of_logarithms;
}

const lnx_executor lnx_cumulate_executor = {
    .name = "typed", .op = &lnx_op_cumulate, .matches = matches_cumulate, .run = run_cumulate};

static int extreme_kind(const scan *s)
{
    return s->job->call.attrs->topk.smallest ? LNX_MIN : LNX_MAX;
}

/* Sets the results from that line on, for the columns at x. Their extremes are found first, and
 * then the places of those. */
static void find_best(const scan *s, size_t line, const char *x, lnx_columns c)
{
    const lnx_call *call = &s->job->call;
    const size_t stride = (size_t)c.stride, size = s->size;
    const bool has_signed_zeros = lnx_dtype_in(call->in[0]->dtype, LNX_FLOATS);
    char *best = (char *)call->out[0]->data + line * size;
    if (stride == 1)
        s->kernels->reduce(extreme_kind(s), best, x, 1, c.rows);
    for (size_t row = 0; stride > 1 && row < c.rows; row++)
        s->kernels->binary(extreme_kind(s), best, row ? best : x, x + row * stride * size, c.width);
    int32_t found[LNX_CHUNK];
    s->kernels->find(found, x, best, c, call->attrs->topk.last_of_equals);
    for (size_t i = 0; i < c.width; i++) {
        ((int64_t *)call->out[1]->data)[line + i] = found[i];
        const size_t at = (size_t)found[i] * stride + i;
        if (found[i] < 0) /* The column holds a NaN. */
            lnx_rank_lines(call, line + i, line + i + 1, &(lnx_ranked){0});
        else if (has_signed_zeros && size == sizeof(float))
            ((float *)best)[i] = ((const float *)x)[at];
        else if (has_signed_zeros)
            ((double *)best)[i] = ((const double *)x)[at];
    }
}

static void find_best_in_bands(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const scan *s = work;
    const size_t length = s->span.length, inner = s->span.inner;
    const char *x = s->job->call.in[0]->data;
    for (size_t band = first; band < end; band++) {
        const size_t outer = band / s->bands, column = band % s->bands * LNX_CHUNK;
        find_best(s, outer * inner + column, x + (outer * length * inner + column) * s->size,
                  (lnx_columns){length, lnx_min(inner - column, LNX_CHUNK), (ptrdiff_t)inner});
    }
}

/* Short rows are transposed to columns, many at a time. */
static void find_best_in_short_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const scan *s = work;
    const size_t length = s->span.length, size = s->size;
    _Alignas(LNX_CACHE_LINE) char columns[TRANSPOSED_BYTES];
    const size_t most =
        lnx_min(sizeof columns / (length * size) / LNX_MAX_LANES * LNX_MAX_LANES, LNX_CHUNK);
    for (size_t row = first, rows; row < end; row += rows) {
        const char *x = (const char *)s->job->call.in[0]->data + row * length * size;
        rows = lnx_min(end - row, most);
        lnx_transpose_rows(s->job, columns, x, rows, length, size);
        find_best(s, row, columns, (lnx_columns){length, rows, (ptrdiff_t)rows});
    }
}

static void rank_range(const void *call, size_t first, size_t end, void *heap)
{
    lnx_rank_lines(call, first, end, heap);
}

static lnx_status run_topk(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    int axis = lnx_call_axis(call);
    size_t k = (size_t)call->out[0]->dims[axis];
    const scan s = scan_along(job, axis);
    if (k == 1 && s.kernels && s.span.inner == 1 && s.span.length <= SHORT_ROW) {
        lnx_for_ranges(job, s.span.outer, 2 * s.span.length, find_best_in_short_rows, &s);
        return LNX_OK;
    }
    if (k == 1 && s.kernels && s.span.length * lnx_min(s.span.inner, LNX_CHUNK) <= POLLED) {
        for_bands(&s, find_best_in_bands);
        return LNX_OK;
    }
    return lnx_for_ranges_with_scratch(job, lnx_tensor_count(call->out[0]) / k,
                                       4 * s.span.length + 100 * k, k * sizeof(lnx_ranked),
                                       rank_range, call);
}

const lnx_executor lnx_topk_executor = {
    .name = "heap", .op = &lnx_op_topk, .matches = lnx_takes_whole_bytes, .run = run_topk};
