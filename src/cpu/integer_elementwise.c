/* The elementwise operators that have no vector kernel: casts, comparisons, select, logic, powers
 * and integer arithmetic. They are plain loops that the compiler vectorizes.
 *
 * A row is cut into chunks. Each operand's chunk is made dense, as float32 or int64 where it is
 * computed on, so there is one loop for each operation rather than one for each type and step. */
#include <math.h>

#include "base/elementary.h"
#include "cpu/chunk.h"
#include "ops/infer.h"

static void repeat(void *restrict y, const void *x, size_t size, size_t count)
{
    if (size == 8)
        LNX_MAP(uint64_t, *(const uint64_t *)x);
    else if (size == 4)
        LNX_MAP(uint32_t, *(const uint32_t *)x);
    else if (size == 2)
        LNX_MAP(uint16_t, *(const uint16_t *)x);
    else
        LNX_MAP(uint8_t, *(const uint8_t *)x);
}

/* ---- One chunk of each operator. x has its operands, dense and in their own types. ---- */

typedef void chunk_fn(const lnx_job *job, void *restrict y, const void *const *x, size_t count);

#define MAP_COMPARISON(kind, a, b)          \
    if ((kind) == LNX_EQUAL)                \
        LNX_MAP(uint8_t, (a)[i] == (b)[i]); \
    else if ((kind) == LNX_LESS)            \
        LNX_MAP(uint8_t, (a)[i] < (b)[i]);  \
    else                                    \
        LNX_MAP(uint8_t, (a)[i] <= (b)[i])

static void compare_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    const lnx_tensor *operand = job->call.in[0];
    int kind = job->call.attrs->kind;
    if (operand->dtype == LNX_FLOAT32) {
        const float *a = x[0], *b = x[1];
        MAP_COMPARISON(kind, a, b);
        return;
    }
    lnx_chunk room[2];
    const int64_t *a = lnx_as_ints(operand, x[0], count, &room[0]),
                  *b = lnx_as_ints(operand, x[1], count, &room[1]);
    MAP_COMPARISON(kind, a, b);
}

/* Selects without a branch, which data would make unpredictable. */
#define MAP_CHOICE(type) \
    LNX_MAP(type,        \
            LNX_AT(type, b) ^ ((LNX_AT(type, a) ^ LNX_AT(type, b)) & -(type)(condition[i] != 0)))

static void select_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    const uint8_t *condition = x[0];
    const void *a = x[1], *b = x[2];
    size_t bits = lnx_dtype_bits(job->call.out[0]->dtype);
    if (bits == 64)
        MAP_CHOICE(uint64_t);
    else if (bits == 32)
        MAP_CHOICE(uint32_t);
    else if (bits == 16)
        MAP_CHOICE(uint16_t);
    else
        MAP_CHOICE(uint8_t);
}

static void logic_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    const uint8_t *a = x[0], *b = x[1];
    if (job->call.op == &lnx_op_unary)
        LNX_MAP(uint8_t, !a[i]);
    else if (job->call.attrs->kind == LNX_AND)
        LNX_MAP(uint8_t, (a[i] != 0) & (b[i] != 0));
    else if (job->call.attrs->kind == LNX_OR)
        LNX_MAP(uint8_t, (a[i] | b[i]) != 0);
    else
        LNX_MAP(uint8_t, !a[i] != !b[i]);
}

/* Large exponents are taken one by one, since rounding them to float32 makes them even. */
static void integer_power_chunk(const lnx_job *job, void *restrict y, const void *const *x,
                                size_t count)
{
    const lnx_tensor exact = {job->call.in[1]->dtype, 1, {(int64_t)count}, (void *)x[1]};
    float exponents[LNX_CHUNK] = {0};
    lnx_widen_to_floats(exponents, exact.dtype, x[1], count);
    job->kernels->pow(y, x[0], 1, exponents, 1, count);
    for (size_t i = 0; i < count; i++)
        if (fabsf(exponents[i]) >= 0x1p24F)
            ((float *)y)[i] = (float)lnx_pow(LNX_AT(float, x[0]), lnx_get_real(&exact, i));
}

static void power_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    const float *a = x[0], *b = x[1];
    float exponent = lnx_is_single(job->call.in[1]) ? b[0] : 0;
    if (exponent == 2)
        LNX_MAP(float, a[i] * a[i]);
    else if (exponent == 3)
        LNX_MAP(float, a[i] * a[i] * a[i]);
    else
        job->kernels->pow(y, a, 1, b, 1, count);
}

