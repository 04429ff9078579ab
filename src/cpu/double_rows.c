/* softmax and norm on float64. Short rows are taken several at a time, so that they fill vectors.
 */
#include <math.h>

#include "base/elementary.h"
#include "cpu/chunk.h"
#include "ops/nn/normalize.h"

/* A longer row is left to the reference evaluator, which can be cancelled anywhere. */
enum { LONG_ROW = 1 << 20 };

typedef struct row_work {
    const lnx_job *job;
    lnx_span span;
    size_t rows;   /* The rows that are taken at a time. */
    size_t groups; /* The groups of that many columns, along an outer axis. */
} row_work;

/* Sets each row of y to that of x less its extreme or its mean, which is given. */
static void subtract(double *y, const double *x, const double *terms, size_t rows, size_t length)
{
    for (size_t r = 0; r < rows; r++)
        for (size_t i = r * length; i < (r + 1) * length; i++)
            y[i] = x[i] - terms[r];
}

/* For the logarithm, the terms of 1 are counted apart, so that a sum near 1 keeps its digits. */
static double log_of_sum(const double *distances, const double *powers, size_t length)
{
    double ones = 0, rest = 0;
    for (size_t i = 0; i < length; i++) {
        ones += distances[i] == 0;
        rest += distances[i] == 0 ? 0 : powers[i];
    }
    return lnx_log1p(ones - 1 + rest);
}

/* y may be x. powers has room for the rows. */
static void softmax(const row_work *w, double *y, const double *x, size_t rows, double *powers)
{
    const lnx_typed_kernels *k = w->job->kernels->typed;
    const size_t length = w->span.length;
    double totals[LNX_CHUNK];
    k->of[LNX_FLOAT64]->reduce(LNX_MAX, totals, x, rows, length);
    subtract(y, x, totals, rows, length);
    k->double_function(LNX_EXP, powers, y, rows * length);
    if (w->job->call.attrs->kind == LNX_LOG_SOFTMAX) {
        for (size_t r = 0; r < rows; r++)
            totals[r] = log_of_sum(y + r * length, powers + r * length, length);
        subtract(y, y, totals, rows, length);
        return;
    }
    k->of[LNX_FLOAT64]->reduce(LNX_ADD, totals, powers, rows, length);
    for (size_t r = 0; r < rows; r++)
        for (size_t i = r * length; i < (r + 1) * length; i++)
            y[i] = powers[i] / totals[r];
}

static void normalize(const row_work *w, double *y, const double *x, size_t rows, double *squares)
{
    const lnx_type_kernels *k = w->job->kernels->typed->of[LNX_FLOAT64];
    const lnx_call *call = &w->job->call;
    const size_t length = w->span.length;
    double totals[LNX_CHUNK];
    k->reduce(LNX_ADD, totals, x, rows, length);
    for (size_t r = 0; r < rows; r++)
        totals[r] = call->attrs->norm.uncentered ? 0 : totals[r] / (double)length;
    subtract(y, x, totals, rows, length);
    k->binary(LNX_MUL, squares, y, y, rows * length);
    k->reduce(LNX_ADD, totals, squares, rows, length);
    for (size_t r = 0; r < rows; r++, y += length) {
        const double inverse = 1 / sqrt(totals[r] / (double)length + call->attrs->norm.epsilon);
        for (size_t i = 0; i < length; i++)
            y[i] *= inverse;
        if (call->in[1])
            k->binary(LNX_MUL, y, y, call->in[1]->data, length);
        if (call->in[2])
            k->binary(LNX_ADD, y, y, call->in[2]->data, length);
    }
}

static void run_rows(const void *work, size_t first, size_t end, void *scratch)
{
    const row_work *w = work;
    const lnx_call *call = &w->job->call;
    for (size_t row = first; row < end; row += w->rows)
        (call->op == &lnx_op_norm ? normalize : softmax)(
            w, (double *)call->out[0]->data + row * w->span.length,
            (const double *)call->in[0]->data + row * w->span.length, lnx_min(end - row, w->rows),
            scratch);
}

static void softmax_columns(const void *work, size_t first, size_t end, void *scratch)
{
    const row_work *w = work;
    const size_t length = w->span.length, inner = w->span.inner;
    double *rows = scratch;
    for (size_t group = first; group < end; group++) {
        const size_t column = group % w->groups * w->rows, count = lnx_min(inner - column, w->rows);
        const size_t at = group / w->groups * length * inner + column;
        const double *x = (const double *)w->job->call.in[0]->data + at;
        double *y = (double *)w->job->call.out[0]->data + at;
        for (size_t r = 0; r < count; r++)
            for (size_t i = 0; i < length; i++)
                rows[r * length + i] = x[i * inner + r];
        softmax(w, rows, rows, count, rows + count * length);
        for (size_t r = 0; r < count; r++)
            for (size_t i = 0; i < length; i++)
                y[i * inner + r] = rows[r * length + i];
    }
}

static lnx_status run_doubles(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    const bool is_norm = call->op == &lnx_op_norm;
    const int axis = lnx_call_axis(call);
    row_work w = {job,
                  .span = lnx_span_of(call->in[0], axis, is_norm ? call->in[0]->rank : axis + 1)};
    if (w.span.length > LONG_ROW || (is_norm && !lnx_norm_has_row_parameters(call)))
        return lnx_run_reference(job);
    w.rows = lnx_divide_up(LNX_CHUNK, w.span.length);
    w.groups = lnx_divide_up(w.span.inner, w.rows);
    const size_t count = w.rows * w.span.length, bytes = 2 * count * sizeof(double);
    if (w.span.inner == 1)
        return lnx_for_ranges_with_scratch(job, w.span.outer, 8 * w.span.length, bytes, run_rows,
                                           &w);
    return lnx_for_ranges_with_scratch(job, w.span.outer * w.groups, 12 * count, bytes,
                                       softmax_columns, &w);
}

static bool matches_doubles(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i] && node->in[i]->type.dtype != LNX_FLOAT64)
            return false;
    return node->op == &lnx_op_softmax || node->op == &lnx_op_norm;
}

const lnx_executor lnx_double_rows_executor = {
    .name = "typed", .matches = matches_doubles, .run = run_doubles};
