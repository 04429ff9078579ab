/* unary, binary and clamp on float32, and the operators that map bytes to bytes. */
#include <math.h>

#include "cpu/chunk.h"
#include "cpu/strides.h"

static lnx_unary_fn *unary_kernel(const lnx_kernels *k, int kind)
{
    lnx_unary_fn *const by_kind[LNX_UNARY_COUNT] = {
        [LNX_ABS] = k->abs,           [LNX_NEG] = k->neg,     [LNX_SQRT] = k->sqrt,
        [LNX_EXP] = k->exp,           [LNX_ERF] = k->erf,     [LNX_TANH] = k->tanh,
        [LNX_SIGMOID] = k->sigmoid,   [LNX_GELU] = k->gelu,   [LNX_ROUND] = k->round,
        [LNX_FLOOR] = k->floor,       [LNX_CEIL] = k->ceil,   [LNX_LOG] = k->log,
        [LNX_SOFTPLUS] = k->softplus, [LNX_SIN] = k->sin,     [LNX_COS] = k->cos,
        [LNX_TAN] = k->tan,           [LNX_ASIN] = k->asin,   [LNX_ACOS] = k->acos,
        [LNX_ATAN] = k->atan,         [LNX_SINH] = k->sinh,   [LNX_COSH] = k->cosh,
        [LNX_ASINH] = k->asinh,       [LNX_ACOSH] = k->acosh, [LNX_ATANH] = k->atanh,
        [LNX_LOG1P] = k->log1p,       [LNX_EXPM1] = k->expm1};
    return by_kind[kind];
}

static lnx_binary_fn *binary_kernel(const lnx_kernels *k, int kind)
{
    lnx_binary_fn *const by_kind[] = {[LNX_ADD] = k->add, [LNX_SUB] = k->sub, [LNX_MUL] = k->mul,
                                      [LNX_DIV] = k->div, [LNX_MIN] = k->min, [LNX_MAX] = k->max};
    return (size_t)kind < LNX_COUNT_OF(by_kind) ? by_kind[kind] : NULL;
}

static float *floats_at(const lnx_tensor *tensor, int64_t at)
{
    return (float *)tensor->data + at;
}

static uint8_t *bytes_at(const lnx_tensor *tensor, int64_t at)
{
    return (uint8_t *)tensor->data + at;
}

static void unary_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    (void)step;
    const lnx_call *call = &job->call;
    const lnx_kernels *k = job->kernels;
    lnx_unary_fn *kernel = unary_kernel(k, call->attrs->kind);
    if (call->attrs->activation.keeps_subnormals)
        kernel = call->attrs->kind == LNX_SIGMOID ? k->subnormal_sigmoid : k->subnormal_softplus;
    kernel(floats_at(call->out[0], *at), floats_at(call->in[0], *at), count);
}

static void binary_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    const lnx_call *call = &job->call;
    binary_kernel(job->kernels, call->attrs->kind)(
        floats_at(call->out[0], at[0]), floats_at(call->in[0], at[1]), (size_t)step[1],
        floats_at(call->in[1], at[2]), (size_t)step[2], count);
}

static void binary_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    binary_kernel(job->kernels, job->call.attrs->kind)(y, x[0], 1, x[1], 1, count);
}

static void clamp_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    (void)step;
    const lnx_tensor *low = job->call.in[1], *high = job->call.in[2];
    job->kernels->clamp(floats_at(job->call.out[0], *at), floats_at(job->call.in[0], *at), count,
                        low ? *floats_at(low, 0) : -INFINITY,
                        high ? *floats_at(high, 0) : INFINITY);
}

static void flip_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    (void)step;
    job->kernels->flip_sign(bytes_at(job->call.out[0], *at), bytes_at(job->call.in[0], *at), count);
}

static void lut_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    (void)step;
    job->kernels->translate(bytes_at(job->call.out[0], *at), bytes_at(job->call.in[0], *at), count,
                            job->call.in[1]->data);
}

/* An operand that does not move along the row is repeated in a buffer. */
static void qadd_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    const lnx_call *call = &job->call;
    uint8_t repeated[2][256];
    size_t piece = step[1] && step[2] ? count : lnx_min(count, sizeof repeated[0]);
    for (int k = 0; k < 2; k++)
        if (!step[k + 1])
            memset(repeated[k], *bytes_at(call->in[k], at[k + 1]), piece);
    for (size_t i = 0; i < count; i += piece)
        job->kernels->qadd(bytes_at(call->out[0], at[0]) + i,
                           step[1] ? bytes_at(call->in[0], at[1]) + i : repeated[0],
                           step[2] ? bytes_at(call->in[1], at[2]) + i : repeated[1],
                           lnx_min(piece, count - i), &call->attrs->qadd);
}

static lnx_status run_unary(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    lnx_row_fn *row = call->op == &lnx_op_clamp            ? clamp_row
                      : call->op == &lnx_op_lut            ? lut_row
                      : call->attrs->kind == LNX_FLIP_SIGN ? flip_row
                                                           : unary_row;
    lnx_for_strided_elements(job, row == unary_row || row == lut_row ? 3 : 1, row);
    return LNX_OK;
}

static bool matches_unary(const lnx_node *node, const lnx_kernels *kernels)
{
    bool is_float = node->output_count && node->out[0]->type.dtype == LNX_FLOAT32;
    if (node->op == &lnx_op_unary)
        return is_float ? unary_kernel(kernels, node->attrs.kind) != NULL
                        : node->attrs.kind == LNX_FLIP_SIGN;
    return node->op == &lnx_op_lut || (node->op == &lnx_op_clamp && is_float);
}

const lnx_executor lnx_unary_executor = {.name = "vector",
                                         .matches = matches_unary,
                                         .run = run_unary,
                                         .overwrites = 1U << 0,
                                         .takes_stride = lnx_takes_main_strides};

static lnx_status run_binary(const lnx_job *job)
{
    lnx_iterator iter;
    lnx_start_rows(&iter, job);
    if (job->call.op == &lnx_op_binary && lnx_prefers_chunks(job, &iter))
        lnx_for_chunks(job, &iter, 1, binary_chunk);
    else
        lnx_for_rows(job, &iter, 1, job->call.op == &lnx_op_binary ? binary_row : qadd_row);
    return LNX_OK;
}

static bool matches_binary(const lnx_node *node, const lnx_kernels *kernels)
{
    return node->op == &lnx_op_qadd ||
           (node->op == &lnx_op_binary && node->out[0]->type.dtype == LNX_FLOAT32 &&
            binary_kernel(kernels, node->attrs.kind));
}

const lnx_executor lnx_binary_executor = {.name = "vector",
                                          .matches = matches_binary,
                                          .run = run_binary,
                                          .overwrites = 1U << 0 | 1U << 1,
                                          .takes_stride = lnx_takes_long_strides};
