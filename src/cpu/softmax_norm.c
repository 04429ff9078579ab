/* softmax and norm on float32. */
#include <math.h>

#include "base/elementary.h"
#include "cpu/chunk.h"
#include "ops/nn/normalize.h"

typedef struct row_work {
    const lnx_job *job;
    lnx_span span;
} row_work;

/* Short lines are taken many at a time, one in each lane. These are round figures, and they choose
 * the method, so changing one changes the last bits of results. */
enum {
    SHORT_ROW = 12,     /* The longest row for that, */
    SHORT_COLUMN = 256, /* and the longest column. */
    LINES_AT_ONCE = 128
};

enum {
    TRANSPOSED_COLUMNS = 16, /* Along an outer axis, a cache line of floats is taken at a time. */
    CHUNK = 1024,      /* The part of a row that is taken at once, where no kernel takes it all. */
    LONG_ROW = 1 << 20 /* Elements between checks for cancellation: a round figure. */
};

/* The length of the row's chunk that starts there, or 0 at its end or after a cancellation. */
static size_t chunk_at(const row_work *l, size_t at)
{
    if (at && at % LONG_ROW == 0 && lnx_is_cancelled(l->job->call.cancel))
        return 0;
    return lnx_min(l->span.length - at, CHUNK);
}

/* A float sum just above 1 lacks the digits that its logarithm needs, so a term of 1 is taken
 * out of the powers and counted apart. */
static double sum_for_log(const lnx_kernels *k, float *powers, size_t count, double *ones)
{
    float sum = k->sum(powers, count);
    for (size_t i = 0; sum >= 1 && sum < 2 && i < count; i++) {
        if (powers[i] == 1) {
            powers[i] = 0;
            ++*ones;
            return k->sum(powers, count);
        }
    }
    return sum;
}

static void softmax_in_chunks(const row_work *l, float *y, const float *x, bool is_log)
{
    const lnx_kernels *k = l->job->kernels;
    float bounds[] = {INFINITY, -INFINITY}, room[CHUNK];
    for (size_t at = 0, count; (count = chunk_at(l, at)); at += count)
        k->minmax(bounds, x + at, count);
    double sum = 0, ones = 0;
    for (size_t at = 0, count; (count = chunk_at(l, at)); at += count) {
        float *powers = is_log ? room : y + at;
        k->sub(y + at, x + at, 1, &bounds[1], 0, count);
        k->exp(powers, y + at, count);
        sum += is_log ? sum_for_log(k, powers, count, &ones) : k->sum(powers, count);
    }
    const float total = (float)(is_log ? lnx_log1p(ones - 1 + sum) : sum);
    for (size_t at = 0, count; (count = chunk_at(l, at)); at += count)
        (is_log ? k->sub : k->div)(y + at, y + at, 1, &total, 0, count);
}

/* Computes the softmax or its logarithm, of count dense rows. y may be x. */
static void apply_softmax(const row_work *l, float *y, const float *x, size_t count)
{
    const size_t length = l->span.length;
    const bool is_log = l->job->call.attrs->kind != LNX_SOFTMAX;
    if (is_log && length <= LONG_ROW)
        l->job->kernels->log_softmax(y, x, length, count);
    else if (length <= LONG_ROW && !l->job->call.attrs->activation.keeps_subnormals)
        l->job->kernels->softmax(y, x, length, count);
    else
        for (size_t at = 0; at < count * length; at += length)
            softmax_in_chunks(l, y + at, x + at, is_log);
}

static void softmax_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const row_work *l = work;
    const float *x = l->job->call.in[0]->data;
    float *y = l->job->call.out[0]->data;
    size_t at = first * l->span.length;
    apply_softmax(l, y + at, x + at, end - first);
}

static void softmax_columns(const void *work, size_t first, size_t end, void *scratch)
{
    const row_work *l = work;
    size_t length = l->span.length, inner = l->span.inner,
           groups = lnx_divide_up(inner, TRANSPOSED_COLUMNS);
    float *buffer = scratch;
    for (size_t group = first; group < end; group++) {
        size_t column = group % groups * TRANSPOSED_COLUMNS,
               width = lnx_min(TRANSPOSED_COLUMNS, inner - column);
        size_t at = 4 * (group / groups * length * inner + column);
        lnx_transpose_floats(l->job, (char *)buffer, 4 * length,
                             (const char *)l->job->call.in[0]->data + at, 4 * inner, length, width);
        apply_softmax(l, buffer, buffer, width);
        lnx_transpose_floats(l->job, (char *)l->job->call.out[0]->data + at, 4 * inner,
                             (char *)buffer, 4 * length, width, length);
    }
}

