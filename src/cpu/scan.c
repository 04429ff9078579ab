/* Running sums and products, and the best element along an axis. Both take adjacent columns
 * together. */
#include "cpu/chunk.h"
#include "ops/infer.h"
#include "ops/tensor/topk.h"

enum { POLLED = 1 << 20 }; /* Elements between checks for cancellation: a round figure. */

/* A block is the elements at one index of the outer axes. These are round figures. */
enum {
    SHORT_BLOCK = 96,            /* The longest that is transposed with others. */
    SHORT_SUMS = 32,             /* The same for running sums, which are transposed back. */
    TRANSPOSED_BYTES = 16 << 10, /* The room on the stack for that. */
    FEW_COLUMNS = 16             /* Fewer would leave most lanes empty. */
};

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

/* How many short blocks are transposed at a time, so that each becomes a lane. */
static size_t blocks_at_once(const scan *s)
{
    const size_t fitting = TRANSPOSED_BYTES / (s->span.length * s->span.inner * s->size);
    return lnx_min(fitting, LNX_CHUNK / s->span.inner) / LNX_MAX_LANES * LNX_MAX_LANES;
}

/* Exclusive results are the inclusive ones, stored a row later. */
static void cumulate_columns(const scan *s, char *y, const char *x, lnx_columns c)
{
    const lnx_call *call = &s->job->call;
    const bool multiplies = call->attrs->kind == LNX_REDUCE_PRODUCT;
    const size_t shift = call->attrs->cumulate.exclusive, rows = c.rows - shift;
    if (call->attrs->cumulate.reversed) {
        x += (c.rows - 1) * (size_t)c.stride * s->size;
        y += (c.rows - 1) * (size_t)c.stride * s->size;
        c.stride = -c.stride;
    }
    const ptrdiff_t row_bytes = c.stride * (ptrdiff_t)s->size;
    lnx_chunk totals;
    for (size_t i = 0; shift && i < c.width; i++)
        lnx_set_int(&(lnx_tensor){call->out[0]->dtype, .data = y}, i, multiplies);
    for (size_t row = 0; row < rows && !(row && lnx_is_cancelled(call->cancel)); row += c.rows) {
        c.rows = lnx_min(rows - row, POLLED / LNX_CHUNK);
        s->kernels->cumulate(y + (ptrdiff_t)(row + shift) * row_bytes,
                             x + (ptrdiff_t)row * row_bytes, &totals, c,
                             (lnx_running){multiplies, .starts = !row});
    }
}

static void cumulate_bands(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const scan *s = work;
    const lnx_call *call = &s->job->call;
    const size_t length = s->span.length, inner = s->span.inner;
    for (size_t band = first; band < end; band++) {
        const size_t outer = s->bands > 1 ? band / s->bands : band;
        const size_t column = (band - outer * s->bands) * LNX_CHUNK;
        const size_t at = (outer * length * inner + column) * s->size;
        cumulate_columns(
            s, (char *)call->out[0]->data + at, (const char *)call->in[0]->data + at,
            (lnx_columns){length, lnx_min(inner - column, LNX_CHUNK), (ptrdiff_t)inner});
    }
}

static void cumulate_short_blocks(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const scan *s = work;
    const lnx_call *call = &s->job->call;
    const size_t block = s->span.length * s->span.inner, most = blocks_at_once(s);
    _Alignas(LNX_CACHE_LINE) char x[TRANSPOSED_BYTES], y[TRANSPOSED_BYTES];
    for (size_t count; first < end; first += count) {
        count = lnx_min(end - first, most);
        const size_t at = first * block * s->size, width = s->span.inner * count;
        lnx_transpose_rows(s->job, x, (const char *)call->in[0]->data + at, count, block, s->size);
        cumulate_columns(s, y, x, (lnx_columns){s->span.length, width, (ptrdiff_t)width});
        lnx_transpose_rows(s->job, (char *)call->out[0]->data + at, y, block, count, s->size);
    }
}

static lnx_status run_cumulate(const lnx_job *job)
{
    int64_t given;
    int axis;
    LNX_TRY(lnx_read_number(&job->call, 1, "axis", &given));
    LNX_TRY(lnx_check_axis(&job->call, given, job->call.in[0]->rank, &axis));
    const scan s = scan_along(job, axis);
    const size_t block = s.span.length * s.span.inner;
    if (block <= SHORT_SUMS && s.span.inner < FEW_COLUMNS)
        lnx_for_ranges(job, s.span.outer, 4 * block, cumulate_short_blocks, &s);
    else
        for_bands(&s, cumulate_bands);
    return LNX_OK;
}