static int64_t floored_remainder(int64_t a, int64_t b)
{
    int64_t rest = b == -1 ? 0 : a % b;
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* No divisor is 0: run_chunked has checked.
 * NOLINTBEGIN(clang-analyzer-core.DivideZero) */
static void combine_ints(void *restrict y, int kind, const int64_t *a, const int64_t *b,
                         size_t count)
{
    if (kind == LNX_ADD)
        LNX_MAP(uint64_t, LNX_AT(uint64_t, a) + LNX_AT(uint64_t, b));
    else if (kind == LNX_SUB)
        LNX_MAP(uint64_t, LNX_AT(uint64_t, a) - LNX_AT(uint64_t, b));
    else if (kind == LNX_MUL)
        LNX_MAP(uint64_t, LNX_AT(uint64_t, a) * LNX_AT(uint64_t, b));
    else if (kind == LNX_DIV)
        LNX_MAP(uint64_t, b[i] == -1 ? -LNX_AT(uint64_t, a) : (uint64_t)(a[i] / b[i]));
    else if (kind == LNX_MIN)
        LNX_MAP(int64_t, a[i] < b[i] ? a[i] : b[i]);
    else if (kind == LNX_MAX)
        LNX_MAP(int64_t, a[i] > b[i] ? a[i] : b[i]);
    else if (kind == LNX_MOD)
        LNX_MAP(int64_t, floored_remainder(a[i], b[i]));
    else if (kind == LNX_AND)
        LNX_MAP(int64_t, a[i] & b[i]);
    else if (kind == LNX_OR)
        LNX_MAP(int64_t, a[i] | b[i]);
    else
        LNX_MAP(int64_t, a[i] ^ b[i]);
}
/* NOLINTEND(clang-analyzer-core.DivideZero) */

static void integer_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    const lnx_tensor *result = job->call.out[0];
    lnx_chunk room[3];
    combine_ints(result->dtype == LNX_INT64 ? y : &room[2], job->call.attrs->kind,
                 lnx_as_ints(result, x[0], count, &room[0]),
                 lnx_as_ints(result, x[1], count, &room[1]), count);
    if (result->dtype != LNX_INT64)
        lnx_narrow_ints(y, result->dtype, room[2].ints, count);
}

/* ---- Choosing and running ---- */

static bool is_common(lnx_dtype dtype)
{
    return dtype == LNX_FLOAT32 || lnx_is_integral(dtype);
}

static chunk_fn *binary_function(int kind, lnx_dtype first, lnx_dtype second)
{
    if (kind == LNX_POW && first == LNX_FLOAT32 && is_common(second))
        return second == LNX_FLOAT32 ? power_chunk : integer_power_chunk;
    if (kind == LNX_POW || kind == LNX_FMOD || kind == LNX_SHIFT_LEFT || kind == LNX_SHIFT_RIGHT ||
        !lnx_is_integral(first))
        return NULL;
    return first == LNX_BOOL ? logic_chunk : integer_chunk;
}

/* The function for an operator and the types of its first and last operands, or NULL. */
static chunk_fn *chunk_function(const lnx_op *op, const lnx_attrs *attrs, lnx_dtype first,
                                lnx_dtype last)
{
    if (op == &lnx_op_binary)
        return binary_function(attrs->kind, first, last);
    if (op == &lnx_op_unary)
        return attrs->kind == LNX_NOT ? logic_chunk : NULL;
    if (op == &lnx_op_compare)
        return is_common(first) ? compare_chunk : NULL;
    if (op == &lnx_op_select)
        return lnx_dtype_in(last, LNX_SCALARS) && lnx_dtype_bits(last) >= 8 ? select_chunk : NULL;
    bool casts = op == &lnx_op_cast && first != attrs->dtype &&
                 (is_common(first) || first == LNX_FLOAT16) &&
                 (is_common(attrs->dtype) || attrs->dtype == LNX_FLOAT16);
    return casts ? lnx_cast_chunk : NULL;
}

static void run_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    const lnx_call *call = &job->call;
    chunk_fn *run = chunk_function(call->op, call->attrs, call->in[0]->dtype,
                                   call->in[call->input_count - 1]->dtype);
    lnx_chunk repeated[3];
    const void *unused = call->in[0]->data, *x[] = {unused, unused, unused};
    size_t advance[3] = {0}, result_size = lnx_dtype_bits(call->out[0]->dtype) / 8;
    for (size_t k = 0; k < call->input_count; k++) {
        size_t size = lnx_dtype_bits(call->in[k]->dtype) / 8;
        const char *first = (const char *)call->in[k]->data + (size_t)at[k + 1] * size;
        if (step[k + 1]) {
            x[k] = first;
            advance[k] = LNX_CHUNK * size;
        } else {
            repeat(&repeated[k], first, size, lnx_min(count, LNX_CHUNK));
            x[k] = &repeated[k];
        }
    }
    for (size_t done = 0; done < count; done += LNX_CHUNK) {
        for (size_t k = 0; done && k < call->input_count; k++)
            x[k] = (const char *)x[k] + advance[k];
        run(job, (char *)call->out[0]->data + ((size_t)at[0] + done) * result_size, x,
            lnx_min(count - done, LNX_CHUNK));
    }
}

static bool holds_zero(const lnx_tensor *x)
{
    for (size_t i = 0, count = lnx_tensor_count(x); i < count; i++)
        if (lnx_get_bits(x, i) == 0)
            return true;
    return false;
}

static lnx_status run_chunked(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    int kind = call->attrs->kind;
    if (call->op == &lnx_op_binary && (kind == LNX_DIV || kind == LNX_MOD) &&
        holds_zero(call->in[1]))
        return lnx_run_reference(job);
    lnx_iterator iter;
    lnx_start_broadcast(&iter, call);
    lnx_for_rows(job, &iter, 2, run_row);
    return LNX_OK;
}

static bool matches_integer_elementwise(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    if (!(node->op->traits & LNX_ELEMENTWISE) || node->op->optional)
        return false;
    lnx_dtype first = node->in[0]->type.dtype, last = node->in[node->input_count - 1]->type.dtype;
    return chunk_function(node->op, &node->attrs, first, last) != NULL;
}

const lnx_executor lnx_integer_elementwise_executor = {
    .name = "typed", .matches = matches_integer_elementwise, .run = run_chunked};