/* Takes up to LINES_AT_ONCE adjacent columns, whose rows lie stride apart. y may be x. For the
 * logarithm, powers of 1 are counted apart, as in sum_for_log. */
static void softmax_across_lanes(const row_work *l, float *y, const float *x, size_t stride,
                                 size_t width)
{
    const lnx_kernels *k = l->job->kernels;
    const bool is_log = l->job->call.attrs->kind != LNX_SOFTMAX;
    const size_t end = l->span.length * stride;
    _Alignas(LNX_CACHE_LINE) float greatest[LINES_AT_ONCE], sums[LINES_AT_ONCE] = {0};
    _Alignas(LNX_CACHE_LINE) float ones[LINES_AT_ONCE] = {0}, room[2][LINES_AT_ONCE];
    for (size_t at = 0; at < end; at += stride)
        k->max(greatest, at ? greatest : x, 1, x + at, 1, width);
    for (size_t at = 0; at < end; at += stride) {
        float *powers = is_log ? room[0] : y + at;
        k->sub(y + at, x + at, 1, greatest, 1, width);
        k->exp(powers, y + at, width);
        if (is_log) {
            k->floor(room[1], powers, width);
            k->add(ones, ones, 1, room[1], 1, width);
            k->sub(powers, powers, 1, room[1], 1, width);
        }
        k->add(sums, sums, 1, powers, 1, width);
    }
    if (is_log) {
        k->sub(ones, ones, 1, &(float){1}, 0, width);
        k->add(sums, sums, 1, ones, 1, width);
        k->log1p(sums, sums, width);
    }
    for (size_t at = 0; at < end; at += stride)
        (is_log ? k->sub : k->div)(y + at, y + at, 1, sums, 1, width);
}

static void softmax_short_columns(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const row_work *l = work;
    const size_t inner = l->span.inner, groups = lnx_divide_up(inner, LINES_AT_ONCE);
    for (size_t group = first; group < end; group++) {
        const size_t column = group % groups * LINES_AT_ONCE;
        const size_t at = group / groups * l->span.length * inner + column;
        softmax_across_lanes(l, (float *)l->job->call.out[0]->data + at,
                             (const float *)l->job->call.in[0]->data + at, inner,
                             lnx_min(LINES_AT_ONCE, inner - column));
    }
}

static void softmax_short_rows(const void *work, size_t first, size_t end, void *scratch)
{
    const row_work *l = work;
    const size_t length = l->span.length;
    float *buffer = scratch;
    for (size_t row = first, rows; row < end; row += rows) {
        const float *x = (const float *)l->job->call.in[0]->data + row * length;
        float *y = (float *)l->job->call.out[0]->data + row * length;
        rows = lnx_min(end - row, LINES_AT_ONCE);
        lnx_transpose_rows(l->job, buffer, x, rows, length, sizeof(float));
        softmax_across_lanes(l, buffer, buffer, rows, rows);
        if (length > LNX_MAX_ZIPPED || length == 1)
            l->job->kernels->transpose((char *)y, 4 * length, (char *)buffer, 4 * rows, length,
                                       rows);
        else
            l->job->kernels->zip((char *)y, (char *)buffer, 4 * rows, length, rows, 4);
    }
}

static lnx_status run_softmax(const lnx_job *job)
{
    int axis = lnx_call_axis(&job->call);
    row_work l = {.job = job, .span = lnx_span_of(job->call.in[0], axis, axis + 1)};
    if (l.span.inner == 1 && l.span.length <= SHORT_ROW && l.span.outer >= l.span.length)
        return lnx_for_ranges_with_scratch(job, l.span.outer, 4 * l.span.length,
                                           LINES_AT_ONCE * l.span.length * sizeof(float),
                                           softmax_short_rows, &l);
    if (l.span.inner >= TRANSPOSED_COLUMNS && l.span.length <= SHORT_COLUMN) {
        lnx_for_ranges(job, l.span.outer * lnx_divide_up(l.span.inner, LINES_AT_ONCE),
                       4 * l.span.length * lnx_min(l.span.inner, LINES_AT_ONCE),
                       softmax_short_columns, &l);
        return LNX_OK;
    }
    if (l.span.inner == 1) {
        lnx_for_ranges(job, l.span.outer, 4 * l.span.length, softmax_rows, &l);
        return LNX_OK;
    }
    const size_t bytes = TRANSPOSED_COLUMNS * l.span.length * sizeof(float);
    return lnx_for_ranges_with_scratch(
        job, l.span.outer * lnx_divide_up(l.span.inner, TRANSPOSED_COLUMNS), 2 * bytes, bytes,
        softmax_columns, &l);
}