static bool matches_cumulate(const lnx_node *node, const lnx_kernels *kernels)
{
    return lnx_kernels_of(kernels, node->in[0]->type.dtype) && !node->attrs.cumulate.of_logarithms;
}

const lnx_executor lnx_cumulate_executor = {
    .name = "typed", .op = &lnx_op_cumulate, .matches = matches_cumulate, .run = run_cumulate};

/* A memcpy of constant size becomes one move. */
static inline void copy_element(char *y, const char *x, size_t size)
{
    if (size == 4)
        memcpy(y, x, 4);
    else if (size == 8)
        memcpy(y, x, 8);
    else if (size == 2)
        memcpy(y, x, 2);
    else
        *y = *x;
}

static int extreme_kind(const scan *s)
{
    return s->job->call.attrs->topk.smallest ? LNX_MIN : LNX_MAX;
}

/* Sets the results for the columns at x, which are those of every step-th line from that one on.
 * Their extremes are found first, and then the places of those. */
static void find_best(const scan *s, size_t line, size_t step, const char *x, lnx_columns c)
{
    const lnx_call *call = &s->job->call;
    const size_t stride = (size_t)c.stride, size = s->size;
    lnx_chunk best;
    if (stride == 1)
        s->kernels->reduce(extreme_kind(s), &best, x, 1, c.rows);
    for (size_t row = 0; stride > 1 && row < c.rows; row++)
        s->kernels->binary(extreme_kind(s), &best, row ? best.bytes : x, x + row * stride * size,
                           c.width);
    int32_t found[LNX_CHUNK];
    s->kernels->find(found, x, &best, c, call->attrs->topk.last_of_equals);
    for (size_t i = 0; i < c.width; i++, line += step) {
        if (found[i] < 0) { /* The column holds a NaN. */
            lnx_rank_lines(call, line, line + 1, &(lnx_ranked){0});
            continue;
        }
        ((int64_t *)call->out[1]->data)[line] = found[i];
        /* The extreme may be a zero of the other sign. */
        copy_element((char *)call->out[0]->data + line * size,
                     x + ((size_t)found[i] * stride + i) * size, size);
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
        find_best(s, outer * inner + column, 1, x + (outer * length * inner + column) * s->size,
                  (lnx_columns){length, lnx_min(inner - column, LNX_CHUNK), (ptrdiff_t)inner});
    }
}

static void find_best_in_short_blocks(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const scan *s = work;
    const size_t inner = s->span.inner, block = s->span.length * inner, size = s->size;
    const size_t most = blocks_at_once(s);
    _Alignas(LNX_CACHE_LINE) char columns[TRANSPOSED_BYTES];
    for (size_t count; first < end; first += count) {
        const char *x = (const char *)s->job->call.in[0]->data + first * block * size;
        count = lnx_min(end - first, most);
        lnx_transpose_rows(s->job, columns, x, count, block, size);
        for (size_t i = 0; i < inner; i++)
            find_best(s, first * inner + i, inner, columns + i * count * size,
                      (lnx_columns){s->span.length, count, (ptrdiff_t)(inner * count)});
    }
}

/* The few columns of a long block are transposed to rows. */
static void find_best_in_narrow_blocks(const void *work, size_t first, size_t end, void *rows)
{
    const scan *s = work;
    const size_t length = s->span.length, inner = s->span.inner, row_bytes = length * s->size;
    for (; first < end; first++) {
        const char *x = (const char *)s->job->call.in[0]->data + first * inner * row_bytes;
        lnx_transpose_rows(s->job, rows, x, length, inner, s->size);
        for (size_t i = 0; i < inner; i++)
            find_best(s, first * inner + i, 1, (char *)rows + i * row_bytes,
                      (lnx_columns){length, 1, 1});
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
    const size_t block = s.span.length * s.span.inner;
    const bool is_narrow = k == 1 && s.kernels && s.span.inner < FEW_COLUMNS;
    if (is_narrow && block <= SHORT_BLOCK) {
        lnx_for_ranges(job, s.span.outer, 2 * block, find_best_in_short_blocks, &s);
        return LNX_OK;
    }
    if (is_narrow && s.span.inner > 1 && s.span.length > 2 * s.span.inner && block <= POLLED)
        return lnx_for_ranges_with_scratch(job, s.span.outer, 3 * block, block * s.size,
                                           find_best_in_narrow_blocks, &s);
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