const lnx_executor lnx_softmax_executor = {.name = "vector",
                                           .op = &lnx_op_softmax,
                                           .matches = lnx_takes_float32,
                                           .run = run_softmax,
                                           .overwrites = 1U << 0};

static void norm_in_chunks(const row_work *l, float *y, const float *x)
{
    const lnx_kernels *k = l->job->kernels;
    const lnx_call *call = &l->job->call;
    const bool centers = !call->attrs->norm.uncentered;
    double sum = 0, squares = 0, length = (double)l->span.length;
    for (size_t at = 0, count; centers && (count = chunk_at(l, at)); at += count)
        sum += k->sum(x + at, count);
    for (size_t at = 0, count; (count = chunk_at(l, at)); at += count) {
        float chunk_squares;
        k->sub(y + at, x + at, 1, &(float){(float)(sum / length)}, 0, count);
        k->gemv(&chunk_squares, y + at, y + at, 0, 1, count);
        squares += chunk_squares;
    }
    const float inverse = 1 / sqrtf((float)(squares / length) + call->attrs->norm.epsilon);
    for (size_t at = 0, count; (count = chunk_at(l, at)); at += count) {
        k->mul(y + at, y + at, 1, &inverse, 0, count);
        if (call->in[1])
            k->mul(y + at, y + at, 1, (const float *)call->in[1]->data + at, 1, count);
        if (call->in[2])
            k->add(y + at, y + at, 1, (const float *)call->in[2]->data + at, 1, count);
    }
}

static void norm_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const row_work *l = work;
    const lnx_call *call = &l->job->call;
    for (size_t row = first; row < end; row++) {
        float *y = (float *)call->out[0]->data + row * l->span.length;
        const float *x = (const float *)call->in[0]->data + row * l->span.length;
        if (l->span.length > LONG_ROW)
            norm_in_chunks(l, y, x);
        else
            l->job->kernels->norm(y, x, l->span.length, !call->attrs->norm.uncentered,
                                  call->attrs->norm.epsilon, call->in[1] ? call->in[1]->data : NULL,
                                  call->in[2] ? call->in[2]->data : NULL);
    }
}

static void scale_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    const lnx_call *call = &job->call;
    float *y = (float *)call->out[0]->data + at[0];
    for (size_t i = 1; i <= 2; i++)
        if (call->in[i])
            (i == 1 ? job->kernels->mul : job->kernels->add)(
                y, y, 1, (const float *)call->in[i]->data + at[i], (size_t)step[i], count);
}

/* A scale or a bias that is not one row is applied in a second pass. */
static lnx_status run_norm(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    const lnx_tensor *x = call->in[0];
    const bool takes_one_pass = lnx_norm_has_row_parameters(call);
    lnx_job first = *job;
    first.call.in = takes_one_pass ? call->in : (const lnx_tensor *[]){x, NULL, NULL};
    row_work l = {.job = &first, .span = lnx_span_of(x, lnx_call_axis(call), x->rank)};
    lnx_for_ranges(job, l.span.outer, 2 * l.span.length, norm_rows, &l);
    if (takes_one_pass)
        return LNX_OK;
    lnx_iterator iter;
    lnx_iter_init(&iter, x);
    for (size_t i = 1; i <= 2; i++)
        lnx_iter_add_broadcast(&iter, call->in[i] ? call->in[i] : x);
    lnx_iter_start(&iter);
    lnx_for_rows(job, &iter, 2, scale_row);
    return LNX_OK;
}

static bool matches_norm(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i] && node->in[i]->type.dtype != LNX_FLOAT32)
            return false;
    return node->op == &lnx_op_norm;
}

const lnx_executor lnx_norm_executor = {
    .name = "vector", .matches = matches_norm, .run = run_norm, .overwrites = 1U << 0};
